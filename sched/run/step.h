/* Doing one step's work, without regard to its order. */
#ifndef TS_RUN_STEP_H
#define TS_RUN_STEP_H

#include "run/job.h"

/* `device` is entered. The work is queued, unless the step is in the host lane.  `number` is the
 * device's in the plan. */
ts_status ts_step_run(const ts_job *job, int number, ts_device *device, const ts_step *step);

/* Asks the disk for what these steps will read, as far as it has room. Returns the first step that
 * it has not asked for. */
int32_t ts_step_prefetch(const ts_job *job, int32_t first, int32_t end);

/* Of a launch. */
ts_tile ts_step_tile(const ts_plan *plan, const ts_step *step);

/* 0 for a ref that has no block. */
int64_t ts_step_ref_bytes(const ts_plan *plan, ts_ref ref);

/* The step's name and size for the trace. */
ts_trace_span ts_step_describe(const ts_plan *plan, const ts_step *step);

#endif
