/* A tensor of the library's own that outlives the call that made it. It lies in host memory while
 * there is room, and otherwise in a nameless file that is mapped, so the host can always address
 * it.
 */
#ifndef TS_MEM_STASH_H
#define TS_MEM_STASH_H

#include <pthread.h>
#include <stdbool.h>

#include "core/status.h"

#define TS_SPARE_STASHES 16

typedef struct ts_spare_pages {
    void *memory;
    int64_t bytes;
} ts_spare_pages;

/* What a context's stashes hold. They and the context each have a reference. */
typedef struct ts_account {
    _Atomic int64_t references;
    _Atomic int64_t host_bytes, disk_bytes;

    /* The pages of stashes that have been released, oldest first. Faulting in new ones would take a
     * fifth of the time that pairs do. */
    pthread_mutex_t lock;
    _Atomic int64_t spare_bytes;
    int64_t spare_room;
    int spare_count;
    ts_spare_pages spares[TS_SPARE_STASHES];
} ts_account;

ts_status ts_account_create(ts_account **out);
/* Hands back the spare pages, and keeps none until the next stash is made. Accepts NULL. */
void ts_account_trim(ts_account *account);
/* Accepts NULL. */
void ts_account_release(ts_account *account);

/* Starts zeroed. */
typedef struct ts_stash {
    int64_t *words; /* NULL where it is only planned */
    int64_t bytes;
    int64_t held_bytes; /* more, where it has a larger one's pages */
    bool on_disk;
    struct ts_spill_file *file;
    ts_account *account;
} ts_stash;

typedef struct ts_stash_order {
    ts_account *account;
    int64_t bytes;
    int64_t host_room;     /* for all of the account */
    const char *directory; /* empty for the default */
    bool plan_only;
} ts_stash_order;

/* The contents are not cleared. Release it after a failure too. */
ts_status ts_stash_create(const ts_stash_order *order, ts_stash *out);

/* Sends what lies in a file to the disk, and takes it out of memory. */
ts_status ts_stash_settle(const ts_stash *stash);

void ts_stash_release(ts_stash *stash);

#endif
