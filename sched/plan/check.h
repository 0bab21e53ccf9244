/* Proving a plan safe without running it, and without trusting the planner's own bookkeeping:
 * the peak is inside the budget, no two live blocks overlap, every read follows its write, no slot
 * is reused before its readers are done, and each result is written whole, in a fixed order. */
#ifndef TS_PLAN_CHECK_H
#define TS_PLAN_CHECK_H

#include "plan/plan.h"
#include "plan/request.h"

/* TS_ERR_INTERNAL names the first fault. */
ts_status ts_plan_check(const ts_plan *plan, const ts_request *request, const ts_machine *machine);

#endif
