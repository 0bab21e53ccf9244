/* Nearest and linear resampling. Its backward kernel reads nothing, and gathers from the outputs
 * that each input went to. */
#ifndef TS_OPS_RESIZE_RESIZE_H
#define TS_OPS_RESIZE_RESIZE_H

#include <tilespill/graph.h>

#include "ops/op.h"
#include "ops/resize/source.h"

/* Entries past the input's last axis are zero. An empty axis stays empty. */
typedef struct __attribute__((may_alias)) ts_resize_settings {
    int64_t linear, align_corners;
    int64_t size[TS_MAX_SPATIAL_AXES];
    double scale[TS_MAX_SPATIAL_AXES]; /* if not zero, it places samples instead of the sizes */
} ts_resize_settings;

static inline const ts_resize_settings *ts_resize_parameters(const ts_node *node)
{
    return (const ts_resize_settings *)node->parameters;
}

/* For a spatial axis on which neither tensor is empty. */
ts_resize_map ts_resize_map_of(const ts_node *node, int axis);

extern const ts_op ts_resize_op;
extern const ts_kernels ts_resize_kernels;

/* What each kind of device supplies. */
typedef ts_status ts_resize_run_fn(ts_stream *stream, ts_resize_args *args, bool backward);
ts_resize_run_fn ts_resize_cpu_run, ts_resize_cuda_run;

#endif
