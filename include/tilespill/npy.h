/** @file
 *  NumPy .npy files as mapped tensors, which may be larger than memory. */
#ifndef TILESPILL_NPY_H
#define TILESPILL_NPY_H

#include <tilespill/context.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A mapped file. */
typedef struct ts_npy ts_npy;

/** Maps a file for reading. *tensor must start as TS_TENSOR_INIT, and is valid until
 *  ts_npy_close(*out). */
TS_API ts_status ts_npy_open(const char *path, ts_tensor *tensor, ts_npy **out);

/** Maps a new row-major file for writing, with its disk space reserved. Nothing appears at `path`
 *  before ts_npy_commit(). *tensor is as for ts_npy_open(). */
TS_API ts_status ts_npy_create(const char *path, ts_dtype dtype, int32_t rank, const int64_t *shape,
                               ts_tensor *tensor, ts_npy **out);

/** Flushes a created file and puts it at its path in one step, replacing what was there. */
TS_API ts_status ts_npy_commit(ts_npy *file);

/** As ts_npy_create(), for one file that all the context's ranks write, each its own `part`. Their
 *  hosts must share the folder. *tensor is that part, and nothing else of the mapping may be
 *  touched. For a rank alone, `part` is ignored. */
TS_API ts_status ts_npy_create_part(ts_context *context, const char *path, ts_dtype dtype,
                                    int32_t rank, const int64_t *shape, const ts_part *part,
                                    ts_tensor *tensor, ts_npy **out);

/** As ts_npy_commit(), for a file from ts_npy_create_part(). Every rank calls it. */
TS_API ts_status ts_npy_commit_part(ts_context *context, ts_npy *file);

/** For a signal handler, where it is safe: removes the hidden name that a created file has on some
 *  file systems, and across hosts. The file is then fit only to be closed. Accepts NULL. */
TS_API void ts_npy_abandon(const ts_npy *file);

/** Unmaps the file, and discards one that was created but not committed. Accepts NULL. */
TS_API void ts_npy_close(ts_npy *file);

#ifdef __cplusplus
}
#endif

#endif
