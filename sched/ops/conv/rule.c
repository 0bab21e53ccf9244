/* What a tile of a convolution needs and costs. */
#include "ops/conv/conv.h"
#include "ops/conv/problem.h"

static int64_t outputs_per_group(const ts_node *node)
{
    return ts_max(node->output.size[1] / ts_conv_parameters(node)->groups, 1);
}

/* The input channels of the groups that some output channels belong to. */
static ts_span channels_needed(const ts_node *node, ts_span outputs)
{
    if (ts_span_size(outputs) == 0)
        return (ts_span){ 0, 0 };
    int64_t inputs = node->inputs[TS_CONV_INPUT].size[1] / ts_conv_parameters(node)->groups;
    return (ts_span){ outputs.begin / outputs_per_group(node) * inputs,
                      ts_ceil_div(outputs.end, outputs_per_group(node)) * inputs };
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

static unsigned backward_reads(const ts_node *node, unsigned gradients)
{
    (void)node;
    return (gradients & TS_INPUT(TS_CONV_INPUT) ? TS_INPUT(TS_CONV_WEIGHT) : 0) |
           (gradients & TS_INPUT(TS_CONV_WEIGHT) ? TS_INPUT(TS_CONV_INPUT) : 0);
}

/* Kernels fill their vector lanes with channels and their registers with a stretch of a row, and
 * repack the filter and the input for each tile. The terms added here stand for those four losses.
 */
static double flops(const ts_tile *tile)
{
    enum {
        LANES = 16,
        ROW_START = 2,
        FILTER_PASS = 96,
        INPUT_PASS = 16
    };
    ts_conv_problem p = ts_conv_problem_of(tile);
    int64_t cut = ts_conv_parameters(tile->node)->transposed ? p.image_channels : p.map_channels;
    int64_t lanes = cut == 1 ? p.groups : cut;
    double idle = (double)(ts_round_up(lanes, LANES) + INPUT_PASS) / (double)ts_max(lanes, 1);

    ts_shape filter = ts_conv_filter_shape(&p);
    double places = (double)(p.batch * p.map[0] * p.map[1] * (p.map[2] + ROW_START) + FILTER_PASS);
    unsigned products = tile->gradients & ~TS_INPUT(TS_CONV_BIAS);
    int passes = tile->gradients ? __builtin_popcount(products) : 1;
    return 2 * places * (double)ts_shape_volume(&filter) * idle * passes;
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
    .backward_reads = backward_reads,
    .flops = flops,
    .grain = grain,
    .signature = signature,
    .adjoint = adjoint,
    .kernels = { [TS_DEVICE_CPU] = &ts_conv_kernels,
                 [TS_DEVICE_CUDA] = TS_IF_CUDA(&ts_conv_kernels) },
};
