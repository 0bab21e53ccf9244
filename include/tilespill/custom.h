/** @file
 *  The caller's own operations.
 *
 *  Callbacks run on the thread that called the pass, and may not use its context or change its
 *  graph. They may run more than once for the same elements. One that returns non-zero ends the
 *  pass with TS_ERR_CALLBACK. */
#ifndef TILESPILL_CUSTOM_H
#define TILESPILL_CUSTOM_H

#include <tilespill/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TS_MAX_CUSTOM_INPUTS 6

/** What a span [begin, end) of one output axis needs of one input axis. That is the part of
 *  [begin * stride - before, (end - 1) * stride + 1 + after) that lies inside the input. */
typedef struct ts_axis_need {
    int64_t output_axis;   /**< -1: the whole input axis, for any tile. */
    int64_t stride;        /**< 0: 1. */
    int64_t before, after; /**< One may be negative, to shift the span; their sum may not. */
} ts_axis_need;

/** An operation's geometry for some input shapes. Every need starts as the whole axis. */
typedef struct ts_custom_rule {
    uint64_t struct_size;
    int64_t rank; /**< Of the output. */
    int64_t shape[TS_MAX_RANK];
    int64_t uncut[TS_MAX_RANK]; /**< Non-zero: every tile holds all of this output axis. */
    ts_axis_need needs[TS_MAX_CUSTOM_INPUTS][TS_MAX_RANK];
    double flops_per_element;         /**< Of the output; an estimate for the planner. */
    double outside_bytes_per_element; /**< Device memory that a callback takes for itself. */
} ts_custom_rule;

/** Part of a tensor, dense and channels-last, in the device's memory. */
typedef struct ts_custom_view {
    const ts_tensor *tensor; /**< NULL where the pass does not use it. It may be empty. */
    const int64_t *origin;   /**< Where its first element lies in the whole tensor. */
} ts_custom_view;

/** Valid during the callback, which overwrites all of each result: forward the output, and backward
 *  each input gradient that is there. A gradient is this tile's share; the library adds them up. */
typedef struct ts_custom_tile {
    uint64_t struct_size;
    ts_custom_view inputs[TS_MAX_CUSTOM_INPUTS];
    ts_custom_view output; /**< Forward only. */
    ts_custom_view output_gradient;
    ts_custom_view input_gradients[TS_MAX_CUSTOM_INPUTS];
    void *stream; /**< The CUstream to queue work on, or NULL on the CPU. */
    uint64_t seed;
} ts_custom_tile;

/** An operation: its rule, and its work on one tile. */
typedef struct ts_custom_op {
    uint64_t struct_size;
    const char *name; /**< For messages and reports; cut to TS_MAX_NAME_BYTES. May be NULL. */
    /** Fills in the rule. `inputs` have shapes but no data. */
    int (*rule)(void *user, const ts_tensor *const *inputs, int32_t count, ts_custom_rule *out);
    int (*forward)(void *user, const ts_custom_tile *tile);
    int (*backward)(void *user, const ts_custom_tile *tile); /**< NULL: no gradient passes. */
    void *user;
    /** Bit i: input i is a parameter that many tiles share. Its gradient is always float32. */
    uint64_t parameters;
} ts_custom_op;

#define TS_CUSTOM_OP_INIT TS_STRUCT_INIT_(ts_custom_op)

/** Adds the operation to a graph, with 1 to TS_MAX_CUSTOM_INPUTS inputs.
 *  Ownership: `op` is copied; its `user` must outlive the graph. */
TS_API ts_value ts_graph_custom(ts_graph *graph, const ts_custom_op *op, const ts_value *inputs,
                                int32_t count);

#ifdef __cplusplus
}
#endif

#endif
