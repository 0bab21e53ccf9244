#include "host/usage.h"

#include <malloc.h>

#include "core/integer.h"
#include "host/sysfile.h"

int64_t ts_host_private_bytes(const char *root)
{
    ts_sysfile status;
    ts_sysfile_read(root, "proc/self/status", &status);
    int64_t resident = ts_sysfile_field(&status, "RssAnon", ts_sysfile_field(&status, "VmRSS", 0));
    return (resident + ts_sysfile_field(&status, "VmSwap", 0)) * TS_KIB;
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
