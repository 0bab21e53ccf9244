/* The nth call of a kind fails, in a convolution, a sparse layer and a network. Each step ends in
 * the right results or a clean error, with its inputs as they were and nothing left behind, and the
 * next step is right. TS_TEST_CASES is how many values of n are tried, evenly spread. */
#include <stdio.h>
#include <unistd.h>

#include "api/context.h"
#include "core/alloc.h"
#include "core/integer.h"
#include "faults/faults.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/random.h"
#include "support/scratch.h"
#include "support/trial.h"

#define HANG_SECONDS 120
#define TRACE "trace.json"

typedef struct campaign {
    fault kind;
    unsigned statuses; /* a bit for each that a step with the failure may end in */
    trial *t;
    int devices;
    uint64_t host_bytes;
    int64_t nth;
} campaign;

static campaign running;

/* A long list of pairs is kept in a file once such lists fill half of the host budget. */
static void crowd_the_host(ts_context *context, int sign)
{
    if (running.kind == FAULT_FILE && running.t->kind == TRIAL_SPARSE)
        context->account->host_bytes += sign * (int64_t)running.host_bytes / 2;
}

/* With TF32 allowed, a GPU's convolutions go to cuDNN. */
static ts_context *open_context(void)
{
    bool exact = running.t->kind == TRIAL_CONVOLUTION;
    ts_context_options options = { .device_budget.bytes = running.t->device_bytes,
                                   .host_budget.bytes = running.host_bytes,
                                   .allow_tf32 = exact && running.devices == 1,
                                   .progress = fault_progress,
                                   .trace_path = running.kind == FAULT_FILE ? TRACE : "",
                                   .spill_directory = "." };
    ts_context *context = test_context_with(options, running.devices);
    fault_wrap_devices(context);
    crowd_the_host(context, 1);
    return context;
}

static void close_context(ts_context *context)
{
    crowd_the_host(context, -1);
    ts_context_destroy(context);
}

/* One record to a line, between the opening and the ending. */
static void expect_a_whole_trace(void)
{
    FILE *file = fopen(TRACE, "re");
    assert_non_null(file);
    char line[256];
    bool goes_on = true;
    assert_non_null(fgets(line, sizeof line, file));
    while (goes_on && fgets(line, sizeof line, file)) {
        assert_memory_equal(line, "{\"ph\":", 6);
        assert_null(strstr(line + 2, "\"ph\""));
        goes_on = strstr(line, "},\n") != NULL;
    }
    assert_contains(line, "}\n");
    assert_int_equal(fread(line, 1, sizeof line, file), 3);
    assert_memory_equal(line, "]}\n", 3);
    fclose(file);
}

static void expect_a_clean_end(ts_status status, bool has_failed)
{
    if (!((has_failed ? running.statuses : 1U << TS_OK) >> status & 1))
        test_stop("status %d: %s", (int)status, ts_error_message());
    if (status == TS_OK) {
        trial_expect_results(running.t);
        return;
    }
    assert_true(strlen(ts_error_message()) > 10);
    trial_expect_inputs(running.t);
}

/* In a new context, so that whatever is made once is made during the step. Returns the calls. */
static int64_t step_with_failure(int64_t nth, int64_t *errors)
{
    running.nth = nth;
    alarm(HANG_SECONDS);
    int64_t mapped = fault_mapped_bytes();
    int files = scratch_count("/proc/self/fd");
    ts_context *context = open_context();
    int64_t held = ts_context_host_bytes(context);

    fault_arm(running.kind, nth);
    ts_status status = trial_run(running.t, context);
    int64_t calls = fault_disarm();

    expect_a_clean_end(status, calls == nth);
    *errors += status != TS_OK;
    if (running.kind == FAULT_FILE)
        expect_a_whole_trace();
    trial_check(running.t, context);
    assert_ok(ts_context_trim(context, TS_TRIM_ALL));
    assert_int_equal(ts_context_host_bytes(context), held);
    for (int i = 0; i < running.devices; i++)
        assert_int_equal(ts_context_device_bytes(context, i), 0);
    close_context(context);
    assert_int_equal(fault_mapped_bytes(), mapped);
    assert_int_equal(scratch_count("/proc/self/fd"), files);
    alarm(0);
    return calls;
}

/* About the least in which the network runs, so that it uses the disk. */
static uint64_t least_host_bytes(void)
{
    ts_context *context = open_context();
    model *m = &running.t->network;
    uint64_t enough = model_smallest_host_budget(m, context);
    ts_report report;
    assert_ok(model_run(m, context, &report));
    assert_true(report.peak_disk_bytes > 0);
    close_context(context);
    return enough;
}

static void fail_in_turn(trial_kind kind)
{
    int64_t live = ts_alloc_live();
    running.t = trial_create(kind, running.kind == FAULT_FILE);
    running.host_bytes = 64 * TS_MIB;
    running.nth = 0;
    if (running.kind == FAULT_FILE && kind == TRIAL_NETWORK)
        running.host_bytes = least_host_bytes();
    close_context(open_context()); /* the first opens what the process keeps */

    int64_t errors = 0;
    int64_t calls = step_with_failure(INT32_MAX, &errors);
    int64_t cases = ts_min(test_cases(test_on_cuda() ? 1 : 12), calls);
    assert_true(calls > 0 || running.kind >= FAULT_DRIVER_MEMORY);
    for (int64_t i = 0; i < cases; i++)
        step_with_failure(test_between(calls * i / cases + 1, calls * (i + 1) / cases), &errors);
    print_message("%s on %d: %lld of %lld calls failed, and %lld steps\n", running.t->name,
                  running.devices, (long long)cases, (long long)calls, (long long)errors);

    trial_destroy(running.t);
    running.t = NULL;
    assert_int_equal(ts_alloc_live(), live);
}

static void fail_in_each_trial(fault kind, unsigned statuses)
{
    for (int devices = 1; devices <= ts_min(test_most_devices(), 2); devices++) {
        running = (campaign){ kind, statuses, .devices = devices };
        for (trial_kind subject = 0; subject < TRIAL_KINDS; subject++)
            fail_in_turn(subject);
    }
}

#define OR_RIGHT(status) (1U << TS_OK | 1U << (status))

static void any_allocation_on_the_heap_may_fail(void **state)
{
    (void)state;
    fail_in_each_trial(FAULT_HEAP, OR_RIGHT(TS_ERR_MEMORY));
}

static void any_mapping_or_new_thread_may_be_refused(void **state)
{
    (void)state;
    fail_in_each_trial(FAULT_SYSTEM, OR_RIGHT(TS_ERR_MEMORY) | 1U << TS_ERR_DEVICE);
}

static void any_use_of_a_file_may_fail(void **state)
{
    (void)state;
    fail_in_each_trial(FAULT_FILE, OR_RIGHT(TS_ERR_FILE));
}

static void a_device_may_run_out_of_memory_at_any_call(void **state)
{
    (void)state;
    fail_in_each_trial(FAULT_DEVICE_MEMORY, OR_RIGHT(TS_ERR_MEMORY));
}

static void a_failure_of_any_call_of_a_device_is_reported(void **state)
{
    (void)state;
    fail_in_each_trial(FAULT_DEVICE, 1U << TS_ERR_DEVICE);
}

static void a_step_may_be_cancelled_at_any_tile(void **state)
{
    (void)state;
    fail_in_each_trial(FAULT_CANCEL, OR_RIGHT(TS_ERR_CANCELLED));
}

static void the_driver_may_refuse_any_allocation_copy_or_launch(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    for (standin_call call = 0; call < STANDIN_CALLS; call++)
        fail_in_each_trial(FAULT_DRIVER_MEMORY + call, OR_RIGHT(TS_ERR_MEMORY));
}

static void a_fault_in_any_allocation_copy_or_launch_is_reported(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    for (standin_call call = 0; call < STANDIN_CALLS; call++)
        fail_in_each_trial(FAULT_DRIVER + call, 1U << TS_ERR_DEVICE);
}

static int leave(void **state)
{
    fault_disarm();
    alarm(0);
    if (running.t)
        print_error("in the %s on %d devices, with call %lld failing\n", running.t->name,
                    running.devices, (long long)running.nth);
    return scratch_leave(state);
}

#define failing_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, leave)

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        failing_test(any_allocation_on_the_heap_may_fail),
        failing_test(any_mapping_or_new_thread_may_be_refused),
        failing_test(any_use_of_a_file_may_fail),
        failing_test(a_device_may_run_out_of_memory_at_any_call),
        failing_test(a_failure_of_any_call_of_a_device_is_reported),
        failing_test(a_step_may_be_cancelled_at_any_tile),
        failing_test(the_driver_may_refuse_any_allocation_copy_or_launch),
        failing_test(a_fault_in_any_allocation_copy_or_launch_is_reported),
    };
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
