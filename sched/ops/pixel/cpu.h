/* Visiting a grid's pixels on the CPU, and loops along one pixel's channels. */
#ifndef TS_OPS_PIXEL_CPU_H
#define TS_OPS_PIXEL_CPU_H

#include <stdbool.h>
#include <stddef.h>

#include "host/cpu.h"
#include "ops/isa_variants.h"
#include "ops/pixel/pixel.h"

/* For a visitor, whose loops along the channels are then as wide as the processor allows. What it
 * calls must be inlined to share in that. */
#define TS_PIXEL_VISITOR TS_CLONED_FOR("avx512f", "avx2") static

/* Handles `count` pixels of one row, from `first`, whose index in the grid is `index`. */
typedef void ts_pixel_visitor(const void *job, ts_pixel first, size_t index, uint32_t count);

/* Visits every pixel once, on several threads if there is enough to do. `taps` is about how many
 * elements are read for each of the grid's. */
void ts_pixel_visit(const ts_pixel_grid *grid, double taps, ts_pixel_visitor *visit,
                    const void *job);

TS_INLINED void ts_channels_fill(float *to, float value, size_t count)
{
#pragma omp simd
    for (size_t c = 0; c < count; c++)
        to[c] = value;
}

/* A sum of pixels. The first term overwrites `to`, which saves a pass over it. */
typedef struct ts_channels_sum {
    float *to;
    size_t count;
    bool started;
} ts_channels_sum;

TS_INLINED void ts_channels_add(ts_channels_sum *sum, const float *from, float weight)
{
    float *to = sum->to;
    size_t count = sum->count;
    if (sum->started) {
#pragma omp simd
        for (size_t c = 0; c < count; c++)
            to[c] += weight * from[c];
        return;
    }
#pragma omp simd
    for (size_t c = 0; c < count; c++)
        to[c] = weight * from[c];
    sum->started = true;
}

TS_INLINED void ts_channels_finish(const ts_channels_sum *sum)
{
    if (!sum->started)
        ts_channels_fill(sum->to, 0, sum->count);
}

#endif
