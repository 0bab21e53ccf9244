/* A file that appears at its path whole or not at all. Failures' messages are the rest of a
 * sentence that starts with the path. */
#ifndef TS_TENSOR_NPY_DRAFT_H
#define TS_TENSOR_NPY_DRAFT_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "core/status.h"

typedef struct ts_draft {
    int fd;
    int folder;              /* held open, so that the working directory may change */
    char name[NAME_MAX + 1]; /* the final name in `folder`, after any symbolic links */
    char interim_name[64];   /* empty while the draft has no name of its own */
} ts_draft;

#define TS_DRAFT_NONE ((ts_draft){ .fd = -1, .folder = -1 })

/* Opens a draft with `size` bytes reserved on disk. It has no name, so that it vanishes even if
 * the process is killed; where the file system cannot do that, or with `named`, it is a hidden
 * file beside `path`. Call ts_draft_close() even after a failure. */
ts_status ts_draft_open(const char *path, int64_t size, bool named, ts_draft *out);

/* Finds the folder and the final name alone, for a draft that another process has opened. */
ts_status ts_draft_locate(const char *path, ts_draft *out);

/* Gives the draft its hidden name, if it has none. */
ts_status ts_draft_take_name(ts_draft *draft);

/* A nameless file beside the draft, all holes. Close *out if it was set, even after a failure. */
ts_status ts_draft_open_scratch(const ts_draft *draft, int64_t size, int *out);

/* For a draft that is not mapped. It grows as needed. */
ts_status ts_draft_write(const ts_draft *draft, int64_t offset, const char *bytes, int64_t count);

/* What was written through a mapping is included. */
ts_status ts_draft_flush(const ts_draft *draft);

/* Flushes the draft and puts it at its path. */
ts_status ts_draft_publish(ts_draft *draft);

/* Removes the hidden name, if there is one. Safe in a signal handler. */
void ts_draft_unlink(const ts_draft *draft);

/* Discards a draft that was not published. */
void ts_draft_close(ts_draft *draft);

/* A store into a mapped hole that the disk has no room for would raise SIGBUS. */
ts_status ts_file_reserve(int fd, int64_t begin, int64_t end);

/* Fails with an errno, and its remedy. */
ts_status ts_file_cannot_write(int error);

/* "a folder", "a pipe" and so on, for a file that is not regular. */
const char *ts_file_kind(mode_t mode);

#endif
