/** @file
 *  Sparse convolution and pooling in two to four dimensions, with spconv's conventions.
 *
 *  A sparse tensor is a matrix of features, [voxels, channels], and a ts_voxels that says where its
 *  rows lie. A ts_pairs says which rows a kernel joins. Neither takes memory that depends on the
 *  extent of the grid.
 *
 *  Both are immutable, may be shared by threads, layers and contexts, and may outlive their
 *  context. While they live they count against its host budget, and what that cannot hold lies in
 *  its spill directory. Whatever is made from one keeps it alive, so they can be destroyed in any
 *  order. A forked child cannot use them, and destroying them there does nothing.
 *
 *  Ranks that share a sample all make the calls that create them, and ts_voxels_reduce(). Every
 *  tensor may then be a part; those of coordinates, points and batches are cut by rows. */
#ifndef TILESPILL_SPARSE_H
#define TILESPILL_SPARSE_H

#include <tilespill/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TS_MAX_SPARSE_AXES 4
#define TS_MAX_SPARSE_OFFSETS 32768 /**< The volume of a kernel. */

/** Where the rows of a matrix of features lie. */
typedef struct ts_voxels ts_voxels;

/** Which rows a kernel joins. */
typedef struct ts_pairs ts_pairs;

/** In each array, entries past the last axis are ignored. */
typedef struct ts_voxels_options {
    uint64_t struct_size;
    /** Coordinates lie from 0 to below this, and layers give no outputs beyond their own extents.
     *  0: the axis has no border, and its coordinates may be negative. */
    int64_t extent[TS_MAX_SPARSE_AXES];
    /** For points, which lie in the voxel floor((point - origin) / voxel_size). That is worked out
     *  in float64 for float64 points, and otherwise in float32. A size of 0 is 1. */
    double voxel_size[TS_MAX_SPARSE_AXES];
    double origin[TS_MAX_SPARSE_AXES];
} ts_voxels_options;

#define TS_VOXELS_OPTIONS_INIT TS_STRUCT_INIT_(ts_voxels_options)

/** Makes voxels from integers, [voxels, 1 + axes]: the batch, which is not negative, and then the
 *  axes. Rows keep their order. The ranges of the columns must fit 63 bits together, and no
 *  coordinate may reach 2^40. A row that repeats another or is out of range is refused, and the
 *  message names it.
 *  Ownership: the coordinates are not kept; release *out with ts_voxels_destroy(). */
TS_API ts_status ts_voxels_create(ts_context *context, const ts_voxels_options *options,
                                  const ts_tensor *coordinates, ts_voxels **out);

/** Finds the voxels that hold `points`, [points, axes], in ascending order of batch and axes.
 *  `batches` is integers, [points], or NULL for one batch. A point that is not finite is refused,
 *  and the message names its row. */
TS_API ts_status ts_voxels_from_points(ts_context *context, const ts_voxels_options *options,
                                       const ts_tensor *points, const ts_tensor *batches,
                                       ts_voxels **out);

/** Lets go of the voxels. Accepts NULL. */
TS_API void ts_voxels_destroy(ts_voxels *voxels);

/** What ts_voxels_describe() gives. */
typedef struct ts_voxels_info {
    uint64_t struct_size;
    int64_t voxels;
    int64_t axes;
    int64_t points; /**< That they were made from, or -1. */
    int64_t extent[TS_MAX_SPARSE_AXES];
} ts_voxels_info;

#define TS_VOXELS_INFO_INIT TS_STRUCT_INIT_(ts_voxels_info)

/** Gives the voxels' number and extent. *out must start as TS_VOXELS_INFO_INIT. */
TS_API ts_status ts_voxels_describe(const ts_voxels *voxels, ts_voxels_info *out);

/** Writes the coordinates of any voxels, [voxels, 1 + axes], as int32 or int64. */
TS_API ts_status ts_voxels_coordinates(ts_context *context, const ts_voxels *voxels,
                                       const ts_tensor *coordinates);

/** For voxels made from points: writes each point's voxel's row, [points], as int32 or int64. */
TS_API ts_status ts_voxels_point_map(ts_context *context, const ts_voxels *voxels,
                                     const ts_tensor *rows);

/** How a voxel gets its features from those of its points. */
typedef enum ts_voxel_reduction {
    TS_VOXEL_MEAN = 0,
    TS_VOXEL_FIRST = 1 /**< The point with the lowest row. */
} ts_voxel_reduction;

/** For voxels made from points: turns [points, channels] into [voxels, channels]. */
TS_API ts_status ts_voxels_reduce(ts_context *context, const ts_voxels *voxels,
                                  ts_voxel_reduction reduction, const ts_tensor *point_features,
                                  const ts_tensor *voxel_features);

/** Offsets are numbered in row-major order, and k is an offset's place along one axis. */
typedef enum ts_pairs_kind {
    /** The outputs are the inputs; in = out + (k - kernel / 2) * dilation. */
    TS_PAIRS_SUBMANIFOLD = 0,
    /** in = out * stride - padding + k * dilation. An output exists wherever an input reaches. */
    TS_PAIRS_STRIDED = 1,
    /** out = in * stride - padding + k * dilation, likewise. */
    TS_PAIRS_TRANSPOSED = 2
} ts_pairs_kind;

/** A kernel's geometry. In each array, entries past the last axis are ignored. */
typedef struct ts_pairs_options {
    uint64_t struct_size;
    int64_t kind;                         /**< A ts_pairs_kind. */
    int64_t kernel[TS_MAX_SPARSE_AXES];   /**< 0: 1. */
    int64_t stride[TS_MAX_SPARSE_AXES];   /**< 0: 1. Not for submanifold pairs. */
    int64_t padding[TS_MAX_SPARSE_AXES];  /**< Not for submanifold pairs. */
    int64_t dilation[TS_MAX_SPARSE_AXES]; /**< 0: 1. */
    /** Not for submanifold pairs. 0: that of a dense convolution, if the input has an extent. */
    int64_t output_extent[TS_MAX_SPARSE_AXES];
    /** Non-zero leaves out the way back, which input gradients and ts_pairs_invert() need. That
     *  halves the search, except in odd submanifold kernels, which are their own way back. */
    int64_t forward_only;
    /** For a context that only plans, and so sees no coordinates. 0: as many outputs as inputs, and
     *  up to nine pairs for each. */
    int64_t planned_outputs, planned_pairs;
} ts_pairs_options;

#define TS_PAIRS_OPTIONS_INIT TS_STRUCT_INIT_(ts_pairs_options)

/** Finds the rows that a kernel joins. Strided and transposed outputs are in ascending order of
 *  batch and axes.
 *  Ownership: release *out with ts_pairs_destroy(). */
TS_API ts_status ts_pairs_create(ts_context *context, const ts_pairs_options *options,
                                 const ts_voxels *inputs, ts_pairs **out);

/** The pairs of the inverse convolution: the sides are swapped, the offsets keep their numbers, and
 *  the outputs are the inputs of `pairs` in their order. It shares their memory. */
TS_API ts_status ts_pairs_invert(const ts_pairs *pairs, ts_pairs **out);

/** Lets go of the pairs. Accepts NULL. */
TS_API void ts_pairs_destroy(ts_pairs *pairs);

/** The voxels of the outputs, for the layers that follow. Release *out with ts_voxels_destroy(). */
TS_API ts_status ts_pairs_outputs(const ts_pairs *pairs, ts_voxels **out);

/** What ts_pairs_describe() gives. */
typedef struct ts_pairs_info {
    uint64_t struct_size;
    int64_t inputs, outputs;
    int64_t offsets;
    int64_t pairs; /**< Those of the centre offset included. */
    int64_t bytes; /**< That they hold, beside their voxels. */
} ts_pairs_info;

#define TS_PAIRS_INFO_INIT TS_STRUCT_INIT_(ts_pairs_info)

/** Gives the pairs' counts and their memory. *out must start as TS_PAIRS_INFO_INIT. */
TS_API ts_status ts_pairs_describe(const ts_pairs *pairs, ts_pairs_info *out);

/** Writes spconv's layout, as int32 or int64. `lists` is [2, offsets, inputs]: input rows and then
 *  output rows, each list packed to the front and padded with -1. `counts` is [offsets], all
 *  filled. Either may be NULL. The order in a list depends on neither the budget nor the device. */
TS_API ts_status ts_pairs_export(ts_context *context, const ts_pairs *pairs, const ts_tensor *lists,
                                 const ts_tensor *counts);

/** Gives a ts_graph_input() pairs in place of a tensor, or with NULL takes them away. The graph and
 *  its tapes keep them alive.
 *
 *  Where the inputs of one layer's pairs are the ts_voxels that are the outputs of the layer
 *  before, features stay in a spatial order of the library's own between the two: through
 *  activations, sums, products, linear layers, batch and layer normalisation, and concatenation of
 *  channels. The caller, and every other layer, sees them in the order of their voxels. */
TS_API ts_status ts_graph_bind_pairs(ts_graph *graph, ts_value value, const ts_pairs *pairs);

/** Convolves [inputs, Cin] to [outputs, Cout]. `weight` is [Cout, Cin, kernel...] for every kind of
 *  pairs; with channels last, that is the memory of spconv 2's weights. `bias` is [Cout] or
 *  TS_VALUE_NONE. */
TS_API ts_value ts_graph_sparse_conv(ts_graph *graph, ts_value input, ts_value pairs,
                                     ts_value weight, ts_value bias);

/** The largest of the inputs that each output has, or zero. A tie goes to the first offset. */
TS_API ts_value ts_graph_sparse_max_pool(ts_graph *graph, ts_value input, ts_value pairs);

/** The mean of the inputs that each output has, or zero. */
TS_API ts_value ts_graph_sparse_average_pool(ts_graph *graph, ts_value input, ts_value pairs);

#ifdef __cplusplus
}
#endif

#endif
