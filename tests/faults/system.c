/* The faults of system calls. The linker sends the library's own calls here; see mk/test.mk. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "faults/faults.h"

static _Atomic int64_t mapped_bytes;

int64_t fault_mapped_bytes(void)
{
    return mapped_bytes;
}

static bool refuses(fault kind, int error)
{
    if (!fault_strikes(kind))
        return false;
    errno = error;
    return true;
}

#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name

WRAP(mmap);
void *__wrap_mmap(void *place, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    if (refuses(fd < 0 ? FAULT_SYSTEM : FAULT_FILE, ENOMEM))
        return MAP_FAILED;
    void *memory = __real_mmap(place, bytes, protection, flags, fd, offset);
    mapped_bytes += memory == MAP_FAILED ? 0 : (int64_t)bytes;
    return memory;
}

WRAP(mremap);
void *__wrap_mremap(void *old, size_t old_bytes, size_t bytes, int flags, ...)
{
    if (refuses(FAULT_SYSTEM, ENOMEM))
        return MAP_FAILED;
    void *memory = __real_mremap(old, old_bytes, bytes, flags);
    mapped_bytes += memory == MAP_FAILED ? 0 : (int64_t)bytes - (int64_t)old_bytes;
    return memory;
}

WRAP(munmap);
int __wrap_munmap(void *memory, size_t bytes)
{
    mapped_bytes -= (int64_t)bytes;
    return __real_munmap(memory, bytes);
}

WRAP(pthread_create);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument)
{
    return fault_strikes(FAULT_SYSTEM) ? EAGAIN
                                       : __real_pthread_create(thread, attributes, run, argument);
}

WRAP(pread);
ssize_t __wrap_pread(int fd, void *to, size_t bytes, off_t offset)
{
    return refuses(FAULT_FILE, EIO) ? -1 : __real_pread(fd, to, bytes, offset);
}

WRAP(pwrite);
ssize_t __wrap_pwrite(int fd, const void *from, size_t bytes, off_t offset)
{
    return refuses(FAULT_FILE, ENOSPC) ? -1 : __real_pwrite(fd, from, bytes, offset);
}

WRAP(fallocate);
int __wrap_fallocate(int fd, int mode, off_t offset, off_t bytes)
{
    return refuses(FAULT_FILE, ENOSPC) ? -1 : __real_fallocate(fd, mode, offset, bytes);
}

/* These two are called only to wait for the disk, which would take most of the test's time. */
WRAP(sync_file_range);
int __wrap_sync_file_range(int fd, off64_t offset, off64_t bytes, unsigned flags)
{
    (void)fd, (void)offset, (void)bytes, (void)flags;
    return refuses(FAULT_FILE, EIO) ? -1 : 0;
}

WRAP(fdatasync);
int __wrap_fdatasync(int fd)
{
    (void)fd;
    return refuses(FAULT_FILE, EIO) ? -1 : 0;
}

/* The write goes to a full disk, so that the stream is left as it would really be. */
WRAP(fflush);
int __wrap_fflush(FILE *file)
{
    if (!fault_strikes(FAULT_FILE))
        return __real_fflush(file);
    int own = dup(fileno(file));
    int full = open("/dev/full", O_WRONLY);
    if (own < 0 || full < 0 || dup2(full, fileno(file)) < 0)
        abort();
    int result = __real_fflush(file);
    dup2(own, fileno(file));
    close(own);
    close(full);
    errno = ENOSPC;
    return result;
}
