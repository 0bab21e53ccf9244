/* The caller's own operation: a rule that is data, and kernels that are callbacks. */
#ifndef TS_OPS_CUSTOM_CUSTOM_H
#define TS_OPS_CUSTOM_CUSTOM_H

#include <tilespill/custom.h>

#include "ops/op.h"

#define TS_CUSTOM_WINDOWS 4

/* What a node holds of a ts_custom_op. */
typedef struct ts_custom_callbacks {
    int (*forward)(void *user, const ts_custom_tile *tile);
    int (*backward)(void *user, const ts_custom_tile *tile);
    void *user;
    char name[TS_MAX_NAME_BYTES]; /* zeros to its end */
} ts_custom_callbacks;

typedef struct ts_custom_window {
    int32_t stride, before, after;
} ts_custom_window;

/* A rule's needs in the room that a node has. Equal rules give equal bytes, so that a graph that is
 * built again at every step finds its plan in the cache. */
typedef struct ts_custom_needs {
    /* One more than the output axis, and sixteen times one more than the index of the window. With
     * no window, the input's span is the output's. */
    uint8_t codes[TS_MAX_INPUTS][TS_MAX_RANK];
    union {
        ts_custom_window windows[TS_CUSTOM_WINDOWS];
        struct {
            const ts_custom_rule *rule;
            uint64_t serial; /* another rule may come to lie at the same address */
        } kept;
    };
} ts_custom_needs;

/* The parameters of a node. */
typedef struct __attribute__((may_alias)) ts_custom_node {
    ts_custom_callbacks callbacks;
    double flops_per_element, outside_bytes_per_element;
    uint32_t uncut;   /* bit i: output axis i */
    uint32_t is_kept; /* the needs did not fit */
    ts_custom_needs needs;
} ts_custom_node;

/* The parameters for ts_dag_apply(), which inference replaces with a ts_custom_node: there is no
 * room for that and the output's shape. */
typedef struct __attribute__((may_alias)) ts_custom_request {
    const ts_custom_callbacks *callbacks;
    const ts_custom_rule *rule; /* checked; unless it fits, it must outlive the node */
    uint64_t parameters;
} ts_custom_request;

/* No gradient passes the second. */
extern const ts_op ts_custom_differentiable_op, ts_custom_constant_op;
extern const ts_kernels ts_custom_kernels;

static inline const ts_custom_node *ts_custom_node_of(const ts_node *node)
{
    return (const ts_custom_node *)node->parameters;
}

/* Runs the caller's rule for these inputs, and checks it. In *out, strides are positive, and the
 * needs of axes and inputs that do not exist are as they started. */
ts_status ts_custom_rule_ask(const ts_custom_op *op, const ts_shape *inputs, int count,
                             ts_custom_rule *out);

/* Whether a node can hold all of a checked rule. */
bool ts_custom_rule_fits(const ts_custom_rule *rule);

/* A dense channels-last host tensor, as callbacks see their operands. */
ts_tensor ts_custom_tensor(void *data, ts_dtype dtype, const ts_box *box);

#endif
