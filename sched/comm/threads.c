/* Ranks that are threads. Whichever side of a letter comes second does the copying. */
#include <pthread.h>
#include <string.h>

#include "comm/ranks.h"
#include "core/alloc.h"
#include "core/clock.h"

enum {
    NEXT,
    STATE
};

enum {
    WAITING,
    COPYING,
    DONE,
    MISMATCHED
};

typedef struct office office;

typedef struct desk {
    ts_ranks base;
    office *office;
    pthread_cond_t arrival;
    const ts_letter *awaited;
} desk;

struct office {
    pthread_mutex_t lock; /* over all of this, and the state of every letter */
    int open_desks;
    ts_letter **unmatched; /* lists, by sender and then by receiver */
    desk desks[];
};

static ts_letter **list_of(const desk *d, const ts_letter *letter)
{
    int sender = letter->sends ? d->base.own : letter->peer;
    int receiver = letter->sends ? letter->peer : d->base.own;
    return &d->office->unmatched[sender * d->base.count + receiver];
}

static ts_letter **after(ts_letter *letter)
{
    return (ts_letter **)&letter->carrier.pointers[NEXT];
}

/* Called with the lock, which it lets go of while it copies. */
static void deliver(desk *d, ts_letter *ours, ts_letter *theirs)
{
    bool matches = ours->bytes == theirs->bytes;
    theirs->carrier.words[STATE] = COPYING;
    pthread_mutex_unlock(&d->office->lock);
    if (matches && ours->bytes > 0)
        memcpy((ours->sends ? theirs : ours)->data, (ours->sends ? ours : theirs)->data,
               (size_t)ours->bytes);
    pthread_mutex_lock(&d->office->lock);
    ours->carrier.words[STATE] = theirs->carrier.words[STATE] = matches ? DONE : MISMATCHED;
    desk *peer = &d->office->desks[ours->peer];
    if (peer->awaited == theirs)
        pthread_cond_signal(&peer->arrival);
}

static const char *post(ts_ranks *ranks, ts_letter *letter)
{
    desk *d = (desk *)ranks;
    *after(letter) = NULL;
    letter->carrier.words[STATE] = WAITING;
    pthread_mutex_lock(&d->office->lock);
    ts_letter **link = list_of(d, letter);
    while (*link && ((*link)->sends == letter->sends || (*link)->tag != letter->tag))
        link = after(*link);
    ts_letter *theirs = *link;
    *link = theirs ? *after(theirs) : letter;
    if (theirs)
        deliver(d, letter, theirs);
    pthread_mutex_unlock(&d->office->lock);
    return NULL;
}

static const char *wait_for(ts_ranks *ranks, ts_letter *letter, double seconds, bool *out_done)
{
    desk *d = (desk *)ranks;
    pthread_mutex_lock(&d->office->lock);
    if (letter->carrier.words[STATE] < DONE && seconds > 0) {
        struct timespec until = ts_time_after(seconds);
        d->awaited = letter;
        pthread_cond_timedwait(&d->arrival, &d->office->lock, &until);
        d->awaited = NULL;
    }
    int64_t state = letter->carrier.words[STATE];
    pthread_mutex_unlock(&d->office->lock);
    *out_done = state == DONE;
    return state == MISMATCHED ? TS_LETTER_MISFITS : NULL;
}

static void forsake(ts_ranks *ranks, ts_letter *letter)
{
    desk *d = (desk *)ranks;
    pthread_mutex_lock(&d->office->lock);
    d->awaited = letter;
    while (letter->carrier.words[STATE] == COPYING)
        pthread_cond_wait(&d->arrival, &d->office->lock);
    d->awaited = NULL;
    ts_letter **link = list_of(d, letter);
    while (*link && *link != letter)
        link = after(*link);
    if (*link)
        *link = *after(letter);
    pthread_mutex_unlock(&d->office->lock);
}

static bool has_strays(ts_ranks *ranks)
{
    (void)ranks;
    return false;
}

static void destroy(ts_ranks *ranks)
{
    office *o = ((desk *)ranks)->office;
    pthread_mutex_lock(&o->lock);
    bool is_last = --o->open_desks == 0;
    pthread_mutex_unlock(&o->lock);
    if (!is_last)
        return;
    for (int i = 0; i < ranks->count; i++)
        pthread_cond_destroy(&o->desks[i].arrival);
    pthread_mutex_destroy(&o->lock);
    ts_free(o->unmatched);
    ts_free(o);
}

ts_status ts_ranks_create_threads(int32_t count, ts_ranks **out)
{
    if (count < 1 || count > TS_MAX_RANKS)
        return ts_fail(TS_ERR_ARGUMENT, "count is %d; give 1 to %d", (int)count, TS_MAX_RANKS);
    if (!out)
        return ts_fail(TS_ERR_ARGUMENT, "out is NULL; pass an array of %d pointers", (int)count);
    memset(out, 0, (size_t)count * sizeof(ts_ranks *));
    office *o = ts_calloc(1, sizeof *o + (size_t)count * sizeof(desk));
    ts_letter **lists = o ? ts_calloc((size_t)count * (size_t)count, sizeof(ts_letter *)) : NULL;
    if (!lists) {
        ts_free(o);
        return TS_ERR_MEMORY;
    }
    pthread_mutex_init(&o->lock, NULL);
    o->open_desks = count;
    o->unmatched = lists;
    for (int32_t i = 0; i < count; i++) {
        desk *d = &o->desks[i];
        d->base = (ts_ranks){ .version = TS_RANKS_VERSION,
                              .own = i,
                              .count = count,
                              .post = post,
                              .wait = wait_for,
                              .forsake = forsake,
                              .has_strays = has_strays,
                              .destroy = destroy };
        d->office = o;
        ts_condition_init(&d->arrival);
        out[i] = &d->base;
    }
    return TS_OK;
}
