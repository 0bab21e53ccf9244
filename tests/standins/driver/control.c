/* The table that control.h describes. */
#include <string.h>

#include "standins/driver/context.h"

static void set_free_memory(int device, int64_t bytes)
{
    STANDIN_LOCK();
    if (device < -1 || device >= standin.devices || bytes < 0 || bytes > standin.total_bytes)
        standin_fatal("device %d cannot have %lld bytes free", device, (long long)bytes);
    for (int i = 0; i < standin.devices; i++)
        if (device == -1 || device == i)
            standin_context_of(i)->foreign_bytes =
                standin.total_bytes - standin.counters.device_bytes[i] - bytes;
}

static void fail_nth_on(int device, standin_call call, int64_t nth, standin_failure failure)
{
    STANDIN_LOCK();
    standin.injections[call] = (standin_injection){ nth, failure, device };
}

static void fail_nth(standin_call call, int64_t nth, standin_failure failure)
{
    fail_nth_on(-1, call, nth, failure);
}

static void fail_nccl(int device, int64_t nth)
{
    STANDIN_LOCK();
    standin.nccl_injection = (standin_injection){ .countdown = nth, .device = device };
}

static void fail_nth_of_any(int64_t nth, standin_failure failure)
{
    STANDIN_LOCK();
    standin.any_injection = (standin_injection){ nth, failure, -1 };
}

static void capture(void *stream)
{
    STANDIN_LOCK();
    standin.captured = stream;
}

static void refuse_pinning(bool refuse)
{
    STANDIN_LOCK();
    standin.pinning_refused = refuse;
}

static void stall(bool stalled)
{
    STANDIN_LOCK();
    standin.stalled = stalled;
}

static void withhold_engines(bool withhold)
{
    STANDIN_LOCK();
    standin.engines_withheld = withhold;
}

static void refuse_plans(bool refuse)
{
    STANDIN_LOCK();
    standin.plans_refused = refuse;
}

static void restore(void)
{
    STANDIN_LOCK();
    standin.pinning_refused = standin.stalled = false;
    standin.engines_withheld = standin.plans_refused = false;
    memset(standin.injections, 0, sizeof standin.injections);
    standin.nccl_injection.countdown = standin.any_injection.countdown = 0;
    standin.captured = NULL;
    for (int i = 0; i < standin.devices; i++) {
        standin_context_of(i)->foreign_bytes = 0;
        standin_context_of(i)->fault = CUDA_SUCCESS;
    }
}

static void read_counters(standin_counters *out)
{
    STANDIN_LOCK();
    *out = standin.counters;
}

static void reset_counters(void)
{
    STANDIN_LOCK();
    standin_counters *counters = &standin.counters;
    memcpy(counters->peak_device_bytes, counters->device_bytes, sizeof counters->device_bytes);
    memset(counters->calls, 0, sizeof counters->calls);
    counters->pageable_copies = counters->kernel_launches = 0;
    counters->dnn_plans = counters->dnn_executions = counters->injected_failures = 0;
    counters->nccl_groups = counters->nccl_sends = counters->nccl_sent_bytes = 0;
    counters->nccl_sums = 0;
}

const standin_control standin_controls = {
    .set_seed = standin_seed,
    .set_free_memory = set_free_memory,
    .fail_nth = fail_nth,
    .fail_nth_on = fail_nth_on,
    .fail_nccl = fail_nccl,
    .refuse_pinning = refuse_pinning,
    .stall = stall,
    .withhold_engines = withhold_engines,
    .refuse_plans = refuse_plans,
    .restore = restore,
    .read_counters = read_counters,
    .reset_counters = reset_counters,
    .first_violation = standin_first_violation,
    .clear_violations = standin_clear_violations,
    .fail_nth_of_any = fail_nth_of_any,
    .capture = capture,
};
