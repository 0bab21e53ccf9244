/* What a tile of a pooling needs and costs. */
#include "ops/pixel/grid.h"
#include "ops/pool/pool.h"
#include "ops/window.h"

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    ts_box box = *output;
    for (int axis = 2; axis < output->rank; axis++) {
        ts_pool_axis_settings a = ts_pool_parameters(node)->axes[axis - 2];
        ts_window window = { a.kernel, a.stride, a.dilation, a.padding_before };
        int64_t size = node->inputs[input].size[axis];
        box.span[axis] = ts_pixel_add_margins(ts_window_needs(window, output->span[axis], size),
                                              size, output->span[axis], node->output.size[axis]);
    }
    return box;
}

static double taps_of(const ts_node *node)
{
    double taps = 1;
    for (int i = 0; i < TS_MAX_SPATIAL_AXES; i++)
        taps *= (double)ts_pool_parameters(node)->axes[i].kernel;
    return taps;
}

bool ts_pool_has_winners(const ts_node *node)
{
    return node->op == &ts_max_pool_op && taps_of(node) > 1;
}

static unsigned backward_reads(const ts_node *node, unsigned gradients)
{
    (void)gradients;
    return ts_pool_has_winners(node) ? TS_INPUT(0) : 0;
}

static double flops(const ts_tile *tile)
{
    int passes = tile->gradients && ts_pool_has_winners(tile->node) ? 2 : 1;
    double reads = (double)ts_box_volume(&tile->output) * taps_of(tile->node) * passes;
    return 2 * ts_pixel_idle_factor(&tile->output) *
           (reads + (double)ts_box_volume(&tile->inputs[0]));
}

const ts_op ts_max_pool_op = {
    .name = "max_pool",
    .infer = ts_pool_infer,
    .needs = needs,
    .backward_reads = backward_reads,
    .flops = flops,
    .kernels = TS_ON_ANY_DEVICE(ts_pool_kernels),
};

const ts_op ts_average_pool_op = {
    .name = "average_pool",
    .infer = ts_pool_infer,
    .needs = needs,
    .backward_reads = backward_reads,
    .flops = flops,
    .kernels = TS_ON_ANY_DEVICE(ts_pool_kernels),
};
