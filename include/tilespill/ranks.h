/** @file
 *  Several processes as one: a context whose options have `ranks` shares its calls with the others.
 *
 *  Every rank then makes the same calls on that context, in the same order. A call succeeds on all
 *  or fails on all, with a message that names the rank at fault. <tilespill/mpi.h> makes ranks from
 *  an MPI communicator. */
#ifndef TILESPILL_RANKS_H
#define TILESPILL_RANKS_H

#include <tilespill/context.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TS_MAX_RANKS 1024

/** Makes ranks that are threads of this process, for tests and simulation. `out` gets one for each.
 *  Ownership: release each with ts_ranks_destroy(). */
TS_API ts_status ts_ranks_create_threads(int32_t count, ts_ranks **out);

/** This rank's number, from zero. NULL is rank 0. */
TS_API int32_t ts_ranks_own(const ts_ranks *ranks);

/** How many ranks there are. NULL is one. */
TS_API int32_t ts_ranks_count(const ts_ranks *ranks);

/** Frees the ranks. Call it on every rank, after the contexts that use them. Accepts NULL. */
TS_API void ts_ranks_destroy(ts_ranks *ranks);

/** Describes this rank's part of a tensor of `shape`, as a dense host array. It is cut where the
 *  context would cut it; without ranks that share a sample, it is the whole tensor.
 *  *out must start as TS_TENSOR_INIT; `data` may be set later. */
TS_API ts_status ts_tensor_describe_part(const ts_context *context, void *data, ts_dtype dtype,
                                         int32_t rank, const int64_t *shape, ts_layout layout,
                                         ts_tensor *out);

/** Waits for every rank, and returns TS_OK if that is the `status` of all. Otherwise all get the
 *  status and the `message` of one that has failed, so a program's own failure need not leave the
 *  others waiting. `message` may be NULL, or ts_error_message(). */
TS_API ts_status ts_context_agree(ts_context *context, ts_status status, const char *message);

#ifdef __cplusplus
}
#endif

#endif
