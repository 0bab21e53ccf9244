/* Turning a request into a plan. Nothing here touches a device or starts a thread. */
#ifndef TS_PLAN_PLANNER_H
#define TS_PLAN_PLANNER_H

#include "plan/plan.h"
#include "plan/request.h"

/* Where the budget is too small, fails with TS_ERR_MEMORY and names the one that would do. */
ts_status ts_plan_create(const ts_request *request, const ts_machine *machine, ts_plan **out);

#endif
