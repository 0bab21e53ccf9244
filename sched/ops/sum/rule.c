#include "ops/rules.h"
#include "ops/sum/sum.h"

static ts_box gives(const ts_node *node, const ts_box *input)
{
    ts_box box = { 0 };
    for (int axis = 0; axis < input->rank; axis++)
        if (!ts_sum_covers(node, axis))
            box.span[box.rank++] = input->span[axis];
        else if (node->op == &ts_sum_keeping_op)
            box.span[box.rank++] = (ts_span){ 0, 1 };
    return box;
}

static ts_status infer(ts_node *node)
{
    ts_box input = ts_box_whole(&node->inputs[0]);
    ts_box output = gives(node, &input);
    node->output = ts_box_shape(&output);
    return TS_OK;
}

static double flops(const ts_tile *tile)
{
    return 2 * (double)ts_box_volume(&tile->inputs[0]);
}

static const char *label(const ts_node *node)
{
    return ts_sum_parameters(node)->divisor ? "mean" : "sum";
}

const ts_op ts_sum_keeping_op = {
    .name = "sum",
    .infer = infer,
    .gives = gives,
    .backward_reads = ts_reads_nothing,
    .flops = flops,
    .label = label,
    .kernels = TS_ON_ANY_DEVICE(ts_sum_kernels),
};

const ts_op ts_sum_dropping_op = {
    .name = "sum",
    .rearranges = true,
    .infer = infer,
    .gives = gives,
    .backward_reads = ts_reads_nothing,
    .flops = flops,
    .label = label,
    .kernels = TS_ON_ANY_DEVICE(ts_sum_kernels),
};
