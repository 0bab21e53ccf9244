#include "api/reserve.h"

#include "core/integer.h"

static void make_room_on_device(const ts_binding *b, const ts_plan *plan, int index)
{
    ts_context *context = b->context;
    ts_arena *arena = &context->arenas[b->devices[index]];
    ts_store *store = ts_binding_store(b);
    /* Sums come between two steps, and the next will want what the last has left. */
    int64_t spare = ts_store_device_bytes(&context->store, arena->device);
    int64_t by_tag[TS_TAGS];
    if (b->request.sums &&
        ts_max(arena->bytes, ts_plan_needs(plan, TS_TIER_DEVICE, index, by_tag)) +
                ts_max(spare, plan->shelf_bytes[TS_SHELF_DEVICE]) <=
            b->budgets[index])
        return;

    int64_t room = plan->checkpoint.device_room;
    int64_t tiles = (b->budgets[index] - room) / plan->budget_shares;
    if (arena->bytes > tiles)
        ts_arena_release(arena);

    /* A shelf that is larger than its room would take from the backward pass's tiles. */
    if (spare > (store == &context->store ? room : 0))
        ts_store_release_device(&context->store, arena->device);
}

static int64_t host_bytes_after(const ts_binding *b, const ts_plan *plan)
{
    const ts_context *context = b->context;
    const ts_store *store = ts_binding_store(b);
    int64_t bytes =
        ts_context_host_bytes(context) - ts_context_lent_host_bytes(context, b->errand->tape);
    bytes += ts_max(plan->shelf_bytes[TS_SHELF_HOST] - store->host.bytes, 0);
    bytes += ts_max(plan->window_bytes - store->window_bytes, 0);
    for (int i = 0; i < b->machine.device_count; i++)
        bytes += ts_max(plan->pinned_bytes[i] - context->pinned[b->devices[i]].bytes, 0);
    return bytes;
}

static ts_status make_room_on_host(const ts_binding *b, const ts_plan *plan)
{
    int64_t budget = b->machine.host_budget_bytes;
    if (host_bytes_after(b, plan) <= budget)
        return TS_OK;
    ts_context_release_host_arenas(b->context);
    ts_arena *shelf = &ts_binding_store(b)->host;
    int64_t needed = plan->shelf_bytes[TS_SHELF_HOST];
    if (host_bytes_after(b, plan) <= budget || shelf->bytes <= needed)
        return TS_OK;
    if (needed > 0)
        return ts_arena_resize(shelf, needed);
    ts_arena_release(shelf);
    return TS_OK;
}

static ts_status reserve(ts_arena *arena, const ts_plan *plan, int device, char **out)
{
    int64_t by_tag[TS_TAGS];
    ts_plan_needs(plan, arena->tier, device, by_tag);
    TS_TRY(ts_arena_reserve(arena, by_tag));
    *out = arena->memory;
    return TS_OK;
}

ts_status ts_reserve_for_plan(const ts_binding *binding, const ts_plan *plan, ts_job *job)
{
    ts_context *context = binding->context;
    for (int i = 0; i < binding->machine.device_count; i++)
        make_room_on_device(binding, plan, i);
    TS_TRY(make_room_on_host(binding, plan));
    TS_TRY(ts_team_reserve(binding->team, plan->most_letters));

    ts_store_order order = { .window_bytes = plan->window_bytes,
                             .device_count = binding->machine.device_count,
                             .directory = context->settings.spill_directory,
                             .keeps_contents = binding->request.checkpoint != NULL };
    for (int i = 0; i < order.device_count; i++)
        order.models[i] = &context->arenas[binding->devices[i]];
    memcpy(order.bytes, plan->shelf_bytes, sizeof order.bytes);
    job->store = ts_binding_store(binding);
    if (binding->request.sums)
        order.window_bytes = job->store->window_bytes;
    TS_TRY(ts_store_reserve(job->store, &order));
    for (int i = 0; i < plan->device_count; i++) {
        TS_TRY(reserve(&context->arenas[binding->devices[i]], plan, i, &job->arenas[i]));
        TS_TRY(reserve(&context->pinned[binding->devices[i]], plan, i, &job->staging[i]));
    }
    return TS_OK;
}
