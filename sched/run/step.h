/* Doing one step's work, without regard to its order. */
#ifndef TS_RUN_STEP_H
#define TS_RUN_STEP_H

#include "run/job.h"

/* `device` is entered. The work is queued, unless the step is in the host lane. */
ts_status ts_step_run(const ts_job *job, ts_device *device, const ts_step *step);

/* The step's name and size for the trace. */
ts_trace_span ts_step_describe(const ts_plan *plan, const ts_step *step);

#endif
