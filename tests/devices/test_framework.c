/* Sharing devices with a framework that has streams of its own and a caching allocator. */
#include "api/context.h"
#include "core/integer.h"
#include "support/check.h"
#include "support/conv_case.h"
#include "support/devices.h"
#include "support/model_network.h"
#include "support/random.h"
#include "tensor/tensor.h"

#define BUDGET (64 << 10)
#define GPUS 3

typedef struct framework {
    ts_context *context;
    bool hides_stream; /* it names the default stream, and works on another */
    bool fails;
    int stream_calls;
    uint64_t lent_bytes, idle_bytes;
    /* By ordinal. If set, a block that is lent holds the pattern, and queued work has yet to copy
     * it to the witness. */
    test_array patterns[GPUS], witnesses[GPUS];
} framework;

static ts_device *twin_of(const framework *f, int32_t device)
{
    return test_device_at(test_on_cuda() ? f->context->devices.at[device]->ordinal : 0);
}

static ts_stream *stream_of(ts_device *device)
{
    return device->streams[TS_LANE_COMPUTE];
}

/* The stand-ins run work late by themselves. A real GPU is kept busy first. */
static void queue_late_copy(ts_device *device, ts_view to, ts_view from)
{
    for (int i = 0; i < (test_standins() ? 0 : 3000); i++)
        assert_ok(device->ops->copy(stream_of(device), &(ts_copy){ TS_COPY_ZERO, to, to }));
    assert_ok(device->ops->copy(stream_of(device), &(ts_copy){ TS_COPY_SET, to, from }));
}

static void finish(ts_device *device)
{
    assert_ok(device->ops->enter(device));
    assert_ok(device->ops->sync(stream_of(device)));
    device->ops->leave(device);
}

static int current_stream(void *user, int32_t ordinal, void **out_stream)
{
    framework *f = user;
    ts_device *device = test_device_at(ordinal);
    f->stream_calls++;
    *out_stream = NULL;
    if (!f->hides_stream)
        assert_ok(device->ops->native(stream_of(device), out_stream));
    return f->fails;
}

static void *lend(void *user, int32_t number, uint64_t bytes)
{
    framework *f = user;
    ts_device *device = twin_of(f, number);
    void *memory;
    assert_ok(device->ops->allocate(device, (int64_t)bytes, &memory));
    f->lent_bytes += bytes;
    const test_array *pattern = &f->patterns[device->ordinal];
    if (pattern->count == 0)
        return memory;

    assert_true(bytes >= (uint64_t)pattern->count * sizeof(float));
    ts_view block = ts_view_dense(memory, TS_FLOAT32, &pattern->shape, TS_CHANNELS_FIRST);
    assert_ok(device->ops->copy(
        stream_of(device), &(ts_copy){ TS_COPY_SET, block, ts_tensor_view(&pattern->tensor) }));
    assert_ok(device->ops->sync(stream_of(device)));
    queue_late_copy(device, ts_tensor_view(&f->witnesses[device->ordinal].tensor), block);
    return memory;
}

static void take_back(void *user, int32_t number, void *memory, uint64_t bytes)
{
    framework *f = user;
    ts_device *device = twin_of(f, number);
    f->lent_bytes -= bytes;
    device->ops->release(device, memory, (int64_t)bytes);
}

static uint64_t idle_bytes(void *user, int32_t device)
{
    assert_int_equal(device, 0);
    return ((const framework *)user)->idle_bytes;
}

static ts_context_options lending_options(framework *f, uint64_t budget_bytes)
{
    test_device();
    return (ts_context_options){ .struct_size = sizeof(ts_context_options),
                                 .device_budget.bytes = budget_bytes,
                                 .allocate = lend,
                                 .release = take_back,
                                 .current_stream = current_stream,
                                 .user = f };
}

static conv_case small_case(bool input_on_gpu)
{
    case_format formats[CASE_ARRAYS] = { [CASE_INPUT] = { .on_gpu = input_on_gpu } };
    return conv_case_create(
        conv_plain((ts_shape){ 4, { 1, 4, 48, 40 } }, (ts_shape){ 4, { 8, 4, 3, 3 } }, 1, 1),
        formats);
}

/* How many of a few stream orders give a wrong result. */
static int wrong_runs(framework *f, conv_case *c, bool (*goes_wrong)(framework *, conv_case *))
{
    int wrong = 0;
    for (uint64_t seed = 1; seed <= 4; seed++) {
        if (test_standins())
            test_standins()->set_seed(seed);
        wrong += goes_wrong(f, c);
    }
    return wrong;
}

static void expect_the_stream_to_matter(framework *f, conv_case *c,
                                        bool (*goes_wrong)(framework *, conv_case *))
{
    assert_int_equal(wrong_runs(f, c, goes_wrong), 0);
    f->hides_stream = true;
    if (test_standins())
        assert_true(wrong_runs(f, c, goes_wrong) > 0);
}

static bool reads_the_input_early(framework *f, conv_case *c)
{
    test_array *input = &c->arrays[CASE_INPUT];
    test_array source = test_array_create(input->shape, TS_FLOAT32, TEST_CHANNELS_FIRST, true);
    memcpy(source.values, input->values, (size_t)input->count * sizeof *input->values);
    test_array_store(&source);
    test_array_spoil(input);
    ts_device *device = test_device();
    assert_ok(device->ops->enter(device));
    queue_late_copy(device, ts_tensor_view(&input->tensor), ts_tensor_view(&source.tensor));
    device->ops->leave(device);

    assert_ok(conv_case_forward(c, f->context));

    finish(device);
    test_array_destroy(&source);
    return test_array_mismatches(&c->arrays[CASE_OUTPUT], 0) > 0;
}

static void a_tensor_on_a_gpu_is_read_after_the_work_on_the_callers_stream(void **state)
{
    (void)state;
    if (!test_on_cuda())
        skip();
    conv_case c = small_case(true);
    framework f = { 0 };
    f.context = test_context_with((ts_context_options){ .device_budget.bytes = BUDGET,
                                                        .current_stream = current_stream,
                                                        .user = &f },
                                  1);
    expect_the_stream_to_matter(&f, &c, reads_the_input_early);
    ts_context_destroy(f.context);
    conv_case_destroy(&c);
}

static bool writes_a_lent_block_early(framework *f, conv_case *c)
{
    assert_ok(ts_context_trim(f->context, TS_TRIM_DEVICE));
    int count = f->context->devices.count;
    for (int i = 0; i < count; i++)
        test_array_spoil(&f->witnesses[twin_of(f, i)->ordinal]);

    assert_ok(conv_case_forward(c, f->context));

    conv_case_expect_forward(c);
    assert_int_equal(test_report(f->context).devices_used, count);
    int64_t mismatches = 0;
    for (int i = 0; i < count; i++) {
        finish(twin_of(f, i));
        mismatches += test_array_mismatches(&f->witnesses[twin_of(f, i)->ordinal], 0);
    }
    return mismatches > 0;
}

static void lent_memory_is_written_after_the_work_on_each_gpus_stream(void **state)
{
    (void)state;
    if (!test_on_cuda())
        skip();
    conv_case c = small_case(false);
    framework f = { 0 };
    for (int gpu = 0; gpu < test_most_devices(); gpu++)
        for (int i = 0; i < 2; i++) {
            test_array *array = i ? &f.witnesses[gpu] : &f.patterns[gpu];
            *array = test_array_create((ts_shape){ 1, { 2048 } }, TS_FLOAT32, TEST_CHANNELS_FIRST,
                                       false);
            test_array_move_to_gpu(array, gpu);
            test_seed(1);
            test_array_fill(array, 100);
        }
    /* The stand-ins' devices are numbered otherwise than their GPUs. */
    ts_context_options options = lending_options(&f, BUDGET);
    options.devices = test_standins() ? "cuda:2,cuda:0" : "cuda:0";
    assert_ok(ts_context_create(&options, &f.context));

    expect_the_stream_to_matter(&f, &c, writes_a_lent_block_early);

    ts_context_destroy(f.context);
    assert_int_equal(f.lent_bytes, 0);
    for (int gpu = 0; gpu < GPUS; gpu++) {
        test_array_destroy(&f.patterns[gpu]);
        test_array_destroy(&f.witnesses[gpu]);
    }
    conv_case_destroy(&c);
}

static void host_tensors_in_memory_that_is_held_already_wait_for_nothing(void **state)
{
    (void)state;
    conv_case c = small_case(false);
    framework f = { 0 };
    f.context = test_context_with(lending_options(&f, BUDGET), 1);
    for (int call = 0; call < 2; call++) {
        assert_ok(conv_case_forward(&c, f.context));
        assert_int_equal(f.stream_calls, test_on_cuda());
    }
    ts_context_destroy(f.context);
    conv_case_destroy(&c);
}

static void a_failing_stream_callback_fails_the_call_and_keeps_no_loan(void **state)
{
    (void)state;
    if (!test_on_cuda())
        skip();
    conv_case c = small_case(true);
    framework f = { .fails = true };
    f.context = test_context_with(lending_options(&f, BUDGET), 1);

    assert_fails(conv_case_forward(&c, f.context), TS_ERR_CALLBACK, "current_stream callback");
    assert_int_equal(f.lent_bytes, 0);

    f.fails = false;
    conv_case_check(&c, f.context);
    ts_context_destroy(f.context);
    conv_case_destroy(&c);
}

static void a_stream_that_is_being_captured_is_refused(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    conv_case c = small_case(true);
    framework f = { 0 };
    f.context =
        test_context_with((ts_context_options){ .current_stream = current_stream, .user = &f }, 1);
    void *stream;
    assert_ok(test_device()->ops->native(stream_of(test_device()), &stream));
    test_standins()->capture(stream);

    assert_fails(conv_case_forward(&c, f.context), TS_ERR_ARGUMENT, "captured into a CUDA graph");

    test_standins()->restore();
    conv_case_check(&c, f.context);
    ts_context_destroy(f.context);
    conv_case_destroy(&c);
}

static uint64_t budget_with(framework *f, conv_case *c, int64_t free_bytes)
{
    assert_ok(ts_context_trim(f->context, TS_TRIM_DEVICE));
    test_standins()->set_free_memory(-1, free_bytes);
    assert_ok(conv_case_forward(c, f->context));
    test_standins()->restore();
    return test_report(f->context).device_budget_bytes;
}

static void what_the_lender_holds_idle_counts_as_free(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    conv_case c = small_case(false);
    framework f = { 0 };
    ts_context_options options = lending_options(&f, 0);
    options.device_budget.fraction = 0.5;
    options.idle_bytes = idle_bytes;
    f.context = test_context_with(options, 1);

    assert_int_equal(budget_with(&f, &c, 16 * TS_MIB), 8 * TS_MIB);
    f.idle_bytes = 48 * TS_MIB;
    assert_int_equal(budget_with(&f, &c, 16 * TS_MIB), 32 * TS_MIB);

    ts_memory_state memory;
    f.idle_bytes = UINT64_MAX;
    assert_ok(ts_context_device_memory(f.context, 0, &memory));
    assert_int_equal(memory.free_bytes, memory.total_bytes);
    ts_context_destroy(f.context);
    conv_case_destroy(&c);
}

static void a_budget_that_wavers_finds_its_plan_again(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    conv_case c = small_case(false);
    framework f = { .context = test_context(1, 0) };
    uint64_t low = budget_with(&f, &c, 62 * TS_MIB);
    int64_t plan_bytes = f.context->plan_bytes;

    for (int64_t step = 0; step < 5; step++)
        assert_int_equal(budget_with(&f, &c, (62 + step * 3 % 4) * TS_MIB), low);

    assert_int_equal(f.context->plan_bytes, plan_bytes);
    assert_true(budget_with(&f, &c, 61 * TS_MIB) < low);
    assert_int_equal(budget_with(&f, &c, 124 * TS_MIB), 2 * low);
    ts_context_destroy(f.context);
    conv_case_destroy(&c);
}

static void trimming_the_devices_keeps_plans_host_memory_and_tapes(void **state)
{
    (void)state;
    test_seed(1);
    model m = { 0 };
    model_node *x = model_residual_block(&m, model_input(&m, (ts_shape){ 4, { 1, 4, 20, 30 } }), 1);
    model_output(&m, x);
    model_output(&m, model_residual_block(&m, x, 2));
    model_evaluate(&m);
    framework f = { 0 };
    ts_context *context = f.context = test_context_with(lending_options(&f, 4 * TS_MIB), 1);
    assert_ok(model_run(&m, context, NULL));
    int64_t host_bytes = ts_context_host_bytes(context);

    assert_ok(ts_context_trim(context, TS_TRIM_DEVICE));
    assert_int_equal(f.lent_bytes, 0);
    assert_int_equal(ts_context_host_bytes(context), host_bytes);

    if (test_standins())
        test_standins()->reset_counters();
    model_bind(&m);
    ts_tape *tape;
    assert_ok(ts_graph_forward(context, m.graph, NULL, &tape));
    assert_ok(ts_context_trim(context, TS_TRIM_DEVICE));
    assert_int_equal(f.lent_bytes, ts_tapes_device_bytes(context, context->devices.at[0], NULL));
    assert_true(f.lent_bytes > 0 || !test_on_cuda());
    assert_ok(ts_graph_backward(context, m.graph, tape));
    assert_int_equal(test_report(context).recomputed_stages, 0);
    model_expect(&m, 0);
    ts_tape_destroy(tape);

    assert_ok(ts_graph_forward(context, m.graph, NULL, &tape));
    ts_tape_destroy(tape);
    assert_ok(ts_context_trim(context, TS_TRIM_DEVICE));
    assert_int_equal(f.lent_bytes, 0);
    assert_int_equal(ts_context_host_bytes(context), host_bytes);
    standin_counters seen = { 0 };
    if (test_standins())
        test_standins()->read_counters(&seen);
    assert_int_equal(seen.dnn_plans, 0);

    assert_fails(ts_context_trim(context, (ts_trim)2), TS_ERR_ARGUMENT, "what is 2");
    ts_context_destroy(context);
    model_destroy(&m);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tensor_on_a_gpu_is_read_after_the_work_on_the_callers_stream),
        cmocka_unit_test(lent_memory_is_written_after_the_work_on_each_gpus_stream),
        cmocka_unit_test(host_tensors_in_memory_that_is_held_already_wait_for_nothing),
        cmocka_unit_test(a_failing_stream_callback_fails_the_call_and_keeps_no_loan),
        cmocka_unit_test(a_stream_that_is_being_captured_is_refused),
        cmocka_unit_test(what_the_lender_holds_idle_counts_as_free),
        cmocka_unit_test(a_budget_that_wavers_finds_its_plan_again),
        cmocka_unit_test(trimming_the_devices_keeps_plans_host_memory_and_tapes),
    };
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
