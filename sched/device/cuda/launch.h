/* Launching the library's own kernels. */
#ifndef TS_DEVICE_CUDA_LAUNCH_H
#define TS_DEVICE_CUDA_LAUNCH_H

#include "device/cuda/gpu.h"

typedef struct ts_gpu_kernel {
    const void *fatbin;
    const char *name;
} ts_gpu_kernel;

/* The build embeds each .cu file under its path: that of sched/ops/dropout/cuda.cu is
 * ts_fatbin_ops_dropout_cuda. Declare it with this, and name a kernel in it with a static
 * ts_gpu_kernel. */
#define TS_GPU_FATBIN(name) extern const uint64_t name[]

/* Queues a kernel, whose one parameter is the struct at `args`, and loads it on first use. It gets
 * at most `blocks` blocks, so it must stride over its work. */
ts_status ts_gpu_launch_blocks(ts_stream *stream, const ts_gpu_kernel *kernel, int64_t blocks,
                               int threads, void *args);

/* The same with at most one thread for each of `count` items. */
ts_status ts_gpu_launch_items(ts_stream *stream, const ts_gpu_kernel *kernel, int64_t count,
                              void *args);

/* The same with at most one thread for each ts_pack of `count` elements. */
ts_status ts_gpu_launch_packs(ts_stream *stream, const ts_gpu_kernel *kernel, ts_dtype dtype,
                              int64_t count, void *args);

/* The device must be idle, and its context current. */
void ts_gpu_unload_kernels(ts_gpu *gpu);

#endif
