/* Giving each life a shelf, and an offset there that no other uses meanwhile. */
#ifndef TS_PLAN_SHELVES_H
#define TS_PLAN_SHELVES_H

#include "plan/itinerary.h"

/* `room` is for the device and the host; the disk has no limit. Where they are short, the tensors
 * that wait longest between uses move down. Those are counted against only `fill` of the room, to
 * allow for the gaps between them. */
ts_status ts_shelves_assign(ts_itinerary *itinerary, const int64_t room[TS_SHELVES], double fill);

/* The bytes that are alive at each visit, on one shelf or with TS_SHELVES on all. `out` has an
 * entry for each visit, and two more. Returns the most. */
int64_t ts_shelves_load(const ts_itinerary *itinerary, ts_shelf shelf, int64_t *out);

/* What the lives on the disk add to the itinerary's time. */
double ts_shelves_disk_seconds(const ts_itinerary *itinerary);

#endif
