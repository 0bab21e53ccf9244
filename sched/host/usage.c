#include "host/usage.h"

#include <malloc.h>

#include "core/integer.h"
#include "host/sysfile.h"

/* More than any machine has, and little enough for the watch to add up. */
#define LARGEST_KIB ((int64_t)1 << 48)

int64_t ts_host_private_bytes(const char *root)
{
    ts_sysfile status;
    ts_sysfile_read(root, "proc/self/status", &status);
    int64_t resident = ts_sysfile_field(&status, "RssAnon", ts_sysfile_field(&status, "VmRSS", 0));
    int64_t swapped = ts_sysfile_field(&status, "VmSwap", 0);
    return (ts_min(resident, LARGEST_KIB) + ts_min(swapped, LARGEST_KIB)) * TS_KIB;
}

int64_t ts_host_idle_heap_bytes(void)
{
#if !defined(__GLIBC__)
    return 0;
#elif __GLIBC_PREREQ(2, 33)
    return (int64_t)mallinfo2().fordblks;
#else
    return (uint32_t)mallinfo().fordblks;
#endif
}
