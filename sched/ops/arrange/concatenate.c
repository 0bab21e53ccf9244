#include "core/integer.h"
#include "ops/arrange/arrange.h"
#include "ops/arrange/move.h"
#include "ops/rules.h"

static int64_t axis_of(const ts_node *node)
{
    return node->parameters[0];
}

/* Where an input starts in the output. */
static int64_t offset_of(const ts_node *node, int64_t input)
{
    int64_t offset = 0;
    for (int i = 0; i < input; i++)
        offset += node->inputs[i].size[axis_of(node)];
    return offset;
}

static ts_status infer(ts_node *node)
{
    node->output = node->inputs[0];
    node->output.size[axis_of(node)] = offset_of(node, node->input_count);
    return TS_OK;
}

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    int64_t offset = offset_of(node, input);
    int64_t size = node->inputs[input].size[axis_of(node)];
    ts_box box = *output;
    ts_span *span = &box.span[axis_of(node)];
    *span =
        (ts_span){ ts_clamp(span->begin - offset, 0, size), ts_clamp(span->end - offset, 0, size) };
    return box;
}

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    const ts_tile *tile = &call->tile;
    ts_view output = ts_move_output(call);
    for (int i = 0; i < tile->node->input_count; i++) {
        if (tile->gradients && !(tile->gradients & TS_INPUT(i)))
            continue;
        ts_box place = tile->inputs[i];
        place.span[axis_of(tile->node)].begin += offset_of(tile->node, i);
        place.span[axis_of(tile->node)].end += offset_of(tile->node, i);
        ts_view input = ts_move_input(call, i);
        ts_view part = ts_view_crop(&output, &tile->output, &place);
        TS_TRY(ts_move(stream, tile, &input, &part));
    }
    return TS_OK;
}

static const ts_kernels kernels = { .run = run };

const ts_op ts_concatenate_op = {
    .name = "concatenate",
    .rearranges = true,
    .infer = infer,
    .needs = needs,
    .backward_reads = ts_reads_nothing,
    .flops = ts_move_flops,
    .kernels = TS_ON_ANY_DEVICE(kernels),
};
