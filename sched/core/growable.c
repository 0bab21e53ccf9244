#include "core/growable.h"

#include <inttypes.h>
#include <string.h>

#define HEADER sizeof(uint64_t)
#define LARGEST 4096

static ts_status size_of(const char *name, const void *theirs, size_t *out)
{
    uint64_t size;
    memcpy(&size, theirs, HEADER);
    *out = size;
    if (size < HEADER || size > LARGEST || size % HEADER)
        return ts_fail(TS_ERR_ARGUMENT,
                       "%s.struct_size is %" PRIu64 "; start the struct from its TS_..._INIT macro",
                       name, size);
    return TS_OK;
}

ts_status ts_growable_read(const char *name, const void *theirs, void *ours, size_t our_size)
{
    memset(ours, 0, our_size);
    if (theirs) {
        size_t size;
        TS_TRY(size_of(name, theirs, &size));
        for (size_t at = our_size; at < size; at++)
            if (((const char *)theirs)[at])
                return ts_fail(TS_ERR_ARGUMENT,
                               "%s sets a field at byte %zu that tilespill %s does not know; "
                               "upgrade the library, or leave the field at zero",
                               name, at, ts_version());
        memcpy(ours, theirs, size < our_size ? size : our_size);
    }
    *(uint64_t *)ours = our_size;
    return TS_OK;
}

ts_status ts_growable_write(const char *name, const void *ours, size_t our_size, void *theirs)
{
    if (!theirs)
        return ts_fail(TS_ERR_ARGUMENT, "%s is NULL; pass a struct to fill", name);
    size_t size;
    TS_TRY(size_of(name, theirs, &size));
    memset((char *)theirs + HEADER, 0, size - HEADER);
    memcpy((char *)theirs + HEADER, (const char *)ours + HEADER,
           (size < our_size ? size : our_size) - HEADER);
    return TS_OK;
}
