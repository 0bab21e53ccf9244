/* The sampling half of a deformable convolution, and the measurement that sizes its halo. */
#ifndef TS_OPS_DEFORM_DEFORM_H
#define TS_OPS_DEFORM_DEFORM_H

#include "ops/deform/geometry.h"
#include "ops/deform/ladder.h"
#include "ops/op.h"
#include "ops/window.h"

/* A node's inputs. The mask is optional. */
enum {
    TS_DEFORM_INPUT,
    TS_DEFORM_OFFSET,
    TS_DEFORM_MASK
};

/* Gives the columns that ts_linear_op multiplies by a convolution's weight. Their channels are
 * [groups][taps][input channels of a group]. */
extern const ts_op ts_deform_sample_op;
extern const ts_kernels ts_deform_sample_cpu_kernels;
extern const ts_kernels ts_deform_sample_cuda_kernels;

/* The convolution's own shapes and options must have passed ts_conv_infer(). */
typedef struct __attribute__((may_alias)) ts_deform_settings {
    ts_window window[2];
    int64_t places[2]; /* the output's rows and columns */
    int64_t groups;
    int64_t halo; /* a tile holds all that offsets from -halo to halo reach */
} ts_deform_settings;

static inline const ts_deform_settings *ts_deform_parameters(const ts_node *node)
{
    return (const ts_deform_settings *)node->parameters;
}

static inline bool ts_deform_wants_slopes(unsigned gradients)
{
    return gradients & (TS_INPUT(TS_DEFORM_OFFSET) | TS_INPUT(TS_DEFORM_MASK));
}

ts_deform_geometry ts_deform_geometry_of(const ts_tile *tile);

/* Counts the offsets that are its input, as ladder.h describes. */
extern const ts_op ts_deform_reach_op;
extern const ts_kernels ts_deform_reach_cpu_kernels;
extern const ts_kernels ts_deform_reach_cuda_kernels;

typedef struct __attribute__((may_alias)) ts_deform_reach_settings {
    int64_t limit; /* no halo would help with a larger offset */
} ts_deform_reach_settings;

static inline float ts_deform_reach_limit(const ts_node *node)
{
    return (float)((const ts_deform_reach_settings *)node->parameters)->limit;
}

/* The halo for the output of ts_deform_reach_op. */
int64_t ts_deform_judge_halo(const float *counts, int64_t count);

#endif
