/* A tile is a convolution with one tap, on a single row of all its places. */
#include <inttypes.h>

#include "core/text.h"
#include "ops/conv/kernels.h"
#include "ops/groups.h"
#include "ops/linear/linear.h"

static int64_t groups_of(const ts_node *node)
{
    return ((const ts_linear_settings *)node->parameters)->groups;
}

static int64_t outputs_per_group(const ts_node *node)
{
    return ts_max(node->output.size[1] / groups_of(node), 1);
}

static int64_t inputs_per_group(const ts_node *node)
{
    return node->inputs[TS_CONV_INPUT].size[1] / groups_of(node);
}

static ts_status infer(ts_node *node)
{
    const ts_shape *input = &node->inputs[TS_CONV_INPUT];
    const ts_shape *weight = &node->inputs[TS_CONV_WEIGHT];
    const ts_shape *bias = &node->inputs[TS_CONV_BIAS];
    ts_shape row = *weight;
    row.size[0] = groups_of(node);
    if (input->rank < 2 || weight->rank < 2 || groups_of(node) < 1 ||
        weight->size[0] % groups_of(node) || ts_shape_volume(&row) != input->size[1])
        return ts_fail(TS_ERR_ARGUMENT,
                       "input %s does not go with weight %s in %" PRId64
                       " groups; the weight's axes are [out, in / groups]",
                       ts_shape_label(input).text, ts_shape_label(weight).text, groups_of(node));
    if (node->input_count > TS_CONV_BIAS && (bias->rank != 1 || bias->size[0] != weight->size[0]))
        return ts_fail(TS_ERR_ARGUMENT,
                       "bias %s does not go with weight %s: it needs one axis of %" PRId64
                       ", a value for each output",
                       ts_shape_label(bias).text, ts_shape_label(weight).text, weight->size[0]);
    node->output = *input;
    node->output.size[1] = weight->size[0];
    return TS_OK;
}

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    if (input == TS_CONV_INPUT) {
        ts_box box = *output;
        box.span[1] =
            ts_group_channels(output->span[1], outputs_per_group(node), inputs_per_group(node));
        return box;
    }
    ts_box box = ts_box_whole(&node->inputs[input]);
    box.span[0] = output->span[1];
    return box;
}

static int64_t grain(const ts_node *node, int axis)
{
    return axis == 1 && groups_of(node) > 1 ? outputs_per_group(node) : 1;
}

static ts_conv_work work_of(const ts_tile *tile)
{
    int64_t outputs = ts_span_size(tile->output.span[1]);
    int64_t places = ts_box_volume(&tile->output) / outputs;
    int64_t groups = ts_max(outputs / outputs_per_group(tile->node), 1);
    ts_conv_problem problem = {
        .dtype = tile->dtype,
        .batch = 1,
        .groups = groups,
        .image_channels = inputs_per_group(tile->node),
        .map_channels = outputs / groups,
        .image = { 1, 1, places },
        .map = { 1, 1, places },
        .kernel = { 1, 1, 1 },
        .stride = { 1, 1, 1 },
        .dilation = { 1, 1, 1 },
    };
    return (ts_conv_work){ .problem = problem };
}

static double flops(const ts_tile *tile)
{
    ts_conv_work work = work_of(tile);
    return ts_conv_work_flops(tile, &work);
}

static ts_status workspace(ts_device *device, const ts_tile *tile, int64_t *bytes)
{
    ts_conv_work work = work_of(tile);
    return ts_conv_work_workspace(device, tile, &work, bytes);
}

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    ts_conv_work work = work_of(&call->tile);
    return ts_conv_work_run(stream, call, &work);
}

static const ts_kernels kernels = { .workspace = workspace, .run = run };

const ts_op ts_linear_op = {
    .name = "linear",
    .weights = TS_INPUT(TS_CONV_WEIGHT) | TS_INPUT(TS_CONV_BIAS),
    .infer = infer,
    .needs = needs,
    .backward_reads = ts_conv_backward_reads,
    .flops = flops,
    .grain = grain,
    .kernels = TS_ON_ANY_DEVICE(kernels),
};
