/* Max and average pooling. A maximum pads with minus infinity, and its backward kernel finds the
 * winners again from the input. */
#ifndef TS_OPS_POOL_POOL_H
#define TS_OPS_POOL_POOL_H

#include <tilespill/graph.h>

#include "ops/op.h"
#include "ops/pool/window.h"

/* As in ts_pool_options. Inference fills in the defaults, and clears the unused entries. */
typedef struct ts_pool_axis_settings {
    int64_t kernel, stride, dilation, padding_before, padding_after;
} ts_pool_axis_settings;

typedef struct __attribute__((may_alias)) ts_pool_settings {
    ts_pool_axis_settings axes[TS_MAX_SPATIAL_AXES];
    int64_t ceil_mode, exclude_padding;
} ts_pool_settings;

static inline const ts_pool_settings *ts_pool_parameters(const ts_node *node)
{
    return (const ts_pool_settings *)node->parameters;
}

extern const ts_op ts_max_pool_op;
extern const ts_op ts_average_pool_op;

/* Checks entry `index` of the options. */
ts_status ts_pool_check_axis(const ts_pool_axis_settings *axis, int index);
ts_status ts_pool_infer(ts_node *node);

/* The kernels that a device supplies. */
typedef enum ts_pool_pass {
    TS_POOL_MAXIMUM,
    TS_POOL_WINNERS, /* reads the input, and writes `winners` */
    TS_POOL_MAXIMUM_BACKWARD,
    TS_POOL_AVERAGE,
    TS_POOL_AVERAGE_BACKWARD,
} ts_pool_pass;

/* `grid` is the one of `args` that the pass writes. */
typedef ts_status ts_pool_run_fn(ts_stream *stream, ts_pool_pass pass, const ts_pixel_grid *grid,
                                 ts_pool_args *args);
ts_pool_run_fn ts_pool_cpu_run, ts_pool_cuda_run;

extern const ts_kernels ts_pool_kernels;

/* Whether a window has more than one tap, of which the backward pass must find the winner. */
bool ts_pool_has_winners(const ts_node *node);

#endif
