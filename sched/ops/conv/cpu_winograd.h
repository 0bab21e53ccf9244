/* What the products of Winograd's F(2x2, 3x3) share.
 *
 * A *quad* is 2x2 pixels of the result, and its *window* is the 4x4 pixels of the source that they
 * see. Sums and differences spread a window, a quad or a 3x3 filter over 16 *planes*, in each of
 * which the convolution is a plain matrix product: 16 multiplications in place of 36. The only
 * factors are 1 and 1/2, so small integers stay exact, and no output involves a pixel that it does
 * not see. Larger quads would save more, and lose both. Taps along a third axis count as channels.
 */
#ifndef TS_OPS_CONV_CPU_WINOGRAD_H
#define TS_OPS_CONV_CPU_WINOGRAD_H

#include "core/integer.h"
#include "ops/conv/cpu.h"
#include "ops/conv/cpu_vectors.h"

/* A product seen from its result, whose pixel i sees the source from i - before on. */
typedef struct ts_winograd {
    const ts_conv_vectors *vectors;
    const int64_t *source_size, *result_size;
    int64_t before[TS_MAX_SPATIAL_AXES];
    int64_t source_channels, result_channels;
    int64_t layers;        /* taps along the first axis */
    int64_t rows, columns; /* of quads, in one layer of one sample */
    int64_t quads;
} ts_winograd;

/* The filter product sees the map as its result. */
ts_winograd ts_winograd_of(const ts_conv_problem *problem, ts_conv_product product);

/* The first pixel of a quad. */
typedef struct ts_quad {
    int64_t sample, z, y, x;
} ts_quad;

static inline ts_quad ts_quad_at(const ts_winograd *w, int64_t index)
{
    int64_t row = index / w->columns;
    int64_t layer = row / w->rows;
    return (ts_quad){ layer / w->result_size[0], layer % w->result_size[0], row % w->rows * 2,
                      index % w->columns * 2 };
}

static inline void ts_quad_advance(const ts_winograd *w, ts_quad *quad)
{
    if ((quad->x += 2) < w->result_size[2])
        return;
    quad->x = 0;
    if ((quad->y += 2) < w->result_size[1])
        return;
    quad->y = 0;
    if (++quad->z < w->result_size[0])
        return;
    quad->z = 0;
    quad->sample++;
}

/* Some channels of a tensor. `outside` stands for each pixel that it lacks. */
typedef struct ts_winograd_pixels {
    float *first, *outside;
} ts_winograd_pixels;

void ts_quad_pixels(const ts_winograd *w, const ts_quad *quad, ts_winograd_pixels result,
                    float *out[4]);
void ts_quad_window(const ts_winograd *w, const ts_quad *quad, int64_t layer,
                    ts_winograd_pixels source, float *out[TS_PLANES]);

/* A line more than a plane holds, so that the planes do not fall in the same cache sets. */
static inline int64_t ts_plane_floats(int64_t floats)
{
    return ts_round_up(floats, 32) + 16;
}

int64_t ts_winograd_data_workspace(const ts_winograd *w, int threads);
void ts_winograd_data_run(const ts_winograd *w, ts_conv_product which, const ts_conv_memory *memory,
                          int threads);

int64_t ts_winograd_filter_workspace(const ts_winograd *w, int threads);
void ts_winograd_filter_run(const ts_winograd *w, const ts_conv_memory *memory, int threads);

#endif
