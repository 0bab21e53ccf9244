#include "ops/identity/identity.h"
#include "ops/rules.h"

static double flops(const ts_tile *tile)
{
    return (double)ts_box_volume(&tile->output);
}

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    const ts_tile *tile = &call->tile;
    void *to = tile->gradients ? call->input_gradients[0] : call->output;
    void *from = tile->gradients ? call->output_gradient : call->inputs[0];
    return stream->device->ops->copy(
        stream, &(ts_copy){ TS_COPY_SET, ts_tile_view(to, tile->dtype, &tile->output),
                            ts_tile_view(from, tile->dtype, &tile->output) });
}

static const ts_kernels kernels = { .run = run };

const ts_op ts_identity_op = {
    .name = "identity",
    .infer = ts_infer_same_shape,
    .needs = ts_needs_same_box,
    .backward_reads = ts_reads_nothing,
    .flops = flops,
    .kernels = { [TS_DEVICE_CPU] = &kernels, [TS_DEVICE_CUDA] = &kernels },
};
