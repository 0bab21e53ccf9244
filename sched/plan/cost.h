/* The cost model. Its times rank the ways to run a stage, and are not forecasts. */
#ifndef TS_PLAN_COST_H
#define TS_PLAN_COST_H

#include "plan/tiling.h"

/* This does not depend on the budget, so neither does the search's way down to its smallest tile.
 */
double ts_cost_seconds(const ts_stage_problem *problem, const ts_tiling *tiling);

/* What the search minimises: the time, and a little for the memory. */
double ts_cost_rank(double seconds, int64_t arena_bytes, int64_t budget_bytes);

#endif
