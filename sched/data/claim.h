/* The right to write a folder, which appears at its path whole or not at all.
 *
 * The files go to a hidden draft beside it, which is then renamed. That alone keeps the result
 * right, since a rename cannot replace a folder that has files. A lock, which ends with its
 * process, spares the other writers their work where the file system has one. */
#ifndef TS_DATA_CLAIM_H
#define TS_DATA_CLAIM_H

#include <limits.h>
#include <stdbool.h>

#include "core/status.h"

typedef struct ts_claim {
    char path[PATH_MAX];  /* absolute, after any symbolic links */
    char draft[PATH_MAX]; /* empty unless the folder is ours to write */
    int lock;
} ts_claim;

/* Waits until the folder is packed, or else is ours. Close the claim after a failure too. */
ts_status ts_claim_open(const char *folder, double timeout_s, ts_claim *out);

/* Puts the draft in place. */
ts_status ts_claim_publish(ts_claim *claim);

/* Discards a draft that was not published, and lets the next writer in. */
void ts_claim_close(ts_claim *claim);

#endif
