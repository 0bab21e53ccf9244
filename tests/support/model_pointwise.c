#include "support/model_pointwise.h"

#include <math.h>

#include "support/random.h"

typedef struct point {
    double value, slope;
} point;

typedef struct function {
    point (*at)(double x, const struct function *f);
    double first, second;
} function;

static void function_forward(const model *m, model_node *node)
{
    (void)m;
    const function *f = node->settings;
    for (int64_t i = 0; i < node->value.count; i++)
        node->value.values[i] = f->at(node->inputs[0]->value.values[i], f).value;
}

static void function_backward(const model *m, model_node *node)
{
    (void)m;
    const function *f = node->settings;
    model_node *x = node->inputs[0];
    for (int64_t i = 0; i < node->value.count; i++)
        x->gradient.values[i] += node->gradient.values[i] * f->at(x->value.values[i], f).slope;
}

static model_node *add_function(model *m, ts_value id, model_node *x, function f)
{
    static const model_reference reference = { function_forward, function_backward };
    return model_add(m, id, &reference, x->value.shape, &x, 1, &f, sizeof f);
}

static point leaky_at(double x, const function *f)
{
    return x > 0 ? (point){ x, 1 } : (point){ x * f->first, f->first };
}

static point clamp_at(double x, const function *f)
{
    return (point){ fmin(fmax(x, f->first), f->second), x >= f->first && x <= f->second };
}

static point hardtanh_at(double x, const function *f)
{
    return (point){ clamp_at(x, f).value, x > f->first && x < f->second };
}

static point detach_at(double x, const function *f)
{
    (void)f;
    return (point){ x, 0 };
}

static point tanh_at(double x, const function *f)
{
    (void)f;
    return (point){ tanh(x), 1 / (cosh(x) * cosh(x)) };
}

static point sigmoid_at(double x, const function *f)
{
    (void)f;
    double y = 1 / (1 + exp(-x));
    return (point){ y, y * (1 - y) };
}

static point silu_at(double x, const function *f)
{
    point gate = sigmoid_at(x, f);
    return (point){ x * gate.value, gate.value + x * gate.slope };
}

static point gelu_at(double x, const function *f)
{
    (void)f;
    double gate = erfc(-x / sqrt(2)) / 2;
    return (point){ x * gate, gate + x * exp(-x * x / 2) / sqrt(2 * M_PI) };
}

static point gelu_tanh_at(double x, const function *f)
{
    (void)f;
    double t = tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
    double inner_slope = sqrt(2 / M_PI) * (1 + 3 * 0.044715 * x * x);
    return (point){ x * (1 + t) / 2, (1 + t) / 2 + x * (1 - t * t) * inner_slope / 2 };
}

model_node *model_relu(model *m, model_node *x)
{
    return add_function(m, ts_graph_relu(m->graph, x->id), x, (function){ .at = leaky_at });
}

model_node *model_leaky_relu(model *m, model_node *x, double slope)
{
    return add_function(m, ts_graph_leaky_relu(m->graph, x->id, slope), x,
                        (function){ .at = leaky_at, .first = slope });
}

model_node *model_clamp(model *m, model_node *x, double low, double high)
{
    return add_function(m, ts_graph_clamp(m->graph, x->id, low, high), x,
                        (function){ clamp_at, low, high });
}

model_node *model_hardtanh(model *m, model_node *x, double low, double high)
{
    return add_function(m, ts_graph_hardtanh(m->graph, x->id, low, high), x,
                        (function){ hardtanh_at, low, high });
}

model_node *model_detach(model *m, model_node *x)
{
    return add_function(m, ts_graph_detach(m->graph, x->id), x, (function){ .at = detach_at });
}

model_node *model_tanh(model *m, model_node *x)
{
    return add_function(m, ts_graph_tanh(m->graph, x->id), x, (function){ .at = tanh_at });
}

model_node *model_sigmoid(model *m, model_node *x)
{
    return add_function(m, ts_graph_sigmoid(m->graph, x->id), x, (function){ .at = sigmoid_at });
}

model_node *model_silu(model *m, model_node *x)
{
    return add_function(m, ts_graph_silu(m->graph, x->id), x, (function){ .at = silu_at });
}

model_node *model_gelu(model *m, model_node *x, bool approximate)
{
    return add_function(m, ts_graph_gelu(m->graph, x->id, approximate), x,
                        (function){ .at = approximate ? gelu_tanh_at : gelu_at });
}

/* The element of an input that an element of the result is made from. */
static int64_t source_of(const model_node *node, int input, int64_t index)
{
    const ts_shape *whole = &node->value.shape;
    const ts_shape *own = &node->inputs[input]->value.shape;
    int64_t source = 0;
    int64_t stride = 1;
    for (int back = 1; back <= own->rank; back++) {
        int64_t size = own->size[own->rank - back];
        source += size == 1 ? 0 : index % size * stride;
        stride *= size;
        index /= whole->size[whole->rank - back];
    }
    return source;
}

static double operand(const model_node *node, int input, int64_t index)
{
    return node->inputs[input]->value.values[source_of(node, input, index)];
}

static void binary_forward(const model *m, model_node *node)
{
    (void)m;
    bool product = *(const bool *)node->settings;
    for (int64_t i = 0; i < node->value.count; i++) {
        double a = operand(node, 0, i);
        double b = operand(node, 1, i);
        node->value.values[i] = product ? a * b : a + b;
    }
}

static void binary_backward(const model *m, model_node *node)
{
    (void)m;
    bool product = *(const bool *)node->settings;
    for (int input = 0; input < 2; input++)
        for (int64_t i = 0; i < node->value.count; i++)
            node->inputs[input]->gradient.values[source_of(node, input, i)] +=
                node->gradient.values[i] * (product ? operand(node, 1 - input, i) : 1);
}

static model_node *add_binary(model *m, ts_value id, model_node *a, model_node *b, bool product)
{
    static const model_reference reference = { binary_forward, binary_backward };
    bool a_longer = a->value.shape.rank >= b->value.shape.rank;
    ts_shape shape = (a_longer ? a : b)->value.shape;
    ts_shape other = (a_longer ? b : a)->value.shape;
    for (int back = 1; back <= other.rank; back++)
        if (shape.size[shape.rank - back] == 1)
            shape.size[shape.rank - back] = other.size[other.rank - back];
    return model_add(m, id, &reference, shape, (model_node *[]){ a, b }, 2, &product,
                     sizeof product);
}

model_node *model_add_values(model *m, model_node *a, model_node *b)
{
    return add_binary(m, ts_graph_add(m->graph, a->id, b->id), a, b, false);
}

model_node *model_multiply(model *m, model_node *a, model_node *b)
{
    return add_binary(m, ts_graph_multiply(m->graph, a->id, b->id), a, b, true);
}

/* Number `index` of the SplitMix64 sequence that starts in `state`. */
static uint64_t split_mix(uint64_t state, uint64_t index)
{
    uint64_t z = state + index * 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

static uint64_t dropout_start(const model *m, const model_node *node)
{
    if (m->options.dropout_seed_count == 0)
        return split_mix(split_mix(m->options.seed, 1), (uint64_t)node->id);
    int earlier = 0;
    for (int n = 0; n < m->count && m->nodes[n] != node; n++)
        earlier += m->nodes[n]->reference == node->reference;
    return split_mix(split_mix(m->options.dropout_seeds[earlier], 1), 0);
}

static double dropout_factor(const model *m, const model_node *node, int64_t index)
{
    double probability = *(const double *)node->settings;
    if (!m->options.training)
        return 1;
    uint64_t start = dropout_start(m, node);
    double uniform = ldexp((double)(split_mix(start, (uint64_t)index) >> 11), -53);
    return uniform < probability ? 0 : 1 / (1 - probability);
}

static void dropout_forward(const model *m, model_node *node)
{
    for (int64_t i = 0; i < node->value.count; i++)
        node->value.values[i] = node->inputs[0]->value.values[i] * dropout_factor(m, node, i);
}

static void dropout_backward(const model *m, model_node *node)
{
    for (int64_t i = 0; i < node->value.count; i++)
        node->inputs[0]->gradient.values[i] +=
            node->gradient.values[i] * dropout_factor(m, node, i);
}

model_node *model_dropout(model *m, model_node *x, double probability)
{
    static const model_reference reference = { dropout_forward, dropout_backward };
    return model_add(m, ts_graph_dropout(m->graph, x->id, probability), &reference, x->value.shape,
                     &x, 1, &probability, sizeof probability);
}

ts_shape model_random_broadcast(ts_shape shape)
{
    int64_t dropped = test_one_in(4) ? test_between(0, shape.rank) : 0;
    bool whole = test_one_in(4);
    ts_shape result = { .rank = shape.rank - dropped };
    for (int axis = 0; axis < result.rank; axis++)
        result.size[axis] = whole || test_one_in(2) ? shape.size[dropped + axis] : 1;
    return result;
}

static model_node *random_binary(model *m, model_node *x, bool exact)
{
    model_node *other = model_input(m, model_random_broadcast(x->value.shape));
    if (!exact)
        model_fill(other, 0.5, 1.5);
    model_node *first = test_one_in(2) ? x : other;
    model_node *second = first == x ? other : x;
    return test_one_in(2) ? model_add_values(m, first, second) : model_multiply(m, first, second);
}

static model_node *random_kinked(model *m, model_node *x)
{
    if (test_one_in(3))
        return model_relu(m, x);
    if (test_one_in(2))
        return model_leaky_relu(m, x, (double)test_between(-2, 2));
    double low = test_one_in(4) ? -INFINITY : (double)test_between(-2, 0);
    double high = test_one_in(4) ? INFINITY : (double)test_between(0, 6);
    return test_one_in(2) ? model_clamp(m, x, low, high) : model_hardtanh(m, x, low, high);
}

static model_node *random_smooth(model *m, model_node *x)
{
    if (test_one_in(2))
        return model_gelu(m, x, test_one_in(2));
    if (test_one_in(3))
        return model_tanh(m, x);
    return test_one_in(2) ? model_sigmoid(m, x) : model_silu(m, x);
}

model_node *model_random_pointwise(model *m, model_node *x, bool exact)
{
    if (test_one_in(8))
        return model_dropout(m, x, exact ? 0.5 : 0.2);
    if (test_one_in(10))
        return test_one_in(3) ? model_detach(m, x) : model_add_values(m, x, model_detach(m, x));
    if (test_one_in(3))
        return random_binary(m, x, exact);
    return exact ? random_kinked(m, x) : random_smooth(m, x);
}
