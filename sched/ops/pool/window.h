/* The windows of one tile of a pooling, and its kernels' arguments. For C and CUDA. */
#ifndef TS_OPS_POOL_WINDOW_H
#define TS_OPS_POOL_WINDOW_H

#include "ops/pixel/pixel.h"

/* No stride, window or padding is longer, so positions in a padded tile fit 32 bits. */
#define TS_POOL_LONGEST (1 << 30)

typedef struct ts_pool_axis {
    uint32_t input, output; /* the tiles' sizes */
    uint32_t kernel, stride, dilation;
    uint32_t before, after; /* the padding that the tile's windows may reach */
} ts_pool_axis;

typedef struct ts_pool_args {
    const void *from; /* the input, or the output's gradient */
    void *to;         /* the output, or the input's gradient */
    /* For each output element, the index of the input pixel that holds its maximum. */
    uint32_t *winners;
    int32_t dtype, exclude_padding;
    ts_pixel_grid input, output;
    ts_pool_axis z, y, x;
} ts_pool_args;

/* The winner of a window whose taps all miss the input. */
#define TS_POOL_NO_WINNER UINT32_MAX

/* The positions begin, begin + step, ... below end. */
typedef struct ts_pool_range {
    uint32_t begin, end, step;
} ts_pool_range;

/* How many of a window's taps lie within a positive distance of its start. */
TS_EVERYWHERE uint32_t ts_pool_taps_within(const ts_pool_axis *axis, uint32_t distance)
{
    uint32_t taps = axis->dilation == 1 ? distance : (distance - 1) / axis->dilation + 1;
    return taps < axis->kernel ? taps : axis->kernel;
}

TS_EVERYWHERE uint32_t ts_pool_taps_before(const ts_pool_axis *axis, uint32_t start)
{
    return start < axis->before ? ts_pool_taps_within(axis, axis->before - start) : 0;
}

/* The input positions under a window. */
TS_EVERYWHERE ts_pool_range ts_pool_taps(const ts_pool_axis *axis, uint32_t window)
{
    uint32_t start = window * axis->stride;
    uint32_t skipped = ts_pool_taps_before(axis, start);
    uint32_t reached = ts_pool_taps_within(axis, axis->before + axis->input - start);
    ts_pool_range taps = { start + skipped * axis->dilation - axis->before,
                           start + reached * axis->dilation - axis->before, axis->dilation };
    return taps;
}

/* One axis's factor of an average's divisor. Taps past the padding, which ceil mode allows, never
 * count. A window that has no taps sums to zero, and its factor is one. */
TS_EVERYWHERE float ts_pool_divisor(const ts_pool_args *args, const ts_pool_axis *axis,
                                    uint32_t window)
{
    uint32_t start = window * axis->stride;
    uint32_t rest = axis->before + axis->input - start;
    if (!args->exclude_padding)
        return (float)ts_pool_taps_within(axis, rest + axis->after);
    uint32_t taps = ts_pool_taps_within(axis, rest) - ts_pool_taps_before(axis, start);
    return taps ? (float)taps : 1;
}

/* The windows that stretch over an input position. With dilation, some have no tap on it. */
TS_EVERYWHERE ts_pool_range ts_pool_windows(const ts_pool_axis *axis, uint32_t position)
{
    uint32_t padded = position + axis->before;
    uint32_t extent = (axis->kernel - 1) * axis->dilation + 1;
    uint32_t end = padded / axis->stride + 1;
    ts_pool_range windows = { padded < extent ? 0 : (padded - extent) / axis->stride + 1,
                              end < axis->output ? end : axis->output, 1 };
    return windows;
}

/* For one of those windows. */
TS_EVERYWHERE int ts_pool_has_tap(const ts_pool_axis *axis, uint32_t window, uint32_t position)
{
    return axis->dilation == 1 ||
           (position + axis->before - window * axis->stride) % axis->dilation == 0;
}

/* The weight of an input pixel in the average of a window that stretches over it. */
TS_EVERYWHERE float ts_pool_share(const ts_pool_args *args, ts_pixel pixel, uint32_t z, uint32_t y,
                                  uint32_t x)
{
    if (!ts_pool_has_tap(&args->z, z, pixel.z) || !ts_pool_has_tap(&args->y, y, pixel.y) ||
        !ts_pool_has_tap(&args->x, x, pixel.x))
        return 0;
    return 1 / (ts_pool_divisor(args, &args->z, z) * ts_pool_divisor(args, &args->y, y) *
                ts_pool_divisor(args, &args->x, x));
}

/* Whether a later tap replaces the best so far. As in PyTorch, every NaN does. */
TS_EVERYWHERE int ts_pool_beats(float value, float best)
{
    return (value > best) | (value != value);
}

/* Takes `z`, `y` and `x` through three ranges, in row-major order. */
#define TS_POOL_FOR_EACH(zs, ys, xs)                                \
    for (uint32_t z = (zs).begin; z < (zs).end; z += (zs).step)     \
        for (uint32_t y = (ys).begin; y < (ys).end; y += (ys).step) \
            for (uint32_t x = (xs).begin; x < (xs).end; x += (xs).step)

#endif
