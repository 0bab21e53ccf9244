/** @file
 *  The memory watch: finds what grows from step to step, and warns before the host's limit. */
#ifndef TILESPILL_WATCH_H
#define TILESPILL_WATCH_H

#include <tilespill/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TS_WATCH_STEPS 12
#define TS_MAX_WATCH_GAUGES 64

/** Follows the memory of one training loop. */
typedef struct ts_watcher ts_watcher;

/** What it takes to make a finding. */
typedef struct ts_watcher_options {
    uint64_t struct_size;
    /** Growth counts once it has lasted this long. At least TS_WATCH_STEPS, the default. */
    int64_t steps;
    uint64_t growth_bytes; /**< And once it comes to this much; 64 MiB. */
    double limit_fraction; /**< The share of the host's limit that is too near, in (0, 1]; 0.9. */
} ts_watcher_options;

#define TS_WATCHER_OPTIONS_INIT TS_STRUCT_INIT_(ts_watcher_options)

/** Starts a watch. NULL options mean defaults.
 *  Ownership: release *out with ts_watcher_destroy(). It belongs to no context.
 *  Failure: *out is NULL.
 *  Threads: use it from one at a time. */
TS_API ts_status ts_watcher_create(const ts_watcher_options *options, ts_watcher **out);

/** Frees the watcher and its findings. Accepts NULL. */
TS_API void ts_watcher_destroy(ts_watcher *watcher);

/** Adds what a context's ledger holds now to this step. Call it once a step for each context. */
TS_API ts_status ts_watcher_add_context(ts_watcher *watcher, ts_context *context);

/** Adds bytes of the caller's own to this step. Calls with one name add up, and a name that a step
 *  leaves out holds nothing. `limit_bytes` is the most that there can be, or zero if unknown. The
 *  name is copied, and is shorter than TS_MAX_NAME_BYTES. */
TS_API ts_status ts_watcher_add_bytes(ts_watcher *watcher, const char *name, uint64_t bytes,
                                      uint64_t limit_bytes);

/** Ends a step: reads the memory of the process and of its job, and counts the new findings. Call
 *  it at the same point of each step. A finding comes again only if it has become twice as bad. */
TS_API ts_status ts_watcher_step(ts_watcher *watcher, int32_t *out_findings);

/** What has been found. */
typedef enum ts_finding_kind {
    TS_FINDING_GROWTH = 0, /**< Something has grown steadily. */
    TS_FINDING_LIMIT = 1   /**< The limit of the cgroup, the SLURM job or the machine is near. */
} ts_finding_kind;

/** One warning. Its strings are borrowed until the watcher's next step. */
typedef struct ts_finding {
    uint64_t struct_size;
    int64_t kind; /**< A ts_finding_kind. */
    /** A tag of the ledger ("device tapes", "host tapes", "disk tapes", "host pairs", "disk pairs",
     *  "contexts"), "process" for the rest of its host memory, "job" for the limit, or your own. */
    const char *name;
    const char *message; /**< The numbers and the way out, for people. */
    uint64_t bytes;
    double bytes_per_step; /**< Zero if it is not growing steadily. */
    int64_t steps_left;    /**< At that rate, until the limit; -1 if either is unknown. */
} ts_finding;

#define TS_FINDING_INIT TS_STRUCT_INIT_(ts_finding)

/** One of the latest step's findings. *out must start as TS_FINDING_INIT. */
TS_API ts_status ts_watcher_finding(const ts_watcher *watcher, int32_t index, ts_finding *out);

#ifdef __cplusplus
}
#endif

#endif
