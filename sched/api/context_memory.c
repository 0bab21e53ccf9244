/* What a context holds, and how much more it may take. */
#include "api/context.h"
#include "core/integer.h"
#include "device/sim/sim.h"
#include "host/limits.h"

int64_t ts_context_device_bytes(const ts_context *context, int device)
{
    const ts_device *d = context->devices.at[device];
    return context->arenas[device].bytes + ts_store_device_bytes(&context->store, d) +
           ts_tapes_device_bytes(context, d, NULL);
}

/* Without the cap, a rank that keeps its arena would get more with every call. */
static void take_share(ts_memory_state *memory, int ranks, int64_t held_bytes)
{
    memory->free_bytes = memory->free_bytes / ranks + held_bytes;
    if (ranks > 1)
        memory->free_bytes = ts_min(memory->free_bytes, memory->total_bytes / ranks);
}

static int64_t idle_bytes(const ts_context *context, int device, int64_t most)
{
    const ts_context_options *options = &context->settings.options;
    uint64_t bytes = options->idle_bytes ? options->idle_bytes(options->user, device) : 0;
    return bytes > (uint64_t)most ? most : (int64_t)bytes;
}

ts_status ts_context_device_memory(ts_context *context, int device, ts_memory_state *out)
{
    ts_device *d = context->devices.at[device];
    TS_TRY(d->ops->enter(d));
    ts_status status = d->ops->memory(d, &out->free_bytes, &out->total_bytes);
    d->ops->leave(d);
    TS_TRY(status);

    /* CPU devices draw on one memory, so each has a share of it. */
    if (d->draws_on_host)
        out->free_bytes /= context->devices.count;
    int64_t held = ts_context_device_bytes(context, device);
    held += idle_bytes(context, device, ts_max(out->total_bytes - out->free_bytes - held, 0));
    take_share(out, context->share.device_ranks[device], held);
    out->budget_bytes = ts_budget_resolve(context->settings.options.device_budget, out->free_bytes);
    return TS_OK;
}

int64_t ts_context_lent_host_bytes(const ts_context *context, const ts_tape *except)
{
    return ts_tapes_host_bytes(context, except) + context->account->host_bytes;
}

int64_t ts_context_host_bytes(const ts_context *context)
{
    int64_t bytes = ts_store_host_bytes(&context->store) +
                    ts_context_lent_host_bytes(context, NULL) + context->plan_bytes +
                    context->account->spare_bytes;
    for (int i = 0; i < context->devices.count; i++)
        bytes += context->pinned[i].bytes;
    return bytes;
}

ts_memory_state ts_context_host_memory(const ts_context *context)
{
    ts_memory_state state;
    const ts_sim_model *model = ts_sim_model_of(context->devices.at[0]);
    if (model) {
        state.free_bytes = state.total_bytes = (int64_t)model->host_memory;
    } else {
        ts_host_memory(&state.free_bytes, &state.total_bytes);
        take_share(&state, context->share.node_ranks, ts_context_host_bytes(context));
    }
    state.budget_bytes = ts_budget_resolve(context->settings.options.host_budget, state.free_bytes);
    return state;
}
