/** @file
 *  The linear layer. */
#ifndef TILESPILL_LINEAR_H
#define TILESPILL_LINEAR_H

#include <tilespill/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/** [..., in] to [..., out], with a weight of [out, in] and a bias of [out] or TS_VALUE_NONE. */
TS_API ts_value ts_graph_linear(ts_graph *graph, ts_value input, ts_value weight, ts_value bias);

#ifdef __cplusplus
}
#endif

#endif
