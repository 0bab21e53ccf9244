#include "api/context.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/alloc.h"

#define CACHED_PLANS 64
#define CACHED_GRIDS 1024

static void equip_devices(ts_context *context)
{
    const ts_context_options *options = &context->settings.options;
    for (int i = 0; i < context->devices.count; i++) {
        ts_device *device = context->devices.at[i];
        device->caller = (ts_caller){ options->current_stream, options->user };
        context->pinned[i] =
            (ts_arena){ .tier = TS_TIER_PINNED, .device = device, .site = &device->site };
        context->arenas[i] =
            (ts_arena){ .tier = TS_TIER_DEVICE,
                        .device = device,
                        .lender = { options->allocate, options->release, options->user, i } };
    }
}

/* Rank 1 writes "trace.json" as "trace.rank1.json". */
static ts_status open_own_trace(ts_context *context, const char *path)
{
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    if (!context->team || !*name)
        return ts_trace_open(path, &context->trace);
    const char *dot = strrchr(name + 1, '.');
    const char *ending = dot ? dot : name + strlen(name);
    ts_text own = { 0 };
    ts_text_add(&own, "%.*s.rank%d%s", (int)(ending - path), path, ts_team_own(context->team),
                ending);
    ts_status status = own.status == TS_OK ? ts_trace_open(own.data, &context->trace) : own.status;
    ts_text_release(&own);
    return status;
}

static ts_status open_trace(ts_context *context, const char *path)
{
    TS_TRY(open_own_trace(context, path));
    for (int i = 0; i < context->devices.count; i++)
        ts_trace_name_device(context->trace, i, context->devices.at[i]->name);
    return ts_trace_flush(context->trace);
}

static ts_status open_parts(ts_context *context)
{
    ts_context_options *options = &context->settings.options;
    TS_TRY(ts_share_take(context));
    if (ts_context_simulates(context) && !options->plan_only)
        return ts_fail(TS_ERR_ARGUMENT,
                       "%s names simulated devices, which compute nothing; choose real ones, or "
                       "only plan: set plan_only, or use \"tilespill plan\"",
                       context->settings.devices_origin);
    equip_devices(context);
    TS_TRY(ts_account_create(&context->account));
    TS_TRY(ts_runner_create(context->devices.at, context->devices.count, &context->runner));
    TS_TRY(ts_cache_create(CACHED_PLANS, &context->plans));
    TS_TRY(ts_cache_create(CACHED_GRIDS, &context->grids));
    if (options->trace_path && *options->trace_path)
        TS_TRY(open_trace(context, options->trace_path));
    options->devices = options->trace_path = NULL;
    return TS_OK;
}

/* The team comes first, so that the other ranks hear of anything else that is wrong. */
static ts_status open_context(const ts_context_options *theirs, ts_context *context)
{
    const ts_context_options *options = &context->settings.options;
    TS_TRY(ts_settings_take(theirs, &context->settings));
    if (ts_ranks_count(options->ranks) > 1)
        TS_TRY(ts_team_create(options->ranks, ts_settings_timeout_s(&context->settings),
                              &context->team));
    ts_status status = ts_settings_complete(&context->settings);
    return ts_team_conclude(context->team, status == TS_OK ? open_parts(context) : status);
}

ts_status ts_context_create(const ts_context_options *options, ts_context **out)
{
    if (!out)
        return ts_fail(TS_ERR_ARGUMENT, "out is NULL; pass the address of a ts_context pointer");
    *out = NULL;
    ts_context *context = ts_calloc(1, sizeof *context);
    if (!context)
        return TS_ERR_MEMORY;
    context->process = getpid();

    ts_status status = open_context(options, context);
    if (status == TS_OK)
        *out = context;
    else
        ts_context_destroy(context);
    return status;
}

ts_status ts_context_claim(ts_context *context)
{
    if (!context)
        return ts_fail(TS_ERR_ARGUMENT, "context is NULL; make one with ts_context_create()");
    if (context->process != getpid())
        return ts_fail(TS_ERR_ARGUMENT,
                       "the context belongs to process %d, and this is a forked child; start the "
                       "child with spawn or exec, and make a context there",
                       (int)context->process);
    /* A letter that was given up on may yet arrive, so its memory must stay as it is. */
    if (ts_team_is_lost(context->team))
        return ts_fail(TS_ERR_RANK, "contact with a rank was lost earlier; end the job");
    if (atomic_exchange(&context->in_use, true))
        return ts_fail(TS_ERR_ARGUMENT,
                       "the context is in the middle of another call; give each thread its own");
    return TS_OK;
}

void ts_context_yield(ts_context *context)
{
    context->in_use = false;
}

void ts_context_release_host_arenas(ts_context *context)
{
    for (int i = 0; i < context->devices.count; i++)
        ts_arena_release(&context->pinned[i]);
    ts_arena_release(&context->store.host);
    ts_store_release_disk(&context->store);
    ts_account_trim(context->account);
}

static void release_device_memory(ts_context *context)
{
    ts_tapes_reap(context);
    ts_store_release_device(&context->store, NULL);
    for (int i = 0; i < context->devices.count; i++)
        ts_arena_release(&context->arenas[i]);
}

static void release_memory(ts_context *context)
{
    release_device_memory(context);
    for (int i = 0; i < context->devices.count; i++) {
        ts_device *device = context->devices.at[i];
        context->device_budgets[i] = (ts_recent_budgets){ 0 };
        if (device->ops->enter(device) == TS_OK) {
            ts_cache_clear(device->kernels);
            device->ops->leave(device);
        }
    }
    ts_context_release_host_arenas(context);
    context->host_budgets = (ts_recent_budgets){ 0 };
    ts_cache_clear(context->plans);
    ts_cache_clear(context->grids);
}

ts_status ts_context_trim(ts_context *context, ts_trim what)
{
    if (what != TS_TRIM_ALL && what != TS_TRIM_DEVICE)
        return ts_fail(TS_ERR_ARGUMENT, "what is %d; give TS_TRIM_ALL or TS_TRIM_DEVICE",
                       (int)what);
    TS_TRY(ts_context_claim(context));
    ts_status status = ts_runner_settle(context->runner);
    if (status == TS_OK)
        (what == TS_TRIM_ALL ? release_memory : release_device_memory)(context);
    ts_context_yield(context);
    return status;
}

/* Work that is stuck on a device may yet run, so the memory that it uses is never handed back. */
static void abandon_memory(ts_context *context)
{
    for (int i = 0; i < context->devices.count; i++)
        context->arenas[i].memory = context->pinned[i].memory = NULL;
    ts_store_abandon(&context->store);
    for (ts_tape *tape = context->tapes; tape; tape = tape->next)
        ts_store_abandon(&tape->store);
}

void ts_context_destroy(ts_context *context)
{
    /* A forked child has neither the threads nor the arenas, and must leave the devices alone. */
    if (!context || context->process != getpid())
        return;
    char message[TS_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", ts_error_message());

    /* Stuck work may yet use the memory, and so may a letter to or from a rank that was lost. */
    if ((context->runner && ts_runner_settle(context->runner) != TS_OK) ||
        ts_team_has_strays(context->team))
        abandon_memory(context);
    ts_wires_close(&context->wires[0]);
    ts_wires_close(&context->wires[1]);
    ts_tapes_detach(context);
    ts_runner_destroy(context->runner);
    release_memory(context);
    ts_account_release(context->account);
    ts_cache_destroy(context->plans);
    ts_cache_destroy(context->grids);
    ts_trace_close(context->trace);
    ts_device_list_close(&context->devices);
    ts_free(context->rank_devices);
    ts_team_destroy(context->team);
    ts_free(context->outcome.stages.at);
    ts_text_release(&context->text);
    ts_free(context);
    ts_message_set("%s", message);
}
