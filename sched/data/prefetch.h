/* Threads that fill a few slots with an epoch's batches, in order. They share each batch, so the
 * first comes as soon as it can and the memory does not grow with their number. */
#ifndef TS_DATA_PREFETCH_H
#define TS_DATA_PREFETCH_H

#include "data/order.h"
#include "data/windows.h"

typedef struct ts_prefetch ts_prefetch;

/* Saturates at INT64_MAX. */
int64_t ts_prefetch_slot_bytes(const ts_windows *windows, int64_t batch_size);

/* The windows, and the memory of the slots, are borrowed. */
ts_status ts_prefetch_create(const ts_windows *windows, int64_t batch_size, char *memory,
                             int64_t slots, int64_t threads, ts_prefetch **out);

/* These are as for a loader. */
void ts_prefetch_start(ts_prefetch *p, const ts_order *order, int64_t first_batch);
ts_status ts_prefetch_next(ts_prefetch *p, double timeout_s, ts_batch *out);
ts_status ts_prefetch_release(ts_prefetch *p, int64_t index);
void ts_prefetch_destroy(ts_prefetch *p);

#endif
