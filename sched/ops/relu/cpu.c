#include "ops/relu/relu.h"

#define PARALLEL_FROM (1 << 15)

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    (void)stream;
    bool backward = call->tile.gradients;
    const float *gate = backward ? call->output : call->inputs[0];
    const float *from = backward ? call->output_gradient : call->inputs[0];
    float *to = backward ? call->input_gradients[0] : call->output;
    int64_t count = ts_box_volume(&call->tile.output);

#pragma omp parallel for simd schedule(static) if (parallel : count >= PARALLEL_FROM)
    for (int64_t i = 0; i < count; i++) {
        float value = from[i];
        to[i] = gate[i] <= 0 ? 0 : value;
    }
    return TS_OK;
}

const ts_kernels ts_relu_cpu_kernels = { .run = run };
