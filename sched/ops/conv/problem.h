/* One tile of a convolution as a small convolution of its own, and the three products that every
 * pass of a plain or transposed convolution comes down to. */
#ifndef TS_OPS_CONV_PROBLEM_H
#define TS_OPS_CONV_PROBLEM_H

#include <tilespill/conv.h>

#include "ops/op.h"

/* The *image* is what the window slides over: the input of a plain convolution, and the output of
 * a transposed one. The *map* has one element for each place of the window. On every axis,
 *
 *     image position = map position * stride - pad_before + tap * dilation.
 *
 * A problem always has three axes: one with fewer gets leading axes of size one. Memory is
 *
 *     image  [batch][image...][groups][image_channels]
 *     map    [batch][map...][groups][map_channels]
 *     filter [groups][map_channels][kernel...][image_channels]
 *
 * The struct has no padding, so it can be a key. */
typedef struct ts_conv_problem {
    int64_t dtype;
    int64_t batch, groups;
    int64_t image_channels, map_channels; /* in each group */
    int64_t image[TS_MAX_SPATIAL_AXES], map[TS_MAX_SPATIAL_AXES], kernel[TS_MAX_SPATIAL_AXES];
    int64_t stride[TS_MAX_SPATIAL_AXES], dilation[TS_MAX_SPATIAL_AXES];
    /* How far the first and last windows reach past the image. They often differ, may exceed the
     * window, and are negative where the image has a margin that no window reaches. */
    int64_t pad_before[TS_MAX_SPATIAL_AXES], pad_after[TS_MAX_SPATIAL_AXES];
} ts_conv_problem;

typedef enum ts_conv_product {
    TS_CONV_MAP,    /* from image and filter: a convolution */
    TS_CONV_IMAGE,  /* from map and filter: its input gradient; zero where no window reaches */
    TS_CONV_FILTER, /* from image and map: its weight gradient, always as float32 */
} ts_conv_product;

typedef struct ts_conv_memory {
    void *image, *map, *filter;
    void *bias; /* NULL, or one value for each channel of a map or image result, added to it */
    void *workspace;
    int64_t workspace_bytes;
} ts_conv_memory;

/* What a kind of device supplies. No size in a problem that it is given is zero. */
typedef struct ts_conv_backend {
    ts_status (*workspace)(ts_device *device, const ts_conv_problem *problem,
                           ts_conv_product product, int64_t *bytes);
    ts_status (*multiply)(ts_stream *stream, const ts_conv_problem *problem,
                          ts_conv_product product, const ts_conv_memory *memory);
    /* The bias gradient: sums[c] is the total of values[row][c]. */
    int64_t (*sum_rows_workspace)(const ts_device *device, int64_t rows, int64_t channels);
    ts_status (*sum_rows)(ts_stream *stream, ts_dtype dtype, const void *values, int64_t rows,
                          int64_t channels, float *sums, void *workspace);
} ts_conv_backend;

extern const ts_conv_backend ts_conv_cpu_backend;
extern const ts_conv_backend ts_conv_cuda_backend;

ts_conv_problem ts_conv_problem_of(const ts_tile *tile);

/* The shapes of the operands as [batch, channels, space...], and of the filter likewise. */
ts_shape ts_conv_image_shape(const ts_conv_problem *problem);
ts_shape ts_conv_map_shape(const ts_conv_problem *problem);
ts_shape ts_conv_filter_shape(const ts_conv_problem *problem);

/* The same problem without the margins that no window reaches, so that no padding is negative, as
 * libraries require. A margin at the end that is shorter than the stride stays, with a padding of
 * zero, since rounding the map's size down accounts for it. *image gets the part that is kept. */
ts_conv_problem ts_conv_problem_trim(const ts_conv_problem *problem, ts_box *image);

#endif
