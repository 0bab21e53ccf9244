/* Tells steady growth from noise, jumps and warm-up, in one figure that is read at every step.
 *
 * It keeps the floor, the least reading, of each of the latest blocks of steps, at block lengths
 * that double. Short blocks see a fast leak soon, and long ones see a leak that is slower than the
 * noise or comes once an epoch. */
#ifndef TS_MEM_TREND_H
#define TS_MEM_TREND_H

#include <stdint.h>

/* Independent readings are in rising order once in 12!, or 5e8, steps. */
#define TS_TREND_BLOCKS 12
#define TS_TREND_SCALES 20

typedef struct ts_trend_scale {
    int64_t floors[TS_TREND_BLOCKS]; /* oldest first */
    int64_t open_floor;              /* of the block that is not complete */
} ts_trend_scale;

/* Starts zeroed. */
typedef struct ts_trend {
    int64_t steps;
    ts_trend_scale scales[TS_TREND_SCALES];
} ts_trend;

/* What counts as growth. It stays the same for the life of a trend. */
typedef struct ts_trend_rule {
    int64_t steps; /* positive, and under 2^31 */
    int64_t bytes;
} ts_trend_rule;

typedef struct ts_growth {
    int64_t bytes, steps; /* zero for none */
} ts_growth;

/* `bytes` is not negative. Returns the growth of the blocks that end with this step. */
ts_growth ts_trend_add(ts_trend *trend, ts_trend_rule rule, int64_t bytes);

#endif
