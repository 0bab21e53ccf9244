#include "mem/trend.h"

#include <stdbool.h>
#include <string.h>

#include "core/integer.h"

#define RISES (TS_TREND_BLOCKS - 1)
#define HALF (RISES / 2)

static bool rises_steadily(const int64_t floors[TS_TREND_BLOCKS], int64_t least_bytes)
{
    /* Most rises must carry their share, so that one jump and a little drift are not growth. */
    int large = 0;
    for (int i = 0; i < RISES; i++) {
        int64_t rise = floors[i + 1] - floors[i];
        if (rise <= 0)
            return false;
        large += ts_saturating_mul(rise, RISES) >= least_bytes;
    }
    /* A cache that is filling slows down, and a leak does not. */
    int64_t early = floors[HALF] - floors[0];
    int64_t late = floors[RISES] - floors[RISES - HALF];
    return large > HALF && late >= early - early / 3 && floors[RISES] - floors[0] >= least_bytes;
}

ts_growth ts_trend_add(ts_trend *trend, ts_trend_rule rule, int64_t bytes)
{
    ts_growth growth = { 0 };
    int64_t step = trend->steps++;
    int64_t length = ts_ceil_div(rule.steps, TS_TREND_BLOCKS);
    for (int i = 0; i < TS_TREND_SCALES; i++, length *= 2) {
        ts_trend_scale *scale = &trend->scales[i];
        scale->open_floor = step % length == 0 ? bytes : ts_min(scale->open_floor, bytes);
        if (trend->steps % length != 0)
            continue;
        memmove(scale->floors, scale->floors + 1, RISES * sizeof *scale->floors);
        scale->floors[RISES] = scale->open_floor;
        if (trend->steps >= TS_TREND_BLOCKS * length && rises_steadily(scale->floors, rule.bytes))
            growth = (ts_growth){ scale->floors[RISES] - scale->floors[0], RISES * length };
    }
    return growth;
}
