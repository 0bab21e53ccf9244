#include "ops/pixel/cuda.h"
#include "core/integer.h"
#include "ops/resize/resize.h"

TS_GPU_FATBIN(ts_fatbin_ops_resize_cuda);
static const ts_gpu_kernel tables_kernel = { ts_fatbin_ops_resize_cuda, "ts_resize_tables" };
static const ts_gpu_kernel nearest_kernel = { ts_fatbin_ops_resize_cuda, "ts_resize_nearest" };
static const ts_gpu_kernel linear_kernel = { ts_fatbin_ops_resize_cuda, "ts_resize_linear" };
static const ts_gpu_kernel gather_kernel = { ts_fatbin_ops_resize_cuda, "ts_resize_gather" };

ts_status ts_resize_cuda_run(ts_stream *stream, ts_resize_args *args, bool backward)
{
    int64_t longest = ts_max(args->z.output, ts_max(args->y.output, args->x.output));
    TS_TRY(ts_gpu_launch_items(stream, &tables_kernel, longest, args));
    ts_dtype dtype = (ts_dtype)args->dtype;
    if (backward)
        return ts_gpu_launch_pixels(stream, &gather_kernel, dtype, &args->input, args);
    return ts_gpu_launch_pixels(stream, args->linear ? &linear_kernel : &nearest_kernel, dtype,
                                &args->output, args);
}
