/* The cost model. Its times rank the ways to run a stage, and are not forecasts. */
#ifndef TS_PLAN_COST_H
#define TS_PLAN_COST_H

#include "plan/tiling.h"

/* A cloud volume or a cluster's scratch space. A local flash disk is faster, but wears out. */
#define TS_DISK_BYTES_PER_S 250e6

/* This does not depend on the budget, so neither does the search's way down to its smallest tile.
 */
double ts_cost_seconds(const ts_stage_problem *problem, const ts_tiling *tiling);

/* What the search minimises: the time, and a little for the memory. */
double ts_cost_rank(double seconds, int64_t arena_bytes, int64_t budget_bytes);

typedef struct ts_tile_load {
    double summed_bytes;          /* added to sums on the device */
    double bytes[TS_MAX_BUFFERS]; /* of each buffer */
    bool is_direct;               /* no data passes through the arena, so a cache gains nothing */
} ts_tile_load;

/* The launches of one tile, whose arithmetic is scaled by `share`. */
double ts_cost_tile_seconds(const ts_program *program, const ts_device_traits *traits,
                            const ts_box *regions, const ts_tile_load *load, double share);

/* A stage's time, from the totals of its computing and its travelling. */
double ts_cost_overlap(const ts_device_traits *traits, double compute_seconds,
                       double travel_seconds, int64_t tiles);

/* A stage that takes one device less than this is not worth sharing with the rank's others. */
double ts_cost_waking_seconds(const ts_machine *machine);

#endif
