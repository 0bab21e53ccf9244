/* The logistic and the normal distribution, and tanh, in float32, good to a few units in the last
 * place, with no branch or call to keep a loop from being vectorised. Tails below 2e-38 become
 * zero. */
#ifndef TS_OPS_ACTIVATION_CURVES_H
#define TS_OPS_ACTIVATION_CURVES_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "ops/formula.h"

/* A distribution function, and its derivative, at one point. */
typedef struct ts_curve {
    float value, slope;
} ts_curve;

TS_FORMULA uint32_t ts_bits_of_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

TS_FORMULA float ts_float_of_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* exp(-x - rest), for x >= 0 and a `rest` that is small and would be lost in the sum. */
TS_FORMULA float ts_decay(float x, float rest)
{
    /* Adding 1.5 * 2^23 rounds to a whole number, and leaves that in the low bits. */
    float shifted = (x + rest) * -1.44269504F + 12582912.0F;
    float twos = shifted - 12582912.0F;
    /* log(2) in two parts, of which the first has an exact product. */
    float r = (twos * -0.693359375F - x) + (twos * 2.12194440e-4F - rest);

    /* A minimax fit of (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2. */
    float p = 0.00138186943F;
    p = p * r + 0.00836871658F;
    p = p * r + 0.0416682921F;
    p = p * r + 0.166665211F;
    p = p * r + 0.49999994F;
    float power = ts_float_of_bits((ts_bits_of_float(shifted) + 127U) << 23);
    float result = (p * (r * r) + r + 1) * power;
    return x > 87 ? 0 : result;
}

TS_FORMULA ts_curve ts_logistic(float x)
{
    float odds = ts_decay(fabsf(x), 0);
    float larger = 1 / (1 + odds);
    float smaller = odds * larger;
    ts_curve curve = { x < 0 ? smaller : larger, smaller * larger };
    return curve;
}

TS_FORMULA float ts_tanh(float x)
{
    float size = fabsf(x);
    float odds = ts_decay(2 * size, 0);
    float far = (1 - odds) / (1 + odds);

    /* That cancels near zero, where the Taylor series is short. */
    float square = x * x;
    float p = 62.0F / 2835;
    p = p * square - 17.0F / 315;
    p = p * square + 2.0F / 15;
    p = p * square - 1.0F / 3;
    return copysignf(size < 0.3F ? p * square * size + size : far, x);
}

TS_FORMULA ts_curve ts_normal(float x)
{
    /* The exponential would magnify the rounding of x^2, but the square of 12 bits is exact. */
    float size = fabsf(x);
    float head = ts_float_of_bits(ts_bits_of_float(size) & 0xfffff000U);
    float bell = ts_decay(0.5F * head * head, 0.5F * (size - head) * (size + head));

    /* A minimax fit of the tail's area over bell * t, for |x| <= 13.3. */
    float t = 4 / (4 + size);
    float p = 0.0265314132F;
    p = p * t - 0.156806663F;
    p = p * t + 0.30455032F;
    p = p * t - 0.215655014F;
    p = p * t + 0.208768278F;
    p = p * t + 0.0298438203F;
    p = p * t + 0.104566105F;
    p = p * t + 0.0983968228F;
    p = p * t + 0.0998048931F;
    float tail = p * t * bell;
    ts_curve curve = { x < 0 ? tail : 1 - tail, 0.398942280F * bell };
    return curve;
}

#endif
