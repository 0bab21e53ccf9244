/* Copies between the host and a device. */
#include <string.h>

#include "standins/driver/memory.h"
#include "standins/driver/pinned.h"
#include "standins/driver/stream.h"

typedef struct request {
    CUdeviceptr device;
    void *host;
    size_t bytes;
    bool to_device;
    CUstream stream;
    bool plain; /* not one of the Async calls */
} request;

typedef struct copy {
    standin_work work;
    void *to;
    const void *from;
    size_t bytes;
    char staged[];
} copy;

static void run_copy(standin_work *work)
{
    const copy *self = (const copy *)work;
    memcpy(self->to, self->from, self->bytes);
}

static CUresult submit(CUstream stream, const request *call, void *device, bool staged)
{
    copy *self = standin_calloc(sizeof *self + (staged ? call->bytes : 0));
    self->work.run = run_copy;
    self->to = call->to_device ? device : call->host;
    self->from = call->to_device ? call->host : device;
    self->bytes = call->bytes;
    standin_work_uses(&self->work, call->device, call->bytes);
    if (staged)
        self->from = memcpy(self->staged, call->host, call->bytes);
    else
        standin_work_uses(&self->work, (uintptr_t)call->host, call->bytes);
    return standin_queue_submit(stream, STANDIN_COPY, &self->work);
}

static CUresult transfer(request call)
{
    CUstream stream;
    STANDIN_TRY(standin_stream_resolve(call.stream, &stream));
    if (call.bytes == 0)
        return CUDA_SUCCESS;
    if (!call.host || standin_memory_owner((uintptr_t)call.host))
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "%p is not host memory", call.host);
    void *device;
    bool pinned;
    STANDIN_TRY(standin_memory_resolve(stream->context, "the device side of the copy", call.device,
                                       call.bytes, &device));
    STANDIN_TRY(standin_pinned_check(stream->context, call.host, call.bytes, &pinned));
    standin.counters.pageable_copies += !pinned;

    /* A plain copy from pageable memory returns once it has read its source, before the data
     * lands. An "async" one that touches pageable memory may block, or may not. */
    bool staged = call.plain && call.to_device && !pinned;
    bool blocks = call.plain ? !staged : !pinned && !standin.stalled && standin_random(2) == 0;
    STANDIN_TRY(submit(stream, &call, device, staged));
    return blocks ? standin_queue_finish(stream, NULL) : CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream)
{
    STANDIN_LOCK();
    return transfer(
        (request){ dstDevice, (void *)srcHost, ByteCount, .to_device = true, .stream = hStream });
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    STANDIN_LOCK();
    return transfer((request){ srcDevice, dstHost, ByteCount, .stream = hStream });
}

CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
    STANDIN_LOCK();
    return transfer(
        (request){ dstDevice, (void *)srcHost, ByteCount, .to_device = true, .plain = true });
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
    STANDIN_LOCK();
    return transfer((request){ srcDevice, dstHost, ByteCount, .plain = true });
}
