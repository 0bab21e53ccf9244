/* The two halves of the plan checker that follow memory through the steps. */
#ifndef TS_PLAN_CHECK_PARTS_H
#define TS_PLAN_CHECK_PARTS_H

#include "plan/check.h"

/* Blocks in devices' arenas and pinned memory, through the waits of one strand. */
ts_status ts_check_slots(const ts_plan *plan, const ts_strand *strand);

/* Whole tensors, through the phases. */
ts_status ts_check_tensors(const ts_plan *plan, const ts_request *request);

static inline bool ts_block_is_slot(const ts_block *block)
{
    return block->space == TS_SPACE_ARENA || block->space == TS_SPACE_STAGING;
}

static inline bool ts_step_reads(const ts_step *step, int ref)
{
    return !ts_step_writes(step, ref) || ref == TS_REF_WHOLE_GRADIENT ||
           (step->kind == TS_STEP_COPY && step->mode == TS_COPY_ADD);
}

static inline ts_status ts_check_fail(int64_t step, const char *fault)
{
    return ts_fail(TS_ERR_INTERNAL, "faulty plan: step %lld %s", (long long)step, fault);
}

#endif
