#include "core/integer.h"
#include "core/text.h"
#include "ops/binary/binary.h"
#include "ops/rules.h"

/* An input that is repeated this often counts as a weight, so that its gradient is float32. */
#define WEIGHT_FROM_REPEATS 8

static int64_t size_from_end(const ts_shape *shape, int64_t back)
{
    return back <= shape->rank ? shape->size[shape->rank - back] : 1;
}

ts_status ts_binary_shape(const ts_shape *first, const ts_shape *second, ts_shape *out)
{
    *out = (ts_shape){ .rank = ts_max(first->rank, second->rank) };
    for (int back = 1; back <= out->rank; back++) {
        int64_t a = size_from_end(first, back);
        int64_t b = size_from_end(second, back);
        if (a != b && a != 1 && b != 1)
            return ts_fail(TS_ERR_ARGUMENT,
                           "first is %s and second is %s, which do not broadcast: along axis -%d, "
                           "the sizes %lld and %lld must be equal, or one of them 1",
                           ts_shape_label(first).text, ts_shape_label(second).text, back,
                           (long long)a, (long long)b);
        out->size[out->rank - back] = a == 1 ? b : a;
    }
    return TS_OK;
}

static ts_status infer(ts_node *node)
{
    TS_TRY(ts_binary_shape(&node->inputs[0], &node->inputs[1], &node->output));
    int64_t most = ts_shape_volume(&node->output) / WEIGHT_FROM_REPEATS;
    for (int i = 0; i < 2; i++)
        if (most > 0 && ts_shape_volume(&node->inputs[i]) <= most)
            node->weights |= TS_INPUT(i);
    return TS_OK;
}

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    ts_box box = *output;
    for (int axis = 0; axis < box.rank; axis++)
        if (node->inputs[input].size[axis] != node->output.size[axis])
            box.span[axis] = (ts_span){ 0, 1 };
    return box;
}

static unsigned reads_other_factor(const ts_node *node, unsigned gradients)
{
    (void)node;
    return (gradients & TS_INPUT(0) ? TS_INPUT(1) : 0) |
           (gradients & TS_INPUT(1) ? TS_INPUT(0) : 0);
}

static double flops(const ts_tile *tile)
{
    int results = tile->gradients ? __builtin_popcount(tile->gradients) : 1;
    return 2 * (double)ts_box_volume(&tile->output) * results;
}

const ts_op ts_add_op = {
    .name = "add",
    .pointwise = true,
    .infer = infer,
    .needs = needs,
    .backward_reads = ts_reads_nothing,
    .flops = flops,
    .kernels = TS_ON_ANY_DEVICE(ts_binary_kernels),
};

const ts_op ts_multiply_op = {
    .name = "multiply",
    .infer = infer,
    .needs = needs,
    .backward_reads = reads_other_factor,
    .flops = flops,
    .kernels = TS_ON_ANY_DEVICE(ts_binary_kernels),
};
