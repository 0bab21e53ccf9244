#include "api/plans.h"

#include "api/teamwork.h"
#include "core/integer.h"
#include "plan/check.h"
#include "plan/planner.h"

#define LARGEST_CACHE (64 * TS_MIB)

typedef struct entry {
    ts_plan *plan;
    int64_t *cached_bytes;
    int64_t serial; /* the same on all ranks that made theirs together */
} entry;

/* The default host budget follows the free memory, so a plan that it has not shaped is filed under
 * a budget of zero, and serves any that is enough. */
typedef struct key {
    ts_digest digest;
    int64_t host_budget_bytes;
} key;

static void forget(void *value)
{
    entry *e = value;
    *e->cached_bytes -= ts_plan_size(e->plan);
    ts_plan_destroy(e->plan);
    ts_free(e);
}

static ts_digest digest_of(const ts_binding *b)
{
    const ts_request *request = &b->request;
    const ts_checkpoint *checkpoint = request->checkpoint;
    int64_t words[] = { request->precision,
                        request->defers + 2 * b->machine.arenas_on_host + 4 * request->sums +
                            8 * b->machine.crew.is_wired,
                        request->operand_count,
                        b->machine.budget_bytes,
                        b->machine.staging_bytes,
                        (int64_t)b->machine.identity,
                        checkpoint ? checkpoint->device_bytes : -1,
                        checkpoint ? checkpoint->window_bytes : -1,
                        checkpoint ? checkpoint->device_room : -1 };
    ts_digest digest = request->graph->digest;
    ts_digest_add(&digest, words, sizeof words);
    ts_digest_add(&digest, request->operands, (size_t)request->operand_count * sizeof(ts_operand));
    ts_digest_add(&digest, b->extra_bytes, (size_t)b->machine.device_count * sizeof(int64_t));
    ts_digest_add(&digest, b->cuts.at, (size_t)b->cuts.count * sizeof *b->cuts.at);
    ts_digest_word(&digest,
                   ts_hash(0, b->firsts.at, (size_t)b->firsts.count * sizeof *b->firsts.at));
    ts_digest_word(&digest, ts_hash(0, b->weights.at, (size_t)b->weights.count));
    if (checkpoint)
        ts_digest_add(&digest, checkpoint->roots.at,
                      (size_t)checkpoint->roots.count * sizeof(ts_kept));
    return digest;
}

static ts_status add_plan(const ts_binding *b, ts_digest digest, const entry **out)
{
    ts_context *context = b->context;
    context->joint_plans += b->machine.crew.team != NULL;
    entry *e = ts_calloc(1, sizeof *e);
    ts_status status = e ? ts_plan_create(&b->request, &b->machine, &e->plan) : TS_ERR_MEMORY;
    if (status != TS_OK) {
        ts_free(e);
        return status;
    }
    e->serial = context->joint_plans;
    e->cached_bytes = &context->plan_bytes;
    context->plan_bytes += ts_plan_size(e->plan);
    if (context->settings.check_plans)
        status = ts_plan_check(e->plan, &b->request, &b->machine);
    if (status != TS_OK) {
        forget(e);
        return status;
    }
    *out = e;
    key k = { digest, e->plan->host_bound ? b->machine.host_budget_bytes : 0 };
    return ts_cache_insert(context->plans, &k, sizeof k, e, forget);
}

static const entry *find(const ts_binding *b, ts_digest digest)
{
    int64_t budget = b->machine.host_budget_bytes;
    const entry *e = ts_cache_find(b->context->plans, &(key){ digest, 0 }, sizeof(key));
    if (e && e->plan->host_need_bytes <= budget)
        return e;
    return ts_cache_find(b->context->plans, &(key){ digest, budget }, sizeof(key));
}

/* The latest are spared by the cache's own limit, so that a training step finds all of its: one for
 * each pass, and with data-parallel ranks one for their sums. */
static void make_room(const ts_binding *b, const ts_plan *plan)
{
    ts_context *context = b->context;
    int step = 2 + ts_is_data_parallel(context);
    ts_cache_shed(context->plans, step);
    int64_t left = b->machine.host_budget_bytes - ts_plan_host_need(plan) + ts_plan_size(plan);
    while (context->plan_bytes > LARGEST_CACHE && ts_cache_evict(context->plans, step))
        ;
    while (context->plan_bytes > left && ts_cache_evict(context->plans, 1))
        ;
}

ts_status ts_plans_get(const ts_binding *binding, const ts_plan **out)
{
    *out = NULL;
    ts_digest digest = digest_of(binding);
    const entry *e = find(binding, digest);
    /* Ranks' plans fit together only if they were made together. */
    const int64_t held[] = { e != NULL, e ? e->serial : 0 };
    int unlike;
    TS_TRY(ts_team_compare(binding->machine.crew.team, held, TS_COUNT(held), &unlike));
    if (!e || unlike >= 0)
        TS_TRY(add_plan(binding, digest, &e));
    *out = e->plan;
    make_room(binding, *out);
    return TS_OK;
}
