#include "ops/arrange/arrange.h"
#include "ops/arrange/move.h"
#include "ops/rules.h"

static const ts_slice_settings *settings_of(const ts_node *node)
{
    return (const ts_slice_settings *)node->parameters;
}

static ts_status infer(ts_node *node)
{
    node->output = node->inputs[0];
    node->output.size[settings_of(node)->axis] = settings_of(node)->count;
    return TS_OK;
}

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    (void)input;
    const ts_slice_settings *slice = settings_of(node);
    ts_box box = *output;
    ts_span *span = &box.span[slice->axis];
    if (ts_span_size(*span) > 0)
        *span = (ts_span){ slice->begin + span->begin * slice->step,
                           slice->begin + (span->end - 1) * slice->step + 1 };
    return box;
}

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    const ts_slice_settings *slice = settings_of(call->tile.node);
    ts_view input = ts_move_input(call, 0);
    ts_view output = ts_move_output(call);
    TS_TRY(ts_move_clear_gaps(stream, &call->tile, &input));
    input.shape = output.shape;
    if (output.shape.size[slice->axis] > 1)
        input.strides[slice->axis] *= slice->step;
    return ts_move(stream, &call->tile, &input, &output);
}

static const ts_kernels kernels = { .run = run };

const ts_op ts_slice_op = {
    .name = "slice",
    .rearranges = true,
    .infer = infer,
    .needs = needs,
    .backward_reads = ts_reads_nothing,
    .flops = ts_move_flops,
    .kernels = TS_ON_ANY_DEVICE(kernels),
};
