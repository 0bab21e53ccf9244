/* The work on one channel, for both devices. */
#ifndef TS_OPS_RUNNING_BLEND_H
#define TS_OPS_RUNNING_BLEND_H

#include "ops/norm/moments.h"

typedef struct __attribute__((may_alias)) ts_running_settings {
    int64_t is_variance;
    int64_t count; /* the batch's values in each channel: at least two */
    double momentum;
} ts_running_settings;

typedef struct ts_running_args {
    ts_running_settings settings;
    int64_t channels;
    const ts_norm_sums *moments;
    const float *current;
    float *next;
} ts_running_args;

TS_FORMULA void ts_running_blend(const ts_running_args *args, int64_t channel)
{
    double count = (double)args->settings.count;
    double momentum = args->settings.momentum;
    double batch = args->settings.is_variance
                       ? ts_norm_variance(args->moments[channel], 1 / count) * count / (count - 1)
                       : ts_norm_mean(args->moments[channel], 1 / count);
    args->next[channel] = (float)((1 - momentum) * args->current[channel] + momentum * batch);
}

#endif
