#include "core/alloc.h"
#include "core/integer.h"
#include "plan/check_parts.h"

/* A block that holds part of an arena, or did until another was written over part of it. */
typedef struct tenant {
    int32_t block;
    int space;
    ts_span bytes;
    bool alive;
    int64_t unwritten; /* elements */
    ts_marks writes, uses;
} tenant;

typedef struct checker {
    const ts_plan *plan;
    const ts_strand *strand;
    ts_marks *done;
    bool overwrites;
    TS_ARRAY(tenant) tenants;
} checker;

static void merge(ts_marks *into, const ts_marks *from)
{
    for (int lane = 0; lane < TS_LANES; lane++)
        into->at[lane] = (int32_t)ts_max(into->at[lane], from->at[lane]);
}

static bool follows(const ts_marks *done, const ts_marks *earlier)
{
    for (int lane = 0; lane < TS_LANES; lane++)
        if (earlier->at[lane] > done->at[lane])
            return false;
    return true;
}

static tenant *find_alive(const checker *c, int32_t block)
{
    for (int64_t i = 0; i < c->tenants.count; i++)
        if (c->tenants.at[i].block == block && c->tenants.at[i].alive)
            return &c->tenants.at[i];
    return NULL;
}

static ts_status move_in(checker *c, int32_t step, const ts_marks *done, int32_t index)
{
    const ts_block *block = &c->plan->blocks.at[index];
    ts_span bytes = ts_plan_block_bytes(c->plan, block);
    for (int64_t i = c->tenants.count - 1; i >= 0; i--) {
        tenant *old = &c->tenants.at[i];
        if (old->space != block->space || old->bytes.end <= bytes.begin ||
            bytes.end <= old->bytes.begin)
            continue;
        if (!follows(done, &old->uses))
            return ts_check_fail(step, "reuses a slot without waiting for its last user");
        old->alive = false;
        if (bytes.begin <= old->bytes.begin && old->bytes.end <= bytes.end)
            *old = c->tenants.at[--c->tenants.count];
    }
    TS_TRY(ts_reserve(&c->tenants.at, &c->tenants.capacity, c->tenants.count + 1, sizeof(tenant)));
    ts_box box = ts_plan_box(c->plan, block->box);
    c->tenants.at[c->tenants.count++] = (tenant){ .block = index,
                                                  .space = block->space,
                                                  .bytes = bytes,
                                                  .alive = true,
                                                  .unwritten = ts_box_volume(&box) };
    return TS_OK;
}

static ts_status check_access(const checker *c, int32_t index, const ts_marks *done, int slot)
{
    const ts_step *step = &c->plan->steps.at[index];
    ts_ref ref = c->plan->refs.at[step->first_ref + slot];
    tenant *t = find_alive(c, ref.block);
    if (!t)
        return ts_check_fail(index, "uses a block that is unwritten, or overlaps a later one");
    if (ts_step_reads(step, slot) && t->unwritten > 0)
        return ts_check_fail(index, "reads a block that is only partly written");
    if (!follows(done, ts_step_writes(step, slot) ? &t->uses : &t->writes))
        return ts_check_fail(index, "does not wait for an earlier use of its block");

    t->uses.at[step->lane] = index + 1;
    if (ts_step_writes(step, slot)) {
        ts_box box = ts_plan_box(c->plan, ref.box);
        t->unwritten -= ts_min(ts_box_volume(&box), t->unwritten);
        t->writes.at[step->lane] = index + 1;
    }
    return TS_OK;
}

static bool is_slot(const ts_plan *plan, ts_ref ref)
{
    return ref.block >= 0 && ts_block_is_slot(&plan->blocks.at[ref.block]);
}

/* Whether a launch puts a result exactly where an operand is, and may. */
static bool is_overwritten(const checker *c, const ts_step *step, int read)
{
    const ts_plan *plan = c->plan;
    const ts_ref *refs = &plan->refs.at[step->first_ref];
    if (!c->overwrites || step->kind != TS_STEP_LAUNCH || read >= TS_SLOTS)
        return false;
    const ts_block *spent = &plan->blocks.at[refs[read].block];
    ts_box box = ts_plan_box(plan, spent->box);
    for (int written = 0; written < TS_SLOTS; written++) {
        if (!is_slot(plan, refs[written]) ||
            !ts_slot_may_overwrite(&plan->nodes.at[step->node], step->gradients, written, read))
            continue;
        const ts_block *made = &plan->blocks.at[refs[written].block];
        ts_box made_box = ts_plan_box(plan, made->box);
        if (made->space == spent->space && made->offset == spent->offset &&
            made->dtype == spent->dtype && ts_box_equal(&made_box, &box))
            return true;
    }
    return false;
}

static ts_status check_step(checker *c, int32_t index, ts_marks *lanes)
{
    const ts_plan *plan = c->plan;
    const ts_step *step = &plan->steps.at[index];
    ts_marks *done = &lanes[step->lane];
    merge(done, &lanes[TS_LANE_HOST]);
    for (int lane = 0; lane < TS_STREAMS; lane++) {
        int32_t awaited = step->after[lane];
        if (awaited < 0)
            continue;
        if (awaited < c->strand->first_step || awaited >= index ||
            plan->steps.at[awaited].lane != lane || !plan->steps.at[awaited].signals)
            return ts_check_fail(index, "waits for an event that has not been recorded");
        merge(done, &c->done[awaited]);
    }
    done->at[step->lane] = index + 1;
    c->done[index] = *done;

    const ts_ref *refs = &plan->refs.at[step->first_ref];
    for (int i = 0; i < step->ref_count; i++)
        if (is_slot(plan, refs[i]) && is_overwritten(c, step, i))
            TS_TRY(check_access(c, index, done, i));
    /* Results move in before the rest, so that one that overlaps an input is caught. */
    for (int i = 0; i < step->ref_count; i++)
        if (is_slot(plan, refs[i]) && ts_step_writes(step, i) && !find_alive(c, refs[i].block))
            TS_TRY(move_in(c, index, done, refs[i].block));
    for (int i = 0; i < step->ref_count; i++)
        if (is_slot(plan, refs[i]) && !is_overwritten(c, step, i))
            TS_TRY(check_access(c, index, done, i));
    return TS_OK;
}

ts_status ts_check_slots(const ts_plan *plan, const ts_machine *machine, const ts_strand *strand,
                         ts_marks *out_done)
{
    checker c = { plan, strand, .done = out_done, .overwrites = machine->traits.overwrites };
    ts_status status = TS_OK;
    ts_marks lanes[TS_LANES] = { 0 };
    for (int32_t i = 0; i < strand->step_count && status == TS_OK; i++)
        status = check_step(&c, strand->first_step + i, lanes);
    ts_free(c.tenants.at);
    return status;
}
