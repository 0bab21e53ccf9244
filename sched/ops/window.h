/* One axis of a sliding window. Shape inference has ruled out overflow. */
#ifndef TS_OPS_WINDOW_H
#define TS_OPS_WINDOW_H

#include "core/integer.h"
#include "core/region.h"

typedef struct ts_window {
    int64_t size, stride, dilation, pad;
} ts_window;

/* The distance from a window's first tap to just past its last. */
static inline int64_t ts_window_extent(ts_window w)
{
    return (w.size - 1) * w.dilation + 1;
}

/* The positions under the windows at `places`, padding included. */
static inline ts_span ts_window_reach(ts_window w, ts_span places)
{
    return (ts_span){ places.begin * w.stride - w.pad,
                      (places.end - 1) * w.stride - w.pad + ts_window_extent(w) };
}

/* The same inside an image of `extent`. */
static inline ts_span ts_window_needs(ts_window w, ts_span places, int64_t extent)
{
    if (ts_span_size(places) == 0)
        return (ts_span){ 0, 0 };
    ts_span reach = ts_window_reach(w, places);
    return (ts_span){ ts_clamp(reach.begin, 0, extent), ts_clamp(reach.end, 0, extent) };
}

/* The places, out of `count`, whose windows lie over any of `positions`. */
static inline ts_span ts_window_places(ts_window w, ts_span positions, int64_t count)
{
    if (ts_span_size(positions) == 0)
        return (ts_span){ 0, 0 };
    int64_t first = ts_ceil_div(positions.begin + w.pad - ts_window_extent(w) + 1, w.stride);
    int64_t last = ts_floor_div(positions.end - 1 + w.pad, w.stride);
    first = ts_clamp(first, 0, count);
    return (ts_span){ first, ts_clamp(last + 1, first, count) };
}

#endif
