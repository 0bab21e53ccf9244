#include "api/plans.h"

#include <string.h>

#include "core/alloc.h"
#include "core/integer.h"
#include "plan/check.h"
#include "plan/planner.h"

#define LARGEST_CACHE (64 * TS_MIB)

typedef struct entry {
    ts_plan *plan;
    int64_t *cached_bytes;
} entry;

/* The graph's vertices and the operands follow this. */
typedef struct key_head {
    int64_t value_count, precision;
    int64_t budget_bytes, staging_bytes;
    uint64_t devices; /* a bit for each */
} key_head;

static void forget(void *value)
{
    entry *e = value;
    *e->cached_bytes -= ts_plan_size(e->plan);
    ts_plan_destroy(e->plan);
    ts_free(e);
}

static char *make_key(const ts_binding *b, size_t *size)
{
    const ts_request *request = &b->request;
    key_head head = { request->graph->count, request->precision, b->machine.budget_bytes,
                      b->machine.staging_bytes, 0 };
    for (int i = 0; i < b->machine.device_count; i++)
        head.devices |= (uint64_t)1 << b->devices[i];

    size_t vertices = (size_t)request->graph->count * sizeof(ts_vertex);
    size_t operands = (size_t)request->operand_count * sizeof(ts_operand);
    *size = sizeof head + vertices + operands;
    char *key = ts_calloc(1, *size);
    if (key) {
        memcpy(key, &head, sizeof head);
        memcpy(key + sizeof head, request->graph->vertices, vertices);
        memcpy(key + sizeof head + vertices, request->operands, operands);
    }
    return key;
}

/* The host memory that running the plan takes, the plan included. */
static int64_t host_need(const ts_plan *plan)
{
    int64_t bytes = plan->host_bytes + ts_plan_size(plan);
    for (int device = 0; device < plan->device_count; device++)
        bytes += plan->pinned_bytes[device];
    return bytes;
}

static ts_status check_host_budget(const ts_binding *b, const ts_plan *plan)
{
    int64_t need = host_need(plan);
    if (need <= b->host_budget_bytes)
        return TS_OK;
    /* Staging takes up to a quarter of whatever the budget is, and its chunks lengthen the plan. */
    int64_t rest = plan->host_bytes + ts_plan_size(plan);
    return ts_fail(
        TS_ERR_MEMORY,
        "the call does not fit on the host: it needs %s (whole tensors and sums %s, the "
        "plan %s, staging %s), but the budget is %s. Raise the host budget to at least %s.",
        ts_bytes_label(need).text, ts_bytes_label(plan->host_bytes).text,
        ts_bytes_label(ts_plan_size(plan)).text, ts_bytes_label(need - rest).text,
        ts_bytes_label(b->host_budget_bytes).text,
        ts_budget_label(need > rest ? ts_max(need, rest + rest / 2) : need).text);
}

static ts_status add_plan(const ts_binding *b, const char *key, size_t key_size, entry **out)
{
    ts_context *context = b->context;
    entry *e = ts_calloc(1, sizeof *e);
    ts_status status = e ? ts_plan_create(&b->request, &b->machine, &e->plan) : TS_ERR_MEMORY;
    if (status != TS_OK) {
        ts_free(e);
        return status;
    }
    if (context->plan_bytes + ts_plan_size(e->plan) > LARGEST_CACHE)
        ts_cache_clear(context->plans);
    e->cached_bytes = &context->plan_bytes;
    context->plan_bytes += ts_plan_size(e->plan);

    status = check_host_budget(b, e->plan);
    if (status == TS_OK && context->settings.check_plans)
        status = ts_plan_check(e->plan, &b->request, &b->machine);
    if (status != TS_OK) {
        forget(e);
        return status;
    }
    *out = e;
    return ts_cache_insert(context->plans, key, key_size, e, forget);
}

/* Whether a plan can run beside the others that the cache holds. */
static bool has_room(const ts_binding *b, const ts_plan *plan)
{
    return host_need(plan) + b->context->plan_bytes - ts_plan_size(plan) <= b->host_budget_bytes;
}

ts_status ts_plans_get(const ts_binding *binding, const ts_plan **out)
{
    size_t size;
    char *key = make_key(binding, &size);
    if (!key)
        return TS_ERR_MEMORY;
    entry *e = ts_cache_find(binding->context->plans, key, size);
    ts_status status = e ? TS_OK : add_plan(binding, key, size, &e);
    if (status == TS_OK && !has_room(binding, e->plan)) {
        ts_cache_clear(binding->context->plans);
        status = add_plan(binding, key, size, &e);
    }
    ts_free(key);
    *out = status == TS_OK ? e->plan : NULL;
    return status;
}
