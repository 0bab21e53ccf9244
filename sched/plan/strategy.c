/* There are three ways to need less room: longer stages, which recompute inside each tile; running
 * whole stages again; and the disk. A price on the bytes between stages brings the first, and a few
 * prices are tried, each with as much of the other two as is then needed. */
#include "plan/strategy.h"

#include <math.h>

#include "core/integer.h"
#include "plan/recompute.h"
#include "plan/shelves.h"

/* As multiples of the unbounded itinerary's seconds for each byte. */
static const double prices[] = { 0, 0.05, 0.15, 0.4, 1, 3 };

/* Shares of the room, tried in turn until the gaps between tensors push none onto the disk. */
static const double fills[] = { 1, 0.93, 0.85, 0.7 };

static ts_status keep_all(ts_partition *partition, double price, ts_itinerary *itinerary)
{
    TS_TRY(ts_partition_choose(partition, price));
    TS_TRY(ts_itinerary_describe(itinerary, partition));
    return ts_itinerary_list(itinerary);
}

ts_status ts_strategy_unbounded(ts_partition *partition, ts_itinerary *itinerary)
{
    return keep_all(partition, 0, itinerary);
}

/* From the choices that the itinerary has now, with this much of the room. */
static ts_status squeeze(ts_itinerary *itinerary, const int64_t *room, double fill)
{
    int64_t bytes = room[TS_SHELF_DEVICE] + ts_max(room[TS_SHELF_HOST], 0);
    TS_TRY(ts_recompute_to_fit(itinerary, (int64_t)(fill * (double)bytes)));
    return ts_shelves_assign(itinerary, room, fill);
}

static double seconds_per_byte(const ts_itinerary *itinerary)
{
    double bytes = 1;
    for (int64_t i = 0; i < itinerary->legs.count; i++)
        bytes +=
            (double)ts_flow_bytes(itinerary->flow, ts_value_tensor(itinerary->legs.at[i].root));
    return itinerary->seconds / bytes;
}

ts_status ts_strategy_choose(ts_partition *partition, const int64_t room[TS_SHELVES],
                             ts_itinerary *itinerary, bool *out_bound)
{
    TS_TRY(keep_all(partition, 0, itinerary));
    TS_TRY(ts_shelves_assign(itinerary, room, 1));
    *out_bound = itinerary->shelf_bytes[TS_SHELF_DISK] > 0;
    if (!*out_bound)
        return TS_OK;

    double unit = seconds_per_byte(itinerary);
    double least = INFINITY;
    int best_price = 0;
    int best_fill = 0;
    for (int p = 0; p < (partition->flow->request->checkpoint ? 1 : TS_COUNT(prices)); p++) {
        TS_TRY(keep_all(partition, prices[p] * unit, itinerary));
        for (int f = 0; f < TS_COUNT(fills) && itinerary->seconds < least; f++) {
            TS_TRY(squeeze(itinerary, room, fills[f]));
            double seconds = itinerary->seconds + ts_shelves_disk_seconds(itinerary);
            if (seconds < least) {
                least = seconds;
                best_price = p;
                best_fill = f;
            }
        }
    }
    TS_TRY(keep_all(partition, prices[best_price] * unit, itinerary));
    for (int f = 0; f <= best_fill; f++)
        TS_TRY(squeeze(itinerary, room, fills[f]));
    return TS_OK;
}
