#include "api/call.h"

#include <stdio.h>
#include <string.h>

#include "api/plans.h"
#include "api/reserve.h"
#include "api/simulation.h"
#include "api/terms.h"
#include "core/clock.h"
#include "core/integer.h"
#include "tensor/tensor.h"

/* Each takes at least a quarter off, so the last asks for a ten-thousandth of the first. */
#define MAX_REPLANS 32

/* A trace is most useful after a failure, whose message must outlast the trace's own. */
static ts_status flush_trace(ts_trace *trace, ts_status status)
{
    char message[TS_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", ts_error_message());
    ts_status flushed = ts_trace_flush(trace);
    return status == TS_OK ? flushed : ts_fail(status, "%s", message);
}

/* Ranks with plans of their own would wait for ever on sums that the others do not make. */
static ts_status check_pooling(const ts_binding *b, const ts_plan *plan)
{
    if (b->errand->teamwork != TS_RUN_TOGETHER)
        return TS_OK;
    uint64_t pooled = 0;
    for (const ts_step *step = plan->steps.at; step < plan->steps.at + plan->steps.count; step++)
        if (step->kind == TS_STEP_SUM && step->lane == TS_LANE_HOST) {
            ts_box box = ts_plan_box(plan, plan->refs.at[step->first_ref].box);
            pooled = (pooled * 31 + (uint64_t)ts_box_volume(&box)) % INT32_MAX;
        }
    int unlike;
    TS_TRY(ts_team_compare(b->team, &(int64_t){ (int64_t)pooled }, 1, &unlike));
    if (unlike >= 0)
        return ts_fail(TS_ERR_ARGUMENT,
                       "the ranks disagree on their synchronised normalisations; give "
                       "each the same layers, outputs and gradients");
    return TS_OK;
}

/* The caller's queued work may still write the tensors on a GPU, or read the results' memory. */
static ts_status follow_caller(const ts_binding *b)
{
    if (!b->has_holder)
        return TS_OK;
    ts_device *holder = b->context->devices.at[b->devices[0]];
    TS_TRY(holder->ops->enter(holder));
    ts_status status = holder->ops->follow_caller(holder);
    holder->ops->leave(holder);
    return status;
}

static ts_status prepare(const ts_binding *b, const ts_plan *plan, ts_job *job)
{
    ts_context *context = b->context;
    const ts_context_options *options = &context->settings.options;
    *job = (ts_job){ .plan = plan,
                     .operands = b->tensors,
                     .team = b->team,
                     .seed = b->errand->seed,
                     .dropout_seeds = b->errand->dropout_seeds,
                     .trace = context->trace,
                     .progress = b->errand->reporting == TS_REPORT_STAYS ? NULL : options->progress,
                     .user = options->user,
                     .times_devices = !options->deterministic && ts_speeds_can_learn(plan) };
    memcpy(job->devices, b->devices, sizeof job->devices);
    for (int i = 0; plan->uses_wire && i < b->machine.device_count; i++)
        job->wires[i] = b->wires->ends[b->devices[i]];
    job->wire_is_own = !b->machine.crew.team;
    TS_TRY(check_pooling(b, plan));
    TS_TRY(ts_reserve_for_plan(b, plan, job));
    return follow_caller(b);
}

static ts_status run(const ts_binding *b, const ts_plan *plan, bool *started)
{
    ts_context *context = b->context;
    ts_job job;
    TS_TRY(ts_team_conclude(b->team, prepare(b, plan, &job)));

    for (int i = 0; i < b->request.operand_count; i++)
        if (b->operands[i].is_result && !ts_operand_is_promised(&b->request, &b->operands[i]))
            ts_tensor_expect_writes(&b->tensors[i]);
    *started = true;
    TS_TRY(ts_team_listen(b->team));
    ts_status status = ts_runner_run(context->runner, &job);
    if (status == TS_OK && job.store->disk)
        status = ts_spill_settle(job.store->disk);
    status =
        ts_team_hear_all(b->team, context->trace ? flush_trace(context->trace, status) : status);
    if (status != TS_OK && b->machine.crew.is_wired)
        b->wires->is_spoilt = true;
    if (status == TS_OK && job.times_devices)
        ts_speeds_learn(&context->speeds, &job);
    return status;
}

/* Of a device's budget. What a checkpoint holds is not the plan's to give up. */
static int64_t bytes_used(const ts_binding *b, const ts_plan *plan, int device)
{
    int64_t by_tag[TS_TAGS];
    return ts_plan_needs(plan, TS_TIER_DEVICE, device, by_tag) * plan->budget_shares +
           (b->request.checkpoint ? 0 : plan->shelf_bytes[TS_SHELF_DEVICE]);
}

/* Lowers the budgets after `plan` was refused memory somewhere. A device that uses far less than
 * both its budget and the busiest member is not the likely cause, and would only hold the others
 * down. */
static ts_status shrink(ts_binding *b, const ts_plan *plan, bool *out_shrank)
{
    ts_context *context = b->context;
    ts_store_release_device(&context->store, NULL);
    int64_t held = b->request.checkpoint ? b->request.checkpoint->device_room : 0;
    int64_t largest = 0;
    for (int i = 0; i < plan->device_count; i++)
        largest = ts_max(largest, bytes_used(b, plan, i));
    TS_TRY(ts_team_max(b->team, &largest, 1));
    *out_shrank = largest > 0;

    for (int i = 0; i < plan->device_count; i++) {
        int device = b->devices[i];
        int64_t used = bytes_used(b, plan, i);
        int64_t *ceiling = &b->ceilings[i];
        ts_arena_release(&context->arenas[device]);
        if (used > 0 && used >= ts_min(largest, *ceiling - held) / 2)
            *ceiling = held + used - used / 4 - 1;
        /* What a lender has to give may look taken to the driver. */
        ts_memory_state memory;
        if (!context->settings.options.allocate &&
            ts_context_device_memory(context, device, &memory) == TS_OK)
            *ceiling = ts_min(
                *ceiling, held + memory.free_bytes -
                              ts_tapes_device_bytes(context, context->devices.at[device], NULL));
    }
    return TS_OK;
}

/* Returns a failure that must not be tried again, and gives any other in *out_status. */
static ts_status find_plan(ts_binding *b, const ts_plan **plan, ts_report *totals,
                           ts_status *out_status)
{
    for (;;) {
        TS_TRY(ts_terms_settle(b));
        double start = ts_now();
        *out_status = ts_team_conclude(b->team, ts_plans_get(b, plan));
        totals->plan_seconds += ts_now() - start;
        if (*out_status != TS_ERR_MEMORY || !b->request.checkpoint)
            return TS_OK;
        ts_terms_give_up_checkpoint(b);
    }
}

/* The unforeseen has one remedy: plan again, smaller, and start over. A plan writes each result
 * before it reads it, so nothing of the failed run is left. */
static ts_status plan_and_run(ts_binding *b, const ts_plan **plan, ts_report *totals)
{
    char refusal[TS_MESSAGE_BYTES] = "";
    for (;; totals->replans++) {
        ts_status status;
        TS_TRY(find_plan(b, plan, totals, &status));
        if (status == TS_ERR_MEMORY && totals->replans > 0)
            return ts_fail(
                status,
                "%.400s, and no smaller plan fits; free some memory there. The last try: %.500s",
                refusal, ts_error_message());
        if (status == TS_OK && ts_context_simulates(b->context))
            return ts_simulate(b, *plan, &totals->run_seconds);
        if (status != TS_OK || b->errand->plan_only)
            return status;

        double start = ts_now();
        bool started = false;
        status = run(b, *plan, &started);
        totals->run_seconds += ts_now() - start;
        /* A backward plan writes over what was saved as it goes. */
        if (status != TS_OK && started)
            ts_terms_give_up_checkpoint(b);
        /* Sums in place cannot start over. */
        if (status != TS_ERR_MEMORY || (started && b->errand->sums))
            return status;
        snprintf(refusal, sizeof refusal, "%s", ts_error_message());
        bool shrank = false;
        if (totals->replans < MAX_REPLANS)
            TS_TRY(shrink(b, *plan, &shrank));
        if (!shrank)
            return ts_fail(status, "%s", refusal);
    }
}

static ts_status fill_tape(const ts_binding *b, const ts_plan *plan)
{
    ts_tape *tape = b->errand->tape;
    const ts_checkpoint *theirs = &plan->checkpoint;
    ts_checkpoint ours = *theirs;
    ours.roots = tape->checkpoint.roots;
    TS_TRY(TS_RESERVE(ours.roots, theirs->roots.count));
    bool keeps = false;
    for (int64_t i = 0; i < theirs->roots.count; i++) {
        ours.roots.at[i] = theirs->roots.at[i];
        keeps |= theirs->roots.at[i].shelf != TS_SHELVES;
    }
    ours.roots.count = theirs->roots.count;
    tape->checkpoint = ours;
    tape->host_bytes = plan->shelf_bytes[TS_SHELF_HOST];
    ts_terms_bequeath(b, tape);
    tape->spent = !keeps;
    if (keeps && !b->errand->plan_only) {
        tape->store = b->context->store;
        b->context->store = (ts_store){ 0 };
    }
    return TS_OK;
}

static ts_status call(ts_binding *b, double start)
{
    ts_context *context = b->context;
    for (int i = 0; i < context->devices.count; i++) {
        ts_ledger_forget_peaks(&context->arenas[i].ledger);
        ts_ledger_forget_peaks(&context->pinned[i].ledger);
    }
    ts_report totals = { .plan_seconds = ts_now() - start };
    const ts_plan *plan;
    TS_TRY(plan_and_run(b, &plan, &totals));
    ts_status status = TS_OK;
    if (b->errand->reporting != TS_REPORT_STAYS)
        status = ts_outcome_record(b, plan, &totals);
    if (status == TS_OK && b->errand->defers)
        return fill_tape(b, plan);
    if (b->request.checkpoint && !b->errand->plan_only)
        ts_tape_spend(b->errand->tape);
    return status;
}

ts_status ts_call(ts_context *context, const ts_errand *errand)
{
    double start = ts_now();
    TS_TRY(ts_runner_settle(context->runner));
    ts_tapes_reap(context);
    TS_TRY(ts_tapes_tighten(context, errand->tape));
    ts_binding binding;
    ts_status status = ts_binding_create(context, errand, &binding);
    if (status == TS_OK)
        status = call(&binding, start);
    ts_binding_release(&binding);
    return status;
}
