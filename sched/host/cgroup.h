/* The memory limits of this process's control groups, versions 1 and 2. */
#ifndef TS_HOST_CGROUP_H
#define TS_HOST_CGROUP_H

#include "host/allowance.h"

/* Lowers *allowance, which starts as the whole machine's, by the limit of the process's group
 * and of each ancestor. `root` is put before /proc and /sys. */
void ts_cgroup_lower(const char *root, ts_allowance *allowance);

#endif
