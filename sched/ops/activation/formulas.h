/* Each activation, and its gradient, for one element. `kind` should be a constant. */
#ifndef TS_OPS_ACTIVATION_FORMULAS_H
#define TS_OPS_ACTIVATION_FORMULAS_H

#include "ops/activation/args.h"
#include "ops/activation/curves.h"
#include "ops/activation/kinds.h"

/* SiLU and both GELUs are x times a gate. */
TS_FORMULA ts_curve ts_gate(ts_activation_kind kind, float x)
{
    if (kind == TS_ACTIVATION_SILU)
        return ts_logistic(x);
    if (kind == TS_ACTIVATION_GELU)
        return ts_normal(x);

    /* (1 + tanh(u)) / 2 is the logistic function of 2u, which does not cancel below zero. */
    const float linear = 1.59576912F, cubic = 0.0713548163F;
    ts_curve gate = ts_logistic(x * (linear + cubic * (x * x)));
    gate.slope = gate.slope == 0 ? 0 : gate.slope * (linear + 3 * cubic * (x * x));
    return gate;
}

/* A gate's tail vanishes faster than x grows, so its product with an infinity is zero. */
TS_FORMULA float ts_gated(float x, float gate)
{
    return gate == 0 ? 0 : x * gate;
}

TS_FORMULA float ts_activate(ts_activation_kind kind, const ts_activation_args *args, float x)
{
    switch (kind) {
    case TS_ACTIVATION_RELU:
        return x <= 0 ? 0 : x;
    case TS_ACTIVATION_LEAKY_RELU:
        return x > 0 ? x : x * args->slope;
    case TS_ACTIVATION_CLAMP:
    case TS_ACTIVATION_HARDTANH:
        x = x < args->low ? args->low : x;
        return x > args->high ? args->high : x;
    case TS_ACTIVATION_SCALE:
        return x * args->slope;
    case TS_ACTIVATION_SQUARE:
        return x * x;
    case TS_ACTIVATION_SIGMOID:
        return ts_logistic(x).value;
    case TS_ACTIVATION_TANH:
        return ts_tanh(x);
    default:
        return ts_gated(x, ts_gate(kind, x).value);
    }
}

/* `saved` is the operand that the rule names. */
TS_FORMULA float ts_activate_backward(ts_activation_kind kind, const ts_activation_args *args,
                                      float saved, float gradient)
{
    switch (kind) {
    case TS_ACTIVATION_RELU:
        return saved <= 0 ? 0 : gradient;
    case TS_ACTIVATION_LEAKY_RELU:
        return saved > 0 ? gradient : gradient * args->slope;
    case TS_ACTIVATION_CLAMP:
        gradient = saved >= args->low ? gradient : 0;
        return saved <= args->high ? gradient : 0;
    case TS_ACTIVATION_HARDTANH:
        gradient = saved <= args->low ? 0 : gradient;
        return saved >= args->high ? 0 : gradient;
    case TS_ACTIVATION_SCALE:
        return gradient * args->slope;
    case TS_ACTIVATION_SQUARE:
        return 2 * (gradient * saved);
    case TS_ACTIVATION_SIGMOID:
        return gradient * (saved * (1 - saved));
    case TS_ACTIVATION_TANH:
        return gradient * ((1 - saved) * (1 + saved));
    default: {
        ts_curve gate = ts_gate(kind, saved);
        return gradient * (gate.value + ts_gated(saved, gate.slope));
    }
    }
}

#endif
