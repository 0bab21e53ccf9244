#include "mem/arena.h"

#include "core/text.h"
#include "host/pages.h"
#include "host/topology.h"

static ts_status borrow(const ts_arena *arena, int64_t bytes, void **out)
{
    const ts_lender *lender = &arena->lender;
    *out = lender->allocate(lender->user, lender->device, (uint64_t)bytes);
    if (!*out)
        return ts_fail(TS_ERR_MEMORY, "the allocate callback refused %s on %s",
                       ts_bytes_label(bytes).text, arena->device->name);
    /* A caching allocator lends memory that work on the caller's stream may still be using. */
    ts_status status =
        (uintptr_t)*out % TS_SLOT_ALIGNMENT == 0
            ? arena->device->ops->follow_caller(arena->device)
            : ts_fail(TS_ERR_ARGUMENT,
                      "the allocate callback returned %p; align its memory to %d bytes", *out,
                      TS_SLOT_ALIGNMENT);
    if (status != TS_OK)
        lender->release(lender->user, lender->device, *out, (uint64_t)bytes);
    return status;
}

/* The node is chosen before pinning, which touches every page. */
static ts_status allocate_pages(const ts_site *site, int64_t bytes, void **out)
{
    TS_TRY(ts_pages_allocate(bytes, out));
    if (site && site->binds_memory)
        ts_topology_prefer_node(site->node, *out, bytes);
    return TS_OK;
}

static ts_status allocate(ts_arena *arena, int64_t bytes, void **out)
{
    ts_device *device = arena->device;
    if (arena->tier == TS_TIER_HOST)
        return allocate_pages(arena->site, bytes, out);

    TS_TRY(device->ops->enter(device));
    ts_status status;
    if (arena->tier == TS_TIER_PINNED) {
        status = allocate_pages(arena->site, bytes, out);
        arena->pin_refused =
            status == TS_OK && !device->ops->pin(device, *out, ts_pages_size(bytes));
    } else if (arena->lender.allocate) {
        status = borrow(arena, bytes, out);
    } else {
        status = device->ops->allocate(device, bytes, out);
    }
    device->ops->leave(device);
    return status;
}

static void book(ts_arena *arena, const int64_t bytes_by_tag[TS_TAGS])
{
    for (ts_tag tag = 0; tag < TS_TAGS; tag++)
        ts_ledger_add(&arena->ledger, tag, -arena->ledger.now[tag]);
    for (ts_tag tag = 0; tag < TS_TAGS; tag++)
        ts_ledger_add(&arena->ledger, tag, bytes_by_tag[tag]);
    ts_ledger_add(&arena->ledger, TS_TAG_SPARE, arena->bytes - arena->ledger.total);
}

ts_status ts_arena_reserve(ts_arena *arena, const int64_t bytes_by_tag[TS_TAGS])
{
    int64_t bytes = 0;
    for (ts_tag tag = 0; tag < TS_TAGS; tag++)
        bytes += bytes_by_tag[tag];
    if (bytes > arena->bytes) {
        ts_arena_release(arena);
        void *memory = NULL;
        TS_TRY(allocate(arena, bytes, &memory));
        arena->memory = memory;
        arena->bytes = bytes;
    }
    book(arena, bytes_by_tag);
    return TS_OK;
}

ts_status ts_arena_resize(ts_arena *arena, int64_t bytes)
{
    ts_device *device = arena->device;
    if (device)
        TS_TRY(device->ops->enter(device));
    if (device && !arena->pin_refused)
        device->ops->unpin(device, arena->memory);
    void *memory = arena->memory;
    ts_status status = ts_pages_resize(&memory, arena->bytes, bytes);
    arena->memory = memory;
    arena->bytes = status == TS_OK ? bytes : arena->bytes;
    if (device) {
        arena->pin_refused = !device->ops->pin(device, memory, ts_pages_size(arena->bytes));
        device->ops->leave(device);
    }
    book(arena, (const int64_t[TS_TAGS]){ 0 });
    return status;
}

void ts_arena_release(ts_arena *arena)
{
    if (!arena->memory)
        return;
    ts_device *device = arena->device;
    const ts_lender *lender = &arena->lender;
    /* A device that cannot be entered has lost its memory already; the host's is still ours. */
    bool entered = device && device->ops->enter(device) == TS_OK;
    if (arena->tier != TS_TIER_DEVICE) {
        if (entered && !arena->pin_refused)
            device->ops->unpin(device, arena->memory);
        ts_pages_release(arena->memory, arena->bytes);
    } else if (lender->release) {
        lender->release(lender->user, lender->device, arena->memory, (uint64_t)arena->bytes);
    } else if (entered) {
        device->ops->release(device, arena->memory, arena->bytes);
    }
    if (entered)
        device->ops->leave(device);

    arena->memory = NULL;
    arena->bytes = 0;
    arena->pin_refused = false;
    book(arena, (const int64_t[TS_TAGS]){ 0 });
}
