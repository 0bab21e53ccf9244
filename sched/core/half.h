/* The 16-bit floating-point types. Narrowing rounds to nearest even and keeps NaN a NaN. */
#ifndef TS_CORE_HALF_H
#define TS_CORE_HALF_H

#include <stdint.h>
#include <string.h>

static inline uint32_t ts_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float ts_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float ts_bfloat16_widen(uint16_t half)
{
    return ts_float_from_bits((uint32_t)half << 16);
}

static inline uint16_t ts_bfloat16_narrow(float value)
{
    uint32_t bits = ts_float_bits(value);
    uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
    return (uint16_t)(((bits & 0x7fffffff) > 0x7f800000 ? bits | 0x400000 : rounded) >> 16);
}

static inline float ts_float16_widen(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    uint32_t rest = half & 0x7fffU;
    uint32_t subnormal = ts_float_bits((float)(int32_t)rest * 0x1p-24F);
    uint32_t normal = (rest << 13) + ((rest >= 0x7c00 ? 255U - 31 : 127U - 15) << 23);
    return ts_float_from_bits(sign | (rest < 0x400 ? subnormal : normal));
}

static inline uint16_t ts_float16_narrow(float value)
{
    uint32_t bits = ts_float_bits(value);
    uint32_t rest = bits & 0x7fffffff;
    /* At 0.5 a float's last place is 2^-24, float16's smallest step, so the addition rounds. */
    uint32_t subnormal = ts_float_bits(ts_float_from_bits(rest) + 0.5F) - ts_float_bits(0.5F);
    uint32_t normal = (rest - ((127U - 15) << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
    uint32_t finite = rest < ts_float_bits(0x1p-14F) ? subnormal : normal;
    uint32_t special = rest > 0x7f800000 ? 0x7e00 : 0x7c00;
    return (uint16_t)((bits >> 16 & 0x8000) | (rest < ts_float_bits(0x1p16F) ? finite : special));
}

#endif
