/* How much host memory this process may take. */
#ifndef TS_HOST_LIMITS_H
#define TS_HOST_LIMITS_H

#include <stdint.h>

/* The machine's available and total memory, lowered by the process's control groups and its SLURM
 * job. Page cache that the kernel can take back counts as free. Reads a few small files and never
 * fails; 0 <= *free_bytes <= *total_bytes. */
void ts_host_memory(int64_t *free_bytes, int64_t *total_bytes);

/* For tests: the same, with /proc and /sys taken from the folder `root`. */
void ts_host_memory_under(const char *root, int64_t *free_bytes, int64_t *total_bytes);

#endif
