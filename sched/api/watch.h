/* The watch's insides. */
#ifndef TS_API_WATCH_H
#define TS_API_WATCH_H

#include <tilespill/watch.h>

#include "mem/trend.h"

/* The library's own gauges. The caller's follow them. */
enum {
    TS_GAUGE_DEVICE_TAPES,
    TS_GAUGE_HOST_TAPES,
    TS_GAUGE_DISK_TAPES,
    TS_GAUGE_HOST_PAIRS,
    TS_GAUGE_DISK_PAIRS,
    TS_GAUGE_CONTEXTS,
    TS_GAUGE_PROCESS,
    TS_GAUGE_JOB,
    TS_OWN_GAUGES,
};

typedef struct ts_gauge {
    char name[TS_MAX_NAME_BYTES];
    int64_t bytes, limit_bytes; /* of the step in progress */
    ts_trend trend;
    int64_t quiet_bytes; /* it has been reported, and up to here there is no news */
    ts_finding finding;  /* it has a name if the latest step made it */
    char message[512];
} ts_gauge;

/* What the contexts of one step hold, beside their gauges. */
typedef struct ts_holdings {
    int64_t contexts;
    int64_t kept_bytes; /* arenas and caches, which their budgets bound */
    int64_t host_bytes; /* all that lies in the process's memory */
} ts_holdings;

typedef struct ts_heap_reading {
    int64_t (*ask)(void); /* ts_host_idle_heap_bytes(), but in tests */
    int64_t idle_bytes;
    int64_t own_bytes; /* the process's, when it was asked */
} ts_heap_reading;

struct ts_watcher {
    ts_trend_rule rule;
    double limit_fraction;
    ts_heap_reading heap;
    ts_holdings holdings;
    ts_holdings at_most_contexts;
    int gauge_count;
    ts_gauge gauges[TS_OWN_GAUGES + TS_MAX_WATCH_GAUGES];
};

/* ts_watcher_step(), with /proc and /sys taken from the folder `root`. Returns the count. */
int32_t ts_watcher_step_under(const char *root, ts_watcher *watcher);

#endif
