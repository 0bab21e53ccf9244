/* The inner loops of the CPU's own convolutions, once for each vector width. */
#ifndef TS_OPS_CONV_CPU_VECTORS_H
#define TS_OPS_CONV_CPU_VECTORS_H

#include <stdbool.h>
#include <stdint.h>

/* The vectors across a panel. With the rows of a panel, they fill the registers. */
#define TS_PANEL_VECTORS 3

/* The pixels whose sums the direct kernel keeps in registers. */
#define TS_TAP_PIXELS 8

typedef struct ts_conv_channels {
    int64_t groups;
    int64_t source, result; /* in each group */
    int64_t padded;         /* `result`, rounded up to whole vectors */
} ts_conv_channels;

typedef struct ts_conv_tap {
    const float *weights; /* [group][source][padded] */
    const float *sources[TS_TAP_PIXELS];
} ts_conv_tap;

typedef struct ts_conv_pixels {
    float *first;
    int64_t step, count; /* floats apart; at most TS_TAP_PIXELS */
} ts_conv_pixels;

/* A block goes fastest with a multiple of these rows. */
#define TS_BLOCK_ROWS 6
#define TS_MOST_BLOCK_COLUMNS 64

/* sums[row][column] is, or gains, the sum over i < depth of left[row][i] * right[i][column]. Steps
 * are in floats, the columns are whole vectors, and the depth is not zero. */
typedef struct ts_conv_block {
    int64_t rows, columns, depth;
    const float *left;
    int64_t left_row_step, left_depth_step;
    const float *right;
    int64_t right_step;
    float *sums;
    int64_t sum_step;
    bool adds;
    const float *next; /* to fetch into the cache meanwhile; may be NULL */
    int64_t next_floats;
} ts_conv_block;

/* A row of channels in each of Winograd's planes (cpu_winograd.h). */
#define TS_PLANES 16
typedef struct ts_planes {
    float *first;
    int64_t step;
} ts_planes;

typedef struct ts_conv_vectors {
    int64_t lanes;
    int64_t panel_rows;
    int64_t block_columns; /* that fill the registers */

    /* sums[row][column] += the sum over i < depth of rows[i][row] * columns[i][column] */
    void (*multiply_panel)(int64_t depth, const float *rows, const float *columns, float *sums);

    /* Copies `count` vectors, `step` floats apart, to one column of a panel. */
    void (*pack_columns)(const float *from, int64_t step, int64_t count, float *to);

    /* Copies `count` sets of panel_rows floats, `step` floats apart, to consecutive places. */
    void (*pack_rows)(const float *from, int64_t step, int64_t count, float *to);

    /* sums[c] += the sum over i < count of a[i * a_step + c] * b[i * channels + c] */
    void (*multiply_channels)(const float *a, int64_t a_step, const float *b, int64_t count,
                              int64_t channels, float *sums);

    /* Adds to each result pixel its source pixel times the weights, for every tap. */
    void (*add_taps)(const ts_conv_tap *taps, int count, const ts_conv_channels *channels,
                     const ts_conv_pixels *results);

    void (*multiply_block)(const ts_conv_block *block);

    /* To the planes and back, for whole vectors of channels. The nine taps are `step` apart. */
    void (*spread_window)(float *const pixels[TS_PLANES], int64_t channels, ts_planes to);
    void (*spread_quad)(float *const pixels[4], int64_t channels, ts_planes to);
    void (*spread_filter)(const float *taps, int64_t step, int64_t channels, ts_planes to);
    void (*gather_quad)(ts_planes from, const float *bias, int64_t channels,
                        float *const pixels[4]);
    void (*gather_filter)(ts_planes from, int64_t channels, float *taps, int64_t step);
} ts_conv_vectors;

/* The widest that this processor runs. */
const ts_conv_vectors *ts_conv_vectors_best(void);

#endif
