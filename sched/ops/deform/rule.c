/* What a tile of samples needs and costs. */
#include <inttypes.h>

#include "core/text.h"
#include "ops/deform/deform.h"
#include "ops/groups.h"

static int64_t taps_of(const ts_node *node)
{
    const ts_window *window = ts_deform_parameters(node)->window;
    return ts_saturating_mul(window[0].size, window[1].size);
}

static int64_t group_channels(const ts_node *node)
{
    return node->inputs[TS_DEFORM_INPUT].size[1] / ts_deform_parameters(node)->groups;
}

static int64_t offset_groups(const ts_node *node)
{
    return node->inputs[TS_DEFORM_OFFSET].size[1] / 2 / taps_of(node);
}

static int64_t offset_group_channels(const ts_node *node)
{
    return node->inputs[TS_DEFORM_INPUT].size[1] / offset_groups(node);
}

static ts_status check_offset(const ts_node *node)
{
    const ts_shape *input = &node->inputs[TS_DEFORM_INPUT];
    const ts_shape *offset = &node->inputs[TS_DEFORM_OFFSET];
    const int64_t *places = ts_deform_parameters(node)->places;
    int64_t per_group = ts_saturating_mul(2, taps_of(node));
    ts_shape expected = { 4, { input->size[0], offset->size[1], places[0], places[1] } };
    if (!ts_shape_equal(offset, &expected) || offset->size[1] == 0 || offset->size[1] % per_group)
        return ts_fail(
            TS_ERR_ARGUMENT,
            "offset is %s; give it the shape [%" PRId64 ", %" PRId64 " * offset groups, %" PRId64
            ", %" PRId64 "], for a y and an x at each tap of each output pixel",
            ts_shape_label(offset).text, input->size[0], per_group, places[0], places[1]);
    if (input->size[1] % offset_groups(node))
        return ts_fail(TS_ERR_ARGUMENT,
                       "offset is %s, which makes %" PRId64
                       " offset groups; give it a number that divides the input's %" PRId64
                       " channels",
                       ts_shape_label(offset).text, offset_groups(node), input->size[1]);
    return TS_OK;
}

static ts_status infer(ts_node *node)
{
    TS_TRY(check_offset(node));
    const ts_shape *mask = &node->inputs[TS_DEFORM_MASK];
    ts_shape expected = node->inputs[TS_DEFORM_OFFSET];
    expected.size[1] /= 2;
    if (node->input_count > TS_DEFORM_MASK && !ts_shape_equal(mask, &expected))
        return ts_fail(TS_ERR_ARGUMENT,
                       "mask is %s; give it the shape %s, with half the offset's channels",
                       ts_shape_label(mask).text, ts_shape_label(&expected).text);

    int64_t channels = node->inputs[TS_DEFORM_INPUT].size[1];
    node->output = expected;
    node->output.size[1] = ts_saturating_mul(channels, taps_of(node));
    if (node->output.size[1] > INT32_MAX)
        return ts_fail(TS_ERR_ARGUMENT,
                       "%" PRId64 " input channels times %" PRId64
                       " taps is past the limit of %d; use fewer",
                       channels, taps_of(node), INT32_MAX);
    return TS_OK;
}

static int64_t outputs_per_group(const ts_node *node)
{
    return ts_max(taps_of(node) * group_channels(node), 1);
}

static ts_span channels_needed(const ts_node *node, ts_span outputs)
{
    return ts_group_channels(outputs, outputs_per_group(node), group_channels(node));
}

/* The second corner lies one past the first, even for an offset of zero. */
static ts_span span_needed(const ts_node *node, int axis, ts_span places)
{
    if (ts_span_size(places) == 0)
        return (ts_span){ 0, 0 };
    const ts_deform_settings *deform = ts_deform_parameters(node);
    ts_span reach = ts_window_reach(deform->window[axis - 2], places);
    int64_t extent = node->inputs[TS_DEFORM_INPUT].size[axis];
    return (ts_span){ ts_clamp(reach.begin - deform->halo, 0, extent),
                      ts_clamp(reach.end + deform->halo + 1, 0, extent) };
}

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    ts_box box = *output;
    box.span[1] = channels_needed(node, output->span[1]);
    if (input == TS_DEFORM_INPUT) {
        box.span[2] = span_needed(node, 2, output->span[2]);
        box.span[3] = span_needed(node, 3, output->span[3]);
    } else {
        box.span[1] = ts_group_channels(box.span[1], offset_group_channels(node),
                                        (input == TS_DEFORM_OFFSET ? 2 : 1) * taps_of(node));
    }
    return box;
}

static unsigned backward_reads(const ts_node *node, unsigned gradients)
{
    bool scales = node->input_count > TS_DEFORM_MASK && gradients != TS_INPUT(TS_DEFORM_MASK);
    return TS_INPUT(TS_DEFORM_OFFSET) | (scales ? TS_INPUT(TS_DEFORM_MASK) : 0) |
           (ts_deform_wants_slopes(gradients) ? TS_INPUT(TS_DEFORM_INPUT) : 0);
}

static double flops(const ts_tile *tile)
{
    enum {
        PER_OUTPUT = 16,
        PER_OFFSET = 200
    };
    int passes = !tile->gradients ? 1
                                  : ts_deform_wants_slopes(tile->gradients) +
                                        (tile->gradients & TS_INPUT(TS_DEFORM_INPUT) ? 2 : 0);
    return passes * (PER_OUTPUT * (double)ts_box_volume(&tile->output) +
                     PER_OFFSET * (double)ts_box_volume(&tile->inputs[TS_DEFORM_OFFSET]));
}

static int64_t grain(const ts_node *node, int axis)
{
    return axis == 1 ? outputs_per_group(node) : 1;
}

static ts_deform_axis axis_of(const ts_tile *tile, int axis)
{
    ts_window window = ts_deform_parameters(tile->node)->window[axis - 2];
    return (ts_deform_axis){
        .extent = tile->node->inputs[TS_DEFORM_INPUT].size[axis],
        .origin = ts_window_reach(window, tile->output.span[axis]).begin,
        .stride = (int32_t)window.stride,
        .dilation = (int32_t)window.dilation,
        .places = (uint32_t)ts_span_size(tile->output.span[axis]),
        .taps = (uint32_t)window.size,
    };
}

ts_deform_geometry ts_deform_geometry_of(const ts_tile *tile)
{
    const ts_node *node = tile->node;
    const ts_span *input = tile->inputs[TS_DEFORM_INPUT].span;
    const ts_box *offset = &tile->inputs[TS_DEFORM_OFFSET];
    int64_t taps = taps_of(node);
    int64_t width = offset_group_channels(node);
    ts_deform_geometry g = {
        .y = axis_of(tile, 2),
        .x = axis_of(tile, 3),
        .tile = { .top = input[2].begin,
                  .left = input[3].begin,
                  .rows = (int32_t)ts_span_size(input[2]),
                  .columns = (int32_t)ts_span_size(input[3]),
                  .channels = (int32_t)ts_span_size(input[1]) },
        .images = (uint32_t)ts_span_size(tile->output.span[0]),
        .offset_groups = (uint32_t)(ts_span_size(offset->span[1]) / 2 / taps),
        .taps = (uint32_t)taps,
        .samples = (uint32_t)(ts_box_volume(offset) / 2),
        .group_channels = (int32_t)group_channels(node),
        .offset_group_channels = (int32_t)width,
        .first_offset_channel = (int32_t) - (input[1].begin % width),
        .first_output = (int32_t)(tile->output.span[1].begin - input[1].begin * taps),
        .outputs = (int32_t)ts_span_size(tile->output.span[1]),
    };
    g.patch = (ts_deform_frame){ .rows = (int32_t)ts_min(2, g.y.extent),
                                 .columns = (int32_t)ts_min(2, g.x.extent),
                                 .channels = (int32_t)ts_min(width, g.tile.channels) };
    return g;
}

const ts_op ts_deform_sample_op = {
    .name = "deform_sample",
    .roams = true,
    .infer = infer,
    .needs = needs,
    .backward_reads = backward_reads,
    .flops = flops,
    .grain = grain,
    .kernels = TS_BY_DEVICE(ts_deform_sample_, _kernels),
};
