/* The sum over some axes, times a constant. */
#ifndef TS_OPS_SUM_SUM_H
#define TS_OPS_SUM_SUM_H

#include "ops/op.h"

/* The summed axes stay with a size of one, or are dropped. */
extern const ts_op ts_sum_keeping_op;
extern const ts_op ts_sum_dropping_op;
extern const ts_kernels ts_sum_kernels;

/* A node's parameters. */
typedef struct __attribute__((may_alias)) ts_sum_settings {
    int64_t axes;    /* bit i: axis i is summed */
    int64_t divisor; /* the number of terms for a mean; 0 for a plain sum */
} ts_sum_settings;

static inline const ts_sum_settings *ts_sum_parameters(const ts_node *node)
{
    return (const ts_sum_settings *)node->parameters;
}

static inline bool ts_sum_covers(const ts_node *node, int axis)
{
    return ts_sum_parameters(node)->axes >> axis & 1;
}

#endif
