#include "support/model_network.h"

#include <math.h>

#include "support/conv_case.h"
#include "support/model_arrange.h"
#include "support/model_deform.h"
#include "support/model_linear.h"
#include "support/model_norm.h"
#include "support/model_pointwise.h"
#include "support/model_pool.h"
#include "support/model_reduce.h"
#include "support/model_resize.h"
#include "support/random.h"

#define LARGEST_VALUE 12000

static void thin_out(model_node *weight)
{
    int64_t taps = weight->value.count / weight->value.shape.size[0];
    for (int64_t i = 0; i < weight->value.count; i++)
        weight->value.values[i] =
            test_one_in(taps / 2 + 1) ? 2.0 * (double)test_between(0, 1) - 1 : 0;
    test_array_store(&weight->value);
}

model_node *model_sparse_conv(model *m, model_node *x, int64_t channels, int64_t kernel,
                              int64_t stride)
{
    ts_shape shape = { x->value.shape.rank,
                       { channels, x->value.shape.size[1], kernel, kernel, kernel } };
    shape = ts_shape_of(shape.rank, shape.size);
    model_node *weight = model_input(m, shape);
    thin_out(weight);
    return model_conv(m, conv_plain(x->value.shape, shape, stride, kernel / 2), x, weight,
                      model_input(m, (ts_shape){ 1, { channels } }));
}

static model_node *residual(model *m, model_node *x, int64_t stride, bool exact)
{
    int64_t channels = x->value.shape.size[1];
    model_node *(*activate)(model *, model_node *) = exact ? model_relu : model_silu;
    model_node *y = activate(m, model_sparse_conv(m, x, channels, 3, stride));
    y = model_sparse_conv(m, y, channels, 3, 1);
    x = stride == 1 ? x : model_sparse_conv(m, x, channels, 1, stride);
    return activate(m, model_add_values(m, y, x));
}

model_node *model_residual_block(model *m, model_node *x, int64_t stride)
{
    return residual(m, x, stride, true);
}

static model_node *random_conv(model *m, model_node *x, bool exact)
{
    reference_conv conv = conv_random_for(x->value.shape);
    if (ts_shape_volume(&conv.output) > LARGEST_VALUE || ts_shape_volume(&conv.output) == 0)
        return NULL;
    model_node *y = model_conv_layer(m, conv, x);
    if (!exact)
        model_fill(y->inputs[1], -0.4, 0.5);
    return y;
}

static model_node *random_residual(model *m, model_node *x, bool exact)
{
    return x->value.shape.size[1] <= 16 ? residual(m, x, test_one_in(3) ? 2 : 1, exact) : NULL;
}

static model_node *random_layer(model *m, model_node *x, bool exact)
{
    static model_node *(*const layers[])(model *, model_node *, bool) = {
        model_random_pointwise, model_random_norm,   model_random_pool,      random_conv,
        random_residual,        model_random_norm,   model_random_resize,    model_random_arrange,
        model_random_linear,    model_random_deform, model_random_pointwise, random_conv,
        model_random_reduce,
    };
    /* The first three never make a value larger. */
    int64_t kinds = x->value.count > LARGEST_VALUE / 2 ? 3 : sizeof layers / sizeof *layers;
    return layers[test_between(0, kinds - 1)](m, x, exact);
}

/* As a feature pyramid does, where the two have the same batch and channels. */
static model_node *join(model *m, model_node *x, model_node *other)
{
    if (x->value.shape.size[0] != other->value.shape.size[0] ||
        x->value.shape.size[1] != other->value.shape.size[1])
        return NULL;
    if (!ts_shape_equal(&x->value.shape, &other->value.shape))
        other = model_resize(m, other, x, (ts_resize_options){ 0 });
    if (test_one_in(5))
        return model_concatenate(m, (model_node *[]){ x, other }, 2, 1);
    return test_one_in(4) ? model_multiply(m, other, x) : model_add_values(m, x, other);
}

void model_random_network(model *m, bool exact)
{
    model_node *tips[16] = { model_input(m, conv_random_input()) };
    if (!exact)
        model_fill(tips[0], -1, 2);
    int count = 1;
    for (int64_t length = test_between(3, 12); count < length;) {
        if (count > 1 && test_one_in(10))
            model_output(m, tips[count - 1]);
        model_node *other = tips[test_between(0, count - 1)];
        model_node *x = test_one_in(8) ? other : tips[count - 1];
        model_node *y = test_one_in(4) ? join(m, x, other) : random_layer(m, x, exact);
        if (y && y->value.count > 0)
            tips[count++] = y;
    }
    model_output(m, test_one_in(2) ? model_sum_all(m, tips[count - 1]) : tips[count - 1]);
    for (int n = 0; n < m->count; n++)
        m->nodes[n]->wants_gradient &= !test_one_in(5);
}
