#include "device/cuda/open.h"

#include <stdio.h>

#include "core/alloc.h"
#include "device/cuda/copy.h"
#include "device/cuda/launch.h"
#include "device/cuda/memory.h"
#include "device/cuda/peers.h"
#include "device/cuda/stream.h"
#include "device/cuda/traits.h"

/* A volume's tiles have 27 kinds of border, each with three products, in each layer of a stage. */
#define CACHED_PLANS 2048

static ts_status enter(ts_device *device)
{
    ts_gpu *gpu = ts_gpu_of(device);
    return TS_DRIVER_CALL(gpu, cuCtxPushCurrent, gpu->context);
}

static void leave(ts_device *device)
{
    ts_gpu_pop(ts_gpu_of(device));
}

static ts_status run(ts_stream *stream, const ts_launch *launch)
{
    return launch->run(stream, launch->argument);
}

static ts_status native(ts_stream *stream, void **out)
{
    *out = ts_gpu_stream_handle(stream);
    return ts_gpu_await_peers(ts_gpu_of(stream->device));
}

/* Returns false, having freed nothing, if the device is stuck. */
static bool close_in_context(ts_gpu *gpu)
{
    if (!ts_gpu_settle(gpu))
        return false;
    ts_cache_clear(gpu->base.kernels);
    if (gpu->cudnn)
        gpu->dnn->cudnnDestroy(gpu->cudnn);
    ts_gpu_unload_kernels(gpu);
    ts_gpu_event_destroy(&gpu->base, gpu->caller_done);
    ts_gpu_event_destroy(&gpu->base, gpu->peers_met);
    for (int i = 0; i < TS_STREAMS; i++) {
        if (gpu->streams[i].handle)
            gpu->driver->cuStreamDestroy(gpu->streams[i].handle);
        gpu->streams[i].handle = NULL;
    }
    return true;
}

static void destroy(ts_device *device)
{
    if (!device)
        return;
    ts_gpu *gpu = ts_gpu_of(device);
    bool stuck = false;
    if (gpu->context && ts_gpu_push(gpu)) {
        stuck = !close_in_context(gpu);
        ts_gpu_pop(gpu);
    }
    ts_cache_destroy(device->kernels);
    /* The last release resets the context, which would wait for a stuck device without end. */
    if (gpu->context && !stuck)
        gpu->driver->cuDevicePrimaryCtxRelease(gpu->handle);
    ts_free(gpu->functions);
    ts_free(gpu);
}

static const ts_device_ops ops = {
    .enter = enter,
    .leave = leave,
    .memory = ts_gpu_memory,
    .allocate = ts_gpu_allocate,
    .release = ts_gpu_release,
    .holds = ts_gpu_holds,
    .pin = ts_gpu_pin,
    .unpin = ts_gpu_unpin,
    .event_create = ts_gpu_event_create,
    .event_destroy = ts_gpu_event_destroy,
    .transfer = ts_gpu_transfer,
    .copy = ts_gpu_copy,
    .launch = run,
    .record = ts_gpu_record,
    .wait = ts_gpu_wait,
    .follow_caller = ts_gpu_follow_caller,
    .native = native,
    .event_sync = ts_gpu_event_sync,
    .sync = ts_gpu_sync,
    .elapsed = ts_gpu_elapsed,
    .destroy = destroy,
};

/* Handles are stored only on success: a failed call may leave anything in its output. */
static ts_status open_in_context(ts_gpu *gpu)
{
    for (int i = 0; i < TS_STREAMS; i++) {
        CUstream stream;
        TS_TRY(TS_DRIVER_CALL(gpu, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
        gpu->streams[i] = (ts_gpu_stream){ { &gpu->base }, stream };
        gpu->base.streams[i] = &gpu->streams[i].base;
    }
    TS_TRY(ts_gpu_event_create(&gpu->base, false, &gpu->caller_done));
    TS_TRY(ts_gpu_event_create(&gpu->base, false, &gpu->peers_met));

    /* The handle takes device memory, so it is made before any budget is read from what is free. */
    cudnnHandle_t cudnn;
    TS_TRY(TS_DNN_CALL(gpu, cudnnCreate, &cudnn));
    gpu->cudnn = cudnn;
    gpu->cudnn_stream = gpu->streams[TS_LANE_COMPUTE].handle;
    return TS_DNN_CALL(gpu, cudnnSetStream, cudnn, gpu->cudnn_stream);
}

static ts_status open_gpu(ts_gpu *gpu)
{
    TS_TRY(ts_driver_load(&gpu->driver));
    TS_TRY(ts_dnn_load(&gpu->dnn));
    TS_TRY(ts_cache_create(CACHED_PLANS, &gpu->base.kernels));
    TS_TRY(TS_DRIVER_CALL(gpu, cuDeviceGet, &gpu->handle, gpu->base.ordinal));
    TS_TRY(ts_gpu_describe(gpu));

    CUcontext context;
    TS_TRY(TS_DRIVER_CALL(gpu, cuDevicePrimaryCtxRetain, &context, gpu->handle));
    gpu->context = context;
    TS_TRY(enter(&gpu->base));
    ts_status status = open_in_context(gpu);
    leave(&gpu->base);
    return status;
}

ts_status ts_cuda_count(int *out)
{
    *out = 0;
    const ts_driver *driver;
    TS_TRY(ts_driver_load(&driver));
    int count = 0;
    if (ts_driver_check("the NVIDIA driver cannot count its GPUs", "cuDeviceGetCount",
                        driver->cuDeviceGetCount(&count)) != TS_OK)
        return TS_ERR_DEVICE;
    if (count == 0)
        return ts_fail(TS_ERR_DEVICE, "the NVIDIA driver finds no GPU");

    const ts_dnn *dnn;
    TS_TRY(ts_dnn_load(&dnn));
    *out = count;
    return TS_OK;
}

ts_status ts_cuda_open(int ordinal, const ts_device_options *options, ts_device **out)
{
    *out = NULL;
    int count;
    TS_TRY(ts_cuda_count(&count));
    if (ordinal < 0 || ordinal >= count)
        return ts_fail(TS_ERR_DEVICE, "there is no cuda:%d: the NVIDIA driver finds %d GPU%s",
                       ordinal, count, count == 1 ? "" : "s");

    ts_gpu *gpu = ts_calloc(1, sizeof *gpu);
    if (!gpu)
        return TS_ERR_MEMORY;
    gpu->base =
        (ts_device){ .ops = &ops, .kind = TS_DEVICE_CUDA, .ordinal = ordinal, .options = *options };
    gpu->base.family = "cuda";
    gpu->base.memory = TS_MEMORY_CUDA;
    (void)snprintf(gpu->base.name, sizeof gpu->base.name, "cuda:%d", ordinal);

    ts_status status = open_gpu(gpu);
    if (status != TS_OK) {
        destroy(&gpu->base);
        return status;
    }
    *out = &gpu->base;
    return TS_OK;
}
