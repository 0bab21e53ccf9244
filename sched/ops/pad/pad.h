/* Padding with zeros, a reflection or the edge element. Negative amounts cut elements off. */
#ifndef TS_OPS_PAD_PAD_H
#define TS_OPS_PAD_PAD_H

#include <tilespill/arrange.h>

#include "ops/op.h"
#include "ops/pad/fold.h"

/* The amounts suit the mode and the input, and are zero past its rank. */
typedef struct __attribute__((may_alias)) ts_pad_settings {
    int64_t mode; /* a ts_pad_mode, but not the circular one */
    int64_t before[TS_MAX_RANK], after[TS_MAX_RANK];
} ts_pad_settings;

static inline const ts_pad_settings *ts_pad_parameters(const ts_node *node)
{
    return (const ts_pad_settings *)node->parameters;
}

/* A span of the output in the input's coordinates, where it may reach outside the input. */
static inline ts_span ts_pad_positions(const ts_node *node, int axis, ts_span output)
{
    int64_t before = ts_pad_parameters(node)->before[axis];
    return (ts_span){ output.begin - before, output.end - before };
}

/* The input element that a position repeats, in a mode other than zeros. */
int64_t ts_pad_source(const ts_node *node, int axis, int64_t position);

extern const ts_op ts_pad_op;
extern const ts_kernels ts_pad_kernels;

/* The one kernel that copies cannot stand in for. */
typedef ts_status ts_pad_fold_fn(ts_stream *stream, ts_pad_fold_args *args);
ts_pad_fold_fn ts_pad_cpu_fold, ts_pad_cuda_fold;

#endif
