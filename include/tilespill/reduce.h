/** @file
 *  Sums and means. */
#ifndef TILESPILL_REDUCE_H
#define TILESPILL_REDUCE_H

#include <tilespill/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Sums over `count` axes, or with a count of zero over all. They stay with a size of one if
 *  `keep_axes` is non-zero. The sum of no elements is zero. */
TS_API ts_value ts_graph_sum(ts_graph *graph, ts_value input, const int32_t *axes, int32_t count,
                             int32_t keep_axes);

/** The mean, with the arguments of ts_graph_sum(). That of no elements is NaN. */
TS_API ts_value ts_graph_mean(ts_graph *graph, ts_value input, const int32_t *axes, int32_t count,
                              int32_t keep_axes);

#ifdef __cplusplus
}
#endif

#endif
