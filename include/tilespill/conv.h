/** @file
 *  Convolution in one to three dimensions, with PyTorch's shapes.
 *
 *  The input is [N, Cin, space...] and the bias [Cout]. The weight is [Cout, Cin / groups,
 *  kernel...], or [Cin, Cout / groups, kernel...] when transposed. Sums are taken in float32.
 *
 *  Calls return when their results are complete. Tensors on a GPU are read after the work that
 *  is queued on the caller's stream there. After a failure other than TS_ERR_ARGUMENT the results
 *  hold unspecified values; the inputs are never written. */
#ifndef TILESPILL_CONV_H
#define TILESPILL_CONV_H

#include <tilespill/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Entry i of each array belongs to tensor axis 2 + i; entries past the last axis are ignored. */
typedef struct ts_conv_options {
    uint64_t struct_size;
    int64_t stride[TS_MAX_SPATIAL_AXES];         /**< 0: 1. */
    int64_t dilation[TS_MAX_SPATIAL_AXES];       /**< 0: 1. */
    int64_t padding_before[TS_MAX_SPATIAL_AXES]; /**< Zeros added; transposed, outputs cut. */
    int64_t padding_after[TS_MAX_SPATIAL_AXES];
    int64_t output_padding[TS_MAX_SPATIAL_AXES]; /**< Transposed only: outputs added at the end. */
    int64_t groups;                              /**< 0: 1. */
    int64_t transposed;
} ts_conv_options;

#define TS_CONV_OPTIONS_INIT TS_STRUCT_INIT_(ts_conv_options)

/** Writes the output's shape: as many entries as the input has axes. NULL options mean defaults. */
TS_API ts_status ts_conv_output_shape(const ts_conv_options *options, const ts_tensor *input,
                                      const ts_tensor *weight, int64_t *out_shape);

/** Convolves `input` with `weight`, and overwrites `output`. `bias` may be NULL. */
TS_API ts_status ts_conv_forward(ts_context *context, const ts_conv_options *options,
                                 const ts_tensor *input, const ts_tensor *weight,
                                 const ts_tensor *bias, const ts_tensor *output);

/** From the gradient of the output, overwrites each of the three others that is not NULL. */
TS_API ts_status ts_conv_backward(ts_context *context, const ts_conv_options *options,
                                  const ts_tensor *input, const ts_tensor *weight,
                                  const ts_tensor *output_gradient, const ts_tensor *input_gradient,
                                  const ts_tensor *weight_gradient, const ts_tensor *bias_gradient);

/** Adds a convolution to a graph. `bias` may be TS_VALUE_NONE. */
TS_API ts_value ts_graph_conv(ts_graph *graph, ts_value input, ts_value weight, ts_value bias,
                              const ts_conv_options *options);

#ifdef __cplusplus
}
#endif

#endif
