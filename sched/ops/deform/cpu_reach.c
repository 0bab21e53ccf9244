#include <math.h>

#include "ops/deform/deform.h"

#define BLOCK 4096 /* offsets that stay in the first-level cache for all the rungs */
#define PARALLEL_FROM (1 << 15)

static int count_between(const float *offsets, int64_t count, float rung, float limit)
{
    int found = 0;
#pragma omp simd reduction(+ : found)
    for (int64_t i = 0; i < count; i++)
        found += (fabsf(offsets[i]) > rung) & (fabsf(offsets[i]) <= limit);
    return found;
}

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    (void)stream;
    const float *offsets = call->inputs[0];
    int64_t count = ts_box_volume(&call->tile.inputs[0]);
    float limit = ts_deform_reach_limit(call->tile.node);
    int64_t found[TS_DEFORM_RUNGS] = { 0 };

#pragma omp parallel for schedule(static) reduction(+ : found) if (count >= PARALLEL_FROM)
    for (int64_t first = 0; first < count; first += BLOCK)
        for (int i = 0; i < TS_DEFORM_RUNGS; i++) {
            int rung = TS_DEFORM_RUNG(i);
            found[i] += count_between(offsets + first, ts_min(BLOCK, count - first), rung, limit);
        }

    float *counts = call->output;
    for (int i = 0; i < TS_DEFORM_RUNGS; i++)
        counts[i] = (float)found[i];
    counts[TS_DEFORM_RUNGS] = (float)count;
    return TS_OK;
}

const ts_kernels ts_deform_reach_cpu_kernels = { .run = run };
