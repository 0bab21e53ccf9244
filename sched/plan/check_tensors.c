#include "core/alloc.h"
#include "core/integer.h"
#include "plan/check_parts.h"

typedef struct tensor_state {
    int64_t unwritten; /* elements, before the current phase */
    bool read_only;
    int32_t read_in, written_in; /* a phase + 1 */
} tensor_state;

/* A write in the current phase. */
typedef struct store {
    ts_ref ref;
    bool adds;
    int device, lane;
} store;

typedef struct checker {
    const ts_plan *plan;
    tensor_state *tensors; /* by block */
    TS_ARRAY(store) writes;
} checker;

/* Only additions may meet, and only in one lane of one device, where their order is fixed. */
static ts_status add_write(checker *c, int64_t step, store next)
{
    ts_box box = ts_plan_box(c->plan, next.ref.box);
    for (int64_t i = 0; i < c->writes.count; i++) {
        const store *old = &c->writes.at[i];
        if (old->ref.block != next.ref.block ||
            (old->adds && next.adds && old->device == next.device && old->lane == next.lane))
            continue;
        ts_box other = ts_plan_box(c->plan, old->ref.box);
        if (ts_box_overlaps(&box, &other))
            return ts_check_fail(step, "writes elements that another step of its phase writes");
    }
    TS_TRY(ts_reserve(&c->writes.at, &c->writes.capacity, c->writes.count + 1, sizeof next));
    c->writes.at[c->writes.count++] = next;
    return TS_OK;
}

static ts_status check_step(checker *c, const ts_strand *strand, int64_t index)
{
    const ts_step *step = &c->plan->steps.at[index];
    for (int i = 0; i < step->ref_count; i++) {
        ts_ref ref = c->plan->refs.at[step->first_ref + i];
        if (ref.block < 0 || ts_block_is_slot(&c->plan->blocks.at[ref.block]))
            continue;
        tensor_state *tensor = &c->tensors[ref.block];
        bool writes = ts_step_writes(step, i);
        *(writes ? &tensor->written_in : &tensor->read_in) = strand->phase + 1;
        if (tensor->written_in == tensor->read_in)
            return ts_check_fail(index, "shares a phase between readers and writers of a tensor");
        if (ts_step_reads(step, i) && tensor->unwritten > 0)
            return ts_check_fail(index, "reads a tensor that is only partly written");
        if (writes && tensor->read_only)
            return ts_check_fail(index, "writes to one of the caller's inputs");
        if (writes)
            TS_TRY(add_write(c, index,
                             (store){ ref, ts_step_reads(step, i), strand->device, step->lane }));
    }
    return TS_OK;
}

static void end_phase(checker *c)
{
    for (const store *w = c->writes.at; w < c->writes.at + c->writes.count; w++) {
        ts_box box = ts_plan_box(c->plan, w->ref.box);
        int64_t *unwritten = &c->tensors[w->ref.block].unwritten;
        *unwritten -= ts_min(ts_box_volume(&box), *unwritten);
    }
    c->writes.count = 0;
}

static ts_status check_phases(checker *c, const ts_request *request)
{
    const ts_plan *plan = c->plan;
    for (int64_t i = 0; i < plan->blocks.count; i++) {
        const ts_block *block = &plan->blocks.at[i];
        ts_box box = ts_plan_box(plan, block->box);
        bool given =
            block->space == TS_SPACE_OPERAND && !request->operands[block->offset].is_result;
        c->tensors[i] = (tensor_state){ given ? 0 : ts_box_volume(&box), .read_only = given };
    }

    for (int64_t s = 0; s < plan->strands.count; s++) {
        const ts_strand *strand = &plan->strands.at[s];
        for (int64_t i = 0; i < strand->step_count; i++)
            TS_TRY(check_step(c, strand, strand->first_step + i));
        if (s + 1 == plan->strands.count || strand[1].phase != strand->phase)
            end_phase(c);
    }

    for (int64_t i = 0; i < plan->blocks.count; i++)
        if (plan->blocks.at[i].space == TS_SPACE_OPERAND && c->tensors[i].unwritten > 0)
            return ts_fail(TS_ERR_INTERNAL, "faulty plan: part of operand %d is never written",
                           (int)plan->blocks.at[i].offset);
    return TS_OK;
}

ts_status ts_check_tensors(const ts_plan *plan, const ts_request *request)
{
    checker c = { plan, .tensors = ts_calloc((size_t)plan->blocks.count, sizeof *c.tensors) };
    ts_status status = c.tensors ? check_phases(&c, request) : TS_ERR_MEMORY;
    ts_free(c.tensors);
    ts_free(c.writes.at);
    return status;
}
