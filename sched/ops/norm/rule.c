#include "core/integer.h"
#include "ops/norm/norm.h"
#include "ops/rules.h"

/* The inputs from 1 to `last`. */
#define INPUTS_TO(last) (TS_INPUT((last) + 1) - TS_INPUT(1))

/* The moments of the sets that a box of the input touches. */
static ts_box moments_box(const ts_node *node, const ts_box *input)
{
    const ts_norm_settings *norm = ts_norm_settings_of(node);
    ts_box box = *input;
    for (int64_t axis = norm->leading_axes; axis < box.rank; axis++)
        box.span[axis] = (ts_span){ 0, ts_span_size(input->span[axis]) > 0 };

    int axis = ts_norm_channel_axis(box.rank);
    ts_span channels = input->span[axis];
    int64_t first = channels.begin / norm->group_size;
    int64_t end = ts_span_size(channels) ? ts_ceil_div(channels.end, norm->group_size) : first;
    box.span[axis] = (ts_span){ 2 * first, 2 * end };
    return box;
}

static ts_status infer_moments(ts_node *node)
{
    ts_box input = ts_box_whole(&node->inputs[0]);
    ts_box output = moments_box(node, &input);
    node->output = ts_box_shape(&output);
    return TS_OK;
}

static unsigned moments_backward_reads(const ts_node *node, unsigned gradients)
{
    (void)node, (void)gradients;
    return TS_INPUT(0) | TS_OUTPUT;
}

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    if (input == 0)
        return *output;
    if (input == 1 && node->op == &ts_normalise_op)
        return moments_box(node, output);
    return (ts_box){ 1, { output->span[1] } };
}

static unsigned backward_reads(const ts_node *node, unsigned gradients)
{
    int place = ts_norm_weight_input(node);
    unsigned statistics = INPUTS_TO(place - 1);
    unsigned weight = ts_norm_settings_of(node)->has_weight ? TS_INPUT(place) : 0;
    unsigned reads = 0;
    if (gradients & (TS_INPUT(0) | statistics))
        reads |= statistics | weight;
    if (gradients & (statistics | weight))
        reads |= statistics | TS_INPUT(0);
    return reads;
}

static double flops(const ts_tile *tile)
{
    return (tile->gradients ? 5 : 3) * (double)ts_box_volume(&tile->inputs[0]);
}

const ts_op ts_moments_op = {
    .name = "moments",
    .float64 = TS_OUTPUT,
    .infer = infer_moments,
    .gives = moments_box,
    .backward_reads = moments_backward_reads,
    .flops = flops,
    .kernels = TS_BY_DEVICE(ts_norm_, _kernels),
};

/* Its backward kernel holds the statistics fixed. That of the moments gives the rest of the input's
 * gradient, once the gradients of the statistics have been added up. */
const ts_op ts_normalise_op = {
    .name = "normalise",
    .pointwise = true,
    .weights = INPUTS_TO(3),
    .float32 = TS_INPUT(2) | TS_INPUT(3),
    .float64 = TS_INPUT(1),
    .infer = ts_infer_same_shape,
    .needs = needs,
    .backward_reads = backward_reads,
    .flops = flops,
    .kernels = TS_BY_DEVICE(ts_norm_, _kernels),
};

const ts_op ts_batch_norm_op = {
    .name = "batch_norm",
    .pointwise = true,
    .weights = INPUTS_TO(4),
    .constants = INPUTS_TO(2),
    .float32 = INPUTS_TO(4),
    .infer = ts_infer_same_shape,
    .needs = needs,
    .backward_reads = backward_reads,
    .flops = flops,
    .kernels = TS_BY_DEVICE(ts_norm_, _kernels),
};
