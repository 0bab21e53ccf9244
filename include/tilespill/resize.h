/** @file
 *  Resampling one to three spatial axes of [N, C, space...], as PyTorch's interpolate does. */
#ifndef TILESPILL_RESIZE_H
#define TILESPILL_RESIZE_H

#include <tilespill/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/** How new elements are made from the old. */
typedef enum ts_resize_mode {
    TS_RESIZE_NEAREST = 0,
    TS_RESIZE_LINEAR = 1 /**< Bilinear for two axes, and trilinear for three. */
} ts_resize_mode;

/** Give the new size in one of three ways: `size`, `scale`, or the function's `like`. */
typedef struct ts_resize_options {
    uint64_t struct_size;
    int32_t mode;          /**< A ts_resize_mode. */
    int32_t align_corners; /**< Linear only. */
    int64_t size[TS_MAX_SPATIAL_AXES];
    double scale[TS_MAX_SPATIAL_AXES]; /**< The size is the input's times this, rounded down. */
} ts_resize_options;

#define TS_RESIZE_OPTIONS_INIT TS_STRUCT_INIT_(ts_resize_options)

/** Resamples the spatial axes. `like` is a value whose spatial sizes the result takes at every
 *  step, or TS_VALUE_NONE. */
TS_API ts_value ts_graph_resize(ts_graph *graph, ts_value input, ts_value like,
                                const ts_resize_options *options);

#ifdef __cplusplus
}
#endif

#endif
