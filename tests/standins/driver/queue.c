/* Two habits turn a missing wait into wrong data. Work is late: only what the host waits for runs,
 * with what that depends on. And work is overtaken: before a piece runs, work that was queued after
 * it on other streams, touches the same memory and is not ordered behind it, runs first. */
#include "standins/driver/queue.h"

#include <stdlib.h>
#include <time.h>

/* How far down each stream to look for work that may overtake. */
#define LOOKAHEAD 48

/* How long a call with no deadline waits for another device's work to be queued. */
#define PATIENCE_MS 20e3

/* With more in a stream, a call that queues work waits for room. */
#define STREAM_ROOM 1024

static CUstream busy; /* the streams that have work */
static uint64_t last_serial, last_search;

void standin_work_uses(standin_work *work, uintptr_t address, size_t bytes)
{
    if (work->span_count == STANDIN_MAX_SPANS)
        standin_fatal("work has more than %d operands: raise STANDIN_MAX_SPANS", STANDIN_MAX_SPANS);
    work->spans[work->span_count++] = standin_span_at(address, bytes);
}

/* The length of the stream from this thread's first work there that waits for other devices. */
static int held_by_peers(CUstream stream)
{
    int length = stream->length;
    for (const standin_work *work = stream->head; work; work = work->next, length--)
        if (work->lingers && pthread_equal(work->thread, pthread_self()))
            break;
    return length;
}

void standin_queue_may_wait(CUcontext context)
{
    for (CUstream stream = busy; stream; stream = stream->next_busy) {
        if (stream->context == context && held_by_peers(stream) > 0) {
            standin_violation("it may wait, with no deadline, for NCCL work on device %d",
                              context->ordinal);
            return;
        }
    }
}

static void append(CUstream stream, standin_work *work)
{
    if (stream->length >= STREAM_ROOM && held_by_peers(stream) == STREAM_ROOM)
        standin_violation("it waits for room, with no deadline, behind NCCL work on device %d",
                          stream->context->ordinal);
    stream->length++;
    work->serial = ++last_serial;
    work->thread = pthread_self();
    if (stream->head) {
        stream->tail->next = work;
    } else {
        stream->head = work;
        stream->next_busy = busy;
        busy = stream;
    }
    stream->tail = work;
}

CUresult standin_queue_submit(CUstream stream, standin_call call, standin_work *work)
{
    standin_failure failure;
    work->faults = standin_injected(stream->context->ordinal, call, &failure);
    if (work->faults && failure == STANDIN_OUT_OF_MEMORY) {
        free(work);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    append(stream, work);
    return CUDA_SUCCESS;
}

standin_mark *standin_queue_mark(CUstream stream)
{
    standin_work *work = standin_calloc(sizeof *work);
    work->reaches = standin_calloc(sizeof *work->reaches);
    append(stream, work);
    *work->reaches = (standin_mark){ .references = 2, .stream = stream, .serial = work->serial };
    return work->reaches;
}

void standin_queue_await(CUstream stream, standin_mark *mark)
{
    standin_work *work = standin_calloc(sizeof *work);
    work->awaits = mark;
    mark->references++;
    append(stream, work);
}

void standin_mark_release(standin_mark *mark)
{
    if (mark && --mark->references == 0)
        free(mark);
}

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

static void retire_head(CUstream stream)
{
    standin_work *work = stream->head;
    if (work->reaches) {
        work->reaches->reached = true;
        work->reaches->time_ms = now_ms();
    }
    standin_mark_release(work->reaches);
    standin_mark_release(work->awaits);
    if (work->release)
        work->release(work);
    stream->head = work->next;
    stream->length--;
    free(work);
    if (stream->head)
        return;
    for (CUstream *link = &busy; *link; link = &(*link)->next_busy) {
        if (*link == stream) {
            *link = stream->next_busy;
            return;
        }
    }
}

static CUstream first_busy(CUcontext context)
{
    CUstream stream = busy;
    while (stream && stream->context != context)
        stream = stream->next_busy;
    return stream;
}

void standin_queue_abandon(CUcontext context)
{
    for (CUstream stream; (stream = first_busy(context));)
        retire_head(stream);
}

CUresult standin_queue_fault(CUcontext context)
{
    context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    standin_queue_abandon(context);
    return CUDA_ERROR_ILLEGAL_ADDRESS;
}

static void run_head(CUstream stream)
{
    standin_work *work = stream->head;
    if (work->faults) {
        standin_queue_fault(stream->context);
        return;
    }
    if (work->run && !work->has_run)
        work->run(work);
    work->has_run = true;
    if (!work->lingers)
        retire_head(stream);
}

static bool is_behind(CUstream stream, uint64_t serial)
{
    return stream->head && stream->head->serial <= serial;
}

/* NOLINTNEXTLINE(misc-no-recursion): each stream is visited once */
static CUstream search_from(CUstream stream, bool *deadlocked)
{
    if (stream->search == last_search) {
        *deadlocked |= stream->on_path;
        return NULL;
    }
    const standin_work *work = stream->head;
    bool awaits = work->awaits && !work->awaits->reached;
    if (!awaits && !(work->has_run && work->lingers))
        return stream;
    stream->search = last_search;
    stream->on_path = true;
    CUstream found = awaits ? search_from(work->awaits->stream, deadlocked) : NULL;
    for (int i = 0; i < work->partner_count && !found; i++) {
        CUstream partner = work->partner(work, i);
        found = partner ? search_from(partner, deadlocked) : NULL;
    }
    stream->on_path = false;
    return found;
}

/* A stream whose first work has to run before `stream` can go on; perhaps `stream` itself. NULL if
 * it waits for work that has not been queued or, with `deadlocked` set, for a ring of streams. */
static CUstream bottleneck(CUstream stream, bool *deadlocked)
{
    last_search++;
    *deadlocked = false;
    return search_from(stream, deadlocked);
}

static bool cursor_can_move(CUstream stream)
{
    if (!stream->cursor || stream->looked_at == LOOKAHEAD || stream->cursor->lingers)
        return false;
    const standin_mark *mark = stream->cursor->awaits;
    if (!mark || mark->reached)
        return true;
    return !mark->stream->cursor || mark->stream->cursor->serial > mark->serial;
}

/* Leaves each stream's cursor at the first work that could not run while `held` stands still. */
static void look_ahead(CUstream held)
{
    for (CUstream stream = busy; stream; stream = stream->next_busy) {
        stream->cursor = stream->head;
        stream->looked_at = 0;
    }
    for (bool moved = true; moved;) {
        moved = false;
        for (CUstream stream = busy; stream; stream = stream->next_busy) {
            for (; stream != held && cursor_can_move(stream); moved = true) {
                stream->cursor = stream->cursor->next;
                stream->looked_at++;
            }
        }
    }
}

static bool touches(const standin_work *work, standin_span span)
{
    for (int i = 0; i < work->span_count; i++)
        if (standin_spans_overlap(work->spans[i], span))
            return true;
    return false;
}

static bool share_memory(const standin_work *a, const standin_work *b)
{
    for (int i = 0; i < b->span_count; i++)
        if (touches(a, b->spans[i]))
            return true;
    return false;
}

/* Runs a stream past some work, or as near as it gets while `held` stands still. */
static bool run_past(CUstream stream, uint64_t serial, CUstream held)
{
    bool ran = false, deadlocked;
    for (; is_behind(stream, serial); ran = true) {
        CUstream next = bottleneck(stream, &deadlocked);
        if (!next || next == held)
            break;
        run_head(next);
    }
    return ran;
}

/* How far a kernel reaches from its pointers is unknown, so one stream, `runaway`, overtakes
 * whatever it touches. Returns whether any work ran. */
static bool overtake(CUstream held, CUstream runaway)
{
    const standin_work *victim = held->head;
    look_ahead(held);
    for (CUstream stream = busy; stream; stream = stream->next_busy) {
        /* Only trying tells whether a meeting can take place. */
        const standin_work *end = stream->cursor;
        if (end && end->lingers && stream != held)
            end = end->next;
        for (const standin_work *work = stream->head; work && work != end; work = work->next) {
            if (!work->run || work->serial < victim->serial)
                continue;
            if (stream != runaway && !share_memory(work, victim))
                continue;
            if (run_past(stream, work->serial, held))
                return true;
        }
    }
    return false;
}

/* Any busy stream, or half of the time none. */
static CUstream choose_runaway(void)
{
    uint32_t count = 0;
    for (CUstream stream = busy; stream; stream = stream->next_busy)
        count++;
    CUstream chosen = busy;
    for (uint32_t skip = standin_random(2 * count); chosen && skip > 0; skip--)
        chosen = chosen->next_busy;
    return chosen;
}

static bool is_done(CUstream stream, const standin_mark *mark)
{
    return mark ? mark->reached : !stream->head;
}

/* "Not ready" means that another device's work has yet to be queued. */
static CUresult advance(CUstream stream, const standin_mark *mark)
{
    CUstream runaway = choose_runaway();
    while (!is_done(stream, mark)) {
        bool deadlocked;
        CUstream next = bottleneck(stream, &deadlocked);
        if (!next && deadlocked)
            return STANDIN_REFUSE(standin_queue_fault(stream->context),
                                  "deadlock: device %d waits for NCCL work that waits for itself. "
                                  "Group sends with receives, and keep one order on all members",
                                  stream->context->ordinal);
        if (!next)
            return CUDA_ERROR_NOT_READY;
        if (!next->head->run || next->head->has_run || !overtake(next, runaway))
            run_head(next);
    }
    return stream->context->fault;
}

CUresult standin_queue_finish(CUstream stream, const standin_mark *mark)
{
    double deadline_ms = now_ms() + PATIENCE_MS;
    while (is_done(stream, mark) || (!standin.stalled && now_ms() < deadline_ms)) {
        CUresult result = advance(stream, mark);
        if (result != CUDA_ERROR_NOT_READY)
            return result;
        standin_pause();
    }
    return STANDIN_REFUSE(CUDA_ERROR_NOT_READY, "a wait with no deadline would never end");
}

CUresult standin_queue_poll(CUstream stream, const standin_mark *mark)
{
    if (!is_done(stream, mark) && (standin.stalled || standin_random(4) == 0))
        return CUDA_ERROR_NOT_READY;
    return advance(stream, mark);
}

bool standin_queue_is_stuck(CUcontext context)
{
    return standin.stalled && first_busy(context);
}

CUresult standin_queue_finish_all(CUcontext context)
{
    for (CUstream stream; (stream = first_busy(context));)
        STANDIN_TRY(standin_queue_finish(stream, NULL));
    return context->fault;
}

static CUstream first_user(standin_span span)
{
    for (CUstream stream = busy; stream; stream = stream->next_busy)
        for (const standin_work *work = stream->head; work; work = work->next)
            if ((uintptr_t)work->owner == span.begin || touches(work, span))
                return stream;
    return NULL;
}

void standin_queue_forget(standin_span span, const char *what)
{
    for (CUstream stream; (stream = first_user(span));) {
        /* A caller that has given up on a hung device has nothing to wait for. */
        if (!standin.stalled)
            standin_violation("queued work on device %d still uses the %s",
                              stream->context->ordinal, what);
        standin_queue_abandon(stream->context);
    }
}
