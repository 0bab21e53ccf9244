/* The arguments of the convolution's own CUDA kernels. */
#ifndef TS_OPS_CONV_CUDA_ARGS_H
#define TS_OPS_CONV_CUDA_ARGS_H

#include <stdint.h>

/* The most threads in a block of ts_conv_direct_filter. */
#define TS_CONV_DIRECT_THREADS 256

/* values[row][channel] += bias[channel] */
typedef struct ts_conv_add_bias_args {
    void *values;
    const void *bias;
    int64_t dtype, count, channels;
} ts_conv_add_bias_args;

typedef struct ts_conv_direct_axis {
    int64_t image, map, kernel, stride, dilation, pad;
} ts_conv_direct_axis;

/* A ts_conv_problem with its memory. */
typedef struct ts_conv_direct_args {
    void *image, *map, *filter;
    int64_t dtype;
    int64_t count; /* the elements of the result */
    int64_t batch, groups, image_channels, map_channels;
    ts_conv_direct_axis z, y, x;
} ts_conv_direct_args;

typedef ts_conv_direct_args ts_conv_direct_map_args;
typedef ts_conv_direct_args ts_conv_direct_image_args;
typedef ts_conv_direct_args ts_conv_direct_filter_args;

#endif
