/* The watch's life, and what the caller adds to a step. */
#include "api/watch.h"

#include <stdio.h>
#include <string.h>

#include "api/context.h"
#include "core/alloc.h"
#include "core/growable.h"
#include "core/integer.h"
#include "host/usage.h"

#define GROWTH_BYTES (64 * TS_MIB)
#define LIMIT_FRACTION 0.9

static const char *const own_names[TS_OWN_GAUGES] = {
    [TS_GAUGE_DEVICE_TAPES] = "device tapes", [TS_GAUGE_HOST_TAPES] = "host tapes",
    [TS_GAUGE_DISK_TAPES] = "disk tapes",     [TS_GAUGE_HOST_PAIRS] = "host pairs",
    [TS_GAUGE_DISK_PAIRS] = "disk pairs",     [TS_GAUGE_CONTEXTS] = "contexts",
    [TS_GAUGE_PROCESS] = "process",           [TS_GAUGE_JOB] = "job",
};

static ts_status no_watcher(void)
{
    return ts_fail(TS_ERR_ARGUMENT, "watcher is NULL; make one with ts_watcher_create()");
}

static int64_t saturated(uint64_t bytes)
{
    return bytes > INT64_MAX ? INT64_MAX : (int64_t)bytes;
}

static ts_status read_options(const ts_watcher_options *theirs, ts_watcher_options *ours)
{
    TS_TRY(ts_growable_read("options", theirs, ours, sizeof *ours));
    if (ours->steps != 0 && (ours->steps < TS_WATCH_STEPS || ours->steps > INT32_MAX))
        return ts_fail(TS_ERR_ARGUMENT,
                       "steps is %lld; give %d to 2^31 - 1, since fewer cannot tell growth from "
                       "chance",
                       (long long)ours->steps, TS_WATCH_STEPS);
    if (!(ours->limit_fraction >= 0 && ours->limit_fraction <= 1))
        return ts_fail(TS_ERR_ARGUMENT, "limit_fraction is %g; give a share in (0, 1], such as 0.9",
                       ours->limit_fraction);
    return TS_OK;
}

static void open_gauge(ts_watcher *watcher, const char *name)
{
    snprintf(watcher->gauges[watcher->gauge_count++].name, TS_MAX_NAME_BYTES, "%s", name);
}

ts_status ts_watcher_create(const ts_watcher_options *options, ts_watcher **out)
{
    if (!out)
        return ts_fail(TS_ERR_ARGUMENT, "out is NULL; pass the address of a ts_watcher pointer");
    *out = NULL;
    ts_watcher_options given;
    TS_TRY(read_options(options, &given));
    ts_watcher *watcher = ts_calloc(1, sizeof *watcher);
    if (!watcher)
        return TS_ERR_MEMORY;

    watcher->rule.steps = given.steps ? given.steps : TS_WATCH_STEPS;
    watcher->rule.bytes = given.growth_bytes ? saturated(given.growth_bytes) : GROWTH_BYTES;
    watcher->limit_fraction = given.limit_fraction > 0 ? given.limit_fraction : LIMIT_FRACTION;
    watcher->heap.ask = ts_host_idle_heap_bytes;
    for (int i = 0; i < TS_OWN_GAUGES; i++)
        open_gauge(watcher, own_names[i]);
    *out = watcher;
    return TS_OK;
}

void ts_watcher_destroy(ts_watcher *watcher)
{
    ts_free(watcher);
}

ts_status ts_watcher_add_context(ts_watcher *watcher, ts_context *context)
{
    if (!watcher)
        return no_watcher();
    TS_TRY(ts_context_claim(context));
    ts_gauge *gauges = watcher->gauges;
    ts_holdings *holdings = &watcher->holdings;
    gauges[TS_GAUGE_HOST_TAPES].bytes += ts_tapes_host_bytes(context, NULL);
    gauges[TS_GAUGE_DISK_TAPES].bytes += ts_tapes_disk_bytes(context, NULL);
    gauges[TS_GAUGE_HOST_PAIRS].bytes += context->account->host_bytes;
    gauges[TS_GAUGE_DISK_PAIRS].bytes += context->account->disk_bytes;

    int64_t host_bytes = ts_context_host_bytes(context);
    holdings->contexts++;
    holdings->host_bytes += host_bytes;
    holdings->kept_bytes += host_bytes - ts_context_lent_host_bytes(context, NULL);
    for (int i = 0; i < context->devices.count; i++) {
        const ts_device *device = context->devices.at[i];
        int64_t held = ts_context_device_bytes(context, i);
        int64_t taped = ts_tapes_device_bytes(context, device, NULL);
        gauges[TS_GAUGE_DEVICE_TAPES].bytes += taped;
        holdings->kept_bytes += held - taped;
        holdings->host_bytes += device->draws_on_host ? held : 0;
    }
    ts_context_yield(context);
    return TS_OK;
}

ts_status ts_watcher_add_bytes(ts_watcher *watcher, const char *name, uint64_t bytes,
                               uint64_t limit_bytes)
{
    if (!watcher)
        return no_watcher();
    if (!name || !*name || strlen(name) >= TS_MAX_NAME_BYTES)
        return ts_fail(TS_ERR_ARGUMENT, "name has %zu bytes; give 1 to %d", name ? strlen(name) : 0,
                       TS_MAX_NAME_BYTES - 1);
    int index = 0;
    while (index < watcher->gauge_count && strcmp(watcher->gauges[index].name, name) != 0)
        index++;
    if (index < TS_OWN_GAUGES)
        return ts_fail(TS_ERR_ARGUMENT, "name is \"%s\", which the watch uses; choose another",
                       name);
    if (index == TS_COUNT(watcher->gauges))
        return ts_fail(TS_ERR_ARGUMENT,
                       "name is \"%s\", but the watch has %d names already; add to one of those",
                       name, TS_MAX_WATCH_GAUGES);
    if (index == watcher->gauge_count)
        open_gauge(watcher, name);

    ts_gauge *gauge = &watcher->gauges[index];
    gauge->bytes += ts_min(saturated(bytes), INT64_MAX - gauge->bytes);
    gauge->limit_bytes = saturated(limit_bytes);
    return TS_OK;
}

ts_status ts_watcher_step(ts_watcher *watcher, int32_t *out_findings)
{
    if (!watcher)
        return no_watcher();
    if (!out_findings)
        return ts_fail(TS_ERR_ARGUMENT, "out_findings is NULL; pass the address of a count");
    *out_findings = ts_watcher_step_under("", watcher);
    return TS_OK;
}

ts_status ts_watcher_finding(const ts_watcher *watcher, int32_t index, ts_finding *out)
{
    if (!watcher)
        return no_watcher();
    int32_t count = 0;
    for (const ts_gauge *gauge = watcher->gauges; gauge < watcher->gauges + watcher->gauge_count;
         gauge++)
        if (gauge->finding.name && count++ == index)
            return ts_growable_write("out", &gauge->finding, sizeof gauge->finding, out);
    return ts_fail(TS_ERR_ARGUMENT,
                   "index is %d, but the latest step has %d findings; count from 0 up to that",
                   (int)index, (int)count);
}
