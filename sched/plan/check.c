/* The checks that look at one block or one step at a time. */
#include "core/alloc.h"
#include "core/integer.h"
#include "core/text.h"
#include "plan/check_parts.h"
#include "plan/crew.h"

static ts_status check_budgets(const ts_plan *plan, const ts_machine *machine)
{
    if (plan->device_count > machine->device_count)
        return ts_fail(TS_ERR_INTERNAL, "faulty plan: it uses %d devices", plan->device_count);
    for (int device = 0; device < plan->device_count; device++) {
        int64_t by_tag[TS_TAGS];
        int64_t bytes = ts_plan_needs(plan, TS_TIER_DEVICE, device, by_tag) +
                        plan->shelf_bytes[TS_SHELF_DEVICE];
        if (bytes > ts_machine_budget(machine, device))
            return ts_fail(TS_ERR_INTERNAL, "faulty plan: its peak of %s is over the budget",
                           ts_bytes_label(bytes).text);
    }
    return TS_OK;
}

static int64_t size_of_space(const ts_plan *plan, const ts_block *block)
{
    int64_t by_tag[TS_TAGS];
    if (block->space == TS_SPACE_HALOS)
        return plan->halos.count * (int64_t)sizeof(int64_t);
    if (!ts_block_is_slot(block) && block->space != TS_SPACE_PATCHES)
        return plan->shelf_bytes[block->space - TS_SPACE_SHELF];
    return ts_plan_needs(plan, block->space == TS_SPACE_STAGING ? TS_TIER_PINNED : TS_TIER_DEVICE,
                         block->device, by_tag);
}

static ts_status check_blocks(const ts_plan *plan)
{
    for (int64_t i = 0; i < plan->blocks.count; i++) {
        const ts_block *block = &plan->blocks.at[i];
        if (block->space == TS_SPACE_OPERAND)
            continue;
        ts_span bytes = ts_plan_block_bytes(plan, block);
        int64_t alignment = block->space == TS_SPACE_HALOS ? sizeof(int64_t) : TS_SLOT_ALIGNMENT;
        if (bytes.begin < 0 || bytes.begin % alignment || bytes.end > size_of_space(plan, block))
            return ts_fail(TS_ERR_INTERNAL, "faulty plan: block %lld is out of place",
                           (long long)i);
    }
    return TS_OK;
}

typedef struct checker {
    const ts_plan *plan;
    const ts_request *request;
    const ts_machine *machine;
} checker;

/* Whether the elements of a reference lie side by side, channels last. */
static bool is_dense(const checker *c, ts_ref ref)
{
    const ts_block *block = &c->plan->blocks.at[ref.block];
    ts_box frame = ts_plan_box(c->plan, block->box);
    ts_box box = ts_plan_box(c->plan, ref.box);
    ts_view whole = ts_tile_view(NULL, block->dtype, &frame);
    ts_view dense = ts_tile_view(NULL, block->dtype, &box);
    const int64_t *strides = block->space == TS_SPACE_OPERAND
                                 ? c->request->operands[block->offset].storage.strides
                                 : whole.strides;
    for (int axis = 0; axis < box.rank; axis++)
        if (dense.shape.size[axis] > 1 && strides[axis] != dense.strides[axis])
            return false;
    return true;
}

static bool is_reachable(const checker *c, const ts_step *step, const ts_block *block)
{
    if (step->kind == TS_STEP_TRANSFER)
        return ts_block_is_slot(block) || block->space == TS_SPACE_SHELF + TS_SHELF_HOST ||
               block->space == TS_SPACE_SHELF + TS_SHELF_DEVICE;
    if (block->space == TS_SPACE_DISK && step->kind == TS_STEP_LAUNCH)
        return false;
    return c->machine->traits.in_place ||
           ts_block_is_on_device(block) == (step->lane != TS_LANE_HOST);
}

/* Whether a launch only picks rows out of an operand, wherever they lie. */
static bool picks_rows(const ts_plan *plan, const ts_step *step, int slot)
{
    return step->kind == TS_STEP_LAUNCH && slot < TS_MAX_LISTED &&
           plan->nodes.at[step->node].op->listed & TS_INPUT(slot);
}

static ts_status check_gather(const ts_plan *plan, int64_t index, const ts_ref *refs)
{
    ts_box to = ts_plan_box(plan, refs[TS_REF_TO].box);
    ts_box from = ts_plan_box(plan, refs[TS_REF_FROM].box);
    ts_box list = ts_plan_box(plan, refs[TS_REF_LIST].box);
    from.span[0] = to.span[0];
    const ts_block *blocks = plan->blocks.at;
    const ts_block *filled = &blocks[refs[TS_REF_TO].block];
    if ((ts_block_is_slot(filled) && filled->tensor != blocks[refs[TS_REF_FROM].block].tensor) ||
        !ts_box_equal(&to, &from) || ts_box_volume(&list) != ts_span_size(to.span[0]) ||
        blocks[refs[TS_REF_LIST].block].dtype != TS_INT64)
        return ts_check_fail(index, "gathers rows that do not go with its list or its tile");
    return TS_OK;
}

static ts_status check_ref(const checker *c, int64_t index, int device, int slot)
{
    const ts_step *step = &c->plan->steps.at[index];
    ts_ref ref = c->plan->refs.at[step->first_ref + slot];
    bool picked = picks_rows(c->plan, step, slot);
    const ts_block *block = &c->plan->blocks.at[ref.block];
    ts_box frame = ts_plan_box(c->plan, block->box);
    ts_box box = ts_plan_box(c->plan, ref.box);
    if (box.rank != frame.rank || !ts_box_contains(&frame, &box))
        return ts_check_fail(index, "reaches outside a block");
    if (block->device >= 0 && block->device != device)
        return ts_check_fail(index, "uses another device's block");
    if (step->kind == TS_STEP_LAUNCH && !picked && !is_dense(c, ref))
        return ts_check_fail(index, "needs a dense operand");
    if (step->kind == TS_STEP_LAUNCH && block->tensor >= 0 && !picked &&
        step->lane != TS_LANE_HOST && ts_box_volume(&box) > c->machine->traits.max_tile_elements)
        return ts_check_fail(index, "has an operand too large for a kernel");

    bool is_list = step->kind == TS_STEP_GATHER && slot == TS_REF_LIST && block->device < 0;
    return is_list || is_reachable(c, step, block)
               ? TS_OK
               : ts_check_fail(index, "uses memory that its lane cannot reach");
}

static ts_status check_post(const checker *c, int64_t index, int device)
{
    const ts_step *step = &c->plan->steps.at[index];
    bool on_host = step->lane == TS_LANE_HOST;
    if (on_host ? device != 0 : step->lane != TS_LANE_COMPUTE || !c->machine->crew.is_wired)
        return ts_check_fail(index, "communicates in a lane that cannot");
    if (step->kind == TS_STEP_AWAIT)
        return TS_OK;
    ts_ref ref = c->plan->refs.at[step->first_ref];
    const ts_block *block = &c->plan->blocks.at[ref.block];
    if (!is_dense(c, ref) || block->space < TS_SPACE_PATCHES || block->space >= TS_SPACE_DISK)
        return ts_check_fail(index, "communicates something that is not dense and ours");
    int own = on_host ? ts_crew_own_rank(c->machine) : ts_crew_own_member(c->machine, device);
    int all = on_host ? ts_crew_ranks(c->machine) : ts_crew_members(c->machine);
    if (step->kind != TS_STEP_SUM && (step->peer < 0 || step->peer >= all || step->peer == own))
        return ts_check_fail(index, "has no such peer");
    return TS_OK;
}

static ts_status check_step(const checker *c, int64_t index, int device)
{
    const ts_plan *plan = c->plan;
    const ts_step *step = &plan->steps.at[index];
    const ts_ref *refs = &plan->refs.at[step->first_ref];
    for (int i = 0; i < ts_min(step->ref_count, TS_REF_WHOLE); i++)
        if (refs[i].block >= 0)
            TS_TRY(check_ref(c, index, device, i));
    if (ts_step_communicates(step))
        return check_post(c, index, device);
    if (step->kind == TS_STEP_GATHER)
        return check_gather(plan, index, refs);
    if (step->kind == TS_STEP_LAUNCH || step->ref_count == 1)
        return TS_OK;

    const ts_block *to = &plan->blocks.at[refs[TS_REF_TO].block];
    const ts_block *from = &plan->blocks.at[refs[TS_REF_FROM].block];
    ts_box to_box = ts_plan_box(plan, refs[TS_REF_TO].box);
    ts_box from_box = ts_plan_box(plan, refs[TS_REF_FROM].box);
    if (to->tensor != from->tensor || !ts_box_equal(&to_box, &from_box))
        return ts_check_fail(index, "copies between different tensors or boxes");
    if (step->kind == TS_STEP_TRANSFER &&
        (to->dtype != from->dtype || !ts_plan_transfer_rows(plan, refs, &(ts_rows){ 0 }) ||
         ts_block_is_on_device(to) == ts_block_is_on_device(from)))
        return ts_check_fail(index, "is not a plain transfer to or from the device");
    if (step->kind == TS_STEP_COPY && step->mode == TS_COPY_ADD &&
        ts_dtype_size(to->dtype) < sizeof(float))
        return ts_check_fail(index, "adds in less than float32");
    return TS_OK;
}

/* Blocks come in the order of their first use. */
static bool is_fresh(const ts_plan *plan, const ts_block *block)
{
    ts_span bytes = ts_plan_block_bytes(plan, block);
    for (const ts_block *other = plan->blocks.at; other < block; other++) {
        if (other->space != block->space || other->device != block->device)
            continue;
        ts_span theirs = ts_plan_block_bytes(plan, other);
        if (theirs.begin < bytes.end && bytes.begin < theirs.end)
            return false;
    }
    return true;
}

static ts_status check_early(const ts_plan *plan, int64_t index)
{
    const ts_step *step = &plan->steps.at[index];
    const ts_ref *refs = &plan->refs.at[step->first_ref];
    if (step->kind == TS_STEP_TRANSFER && step->lane == TS_LANE_IN) {
        const ts_block *to = &plan->blocks.at[refs[TS_REF_TO].block];
        if (to->space == TS_SPACE_SHELF + TS_SHELF_DEVICE && is_fresh(plan, to))
            return TS_OK;
    } else if (step->kind == TS_STEP_COPY && step->ref_count == 2 &&
               plan->blocks.at[refs[TS_REF_TO].block].space == TS_SPACE_STAGING &&
               plan->blocks.at[refs[TS_REF_FROM].block].is_constant) {
        return TS_OK;
    }
    return ts_check_fail(index, "is early, but uses memory that an earlier phase may need");
}

static ts_status check_strands(const checker *c, ts_marks *done)
{
    const ts_plan *plan = c->plan;
    for (const ts_strand *s = plan->strands.at; s < plan->strands.at + plan->strands.count; s++) {
        for (int64_t step = s->first_step; step < s->first_step + s->step_count; step++) {
            TS_TRY(check_step(c, step, s->device));
            if (s->is_early)
                TS_TRY(check_early(plan, step));
        }
        TS_TRY(ts_check_slots(plan, c->machine, s, done));
    }
    return ts_check_tensors(plan, c->request, c->machine->device_count, done);
}

ts_status ts_plan_check(const ts_plan *plan, const ts_request *request, const ts_machine *machine)
{
    TS_TRY(check_budgets(plan, machine));
    TS_TRY(check_blocks(plan));
    ts_marks *done = ts_calloc((size_t)plan->steps.count, sizeof *done);
    if (!done)
        return TS_ERR_MEMORY;
    ts_status status = check_strands(&(checker){ plan, request, machine }, done);
    ts_free(done);
    return status;
}
