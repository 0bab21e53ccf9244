/* Whatever fails, a call ends in the right result or a clean error, and the context stays usable.
 */
#include <sys/wait.h>
#include <unistd.h>

#include "api/context.h"
#include "core/alloc.h"
#include "ops/conv/cpu.h"
#include "run/worker.h"
#include "support/check.h"
#include "support/conv_case.h"
#include "support/devices.h"
#include "support/random.h"

#define BUDGET (64 << 10)

static conv_case subject;

static int set_up(void **state)
{
    (void)state;
    test_seed(1);
    subject = conv_case_create(
        conv_plain((ts_shape){ 4, { 1, 4, 48, 40 } }, (ts_shape){ 4, { 8, 4, 3, 3 } }, 1, 1), NULL);
    return 0;
}

static int tear_down(void **state)
{
    conv_case_destroy(&subject);
    return test_close_device(state);
}

static int restore_standins(void **state)
{
    (void)state;
    if (test_standins())
        test_standins()->restore();
    return 0;
}

static int two_devices(void)
{
    return test_most_devices() > 1 ? 2 : 1;
}

/* With TF32 allowed, a GPU's convolutions go to cuDNN, whose plans take host memory. */
static ts_context *context_for(int devices, bool on_cudnn)
{
    return test_context_with(
        (ts_context_options){ .device_budget.bytes = BUDGET, .allow_tf32 = on_cudnn }, devices);
}

static void each_host_allocation_of_a_new_context_may_fail(void **state)
{
    (void)state;
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.devices = test_device_list(two_devices());
    int64_t live = ts_alloc_live();
    for (int64_t nth = 1;; nth++) {
        ts_context *context;
        ts_alloc_fail_at(nth);
        ts_status status = ts_context_create(&options, &context);
        if (ts_alloc_fail_at(0) > 0) {
            assert_ok(status);
            assert_true(nth > 4);
            ts_context_destroy(context);
            break;
        }
        assert_fails(status, TS_ERR_MEMORY, "cannot allocate");
        assert_null(context);
        assert_int_equal(ts_alloc_live(), live);
    }
}

static void each_host_allocation_of_a_call_may_fail(void **state)
{
    (void)state;
    ts_conv_direct_take_small_tiles(false); /* oneDNN's kernels are the ones that allocate */
    ts_context *context = context_for(two_devices(), true);
    int failures = 0;
    for (int64_t nth = 1;; nth++) {
        assert_ok(ts_context_trim(context, TS_TRIM_ALL));
        ts_alloc_fail_at(nth);
        ts_status status = conv_case_backward(&subject, context);
        if (ts_alloc_fail_at(0) > 0)
            break;
        if (status == TS_OK)
            conv_case_expect_backward(&subject);
        else
            assert_fails(status, TS_ERR_MEMORY, "cannot allocate");
        failures += status != TS_OK;
    }
    assert_true(failures > 10);
    conv_case_check(&subject, context);
    ts_context_destroy(context);
    ts_conv_direct_take_small_tiles(true);
}

static void auto_goes_on_without_a_gpu_that_does_not_open(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.devices = "auto";
    ts_context *context;
    ts_alloc_fail_at(2); /* the first after the context's own */

    assert_ok(ts_context_create(&options, &context));

    assert_string_equal(context->devices.at[0]->name, "cuda:1");
    assert_contains(context->devices.reason, "every GPU that opens");
    conv_case_check(&subject, context);
    ts_context_destroy(context);
}

/* Lends from the test's device, up to a limit. */
typedef struct lender {
    uint64_t limit, lent, peak;
    int refusals;
} lender;

static void *lend(void *user, int32_t device, uint64_t bytes)
{
    lender *l = user;
    void *memory = NULL;
    assert_int_equal(device, 0);
    if (l->lent + bytes > l->limit) {
        l->refusals++;
        return NULL;
    }
    assert_ok(test_device()->ops->allocate(test_device(), (int64_t)bytes, &memory));
    l->lent += bytes;
    l->peak = l->lent > l->peak ? l->lent : l->peak;
    return memory;
}

static void take_back(void *user, int32_t device, void *memory, uint64_t bytes)
{
    (void)device;
    ((lender *)user)->lent -= bytes;
    test_device()->ops->release(test_device(), memory, (int64_t)bytes);
}

static void a_refused_arena_is_planned_again_smaller(void **state)
{
    (void)state;
    test_device();
    lender l = { .limit = BUDGET };
    ts_context *context = test_context_with(
        (ts_context_options){ .allocate = lend, .release = take_back, .user = &l }, 1);

    conv_case_check(&subject, context);
    assert_true(l.refusals > 0);
    assert_true(test_report(context).replans > 0);
    assert_int_equal(test_report(context).peak_device_bytes, l.lent);

    assert_ok(ts_context_trim(context, TS_TRIM_ALL));
    assert_int_equal(l.lent, 0);
    l.limit = 100;
    assert_fails(conv_case_forward(&subject, context), TS_ERR_MEMORY, "no smaller plan fits");
    assert_contains(ts_error_message(), "its smallest tile needs");
    l.limit = UINT64_MAX;
    conv_case_check(&subject, context);
    ts_context_destroy(context);
    assert_int_equal(l.lent, 0);
}

static ts_status never_finish(ts_stream *stream)
{
    return ts_fail(TS_ERR_DEVICE, "%s stopped answering", stream->device->name);
}

static void an_arena_that_stuck_work_may_use_is_not_handed_back(void **state)
{
    (void)state;
    if (!test_in_place())
        skip();
    lender l = { .limit = UINT64_MAX };
    ts_context *context = test_context_with(
        (ts_context_options){ .allocate = lend, .release = take_back, .user = &l }, 1);
    ts_device_ops stuck = *context->devices.at[0]->ops;
    stuck.sync = never_finish;
    context->devices.at[0]->ops = &stuck;
    assert_fails(conv_case_forward(&subject, context), TS_ERR_DEVICE, "stopped answering");
    void *arena = context->arenas[0].memory;

    ts_context_destroy(context);

    assert_true(l.lent > 0);
    take_back(&l, 0, arena, l.lent);
}

static void a_budget_above_the_free_memory_still_works(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    ts_context *context = test_context(1, 1 << 30);
    test_standins()->set_free_memory(-1, BUDGET);
    conv_case_check(&subject, context);
    assert_in_range(test_report(context).replans, 1, 3);
    ts_context_destroy(context);
}

static bool failure_was_injected(void)
{
    standin_counters counters;
    test_standins()->read_counters(&counters);
    return counters.injected_failures > 0;
}

static void fail_each(standin_call call, standin_failure failure, bool on_cudnn)
{
    ts_context *context = context_for(2, on_cudnn);
    for (int64_t nth = 1;; nth += 1 + nth / 4) {
        if (call == STANDIN_ALLOCATION)
            assert_ok(ts_context_trim(context, TS_TRIM_ALL));
        test_standins()->reset_counters();
        test_standins()->fail_nth(call, nth, failure);
        ts_status status = conv_case_backward(&subject, context);
        test_standins()->restore();
        if (!failure_was_injected()) {
            assert_true(nth > 1);
            break;
        }
        if (failure == STANDIN_FAULT) {
            assert_fails(status, TS_ERR_DEVICE, "cuda:");
            continue;
        }
        assert_ok(status);
        conv_case_expect_backward(&subject);
        assert_int_equal(test_report(context).replans, 1);
    }
    conv_case_check(&subject, context);
    ts_context_destroy(context);
}

static void running_out_of_device_memory_midway_restarts_from_clean_sums(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    for (standin_call call = 0; call < STANDIN_CALLS; call++)
        fail_each(call, STANDIN_OUT_OF_MEMORY, false);
    fail_each(STANDIN_LAUNCH, STANDIN_OUT_OF_MEMORY, true);
}

static void a_device_fault_is_a_clean_error_and_is_not_retried(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    fail_each(STANDIN_COPY, STANDIN_FAULT, false);
    fail_each(STANDIN_LAUNCH, STANDIN_FAULT, false);
    fail_each(STANDIN_LAUNCH, STANDIN_FAULT, true);
}

static void a_stuck_device_meets_its_deadline(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    ts_context *context = test_context(2, BUDGET);
    conv_case_check(&subject, context);
    for (int i = 0; i < 2; i++)
        context->devices.at[i]->options.timeout_s = 0.05;

    test_standins()->stall(true);
    assert_fails(conv_case_forward(&subject, context), TS_ERR_DEVICE, "cuda:");
    assert_fails(ts_context_trim(context, TS_TRIM_ALL), TS_ERR_DEVICE, "cuda:");
    test_standins()->stall(false);

    for (int i = 0; i < 2; i++)
        context->devices.at[i]->options.timeout_s = 60;
    conv_case_check(&subject, context);
    ts_context_destroy(context);
}

static void where_pinning_is_refused_the_run_goes_on_and_says_so(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    ts_context *context = test_context(1, BUDGET);
    const char *text;
    test_standins()->refuse_pinning(true);

    conv_case_check(&subject, context);

    assert_ok(ts_report_format(context, TS_FORMAT_TEXT, &text));
    assert_contains(text, "refused to pin");
    ts_context_destroy(context);
}

typedef struct watcher {
    ts_context *context;
    pid_t thread;
    uint64_t cancel_at, done, total;
    bool out_of_order;
    ts_status nested;
} watcher;

static int watch(void *user, uint64_t done, uint64_t total)
{
    watcher *w = user;
    w->out_of_order |= done < w->done || done > total || gettid() != w->thread;
    w->done = done;
    w->total = total;
    w->nested = ts_context_trim(w->context, TS_TRIM_ALL);
    return done >= w->cancel_at;
}

static void progress_reaches_the_total_on_the_calling_thread_and_can_cancel(void **state)
{
    (void)state;
    for (int devices = 1; devices <= test_most_devices(); devices++) {
        watcher w = { .thread = gettid(), .cancel_at = 1 };
        w.context = test_context_with((ts_context_options){ .device_budget.bytes = BUDGET / 2,
                                                            .progress = watch,
                                                            .user = &w },
                                      devices);
        assert_fails(conv_case_forward(&subject, w.context), TS_ERR_CANCELLED, "cancelled");
        assert_true(devices > 1 || w.done < w.total);

        w.cancel_at = UINT64_MAX;
        w.done = 0;
        assert_ok(conv_case_forward(&subject, w.context));
        conv_case_expect_forward(&subject);
        assert_int_equal(w.done, test_report(w.context).tiles);
        assert_int_equal(w.done, w.total);
        assert_false(w.out_of_order);
        assert_int_equal(w.nested, TS_ERR_ARGUMENT);
        ts_context_destroy(w.context);
    }
}

static void progress_does_not_run_ahead_of_a_gpu_that_holds_the_tensors(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    case_format formats[CASE_ARRAYS];
    for (int i = 0; i < CASE_ARRAYS; i++)
        formats[i] = (case_format){ .on_gpu = true };
    conv_case c = conv_case_create(subject.conv, formats);
    watcher w = { .thread = gettid(), .cancel_at = UINT64_MAX };
    w.context = test_context_with(
        (ts_context_options){ .device_budget.bytes = BUDGET / 4, .progress = watch, .user = &w },
        1);
    assert_ok(conv_case_forward(&c, w.context));
    w.context->devices.at[0]->options.timeout_s = 0.05;

    test_standins()->stall(true);
    ts_status status = ts_conv_forward(w.context, &c.conv.options, &c.arrays[CASE_INPUT].tensor,
                                       &c.arrays[CASE_WEIGHT].tensor, &c.arrays[CASE_BIAS].tensor,
                                       &c.arrays[CASE_OUTPUT].tensor);
    test_standins()->stall(false);

    assert_int_equal(status, TS_ERR_DEVICE);
    assert_true(w.done <= TS_TILES_AHEAD && w.total > TS_TILES_AHEAD + 4);
    w.context->devices.at[0]->options.timeout_s = 60;
    ts_context_destroy(w.context);
    conv_case_destroy(&c);
}

static void a_forked_child_is_refused_and_the_parent_goes_on(void **state)
{
    (void)state;
    ts_context *context = test_context(two_devices(), BUDGET);
    conv_case_check(&subject, context);

    pid_t child = fork();
    if (child == 0) {
        bool refused = conv_case_forward(&subject, context) == TS_ERR_ARGUMENT;
        ts_context_destroy(context);
        _exit(refused && strstr(ts_error_message(), "forked child") ? 0 : 1);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    conv_case_check(&subject, context);
    ts_context_destroy(context);
}

#define steering_test(test) cmocka_unit_test_teardown(test, restore_standins)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_host_allocation_of_a_new_context_may_fail),
        cmocka_unit_test(each_host_allocation_of_a_call_may_fail),
        cmocka_unit_test(auto_goes_on_without_a_gpu_that_does_not_open),
        cmocka_unit_test(a_refused_arena_is_planned_again_smaller),
        cmocka_unit_test(an_arena_that_stuck_work_may_use_is_not_handed_back),
        steering_test(a_budget_above_the_free_memory_still_works),
        steering_test(running_out_of_device_memory_midway_restarts_from_clean_sums),
        steering_test(a_device_fault_is_a_clean_error_and_is_not_retried),
        steering_test(a_stuck_device_meets_its_deadline),
        steering_test(where_pinning_is_refused_the_run_goes_on_and_says_so),
        cmocka_unit_test(progress_reaches_the_total_on_the_calling_thread_and_can_cancel),
        steering_test(progress_does_not_run_ahead_of_a_gpu_that_holds_the_tensors),
        cmocka_unit_test(a_forked_child_is_refused_and_the_parent_goes_on),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
