/* Every byte that the library holds in one place, by what it is for, now and at its peak. */
#ifndef TS_MEM_LEDGER_H
#define TS_MEM_LEDGER_H

#include <stdint.h>

typedef enum ts_tag {
    TS_TAG_TILES,     /* activations and their gradients, halos included */
    TS_TAG_WEIGHTS,   /* and their gradients */
    TS_TAG_WORKSPACE, /* of kernels */
    TS_TAG_STAGING,   /* tiles on their way to or from a device */
    TS_TAG_TENSORS,   /* whole intermediate tensors and sums */
    TS_TAG_PLANS,
    TS_TAG_SPARE, /* kept from an earlier call, and not needed by this one */
    TS_TAGS,
} ts_tag;

/* Starts zeroed. Only the thread that is using the context touches it. */
typedef struct ts_ledger {
    int64_t now[TS_TAGS], peak[TS_TAGS];
    int64_t total, peak_total;
} ts_ledger;

const char *ts_tag_name(ts_tag tag);

/* `bytes` is negative for memory that is given back. */
void ts_ledger_add(ts_ledger *ledger, ts_tag tag, int64_t bytes);

/* The peaks start again with the next addition. */
void ts_ledger_forget_peaks(ts_ledger *ledger);

#endif
