/* A plan bound to memory: all that its steps need to run. */
#ifndef TS_RUN_JOB_H
#define TS_RUN_JOB_H

#include <stdatomic.h>

#include "comm/wire.h"
#include "plan/plan.h"
#include "run/trace.h"

typedef struct ts_job {
    const ts_plan *plan;
    const ts_tensor *operands;
    int devices[TS_MAX_DEVICES]; /* the runner's device for each of the plan's */
    char *arenas[TS_MAX_DEVICES], *staging[TS_MAX_DEVICES]; /* by the plan's device */
    ts_wire *wires[TS_MAX_DEVICES];                         /* likewise, if the plan uses them */
    bool wire_is_own; /* its members are then the runner's devices, and not the plan's */
    ts_team *team;    /* that runs it together, and is listening; or NULL */
    ts_store *store;
    uint64_t seed;
    const uint64_t *dropout_seeds; /* may be NULL */
    ts_trace *trace;               /* may be NULL */
    ts_progress_fn progress;       /* may be NULL */
    void *user;
    bool times_devices;
    bool is_simulated; /* it has no memory and no team, and its devices only keep diaries */

    /* These start at zero. */
    _Atomic int64_t tiles_done;
    _Atomic bool stopping; /* set by the first failure, or to cancel */
    _Atomic bool was_told; /* it stops because another rank has failed */
    int64_t next_letter;   /* the step after the latest that has gone to the team */
    double busy_seconds[TS_MAX_DEVICES], work_done[TS_MAX_DEVICES]; /* with `times_devices` */
} ts_job;

/* These are only for the calling thread, and may set `stopping`. The first passes a failure to or
 * from the other ranks. The second calls the progress callback, and then the first. */
void ts_job_mind_ranks(ts_job *job);
void ts_job_report_progress(ts_job *job);

#endif
