/** @file
 *  Normalisation, with statistics over the whole tensor however it is tiled.
 *
 *  `weight` and `bias` may each be TS_VALUE_NONE. NULL options mean defaults. */
#ifndef TILESPILL_NORM_H
#define TILESPILL_NORM_H

#include <tilespill/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The settings of all four kinds. */
typedef struct ts_norm_options {
    uint64_t struct_size;
    double epsilon;  /**< 0: 1e-5. */
    double momentum; /**< Batch only: the share of the batch in the running statistics. 0: 0.1. */
    int64_t frozen;  /**< Batch only: non-zero uses the running statistics in training too. */
    /** Batch only: non-zero takes the statistics over the samples of all data-parallel ranks. */
    int64_t synchronised;
} ts_norm_options;

#define TS_NORM_OPTIONS_INIT TS_STRUCT_INIT_(ts_norm_options)

/** Normalises each channel of [N, C, space...] over the batch, with four vectors of C. The running
 *  statistics are inputs of the graph and get no gradient. A training pass that succeeds updates
 *  their memory once, with the unbiased variance. Without them, the batch's are always used. */
TS_API ts_value ts_graph_batch_norm(ts_graph *graph, ts_value input, ts_value weight, ts_value bias,
                                    ts_value running_mean, ts_value running_variance,
                                    const ts_norm_options *options);

/** Normalises each group of channels of each sample of [N, C, space...], with two vectors of C. */
TS_API ts_value ts_graph_group_norm(ts_graph *graph, ts_value input, ts_value weight, ts_value bias,
                                    int64_t groups, const ts_norm_options *options);

/** Normalises each channel of each sample of [N, C, space...], with two vectors of C. */
TS_API ts_value ts_graph_instance_norm(ts_graph *graph, ts_value input, ts_value weight,
                                       ts_value bias, const ts_norm_options *options);

/** Normalises over the last `axes` axes, whose shape the weight and the bias have. */
TS_API ts_value ts_graph_layer_norm(ts_graph *graph, ts_value input, ts_value weight, ts_value bias,
                                    int32_t axes, const ts_norm_options *options);

#ifdef __cplusplus
}
#endif

#endif
