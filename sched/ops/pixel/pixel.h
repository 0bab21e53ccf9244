/* Tiles as grids of pixels, for kernels that treat every channel alike. For C and CUDA. */
#ifndef TS_OPS_PIXEL_PIXEL_H
#define TS_OPS_PIXEL_PIXEL_H

#include <stdint.h>

/* For geometry on which the rule and every device's kernels must agree. */
#ifdef __CUDACC__
#define TS_EVERYWHERE static __host__ __device__ inline
#else
#define TS_EVERYWHERE static inline
#endif

/* Fewer than three spatial axes are the last of these, and the others have a size of one. */
typedef struct ts_pixel_grid {
    uint32_t batch, depth, height, width, channels;
} ts_pixel_grid;

typedef struct ts_pixel {
    uint32_t n, z, y, x;
} ts_pixel;

/* The index of a row's first pixel. */
TS_EVERYWHERE uint32_t ts_pixel_row(const ts_pixel_grid *grid, uint32_t n, uint32_t z, uint32_t y)
{
    return ((n * grid->depth + z) * grid->height + y) * grid->width;
}

TS_EVERYWHERE ts_pixel ts_pixel_at(const ts_pixel_grid *grid, uint32_t index)
{
    uint32_t row = index / grid->width;
    uint32_t plane = row / grid->height;
    uint32_t n = plane / grid->depth;
    ts_pixel pixel = { n, plane - n * grid->depth, row - plane * grid->height,
                       index - row * grid->width };
    return pixel;
}

#endif
