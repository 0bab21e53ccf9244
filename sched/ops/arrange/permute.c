#include "ops/arrange/arrange.h"
#include "ops/arrange/move.h"
#include "ops/rules.h"

static int64_t source_axis(const ts_node *node, int axis)
{
    return ((const ts_permute_settings *)node->parameters)->axes[axis];
}

static ts_status infer(ts_node *node)
{
    node->output = (ts_shape){ .rank = node->inputs[0].rank };
    for (int axis = 0; axis < node->output.rank; axis++)
        node->output.size[axis] = node->inputs[0].size[source_axis(node, axis)];
    return TS_OK;
}

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    (void)input;
    ts_box box = { .rank = output->rank };
    for (int axis = 0; axis < output->rank; axis++)
        box.span[source_axis(node, axis)] = output->span[axis];
    return box;
}

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    ts_view input = ts_move_input(call, 0);
    ts_view output = ts_move_output(call);
    ts_view permuted = input;
    permuted.shape = output.shape;
    for (int axis = 0; axis < output.shape.rank; axis++)
        permuted.strides[axis] = input.strides[source_axis(call->tile.node, axis)];
    return ts_move(stream, &call->tile, &permuted, &output);
}

static const ts_kernels kernels = { .run = run };

const ts_op ts_permute_op = {
    .name = "permute",
    .rearranges = true,
    .infer = infer,
    .needs = needs,
    .backward_reads = ts_reads_nothing,
    .flops = ts_move_flops,
    .kernels = TS_ON_ANY_DEVICE(kernels),
};
