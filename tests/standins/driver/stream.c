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

CUresult cuStreamSynchronize(CUstream hStream)
{
    STANDIN_LOCK();
    CUstream stream;
    STANDIN_TRY(standin_stream_resolve(hStream, &stream));
    return standin_queue_finish(stream, NULL);
}
