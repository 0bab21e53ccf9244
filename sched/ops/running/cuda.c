#include "device/cuda/launch.h"
#include "ops/running/running.h"

TS_GPU_FATBIN(ts_fatbin_ops_running_cuda);
static const ts_gpu_kernel update_kernel = { ts_fatbin_ops_running_cuda, "ts_running_update" };

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    ts_running_args args = ts_running_args_of(call);
    return ts_gpu_launch_items(stream, &update_kernel, args.channels, &args);
}

const ts_kernels ts_running_cuda_kernels = { .run = run };
