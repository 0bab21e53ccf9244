/* What the CPU's own kernels share. */
#ifndef TS_OPS_CONV_CPU_FILTER_H
#define TS_OPS_CONV_CPU_FILTER_H

#include "ops/conv/cpu.h"

/* The row of the image that a row of the map sees through a row of the kernel, or NULL where that
 * is padding. Rows are numbered across all the axes before the last. */
static inline const float *ts_conv_image_row(const ts_conv_problem *p, const float *image,
                                             int64_t map_row, int64_t kernel_row)
{
    int64_t sample = map_row / p->map[1] / p->map[0];
    int64_t z = map_row / p->map[1] % p->map[0] * p->stride[0] - p->pad_before[0] +
                kernel_row / p->kernel[1] * p->dilation[0];
    int64_t y = map_row % p->map[1] * p->stride[1] - p->pad_before[1] +
                kernel_row % p->kernel[1] * p->dilation[1];
    if (z < 0 || z >= p->image[0] || y < 0 || y >= p->image[1])
        return NULL;
    return image + ((sample * p->image[0] + z) * p->image[1] + y) * p->image[2] * p->groups *
                       p->image_channels;
}

/* For one image channel and one map channel in each group. */
int64_t ts_conv_depthwise_filter_workspace(const ts_conv_problem *problem, int threads);
void ts_conv_depthwise_filter_run(const ts_conv_problem *problem, const ts_conv_memory *memory,
                                  int threads);

#endif
