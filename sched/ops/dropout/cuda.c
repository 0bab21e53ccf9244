#include "core/integer.h"
#include "device/cuda/launch.h"
#include "ops/broadcast/walk.h"
#include "ops/dropout/dropout.h"

TS_GPU_FATBIN(ts_fatbin_ops_dropout_cuda);
static const ts_gpu_kernel kernel = { ts_fatbin_ops_dropout_cuda, "ts_dropout" };

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    ts_dropout_args args = ts_dropout_args_of(call);
    int64_t length = TS_GPU_ALIGNMENT / (int64_t)ts_dtype_size(call->tile.dtype);
    args.packed = ts_walk_in_runs(&args.walk, length);
    return ts_gpu_launch_items(stream, &kernel,
                               ts_max(args.packed / length, args.walk.count - args.packed), &args);
}

const ts_kernels ts_dropout_cuda_kernels = { .run = run };
