#include "data/claim.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/clock.h"
#include "data/sequences.h"
#include "tensor/npy_file.h"

#define LOCK_ENDING "lock"
#define DRAFT_ENDING "partial-"

enum {
    POLL_NS = 10000000,
    HIDDEN_NAME_ROOM = HOST_NAME_MAX + 48,
    MAX_NAME_ATTEMPTS = 10000
};

static ts_status cannot_write(const char *folder, int error)
{
    return ts_npy_name_the_file(folder, ts_file_cannot_write(error));
}

static const char *name_of(const char *path)
{
    return strrchr(path, '/') + 1;
}

/* For "a/b", the folder "a/" or else "a/.b.tilespill-ENDING". locate() has left room for it. */
static void path_beside(const ts_claim *claim, const char *ending, char out[PATH_MAX])
{
    const char *name = name_of(claim->path);
    int used = snprintf(out, PATH_MAX, "%.*s", (int)(name - claim->path), claim->path);
    if (ending)
        snprintf(out + used, (size_t)(PATH_MAX - used), ".%s.tilespill-%s", name, ending);
}

static ts_status locate_absent(const char *folder, char out[PATH_MAX])
{
    char given[PATH_MAX];
    char parent[PATH_MAX];
    TS_TRY(ts_path_join(*folder == '/' ? "" : ".", folder, given));
    for (size_t end = strlen(given); end > 1 && given[end - 1] == '/'; end--)
        given[end - 1] = '\0';
    struct stat info;
    if (lstat(given, &info) == 0 && S_ISLNK(info.st_mode))
        return ts_fail(TS_ERR_FILE, "\"%.500s\" is a link to nothing; make the folder it names",
                       folder);
    char *slash = strrchr(given, '/');
    *slash = '\0';
    if (!realpath(*given ? given : "/", parent))
        return cannot_write(folder, errno);
    return ts_path_join(parent[1] ? parent : "", slash + 1, out);
}

static ts_status locate(const char *folder, ts_claim *claim)
{
    if (!realpath(folder, claim->path))
        TS_TRY(errno == ENOENT ? locate_absent(folder, claim->path) : cannot_write(folder, errno));
    if (strlen(claim->path) + HIDDEN_NAME_ROOM >= PATH_MAX)
        return cannot_write(folder, ENAMETOOLONG);
    return TS_OK;
}

static bool is_dot(const char *name)
{
    return !strcmp(name, ".") || !strcmp(name, "..");
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Finds out before the work whether the rename at its end can succeed. */
static ts_status check_vacant(const ts_claim *claim)
{
    struct stat info;
    if (stat(claim->path, &info) != 0)
        return TS_OK;
    if (!S_ISDIR(info.st_mode))
        return ts_fail(TS_ERR_FILE,
                       "\"%.500s\" is a file, which is left as it is; name a new folder",
                       claim->path);
    DIR *entries = opendir(claim->path);
    if (!entries)
        return cannot_write(claim->path, errno);
    const struct dirent *entry = readdir(entries);
    while (entry && is_dot(entry->d_name))
        entry = readdir(entries);
    bool has_files = entry != NULL;
    closedir(entries);
    if (has_files)
        return ts_fail(TS_ERR_FILE,
                       "\"%.500s\" has other files, which are left as they are; name a new folder",
                       claim->path);

    char parent[PATH_MAX];
    path_beside(claim, NULL, parent);
    struct stat other;
    if ((stat(parent, &other) == 0 && other.st_dev != info.st_dev) ||
        (stat(".", &other) == 0 && same_file(&other, &info)))
        return ts_fail(TS_ERR_FILE,
                       "\"%.500s\" is a mount point or the working directory, which cannot be "
                       "replaced; name a new folder inside it",
                       claim->path);
    return TS_OK;
}

/* Sets *is_free unless another has the lock. Without locks, everyone goes ahead. */
static ts_status try_lock(ts_claim *claim, bool *is_free)
{
    char path[PATH_MAX];
    path_beside(claim, LOCK_ENDING, path);
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return cannot_write(claim->path, errno);
    struct stat held;
    struct stat named;
    if (flock(fd, LOCK_EX | LOCK_NB) != 0) {
        *is_free = errno != EWOULDBLOCK && errno != EINTR;
        if (*is_free)
            unlink(path);
    } else if (fstat(fd, &held) == 0 && stat(path, &named) == 0 && same_file(&held, &named)) {
        /* Otherwise its last holder has removed it, and the name may be another's by now. */
        *is_free = true;
        claim->lock = fd;
        return TS_OK;
    }
    close(fd);
    return TS_OK;
}

static ts_status await_turn(ts_claim *claim, double timeout_s)
{
    double deadline = ts_now() + timeout_s;
    while (!ts_folder_is_packed(claim->path)) {
        bool is_free = false;
        TS_TRY(try_lock(claim, &is_free));
        if (is_free)
            break;
        if (ts_now() > deadline)
            return ts_fail(TS_ERR_RANK,
                           "another process is still packing \"%.500s\" after %g s; raise "
                           "timeout_s, or end that process",
                           claim->path, timeout_s);
        nanosleep(&(struct timespec){ .tv_nsec = POLL_NS }, NULL);
    }
    return TS_OK;
}

static void remove_draft(int parent, const char *name)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries) {
        if (fd >= 0)
            close(fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (!is_dot(entry->d_name))
            unlinkat(dirfd(entries), entry->d_name, 0);
    closedir(entries);
    unlinkat(parent, name, AT_REMOVEDIR);
}

/* Removes the drafts whose endings start so, and flushes their folder. */
static void sweep(const ts_claim *claim, const char *ending)
{
    char path[PATH_MAX];
    path_beside(claim, NULL, path);
    DIR *entries = opendir(path);
    if (!entries)
        return;
    path_beside(claim, ending, path);
    const char *start = name_of(path);
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (!strncmp(entry->d_name, start, strlen(start)))
            remove_draft(dirfd(entries), entry->d_name);
    fsync(dirfd(entries));
    closedir(entries);
}

static ts_status make_draft(ts_claim *claim)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    char ending[HIDDEN_NAME_ROOM];
    int used = snprintf(ending, sizeof ending, DRAFT_ENDING "%s@", host);
    /* Some file systems lock only within a host, so only this host's drafts are surely dead. */
    if (claim->lock >= 0)
        sweep(claim, ending);

    int error = EEXIST;
    for (int attempt = 0; attempt < MAX_NAME_ATTEMPTS && error == EEXIST; attempt++) {
        snprintf(ending + used, sizeof ending - (size_t)used, "%d", attempt);
        path_beside(claim, ending, claim->draft);
        error = mkdir(claim->draft, 0777) ? errno : 0;
    }
    if (error) {
        claim->draft[0] = '\0';
        return cannot_write(claim->path, error);
    }
    /* A private folder stays private. */
    struct stat old;
    if (stat(claim->path, &old) == 0)
        chmod(claim->draft, (old.st_mode & 07777) | S_IRWXU);
    return TS_OK;
}

ts_status ts_claim_open(const char *folder, double timeout_s, ts_claim *out)
{
    out->draft[0] = '\0';
    out->lock = -1;
    TS_TRY(locate(folder, out));
    TS_TRY(await_turn(out, timeout_s));
    ts_status status = check_vacant(out);
    if (ts_folder_is_packed(out->path)) {
        ts_claim_close(out);
        return TS_OK;
    }
    return status == TS_OK ? make_draft(out) : status;
}

ts_status ts_claim_publish(ts_claim *claim)
{
    if (rename(claim->draft, claim->path) != 0)
        return cannot_write(claim->path, errno);
    claim->draft[0] = '\0';
    sweep(claim, DRAFT_ENDING);
    return TS_OK;
}

void ts_claim_close(ts_claim *claim)
{
    if (*claim->draft)
        remove_draft(AT_FDCWD, claim->draft);
    claim->draft[0] = '\0';
    if (claim->lock < 0)
        return;
    char path[PATH_MAX];
    path_beside(claim, LOCK_ENDING, path);
    unlink(path);
    close(claim->lock);
    claim->lock = -1;
}
