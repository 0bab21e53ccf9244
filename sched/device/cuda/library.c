#include "device/cuda/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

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

ts_status ts_library_load(const ts_library *library, void *table)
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
        memcpy((char *)table + symbol->offset, &address, sizeof address);
    }
    return TS_OK;
}
