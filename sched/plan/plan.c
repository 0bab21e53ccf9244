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
    return (ts_span){ block->offset,
                      block->offset + ts_box_volume(&box) * (int64_t)ts_dtype_size(block->dtype) };
}

int64_t ts_plan_needs(const ts_plan *plan, ts_tier tier, int device, int64_t out[TS_TAGS])
{
    memset(out, 0, TS_TAGS * sizeof *out);
    if (tier == TS_TIER_DEVICE)
        memcpy(out, plan->device_bytes[device], TS_TAGS * sizeof *out);
    else if (tier == TS_TIER_PINNED)
        out[TS_TAG_STAGING] = plan->pinned_bytes[device];
    else
        out[TS_TAG_TENSORS] = plan->host_bytes;

    int64_t total = 0;
    for (ts_tag tag = 0; tag < TS_TAGS; tag++)
        total += out[tag];
    return total;
}

#define BYTES(array) ((array).capacity * (int64_t)sizeof *(array).at)

int64_t ts_plan_size(const ts_plan *plan)
{
    return (int64_t)sizeof *plan + BYTES(plan->strands) + BYTES(plan->steps) + BYTES(plan->refs) +
           BYTES(plan->blocks) + BYTES(plan->boxes) + BYTES(plan->nodes) + BYTES(plan->stages);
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
    ts_free(plan->stages.at);
    ts_free(plan);
}
