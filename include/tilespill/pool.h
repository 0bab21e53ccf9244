/** @file
 *  Pooling over one to three spatial axes of [N, C, space...], with PyTorch's shapes. */
#ifndef TILESPILL_POOL_H
#define TILESPILL_POOL_H

#include <tilespill/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Entry i of each array belongs to tensor axis 2 + i; entries past the last axis are ignored.
 *  Each padding is less than the window's span, (kernel - 1) * dilation + 1. */
typedef struct ts_pool_options {
    uint64_t struct_size;
    int64_t kernel[TS_MAX_SPATIAL_AXES];
    int64_t stride[TS_MAX_SPATIAL_AXES];   /**< 0: the kernel's size. */
    int64_t dilation[TS_MAX_SPATIAL_AXES]; /**< 0: 1. */
    int64_t padding_before[TS_MAX_SPATIAL_AXES];
    int64_t padding_after[TS_MAX_SPATIAL_AXES];
    int64_t ceil_mode; /**< Non-zero keeps a last, partial window if it starts in the input. */
    int64_t exclude_padding; /**< Non-zero: an average does not count the padding. */
} ts_pool_options;

#define TS_POOL_OPTIONS_INIT TS_STRUCT_INIT_(ts_pool_options)

/** The largest in each window. A tie goes to the first in row-major order, and NaN wins. */
TS_API ts_value ts_graph_max_pool(ts_graph *graph, ts_value input, const ts_pool_options *options);

/** The mean of each window. */
TS_API ts_value ts_graph_average_pool(ts_graph *graph, ts_value input,
                                      const ts_pool_options *options);

/** The largest over all of the spatial axes, which stay with a size of one. */
TS_API ts_value ts_graph_global_max_pool(ts_graph *graph, ts_value input);

/** The mean over all of the spatial axes, which stay with a size of one. */
TS_API ts_value ts_graph_global_average_pool(ts_graph *graph, ts_value input);

#ifdef __cplusplus
}
#endif

#endif
