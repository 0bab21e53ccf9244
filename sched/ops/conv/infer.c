/* Checking a convolution's shapes and options, and finding its output's shape. */
#include <inttypes.h>
#include <string.h>

#include "core/text.h"
#include "ops/conv/conv.h"

/* With sizes of at most 2^48, no sum of the terms below overflows. */
#define LARGEST_OPTION INT32_MAX

ts_conv_settings ts_conv_settings_of(const ts_conv_options *options)
{
    ts_conv_settings conv = { .groups = options->groups, .transposed = options->transposed };
    memcpy(conv.stride, options->stride, sizeof conv.stride);
    memcpy(conv.dilation, options->dilation, sizeof conv.dilation);
    memcpy(conv.padding_before, options->padding_before, sizeof conv.padding_before);
    memcpy(conv.padding_after, options->padding_after, sizeof conv.padding_after);
    memcpy(conv.output_padding, options->output_padding, sizeof conv.output_padding);
    return conv;
}

static ts_status check_option(const char *name, int index, int64_t value)
{
    if (value >= 0 && value <= LARGEST_OPTION)
        return TS_OK;
    return ts_fail(TS_ERR_ARGUMENT, "conv: %s[%d] is %" PRId64 "; give a value from 0 to %d", name,
                   index, value, LARGEST_OPTION);
}

static ts_status settle_options(ts_conv_settings *conv, int axes)
{
    ts_conv_settings given = *conv;
    *conv = (ts_conv_settings){ .groups = given.groups ? given.groups : 1,
                                .transposed = given.transposed != 0 };
    if (conv->groups < 0 || conv->groups > LARGEST_OPTION)
        return ts_fail(TS_ERR_ARGUMENT, "conv: groups is %" PRId64 "; give a value from 1 to %d",
                       given.groups, LARGEST_OPTION);
    for (int i = 0; i < axes; i++) {
        TS_TRY(check_option("stride", i, given.stride[i]));
        TS_TRY(check_option("dilation", i, given.dilation[i]));
        TS_TRY(check_option("padding_before", i, given.padding_before[i]));
        TS_TRY(check_option("padding_after", i, given.padding_after[i]));
        TS_TRY(check_option("output_padding", i, given.output_padding[i]));
        if (given.output_padding[i] && !given.transposed)
            return ts_fail(TS_ERR_ARGUMENT,
                           "conv: output_padding[%d] is %" PRId64 ", which only a transposed "
                           "convolution takes; set transposed, or leave it at 0",
                           i, given.output_padding[i]);
        conv->stride[i] = ts_max(given.stride[i], 1);
        conv->dilation[i] = ts_max(given.dilation[i], 1);
        conv->padding_before[i] = given.padding_before[i];
        conv->padding_after[i] = given.padding_after[i];
        conv->output_padding[i] = given.output_padding[i];
    }
    return TS_OK;
}

static ts_status infer_channels(ts_node *node)
{
    const ts_conv_settings *conv = ts_conv_parameters(node);
    const int64_t *weight = node->inputs[TS_CONV_WEIGHT].size;
    if (weight[0] % conv->groups)
        return ts_fail(TS_ERR_ARGUMENT,
                       "groups is %" PRId64 ", which must divide the weight's first axis",
                       conv->groups);

    int64_t across_groups = ts_saturating_mul(weight[1], conv->groups);
    int64_t expected = conv->transposed ? weight[0] : across_groups;
    int64_t channels = node->inputs[TS_CONV_INPUT].size[1];
    if (channels != expected)
        return ts_fail(TS_ERR_ARGUMENT,
                       "the input has %" PRId64 " channels on axis 1, and with groups = %" PRId64
                       " the weight takes %" PRId64 ". The weight's axes are [%s, kernel...]",
                       channels, conv->groups, expected,
                       conv->transposed ? "in, out / groups" : "out, in / groups");
    node->output.size[1] = conv->transposed ? across_groups : weight[0];
    return TS_OK;
}

static ts_status infer_axis(ts_node *node, int axis)
{
    const ts_conv_settings *conv = ts_conv_parameters(node);
    ts_window window = ts_conv_window(node, axis);
    int64_t size = node->inputs[TS_CONV_INPUT].size[axis];
    int64_t padding = conv->padding_before[axis - 2] + conv->padding_after[axis - 2];
    if (window.size == 0)
        return ts_fail(TS_ERR_ARGUMENT, "the kernel is empty on axis %d; it needs a tap", axis);
    if (ts_saturating_mul(window.size, window.dilation) > TS_MAX_ELEMENTS ||
        (conv->transposed && ts_saturating_mul(size, window.stride) > TS_MAX_ELEMENTS))
        return ts_fail(TS_ERR_ARGUMENT,
                       "axis %d reaches past the limit of 2^48; lower its stride or dilation",
                       axis);

    int64_t extent = ts_window_extent(window);
    int64_t *out = &node->output.size[axis];
    if (conv->transposed)
        *out = (size - 1) * window.stride + extent - padding + conv->output_padding[axis - 2];
    else
        *out = ts_floor_div(size + padding - extent, window.stride) + 1;

    if (size == 0)
        *out = 0; /* an empty tensor gives an empty result, whatever the padding */
    else if (*out < 1 && conv->transposed)
        return ts_fail(TS_ERR_ARGUMENT,
                       "a padding of %" PRId64 " in all leaves no output on axis %d; use less",
                       padding, axis);
    else if (*out < 1)
        return ts_fail(TS_ERR_ARGUMENT,
                       "on axis %d the kernel spans %" PRId64 " and the padded input only %" PRId64
                       "; add padding, or use a smaller kernel",
                       axis, extent, size + padding);
    return TS_OK;
}

static ts_status infer_output(ts_node *node)
{
    const ts_shape *input = &node->inputs[TS_CONV_INPUT];
    node->output = (ts_shape){ input->rank, { input->size[0] } };
    TS_TRY(infer_channels(node));
    for (int axis = 2; axis < input->rank; axis++)
        TS_TRY(infer_axis(node, axis));
    if (ts_shape_volume(&node->output) > TS_MAX_ELEMENTS || node->output.size[1] > TS_MAX_ELEMENTS)
        return ts_fail(TS_ERR_ARGUMENT, "the output, %s, is past the limit of 2^48 elements",
                       ts_shape_label(&node->output).text);
    return TS_OK;
}

ts_status ts_conv_infer(ts_node *node)
{
    const ts_shape *input = &node->inputs[TS_CONV_INPUT];
    const ts_shape *weight = &node->inputs[TS_CONV_WEIGHT];
    const ts_shape *bias = &node->inputs[TS_CONV_BIAS];
    if (input->rank != weight->rank || input->rank < 3 || input->rank > 2 + TS_MAX_SPATIAL_AXES)
        return ts_fail(TS_ERR_ARGUMENT,
                       "conv: input %s and weight %s need the same 3 to 5 axes: batch, channels "
                       "and space, and out, in and kernel",
                       ts_shape_label(input).text, ts_shape_label(weight).text);

    TS_TRY(settle_options((ts_conv_settings *)node->parameters, (int)input->rank - 2));
    if (infer_output(node) != TS_OK)
        return ts_fail(TS_ERR_ARGUMENT, "conv: input %s does not go with weight %s: %s",
                       ts_shape_label(input).text, ts_shape_label(weight).text, ts_error_message());

    if (node->input_count > TS_CONV_BIAS &&
        (bias->rank != 1 || bias->size[0] != node->output.size[1]))
        return ts_fail(TS_ERR_ARGUMENT,
                       "conv: bias %s does not go with weight %s: it needs one axis of %" PRId64
                       ", a value for each output channel",
                       ts_shape_label(bias).text, ts_shape_label(weight).text,
                       node->output.size[1]);
    return TS_OK;
}
