#include "device/cuda/launch.h"

#include "core/alloc.h"
#include "core/integer.h"
#include "device/cuda/peers.h"

#define WARP 32
#define THREADS 256

/* Several times what a multiprocessor holds at once, so that the last wave is a small part. */
#define BLOCKS_PER_MULTIPROCESSOR 32

struct ts_gpu_function {
    const ts_gpu_kernel *kernel;
    CUmodule module;
    CUfunction handle;
    bool owns_module; /* it was the first of its file to be launched */
};

static ts_status load_module(ts_gpu *gpu, const void *fatbin, CUmodule *out)
{
    CUresult result = gpu->driver->cuModuleLoadData(out, fatbin);
    ts_status status = ts_driver_check(gpu->base.name, "cuModuleLoadData", result);
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return ts_fail(status, "%s. Build tilespill with a CUDA toolkit that supports the %s.",
                       ts_error_message(), gpu->base.model);
    return status;
}

static ts_status load_function(ts_gpu *gpu, const ts_gpu_kernel *kernel, ts_gpu_function *out)
{
    TS_TRY(ts_gpu_await_peers(gpu));
    *out = (ts_gpu_function){ .kernel = kernel };
    for (int64_t i = 0; i < gpu->function_count; i++)
        if (gpu->functions[i].kernel->fatbin == kernel->fatbin)
            out->module = gpu->functions[i].module;
    out->owns_module = !out->module;
    if (out->owns_module)
        TS_TRY(load_module(gpu, kernel->fatbin, &out->module));

    ts_status status =
        TS_DRIVER_CALL(gpu, cuModuleGetFunction, &out->handle, out->module, kernel->name);
    if (status != TS_OK && out->owns_module)
        gpu->driver->cuModuleUnload(out->module);
    return status;
}

static ts_status find_function(ts_gpu *gpu, const ts_gpu_kernel *kernel, CUfunction *out)
{
    int64_t at = 0;
    while (at < gpu->function_count && gpu->functions[at].kernel != kernel)
        at++;
    if (at == gpu->function_count) {
        TS_TRY(
            ts_reserve(&gpu->functions, &gpu->function_capacity, at + 1, sizeof(ts_gpu_function)));
        TS_TRY(load_function(gpu, kernel, &gpu->functions[at]));
        gpu->function_count++;
    }
    *out = gpu->functions[at].handle;
    return TS_OK;
}

ts_status ts_gpu_launch_blocks(ts_stream *stream, const ts_gpu_kernel *kernel, int64_t blocks,
                               int threads, void *args)
{
    if (blocks == 0)
        return TS_OK;
    ts_gpu *gpu = ts_gpu_of(stream->device);
    CUfunction function;
    TS_TRY(find_function(gpu, kernel, &function));
    TS_TRY(ts_gpu_make_room(gpu));

    int64_t grid = ts_min(blocks, (int64_t)gpu->multiprocessors * BLOCKS_PER_MULTIPROCESSOR);
    ts_status status =
        TS_DRIVER_CALL(gpu, cuLaunchKernel, function, (unsigned)grid, 1, 1, (unsigned)threads, 1, 1,
                       0, ts_gpu_stream_handle(stream), &args, NULL);
    if (status != TS_OK)
        return ts_fail(status, "%s, for the kernel %s", ts_error_message(), kernel->name);
    return TS_OK;
}

ts_status ts_gpu_launch_items(ts_stream *stream, const ts_gpu_kernel *kernel, int64_t count,
                              void *args)
{
    int threads = (int)ts_clamp(ts_round_up(count, WARP), WARP, THREADS);
    return ts_gpu_launch_blocks(stream, kernel, ts_ceil_div(count, threads), threads, args);
}

ts_status ts_gpu_launch_packs(ts_stream *stream, const ts_gpu_kernel *kernel, ts_dtype dtype,
                              int64_t count, void *args)
{
    int64_t bytes = count * (int64_t)ts_dtype_size(dtype);
    return ts_gpu_launch_items(stream, kernel, ts_ceil_div(bytes, TS_GPU_ALIGNMENT), args);
}

void ts_gpu_unload_kernels(ts_gpu *gpu)
{
    for (int64_t i = 0; i < gpu->function_count; i++)
        if (gpu->functions[i].owns_module)
            gpu->driver->cuModuleUnload(gpu->functions[i].module);
    gpu->function_count = 0;
}
