/* Whichever call of the driver, cuDNN or NCCL fails, from a context's creation to its destruction,
 * the result is right or the error is clean, and nothing leaks. */
#include <sys/wait.h>
#include <unistd.h>

#include "api/context.h"
#include "core/alloc.h"
#include "support/check.h"
#include "support/conv_case.h"
#include "support/devices.h"
#include "support/random.h"
#include "support/scratch.h"

typedef struct life {
    ts_context_options options;
    conv_case subject;
} life;

static standin_counters counters(void)
{
    standin_counters now;
    test_standins()->read_counters(&now);
    return now;
}

static void expect_nothing_live(int64_t host_allocations)
{
    standin_counters live = counters();
    assert_int_equal(live.allocations + live.pinned_bytes, 0);
    assert_int_equal(live.contexts + live.streams + live.events + live.modules, 0);
    assert_int_equal(live.dnn_handles + live.dnn_descriptors + live.nccl_communicators, 0);
    assert_int_equal(ts_alloc_live(), host_allocations);
    assert_string_equal(test_standins()->first_violation(), "");
}

/* Returns whether the life had an nth call. */
static bool live_with_failure(life *l, int64_t nth, standin_failure failure)
{
    int64_t host_allocations = ts_alloc_live();
    test_standins()->reset_counters();
    test_standins()->fail_nth_of_any(nth, failure);
    ts_context *context;
    ts_status status = ts_context_create(&l->options, &context);
    if (status == TS_OK) {
        context->devices.at[0]->traits.flops_per_s = 1; /* so every device is used */
        status = conv_case_backward(&l->subject, context);
    }
    if (status != TS_OK) {
        assert_int_equal(counters().injected_failures, 1);
        assert_fails(status, failure == STANDIN_FAULT ? TS_ERR_DEVICE : TS_ERR_MEMORY, "cuda:");
    }
    if (status == TS_ERR_MEMORY && context)
        assert_ok(status = conv_case_backward(&l->subject, context));
    if (status == TS_OK)
        conv_case_expect_backward(&l->subject);
    ts_context_destroy(context);
    test_standins()->restore();
    expect_nothing_live(host_allocations);
    return counters().injected_failures > 0;
}

static void fail_each_call(ts_context_options options, ts_shape input)
{
    if (!test_standins())
        skip();
    test_seed(1);
    life l = { options,
               conv_case_create(conv_plain(input, (ts_shape){ 4, { 4, 4, 3, 3 } }, 1, 1), NULL) };
    l.options.struct_size = sizeof options;
    for (standin_failure failure = STANDIN_OUT_OF_MEMORY; failure <= STANDIN_FAULT; failure++) {
        int64_t nth = 1;
        while (live_with_failure(&l, nth, failure))
            nth++;
        assert_true(nth > 10);
    }
    conv_case_destroy(&l.subject);
}

static void each_call_may_fail_on_own_kernels_with_a_trace(void **state)
{
    (void)state;
    fail_each_call((ts_context_options){ .devices = "cuda:0", .trace_path = "trace.json" },
                   (ts_shape){ 4, { 1, 4, 6, 5 } });
    assert_true(counters().kernel_launches > 0);
}

static void each_call_may_fail_on_cudnn(void **state)
{
    (void)state;
    fail_each_call((ts_context_options){ .devices = "cuda:0", .allow_tf32 = 1 },
                   (ts_shape){ 4, { 1, 4, 6, 5 } });
    assert_true(counters().dnn_executions > 0);
}

static void each_call_may_fail_on_two_gpus(void **state)
{
    (void)state;
    fail_each_call((ts_context_options){ .devices = "cuda:0,cuda:1" },
                   (ts_shape){ 4, { 2, 4, 6, 5 } });
    const char *nccl = getenv("TILESPILL_NCCL");
    if (nccl && access(nccl, F_OK) == 0)
        assert_true(counters().nccl_groups > 0);
}

static bool says_why_it_has_no_gpu(void)
{
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    ts_context *context;
    options.devices = "cuda:0";
    if (ts_context_create(&options, &context) != TS_ERR_DEVICE ||
        !strstr(ts_error_message(), "was forked"))
        return false;
    options.devices = "auto";
    return ts_context_create(&options, &context) == TS_OK &&
           strstr(context->devices.reason, "the CPU, because this process was forked");
}

static void a_forked_child_is_told_why_it_has_no_gpu(void **state)
{
    (void)state;
    if (!test_on_cuda())
        skip();
    ts_context_destroy(test_context(1, 0));
    pid_t child = fork();
    if (child == 0)
        _exit(says_why_it_has_no_gpu() ? 0 : 1);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_call_may_fail_on_own_kernels_with_a_trace),
        cmocka_unit_test(each_call_may_fail_on_cudnn),
        cmocka_unit_test(each_call_may_fail_on_two_gpus),
        cmocka_unit_test(a_forked_child_is_told_why_it_has_no_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
