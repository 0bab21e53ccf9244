#include "standins/driver/context.h"

#include <inttypes.h>

#include "standins/driver/device.h"
#include "standins/driver/queue.h"

#define STACK_DEPTH 16

static struct CUctx_st contexts[STANDIN_MAX_DEVICES];
static _Thread_local CUcontext stack[STACK_DEPTH];
static _Thread_local int depth;

CUcontext standin_context_of(int ordinal)
{
    contexts[ordinal].ordinal = ordinal;
    return &contexts[ordinal];
}

CUresult standin_check_initialised(void)
{
    if (standin.forked)
        return STANDIN_REFUSE(CUDA_ERROR_NOT_INITIALIZED,
                              "a child forked after cuInit cannot use CUDA");
    if (!standin.initialised)
        return STANDIN_REFUSE(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    return CUDA_SUCCESS;
}

static CUresult check_retained(CUcontext context)
{
    for (int i = 0; i < standin.devices; i++)
        if (context == &contexts[i] && contexts[i].retained > 0)
            return CUDA_SUCCESS;
    return STANDIN_REFUSE(CUDA_ERROR_INVALID_CONTEXT, "%p is not a retained context",
                          (void *)context);
}

CUresult standin_context_current(CUcontext *out)
{
    STANDIN_TRY(standin_check_initialised());
    if (depth == 0)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    *out = stack[depth - 1];
    return check_retained(*out);
}

CUresult standin_context_fault(CUcontext context)
{
    return standin_fails_with(STANDIN_FAULT) ? standin_queue_fault(context) : context->fault;
}

CUresult standin_context_healthy(CUcontext *out)
{
    STANDIN_TRY(standin_context_current(out));
    return standin_context_fault(*out);
}

CUresult standin_context_expect(CUcontext owner, const char *what)
{
    CUcontext current;
    STANDIN_TRY(standin_context_current(&current));
    if (current != owner)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_CONTEXT,
                              "the %s belongs to device %d, but device %d's context is current",
                              what, owner->ordinal, current->ordinal);
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned int Flags)
{
    STANDIN_LOCK();
    if (Flags != 0)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    if (standin.devices == 0)
        return CUDA_ERROR_NO_DEVICE;
    standin.initialised = true;
    return standin_check_initialised();
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    STANDIN_LOCK();
    STANDIN_TRY(standin_device_check(dev));
    CUcontext context = standin_context_of(dev);
    STANDIN_TRY(standin_context_fault(context));
    STANDIN_MAY_LACK_MEMORY(CUDA_ERROR_OUT_OF_MEMORY);
    if (!context->default_stream) {
        context->default_stream = standin_calloc(sizeof *context->default_stream);
        context->default_stream->context = context;
    }
    if (context->retained++ == 0)
        standin.counters.contexts++;
    *pctx = context;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    STANDIN_LOCK();
    STANDIN_TRY(standin_device_check(dev));
    CUcontext context = standin_context_of(dev);
    STANDIN_TRY(check_retained(context));
    if (--context->retained > 0)
        return CUDA_SUCCESS;
    standin.counters.contexts--;
    standin_queue_abandon(context);
    if (context->objects > 0)
        standin_violation("the last release resets device %d, but %" PRId64
                          " of its allocations and handles are live",
                          dev, context->objects);
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    STANDIN_LOCK();
    STANDIN_TRY(standin_check_initialised());
    STANDIN_TRY(check_retained(ctx));
    if (depth == STACK_DEPTH)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "%d pushes have had no pop", depth);
    stack[depth++] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    STANDIN_LOCK();
    STANDIN_TRY(standin_check_initialised());
    if (depth == 0)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_CONTEXT, "this thread has no context to pop");
    depth--;
    if (pctx)
        *pctx = stack[depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    STANDIN_LOCK();
    STANDIN_TRY(standin_check_initialised());
    *pctx = depth > 0 ? stack[depth - 1] : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    STANDIN_LOCK();
    CUcontext context;
    STANDIN_TRY(standin_context_healthy(&context));
    return standin_queue_finish_all(context);
}
