#include "device/cuda/stream.h"

#include <sched.h>

#include "core/clock.h"
#include "core/text.h"

/* A sleep oversleeps by some 50 microseconds, so waits only yield until that is a small part. */
#define SPIN_S 5e-3
#define LONGEST_SLEEP_S 1e-3

/* How long each clean-up waits for a device that has already missed a deadline. */
#define GRACE_S 0.02

/* A ts_event of this device is the driver's event itself. */
static CUevent handle_of(ts_event *event)
{
    return (CUevent)event;
}

ts_status ts_gpu_event_create(ts_device *device, bool timed, ts_event **out)
{
    CUevent event = NULL;
    ts_status status = TS_DRIVER_CALL(ts_gpu_of(device), cuEventCreate, &event,
                                      timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING);
    *out = status == TS_OK ? (ts_event *)event : NULL;
    return status;
}

void ts_gpu_event_destroy(ts_device *device, ts_event *event)
{
    if (event)
        ts_gpu_of(device)->driver->cuEventDestroy(handle_of(event));
}

ts_status ts_gpu_record(ts_stream *stream, ts_event *event)
{
    return TS_DRIVER_CALL(ts_gpu_of(stream->device), cuEventRecord, handle_of(event),
                          ts_gpu_stream_handle(stream));
}

ts_status ts_gpu_wait(ts_stream *stream, ts_event *event)
{
    return TS_DRIVER_CALL(ts_gpu_of(stream->device), cuStreamWaitEvent,
                          ts_gpu_stream_handle(stream), handle_of(event), 0);
}

static ts_status mark_caller(ts_gpu *gpu, CUstream theirs)
{
    CUstreamCaptureStatus capture;
    TS_TRY(TS_DRIVER_CALL(gpu, cuStreamIsCapturing, theirs, &capture));
    /* Waiting for that stream would draw ours into the capture, where nothing runs. */
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return ts_fail(TS_ERR_ARGUMENT,
                       "the current stream of %s is being captured into a CUDA graph, which cannot "
                       "hold the host's part of a pass; call tilespill outside the capture",
                       gpu->base.name);
    return TS_DRIVER_CALL(gpu, cuEventRecord, handle_of(gpu->caller_done), theirs);
}

ts_status ts_gpu_follow_caller(ts_device *device)
{
    ts_gpu *gpu = ts_gpu_of(device);
    const ts_caller *caller = &device->caller;
    void *theirs = NULL;
    if (caller->current_stream && caller->current_stream(caller->user, device->ordinal, &theirs))
        return ts_fail(TS_ERR_CALLBACK, "the current_stream callback failed for %s", device->name);
    ts_status status = mark_caller(gpu, theirs);
    if (status == TS_ERR_DEVICE && theirs)
        return ts_fail(status, "%s, on the stream %p; current_stream must give one of that GPU",
                       ts_error_message(), theirs);
    TS_TRY(status);
    for (int i = 0; i < TS_STREAMS; i++)
        TS_TRY(ts_gpu_wait(device->streams[i], gpu->caller_done));
    return TS_OK;
}

void ts_gpu_back_off(double waited_s)
{
    if (waited_s < SPIN_S) {
        sched_yield();
        return;
    }
    double sleep_s = waited_s / 32 < LONGEST_SLEEP_S ? waited_s / 32 : LONGEST_SLEEP_S;
    nanosleep(&(struct timespec){ .tv_nsec = (long)(sleep_s * 1e9) }, NULL);
}

/* Waits for the event or, with none, for the stream. The driver's own waits have no deadline. The
 * status is the watch's; the result is "not ready" if the deadline passes. */
static ts_status await(ts_gpu *gpu, CUevent event, CUstream stream, double timeout_s,
                       const ts_watch *watch, CUresult *result)
{
    double start = ts_now();
    for (;;) {
        /* The clock is read first, so that a thread that was suspended asks once more. */
        double waited_s = ts_now() - start;
        *result = event ? gpu->driver->cuEventQuery(event) : gpu->driver->cuStreamQuery(stream);
        if (*result != CUDA_ERROR_NOT_READY)
            return TS_OK;
        if (waited_s >= timeout_s) {
            gpu->stalled = true;
            return TS_OK;
        }
        TS_TRY(ts_watch_poll(watch));
        ts_gpu_back_off(waited_s);
    }
}

static ts_status finish(ts_gpu *gpu, CUevent event, CUstream stream)
{
    double timeout_s = gpu->base.options.timeout_s;
    CUresult result;
    TS_TRY(await(gpu, event, stream, timeout_s, &gpu->base.watch, &result));
    gpu->base.is_dead = result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY &&
                        result != CUDA_ERROR_OUT_OF_MEMORY;
    if (result == CUDA_ERROR_NOT_READY)
        return ts_fail(TS_ERR_DEVICE,
                       "%s stopped answering: queued work did not finish in %s s. "
                       "Raise timeout_s if a few tiles can take that long.",
                       gpu->base.name, ts_decimal_label(timeout_s, timeout_s < 10 ? 3 : 0).text);
    return ts_driver_check(gpu->base.name, event ? "cuEventQuery" : "cuStreamQuery", result);
}

ts_status ts_gpu_event_sync(ts_device *device, ts_event *event)
{
    return finish(ts_gpu_of(device), handle_of(event), NULL);
}

ts_status ts_gpu_sync(ts_stream *stream)
{
    return finish(ts_gpu_of(stream->device), NULL, ts_gpu_stream_handle(stream));
}

ts_status ts_gpu_elapsed(ts_device *device, ts_event *from, ts_event *to, double *seconds)
{
    float milliseconds = 0;
    ts_status status = TS_DRIVER_CALL(ts_gpu_of(device), cuEventElapsedTime, &milliseconds,
                                      handle_of(from), handle_of(to));
    *seconds = milliseconds * 1e-3;
    return status;
}

bool ts_gpu_settle(ts_gpu *gpu)
{
    double timeout_s = gpu->stalled ? GRACE_S : gpu->base.options.timeout_s;
    for (int i = 0; i < TS_STREAMS; i++) {
        /* Any other error means that the context is dead, and its work with it. */
        CUstream stream = gpu->streams[i].handle;
        CUresult result = CUDA_SUCCESS;
        if (stream)
            await(gpu, NULL, stream, timeout_s, &(ts_watch){ 0 }, &result);
        if (result == CUDA_ERROR_NOT_READY)
            return false;
    }
    gpu->stalled = false;
    return true;
}
