/* Launching a kernel that is built on ts_for_pixels(). */
#ifndef TS_OPS_PIXEL_CUDA_H
#define TS_OPS_PIXEL_CUDA_H

#include "device/cuda/launch.h"
#include "ops/pixel/pixel.h"

static inline ts_status ts_gpu_launch_pixels(ts_stream *stream, const ts_gpu_kernel *kernel,
                                             ts_dtype dtype, const ts_pixel_grid *grid, void *args)
{
    int64_t count =
        (int64_t)grid->batch * grid->depth * grid->height * grid->width * grid->channels;
    if (grid->channels * ts_dtype_size(dtype) % TS_GPU_ALIGNMENT == 0)
        return ts_gpu_launch_packs(stream, kernel, dtype, count, args);
    return ts_gpu_launch_items(stream, kernel, count, args);
}

#endif
