#include "core/integer.h"
#include "ops/arrange/move.h"
#include "ops/pad/pad.h"
#include "ops/rules.h"

static ts_status infer(ts_node *node)
{
    const ts_pad_settings *pad = ts_pad_parameters(node);
    node->output = node->inputs[0];
    for (int axis = 0; axis < node->output.rank; axis++)
        node->output.size[axis] += pad->before[axis] + pad->after[axis];
    return TS_OK;
}

int64_t ts_pad_source(const ts_node *node, int axis, int64_t position)
{
    int64_t nearest = ts_clamp(position, 0, node->inputs[0].size[axis] - 1);
    return ts_pad_parameters(node)->mode == TS_PAD_REFLECT ? 2 * nearest - position : nearest;
}

static ts_span span_needed(const ts_node *node, int axis, ts_span positions)
{
    int64_t size = node->inputs[0].size[axis];
    if (ts_pad_parameters(node)->mode == TS_PAD_ZERO || ts_span_size(positions) == 0)
        return (ts_span){ ts_clamp(positions.begin, 0, size), ts_clamp(positions.end, 0, size) };

    /* The source turns round only at the input's edges. */
    int64_t first = ts_pad_source(node, axis, positions.begin);
    int64_t last = ts_pad_source(node, axis, positions.end - 1);
    bool has_start = positions.begin <= 0 && positions.end > 0;
    bool has_end = positions.begin < size && positions.end >= size;
    return (ts_span){ has_start ? 0 : ts_min(first, last),
                      has_end ? size : ts_max(first, last) + 1 };
}

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    (void)input;
    ts_box box = { .rank = output->rank };
    for (int axis = 0; axis < output->rank; axis++)
        box.span[axis] = span_needed(node, axis, ts_pad_positions(node, axis, output->span[axis]));
    return box;
}

const ts_op ts_pad_op = {
    .name = "pad",
    .rearranges = true,
    .infer = infer,
    .needs = needs,
    .backward_reads = ts_reads_nothing,
    .flops = ts_move_flops,
    .kernels = TS_ON_ANY_DEVICE(ts_pad_kernels),
};
