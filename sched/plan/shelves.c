#include "plan/shelves.h"

#include <stdlib.h>

#include "core/integer.h"
#include "plan/cost.h"

/* A life in a sorted list. */
typedef struct ranked {
    double key;
    ts_life *life;
} ranked;

typedef struct shelver {
    ts_itinerary *itinerary;
    int64_t count;
    ranked *ranks;
    const ts_life **placed; /* by offset */
    int64_t *load;
} shelver;

static int64_t bytes_on(const ts_itinerary *itinerary, const ts_life *life, ts_shelf shelf)
{
    return shelf == TS_SHELF_DEVICE ? itinerary->flow->tensors[life->tensor].device_bytes
                                    : life->bytes;
}

static bool may_move_down(const ts_itinerary *itinerary, const ts_life *life)
{
    return !life->inherited &&
           (life->shelf == TS_SHELF_DEVICE || itinerary->flow->tensors[life->tensor].may_spill);
}

int64_t ts_shelves_load(const ts_itinerary *itinerary, ts_shelf shelf, int64_t *out)
{
    memset(out, 0, (size_t)(itinerary->visits.count + 2) * sizeof *out);
    const ts_life *lives = itinerary->lives.at;
    for (const ts_life *life = lives; life < lives + itinerary->lives.count; life++)
        if (shelf == TS_SHELVES || life->shelf == shelf) {
            out[life->first] += bytes_on(itinerary, life, shelf);
            out[life->last + 1] -= bytes_on(itinerary, life, shelf);
        }
    int64_t most = out[0];
    for (int64_t visit = 1; visit < itinerary->visits.count; visit++)
        most = ts_max(most, out[visit] += out[visit - 1]);
    return most;
}

double ts_shelves_disk_seconds(const ts_itinerary *itinerary)
{
    double bytes = 0;
    const ts_life *lives = itinerary->lives.at;
    for (const ts_life *life = lives; life < lives + itinerary->lives.count; life++)
        bytes += life->shelf == TS_SHELF_DISK ? (double)life->bytes * life->touches : 0;
    return bytes / TS_DISK_BYTES_PER_S;
}

static int highest_first(const void *first, const void *second)
{
    const ranked *a = first;
    const ranked *b = second;
    if (a->key != b->key)
        return a->key < b->key ? 1 : -1;
    return a->life < b->life ? -1 : a->life > b->life;
}

static void rank(shelver *s, double (*key)(const ts_itinerary *, const ts_life *))
{
    for (int64_t i = 0; i < s->count; i++) {
        ts_life *life = &s->itinerary->lives.at[i];
        s->ranks[i] = (ranked){ key(s->itinerary, life), life };
    }
    qsort(s->ranks, (size_t)s->count, sizeof *s->ranks, highest_first);
}

static double busyness(const ts_itinerary *itinerary, const ts_life *life)
{
    return !may_move_down(itinerary, life) ? 1e9
                                           : (double)life->touches / (life->last - life->first + 1);
}

/* What is kept goes at the bottom, as a stack, so that the backward pass frees it from the top. */
static double precedence(const ts_itinerary *itinerary, const ts_life *life)
{
    if (ts_life_is_kept(itinerary, life))
        return (double)life->last + 1;
    return -1 / (double)(life->bytes + 1);
}

/* Moves down from a shelf those that would take it over its room, the least busy first. */
static void thin_out(shelver *s, ts_shelf shelf, int64_t room)
{
    if (ts_shelves_load(s->itinerary, shelf, s->load) <= room)
        return;
    rank(s, busyness);
    memset(s->load, 0, (size_t)(s->itinerary->visits.count + 2) * sizeof *s->load);
    for (int64_t i = 0; i < s->count; i++) {
        ts_life *life = s->ranks[i].life;
        int64_t bytes = bytes_on(s->itinerary, life, shelf);
        for (int32_t visit = life->first; life->shelf == shelf && visit <= life->last; visit++)
            if (may_move_down(s->itinerary, life) && s->load[visit] + bytes > room)
                life->shelf++;
        for (int32_t visit = life->first; life->shelf == shelf && visit <= life->last; visit++)
            s->load[visit] += bytes;
    }
}

static int64_t end_of(const shelver *s, const ts_life *life)
{
    return life->offset + bytes_on(s->itinerary, life, life->shelf);
}

/* Moves a life to the lowest gap among the first so many that are placed. */
static void find_gap(const shelver *s, int64_t count, ts_life *life)
{
    life->offset = 0;
    for (int64_t i = 0; i < count && s->placed[i]->offset < end_of(s, life); i++)
        if (s->placed[i]->first <= life->last && life->first <= s->placed[i]->last)
            life->offset = ts_max(life->offset, end_of(s, s->placed[i]));
}

/* A life for which no gap is left moves down too. Returns the bytes that are used. */
static int64_t lay_out(shelver *s, ts_shelf shelf, int64_t room)
{
    rank(s, precedence);
    int64_t count = 0;
    int64_t top = 0;
    for (int inherited = 1; inherited >= 0; inherited--)
        for (int64_t i = 0; i < s->count; i++) {
            ts_life *life = s->ranks[i].life;
            if (life->shelf != shelf || life->inherited != inherited)
                continue;
            if (!inherited)
                find_gap(s, count, life);
            if (may_move_down(s->itinerary, life) && end_of(s, life) > room) {
                life->shelf++;
                continue;
            }
            int64_t at = count++;
            for (; at > 0 && s->placed[at - 1]->offset > life->offset; at--)
                s->placed[at] = s->placed[at - 1];
            s->placed[at] = life;
            top = ts_max(top, end_of(s, life));
        }
    return top;
}

static void assign(shelver *s, const int64_t *room, double fill)
{
    for (ts_life *life = s->itinerary->lives.at; life < s->itinerary->lives.at + s->count; life++)
        if (!life->inherited)
            life->shelf = room[TS_SHELF_DEVICE] > 0 && bytes_on(s->itinerary, life, TS_SHELF_DEVICE)
                              ? TS_SHELF_DEVICE
                              : TS_SHELF_HOST;
    for (ts_shelf shelf = 0; shelf < TS_SHELVES; shelf++) {
        int64_t limit = shelf == TS_SHELF_DISK ? INT64_MAX : ts_max(room[shelf], 0);
        if (shelf != TS_SHELF_DISK)
            thin_out(s, shelf, (int64_t)(fill * (double)limit));
        s->itinerary->shelf_bytes[shelf] = lay_out(s, shelf, limit);
    }
}

ts_status ts_shelves_assign(ts_itinerary *itinerary, const int64_t room[TS_SHELVES], double fill)
{
    size_t count = (size_t)itinerary->lives.count;
    shelver s = { itinerary, itinerary->lives.count, ts_calloc(count, sizeof *s.ranks),
                  ts_calloc(count, sizeof(ts_life *)),
                  ts_calloc((size_t)itinerary->visits.count + 2, sizeof *s.load) };
    ts_status status = s.ranks && s.placed && s.load ? TS_OK : TS_ERR_MEMORY;
    if (status == TS_OK)
        assign(&s, room, fill);
    ts_free(s.ranks);
    ts_free(s.placed);
    ts_free(s.load);
    return status;
}
