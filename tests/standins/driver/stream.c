#include "standins/driver/stream.h"

#include "standins/driver/object.h"

static CUresult check_own(CUstream stream)
{
    STANDIN_TRY(standin_object_check(STANDIN_STREAM, stream));
    return standin_context_expect(stream->context, "stream");
}

CUresult standin_stream_resolve(CUstream handle, CUstream *out)
{
    CUcontext context;
    STANDIN_TRY(standin_context_healthy(&context));
    if (handle && handle == standin.captured)
        return STANDIN_REFUSE(CUDA_ERROR_NOT_SUPPORTED,
                              "the stream is being captured, so its work would not run");
    bool is_default = !handle || handle == CU_STREAM_LEGACY;
    *out = is_default ? context->default_stream : handle;
    return is_default ? CUDA_SUCCESS : check_own(handle);
}

CUresult cuStreamCreate(CUstream *phStream, unsigned int Flags)
{
    STANDIN_LOCK();
    CUcontext context;
    STANDIN_TRY(standin_context_healthy(&context));
    if (Flags != CU_STREAM_NON_BLOCKING)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE,
                              "a stream that is not NON_BLOCKING waits for the default stream");
    STANDIN_MAY_LACK_MEMORY(CUDA_ERROR_OUT_OF_MEMORY);
    *phStream = standin_object_create(STANDIN_STREAM, sizeof **phStream);
    (*phStream)->context = context;
    context->objects++;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream)
{
    STANDIN_LOCK();
    STANDIN_TRY(check_own(hStream));
    CUcontext context = hStream->context;
    /* The work of a destroyed stream still completes. */
    if (hStream->head && (standin.stalled || standin_queue_finish(hStream, NULL) != CUDA_SUCCESS))
        standin_queue_abandon(context);
    standin_object_destroy(STANDIN_STREAM, hStream);
    context->objects--;
    return context->fault;
}

CUresult cuStreamQuery(CUstream hStream)
{
    STANDIN_LOCK();
    CUstream stream;
    STANDIN_TRY(standin_stream_resolve(hStream, &stream));
    return standin_queue_poll(stream, NULL);
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    STANDIN_LOCK();
    CUstream stream;
    bool captured = hStream && hStream == standin.captured;
    STANDIN_TRY(standin_stream_resolve(captured ? NULL : hStream, &stream));
    *captureStatus = captured ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    STANDIN_LOCK();
    CUstream stream;
    STANDIN_TRY(standin_stream_resolve(hStream, &stream));
    return standin_queue_finish(stream, NULL);
}
