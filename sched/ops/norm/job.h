/* Every pass of the three operations, in the one form that the kernels of both devices take.
 *
 * A tile is an array [slab][row][channel], in which a set is a group of channels of one slab. A
 * *lane* is one channel of one slab. A job has up to three steps: it works out coefficients for
 * each lane, sweeps over the tile once, and adds the lanes' sums up. lanes.h has the first and the
 * last. */
#ifndef TS_OPS_NORM_JOB_H
#define TS_OPS_NORM_JOB_H

#include <stdint.h>

/* The elements that a GPU's thread loads at once, where that divides the channels. */
#define TS_NORM_VECTOR 4

/* In the comments, f(v) is (v - centre) * scale + shift. */
typedef enum ts_norm_task {
    TS_NORM_MEASURE,   /* the moments: sums of v and of v * v, with no coefficients */
    TS_NORM_APPLY,     /* a forward pass: result = f(v) */
    TS_NORM_SCALE,     /* the input's gradient alone: result = f(v), where v is the output's */
    TS_NORM_CORRECT,   /* the moments' backward pass: result = f(v) */
    TS_NORM_GRADIENTS, /* sums of g and of g * f(v); and result = g * gain, if that is wanted */
} ts_norm_task;

typedef struct ts_norm_sums {
    double first, second;
} ts_norm_sums;

typedef struct ts_norm_layout {
    int64_t slabs, rows, channels;
    int64_t groups;              /* the sets that a slab touches */
    int64_t group_size, skipped; /* channel c is in group (c + skipped) / group_size */
} ts_norm_layout;

/* What the job does not use is NULL. */
typedef struct ts_norm_job {
    int64_t task, dtype;
    ts_norm_layout layout;
    double share; /* of one element in its whole set */
    double epsilon;

    const void *values, *gradient; /* v and g */
    void *result;

    const ts_norm_sums *moments;
    const float *mean, *variance; /* in place of the moments */
    const float *weight, *bias;
    const float *given; /* the moments' gradient, for TS_NORM_CORRECT */

    ts_norm_sums *measured;
    float *moments_gradient, *weight_gradient, *bias_gradient;

    /* The workspace. A slab's rows are dealt to slices, whose sums are partials[slice][lane]. */
    int64_t slices;
    ts_norm_sums *partials;
    float *centre, *scale, *shift, *gain;
} ts_norm_job;

#endif
