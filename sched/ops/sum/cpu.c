#include "ops/sum/sum.h"

enum {
    PARTS = 64, /* fixed, so that the order of the sum does not follow the number of threads */
    PARALLEL_FROM = 1 << 15,
};

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    if (call->tile.gradients)
        return ts_sum_backward(stream, call);

    const float *values = call->inputs[0];
    int64_t count = ts_box_volume(&call->tile.inputs[0]);
    double partials[PARTS];
#pragma omp parallel for schedule(static) if (count >= PARALLEL_FROM)
    for (int part = 0; part < PARTS; part++) {
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t i = count * part / PARTS; i < count * (part + 1) / PARTS; i++)
            sum += values[i];
        partials[part] = sum;
    }

    double total = 0;
    for (int part = 0; part < PARTS; part++)
        total += partials[part];
    *(float *)call->output = (float)total;
    return TS_OK;
}

const ts_kernels ts_sum_cpu_kernels = { .run = run };
