/* Moving a spill file's bytes, and steering its pages. */
#include "mem/spill_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/integer.h"

/* The kernel cuts a request short at the disk's read-ahead size, whose default is this. */
#define LONGEST_FETCH (128 * TS_KIB)

static ts_status outcome(const ts_spill_file *file, const char *verb, int error)
{
    if (!error)
        return TS_OK;
    return ts_fail(TS_ERR_FILE,
                   "cannot %s the spill file in \"%.400s\": %s; %s, or set spill_directory or "
                   "TILESPILL_SPILL_DIR to another disk",
                   verb, file->directory, strerror(error),
                   error == ENOSPC || error == EDQUOT ? "free some space" : "check that disk");
}

/* Returns an errno. */
static int move(const ts_spill_file *file, ts_span range, char *memory, bool writes)
{
    while (range.begin < range.end) {
        size_t bytes = (size_t)ts_span_size(range);
        ssize_t done = writes ? pwrite(file->fd, memory, bytes, range.begin)
                              : pread(file->fd, memory, bytes, range.begin);
        if (done < 0 && errno == EINTR)
            continue;
        if (done <= 0)
            return done < 0 ? errno : EIO;
        memory += done;
        range.begin += done;
    }
    return 0;
}

ts_status ts_spill_file_read(const ts_spill_file *file, ts_span range, void *to)
{
    return outcome(file, "read", move(file, range, to, false));
}

ts_status ts_spill_file_write(const ts_spill_file *file, ts_span range, const void *from)
{
    return outcome(file, "write", move(file, range, (char *)from, true));
}

bool ts_spill_file_clear(const ts_spill_file *file, ts_span range)
{
    return fallocate(file->fd, FALLOC_FL_ZERO_RANGE, range.begin, ts_span_size(range)) == 0;
}

ts_span ts_spill_file_pages(const ts_spill_file *file, ts_span range)
{
    return (ts_span){ range.begin - range.begin % file->page_bytes,
                      ts_round_up(range.end, file->page_bytes) };
}

void ts_spill_file_fetch(const ts_spill_file *file, ts_span range)
{
    range = ts_spill_file_pages(file, range);
    for (int64_t at = range.begin; at < range.end; at += LONGEST_FETCH)
        posix_fadvise(file->fd, at, ts_min(LONGEST_FETCH, range.end - at), POSIX_FADV_WILLNEED);
}

void ts_spill_file_await(const ts_spill_file *file, ts_span range, void *scratch)
{
    move(file, range, scratch, false);
}

void ts_spill_file_drop(const ts_spill_file *file, ts_span range)
{
    /* A length of zero would mean the rest of the file. */
    if (range.begin < range.end)
        posix_fadvise(file->fd, range.begin, ts_span_size(range), POSIX_FADV_DONTNEED);
}

/* Returns an errno. */
static int flush(const ts_spill_file *file, bool all)
{
    unsigned flags = SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE;
    if (all)
        flags |= SYNC_FILE_RANGE_WAIT_AFTER;
    int result = file->writes_behind ? sync_file_range(file->fd, 0, 0, flags) : fdatasync(file->fd);
    return result ? errno : 0;
}

ts_status ts_spill_file_flush(ts_spill_file *file, bool all)
{
    for (;;) {
        int error = flush(file, all);
        if (file->writes_behind && (error == ENOSYS || error == EPERM))
            file->writes_behind = false; /* as in some sandboxes */
        else if (error != EINTR)
            return outcome(file, "write", error);
    }
}
