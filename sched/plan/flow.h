/* Where the values and gradients of a request go, before anything is tiled. */
#ifndef TS_PLAN_FLOW_H
#define TS_PLAN_FLOW_H

#include "graph/program.h"
#include "plan/request.h"

typedef struct ts_flow_value {
    int uses;
    int64_t user;      /* the latest value that uses it */
    bool is_weight;    /* to that user */
    bool reached;      /* a given gradient flows back to it */
    int contributions; /* the terms that add up to its gradient, a given one included */
} ts_flow_value;

typedef struct ts_flow {
    const ts_request *request;
    ts_flow_value *values;
    bool *wanted;  /* by value: its gradient is reached, and a result depends on that */
    int *operands; /* by tensor: the operand that holds it, or -1 */
} ts_flow;

/* Release the flow after a failure too. */
ts_status ts_flow_trace(const ts_request *request, ts_flow *out);
void ts_flow_release(ts_flow *flow);

/* Whether the stage's inner values never have to exist whole. */
bool ts_flow_can_fuse(const ts_flow *flow, const ts_stage *stage);

/* The inputs of a value whose gradients it must give. */
unsigned ts_flow_gradients(const ts_flow *flow, int64_t value);

bool ts_flow_is_result(const ts_flow *flow, int64_t tensor);

#endif
