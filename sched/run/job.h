/* A plan bound to memory: all that its steps need to run. */
#ifndef TS_RUN_JOB_H
#define TS_RUN_JOB_H

#include <stdatomic.h>

#include "plan/plan.h"
#include "run/trace.h"

typedef struct ts_job {
    const ts_plan *plan;
    const ts_tensor *operands;
    int devices[TS_MAX_DEVICES]; /* the runner's device for each of the plan's */
    char *arenas[TS_MAX_DEVICES], *staging[TS_MAX_DEVICES]; /* by the plan's device */
    ts_store *store;
    uint64_t seed;
    ts_trace *trace;         /* may be NULL */
    ts_progress_fn progress; /* may be NULL */
    void *user;

    /* These start at zero. */
    _Atomic int64_t tiles_done;
    _Atomic bool stopping; /* set by the first failure, or to cancel */
} ts_job;

/* Calls the progress callback, and sets `stopping` if it asks. Only for the calling thread. */
static inline void ts_job_report_progress(ts_job *job)
{
    if (job->progress && !job->stopping &&
        job->progress(job->user, (uint64_t)job->tiles_done, (uint64_t)job->plan->tiles))
        job->stopping = true;
}

#endif
