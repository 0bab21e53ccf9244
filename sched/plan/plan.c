#include "plan/plan.h"

#include <string.h>

#include "core/alloc.h"

ts_box ts_plan_box(const ts_plan *plan, int32_t box)
{
    const int64_t *words = &plan->boxes.at[box];
    ts_box out = { .rank = words[0] };
    memcpy(out.span, words + 1, (size_t)out.rank * sizeof *out.span);
    return out;
}

ts_span ts_plan_block_bytes(const ts_plan *plan, const ts_block *block)
{
    ts_box box = ts_plan_box(plan, block->box);
    return (ts_span){ block->offset, block->offset + ts_box_bytes(&box, block->dtype) };
}

int64_t ts_plan_needs(const ts_plan *plan, ts_tier tier, int device, int64_t out[TS_TAGS])
{
    memset(out, 0, TS_TAGS * sizeof *out);
    if (tier == TS_TIER_DEVICE)
        memcpy(out, plan->device_bytes[device], TS_TAGS * sizeof *out);
    else
        out[TS_TAG_STAGING] = plan->pinned_bytes[device];

    int64_t total = 0;
    for (ts_tag tag = 0; tag < TS_TAGS; tag++)
        total += out[tag];
    return total;
}

#define BYTES(array) ((array).capacity * (int64_t)sizeof *(array).at)

int64_t ts_plan_size(const ts_plan *plan)
{
    return (int64_t)sizeof *plan + BYTES(plan->strands) + BYTES(plan->steps) + BYTES(plan->refs) +
           BYTES(plan->blocks) + BYTES(plan->boxes) + BYTES(plan->nodes) + BYTES(plan->stages) +
           BYTES(plan->halos) + BYTES(plan->checkpoint.roots);
}

int64_t ts_plan_host_need(const ts_plan *plan)
{
    int64_t bytes = plan->shelf_bytes[TS_SHELF_HOST] + plan->window_bytes + ts_plan_size(plan);
    for (int device = 0; device < plan->device_count; device++)
        bytes += plan->pinned_bytes[device];
    return bytes;
}

/* In place of a phase + 1. */
#define SEVERAL_PHASES (-1)

/* `phases` is by block. The first time it is filled in, and the second time read. */
static void visit_shared_blocks(const ts_plan *plan, ts_strand *strand, int32_t *phases, bool reads)
{
    const ts_step *first = &plan->steps.at[strand->first_step];
    const ts_step *last = first + strand->step_count - 1;
    for (int32_t r = first->first_ref; r < last->first_ref + last->ref_count; r++) {
        int32_t index = plan->refs.at[r].block;
        const ts_block *block = index < 0 ? NULL : &plan->blocks.at[index];
        if (!block || block->device >= 0 || block->is_constant)
            continue;
        if (reads) /* a shelf's memory serves one block after another */
            strand->shares_memory |=
                block->space != TS_SPACE_OPERAND || phases[index] == SEVERAL_PHASES;
        else if (phases[index] != strand->phase + 1)
            phases[index] = phases[index] ? SEVERAL_PHASES : strand->phase + 1;
    }
}

ts_status ts_plan_mark_sharing(ts_plan *plan)
{
    if (plan->device_count <= 1)
        return TS_OK;
    int32_t *phases = ts_calloc((size_t)plan->blocks.count, sizeof *phases);
    if (!phases)
        return TS_ERR_MEMORY;
    for (int reads = 0; reads < 2; reads++)
        for (int64_t s = 0; s < plan->strands.count; s++)
            visit_shared_blocks(plan, &plan->strands.at[s], phases, reads);
    ts_free(phases);
    return TS_OK;
}

#define TRIM(array) ts_shrink(&(array).at, &(array).capacity, (array).count, sizeof *(array).at)

void ts_plan_trim(ts_plan *plan)
{
    TRIM(plan->steps);
    TRIM(plan->refs);
    TRIM(plan->blocks);
    TRIM(plan->boxes);
    TRIM(plan->nodes);
    TRIM(plan->halos);
    TRIM(plan->stages);
}

bool ts_rows_between(const ts_box frames[2], const ts_box *box, ts_rows *out)
{
    *out = (ts_rows){ 1, 1, { 1, 1 } };
    int64_t strides[2] = { 1, 1 };
    for (int depth = (int)box->rank - 1; depth >= 0; depth--) {
        int axis = ts_layout_axis(TS_CHANNELS_LAST, box->rank, depth);
        int64_t size = ts_span_size(box->span[axis]);
        if (size > 1 && out->count == 1 && strides[0] == out->length && strides[1] == out->length)
            out->length *= size;
        else if (size > 1 && out->count == 1)
            *out = (ts_rows){ size, out->length, { strides[0], strides[1] } };
        else if (size > 1 && strides[0] == out->count * out->pitches[0] &&
                 strides[1] == out->count * out->pitches[1])
            out->count *= size;
        else if (size > 1)
            return false;
        for (int side = 0; side < 2; side++)
            strides[side] *= ts_span_size(frames[side].span[axis]);
    }
    return true;
}

bool ts_plan_transfer_rows(const ts_plan *plan, const ts_ref refs[2], ts_rows *out)
{
    ts_box frames[2];
    for (int side = 0; side < 2; side++)
        frames[side] = ts_plan_box(plan, plan->blocks.at[refs[side].block].box);
    ts_box box = ts_plan_box(plan, refs[0].box);
    return ts_rows_between(frames, &box, out);
}

void ts_plan_destroy(ts_plan *plan)
{
    if (!plan)
        return;
    ts_free(plan->strands.at);
    ts_free(plan->steps.at);
    ts_free(plan->refs.at);
    ts_free(plan->blocks.at);
    ts_free(plan->boxes.at);
    ts_free(plan->nodes.at);
    ts_free(plan->halos.at);
    ts_free(plan->stages.at);
    ts_free(plan->checkpoint.roots.at);
    ts_free(plan);
}
