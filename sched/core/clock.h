/* Time for deadlines and measurements. */
#ifndef TS_CORE_CLOCK_H
#define TS_CORE_CLOCK_H

#include <time.h>

/* Seconds on the monotonic clock. */
static inline double ts_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
