/* Checking a call's tensors against its graph, each other, and the devices. */
#ifndef TS_API_ARGUMENTS_H
#define TS_API_ARGUMENTS_H

#include "api/call.h"

/* *out_holder is the context's device that holds tensors of the call, or -1. */
ts_status ts_arguments_check(const ts_context *context, const ts_errand *errand, int *out_holder);

#endif
