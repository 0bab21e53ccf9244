/* The order in which stages run, and how long each whole tensor lives. */
#ifndef TS_PLAN_ITINERARY_H
#define TS_PLAN_ITINERARY_H

#include "plan/partition.h"
#include "plan/plan.h"

/* A stage, with the tensors between stages that its passes touch. */
typedef struct ts_leg {
    const ts_run *run;
    int32_t root;
    bool runs_backward, loads_root;
    /* Into the itinerary's `touched`. */
    ts_span forward_loads, backward_loads, backward_stores;
} ts_leg;

typedef struct ts_visit {
    int32_t leg;
    ts_pass pass;
} ts_visit;

/* A tensor in the library's own memory, from the visit that first writes it to the last that reads
 * it. A value that is recomputed has several lives. */
typedef struct ts_life {
    int64_t tensor, bytes;
    int32_t first, last;
    int32_t touches;
    /* Its longest wait inside the backward pass, in visits, and the leg that was last served
     * before. */
    int32_t longest_gap, gap_after;
    int32_t served; /* the leg of its latest touch; past the last in the forward pass */
    bool inherited; /* from the checkpoint, which has set its place */
    ts_shelf shelf;
    int64_t offset;
} ts_life;

typedef struct ts_itinerary_value {
    int32_t leg;           /* whose root it is, or -1 */
    int32_t contributions; /* the terms that add up to its gradient, a given one included */
    bool needed;           /* the backward pass loads it */
    bool loaded;           /* some pass does */

    /* The planner's choices. */
    bool dropped; /* it is not kept from the forward pass */
    /* It is let go once the backward pass is done with these legs. Leg 0, the last, means none. */
    int32_t released_after[TS_MOST_RELEASES];

    /* While the visits are being listed. */
    bool awaited;
    int32_t lives[2]; /* of the value and of its gradient, or -1 */
} ts_itinerary_value;

typedef struct ts_itinerary {
    const ts_flow *flow;
    ts_itinerary_value *values;
    TS_ARRAY(ts_leg) legs;
    TS_ARRAY(int32_t) touched;

    TS_ARRAY(ts_visit) visits;
    int32_t serving;         /* while they are listed: the leg whose backward visit comes next */
    int32_t backward_from;   /* a visit */
    TS_ARRAY(ts_life) lives; /* by their first visit */
    double seconds;
    int64_t shelf_bytes[TS_SHELVES]; /* once the lives have places */
} ts_itinerary;

/* Takes the chosen stages, with every value kept that the backward pass needs. The itinerary starts
 * zeroed or as an earlier call left it. */
ts_status ts_itinerary_describe(ts_itinerary *itinerary, ts_partition *partition);

/* Lists the visits and the lives, for the choices that the values have now. */
ts_status ts_itinerary_list(ts_itinerary *itinerary);

void ts_itinerary_release(ts_itinerary *itinerary);

/* Whether the life goes from the forward pass into the backward pass. */
static inline bool ts_life_is_kept(const ts_itinerary *itinerary, const ts_life *life)
{
    return life->inherited ||
           (life->first < itinerary->backward_from && life->last >= itinerary->backward_from);
}

#endif
