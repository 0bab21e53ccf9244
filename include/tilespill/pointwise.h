/** @file
 *  Operations on each element by itself. Activations pass NaN on. */
#ifndef TILESPILL_POINTWISE_H
#define TILESPILL_POINTWISE_H

#include <tilespill/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The larger of the input and zero. */
TS_API ts_value ts_graph_relu(ts_graph *graph, ts_value input);

/** The input where it is positive, and `negative_slope` times the input elsewhere. */
TS_API ts_value ts_graph_leaky_relu(ts_graph *graph, ts_value input, double negative_slope);

/** Holds the input between two bounds. Either may be infinite, and low <= high. The gradient passes
 *  where low <= input <= high. */
TS_API ts_value ts_graph_clamp(ts_graph *graph, ts_value input, double low, double high);
/** A clamp whose gradient passes only where low < input < high. With 0 and 6 it is ReLU6. */
TS_API ts_value ts_graph_hardtanh(ts_graph *graph, ts_value input, double low, double high);

/** The logistic function, 1 / (1 + exp(-input)). */
TS_API ts_value ts_graph_sigmoid(ts_graph *graph, ts_value input);

/** The hyperbolic tangent. */
TS_API ts_value ts_graph_tanh(ts_graph *graph, ts_value input);

/** The input times its sigmoid. */
TS_API ts_value ts_graph_silu(ts_graph *graph, ts_value input);

/** GELU, with the error function; or with tanh if `approximate` is non-zero. */
TS_API ts_value ts_graph_gelu(ts_graph *graph, ts_value input, int32_t approximate);

/** The same values, through which no gradient passes. */
TS_API ts_value ts_graph_detach(ts_graph *graph, ts_value input);

/** The sum of two values, which broadcast as in NumPy. */
TS_API ts_value ts_graph_add(ts_graph *graph, ts_value first, ts_value second);

/** The product of two values, which broadcast as in NumPy. */
TS_API ts_value ts_graph_multiply(ts_graph *graph, ts_value first, ts_value second);

/** In training, zeroes each element with this probability and scales the rest up. The mask follows
 *  the element's position, and the pass's seed with the value, or else the layer's entry of
 *  `dropout_seeds`. It never follows the tiles or the device. */
TS_API ts_value ts_graph_dropout(ts_graph *graph, ts_value input, double probability);

#ifdef __cplusplus
}
#endif

#endif
