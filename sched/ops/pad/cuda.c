#include "ops/pixel/cuda.h"
#include "ops/pad/pad.h"

TS_GPU_FATBIN(ts_fatbin_ops_pad_cuda);
static const ts_gpu_kernel fold_kernel = { ts_fatbin_ops_pad_cuda, "ts_pad_fold" };

ts_status ts_pad_cuda_fold(ts_stream *stream, ts_pad_fold_args *args)
{
    return ts_gpu_launch_pixels(stream, &fold_kernel, (ts_dtype)args->dtype, &args->grid, args);
}
