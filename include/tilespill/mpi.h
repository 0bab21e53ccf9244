/** @file
 *  Ranks that are MPI processes. Link libtilespill-mpi as well as libtilespill.
 *
 *  tilespill makes MPI calls only on the thread that has called it, but it has threads of its own.
 *  So MPI must provide MPI_THREAD_FUNNELED or more. */
#ifndef TILESPILL_MPI_H
#define TILESPILL_MPI_H

#include <mpi.h>

#include <tilespill/ranks.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Makes ranks over a duplicate of `communicator`, so their messages never meet the caller's. All
 *  its members must call this, within 600 s of each other.
 *  Ownership: release *out with ts_ranks_destroy(), before MPI_Finalize().
 *  Failure: *out is NULL, and ts_mpi_error_message() says why. After TS_ERR_RANK, from this or any
 *  later call, end the job with MPI_Abort(): MPI_Finalize() would wait for the lost rank. */
TS_API ts_status ts_mpi_ranks_create(MPI_Comm communicator, ts_ranks **out);

/** As ts_mpi_ranks_create(), from MPI_Comm_c2f() of a communicator, for languages that cannot name
 *  an MPI_Comm. */
TS_API ts_status ts_mpi_ranks_create_fortran(MPI_Fint communicator, ts_ranks **out);

/** As ts_mpi_ranks_create() over MPI_COMM_WORLD, for a program that makes no MPI call of its own.
 *  If this has to initialise MPI, the last ts_ranks_destroy() finalises it, unless a rank has been
 *  lost. Make that call on the same thread. */
TS_API ts_status ts_mpi_ranks_create_world(ts_ranks **out);

/** Describes this thread's latest failure in one of this header's functions. */
TS_API const char *ts_mpi_error_message(void);

#ifdef __cplusplus
}
#endif

#endif
