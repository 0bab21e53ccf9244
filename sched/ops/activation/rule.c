#include <math.h>

#include "ops/activation/activation.h"
#include "ops/rules.h"

static const struct {
    const char *name;
    double flops;
    bool reads_output; /* which the next layer has usually saved anyway */
} kinds[] = {
    [TS_ACTIVATION_RELU] = { "relu", 1, true },
    [TS_ACTIVATION_LEAKY_RELU] = { "leaky_relu", 2, true },
    [TS_ACTIVATION_CLAMP] = { "clamp", 2, false },
    [TS_ACTIVATION_HARDTANH] = { "hardtanh", 2, true },
    [TS_ACTIVATION_SCALE] = { "scale", 1, true },
    [TS_ACTIVATION_SQUARE] = { "square", 1, false },
    [TS_ACTIVATION_SIGMOID] = { "sigmoid", 30, true },
    [TS_ACTIVATION_TANH] = { "tanh", 40, true },
    [TS_ACTIVATION_SILU] = { "silu", 30, false },
    [TS_ACTIVATION_GELU] = { "gelu", 60, false },
    [TS_ACTIVATION_GELU_TANH] = { "gelu", 40, false },
};

static const ts_activation_settings *settings_of(const ts_node *node)
{
    return (const ts_activation_settings *)node->parameters;
}

/* Whether every precision holds it: bfloat16's eight bits, in float16's range. */
static bool is_exact(double bound)
{
    if (bound == 0 || isinf(bound))
        return true;
    int exponent;
    double digits = frexp(bound, &exponent) * 256;
    return digits == floor(digits) && exponent >= -13 && exponent <= 16;
}

/* A negative slope hides the input's sign from the output, and rounding may move an output off the
 * bound that it has met. */
static unsigned backward_reads(const ts_node *node, unsigned gradients)
{
    (void)gradients;
    const ts_activation_settings *settings = settings_of(node);
    bool output_tells = settings->slope >= 0 && is_exact(settings->low) && is_exact(settings->high);
    return kinds[settings->kind].reads_output && output_tells ? TS_OUTPUT : TS_INPUT(0);
}

static double flops(const ts_tile *tile)
{
    return kinds[settings_of(tile->node)->kind].flops * (double)ts_box_volume(&tile->output);
}

static const char *label(const ts_node *node)
{
    return kinds[settings_of(node)->kind].name;
}

ts_activation_args ts_activation_args_of(const ts_tile_call *call)
{
    const ts_tile *tile = &call->tile;
    const ts_activation_settings *settings = settings_of(tile->node);
    bool reads_output = tile->gradients && backward_reads(tile->node, tile->gradients) == TS_OUTPUT;
    return (ts_activation_args){
        .result = tile->gradients ? call->input_gradients[0] : call->output,
        .values = reads_output ? call->output : call->inputs[0],
        .gradient = tile->gradients ? call->output_gradient : NULL,
        .dtype = tile->dtype,
        .count = ts_box_volume(&tile->output),
        .kind = settings->kind,
        .slope = (float)settings->slope,
        .low = (float)settings->low,
        .high = (float)settings->high,
    };
}

const ts_op ts_activation_op = {
    .name = "activation",
    .pointwise = true,
    .infer = ts_infer_same_shape,
    .needs = ts_needs_same_box,
    .backward_reads = backward_reads,
    .flops = flops,
    .label = label,
    .kernels = TS_BY_DEVICE(ts_activation_, _kernels),
};
