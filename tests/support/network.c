#include "support/network.h"

#include <math.h>

#include "ops/conv/conv.h"
#include "ops/relu/relu.h"
#include "ops/sum/sum.h"
#include "support/check.h"
#include "tensor/tensor.h"

static test_array array_for(const network *net, int64_t value)
{
    const ts_shape *shape = &net->graph.vertices[value].node.output;
    return test_array_create(*shape, shape->rank ? net->dtype : TS_FLOAT32, net->layout,
                             net->on_gpu);
}

static int64_t give_arrays(network *net, int64_t value)
{
    assert_in_range(value, 0, NETWORK_VALUES - 1);
    net->values[value].value = array_for(net, value);
    net->values[value].gradient = array_for(net, value);
    return value;
}

int64_t network_input(network *net, ts_shape shape)
{
    int64_t value;
    assert_ok(ts_dag_input(&net->graph, &shape, &value));
    give_arrays(net, value);
    test_array_fill(&net->values[value].value, 1);
    net->values[value].wants_gradient = true;
    return value;
}

int64_t network_conv(network *net, reference_conv conv, int64_t input, int64_t weight, int64_t bias)
{
    ts_conv_settings settings = ts_conv_settings_of(&conv.options);
    int64_t value;
    assert_ok(ts_dag_apply(&net->graph, &ts_conv_op, &settings, sizeof settings,
                           (int64_t[]){ input, weight, bias }, bias < 0 ? 2 : 3, &value));
    net->values[give_arrays(net, value)].conv = conv;
    assert_true(ts_shape_equal(&net->values[value].value.shape, &conv.output));
    return value;
}

int64_t network_layer(network *net, reference_conv conv, int64_t input)
{
    int64_t weight = network_input(net, conv.weight);
    int64_t bias = network_input(net, (ts_shape){ 1, { conv.output.size[1] } });
    return network_conv(net, conv, input, weight, bias);
}

static int64_t apply(network *net, const ts_op *op, int64_t input)
{
    int64_t value;
    assert_ok(ts_dag_apply(&net->graph, op, NULL, 0, &input, 1, &value));
    return give_arrays(net, value);
}

int64_t network_relu(network *net, int64_t input)
{
    return apply(net, &ts_relu_op, input);
}

int64_t network_sum(network *net, int64_t input)
{
    return apply(net, &ts_sum_op, input);
}

void network_output(network *net, int64_t value)
{
    network_value *output = &net->values[value];
    if (output->is_output)
        return;
    output->is_output = true;
    output->given = array_for(net, value);
    test_array_fill(&output->given, 1);
    if (output->given.shape.rank == 0) {
        output->given.values[0] = -2;
        test_array_store(&output->given);
    }
}

static void forward(network *net, int64_t v)
{
    const ts_vertex *vertex = &net->graph.vertices[v];
    const test_array *x = &net->values[vertex->inputs[0]].value;
    double *y = net->values[v].value.values;
    if (vertex->node.op == &ts_conv_op) {
        reference_conv_forward(
            &net->values[v].conv, x->values, net->values[vertex->inputs[1]].value.values,
            vertex->node.input_count == 3 ? net->values[vertex->inputs[2]].value.values : NULL, y);
        return;
    }
    y[0] = 0;
    for (int64_t i = 0; i < x->count; i++)
        if (vertex->node.op == &ts_sum_op)
            y[0] += x->values[i];
        else
            y[i] = fmax(x->values[i], 0);
}

static void backward(network *net, int64_t v)
{
    const ts_vertex *vertex = &net->graph.vertices[v];
    network_value *x = &net->values[vertex->inputs[0]];
    const double *dy = net->values[v].gradient.values;
    if (vertex->node.op == &ts_conv_op) {
        network_value *w = &net->values[vertex->inputs[1]];
        reference_conv_backward(
            &net->values[v].conv, x->value.values, w->value.values, dy, x->gradient.values,
            w->gradient.values,
            vertex->node.input_count == 3 ? net->values[vertex->inputs[2]].gradient.values : NULL);
        return;
    }
    for (int64_t i = 0; i < x->value.count; i++)
        if (vertex->node.op == &ts_sum_op)
            x->gradient.values[i] += dy[0];
        else if (x->value.values[i] > 0)
            x->gradient.values[i] += dy[i];
}

double network_evaluate(network *net)
{
    for (int64_t v = 0; v < net->graph.count; v++) {
        network_value *value = &net->values[v];
        if (net->graph.vertices[v].node.op)
            forward(net, v);
        for (int64_t i = 0; i < value->value.count; i++)
            value->gradient.values[i] = value->is_output ? value->given.values[i] : 0;
    }
    double largest = 0;
    for (int64_t v = net->graph.count - 1; v >= 0; v--) {
        const network_value *value = &net->values[v];
        if (net->graph.vertices[v].node.op)
            backward(net, v);
        for (int64_t i = 0; i < value->value.count; i++)
            largest =
                fmax(largest, fmax(fabs(value->value.values[i]), fabs(value->gradient.values[i])));
    }
    return largest;
}

static ts_argument argument(test_array *array, int64_t tensor, bool is_result)
{
    ts_argument out = { .name = "a tensor", .tensor = tensor, .is_result = is_result };
    assert_ok(ts_tensor_read(out.name, &array->tensor, &out.memory));
    if (is_result)
        test_array_spoil(array);
    return out;
}

int network_arguments(network *net, bool forward_pass, bool backward_pass, ts_argument *out)
{
    int count = 0;
    for (int64_t v = 0; v < net->graph.count; v++) {
        network_value *value = &net->values[v];
        if (!net->graph.vertices[v].node.op || (forward_pass && value->is_output))
            out[count++] = argument(&value->value, ts_value_tensor(v), value->is_output);
        if (backward_pass && value->is_output)
            out[count++] = argument(&value->given, ts_gradient_tensor(v), false);
        if (backward_pass && value->wants_gradient)
            out[count++] = argument(&value->gradient, ts_gradient_tensor(v), true);
    }
    return count;
}

ts_status network_run(network *net, ts_context *context, bool forward_pass, bool backward_pass)
{
    ts_argument arguments[2 * NETWORK_VALUES];
    int count = network_arguments(net, forward_pass, backward_pass, arguments);
    return ts_call(context, &net->graph, arguments, count);
}

void network_expect(network *net, bool forward_pass, bool backward_pass)
{
    for (int64_t v = 0; v < net->graph.count; v++) {
        network_value *value = &net->values[v];
        if (!net->graph.vertices[v].node.op)
            test_array_expect(&value->value, "input", 0);
        if (value->is_output)
            test_array_expect(&value->given, "given gradient", 0);
        if (forward_pass && value->is_output)
            test_array_expect(&value->value, "output", 0);
        if (backward_pass && value->wants_gradient)
            test_array_expect(&value->gradient, "gradient", 0);
    }
}

void network_destroy(network *net)
{
    for (int64_t v = 0; v < net->graph.count; v++) {
        test_array_destroy(&net->values[v].value);
        test_array_destroy(&net->values[v].gradient);
        test_array_destroy(&net->values[v].given);
    }
    ts_dag_release(&net->graph);
}
