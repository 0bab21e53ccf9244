#include "support/model_reduce.h"

#include "support/random.h"

typedef struct reduction {
    bool summed[TS_MAX_RANK];
    double divisor;
} reduction;

/* The element of the result that an element of the input goes into. */
static int64_t target_of(const model_node *node, int64_t index)
{
    const reduction *r = node->settings;
    const ts_shape *shape = &node->inputs[0]->value.shape;
    int64_t target = 0;
    int64_t stride = 1;
    for (int axis = (int)shape->rank - 1; axis >= 0; axis--) {
        if (!r->summed[axis]) {
            target += index % shape->size[axis] * stride;
            stride *= shape->size[axis];
        }
        index /= shape->size[axis];
    }
    return target;
}

static void forward(const model *m, model_node *node)
{
    (void)m;
    const test_array *x = &node->inputs[0]->value;
    for (int64_t i = 0; i < node->value.count; i++)
        node->value.values[i] = 0;
    for (int64_t i = 0; i < x->count; i++)
        node->value.values[target_of(node, i)] += x->values[i];
    for (int64_t i = 0; i < node->value.count; i++)
        node->value.values[i] /= ((const reduction *)node->settings)->divisor;
}

static void backward(const model *m, model_node *node)
{
    (void)m;
    const reduction *r = node->settings;
    for (int64_t i = 0; i < node->inputs[0]->value.count; i++)
        node->inputs[0]->gradient.values[i] +=
            node->gradient.values[target_of(node, i)] / r->divisor;
}

static model_node *add_reduction(model *m, ts_value id, model_node *x, const int32_t *axes,
                                 int count, bool keep_axes, bool mean)
{
    static const model_reference reference = { forward, backward };
    const ts_shape *input = &x->value.shape;
    reduction r = { .divisor = 1 };
    ts_shape shape = { 0 };
    for (int axis = 0; axis < input->rank; axis++) {
        r.summed[axis] = count == 0;
        for (int i = 0; i < count; i++)
            r.summed[axis] |= axes[i] == axis || axes[i] == axis - input->rank;
        if (r.summed[axis] && mean)
            r.divisor *= (double)input->size[axis];
        if (!r.summed[axis] || keep_axes)
            shape.size[shape.rank++] = r.summed[axis] ? 1 : input->size[axis];
    }
    return model_add(m, id, &reference, shape, &x, 1, &r, sizeof r);
}

model_node *model_sum(model *m, model_node *x, const int32_t *axes, int count, bool keep_axes)
{
    ts_value id = ts_graph_sum(m->graph, x->id, axes, count, keep_axes);
    return add_reduction(m, id, x, axes, count, keep_axes, false);
}

model_node *model_mean(model *m, model_node *x, const int32_t *axes, int count, bool keep_axes)
{
    ts_value id = ts_graph_mean(m->graph, x->id, axes, count, keep_axes);
    return add_reduction(m, id, x, axes, count, keep_axes, true);
}

model_node *model_sum_all(model *m, model_node *x)
{
    return model_sum(m, x, NULL, 0, false);
}

model_node *model_mean_all(model *m, model_node *x)
{
    return model_mean(m, x, NULL, 0, false);
}

model_node *model_global_average_pool(model *m, model_node *x)
{
    static const int32_t space[TS_MAX_RANK] = { 2, 3, 4 };
    ts_value id = ts_graph_global_average_pool(m->graph, x->id);
    return add_reduction(m, id, x, space, (int)x->value.shape.rank - 2, true, true);
}

int model_random_axes(int64_t rank, int64_t most, int32_t axes[TS_MAX_RANK])
{
    for (int i = 0; i < rank; i++) {
        int64_t place = test_between(0, i);
        axes[i] = place < i ? axes[place] : 0;
        axes[place] = test_one_in(2) ? i : i - (int32_t)rank;
    }
    return rank ? (int)test_between(1, most) : 0;
}

model_node *model_random_reduce(model *m, model_node *x, bool exact)
{
    if (!exact && test_one_in(3))
        return model_global_average_pool(m, x);
    int32_t axes[TS_MAX_RANK];
    int count = model_random_axes(x->value.shape.rank, 2, axes);
    return exact ? model_sum(m, x, axes, count, true) : model_mean(m, x, axes, count, true);
}
