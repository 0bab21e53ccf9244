/* Finding the memory of a plan's blocks. */
#ifndef TS_RUN_PLACE_H
#define TS_RUN_PLACE_H

#include "run/job.h"

/* Part of a block: in memory, or in the spill file. */
typedef struct ts_place {
    bool on_disk;
    union {
        ts_view view;
        ts_spill_part part;
    };
} ts_place;

ts_place ts_place_of(const ts_job *job, int32_t block, const ts_box *box);

static inline ts_place ts_place_of_ref(const ts_job *job, ts_ref ref)
{
    ts_box box = ts_plan_box(job->plan, ref.box);
    return ts_place_of(job, ref.block, &box);
}

/* A copy that the calling thread makes. At most one side is on the disk; neither is on a GPU. */
ts_status ts_place_copy(const ts_job *job, ts_copy_mode mode, const ts_place *to,
                        const ts_place *from, int threads);

#endif
