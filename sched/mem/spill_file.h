/* The system calls on a spill file. Ranges of it are spans of bytes. */
#ifndef TS_MEM_SPILL_FILE_H
#define TS_MEM_SPILL_FILE_H

#include <limits.h>
#include <sys/types.h>

#include "core/region.h"
#include "core/status.h"

typedef struct ts_spill_file {
    int fd; /* negative until it is open */
    pid_t process;
    _Atomic int64_t bytes;
    int64_t page_bytes;
    bool writes_behind; /* sync_file_range() reaches its pages */
    char directory[PATH_MAX];
} ts_spill_file;

/* A NULL or empty `directory` is the default one. Close the file even if these fail. */
ts_status ts_spill_file_open(const char *directory, ts_spill_file *out);
/* Takes the first directory that can be written and is not memory. Entries may be NULL. */
ts_status ts_spill_file_open_on_disk(const char *const *directories, int count, ts_spill_file *out);
void ts_spill_file_close(ts_spill_file *file);

ts_status ts_spill_file_grow(ts_spill_file *file, int64_t bytes);

/* Call before writing up to `end`: past the process's limit, even an overwrite raises SIGXFSZ. */
ts_status ts_spill_file_check_limit(const ts_spill_file *file, int64_t end);

ts_status ts_spill_file_read(const ts_spill_file *file, ts_span range, void *to);
ts_status ts_spill_file_write(const ts_spill_file *file, ts_span range, const void *from);

/* Makes a range read as zeros without writing to it, if the file system can. */
bool ts_spill_file_clear(const ts_spill_file *file, ts_span range);

/* The whole pages that a range touches. */
ts_span ts_spill_file_pages(const ts_spill_file *file, ts_span range);

/* Starts to read a range into the page cache. */
void ts_spill_file_fetch(const ts_spill_file *file, ts_span range);
/* Waits for a range to arrive there, by reading it into `scratch`. It records no failure. */
void ts_spill_file_await(const ts_spill_file *file, ts_span range, void *scratch);
/* Takes from the page cache what lies wholly in the range, and is neither dirty nor in transit. */
void ts_spill_file_drop(const ts_spill_file *file, ts_span range);

/* Waits for the pages that are on their way to the disk, and sends the dirty ones. With `all`, or
 * where the file does not write behind, it waits for those too. */
ts_status ts_spill_file_flush(ts_spill_file *file, bool all);

#endif
