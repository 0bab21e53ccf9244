#include <float.h>
#include <math.h>

#include <tilespill/pointwise.h>

#include "api/graph.h"
#include "api/layers/arrange.h"
#include "ops/activation/activation.h"
#include "ops/binary/binary.h"
#include "ops/dropout/dropout.h"
#include "ops/identity/identity.h"

static ts_status lower_activation(const ts_layer_call *call, int64_t *out)
{
    return ts_dag_apply(call->dag, &ts_activation_op, call->settings,
                        sizeof(ts_activation_settings), call->inputs, 1, out);
}

static ts_value add_activation(ts_graph *graph, const ts_layer_kind *kind, ts_status checked,
                               ts_value input, ts_activation_settings settings)
{
    return ts_graph_by_rows(
        graph, ts_graph_add_layer(graph, kind, checked, &input, 1, &settings, sizeof settings), 1);
}

ts_value ts_graph_relu(ts_graph *graph, ts_value input)
{
    static const ts_layer_kind kind = { "relu", 0, lower_activation };
    ts_activation_settings settings = { .kind = TS_ACTIVATION_RELU };
    return add_activation(graph, &kind, TS_OK, input, settings);
}

ts_value ts_graph_leaky_relu(ts_graph *graph, ts_value input, double negative_slope)
{
    static const ts_layer_kind kind = { "leaky_relu", 0, lower_activation };
    ts_status checked = TS_OK;
    if (!(fabs(negative_slope) <= FLT_MAX))
        checked = ts_fail(TS_ERR_ARGUMENT, "negative_slope is %g; it must be finite in float32",
                          negative_slope);
    ts_activation_settings settings = { .kind = TS_ACTIVATION_LEAKY_RELU, .slope = negative_slope };
    return add_activation(graph, &kind, checked, input, settings);
}

static ts_status check_bounds(double low, double high)
{
    if (low <= high)
        return TS_OK;
    return ts_fail(
        TS_ERR_ARGUMENT,
        "low is %g and high is %g; low must be at most high, with an infinity for no bound", low,
        high);
}

ts_value ts_graph_clamp(ts_graph *graph, ts_value input, double low, double high)
{
    static const ts_layer_kind kind = { "clamp", 0, lower_activation };
    ts_activation_settings settings = { .kind = TS_ACTIVATION_CLAMP, .low = low, .high = high };
    return add_activation(graph, &kind, check_bounds(low, high), input, settings);
}

ts_value ts_graph_hardtanh(ts_graph *graph, ts_value input, double low, double high)
{
    static const ts_layer_kind kind = { "hardtanh", 0, lower_activation };
    ts_activation_settings settings = { .kind = TS_ACTIVATION_HARDTANH, .low = low, .high = high };
    return add_activation(graph, &kind, check_bounds(low, high), input, settings);
}

ts_value ts_graph_sigmoid(ts_graph *graph, ts_value input)
{
    static const ts_layer_kind kind = { "sigmoid", 0, lower_activation };
    ts_activation_settings settings = { .kind = TS_ACTIVATION_SIGMOID };
    return add_activation(graph, &kind, TS_OK, input, settings);
}

ts_value ts_graph_tanh(ts_graph *graph, ts_value input)
{
    static const ts_layer_kind kind = { "tanh", 0, lower_activation };
    ts_activation_settings settings = { .kind = TS_ACTIVATION_TANH };
    return add_activation(graph, &kind, TS_OK, input, settings);
}

ts_value ts_graph_silu(ts_graph *graph, ts_value input)
{
    static const ts_layer_kind kind = { "silu", 0, lower_activation };
    ts_activation_settings settings = { .kind = TS_ACTIVATION_SILU };
    return add_activation(graph, &kind, TS_OK, input, settings);
}

ts_value ts_graph_gelu(ts_graph *graph, ts_value input, int32_t approximate)
{
    static const ts_layer_kind kind = { "gelu", 0, lower_activation };
    ts_activation_settings settings = { .kind = approximate ? TS_ACTIVATION_GELU_TANH
                                                            : TS_ACTIVATION_GELU };
    return add_activation(graph, &kind, TS_OK, input, settings);
}

static ts_status lower_detach(const ts_layer_call *call, int64_t *out)
{
    return ts_dag_apply(call->dag, &ts_detach_op, NULL, 0, call->inputs, 1, out);
}

ts_value ts_graph_detach(ts_graph *graph, ts_value input)
{
    static const ts_layer_kind kind = { "detach", 0, lower_detach };
    return ts_graph_by_rows(graph, ts_graph_add_layer(graph, &kind, TS_OK, &input, 1, NULL, 0), 1);
}

/* Puts axes of size one in front. */
static ts_status raise_rank(const ts_layer_call *call, int64_t input, int64_t rank, int64_t *out)
{
    ts_shape own = ts_layer_shape(call, input);
    *out = input;
    if (own.rank == rank)
        return TS_OK;
    ts_shape raised = { .rank = rank };
    int64_t added = rank - own.rank;
    for (int axis = 0; axis < rank; axis++)
        raised.size[axis] = axis < added ? 1 : own.size[axis - added];
    return ts_layer_reshape(call, input, &raised, out);
}

static ts_status lower_binary(const ts_layer_call *call, const ts_op *op, int64_t *out)
{
    ts_shape first = ts_layer_shape(call, call->inputs[0]);
    ts_shape second = ts_layer_shape(call, call->inputs[1]);
    ts_shape result;
    TS_TRY(ts_binary_shape(&first, &second, &result));
    int64_t inputs[2];
    for (int i = 0; i < 2; i++)
        TS_TRY(raise_rank(call, call->inputs[i], result.rank, &inputs[i]));
    return ts_dag_apply(call->dag, op, NULL, 0, inputs, 2, out);
}

static ts_status lower_add(const ts_layer_call *call, int64_t *out)
{
    return lower_binary(call, &ts_add_op, out);
}

/* A square has one gradient, where a product would have two to add up. */
static ts_status lower_multiply(const ts_layer_call *call, int64_t *out)
{
    if (call->inputs[0] != call->inputs[1])
        return lower_binary(call, &ts_multiply_op, out);
    ts_activation_settings square = { .kind = TS_ACTIVATION_SQUARE };
    return ts_dag_apply(call->dag, &ts_activation_op, &square, sizeof square, call->inputs, 1, out);
}

ts_value ts_graph_add(ts_graph *graph, ts_value first, ts_value second)
{
    static const ts_layer_kind kind = { "add", 0, lower_add };
    return ts_graph_by_rows(
        graph, ts_graph_add_layer(graph, &kind, TS_OK, (ts_value[]){ first, second }, 2, NULL, 0),
        2);
}

ts_value ts_graph_multiply(ts_graph *graph, ts_value first, ts_value second)
{
    static const ts_layer_kind kind = { "multiply", 0, lower_multiply };
    return ts_graph_by_rows(
        graph, ts_graph_add_layer(graph, &kind, TS_OK, (ts_value[]){ first, second }, 2, NULL, 0),
        2);
}

static ts_status lower_dropout(const ts_layer_call *call, int64_t *out)
{
    ts_dropout_settings settings = *(const ts_dropout_settings *)call->settings;
    settings.layer = call->value;
    *out = call->inputs[0];
    if (!call->training || settings.probability == 0)
        return TS_OK;
    return ts_dag_apply(call->dag, &ts_dropout_op, &settings, sizeof settings, call->inputs, 1,
                        out);
}

ts_value ts_graph_dropout(ts_graph *graph, ts_value input, double probability)
{
    static const ts_layer_kind kind = { "dropout", 0, lower_dropout };
    ts_status checked = TS_OK;
    if (!(probability >= 0 && probability <= 1))
        checked =
            ts_fail(TS_ERR_ARGUMENT, "probability is %g; it must be from 0 to 1", probability);
    ts_dropout_settings settings = { probability, .index = graph ? graph->dropouts : 0 };
    ts_value value =
        ts_graph_add_layer(graph, &kind, checked, &input, 1, &settings, sizeof settings);
    if (graph && value != TS_VALUE_FAILED)
        graph->dropouts++;
    return value;
}
