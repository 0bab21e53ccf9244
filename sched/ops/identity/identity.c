#include "ops/identity/identity.h"

static ts_status infer(ts_node *node)
{
    node->output = node->inputs[0];
    return TS_OK;
}

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    (void)node, (void)input;
    return *output;
}

static unsigned backward_reads(const ts_node *node, unsigned gradients)
{
    (void)node, (void)gradients;
    return 0;
}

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
    .infer = infer,
    .needs = needs,
    .backward_reads = backward_reads,
    .flops = flops,
    .kernels = { [TS_DEVICE_CPU] = &kernels, [TS_DEVICE_CUDA] = &kernels },
};
