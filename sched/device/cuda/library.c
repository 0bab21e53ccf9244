#include "device/cuda/library.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static ts_status open_library(const ts_library *library, const char *path, void **out)
{
    *out = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (*out)
        return TS_OK;

    const char *why = dlerror();
    if (!why)
        why = path;
    if (path != library->soname)
        return ts_fail(TS_ERR_DEVICE, "the %s that %s names cannot be loaded (%s)", library->title,
                       library->variable, why);
    if (strncmp(why, path, strlen(path)) == 0 && strstr(why, "No such file"))
        return ts_fail(TS_ERR_DEVICE, "no %s is installed (%s)", library->title, path);
    return ts_fail(TS_ERR_DEVICE, "the %s cannot be loaded (%s)", library->title, why);
}

static void *find_symbol(void *handle, const char *name)
{
    void *address = dlsym(handle, name);
    /* CUDA 12.8 renamed this without changing its arguments, and earlier drivers of the same major
     * version can run everything else. */
    if (!address && strcmp(name, "cuEventElapsedTime_v2") == 0)
        address = dlsym(handle, "cuEventElapsedTime");
    return address;
}

static ts_status load(const ts_library *library)
{
    const char *path = secure_getenv(library->variable);
    if (!path || !*path)
        path = library->soname;
    void *handle;
    TS_TRY(open_library(library, path, &handle));

    for (int i = 0; i < library->symbol_count; i++) {
        const ts_symbol *symbol = &library->symbols[i];
        void *address = find_symbol(handle, symbol->name);
        if (!address) {
            dlclose(handle);
            return ts_fail(TS_ERR_DEVICE, "the %s is too old or not one (%s lacks %s)",
                           library->title, path, symbol->name);
        }
        memcpy((char *)library->table + symbol->offset, &address, sizeof address);
    }
    return library->start();
}

ts_status ts_library_load(ts_library *library)
{
    pid_t self = getpid();
    pid_t owner = 0;
    while (!atomic_compare_exchange_strong(&library->owner, &owner, -self)) {
        if (owner == self)
            return TS_OK;
        if (owner != -self)
            return ts_fail(TS_ERR_DEVICE,
                           "this process was forked from one that had started the %s, and must be "
                           "spawned instead to use a GPU",
                           library->title);
        nanosleep(&(struct timespec){ .tv_nsec = 1000000 }, NULL);
        owner = 0;
    }
    ts_status status = load(library);
    library->owner = status == TS_OK ? self : 0;
    return status;
}
