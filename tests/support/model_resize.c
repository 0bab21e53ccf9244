#include "support/model_resize.h"

#include <math.h>

#include "support/coordinates.h"
#include "support/random.h"

/* Which element is nearest is defined in float32. Linear sampling is continuous, so it can do
 * without. */
static double position_of(const model_node *node, int axis, int64_t output)
{
    const ts_resize_options *o = node->settings;
    double from = (double)node->inputs[0]->value.shape.size[axis];
    double to = (double)node->value.shape.size[axis];
    double step = o->scale[axis - 2] > 0 ? 1 / o->scale[axis - 2] : from / to;
    double at = (double)output;
    if (to == from)
        return at;
    if (o->mode == TS_RESIZE_NEAREST)
        at = to == 2 * from ? floor(at / 2) : (double)floorf((float)at * (float)step);
    else if (o->align_corners)
        at = to > 1 ? at * (from - 1) / (to - 1) : 0;
    else
        at = (at + 0.5) * step - 0.5;
    return fmin(fmax(at, 0), from - 1);
}

/* Bit i of `corner` picks the element above the position on spatial axis i. Returns its weight. */
static double corner_of(const model_node *node, int64_t output, int corner, int64_t *index)
{
    test_point point = test_point_of(&node->value.shape, output);
    double weight = 1;
    for (int axis = 2; axis < node->value.shape.rank; axis++) {
        double position = position_of(node, axis, point.at[axis]);
        point.at[axis] = (int64_t)position + (corner >> (axis - 2) & 1);
        weight *= 1 - fabs(position - (double)point.at[axis]);
    }
    *index = test_index_of(&node->inputs[0]->value.shape, &point);
    return weight;
}

static int corners_of(const model_node *node)
{
    const ts_resize_options *o = node->settings;
    return o->mode == TS_RESIZE_LINEAR ? (1 << node->value.shape.rank) / 4 : 1;
}

static void forward(const model *m, model_node *node)
{
    (void)m;
    for (int64_t i = 0; i < node->value.count; i++) {
        node->value.values[i] = 0;
        for (int corner = 0; corner < corners_of(node); corner++) {
            int64_t index;
            double weight = corner_of(node, i, corner, &index);
            if (weight > 0)
                node->value.values[i] += weight * node->inputs[0]->value.values[index];
        }
    }
}

static void backward(const model *m, model_node *node)
{
    (void)m;
    for (int64_t i = 0; i < node->value.count; i++)
        for (int corner = 0; corner < corners_of(node); corner++) {
            int64_t index;
            double weight = corner_of(node, i, corner, &index);
            if (weight > 0)
                node->inputs[0]->gradient.values[index] += weight * node->gradient.values[i];
        }
}

model_node *model_resize(model *m, model_node *x, model_node *like, ts_resize_options options)
{
    static const model_reference reference = { forward, backward };
    options.struct_size = sizeof options;
    ts_shape shape = x->value.shape;
    for (int axis = 2; axis < shape.rank; axis++) {
        int64_t *size = &shape.size[axis];
        if (like)
            *size = like->value.shape.size[axis];
        else if (options.size[axis - 2])
            *size = options.size[axis - 2];
        else
            *size = (int64_t)((double)*size * options.scale[axis - 2]);
    }
    return model_add(m, ts_graph_resize(m->graph, x->id, model_id(like), &options), &reference,
                     shape, &x, 1, &options, sizeof options);
}

model_node *model_random_resize(model *m, model_node *x, bool exact)
{
    ts_resize_options options = { .mode = exact || test_one_in(3) ? TS_RESIZE_NEAREST
                                                                  : TS_RESIZE_LINEAR };
    options.align_corners = options.mode == TS_RESIZE_LINEAR && test_one_in(2);
    bool by_scale = test_one_in(3);
    int64_t growing = test_between(2, x->value.shape.rank - 1);
    for (int axis = 2; axis < x->value.shape.rank; axis++) {
        int64_t size = x->value.shape.size[axis];
        int64_t target = test_between((size + 1) / 2, axis == growing ? 2 * size : size);
        if (by_scale)
            options.scale[axis - 2] = ((double)target + 0.4) / (double)size;
        else
            options.size[axis - 2] = target;
    }
    return model_resize(m, x, NULL, options);
}
