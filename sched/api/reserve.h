/* Getting the memory that a plan needs, and letting go of what would then pass a budget. */
#ifndef TS_API_RESERVE_H
#define TS_API_RESERVE_H

#include "api/binding.h"

/* Sets the job's arenas and its store. */
ts_status ts_reserve_for_plan(const ts_binding *binding, const ts_plan *plan, ts_job *job);

#endif
