#include "support/model_pool.h"

#include <math.h>

#include "support/coordinates.h"
#include "support/random.h"

/* With no default left at zero. */
typedef struct pooling {
    ts_pool_options options;
    ts_shape kernel; /* of the spatial axes */
} pooling;

static int64_t span_of(const ts_pool_options *o, int i)
{
    return (o->kernel[i] - 1) * o->dilation[i] + 1;
}

/* Windows start at every stride for as long as they fit the padded input. Ceil mode adds one that
 * sticks out, if the last left something over and this one starts before the input ends. */
static int64_t count_windows(const ts_pool_options *o, int i, int64_t size)
{
    int64_t end = size + o->padding_after[i];
    int64_t count = 0;
    int64_t start = -o->padding_before[i];
    for (; start + span_of(o, i) <= end; start += o->stride[i])
        count++;
    count += o->ceil_mode && start - o->stride[i] + span_of(o, i) < end && start < size;
    return size ? count : 0;
}

typedef struct tap {
    int64_t index; /* in the input, or -1 */
    bool counts;   /* towards an average */
} tap;

static tap tap_of(const model_node *node, int64_t output, int64_t which)
{
    const pooling *p = node->settings;
    const ts_pool_options *o = &p->options;
    const ts_shape *input = &node->inputs[0]->value.shape;
    test_point point = test_point_of(&node->value.shape, output);
    test_point offset = test_point_of(&p->kernel, which);
    bool inside_padding = true;
    for (int i = 0; i < p->kernel.rank; i++) {
        int64_t *at = &point.at[2 + i];
        *at = *at * o->stride[i] - o->padding_before[i] + offset.at[i] * o->dilation[i];
        inside_padding &= *at < input->size[2 + i] + o->padding_after[i];
    }
    int64_t index = test_index_of(input, &point);
    return (tap){ index, o->exclude_padding ? index >= 0 : inside_padding };
}

static int64_t taps_in(const model_node *node)
{
    const pooling *p = node->settings;
    int64_t taps = 1;
    for (int i = 0; i < p->kernel.rank; i++)
        taps *= p->kernel.size[i];
    return taps;
}

static int64_t winner_of(const model_node *node, int64_t output)
{
    const double *x = node->inputs[0]->value.values;
    int64_t winner = -1;
    for (int64_t which = 0; which < taps_in(node); which++) {
        int64_t index = tap_of(node, output, which).index;
        if (index >= 0 && (winner < 0 || x[index] > x[winner]))
            winner = index;
    }
    return winner;
}

static void max_forward(const model *m, model_node *node)
{
    (void)m;
    for (int64_t i = 0; i < node->value.count; i++) {
        int64_t winner = winner_of(node, i);
        node->value.values[i] = winner < 0 ? -INFINITY : node->inputs[0]->value.values[winner];
    }
}

static void max_backward(const model *m, model_node *node)
{
    (void)m;
    for (int64_t i = 0; i < node->value.count; i++) {
        int64_t winner = winner_of(node, i);
        if (winner >= 0)
            node->inputs[0]->gradient.values[winner] += node->gradient.values[i];
    }
}

static double divisor_of(const model_node *node, int64_t output)
{
    int64_t count = 0;
    for (int64_t which = 0; which < taps_in(node); which++)
        count += tap_of(node, output, which).counts;
    return count ? (double)count : 1;
}

static void average_forward(const model *m, model_node *node)
{
    (void)m;
    for (int64_t i = 0; i < node->value.count; i++) {
        double sum = 0;
        for (int64_t which = 0; which < taps_in(node); which++) {
            int64_t index = tap_of(node, i, which).index;
            sum += index < 0 ? 0 : node->inputs[0]->value.values[index];
        }
        node->value.values[i] = sum / divisor_of(node, i);
    }
}

static void average_backward(const model *m, model_node *node)
{
    (void)m;
    for (int64_t i = 0; i < node->value.count; i++) {
        double share = node->gradient.values[i] / divisor_of(node, i);
        for (int64_t which = 0; which < taps_in(node); which++) {
            int64_t index = tap_of(node, i, which).index;
            if (index >= 0)
                node->inputs[0]->gradient.values[index] += share;
        }
    }
}

static const model_reference max_reference = { max_forward, max_backward };
static const model_reference average_reference = { average_forward, average_backward };

static model_node *add(model *m, ts_value id, const model_reference *reference, model_node *x,
                       ts_pool_options o)
{
    ts_shape shape = x->value.shape;
    ts_shape kernel = { .rank = shape.rank - 2 };
    for (int i = 0; i < kernel.rank; i++) {
        o.stride[i] = o.stride[i] ? o.stride[i] : o.kernel[i];
        o.dilation[i] = o.dilation[i] ? o.dilation[i] : 1;
        kernel.size[i] = o.kernel[i];
        shape.size[2 + i] = count_windows(&o, i, shape.size[2 + i]);
    }
    return model_add(m, id, reference, shape, &x, 1, &(pooling){ o, kernel }, sizeof(pooling));
}

model_node *model_max_pool(model *m, model_node *x, ts_pool_options options)
{
    options.struct_size = sizeof options;
    return add(m, ts_graph_max_pool(m->graph, x->id, &options), &max_reference, x, options);
}

model_node *model_average_pool(model *m, model_node *x, ts_pool_options options)
{
    options.struct_size = sizeof options;
    return add(m, ts_graph_average_pool(m->graph, x->id, &options), &average_reference, x, options);
}

model_node *model_global_max_pool(model *m, model_node *x)
{
    ts_pool_options options = { 0 };
    for (int axis = 2; axis < x->value.shape.rank; axis++)
        options.kernel[axis - 2] = x->value.shape.size[axis];
    return add(m, ts_graph_global_max_pool(m->graph, x->id), &max_reference, x, options);
}

ts_pool_options model_pool_options(int64_t kernel, int64_t stride, int64_t padding)
{
    ts_pool_options o = TS_POOL_OPTIONS_INIT;
    for (int i = 0; i < TS_MAX_SPATIAL_AXES; i++) {
        o.kernel[i] = kernel;
        o.stride[i] = stride;
        o.padding_before[i] = o.padding_after[i] = padding;
    }
    return o;
}

ts_pool_options model_random_pool_options(const ts_shape *input)
{
    ts_pool_options o = TS_POOL_OPTIONS_INIT;
    o.ceil_mode = test_one_in(2);
    o.exclude_padding = test_one_in(2);
    for (int i = 0; i < input->rank - 2; i++) {
        int64_t size = input->size[2 + i];
        int64_t windows;
        do {
            o.kernel[i] = test_between(1, input->rank == 5 ? 3 : 4);
            o.stride[i] = test_between(1, 3);
            o.dilation[i] = test_one_in(4) ? test_between(2, 3) : 1;
            o.padding_before[i] = test_between(0, span_of(&o, i) - 1);
            o.padding_after[i] = test_between(0, span_of(&o, i) - 1);
            windows = count_windows(&o, i, size);
        } while (windows < 1 || windows > size || o.dilation[i] > size);
    }
    return o;
}

model_node *model_random_pool(model *m, model_node *x, bool exact)
{
    if (exact && test_one_in(12))
        return model_global_max_pool(m, x);
    ts_pool_options options = model_random_pool_options(&x->value.shape);
    return exact ? model_max_pool(m, x, options) : model_average_pool(m, x, options);
}
