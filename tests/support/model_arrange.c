#include "support/model_arrange.h"

#include "support/check.h"
#include "support/coordinates.h"
#include "support/random.h"

/* An element of an operand. An index of -1 stands for zero. */
typedef struct origin {
    model_node *node;
    int64_t index;
} origin;

/* Each layer says where an element of its output comes from. */
typedef struct arrangement {
    origin (*origin_of)(const model_node *node, test_point point);
    int axis;
    int32_t axes[TS_MAX_RANK];
    int64_t begin, step;
    model_node *parts[MODEL_MOST_PARTS];
    ts_pad_options pad;
} arrangement;

static origin origin_at(const model_node *node, int64_t index)
{
    const arrangement *a = node->settings;
    return a->origin_of(node, test_point_of(&node->value.shape, index));
}

static void forward(const model *m, model_node *node)
{
    (void)m;
    for (int64_t i = 0; i < node->value.count; i++) {
        origin from = origin_at(node, i);
        node->value.values[i] = from.index < 0 ? 0 : from.node->value.values[from.index];
    }
}

static void backward(const model *m, model_node *node)
{
    (void)m;
    for (int64_t i = 0; i < node->value.count; i++) {
        origin from = origin_at(node, i);
        if (from.index >= 0)
            from.node->gradient.values[from.index] += node->gradient.values[i];
    }
}

static const model_reference reference = { forward, backward };

static model_node *add(model *m, ts_value id, ts_shape shape, model_node *x, const arrangement *a)
{
    return model_add(m, id, &reference, shape, &x, 1, a, sizeof *a);
}

static origin element_of(model_node *node, test_point point)
{
    return (origin){ node, test_index_of(&node->value.shape, &point) };
}

static int from_start(const model_node *x, int axis)
{
    return axis < 0 ? axis + (int)x->value.shape.rank : axis;
}

static origin reshaped(const model_node *node, test_point point)
{
    return (origin){ node->inputs[0], test_index_of(&node->value.shape, &point) };
}

model_node *model_reshape(model *m, model_node *x, ts_shape shape)
{
    ts_value id = ts_graph_reshape(m->graph, x->id, shape.size, (int32_t)shape.rank);
    int64_t known = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.size[axis] == 0)
            shape.size[axis] = x->value.shape.size[axis];
        known *= llabs(shape.size[axis]);
    }
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.size[axis] == -1 && known > 0)
            shape.size[axis] = x->value.count / known;
    return add(m, id, shape, x, &(arrangement){ .origin_of = reshaped });
}

static origin permuted(const model_node *node, test_point point)
{
    const arrangement *a = node->settings;
    test_point from = { { 0 } };
    for (int axis = 0; axis < node->value.shape.rank; axis++)
        from.at[a->axes[axis]] = point.at[axis];
    return element_of(node->inputs[0], from);
}

model_node *model_permute(model *m, model_node *x, const int32_t *axes)
{
    arrangement a = { .origin_of = permuted };
    ts_shape shape = x->value.shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        a.axes[axis] = from_start(x, axes[axis]);
        shape.size[axis] = x->value.shape.size[a.axes[axis]];
    }
    return add(m, ts_graph_permute(m->graph, x->id, axes, (int32_t)shape.rank), shape, x, &a);
}

static origin sliced(const model_node *node, test_point point)
{
    const arrangement *a = node->settings;
    point.at[a->axis] = a->begin + point.at[a->axis] * a->step;
    return element_of(node->inputs[0], point);
}

model_node *model_slice(model *m, model_node *x, int axis, int64_t begin, int64_t end, int64_t step)
{
    ts_value id = ts_graph_slice(m->graph, x->id, axis, begin, end, step);
    arrangement a = { .origin_of = sliced, .axis = from_start(x, axis), .step = step };
    ts_shape shape = x->value.shape;
    int64_t size = shape.size[a.axis];
    a.begin = begin >= 0 ? begin : begin + size > 0 ? begin + size : 0;
    shape.size[a.axis] = 0;
    for (int64_t i = a.begin; i < size && i < (end < 0 ? end + size : end); i++)
        shape.size[a.axis] += (i - a.begin) % step == 0;
    return add(m, id, shape, x, &a);
}

static origin concatenated(const model_node *node, test_point point)
{
    const arrangement *a = node->settings;
    model_node *const *part = a->parts;
    for (; point.at[a->axis] >= (*part)->value.shape.size[a->axis]; part++)
        point.at[a->axis] -= (*part)->value.shape.size[a->axis];
    return element_of(*part, point);
}

model_node *model_concatenate(model *m, model_node *const *parts, int count, int axis)
{
    assert_in_range(count, 1, MODEL_MOST_PARTS);
    arrangement a = { .origin_of = concatenated, .axis = from_start(parts[0], axis) };
    ts_shape shape = parts[0]->value.shape;
    shape.size[a.axis] = 0;
    ts_value ids[MODEL_MOST_PARTS];
    model_node *different[MODEL_MOST_PARTS];
    int different_count = 0;
    for (int i = 0; i < count; i++) {
        a.parts[i] = parts[i];
        ids[i] = parts[i]->id;
        shape.size[a.axis] += parts[i]->value.shape.size[a.axis];
        int first = 0;
        while (parts[first] != parts[i])
            first++;
        if (first == i)
            different[different_count++] = parts[i];
    }
    assert_in_range(different_count, 1, MODEL_OPERANDS);
    return model_add(m, ts_graph_concatenate(m->graph, ids, count, axis), &reference, shape,
                     different, different_count, &a, sizeof a);
}

static int64_t unpadded(const ts_pad_options *pad, int axis, int64_t size, int64_t position)
{
    int64_t at = position - pad->before[axis];
    if (pad->mode == TS_PAD_REFLECT)
        return at < size ? llabs(at) : 2 * (size - 1) - at;
    if (pad->mode == TS_PAD_REPLICATE)
        return at < 0 ? 0 : at < size ? at : size - 1;
    if (pad->mode == TS_PAD_ZERO)
        return at;
    /* What wraps round is what is left after cutting. */
    int64_t begin = pad->before[axis] < 0 ? -pad->before[axis] : 0;
    int64_t kept = size - begin + (pad->after[axis] < 0 ? pad->after[axis] : 0);
    return begin + (at - begin + kept) % kept;
}

static origin padded(const model_node *node, test_point point)
{
    const arrangement *a = node->settings;
    const ts_shape *shape = &node->inputs[0]->value.shape;
    for (int axis = 0; axis < shape->rank; axis++)
        point.at[axis] = unpadded(&a->pad, axis, shape->size[axis], point.at[axis]);
    return element_of(node->inputs[0], point);
}

model_node *model_pad(model *m, model_node *x, ts_pad_options options)
{
    options.struct_size = sizeof options;
    ts_shape shape = x->value.shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.size[axis] += options.before[axis] + options.after[axis];
    return add(m, ts_graph_pad(m->graph, x->id, &options), shape, x,
               &(arrangement){ .origin_of = padded, .pad = options });
}

ts_shape model_random_shape_of(int64_t volume, int rank)
{
    ts_shape shape = { .rank = rank };
    for (int axis = 0; axis < rank; axis++)
        shape.size[axis] = 1;
    for (int64_t factor = 2; volume > 1; factor++)
        for (; volume % factor == 0; volume /= factor)
            shape.size[test_between(0, rank - 1)] *= factor;
    return shape;
}

/* Deals out the elements of two neighbouring axes again. */
static model_node *random_reshape(model *m, model_node *x)
{
    ts_shape shape = x->value.shape;
    int64_t *pair = &shape.size[test_between(0, shape.rank - 2)];
    ts_shape dealt = model_random_shape_of(pair[0] * pair[1], 2);
    pair[0] = dealt.size[0];
    pair[1] = test_one_in(2) ? dealt.size[1] : -1;
    return model_reshape(m, x, shape);
}

static model_node *random_permute(model *m, model_node *x)
{
    int32_t axes[TS_MAX_RANK] = { 0 };
    for (int i = 1; i < x->value.shape.rank; i++) {
        int64_t other = test_between(0, i);
        axes[i] = axes[other];
        axes[other] = i;
    }
    return model_permute(m, x, axes);
}

static model_node *random_pad(model *m, model_node *x)
{
    ts_pad_options options = { .mode = test_between(TS_PAD_ZERO, TS_PAD_CIRCULAR) };
    for (int i = 0; i < 2; i++) {
        int64_t axis = test_between(0, x->value.shape.rank - 1);
        int64_t most = (x->value.shape.size[axis] + 1) / 4;
        options.before[axis] = test_between(0, most);
        options.after[axis] = test_between(0, most);
    }
    return model_pad(m, x, options);
}

model_node *model_random_arrange(model *m, model_node *x, bool exact)
{
    (void)exact;
    int axis = (int)test_between(0, x->value.shape.rank - 1);
    int64_t size = x->value.shape.size[axis];
    switch (test_between(0, 4)) {
    case 0:
        return random_reshape(m, x);
    case 1:
        return random_permute(m, x);
    case 2: {
        int64_t begin = test_between(0, size / 3);
        int64_t end = size - test_between(0, size / 3);
        return model_slice(m, x, axis, begin, end, test_between(1, 2));
    }
    case 3:
        return model_concatenate(m, (model_node *[]){ x, x }, 2, axis);
    default:
        return random_pad(m, x);
    }
}
