/* Copies between the host and a device. */
#include <string.h>

#include "standins/driver/device.h"
#include "standins/driver/memory.h"
#include "standins/driver/pinned.h"
#include "standins/driver/stream.h"

typedef struct request {
    CUdeviceptr device;
    void *host;
    size_t bytes;
    bool to_device;
    CUstream stream;
    bool plain;       /* not one of the Async calls */
    size_t more_rows; /* after the first, each of `bytes` */
    size_t device_pitch, host_pitch;
} request;

typedef struct copy {
    standin_work work;
    request call;
    char *device; /* where its bytes really lie */
    char staged[];
} copy;

/* From the start of the first row to the end of the last. */
static size_t extent(const request *call, size_t pitch)
{
    return call->more_rows * pitch + call->bytes;
}

static void run_copy(standin_work *work)
{
    const copy *self = (const copy *)work;
    const request *call = &self->call;
    for (size_t row = 0; row <= call->more_rows; row++) {
        char *device = self->device + row * call->device_pitch;
        char *host = (char *)call->host + row * call->host_pitch;
        memcpy(call->to_device ? device : host, call->to_device ? host : device, call->bytes);
    }
}

static CUresult submit(CUstream stream, const request *call, void *device, bool staged)
{
    copy *self = standin_calloc(sizeof *self + (staged ? call->bytes : 0));
    self->work.run = run_copy;
    self->call = *call;
    self->device = device;
    standin_work_uses(&self->work, call->device, extent(call, call->device_pitch));
    if (staged)
        self->call.host = memcpy(self->staged, call->host, call->bytes);
    else
        standin_work_uses(&self->work, (uintptr_t)call->host, extent(call, call->host_pitch));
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
                                       extent(&call, call.device_pitch), &device));
    STANDIN_TRY(
        standin_pinned_check(stream->context, call.host, extent(&call, call.host_pitch), &pinned));
    standin.counters.pageable_copies += !pinned;
    if (!pinned && !call.plain)
        standin_queue_may_wait(stream->context);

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

static CUresult check_pitch(const char *side, size_t pitch, size_t width)
{
    if (pitch < width || pitch > STANDIN_MAX_PITCH)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE,
                              "the %s pitch, %zu, is not between the width, %zu, and MAX_PITCH",
                              side, pitch, width);
    return CUDA_SUCCESS;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *pCopy, CUstream hStream)
{
    STANDIN_LOCK();
    const CUDA_MEMCPY2D *c = pCopy;
    bool in = c->srcMemoryType == CU_MEMORYTYPE_HOST && c->dstMemoryType == CU_MEMORYTYPE_DEVICE;
    bool out = c->srcMemoryType == CU_MEMORYTYPE_DEVICE && c->dstMemoryType == CU_MEMORYTYPE_HOST;
    if (!(in || out) || c->srcXInBytes || c->srcY || c->dstXInBytes || c->dstY)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE,
                              "only copies between the host and a device, without offsets, are "
                              "modelled");
    STANDIN_TRY(check_pitch("source's", c->srcPitch, c->WidthInBytes));
    STANDIN_TRY(check_pitch("destination's", c->dstPitch, c->WidthInBytes));
    return transfer((request){
        .device = in ? c->dstDevice : c->srcDevice,
        .host = in ? (void *)c->srcHost : c->dstHost,
        .bytes = c->Height ? c->WidthInBytes : 0,
        .to_device = in,
        .stream = hStream,
        .more_rows = c->Height - 1,
        .device_pitch = in ? c->dstPitch : c->srcPitch,
        .host_pitch = in ? c->srcPitch : c->dstPitch,
    });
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
