/* The context's insides. */
#ifndef TS_API_CONTEXT_H
#define TS_API_CONTEXT_H

#include <sys/types.h>

#include "api/options.h"
#include "api/outcome.h"
#include "api/share.h"
#include "api/speeds.h"
#include "api/tape.h"
#include "api/wires.h"
#include "comm/team.h"
#include "core/text.h"
#include "device/list.h"
#include "mem/budget.h"
#include "mem/stash.h"
#include "run/runner.h"

struct ts_context {
    ts_settings settings;
    pid_t process;
    _Atomic bool in_use;
    ts_team *team; /* NULL for a rank alone */
    ts_device_list devices;
    ts_share share;
    int *rank_devices; /* how many each rank has */
    bool shares_a_gpu; /* some GPU serves two ranks; the same on all */
    ts_wires wires[2]; /* between its own devices, and between all ranks' */
    ts_speeds speeds;
    ts_runner *runner;
    ts_trace *trace;

    ts_arena arenas[TS_MAX_DEVICES], pinned[TS_MAX_DEVICES];
    ts_store store; /* unless a tape has taken it */
    ts_tape *tapes;
    ts_account *account; /* of the voxels and pairs that it has made */
    ts_recent_budgets device_budgets[TS_MAX_DEVICES], host_budgets;
    ts_cache *plans, *grids;
    int64_t plan_bytes;  /* of those in the cache */
    int64_t joint_plans; /* how many its ranks have started on together */

    ts_outcome outcome;
    ts_text text;
};

/* Such a context has `plan_only` too, so its calls take no memory and touch no tensor. */
static inline bool ts_context_simulates(const ts_context *context)
{
    return context->devices.at[0]->kind == TS_DEVICE_SIM;
}

/* Every entry point that changes the context works between these two. */
ts_status ts_context_claim(ts_context *context);
void ts_context_yield(ts_context *context);

typedef struct ts_memory_state {
    int64_t free_bytes, total_bytes, budget_bytes;
} ts_memory_state;

/* Free memory is this rank's share of it, what the context already holds, and what its lender holds
 * idle. */
ts_status ts_context_device_memory(ts_context *context, int device, ts_memory_state *out);
ts_memory_state ts_context_host_memory(const ts_context *context);

/* What the context and its tapes hold on a device. */
int64_t ts_context_device_bytes(const ts_context *context, int device);
/* The host memory of its voxels and pairs, and of its tapes other than `except`. */
int64_t ts_context_lent_host_bytes(const ts_context *context, const ts_tape *except);
/* The pinned and pageable memory that the context holds, with all of that. */
int64_t ts_context_host_bytes(const ts_context *context);
/* Leaves that of the tapes. */
void ts_context_release_host_arenas(ts_context *context);

#endif
