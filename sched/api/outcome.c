#include "api/outcome.h"

#include <string.h>

#include "api/binding.h"
#include "core/alloc.h"
#include "core/integer.h"
#include "tensor/tensor.h"

double ts_halo_overhead(int64_t read_elements, int64_t input_elements)
{
    return (double)ts_max(read_elements - input_elements, 0) / (double)ts_max(input_elements, 1);
}

/* An arena's ledger, or what it would be if the plan ran. */
static ts_ledger ledger_of(const ts_arena *arena, const ts_plan *plan, int device, bool ran)
{
    if (ran)
        return arena->ledger;
    ts_ledger ledger = { 0 };
    ledger.peak_total = ts_plan_needs(plan, arena->tier, device, ledger.peak);
    ledger.total = ledger.peak_total;
    return ledger;
}

static void record_memory(const ts_binding *b, const ts_plan *plan, ts_outcome *outcome)
{
    const ts_context *context = b->context;
    ts_report *totals = &outcome->totals;
    outcome->host_budget_bytes = b->host_budget_bytes;
    outcome->host = ledger_of(&context->host, plan, 0, outcome->ran);
    ts_ledger_add(&outcome->host, TS_TAG_PLANS, context->plan_bytes);
    int64_t host_bytes = outcome->host.peak_total;

    totals->devices_used = (uint64_t)plan->device_count;
    totals->device_budget_bytes = (uint64_t)b->budgets[0];
    for (int i = 0; i < plan->device_count; i++) {
        int device = b->devices[i];
        ts_device_use *use = &outcome->devices[i];
        *use = (ts_device_use){ device, b->budgets[i],
                                ledger_of(&context->arenas[device], plan, i, outcome->ran),
                                ledger_of(&context->pinned[device], plan, i, outcome->ran),
                                context->pinned[device].pin_refused };
        host_bytes += use->pinned.peak_total;
        if ((uint64_t)use->arena.peak_total > totals->peak_device_bytes) {
            totals->peak_device_bytes = (uint64_t)use->arena.peak_total;
            totals->device_budget_bytes = (uint64_t)use->budget_bytes;
        }
    }
    /* Idle devices may still hold staging memory from an earlier call. */
    totals->peak_host_bytes = (uint64_t)ts_max(host_bytes, ts_context_host_bytes(context));
}

static void record_work(const ts_binding *b, const ts_plan *plan, ts_outcome *outcome)
{
    ts_report *totals = &outcome->totals;
    totals->stages = (uint64_t)plan->stages.count;
    totals->tiles = (uint64_t)plan->tiles;
    for (int i = 0; i < b->request.operand_count; i++) {
        ts_shape shape = ts_tensor_shape(&b->tensors[i]);
        totals->operand_bytes +=
            (uint64_t)ts_shape_volume(&shape) * ts_dtype_size((ts_dtype)b->tensors[i].dtype);
    }

    int64_t read = 0;
    int64_t input = 0;
    for (int64_t s = 0; s < plan->stages.count; s++) {
        const ts_stage_summary *stage = &plan->stages.at[s];
        outcome->stages.at[s] = *stage;
        totals->bytes_to_device += (uint64_t)stage->bytes_to_device;
        totals->bytes_from_device += (uint64_t)stage->bytes_from_device;
        read += stage->read_elements;
        input += stage->input_elements;
    }
    outcome->stages.count = plan->stages.count;
    totals->halo_overhead = ts_halo_overhead(read, input);
}

ts_status ts_outcome_record(const ts_binding *binding, const ts_plan *plan, const ts_report *totals)
{
    ts_outcome *outcome = &binding->context->outcome;
    TS_TRY(ts_reserve(&outcome->stages.at, &outcome->stages.capacity, plan->stages.count,
                      sizeof *outcome->stages.at));
    outcome->exists = true;
    outcome->ran = !binding->context->settings.options.plan_only;
    outcome->totals = *totals;
    memcpy(outcome->left_out, binding->left_out, sizeof outcome->left_out);
    record_memory(binding, plan, outcome);
    record_work(binding, plan, outcome);
    return TS_OK;
}
