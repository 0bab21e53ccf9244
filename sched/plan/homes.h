/* Where each whole tensor of a request lives: in the caller's memory, or in the host tier. */
#ifndef TS_PLAN_HOMES_H
#define TS_PLAN_HOMES_H

#include "plan/flow.h"
#include "plan/stage.h"

typedef struct ts_homes {
    const ts_flow *flow;
    ts_builder *builder;
    ts_home *operands; /* by operand */
    ts_home *own;      /* by tensor; these take memory only once they are used */
    bool *diverted;    /* by tensor: stages use our own home, although the caller has one */
} ts_homes;

/* Release the homes after a failure too. */
ts_status ts_homes_create(const ts_flow *flow, ts_builder *builder, ts_homes *out);
void ts_homes_release(ts_homes *homes);

/* The home that stages read and write. */
ts_home *ts_homes_find(const ts_homes *homes, int64_t tensor);

/* Gives the home its memory, if it has none yet. */
void ts_homes_occupy(ts_homes *homes, int64_t tensor, ts_home *home);

/* Makes sure that the tensor's home is float32, so that it can be added to. */
void ts_homes_hold_sums(ts_homes *homes, int64_t tensor);

#endif
