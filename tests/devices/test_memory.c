/* Budgets, the ledger, and the memory that the process really takes. */
#include "api/context.h"
#include "core/alloc.h"
#include "core/integer.h"
#include "support/check.h"
#include "support/conv_case.h"
#include "support/devices.h"
#include "support/usage.h"

static conv_case small_case(int64_t height)
{
    return conv_case_create(
        conv_plain((ts_shape){ 4, { 1, 4, height, 40 } }, (ts_shape){ 4, { 8, 4, 3, 3 } }, 1, 1),
        NULL);
}

static void a_budget_below_one_tile_names_the_smallest_that_works(void **state)
{
    (void)state;
    conv_case c = small_case(48);
    ts_context *context = test_context(1, 1024);

    assert_fails(conv_case_forward(&c, context), TS_ERR_MEMORY, "but the budget is 1 KiB");
    assert_contains(ts_error_message(), "its smallest tile needs");
    uint64_t named = test_budget_named();

    test_set_budget(context, named - named / 50);
    assert_fails(conv_case_forward(&c, context), TS_ERR_MEMORY, "does not fit on");
    test_set_budget(context, named);
    assert_ok(conv_case_forward(&c, context));
    conv_case_expect_forward(&c);
    conv_case_destroy(&c);
    ts_context_destroy(context);
}

static void a_host_budget_is_kept_or_names_one_that_works(void **state)
{
    (void)state;
    conv_case c = small_case(96);
    ts_context *context = test_context(test_most_devices(), 64 << 10);
    uint64_t *budget = &context->settings.options.host_budget.bytes;
    *budget = 4096;
    assert_fails(conv_case_backward(&c, context), TS_ERR_MEMORY, "does not fit on the host");

    *budget = test_budget_named();
    for (int round = 0; round < 2; round++) {
        assert_ok(conv_case_backward(&c, context));
        assert_in_range(test_report(context).peak_host_bytes, 1, *budget);
        assert_ok(conv_case_forward(&c, context));
        assert_in_range(test_report(context).peak_host_bytes, 1, *budget);
    }
    conv_case_expect_forward(&c);
    conv_case_expect_backward(&c);
    conv_case_destroy(&c);
    ts_context_destroy(context);
}

static void tiles_larger_than_the_staging_memory_cross_it_in_pieces(void **state)
{
    (void)state;
    if (test_in_place())
        skip();
    conv_case c = small_case(400);
    ts_context *context =
        test_context_with((ts_context_options){ .host_budget.bytes = 256 << 10 }, 1);
    conv_case_check(&c, context);
    assert_true(context->pinned[0].bytes <= 64 << 10);
    assert_true(context->arenas[0].ledger.peak[TS_TAG_TILES] > 2 * context->pinned[0].bytes);
    conv_case_destroy(&c);
    ts_context_destroy(context);
}

static void the_default_budget_follows_free_memory(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    conv_case c = small_case(200);
    ts_context *context = test_context(2, 0);
    test_standins()->set_free_memory(-1, 256 << 10);
    assert_ok(conv_case_forward(&c, context));
    conv_case_expect_forward(&c);
    assert_in_range(test_report(context).device_budget_bytes, 64 << 10, 255 << 10);
    assert_int_equal(test_report(context).replans, 0);

    /* A nearly full GPU is left out, rather than shrinking the other's tiles. */
    const char *text;
    assert_ok(ts_context_trim(context, TS_TRIM_ALL));
    test_standins()->set_free_memory(0, 1024);
    assert_ok(conv_case_forward(&c, context));
    conv_case_expect_forward(&c);
    assert_ok(ts_report_format(context, TS_FORMAT_TEXT, &text));
    assert_contains(text, "cuda:0 is left out");
    test_standins()->restore();
    conv_case_destroy(&c);
    ts_context_destroy(context);
}

static void the_driver_sees_what_the_ledger_says_and_nothing_in_the_steady_state(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    conv_case c = small_case(96);
    ts_context *context = test_context_with(
        (ts_context_options){ .device_budget.bytes = 64 << 10, .allow_tf32 = true }, 1);
    standin_counters seen;
    test_standins()->reset_counters();
    conv_case_check(&c, context);
    test_standins()->read_counters(&seen);
    assert_int_equal(seen.peak_device_bytes[0], test_report(context).peak_device_bytes);
    assert_in_range(seen.pinned_bytes, context->pinned[0].bytes, context->pinned[0].bytes + 65536);

    test_standins()->reset_counters();
    conv_case_check(&c, context);
    test_standins()->read_counters(&seen);
    assert_int_equal(seen.calls[STANDIN_ALLOCATION], 0);
    assert_int_equal(seen.pageable_copies, 0);
    assert_int_equal(seen.dnn_plans, 0);
    assert_true(seen.dnn_executions > 0);
    conv_case_destroy(&c);
    ts_context_destroy(context);
}

static void caches_stay_bounded_over_many_shapes_and_trim_empties_the_ledger(void **state)
{
    (void)state;
    if (test_on_cuda())
        skip();
    ts_context *context = test_context(1, 0);
    int64_t live = 0;
    for (int64_t height = 1; height <= 1200; height++) {
        conv_case c = conv_case_create(
            conv_plain((ts_shape){ 3, { 1, 2, height } }, (ts_shape){ 3, { 2, 2, 1 } }, 1, 0),
            NULL);
        assert_ok(conv_case_forward(&c, context));
        conv_case_destroy(&c);
        live = height == 1100 ? ts_alloc_live() : live;
    }
    assert_int_equal(ts_alloc_live(), live);

    assert_ok(ts_context_trim(context, TS_TRIM_ALL));
    assert_int_equal(context->arenas[0].ledger.total, 0);
    assert_int_equal(ts_context_host_bytes(context), 0);
    ts_context_destroy(context);
}

static void real_memory_follows_the_ledger(void **state)
{
    (void)state;
    test_expect_real_memory((ts_shape){ 4, { 1, 32, 384, 384 } }, (ts_shape){ 4, { 64, 32, 3, 3 } },
                            1, 1, 32 * TS_MIB);
    test_expect_real_memory((ts_shape){ 4, { 1, 1024, 12, 12 } },
                            (ts_shape){ 4, { 1024, 1024, 3, 3 } }, 1, 1, 256 * TS_MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_budget_below_one_tile_names_the_smallest_that_works),
        cmocka_unit_test(a_host_budget_is_kept_or_names_one_that_works),
        cmocka_unit_test(tiles_larger_than_the_staging_memory_cross_it_in_pieces),
        cmocka_unit_test(the_default_budget_follows_free_memory),
        cmocka_unit_test(the_driver_sees_what_the_ledger_says_and_nothing_in_the_steady_state),
        cmocka_unit_test(caches_stay_bounded_over_many_shapes_and_trim_empties_the_ledger),
        cmocka_unit_test(real_memory_follows_the_ledger),
    };
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
