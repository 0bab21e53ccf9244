/* Where a spill file lies, and how large it may be. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "core/integer.h"
#include "core/text.h"
#include "mem/spill_file.h"

/* For file systems without O_TMPFILE, such as NFS. */
static int create_and_unlink(const char *directory)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/.tilespill-XXXXXX", directory) >= (int)sizeof path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}

static uint32_t file_system_of(const ts_spill_file *file)
{
    struct statfs system;
    return fstatfs(file->fd, &system) == 0 ? (uint32_t)system.f_type : 0;
}

/* Returns false with errno set. */
static bool open_in(const char *directory, ts_spill_file *file)
{
    snprintf(file->directory, sizeof file->directory, "%s", directory);
    file->process = getpid();
    file->page_bytes = sysconf(_SC_PAGESIZE);
    file->bytes = 0;
    do
        file->fd = open(directory, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    while (file->fd < 0 && errno == EINTR);
    if (file->fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR || errno == EINVAL))
        file->fd = create_and_unlink(directory);
    if (file->fd < 0)
        return false;

    /* The kernel's own read-ahead would fill the cache with pages that nothing drops. */
    posix_fadvise(file->fd, 0, 0, POSIX_FADV_RANDOM);
    /* Elsewhere the call may succeed and leave the pages held, as on a container's overlay. */
    uint32_t system = file_system_of(file);
    file->writes_behind = system == EXT4_SUPER_MAGIC || system == XFS_SUPER_MAGIC ||
                          system == BTRFS_SUPER_MAGIC || system == F2FS_SUPER_MAGIC;
    return true;
}

ts_status ts_spill_file_open_on_disk(const char *const *directories, int count, ts_spill_file *out)
{
    out->fd = -1;
    char refused[TS_MESSAGE_BYTES] = "";
    for (int i = 0; i < count; i++) {
        if (!directories[i] || !*directories[i])
            continue;
        const char *reason = "it is memory";
        if (!open_in(directories[i], out))
            reason = strerror(errno);
        else if (file_system_of(out) != TMPFS_MAGIC && file_system_of(out) != RAMFS_MAGIC)
            return TS_OK;
        size_t used = strlen(refused);
        snprintf(refused + used, sizeof refused - used, " not \"%.120s\" (%s);", directories[i],
                 reason);
        ts_spill_file_close(out);
    }
    return ts_fail(
        TS_ERR_FILE,
        "there is no disk to spill to:%s set TILESPILL_SPILL_DIR to a directory on a disk",
        refused);
}

ts_status ts_spill_file_open(const char *directory, ts_spill_file *out)
{
    if (!directory || !*directory) {
        const char *usual[] = { secure_getenv("SLURM_TMPDIR"), secure_getenv("TMPDIR"), "/var/tmp",
                                "/tmp" };
        return ts_spill_file_open_on_disk(usual, TS_COUNT(usual), out);
    }
    if (open_in(directory, out))
        return TS_OK;
    return ts_fail(TS_ERR_FILE,
                   "cannot make a spill file in \"%.400s\": %s; set spill_directory or "
                   "TILESPILL_SPILL_DIR to a directory that can be written",
                   directory, strerror(errno));
}

void ts_spill_file_close(ts_spill_file *file)
{
    if (file->fd < 0)
        return;
    /* Forked children, such as a data loader's, would hold the disk's room until they exit. */
    if (file->process == getpid() && ftruncate(file->fd, 0) == 0)
        file->bytes = 0;
    close(file->fd);
    file->fd = -1;
}

ts_status ts_spill_file_check_limit(const ts_spill_file *file, int64_t end)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || (rlim_t)end <= limit.rlim_cur)
        return TS_OK;
    return ts_fail(TS_ERR_FILE,
                   "the spill file in \"%.400s\" needs %s, but files are limited to %s; raise "
                   "ulimit -f, or the host budget",
                   file->directory, ts_budget_label(end).text,
                   ts_bytes_label((int64_t)limit.rlim_cur).text);
}

static ts_status no_room(const ts_spill_file *file, int64_t bytes, const char *what,
                         const char *detail)
{
    return ts_fail(TS_ERR_FILE,
                   "the spill file in \"%.400s\" needs %s, but %s %s; free some space, set "
                   "spill_directory or TILESPILL_SPILL_DIR to a larger disk, or raise the host "
                   "budget",
                   file->directory, ts_budget_label(bytes).text, what, detail);
}

/* Asking for too much would fill the disk for everyone before failing. */
static ts_status check_room(const ts_spill_file *file, int64_t bytes)
{
    struct statvfs disk;
    struct stat self;
    if (fstatvfs(file->fd, &disk) != 0 || disk.f_blocks == 0 || disk.f_frsize == 0 ||
        fstat(file->fd, &self) != 0)
        return TS_OK;
    int64_t held = (int64_t)self.st_blocks * 512;
    int64_t spare = ts_saturating_mul((int64_t)disk.f_bavail, (int64_t)disk.f_frsize);
    if (bytes - held <= spare)
        return TS_OK;
    return no_room(file, bytes, "its disk has room for", ts_bytes_label(held + spare).text);
}

/* Returns an errno. Not posix_fallocate(), which may write to every page through the cache. */
static int extend(int fd, int64_t from, int64_t to)
{
    int error = EINTR;
    while (error == EINTR)
        error = fallocate(fd, 0, from, to - from) ? errno : 0;
    if (error == EOPNOTSUPP || error == ENOSYS)
        error = ftruncate(fd, to) ? errno : 0;
    return error;
}

ts_status ts_spill_file_grow(ts_spill_file *file, int64_t bytes)
{
    if (bytes <= file->bytes)
        return TS_OK;
    TS_TRY(ts_spill_file_check_limit(file, bytes));
    TS_TRY(check_room(file, bytes));
    int error = extend(file->fd, file->bytes, bytes);
    if (!error) {
        file->bytes = bytes;
        return TS_OK;
    }
    /* A failed call keeps the blocks that it did get. */
    while (ftruncate(file->fd, file->bytes) != 0 && errno == EINTR)
        continue;
    return no_room(file, bytes, "its disk answers:", strerror(error));
}
