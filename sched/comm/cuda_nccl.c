/* An end of a wire between GPUs. Its communicator is non-blocking: NCCL connects two members when
 * they first have something for each other, and would otherwise wait there with no deadline. */
#include "comm/cuda_nccl.h"

#include <math.h>

#include "core/alloc.h"
#include "core/clock.h"
#include "core/text.h"
#include "core/thread.h"
#include "device/cuda/peers.h"
#include "device/cuda/stream.h"

/* The device's timeout is brought within these to wait for an abort. */
#define SHORTEST_ABORT_S 1.0
#define LONGEST_ABORT_S 10.0

ts_status ts_nccl_end_poll(ts_nccl_end *end, bool *out_ready)
{
    *out_ready = false;
    const char *name = end->base.device->name;
    if (end->is_cut)
        return ts_fail(TS_ERR_DEVICE, "%s has left the other GPUs after a failure", name);
    ts_nccl_result state = TS_NCCL_SUCCESS;
    TS_TRY(TS_NCCL_CALL(end, ncclCommGetAsyncError, end->comm, &state));
    /* Before 2.27 a finished group stays in its thread's own storage until the communicator is next
     * used, and whichever thread does that clears it, with no lock. So this one does, at once. */
    int members;
    if (state == TS_NCCL_SUCCESS)
        state = end->nccl->ncclCommCount(end->comm, &members);
    *out_ready = state == TS_NCCL_SUCCESS;
    ts_status status = ts_nccl_check(name, "NCCL", state);
    /* NCCL does not say which error. If it is a fault, waiting for the streams will show that. */
    if (state == TS_NCCL_UNHANDLED_CUDA_ERROR)
        return ts_fail(TS_ERR_MEMORY, "%s, most likely for lack of memory", ts_error_message());
    return status;
}

ts_status ts_nccl_end_group(ts_nccl_end *end, ts_status status)
{
    ts_nccl_result result = end->nccl->ncclGroupEnd();
    return status != TS_OK ? status : ts_nccl_check(end->base.device->name, "ncclGroupEnd", result);
}

/* Until this returns the group is not on its stream, and an event would be recorded ahead of it. */
static ts_status await_queued(ts_nccl_end *end)
{
    const ts_device *device = end->base.device;
    double timeout_s = device->options.timeout_s;
    for (double start = ts_now();;) {
        double waited_s = ts_now() - start;
        bool ready;
        TS_TRY(ts_nccl_end_poll(end, &ready));
        if (ready)
            return TS_OK;
        if (waited_s >= timeout_s)
            return ts_fail(TS_ERR_DEVICE,
                           "another GPU stopped answering: %s waited %s s for it to connect. "
                           "Raise timeout_s if one device can fall that far behind.",
                           device->name, ts_decimal_label(timeout_s, timeout_s < 10 ? 3 : 0).text);
        TS_TRY(ts_watch_poll(&device->watch));
        ts_gpu_back_off(waited_s);
    }
}

static ts_status start_group(ts_nccl_end *end)
{
    TS_TRY(await_queued(end));
    return ts_nccl_check(end->base.device->name, "ncclGroupStart", end->nccl->ncclGroupStart());
}

static ts_status finish_group(ts_nccl_end *end, ts_stream *stream, ts_status status)
{
    TS_TRY(ts_nccl_end_group(end, status));
    TS_TRY(await_queued(end));
    return ts_gpu_note_meeting(stream);
}

static ts_status exchange(ts_wire *wire, ts_stream *stream, const ts_post *posts, int count)
{
    ts_nccl_end *end = (ts_nccl_end *)wire;
    CUstream handle = ts_gpu_stream_handle(stream);
    TS_TRY(start_group(end));
    ts_status status = TS_OK;
    for (const ts_post *post = posts; post < posts + count && status == TS_OK; post++) {
        size_t bytes = (size_t)post->bytes;
        status = post->sends ? TS_NCCL_CALL(end, ncclSend, post->data, bytes, TS_NCCL_UINT8,
                                            post->peer, end->comm, handle)
                             : TS_NCCL_CALL(end, ncclRecv, post->data, bytes, TS_NCCL_UINT8,
                                            post->peer, end->comm, handle);
    }
    return finish_group(end, stream, status);
}

static ts_status sum(ts_wire *wire, ts_stream *stream, const ts_sum *sums, int count)
{
    ts_nccl_end *end = (ts_nccl_end *)wire;
    for (int i = 0; i < count; i++)
        if (sums[i].dtype != TS_FLOAT32 && sums[i].dtype != TS_FLOAT64)
            return ts_fail(TS_ERR_INTERNAL, "%s: a wire sums only float32 and float64",
                           wire->device->name);
    TS_TRY(start_group(end));
    ts_status status = TS_OK;
    for (const ts_sum *s = sums; s < sums + count && status == TS_OK; s++)
        status = TS_NCCL_CALL(end, ncclAllReduce, s->data, s->data, (size_t)s->count,
                              s->dtype == TS_FLOAT32 ? TS_NCCL_FLOAT32 : TS_NCCL_FLOAT64,
                              TS_NCCL_SUM, end->comm, ts_gpu_stream_handle(stream));
    return finish_group(end, stream, status);
}

/* An end that has been cut has no work left to fail, and its streams have yet to drain. */
static ts_status check(ts_wire *wire)
{
    ts_nccl_end *end = (ts_nccl_end *)wire;
    bool ready;
    return end->is_cut ? TS_OK : ts_nccl_end_poll(end, &ready);
}

static void *abort_communicator(void *argument)
{
    const ts_nccl_end *end = argument;
    bool pushed = end->driver->cuCtxPushCurrent(end->context) == CUDA_SUCCESS;
    end->nccl->ncclCommAbort(end->comm);
    CUcontext popped;
    if (pushed)
        end->driver->cuCtxPopCurrent(&popped);
    return NULL;
}

static void await_abort(ts_nccl_end *end)
{
    double timeout_s =
        fmin(fmax(end->base.device->options.timeout_s, SHORTEST_ABORT_S), LONGEST_ABORT_S);
    for (double start = ts_now(); end->is_aborting;) {
        double waited_s = ts_now() - start;
        if (pthread_tryjoin_np(end->aborter, NULL) == 0)
            end->is_aborting = false;
        else if (waited_s >= timeout_s)
            return;
        else
            ts_gpu_back_off(waited_s);
    }
}

/* An abort frees device memory, and so waits for a GPU that is stuck. Hence a thread of its own. */
static void cut(ts_wire *wire)
{
    ts_nccl_end *end = (ts_nccl_end *)wire;
    bool has_communicator = end->comm && !end->is_cut;
    end->is_cut = true;
    if (has_communicator) {
        end->is_aborting = ts_thread_start(&end->aborter, abort_communicator, end) == 0;
        if (!end->is_aborting)
            abort_communicator(end);
    }
    await_abort(end);
}

/* ncclCommDestroy() may wait for the other members, and an abort frees as much. */
static void destroy(ts_wire *wire)
{
    ts_nccl_end *end = (ts_nccl_end *)wire;
    cut(wire);
    if (end->is_aborting)
        pthread_detach(end->aborter); /* the end is left to it, as all that a stuck GPU uses is */
    else
        ts_free(end);
}

static const ts_wire_ops ops = { exchange, sum, check, cut, destroy };

ts_status ts_nccl_end_create(const ts_nccl *nccl, ts_device *device, ts_wire **out)
{
    ts_nccl_end *end = ts_calloc(1, sizeof *end);
    if (!end)
        return TS_ERR_MEMORY;
    end->base = (ts_wire){ &ops, device, nccl->name };
    end->nccl = nccl;
    end->driver = ts_gpu_of(device)->driver;
    end->context = ts_gpu_of(device)->context;
    *out = &end->base;
    return TS_OK;
}
