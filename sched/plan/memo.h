/* Remembering the grids that searches find. A network repeats its blocks, and its backward stages
 * are tiled once to see that they fit and again when they are planned. */
#ifndef TS_PLAN_MEMO_H
#define TS_PLAN_MEMO_H

#include "plan/tiling.h"

/* As ts_search_tiling(). */
ts_status ts_memo_tiling(const ts_stage_problem *problem, ts_tiling *out);

#endif
