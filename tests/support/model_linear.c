#include "support/model_linear.h"

#include "support/random.h"

static void forward(const model *m, model_node *node)
{
    (void)m;
    const test_array *weight = &node->inputs[1]->value;
    const model_node *bias = node->inputs[2];
    int64_t outputs = weight->shape.size[0];
    int64_t inputs = weight->shape.size[1];
    for (int64_t at = 0; at < node->value.count; at++) {
        double sum = bias ? bias->value.values[at % outputs] : 0;
        for (int64_t i = 0; i < inputs; i++)
            sum += node->inputs[0]->value.values[at / outputs * inputs + i] *
                   weight->values[at % outputs * inputs + i];
        node->value.values[at] = sum;
    }
}

static void backward(const model *m, model_node *node)
{
    (void)m;
    model_node *x = node->inputs[0];
    model_node *weight = node->inputs[1];
    model_node *bias = node->inputs[2];
    int64_t outputs = weight->value.shape.size[0];
    int64_t inputs = weight->value.shape.size[1];
    for (int64_t at = 0; at < node->value.count; at++) {
        double gradient = node->gradient.values[at];
        for (int64_t i = 0; i < inputs; i++) {
            int64_t in_x = at / outputs * inputs + i;
            int64_t in_weight = at % outputs * inputs + i;
            x->gradient.values[in_x] += gradient * weight->value.values[in_weight];
            weight->gradient.values[in_weight] += gradient * x->value.values[in_x];
        }
        if (bias)
            bias->gradient.values[at % outputs] += gradient;
    }
}

model_node *model_linear(model *m, model_node *input, model_node *weight, model_node *bias)
{
    static const model_reference reference = { forward, backward };
    ts_shape shape = input->value.shape;
    shape.size[shape.rank - 1] = weight->value.shape.size[0];
    ts_value id = ts_graph_linear(m->graph, input->id, weight->id, model_id(bias));
    return model_add(m, id, &reference, shape, (model_node *[]){ input, weight, bias }, 3, NULL, 0);
}

model_node *model_random_linear(model *m, model_node *x, bool exact)
{
    (void)exact;
    int64_t inputs = x->value.shape.size[x->value.shape.rank - 1];
    int64_t outputs = test_between(1, 2 * inputs);
    model_node *weight = model_input(m, (ts_shape){ 2, { outputs, inputs } });
    model_node *bias = test_one_in(3) ? NULL : model_input(m, (ts_shape){ 1, { outputs } });
    return model_linear(m, x, weight, bias);
}
