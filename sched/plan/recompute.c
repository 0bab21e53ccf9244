/* Each value is tried by itself, and they are then dropped in the order of the time that they cost
 * for the overflow that they cure. What one cures depends on the others, so each drop is checked.
 */
#include "plan/recompute.h"

#include <stdlib.h>

#include "core/integer.h"
#include "plan/cost.h"
#include "plan/shelves.h"

#define ROUNDS 3

/* Each trial lists the whole itinerary, so only this many of the largest values are tried. */
#define MOST_CANDIDATES 256

typedef struct candidate {
    int32_t value;
    double key;
} candidate;

typedef struct standing {
    double overflow; /* bytes past the room, summed over the visits */
    double seconds;
} standing;

typedef struct chooser {
    ts_itinerary *itinerary;
    int64_t room_bytes;
    int64_t *load;
    candidate *candidates;
    int32_t count;
    standing now;
} chooser;

static ts_status measure(const chooser *c, standing *out)
{
    TS_TRY(ts_itinerary_list(c->itinerary));
    ts_shelves_load(c->itinerary, TS_SHELVES, c->load);
    *out = (standing){ .seconds = c->itinerary->seconds };
    for (int64_t visit = 0; visit < c->itinerary->visits.count; visit++)
        out->overflow += (double)ts_max(c->load[visit] - c->room_bytes, 0);
    return TS_OK;
}

static bool *dropped(const chooser *c, const candidate *which)
{
    return &c->itinerary->values[which->value].dropped;
}

/* How things would stand with the opposite choice for one value. */
static ts_status try_flipping(const chooser *c, const candidate *which, standing *out)
{
    *dropped(c, which) ^= true;
    ts_status status = measure(c, out);
    *dropped(c, which) ^= true;
    return status;
}

static int lowest_first(const void *first, const void *second)
{
    const candidate *a = first;
    const candidate *b = second;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->value - b->value;
}

static void list_candidates(chooser *c)
{
    const ts_itinerary *it = c->itinerary;
    for (const ts_leg *leg = it->legs.at; leg < it->legs.at + it->legs.count; leg++)
        if (it->values[leg->root].needed)
            c->candidates[c->count++] =
                (candidate){ leg->root,
                             -(double)ts_flow_bytes(it->flow, ts_value_tensor(leg->root)) };
    qsort(c->candidates, (size_t)c->count, sizeof *c->candidates, lowest_first);
    c->count = (int32_t)ts_min(c->count, MOST_CANDIDATES);
}

static bool pays(const chooser *c, const candidate *which, const standing *then)
{
    double bytes = (double)ts_flow_bytes(c->itinerary->flow, ts_value_tensor(which->value));
    double spill_seconds = 3 * bytes / TS_DISK_BYTES_PER_S; /* one write, and two reads */
    return then->overflow < c->now.overflow && then->seconds - c->now.seconds < spill_seconds;
}

static ts_status drop_round(chooser *c, bool *progress)
{
    standing then;
    for (candidate *next = c->candidates; next < c->candidates + c->count; next++) {
        if (*dropped(c, next))
            continue;
        TS_TRY(try_flipping(c, next, &then));
        next->key = pays(c, next, &then)
                        ? (then.seconds - c->now.seconds) / (c->now.overflow - then.overflow)
                        : 1e30;
    }
    qsort(c->candidates, (size_t)c->count, sizeof *c->candidates, lowest_first);

    *progress = false;
    for (candidate *next = c->candidates; next < c->candidates + c->count && c->now.overflow > 0;
         next++) {
        if (*dropped(c, next))
            continue;
        TS_TRY(try_flipping(c, next, &then));
        if (pays(c, next, &then)) {
            *dropped(c, next) = *progress = true;
            c->now = then;
        }
    }
    return TS_OK;
}

/* Later drops may have made earlier ones needless. */
static ts_status take_back(chooser *c)
{
    for (int32_t i = c->count - 1; i >= 0; i--) {
        standing then;
        if (!*dropped(c, &c->candidates[i]))
            continue;
        TS_TRY(try_flipping(c, &c->candidates[i], &then));
        if (then.overflow <= c->now.overflow) {
            *dropped(c, &c->candidates[i]) = false;
            c->now = then;
        }
    }
    return TS_OK;
}

static ts_status choose(chooser *c)
{
    TS_TRY(measure(c, &c->now));
    if (c->now.overflow == 0 || c->itinerary->flow->request->checkpoint)
        return TS_OK;
    list_candidates(c);
    bool progress = true;
    for (int round = 0; round < ROUNDS && progress && c->now.overflow > 0; round++)
        TS_TRY(drop_round(c, &progress));
    TS_TRY(take_back(c));
    return ts_itinerary_list(c->itinerary);
}

ts_status ts_recompute_to_fit(ts_itinerary *itinerary, int64_t room_bytes)
{
    size_t legs = (size_t)itinerary->legs.count;
    chooser c = { .itinerary = itinerary,
                  .room_bytes = room_bytes,
                  .load = ts_calloc(3 * legs + 2, sizeof *c.load),
                  .candidates = ts_calloc(legs, sizeof *c.candidates) };
    ts_status status = c.load && c.candidates ? choose(&c) : TS_ERR_MEMORY;
    ts_free(c.load);
    ts_free(c.candidates);
    return status;
}
