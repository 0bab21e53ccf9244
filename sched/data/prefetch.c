#include "data/prefetch.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>

#include "core/alloc.h"
#include "core/clock.h"
#include "core/integer.h"
#include "core/thread.h"

/* What a thread takes on at a time. */
#define SHARE_BYTES (4 * TS_MIB)
#define SHARE_WINDOWS 1024
#define ALIGNMENT 256

typedef enum slot_state {
    FREE,
    FILLING,
    READY,
    LENT
} slot_state;

typedef struct slot {
    slot_state state;
    int64_t number;        /* of its batch in the epoch */
    int64_t taken, filled; /* of that batch's windows */
    ts_batch batch;
} slot;

struct ts_prefetch {
    const ts_windows *windows;
    int64_t batch_size, share;
    pthread_t *threads;
    int64_t thread_count;

    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t has_work, has_progress;
    bool has_started, is_closing;
    ts_order order;
    int64_t batches, next_filled, next_lent;
    slot *open; /* the one with windows that no thread has taken */
    int64_t busy_threads;
    int64_t slot_count;
    slot slots[];
};

static int64_t array_bytes(int64_t count, int64_t item_bytes)
{
    return ts_round_up(count * item_bytes, ALIGNMENT);
}

int64_t ts_prefetch_slot_bytes(const ts_windows *windows, int64_t batch_size)
{
    int64_t values = windows->values.bytes;
    int64_t labels = windows->labels.bytes;
    int64_t index = sizeof(int64_t);
    if (ts_saturating_mul(batch_size, values + labels + index) > TS_MAX_ELEMENTS)
        return INT64_MAX;
    return array_bytes(batch_size, values) + array_bytes(batch_size, labels) +
           array_bytes(batch_size, index);
}

static slot *slot_with_work(ts_prefetch *p)
{
    for (int64_t i = 0; !p->open && p->next_filled < p->batches && i < p->slot_count; i++) {
        slot *s = &p->slots[i];
        if (s->state != FREE)
            continue;
        *s = (slot){ .state = FILLING, .number = p->next_filled++, .batch = s->batch };
        s->batch.count = ts_min(p->batch_size, p->order.count - s->number * p->batch_size);
        p->open = s;
    }
    return p->open;
}

/* Whether this thread has gone to the disk since it last asked. */
static bool has_read_disk(long *reads)
{
    struct rusage usage;
    if (getrusage(RUSAGE_THREAD, &usage) != 0)
        return false;
    long before = *reads;
    *reads = usage.ru_inblock + usage.ru_majflt;
    return *reads != before;
}

/* Page faults wait for one read at a time, and read far around it. Announcing the windows overlaps
 * their reads and takes only what is needed, but is wasted on those that are in memory. */
static void fill(const ts_prefetch *p, const slot *s, int64_t first, int64_t count, bool is_cold)
{
    const ts_windows *windows = p->windows;
    int64_t *indices = s->batch.indices + first;
    for (int64_t i = 0; i < count; i++)
        indices[i] = ts_order_window(&p->order, s->number * p->batch_size + first + i);
    if (is_cold)
        ts_windows_announce(windows, indices, count);
    char *labels = s->batch.labels;
    ts_windows_gather(windows, indices, count,
                      (char *)s->batch.values + first * windows->values.bytes,
                      labels ? labels + first * windows->labels.bytes : NULL);
}

static void *serve(void *argument)
{
    ts_prefetch *p = argument;
    long reads = -1;
    pthread_mutex_lock(&p->lock);
    while (!p->is_closing) {
        slot *s = slot_with_work(p);
        if (!s) {
            pthread_cond_wait(&p->has_work, &p->lock);
            continue;
        }
        int64_t first = s->taken;
        int64_t count = ts_min(p->share, s->batch.count - first);
        if ((s->taken += count) == s->batch.count)
            p->open = NULL;
        p->busy_threads++;
        pthread_mutex_unlock(&p->lock);

        fill(p, s, first, count, has_read_disk(&reads));

        pthread_mutex_lock(&p->lock);
        if ((s->filled += count) == s->batch.count)
            s->state = READY;
        if (--p->busy_threads == 0 || s->state == READY)
            pthread_cond_broadcast(&p->has_progress);
    }
    pthread_mutex_unlock(&p->lock);
    return NULL;
}

static ts_status start_threads(ts_prefetch *p, int64_t count)
{
    if (!(p->threads = ts_calloc((size_t)count, sizeof *p->threads)))
        return TS_ERR_MEMORY;
    int error = 0;
    while (p->thread_count < count &&
           !(error = ts_thread_start(&p->threads[p->thread_count], serve, p)))
        p->thread_count++;
    if (error)
        return ts_fail(TS_ERR_MEMORY,
                       "cannot start the loader's thread %" PRId64 ": %s; lower threads",
                       p->thread_count + 1, strerror(error));
    return TS_OK;
}

ts_status ts_prefetch_create(const ts_windows *windows, int64_t batch_size, char *memory,
                             int64_t slots, int64_t threads, ts_prefetch **out)
{
    *out = NULL;
    ts_prefetch *p = ts_calloc(1, sizeof *p + (size_t)slots * sizeof *p->slots);
    if (!p)
        return TS_ERR_MEMORY;
    p->windows = windows;
    p->batch_size = batch_size;
    p->share = ts_clamp(SHARE_BYTES / ts_max(windows->values.bytes, 1), 1, SHARE_WINDOWS);
    pthread_mutex_init(&p->lock, NULL);
    ts_condition_init(&p->has_work);
    ts_condition_init(&p->has_progress);
    p->slot_count = slots;
    for (int64_t i = 0; i < slots; i++) {
        char *values = memory + i * ts_prefetch_slot_bytes(windows, batch_size);
        char *labels = values + array_bytes(batch_size, windows->values.bytes);
        void *indices = labels + array_bytes(batch_size, windows->labels.bytes);
        p->slots[i].batch = (ts_batch){ .slot = i,
                                        .values = values,
                                        .labels = windows->labels.source ? labels : NULL,
                                        .indices = indices };
    }

    ts_status status = start_threads(p, threads);
    if (status == TS_OK)
        *out = p;
    else
        ts_prefetch_destroy(p);
    return status;
}

void ts_prefetch_start(ts_prefetch *p, const ts_order *order, int64_t first_batch)
{
    pthread_mutex_lock(&p->lock);
    p->open = NULL;
    p->batches = 0;
    while (p->busy_threads > 0)
        pthread_cond_wait(&p->has_progress, &p->lock);
    for (int64_t i = 0; i < p->slot_count; i++)
        if (p->slots[i].state != LENT)
            p->slots[i].state = FREE;
    p->has_started = true;
    p->order = *order;
    p->batches = ts_ceil_div(order->count, p->batch_size);
    p->next_filled = p->next_lent = first_batch;
    pthread_cond_broadcast(&p->has_work);
    pthread_mutex_unlock(&p->lock);
}

static ts_status lend(ts_prefetch *p, double timeout_s, ts_batch *out)
{
    if (!p->has_started)
        return ts_fail(TS_ERR_ARGUMENT, "the loader has no epoch; call ts_loader_start() first");
    struct timespec deadline = ts_time_after(timeout_s);
    for (bool is_late = false; p->next_lent < p->batches;) {
        int64_t lent = 0;
        for (slot *s = p->slots; s < p->slots + p->slot_count; s++) {
            lent += s->state == LENT;
            if (s->state == READY && s->number == p->next_lent) {
                s->state = LENT;
                p->next_lent++;
                *out = s->batch;
                return TS_OK;
            }
        }
        if (lent == p->slot_count)
            return ts_fail(TS_ERR_ARGUMENT,
                           "all %" PRId64 " slots are held; hand one back with ts_loader_release()",
                           lent);
        if (is_late)
            return ts_fail(TS_ERR_FILE,
                           "batch %" PRId64 " has not been read after %g s; check the data's disk, "
                           "or raise timeout_s",
                           p->next_lent, timeout_s);
        is_late = pthread_cond_timedwait(&p->has_progress, &p->lock, &deadline) == ETIMEDOUT;
    }
    *out = (ts_batch){ .slot = -1 };
    return TS_OK;
}

ts_status ts_prefetch_next(ts_prefetch *p, double timeout_s, ts_batch *out)
{
    pthread_mutex_lock(&p->lock);
    ts_status status = lend(p, timeout_s, out);
    pthread_mutex_unlock(&p->lock);
    return status;
}

ts_status ts_prefetch_release(ts_prefetch *p, int64_t index)
{
    pthread_mutex_lock(&p->lock);
    bool is_lent = index >= 0 && index < p->slot_count && p->slots[index].state == LENT;
    if (is_lent) {
        p->slots[index].state = FREE;
        pthread_cond_broadcast(&p->has_work);
    }
    pthread_mutex_unlock(&p->lock);
    if (!is_lent)
        return ts_fail(TS_ERR_ARGUMENT, "slot %" PRId64 " is not held; release each batch once",
                       index);
    return TS_OK;
}

void ts_prefetch_destroy(ts_prefetch *p)
{
    if (!p)
        return;
    pthread_mutex_lock(&p->lock);
    p->is_closing = true;
    pthread_cond_broadcast(&p->has_work);
    pthread_mutex_unlock(&p->lock);
    for (int64_t i = 0; i < p->thread_count; i++)
        pthread_join(p->threads[i], NULL);
    pthread_cond_destroy(&p->has_work);
    pthread_cond_destroy(&p->has_progress);
    pthread_mutex_destroy(&p->lock);
    ts_free(p->threads);
    ts_free(p);
}
