/* The messages for budgets that no plan fits. Both give TS_ERR_MEMORY, and end on a budget that
 * does. */
#ifndef TS_PLAN_REFUSAL_H
#define TS_PLAN_REFUSAL_H

#include "plan/walk.h"

/* Tiles had one of `shares` equal parts of what `shelf_bytes` left. */
ts_status ts_refuse_on_device(const ts_machine *machine, const ts_walk_result *walked, int shares,
                              int64_t shelf_bytes);

/* `step_bytes` is what the plan needs with the other pass of its step. */
ts_status ts_refuse_on_host(const ts_machine *machine, const ts_plan *plan, int64_t step_bytes);

#endif
