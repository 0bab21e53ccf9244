/** @file
 *  Operations that only move elements. */
#ifndef TILESPILL_ARRANGE_H
#define TILESPILL_ARRANGE_H

#include <tilespill/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Gives the elements, in row-major order, another shape. One size may be -1, for what is left,
 *  and 0 takes the input's on that axis. */
TS_API ts_value ts_graph_reshape(ts_graph *graph, ts_value input, const int64_t *shape,
                                 int32_t rank);

/** Axis i of the result is axis axes[i] of the input. */
TS_API ts_value ts_graph_permute(ts_graph *graph, ts_value input, const int32_t *axes,
                                 int32_t rank);

/** As begin:end:step in Python, with a positive step; INT64_MAX is the end of any axis. */
TS_API ts_value ts_graph_slice(ts_graph *graph, ts_value input, int32_t axis, int64_t begin,
                               int64_t end, int64_t step);

/** Joins `count` values along an axis. They must agree on the other axes. */
TS_API ts_value ts_graph_concatenate(ts_graph *graph, const ts_value *inputs, int32_t count,
                                     int32_t axis);

/** What padding holds. */
typedef enum ts_pad_mode {
    TS_PAD_ZERO = 0,
    TS_PAD_REFLECT = 1,   /**< About the edge element; less than the axis's size. */
    TS_PAD_REPLICATE = 2, /**< The edge element. */
    TS_PAD_CIRCULAR = 3   /**< From the other end; at most the axis's size. */
} ts_pad_mode;

/** Entry i of each array belongs to tensor axis i. A negative amount cuts elements off. */
typedef struct ts_pad_options {
    uint64_t struct_size;
    int64_t mode; /**< A ts_pad_mode. */
    int64_t before[TS_MAX_RANK];
    int64_t after[TS_MAX_RANK];
} ts_pad_options;

#define TS_PAD_OPTIONS_INIT TS_STRUCT_INIT_(ts_pad_options)

/** Adds elements at the ends of axes, or cuts them off. */
TS_API ts_value ts_graph_pad(ts_graph *graph, ts_value input, const ts_pad_options *options);

#ifdef __cplusplus
}
#endif

#endif
