/* The memory that holds a plan's whole tensors. A tape keeps one from a forward pass to its
 * backward pass. */
#ifndef TS_MEM_STORE_H
#define TS_MEM_STORE_H

#include "core/array.h"
#include "mem/arena.h"
#include "mem/spill.h"

/* Nearest first. The host's shelf is pinned for a device that does not work in place. */
typedef enum ts_shelf {
    TS_SHELF_DEVICE,
    TS_SHELF_HOST,
    TS_SHELF_DISK,
    TS_SHELVES,
} ts_shelf;

/* Starts zeroed. */
typedef struct ts_store {
    ts_arena devices[TS_MAX_DEVICES]; /* by the plan's device */
    ts_arena host;
    ts_spill *disk;
    int64_t window_bytes; /* the host memory that `disk` takes */
} ts_store;

typedef struct ts_store_order {
    int64_t bytes[TS_SHELVES];
    int64_t window_bytes;
    int device_count;
    /* Each device's own arena, whose source of memory its shelf shares. */
    const ts_arena *models[TS_MAX_DEVICES];
    const char *directory; /* empty for the default */
    bool keeps_contents;   /* and then the devices' shelves are large enough already */
} ts_store_order;

/* Holds at least what is ordered. */
ts_status ts_store_reserve(ts_store *store, const ts_store_order *order);

static inline int64_t ts_store_host_bytes(const ts_store *store)
{
    return store->host.bytes + store->window_bytes;
}

int64_t ts_store_device_bytes(const ts_store *store, const ts_device *device);

/* With NULL, on every device. */
void ts_store_release_device(ts_store *store, const ts_device *device);
void ts_store_release_disk(ts_store *store);
void ts_store_release(ts_store *store);

/* Forgets its memory, which work that is stuck may yet use. */
void ts_store_abandon(ts_store *store);

#endif
