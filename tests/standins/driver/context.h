/* Each device has one context, its primary one, and each thread a stack of current contexts. */
#ifndef STANDIN_DRIVER_CONTEXT_H
#define STANDIN_DRIVER_CONTEXT_H

#include "standins/driver/state.h"

struct CUctx_st {
    int ordinal;
    int64_t retained;
    int64_t objects;       /* what the last release would destroy behind its owner's back */
    int64_t foreign_bytes; /* memory that other processes hold */
    CUresult fault;        /* sticky */
    CUstream default_stream;
};

CUcontext standin_context_of(int ordinal);

/* A violation unless this process has called cuInit() itself. */
CUresult standin_check_initialised(void);
/* A violation unless this thread has a current context. For clean-up, which outlasts a fault. */
CUresult standin_context_current(CUcontext *out);
/* The context's fault, which a test may have asked to happen now. */
CUresult standin_context_fault(CUcontext context);
/* As standin_context_current(), but a context that has faulted gives its fault. */
CUresult standin_context_healthy(CUcontext *out);
/* A violation unless the context that `what` belongs to is the current one. */
CUresult standin_context_expect(CUcontext owner, const char *what);

#endif
