/* The end of a step: reads the system's figures, judges every gauge, and words the findings. */
#include <stdbool.h>
#include <stdio.h>

#include "api/watch.h"
#include "core/integer.h"
#include "core/text.h"
#include "host/limits.h"
#include "host/usage.h"

/* The job's growth may be another program's, so it is trusted only this many times as far ahead as
 * it has been seen. */
#define FORESIGHT 4

/* The heap is slow to ask, so that waits until the process has grown or shrunk by this much. */
#define HEAP_RISE TS_MIB
#define HEAP_FALL (64 * TS_MIB)

static const char *advice(int gauge)
{
    switch (gauge) {
    case TS_GAUGE_DEVICE_TAPES:
    case TS_GAUGE_HOST_TAPES:
    case TS_GAUGE_DISK_TAPES:
        return " Forward passes are waiting for backward passes that do not come. Destroy each "
               "tape; in PyTorch, detach the results that you keep, or use torch.no_grad().";
    case TS_GAUGE_HOST_PAIRS:
    case TS_GAUGE_DISK_PAIRS:
        return " The voxels and pairs of earlier steps are alive. Destroy them; in PyTorch, keep a "
               "sparse tensor's features and not the tensor.";
    case TS_GAUGE_CONTEXTS:
        return " There are more contexts at each step. Make one, or call tile() once, before the "
               "loop.";
    case TS_GAUGE_PROCESS:
        return " That is host memory outside tilespill's ledger. Look for a list or a cache that "
               "each step adds to.";
    default:
        return "";
    }
}

static void open_finding(ts_gauge *gauge, ts_finding_kind kind, ts_growth growth)
{
    double rate = growth.steps ? (double)growth.bytes / (double)growth.steps : 0;
    int64_t steps_left = -1;
    if (rate > 0 && gauge->limit_bytes > 0) {
        double steps = (double)ts_max(gauge->limit_bytes - gauge->bytes, 0) / rate;
        steps_left = steps < 0x1p63 ? (int64_t)steps : INT64_MAX;
    }
    gauge->finding = (ts_finding){ .struct_size = sizeof(ts_finding),
                                   .kind = kind,
                                   .name = gauge->name,
                                   .message = gauge->message,
                                   .bytes = (uint64_t)gauge->bytes,
                                   .bytes_per_step = rate,
                                   .steps_left = steps_left };
}

static ts_label forecast(const ts_finding *finding)
{
    ts_label label = { "" };
    if (finding->steps_left >= 0)
        snprintf(
            label.text, sizeof label.text, " At %.20s a step, memory runs out in about %lld steps.",
            ts_bytes_label((int64_t)finding->bytes_per_step).text, (long long)finding->steps_left);
    return label;
}

static void judge_growth(ts_gauge *gauge, ts_growth growth, const char *way_out)
{
    if (growth.bytes == 0 || gauge->bytes < gauge->quiet_bytes)
        return;
    gauge->quiet_bytes = ts_saturating_mul(gauge->bytes, 2);
    open_finding(gauge, TS_FINDING_GROWTH, growth);
    snprintf(gauge->message, sizeof gauge->message,
             "\"%s\" has grown steadily, by %.20s in %lld steps, to %.20s.%s%s", gauge->name,
             ts_bytes_label(growth.bytes).text, (long long)growth.steps,
             ts_bytes_label(gauge->bytes).text, forecast(&gauge->finding).text, way_out);
}

static void judge_limit(ts_gauge *job, ts_growth growth, double fraction, int64_t own_bytes)
{
    int64_t free_bytes = job->limit_bytes - job->bytes;
    bool is_near = (double)job->bytes >= fraction * (double)job->limit_bytes;
    bool is_coming = free_bytes / FORESIGHT < growth.bytes;
    if (!(is_near || is_coming) || job->bytes < job->quiet_bytes)
        return;
    job->quiet_bytes = job->limit_bytes - free_bytes / 2 + (free_bytes == 0);
    open_finding(job, TS_FINDING_LIMIT, growth);
    snprintf(
        job->message, sizeof job->message,
        "Host memory is nearing its limit of %.20s, where the system kills the job: %.20s is "
        "left, and this process has %.20s to itself.%s Share the data between processes, start "
        "fewer loader workers, lower the host budget, or ask for more memory.",
        ts_bytes_label(job->limit_bytes).text, ts_bytes_label(free_bytes).text,
        ts_bytes_label(own_bytes).text, forecast(&job->finding).text);
}

/* Varying shapes leave holes in the heap, which swell the process for thousands of steps with
 * nothing leaked. */
static int64_t in_use(ts_heap_reading *heap, int64_t own_bytes)
{
    if (own_bytes > heap->own_bytes + HEAP_RISE || own_bytes < heap->own_bytes - HEAP_FALL) {
        heap->own_bytes = own_bytes;
        heap->idle_bytes = heap->ask();
    }
    return own_bytes - heap->idle_bytes;
}

/* Returns the process's own bytes. */
static int64_t complete_gauges(const char *root, ts_watcher *watcher)
{
    ts_gauge *gauges = watcher->gauges;
    int64_t free_bytes;
    ts_host_memory_under(root, &free_bytes, &gauges[TS_GAUGE_JOB].limit_bytes);
    gauges[TS_GAUGE_JOB].bytes = gauges[TS_GAUGE_JOB].limit_bytes - free_bytes;

    int64_t own_bytes = ts_host_private_bytes(root);
    ts_gauge *process = &gauges[TS_GAUGE_PROCESS];
    process->bytes = ts_max(in_use(&watcher->heap, own_bytes) - watcher->holdings.host_bytes, 0);
    process->limit_bytes = process->bytes + free_bytes;

    /* A context's caches fill for many steps, and then stop. Only more contexts are a leak. */
    if (watcher->holdings.contexts > watcher->at_most_contexts.contexts)
        watcher->at_most_contexts = watcher->holdings;
    gauges[TS_GAUGE_CONTEXTS].bytes = watcher->at_most_contexts.kept_bytes;
    watcher->holdings = (ts_holdings){ 0 };
    return own_bytes;
}

int32_t ts_watcher_step_under(const char *root, ts_watcher *watcher)
{
    int64_t own_bytes = complete_gauges(root, watcher);
    int32_t findings = 0;
    for (int i = 0; i < watcher->gauge_count; i++) {
        ts_gauge *gauge = &watcher->gauges[i];
        ts_growth growth = ts_trend_add(&gauge->trend, watcher->rule, gauge->bytes);
        gauge->finding.name = NULL;
        if (i == TS_GAUGE_JOB)
            judge_limit(gauge, growth, watcher->limit_fraction, own_bytes);
        else
            judge_growth(gauge, growth, advice(i));
        findings += gauge->finding.name != NULL;
        gauge->bytes = 0;
    }
    return findings;
}
