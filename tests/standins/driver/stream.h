#ifndef STANDIN_DRIVER_STREAM_H
#define STANDIN_DRIVER_STREAM_H

#include "standins/driver/queue.h"

/* The stream that a caller's handle means: a live one of the current context, or that context's
 * default stream. Fails if the device has faulted. */
CUresult standin_stream_resolve(CUstream handle, CUstream *out);

#endif
