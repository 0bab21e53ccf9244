/* Channels that come in groups of equal size. */
#ifndef TS_OPS_GROUPS_H
#define TS_OPS_GROUPS_H

#include "core/integer.h"
#include "core/region.h"

/* The groups of `size` that hold any of `channels`, as channels of a tensor with `other_size` in
 * each group. */
static inline ts_span ts_group_channels(ts_span channels, int64_t size, int64_t other_size)
{
    if (ts_span_size(channels) == 0)
        return (ts_span){ 0, 0 };
    return (ts_span){ channels.begin / size * other_size,
                      ts_ceil_div(channels.end, size) * other_size };
}

#endif
