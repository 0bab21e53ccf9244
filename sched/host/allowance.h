/* Host memory as the tightest of several limits leaves it. */
#ifndef TS_HOST_ALLOWANCE_H
#define TS_HOST_ALLOWANCE_H

#include "core/integer.h"

typedef struct ts_allowance {
    int64_t free_bytes, total_bytes;
} ts_allowance;

/* Applies one more limit, of which `used_bytes` are taken. Neither number is negative. */
static inline void ts_allowance_lower(ts_allowance *allowance, int64_t limit_bytes,
                                      int64_t used_bytes)
{
    allowance->total_bytes = ts_min(allowance->total_bytes, limit_bytes);
    allowance->free_bytes = ts_clamp(limit_bytes - used_bytes, 0, allowance->free_bytes);
}

#endif
