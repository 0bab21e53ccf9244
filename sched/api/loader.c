/* A loader: a prefetcher, with memory from a context's host budget. */
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "api/context.h"
#include "core/alloc.h"
#include "core/growable.h"
#include "core/integer.h"
#include "data/prefetch.h"

enum {
    DEFAULT_PREFETCH = 2,
    CALLERS_SLOTS = 2, /* a loop holds its last batch while it asks for the next */
    DEFAULT_THREADS = 4,
    MAX_COUNT = 4096 /* of threads, and of batches to prefetch */
};

struct ts_loader {
    pid_t process;
    ts_context *context;
    ts_windows *windows;
    ts_loader_options options;
    ts_arena arena;
    int64_t slots, batches;
    ts_prefetch *prefetch;
};

static ts_status check_range(const char *name, int64_t value, int64_t most)
{
    if (value < 0 || value > most)
        return ts_fail(TS_ERR_ARGUMENT, "%s is %" PRId64 "; give 0 to %" PRId64, name, value, most);
    return TS_OK;
}

static ts_status read_options(const ts_loader_options *theirs, ts_loader *loader)
{
    ts_loader_options *options = &loader->options;
    TS_TRY(ts_growable_read("options", theirs, options, sizeof *options));
    TS_TRY(check_range("batch_size", options->batch_size, TS_MAX_ELEMENTS));
    TS_TRY(check_range("ranks", options->ranks, INT32_MAX));
    TS_TRY(check_range("prefetch", options->prefetch, MAX_COUNT));
    TS_TRY(check_range("threads", options->threads, MAX_COUNT));
    options->batch_size = ts_max(options->batch_size, 1);
    options->ranks = ts_max(options->ranks, 1);
    if (options->prefetch == 0)
        options->prefetch = DEFAULT_PREFETCH;
    if (options->threads == 0)
        options->threads = ts_min(loader->context->settings.options.threads, DEFAULT_THREADS);
    return check_range("rank", options->rank, options->ranks - 1);
}

/* An epoch of nothing would pass for training. */
static ts_status check_not_empty(const ts_loader *loader)
{
    const ts_windows *windows = loader->windows;
    const ts_loader_options *options = &loader->options;
    if (windows->count == 0) {
        int64_t longest = 0;
        for (int64_t i = 0; i < windows->values.source->count; i++)
            longest = ts_max(longest, ts_sequence_length(windows->values.source, i));
        return ts_fail(TS_ERR_ARGUMENT,
                       "there are no windows: length is %" PRId64 ", but the longest sequence has "
                       "%" PRId64 " frames; shorten the windows, or pad the sequences",
                       windows->values.length, longest);
    }
    if (options->drop_last && windows->count / options->ranks < options->batch_size)
        return ts_fail(TS_ERR_ARGUMENT,
                       "drop_last leaves no batch: batch_size is %" PRId64 ", but each rank has "
                       "%" PRId64 " windows; lower batch_size, or keep the last batch",
                       options->batch_size, windows->count / options->ranks);
    return TS_OK;
}

static ts_status take_memory(ts_loader *loader, int64_t batch_size)
{
    ts_context *context = loader->context;
    int64_t slot_bytes = ts_prefetch_slot_bytes(loader->windows, batch_size);
    int64_t budget = ts_context_host_memory(context).budget_bytes;
    int64_t held = ts_context_lent_host_bytes(context, NULL) + context->plan_bytes;
    loader->slots = ts_min(loader->options.prefetch + CALLERS_SLOTS, (budget - held) / slot_bytes);
    if (loader->slots < 1)
        return ts_fail(TS_ERR_MEMORY,
                       "a batch of %" PRId64 " windows does not fit on the host: the budget is %s. "
                       "Lower batch_size, or raise the host budget to at least %s",
                       batch_size, ts_bytes_label(budget).text,
                       ts_budget_label(ts_min(slot_bytes, INT64_MAX / 2) + held).text);
    int64_t bytes = loader->slots * slot_bytes;
    if (ts_context_host_bytes(context) + bytes > budget) {
        TS_TRY(ts_runner_settle(context->runner));
        ts_context_release_host_arenas(context);
    }

    ts_device *device = context->devices.at[0];
    if (device->traits.in_place)
        loader->arena = (ts_arena){ .tier = TS_TIER_HOST };
    else
        loader->arena = (ts_arena){ TS_TIER_PINNED, device, .site = &device->site };
    TS_TRY(ts_arena_reserve(&loader->arena, (const int64_t[TS_TAGS]){ [TS_TAG_STAGING] = bytes }));
    context->account->host_bytes += bytes;
    /* A batch is the caller's array, which a forked child may read unless it is pinned. */
    if (device->traits.in_place)
        madvise(loader->arena.memory, (size_t)bytes, MADV_DOFORK);
    return TS_OK;
}

static ts_status open_loader(const ts_loader_options *theirs, ts_loader *loader)
{
    if (loader->context->settings.options.plan_only)
        return ts_fail(TS_ERR_ARGUMENT, "the context only plans; give a loader one that runs");
    TS_TRY(read_options(theirs, loader));
    TS_TRY(check_not_empty(loader));
    int64_t visits = ts_order_of(&loader->options, loader->windows->count, 0).count;
    int64_t batch_size = ts_clamp(visits, 1, loader->options.batch_size);
    loader->batches = ts_ceil_div(visits, batch_size);
    TS_TRY(take_memory(loader, batch_size));
    return ts_prefetch_create(loader->windows, batch_size, loader->arena.memory, loader->slots,
                              loader->options.threads, &loader->prefetch);
}

ts_status ts_loader_create(ts_context *context, ts_windows *windows,
                           const ts_loader_options *options, ts_loader **out)
{
    if (!out)
        return ts_fail(TS_ERR_ARGUMENT, "out is NULL; pass the address of a ts_loader pointer");
    *out = NULL;
    TS_TRY(ts_windows_describe(windows, NULL, NULL));
    TS_TRY(ts_context_claim(context));
    ts_status status = TS_ERR_MEMORY;
    ts_loader *loader = ts_calloc(1, sizeof *loader);
    if (loader) {
        *loader = (ts_loader){ .process = getpid(), .context = context, .windows = windows };
        windows->references++;
        status = open_loader(options, loader);
    }
    if (status == TS_OK)
        *out = loader;
    else
        ts_loader_destroy(loader);
    ts_context_yield(context);
    return status;
}

static ts_status check_loader(const ts_loader *loader)
{
    if (!loader)
        return ts_fail(TS_ERR_ARGUMENT, "loader is NULL; make one with ts_loader_create()");
    if (loader->process != getpid())
        return ts_fail(TS_ERR_ARGUMENT,
                       "the loader belongs to process %d, and this is a forked child; make another "
                       "here, from the same windows",
                       (int)loader->process);
    return TS_OK;
}

ts_status ts_loader_describe(const ts_loader *loader, ts_loader_info *info)
{
    TS_TRY(check_loader(loader));
    const ts_arena *arena = &loader->arena;
    ts_loader_info ours = { .batches = loader->batches,
                            .slots = loader->slots,
                            .host_bytes = arena->ledger.total,
                            .pinned = arena->device && ts_device_is_gpu(arena->device) &&
                                      !arena->pin_refused };
    return ts_growable_write("info", &ours, sizeof ours, info);
}

ts_status ts_loader_start(ts_loader *loader, int64_t epoch, int64_t first_batch)
{
    TS_TRY(check_loader(loader));
    TS_TRY(check_range("epoch", epoch, INT64_MAX));
    TS_TRY(check_range("first_batch", first_batch, loader->batches));
    ts_order order = ts_order_of(&loader->options, loader->windows->count, epoch);
    ts_prefetch_start(loader->prefetch, &order, first_batch);
    return TS_OK;
}

ts_status ts_loader_next(ts_loader *loader, ts_batch *batch)
{
    TS_TRY(check_loader(loader));
    /* A struct that cannot be filled must not cost a batch. */
    ts_batch ours = { .slot = -1 };
    TS_TRY(ts_growable_write("batch", &ours, sizeof ours, batch));
    TS_TRY(ts_prefetch_next(loader->prefetch, loader->context->settings.options.timeout_s, &ours));
    return ts_growable_write("batch", &ours, sizeof ours, batch);
}

ts_status ts_loader_release(ts_loader *loader, int64_t slot)
{
    TS_TRY(check_loader(loader));
    return ts_prefetch_release(loader->prefetch, slot);
}

void ts_loader_destroy(ts_loader *loader)
{
    if (!loader || loader->process != getpid())
        return;
    ts_prefetch_destroy(loader->prefetch);
    loader->context->account->host_bytes -= loader->arena.bytes;
    ts_arena_release(&loader->arena);
    ts_windows_destroy(loader->windows);
    ts_free(loader);
}
