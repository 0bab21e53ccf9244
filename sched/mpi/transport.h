/* What the files of libtilespill-mpi share. It calls nothing of libtilespill, so it serves a
 * program that has linked either form of that. */
#ifndef TS_MPI_TRANSPORT_H
#define TS_MPI_TRANSPORT_H

#include <tilespill/mpi.h>

#include "comm/ranks.h"

/* The requests of one letter. */
typedef struct ts_mpi_parcel ts_mpi_parcel;

typedef struct ts_mpi_ranks {
    ts_ranks base;
    MPI_Comm communicator;
    int64_t chunk_bytes; /* at most INT_MAX, and the same on every rank */
    bool is_funneled;
    ts_mpi_parcel *strays; /* a list of those that were given up on, and have yet to end */
} ts_mpi_ranks;

/* MPI is called only between these, since MPI_THREAD_SERIALIZED admits one thread at a time. */
void ts_mpi_lock(void);
void ts_mpi_unlock(void);

/* Why this thread may not call MPI now, or NULL. */
const char *ts_mpi_obstacle(bool is_funneled);

/* MPI's words for an error code, until this thread asks again. */
const char *ts_mpi_explain(int code);

/* Gives up the lock and the core between two polls, the longer the longer a wait has been. */
void ts_mpi_pause(double waited_s);

/* Makes `ranks->communicator` a duplicate on which errors return. It gives why it has failed, or
 * NULL. With *out_pending, MPI may yet write there. */
const char *ts_mpi_duplicate(MPI_Comm theirs, ts_mpi_ranks *ranks, bool *out_pending);

/* Frees the strays, whether they have ended or not. */
void ts_mpi_drop_strays(ts_mpi_ranks *ranks, bool may_call);

/* These take the lock themselves. */
const char *ts_mpi_post(ts_ranks *ranks, ts_letter *letter);
const char *ts_mpi_wait(ts_ranks *ranks, ts_letter *letter, double seconds, bool *out_done);
void ts_mpi_forsake(ts_ranks *ranks, ts_letter *letter);
bool ts_mpi_has_strays(ts_ranks *ranks);

#endif
