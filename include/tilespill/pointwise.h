/** @file
 *  Operations on each element by itself. Activations pass NaN on. */
#ifndef TILESPILL_POINTWISE_H
#define TILESPILL_POINTWISE_H

#include <tilespill/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

TS_API ts_value ts_graph_relu(ts_graph *graph, ts_value input);
TS_API ts_value ts_graph_leaky_relu(ts_graph *graph, ts_value input, double negative_slope);
/** Either bound may be infinite, and low <= high. The gradient passes where low <= input <= high.
 */
TS_API ts_value ts_graph_clamp(ts_graph *graph, ts_value input, double low, double high);
TS_API ts_value ts_graph_sigmoid(ts_graph *graph, ts_value input);
TS_API ts_value ts_graph_silu(ts_graph *graph, ts_value input);
/** With the error function, or with a non-zero `approximate` with tanh. */
TS_API ts_value ts_graph_gelu(ts_graph *graph, ts_value input, int32_t approximate);

/** These two broadcast as NumPy does. */
TS_API ts_value ts_graph_add(ts_graph *graph, ts_value first, ts_value second);
TS_API ts_value ts_graph_multiply(ts_graph *graph, ts_value first, ts_value second);

/** In training, zeroes each element with this probability and scales the rest up. The mask follows
 *  the pass's seed, the value and the element's position, and never the tiles or the device. */
TS_API ts_value ts_graph_dropout(ts_graph *graph, ts_value input, double probability);

#ifdef __cplusplus
}
#endif

#endif
