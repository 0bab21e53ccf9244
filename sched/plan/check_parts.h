/* The two halves of the plan checker that follow memory through the steps. */
#ifndef TS_PLAN_CHECK_PARTS_H
#define TS_PLAN_CHECK_PARTS_H

#include "plan/check.h"

/* For each lane, a step + 1. */
typedef struct ts_marks {
    int32_t at[TS_LANES];
} ts_marks;

/* Blocks in devices' arenas and pinned memory, through the waits of one strand. `out_done` is by
 * step of the plan, and gets what of its own strand must have ended when that has. */
ts_status ts_check_slots(const ts_plan *plan, const ts_machine *machine, const ts_strand *strand,
                         ts_marks *out_done);

/* Whole tensors, through the phases. */
ts_status ts_check_tensors(const ts_plan *plan, const ts_request *request, int devices,
                           const ts_marks *done);

static inline bool ts_block_is_slot(const ts_block *block)
{
    return block->space == TS_SPACE_ARENA || block->space == TS_SPACE_STAGING;
}

static inline bool ts_step_reads(const ts_step *step, int ref)
{
    return !ts_step_writes(step, ref) || ref == TS_REF_WHOLE_GRADIENT ||
           step->kind == TS_STEP_SUM || (step->kind == TS_STEP_COPY && step->mode == TS_COPY_ADD);
}

static inline ts_status ts_check_fail(int64_t step, const char *fault)
{
    return ts_fail(TS_ERR_INTERNAL, "faulty plan: step %lld %s", (long long)step, fault);
}

#endif
