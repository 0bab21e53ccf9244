/* Choosing the values that the backward pass computes again in place of having them kept. */
#ifndef TS_PLAN_RECOMPUTE_H
#define TS_PLAN_RECOMPUTE_H

#include "plan/itinerary.h"

/* Lets values go until the lives fit in `room_bytes`, as far as that is faster than the disk. It
 * starts from the choices that are there now, and leaves the itinerary listed. */
ts_status ts_recompute_to_fit(ts_itinerary *itinerary, int64_t room_bytes, bool *out_fits);

#endif
