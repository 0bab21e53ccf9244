/* The parts of a rule that many operations share. */
#ifndef TS_OPS_RULES_H
#define TS_OPS_RULES_H

#include "ops/op.h"

/* The output has the shape of input 0. */
static inline ts_status ts_infer_same_shape(ts_node *node)
{
    node->output = node->inputs[0];
    return TS_OK;
}

static inline ts_box ts_needs_same_box(const ts_node *node, int input, const ts_box *output)
{
    (void)node, (void)input;
    return *output;
}

static inline unsigned ts_reads_nothing(const ts_node *node, unsigned gradients)
{
    (void)node, (void)gradients;
    return 0;
}

#endif
