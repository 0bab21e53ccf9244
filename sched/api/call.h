/* The one path from a graph and the caller's tensors to results: every entry point ends here. */
#ifndef TS_API_CALL_H
#define TS_API_CALL_H

#include <tilespill/context.h>

#include "graph/dag.h"

/* One of the caller's tensors, which ts_tensor_read() has passed. */
typedef struct ts_argument {
    const char *name; /* for messages */
    int64_t tensor;   /* the graph's */
    bool is_result;
    ts_tensor memory;
} ts_argument;

/* Gives the results from the other arguments; see ts_request. Tiles are 16-bit where all the
 * arguments have one such type, leaving out scalars and the gradients of weights. */
ts_status ts_call(ts_context *context, const ts_dag *graph, const ts_argument *arguments,
                  int count);

#endif
