#include "support/model.h"

static void forward(const model *m, model_node *node)
{
    (void)m;
    model_node **in = node->inputs;
    reference_conv_forward(node->settings, in[0]->value.values, in[1]->value.values,
                           in[2] ? in[2]->value.values : NULL, node->value.values);
}

static void backward(const model *m, model_node *node)
{
    (void)m;
    model_node **in = node->inputs;
    reference_conv_backward(node->settings, in[0]->value.values, in[1]->value.values,
                            node->gradient.values, in[0]->gradient.values, in[1]->gradient.values,
                            in[2] ? in[2]->gradient.values : NULL);
}

model_node *model_conv(model *m, reference_conv conv, model_node *input, model_node *weight,
                       model_node *bias)
{
    static const model_reference reference = { forward, backward };
    conv.options.struct_size = sizeof conv.options;
    ts_value id = ts_graph_conv(m->graph, input->id, weight->id, model_id(bias), &conv.options);
    return model_add(m, id, &reference, conv.output, (model_node *[]){ input, weight, bias }, 3,
                     &conv, sizeof conv);
}

model_node *model_conv_layer(model *m, reference_conv conv, model_node *input)
{
    model_node *weight = model_input(m, conv.weight);
    model_node *bias = model_input(m, (ts_shape){ 1, { conv.output.size[1] } });
    return model_conv(m, conv, input, weight, bias);
}
