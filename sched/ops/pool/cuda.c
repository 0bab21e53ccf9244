#include "ops/pixel/cuda.h"
#include "ops/pool/pool.h"

TS_GPU_FATBIN(ts_fatbin_ops_pool_cuda);
static const ts_gpu_kernel kernels[] = {
    [TS_POOL_MAXIMUM] = { ts_fatbin_ops_pool_cuda, "ts_pool_maximum" },
    [TS_POOL_WINNERS] = { ts_fatbin_ops_pool_cuda, "ts_pool_winners" },
    [TS_POOL_MAXIMUM_BACKWARD] = { ts_fatbin_ops_pool_cuda, "ts_pool_maximum_backward" },
    [TS_POOL_AVERAGE] = { ts_fatbin_ops_pool_cuda, "ts_pool_average" },
    [TS_POOL_AVERAGE_BACKWARD] = { ts_fatbin_ops_pool_cuda, "ts_pool_average_backward" },
};

ts_status ts_pool_cuda_run(ts_stream *stream, ts_pool_pass pass, const ts_pixel_grid *grid,
                           ts_pool_args *args)
{
    return ts_gpu_launch_pixels(stream, &kernels[pass], (ts_dtype)args->dtype, grid, args);
}
