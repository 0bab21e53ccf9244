/* A set's mean and variance, from its two sums. */
#ifndef TS_OPS_NORM_MOMENTS_H
#define TS_OPS_NORM_MOMENTS_H

#include "ops/formula.h"
#include "ops/norm/job.h"

/* `share` is one over the size of the set. */
TS_FORMULA double ts_norm_mean(ts_norm_sums moments, double share)
{
    return moments.first * share;
}

/* The biased one. Rounding cannot make it negative, and NaN is passed on. */
TS_FORMULA double ts_norm_variance(ts_norm_sums moments, double share)
{
    double mean = ts_norm_mean(moments, share);
    double variance = moments.second * share - mean * mean;
    return variance < 0 ? 0 : variance;
}

#endif
