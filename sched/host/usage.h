/* How much host memory this process has taken. */
#ifndef TS_HOST_USAGE_H
#define TS_HOST_USAGE_H

#include <stdint.h>

/* Resident or swapped. Mapped files and shared memory are left out. `root` is put before /proc. */
int64_t ts_host_private_bytes(const char *root);

/* What malloc holds for reuse, or zero if it does not say. This walks the free lists, which takes
 * milliseconds in a fragmented heap. */
int64_t ts_host_idle_heap_bytes(void);

#endif
