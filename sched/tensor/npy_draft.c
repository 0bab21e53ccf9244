#include "tensor/npy_draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "core/integer.h"
#include "core/text.h"

enum {
    MAX_LINKS = 40,
    MAX_NAME_ATTEMPTS = 10000
};

const char *ts_file_kind(mode_t mode)
{
    if (S_ISDIR(mode))
        return "a folder";
    if (S_ISFIFO(mode))
        return "a pipe";
    if (S_ISLNK(mode))
        return "a symbolic link";
    return S_ISSOCK(mode) ? "a socket" : "a device";
}

ts_status ts_file_cannot_write(int error)
{
    const char *remedy = "choose another path";
    if (error == ENOENT)
        remedy = "make its folder first";
    else if (error == EACCES || error == EPERM)
        remedy = "get permission to write it and its folder, or choose another path";
    else if (error == ENAMETOOLONG)
        remedy = "keep the path within 4095 bytes, and each name on it within 255";
    else if (error == ENOSPC || error == EDQUOT)
        remedy = "free some space, or write to another disk";
    return ts_fail(TS_ERR_FILE, "cannot be written: %s; %s", strerror(error), remedy);
}

static ts_status not_regular(mode_t mode)
{
    return ts_fail(TS_ERR_FILE, "is %s, which is left as it is; give the path of a regular file",
                   ts_file_kind(mode));
}

/* Moves the draft's folder and name along `path`, which is relative to the folder so far. */
static ts_status step_to(ts_draft *draft, char *path)
{
    char *slash = strrchr(path, '/');
    char *name = slash ? slash + 1 : path;
    if (snprintf(draft->name, sizeof draft->name, "%s", name) >= (int)sizeof draft->name)
        return ts_file_cannot_write(ENAMETOOLONG);
    if (!*name)
        return ts_fail(TS_ERR_FILE, "has no file name; add one, such as output.npy");
    *name = '\0';

    int from = draft->folder;
    draft->folder =
        openat(from < 0 ? AT_FDCWD : from, slash ? path : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int error = errno;
    if (from >= 0)
        close(from);
    return draft->folder < 0 ? ts_file_cannot_write(error) : TS_OK;
}

/* A symbolic link stays, and the file that it names is written, even if that does not exist. */
static ts_status locate(ts_draft *draft, const char *path)
{
    char next[PATH_MAX];
    if (snprintf(next, sizeof next, "%s", path) >= (int)sizeof next)
        return ts_file_cannot_write(ENAMETOOLONG);
    for (int links = 0; links < MAX_LINKS; links++) {
        TS_TRY(step_to(draft, next));
        ssize_t length = readlinkat(draft->folder, draft->name, next, sizeof next - 1);
        if (length < 0)
            return TS_OK;
        next[length] = '\0';
    }
    return ts_file_cannot_write(ELOOP);
}

static ts_label descriptor_path(int fd)
{
    ts_label path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

static bool open_unnamed(ts_draft *draft)
{
    draft->fd = openat(draft->folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    /* Without /proc it could never be given a name. */
    if (draft->fd >= 0 && access(descriptor_path(draft->fd).text, F_OK) != 0) {
        close(draft->fd);
        draft->fd = -1;
    }
    return draft->fd >= 0;
}

/* These two put the draft at a name that is not taken, or return false with errno set. */
static bool create_at(ts_draft *draft, const char *name)
{
    draft->fd = openat(draft->folder, name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
    return draft->fd >= 0;
}

static bool link_at(ts_draft *draft, const char *name)
{
    return !linkat(AT_FDCWD, descriptor_path(draft->fd).text, draft->folder, name,
                   AT_SYMLINK_FOLLOW);
}

static ts_status take_interim_name(ts_draft *draft, bool (*put_at)(ts_draft *, const char *))
{
    for (int attempt = 0; attempt < MAX_NAME_ATTEMPTS; attempt++) {
        snprintf(draft->interim_name, sizeof draft->interim_name, ".tilespill-%ld-%d.partial",
                 (long)getpid(), attempt);
        if (put_at(draft, draft->interim_name))
            return TS_OK;
        if (errno != EEXIST)
            break;
    }
    draft->interim_name[0] = '\0';
    return ts_file_cannot_write(errno);
}

ts_status ts_draft_take_name(ts_draft *draft)
{
    return *draft->interim_name ? TS_OK : take_interim_name(draft, link_at);
}

/* Passing the limit would raise SIGXFSZ. */
static ts_status check_limit(int64_t size)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && (rlim_t)size > limit.rlim_cur)
        return ts_fail(TS_ERR_FILE, "needs %s, but files are limited to %s; raise ulimit -f",
                       ts_budget_label(size).text, ts_bytes_label((int64_t)limit.rlim_cur).text);
    return TS_OK;
}

/* Asking for too much would fill the disk for everyone before failing. */
static ts_status check_room(int fd, int64_t size)
{
    struct statvfs disk;
    if (fstatvfs(fd, &disk) != 0 || disk.f_blocks == 0 || disk.f_frsize == 0)
        return TS_OK;
    fsblkcnt_t blocks = geteuid() == 0 ? disk.f_bfree : disk.f_bavail;
    if ((fsblkcnt_t)ts_ceil_div(size, (int64_t)disk.f_frsize) > blocks)
        return ts_fail(TS_ERR_FILE,
                       "needs %s, but its disk has %s free; free some space, or write to another "
                       "disk",
                       ts_budget_label(size).text,
                       ts_bytes_label((int64_t)(blocks * disk.f_frsize)).text);
    return TS_OK;
}

ts_status ts_file_reserve(int fd, int64_t begin, int64_t end)
{
    int error = begin < end ? EINTR : 0;
    while (error == EINTR)
        error = posix_fallocate(fd, begin, end - begin);
    return error && error != EOPNOTSUPP && error != EINVAL ? ts_file_cannot_write(error) : TS_OK;
}

static ts_status stretch(int fd, int64_t size)
{
    TS_TRY(check_limit(size));
    return ftruncate(fd, size) ? ts_file_cannot_write(errno) : TS_OK;
}

ts_status ts_draft_locate(const char *path, ts_draft *out)
{
    *out = TS_DRAFT_NONE;
    return locate(out, path);
}

ts_status ts_draft_open_scratch(const ts_draft *draft, int64_t size, int *out)
{
    ts_draft scratch = { .fd = -1, .folder = draft->folder };
    if (!open_unnamed(&scratch))
        TS_TRY(take_interim_name(&scratch, create_at));
    ts_draft_unlink(&scratch);
    *out = scratch.fd;
    return stretch(*out, size);
}

ts_status ts_draft_open(const char *path, int64_t size, bool named, ts_draft *out)
{
    *out = TS_DRAFT_NONE;
    struct stat old;
    bool replaces = !stat(path, &old);
    if (replaces && !S_ISREG(old.st_mode))
        return not_regular(old.st_mode);
    if (replaces && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0)
        return ts_file_cannot_write(errno);

    TS_TRY(locate(out, path));
    if (named || !open_unnamed(out))
        TS_TRY(take_interim_name(out, create_at));
    /* A private file stays private. File systems that refuse this have no modes to keep. */
    if (replaces)
        fchmod(out->fd, old.st_mode & 0777);
    TS_TRY(check_limit(size));
    TS_TRY(check_room(out->fd, size));
    TS_TRY(stretch(out->fd, size));
    return ts_file_reserve(out->fd, 0, size);
}

ts_status ts_draft_write(const ts_draft *draft, int64_t offset, const char *bytes, int64_t count)
{
    TS_TRY(check_limit(offset + count));
    for (int64_t done = 0; done < count;) {
        ssize_t written = pwrite(draft->fd, bytes + done, (size_t)(count - done), offset + done);
        if (written < 0 && errno != EINTR)
            return ts_file_cannot_write(errno);
        done += ts_max(written, 0);
    }
    return TS_OK;
}

/* Makes the new name outlast a power cut. The file is in place already, so failure is not fatal. */
static void flush_folder(int folder)
{
    int fd = openat(folder, ".", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}

static ts_status replace(ts_draft *draft)
{
    /* A long run may have passed since the path was checked. */
    struct stat old;
    if (!fstatat(draft->folder, draft->name, &old, AT_SYMLINK_NOFOLLOW) && !S_ISREG(old.st_mode))
        return not_regular(old.st_mode);
    /* Only a rename replaces a file in one step, and it needs a name to start from. */
    TS_TRY(ts_draft_take_name(draft));
    if (renameat(draft->folder, draft->interim_name, draft->folder, draft->name) != 0)
        return ts_file_cannot_write(errno);
    draft->interim_name[0] = '\0';
    return TS_OK;
}

ts_status ts_draft_flush(const ts_draft *draft)
{
    return fsync(draft->fd) != 0 && errno != EINVAL ? ts_file_cannot_write(errno) : TS_OK;
}

ts_status ts_draft_publish(ts_draft *draft)
{
    TS_TRY(ts_draft_flush(draft));
    if (*draft->interim_name || !link_at(draft, draft->name))
        TS_TRY(replace(draft));
    flush_folder(draft->folder);
    return TS_OK;
}

void ts_draft_unlink(const ts_draft *draft)
{
    if (*draft->interim_name)
        unlinkat(draft->folder, draft->interim_name, 0);
}

void ts_draft_close(ts_draft *draft)
{
    if (draft->fd >= 0)
        close(draft->fd);
    ts_draft_unlink(draft);
    if (draft->folder >= 0)
        close(draft->folder);
    *draft = TS_DRAFT_NONE;
}
