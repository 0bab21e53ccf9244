/* 64-bit arithmetic on sizes. */
#ifndef TS_CORE_INTEGER_H
#define TS_CORE_INTEGER_H

#include <stdint.h>

#define TS_KIB ((int64_t)1 << 10)
#define TS_MIB ((int64_t)1 << 20)
#define TS_GIB ((int64_t)1 << 30)

/* No tensor has more elements, so sums of byte counts cannot overflow. */
#define TS_MAX_ELEMENTS ((int64_t)1 << 48)

#define TS_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t ts_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t ts_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t ts_clamp(int64_t value, int64_t low, int64_t high)
{
    return ts_min(ts_max(value, low), high);
}

/* The divisor is positive; the dividend may be negative. */
static inline int64_t ts_floor_div(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static inline int64_t ts_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b > 0);
}

static inline int64_t ts_round_up(int64_t value, int64_t multiple)
{
    return ts_ceil_div(value, multiple) * multiple;
}

/* For factors that are not negative: the product, or INT64_MAX if it overflows. */
static inline int64_t ts_saturating_mul(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

#endif
