#include "ops/pixel/grid.h"
#include "ops/resize/resize.h"
#include "ops/rules.h"

static ts_status infer(ts_node *node)
{
    node->output = node->inputs[0];
    for (int axis = 2; axis < node->output.rank; axis++)
        node->output.size[axis] = ts_resize_parameters(node)->size[axis - 2];
    return TS_OK;
}

ts_resize_map ts_resize_map_of(const ts_node *node, int axis)
{
    const ts_resize_settings *resize = ts_resize_parameters(node);
    int64_t input = node->inputs[0].size[axis];
    int64_t output = node->output.size[axis];
    double scale = resize->scale[axis - 2];
    float step = scale > 0 ? (float)(1 / scale) : (float)input / (float)output;

    if (output == input)
        return (ts_resize_map){ input - 1, TS_RESIZE_BY_COPY, 1 };
    if (!resize->linear)
        return (ts_resize_map){ input - 1,
                                output == 2 * input ? TS_RESIZE_BY_DOUBLING : TS_RESIZE_BY_FLOOR,
                                step };
    if (!resize->align_corners)
        return (ts_resize_map){ input - 1, TS_RESIZE_BY_CENTRES, step };
    return (ts_resize_map){ input - 1, TS_RESIZE_BY_CORNERS,
                            output > 1 ? (float)(input - 1) / (float)(output - 1) : 0 };
}

static ts_span span_needed(const ts_node *node, int axis, ts_span output)
{
    if (ts_span_size(output) == 0)
        return (ts_span){ 0, 0 };
    ts_resize_map map = ts_resize_map_of(node, axis);
    ts_resize_source last = ts_resize_source_of(&map, output.end - 1);
    ts_span span = { ts_resize_source_of(&map, output.begin).low,
                     last.low + (last.weight > 0 ? 2 : 1) };
    return ts_pixel_add_margins(span, map.last + 1, output, node->output.size[axis]);
}

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    (void)input;
    ts_box box = *output;
    for (int axis = 2; axis < output->rank; axis++)
        box.span[axis] = span_needed(node, axis, output->span[axis]);
    return box;
}

static double flops(const ts_tile *tile)
{
    int64_t taps = ts_resize_parameters(tile->node)->linear ? 1 << (tile->output.rank - 2) : 1;
    return 2 * ts_pixel_idle_factor(&tile->output) *
           (double)(taps * ts_box_volume(&tile->output) + ts_box_volume(&tile->inputs[0]));
}

const ts_op ts_resize_op = {
    .name = "resize",
    .infer = infer,
    .needs = needs,
    .backward_reads = ts_reads_nothing,
    .flops = flops,
    .kernels = TS_ON_ANY_DEVICE(ts_resize_kernels),
};
