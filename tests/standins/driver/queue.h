/* Queued work, and the hostile order in which it runs. Nothing runs until the host waits for it. */
#ifndef STANDIN_DRIVER_QUEUE_H
#define STANDIN_DRIVER_QUEUE_H

#include <pthread.h>

#include "standins/driver/context.h"

#define STANDIN_MAX_SPANS 16

/* Addresses as the caller knows them. */
typedef struct standin_span {
    uintptr_t begin, end;
} standin_span;

static inline standin_span standin_span_at(uintptr_t begin, size_t bytes)
{
    return (standin_span){ begin, begin + bytes };
}

static inline bool standin_spans_overlap(standin_span a, standin_span b)
{
    return a.begin < b.end && b.begin < a.end;
}

/* A place in a stream, which events and waits share. It may outlive the stream once reached. */
typedef struct standin_mark {
    int64_t references;
    CUstream stream;
    uint64_t serial;
    bool reached;
    double time_ms;
} standin_mark;

/* Each kind of work starts with this, in one block from standin_calloc(). */
typedef struct standin_work standin_work;
struct standin_work {
    void (*run)(standin_work *work);
    /* What the work uses, as far as that is known, and what must therefore outlive it. */
    standin_span spans[STANDIN_MAX_SPANS];
    int span_count;
    const void *owner; /* a module or a plan */

    /* Work that meets other devices' stays at the head of its stream after it has run, for as long
     * as it `lingers`. Each of its partners is NULL, or a stream that has yet to get to the
     * meeting. */
    bool lingers;
    int partner_count;
    CUstream (*partner)(const standin_work *work, int index);
    void (*release)(standin_work *work); /* called before it is freed, run or not; may be NULL */

    /* The queue's own. */
    standin_work *next;
    uint64_t serial;
    pthread_t thread; /* that queued it */
    standin_mark *reaches, *awaits;
    bool faults, has_run;
};

struct CUstream_st {
    CUcontext context;
    standin_work *head, *tail;
    int length;
    CUstream next_busy;
    /* Scratch for finding out how far the stream could run. */
    standin_work *cursor;
    int looked_at;
    /* Scratch for finding out what it waits for. */
    uint64_t search;
    bool on_path;
};

void standin_work_uses(standin_work *work, uintptr_t address, size_t bytes);

/* Takes the work over, unless a test has asked for the call to fail: then it frees it. */
CUresult standin_queue_submit(CUstream stream, standin_call call, standin_work *work);
/* Queues a mark, and returns a reference to it. */
standin_mark *standin_queue_mark(CUstream stream);
void standin_queue_await(CUstream stream, standin_mark *mark);
/* Accepts NULL. */
void standin_mark_release(standin_mark *mark);

/* These run the stream to the mark, or with NULL to its end. A poll may decline to. */
CUresult standin_queue_poll(CUstream stream, const standin_mark *mark);
CUresult standin_queue_finish(CUstream stream, const standin_mark *mark);
CUresult standin_queue_finish_all(CUcontext context);
/* For a call that may wait for the device, with no deadline: a violation while the thread has work
 * there that waits for other devices, since they may never come. */
void standin_queue_may_wait(CUcontext context);
/* Whether a test has stalled the device while it has work. */
bool standin_queue_is_stuck(CUcontext context);

/* Drops the device's work without running it. */
void standin_queue_abandon(CUcontext context);
/* The same, and poisons the device. Returns its fault. */
CUresult standin_queue_fault(CUcontext context);
/* Call before `what`, which lies at `span`, goes away: work that still uses it is a violation. */
void standin_queue_forget(standin_span span, const char *what);

#endif
