/* How bytes get from one rank to another. The MPI library fills this in too, and calls nothing of
 * this one, so a change here needs a new version. */
#ifndef TS_COMM_RANKS_H
#define TS_COMM_RANKS_H

#include <stdbool.h>

#include <tilespill/ranks.h>

#define TS_RANKS_VERSION 2

#define TS_LETTER_MISFITS "a message is not of the size that was expected"

/* One send or receive. Between two ranks, those with one tag are matched in the order of posting,
 * and must be of one size. It must not move, nor its data be touched, until it is done. */
typedef struct ts_letter {
    bool sends;
    int32_t peer; /* another rank */
    int32_t tag;  /* small, and not negative */
    void *data;
    int64_t bytes; /* any number, zero too */
    union {
        void *pointers[4];
        int64_t words[4];
    } carrier; /* the transport's own */
} ts_letter;

/* One thread uses them at a time. A function that fails returns why, in text that lasts until the
 * next call; otherwise it returns NULL. */
struct ts_ranks {
    uint64_t version;
    int32_t own, count;
    bool lost; /* the context sets this when it gives up on a rank, so nothing may wait for them */

    const char *(*post)(ts_ranks *ranks, ts_letter *letter);
    /* Moves all letters on, and waits up to `seconds`, which may be zero, for one that is pending.
     */
    const char *(*wait)(ts_ranks *ranks, ts_letter *letter, double seconds, bool *out_done);
    /* Gives up on a pending letter, as a failure above does. The struct is free afterwards. */
    void (*forsake)(ts_ranks *ranks, ts_letter *letter);
    /* Whether the transport may still use the data of such a letter. It does not wait. */
    bool (*has_strays)(ts_ranks *ranks);
    void (*destroy)(ts_ranks *ranks);
};

#endif
