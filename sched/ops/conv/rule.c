/* What a tile of a convolution needs and costs. */
#include "ops/conv/conv.h"
#include "ops/conv/kernels.h"
#include "ops/groups.h"

static int64_t outputs_per_group(const ts_node *node)
{
    return ts_max(node->output.size[1] / ts_conv_parameters(node)->groups, 1);
}

static ts_span channels_needed(const ts_node *node, ts_span outputs)
{
    int64_t inputs = node->inputs[TS_CONV_INPUT].size[1] / ts_conv_parameters(node)->groups;
    return ts_group_channels(outputs, outputs_per_group(node), inputs);
}

static ts_box input_needed(const ts_node *node, const ts_box *output)
{
    ts_box box = *output;
    box.span[1] = channels_needed(node, output->span[1]);
    for (int axis = 2; axis < output->rank; axis++) {
        ts_window window = ts_conv_window(node, axis);
        int64_t extent = node->inputs[TS_CONV_INPUT].size[axis];
        ts_span span = output->span[axis];
        if (ts_conv_parameters(node)->transposed) {
            box.span[axis] = ts_window_places(window, span, extent);
            continue;
        }
        box.span[axis] = ts_window_needs(window, span, extent);
        /* The last tile takes the margin that the stride skips, unless that would double it, so
         * that an uncut axis is whole and the caller's memory can serve as the tile. */
        if (span.end == node->output.size[axis] &&
            extent - box.span[axis].end <= ts_span_size(box.span[axis]))
            box.span[axis].end = extent;
    }
    return box;
}

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    if (input == TS_CONV_INPUT)
        return input_needed(node, output);

    ts_span channels = output->span[1];
    ts_box box = ts_box_whole(&node->inputs[input]);
    if (input == TS_CONV_BIAS || !ts_conv_parameters(node)->transposed) {
        box.span[0] = channels;
        return box;
    }
    box.span[0] = channels_needed(node, channels);
    int64_t first = channels.begin % outputs_per_group(node);
    if (first + ts_span_size(channels) <= box.span[1].end)
        box.span[1] = (ts_span){ first, first + ts_span_size(channels) };
    return box;
}

static double flops(const ts_tile *tile)
{
    ts_conv_work work = ts_conv_work_of(tile);
    return ts_conv_work_flops(tile, &work);
}

static int64_t grain(const ts_node *node, int axis)
{
    const ts_conv_settings *conv = ts_conv_parameters(node);
    if (axis == 1)
        return conv->groups > 1 ? outputs_per_group(node) : 1;
    return axis > 1 && conv->transposed ? conv->stride[axis - 2] : 1;
}

static uint64_t signature(const ts_tile *tile)
{
    ts_conv_problem problem = ts_conv_problem_of(tile);
    for (int i = 0; i < TS_MAX_SPATIAL_AXES; i++)
        if (problem.image[i] == 0 || problem.map[i] == 0)
            problem.pad_before[i] = problem.pad_after[i] = 0;
    return ts_hash(0, &problem, sizeof problem);
}

/* The input gradient of a convolution is the transposed one with the same weight, and the reverse.
 * Tiles only use the shapes and the padding before, so the rest need not agree with them. */
static ts_node adjoint(const ts_node *node)
{
    ts_node result = *node;
    result.input_count = 2;
    result.inputs[TS_CONV_INPUT] = node->output;
    result.inputs[TS_CONV_BIAS] = (ts_shape){ 0 };
    result.output = node->inputs[TS_CONV_INPUT];
    ((ts_conv_settings *)result.parameters)->transposed ^= 1;
    return result;
}

const ts_op ts_conv_op = {
    .name = "conv",
    .weights = TS_INPUT(TS_CONV_WEIGHT) | TS_INPUT(TS_CONV_BIAS),
    .infer = ts_conv_infer,
    .needs = needs,
    .backward_reads = ts_conv_backward_reads,
    .flops = flops,
    .grain = grain,
    .signature = signature,
    .adjoint = adjoint,
    .kernels = TS_ON_ANY_DEVICE(ts_conv_kernels),
};
