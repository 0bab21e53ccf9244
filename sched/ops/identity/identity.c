#include "ops/identity/identity.h"
#include "ops/rules.h"

static ts_status infer(ts_node *node)
{
    if (node->parameters[0])
        ts_node_set_types(node, TS_INPUT(0) | TS_OUTPUT, (ts_dtype)node->parameters[0]);
    return ts_infer_same_shape(node);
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
    ts_dtype dtype = ts_operand_dtype(tile->node, TS_OUTPUT, false, tile->dtype);
    return stream->device->ops->copy(
        stream, &(ts_copy){ TS_COPY_SET, ts_tile_view(to, dtype, &tile->output),
                            ts_tile_view(from, dtype, &tile->output) });
}

static const ts_kernels kernels = { .run = run };

const ts_op ts_identity_op = {
    .name = "identity",
    .infer = infer,
    .needs = ts_needs_same_box,
    .backward_reads = ts_reads_nothing,
    .flops = flops,
    .kernels = TS_ON_ANY_DEVICE(kernels),
};

const ts_op ts_detach_op = {
    .name = "detach",
    .constants = TS_INPUT(0),
    .infer = infer,
    .needs = ts_needs_same_box,
    .backward_reads = ts_reads_nothing,
    .flops = flops,
    .kernels = TS_ON_ANY_DEVICE(kernels),
};
