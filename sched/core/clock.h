/* Time for deadlines and measurements. */
#ifndef TS_CORE_CLOCK_H
#define TS_CORE_CLOCK_H

#include <pthread.h>
#include <time.h>

/* Seconds on the monotonic clock. */
static inline double ts_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* A condition whose timed waits take their deadlines from ts_time_after(). */
static inline void ts_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

/* At most thirty years, since a timeout may be infinite and a time_t cannot. */
static inline struct timespec ts_time_after(double seconds)
{
    double then = ts_now() + (seconds < 1e9 ? seconds : 1e9);
    time_t whole = (time_t)then;
    return (struct timespec){ whole, (long)((then - (double)whole) * 1e9) };
}

#endif
