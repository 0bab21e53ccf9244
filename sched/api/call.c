#include "api/call.h"

#include <stdio.h>
#include <string.h>

#include "api/plans.h"
#include "core/clock.h"
#include "core/integer.h"
#include "tensor/tensor.h"

/* Each takes at least a quarter off, so the last asks for a ten-thousandth of the first. */
#define MAX_REPLANS 32

static int64_t needs(const ts_plan *plan, ts_tier tier, int device)
{
    int64_t by_tag[TS_TAGS];
    return ts_plan_needs(plan, tier, device, by_tag);
}

/* Drops what earlier calls have left, where keeping it would pass a budget. */
static void make_room(const ts_binding *b, const ts_plan *plan)
{
    ts_context *context = b->context;
    int64_t growth = ts_max(plan->host_bytes - context->host.bytes, 0);
    for (int i = 0; i < b->machine.device_count; i++) {
        int device = b->devices[i];
        if (context->arenas[device].bytes > b->budgets[i])
            ts_arena_release(&context->arenas[device]);
        growth += ts_max(plan->pinned_bytes[i] - context->pinned[device].bytes, 0);
    }
    if (ts_context_host_bytes(context) + growth > b->host_budget_bytes)
        ts_context_release_host_arenas(context);
}

static ts_status reserve(ts_arena *arena, const ts_plan *plan, int device, ts_job *job)
{
    int64_t by_tag[TS_TAGS];
    ts_plan_needs(plan, arena->tier, device, by_tag);
    TS_TRY(ts_arena_reserve(arena, by_tag));
    job->arenas[arena->tier][device] = arena->memory;
    return TS_OK;
}

static ts_status run(const ts_binding *b, const ts_plan *plan)
{
    ts_context *context = b->context;
    ts_job job = { .plan = plan,
                   .operands = b->tensors,
                   .trace = context->trace,
                   .progress = context->settings.options.progress,
                   .user = context->settings.options.user };
    memcpy(job.devices, b->devices, sizeof job.devices);

    make_room(b, plan);
    TS_TRY(reserve(&context->host, plan, 0, &job));
    for (int i = 0; i < plan->device_count; i++) {
        TS_TRY(reserve(&context->arenas[b->devices[i]], plan, i, &job));
        TS_TRY(reserve(&context->pinned[b->devices[i]], plan, i, &job));
    }
    for (int i = 0; i < b->request.operand_count; i++)
        if (b->operands[i].is_result)
            ts_tensor_expect_writes(&b->tensors[i]);
    ts_status status = ts_runner_run(context->runner, &job);
    if (!context->trace)
        return status;

    /* A trace is most useful after a failure, whose message must outlast the trace's own. */
    char message[TS_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", ts_error_message());
    ts_status flushed = ts_trace_flush(context->trace);
    return status == TS_OK ? flushed : ts_fail(status, "%s", message);
}

/* Lowers the machine's budget after `plan` was refused memory. False if it cannot go lower. */
static bool shrink(ts_binding *b, const ts_plan *plan)
{
    int64_t largest = 0;
    int64_t available = INT64_MAX;
    for (int i = 0; i < plan->device_count; i++) {
        ts_context *context = b->context;
        ts_memory_state memory;
        largest = ts_max(largest, needs(plan, TS_TIER_DEVICE, i));
        ts_arena_release(&context->arenas[b->devices[i]]);
        /* What a lender has to give may look taken to the driver. */
        if (!context->settings.options.allocate &&
            ts_context_device_memory(context, b->devices[i], &memory) == TS_OK)
            available = ts_min(available, memory.free_bytes);
    }
    b->machine.budget_bytes = ts_min(largest - largest / 4 - 1, available);
    return largest > 0;
}

/* The unforeseen has one remedy: plan again, smaller, and start over. A plan writes each result
 * before it reads it, so nothing of the failed run is left. */
static ts_status plan_and_run(ts_binding *b, const ts_plan **plan, ts_report *totals)
{
    char refusal[TS_MESSAGE_BYTES] = "";
    for (;; totals->replans++) {
        double start = ts_now();
        ts_status status = ts_plans_get(b, plan);
        totals->plan_seconds += ts_now() - start;
        if (status == TS_ERR_MEMORY && totals->replans > 0)
            return ts_fail(
                status,
                "%.400s, and no smaller plan fits; free some memory there. The last try: %.500s",
                refusal, ts_error_message());
        if (status != TS_OK || b->context->settings.options.plan_only)
            return status;

        start = ts_now();
        status = run(b, *plan);
        totals->run_seconds += ts_now() - start;
        if (status != TS_ERR_MEMORY)
            return status;
        snprintf(refusal, sizeof refusal, "%s", ts_error_message());
        if (totals->replans == MAX_REPLANS || !shrink(b, *plan))
            return ts_fail(status, "%s", refusal);
    }
}

static ts_status call(ts_binding *b)
{
    ts_context *context = b->context;
    ts_ledger_forget_peaks(&context->host.ledger);
    for (int i = 0; i < context->devices.count; i++) {
        ts_ledger_forget_peaks(&context->arenas[i].ledger);
        ts_ledger_forget_peaks(&context->pinned[i].ledger);
    }
    ts_report totals = { 0 };
    const ts_plan *plan;
    TS_TRY(plan_and_run(b, &plan, &totals));
    return ts_outcome_record(b, plan, &totals);
}

ts_status ts_call(ts_context *context, const ts_dag *graph, const ts_argument *arguments, int count)
{
    TS_TRY(ts_context_claim(context));
    ts_binding binding;
    ts_status status = ts_binding_create(context, graph, arguments, count, &binding);
    if (status == TS_OK)
        status = ts_runner_settle(context->runner);
    if (status == TS_OK)
        status = call(&binding);
    ts_binding_release(&binding);
    ts_context_yield(context);
    return status;
}
