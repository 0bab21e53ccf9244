/* An event refers to its latest record. A wait takes that record over, so later ones pass it by. */
#include "standins/driver/object.h"
#include "standins/driver/stream.h"

struct CUevent_st {
    CUcontext context;
    bool timed;
    standin_mark *record; /* NULL until recorded, which counts as complete */
};

static bool is_pending(CUevent event)
{
    return event->record && !event->record->reached;
}

static CUresult check_healthy(CUevent event)
{
    STANDIN_TRY(standin_check_initialised());
    STANDIN_TRY(standin_object_check(STANDIN_EVENT, event));
    return standin_context_fault(event->context);
}

CUresult cuEventCreate(CUevent *phEvent, unsigned int Flags)
{
    STANDIN_LOCK();
    CUcontext context;
    STANDIN_TRY(standin_context_healthy(&context));
    if (Flags & ~(unsigned)(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "flags %#x are not modelled", Flags);
    STANDIN_MAY_LACK_MEMORY(CUDA_ERROR_OUT_OF_MEMORY);
    *phEvent = standin_object_create(STANDIN_EVENT, sizeof **phEvent);
    (*phEvent)->context = context;
    (*phEvent)->timed = !(Flags & CU_EVENT_DISABLE_TIMING);
    context->objects++;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent)
{
    STANDIN_LOCK();
    STANDIN_TRY(standin_object_check(STANDIN_EVENT, hEvent));
    CUcontext context = hEvent->context;
    STANDIN_TRY(standin_context_expect(context, "event"));
    standin_mark_release(hEvent->record);
    standin_object_destroy(STANDIN_EVENT, hEvent);
    context->objects--;
    return context->fault;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    STANDIN_LOCK();
    CUstream stream;
    STANDIN_TRY(standin_stream_resolve(hStream, &stream));
    STANDIN_TRY(standin_object_check(STANDIN_EVENT, hEvent));
    STANDIN_TRY(standin_context_expect(hEvent->context, "event"));
    standin_mark_release(hEvent->record);
    hEvent->record = standin_queue_mark(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned int Flags)
{
    STANDIN_LOCK();
    CUstream stream;
    STANDIN_TRY(standin_stream_resolve(hStream, &stream));
    STANDIN_TRY(check_healthy(hEvent));
    if (Flags != CU_EVENT_WAIT_DEFAULT)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "flags %#x are not modelled", Flags);
    if (is_pending(hEvent))
        standin_queue_await(stream, hEvent->record);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent)
{
    STANDIN_LOCK();
    STANDIN_TRY(check_healthy(hEvent));
    if (!is_pending(hEvent))
        return CUDA_SUCCESS;
    return standin_queue_poll(hEvent->record->stream, hEvent->record);
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    STANDIN_LOCK();
    STANDIN_TRY(check_healthy(hEvent));
    if (!is_pending(hEvent))
        return CUDA_SUCCESS;
    return standin_queue_finish(hEvent->record->stream, hEvent->record);
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd)
{
    STANDIN_LOCK();
    STANDIN_TRY(check_healthy(hStart));
    STANDIN_TRY(check_healthy(hEnd));
    if (!hStart->timed || !hEnd->timed || !hStart->record || !hEnd->record)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_HANDLE, "both events must be timed and recorded");
    if (hStart->context != hEnd->context)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_HANDLE, "the events are of different devices");
    if (is_pending(hStart) || is_pending(hEnd))
        return CUDA_ERROR_NOT_READY;
    *pMilliseconds = (float)(hEnd->record->time_ms - hStart->record->time_ms);
    return CUDA_SUCCESS;
}
