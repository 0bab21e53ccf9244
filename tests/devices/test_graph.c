/* Networks, tiled, against their untiled evaluation. On small integers the two agree bit for bit.
 */
#include <math.h>

#include "api/context.h"
#include "support/check.h"
#include "support/conv_case.h"
#include "support/devices.h"
#include "support/model_network.h"
#include "support/model_pointwise.h"
#include "support/model_reduce.h"
#include "support/model_resize.h"
#include "support/random.h"

/* What the random networks have made the planner do. */
static struct {
    int runs, fused, recomputed, spilled;
} seen;

/* Returns the first layer's output. */
static model_node *build_two_layers(model *m, ts_shape shape, int64_t width)
{
    reference_conv first = conv_plain(shape, (ts_shape){ 4, { width, shape.size[1], 3, 3 } }, 1, 1);
    reference_conv second = conv_plain(first.output, (ts_shape){ 4, { 4, width, 3, 3 } }, 2, 1);
    model_node *x = model_conv_layer(m, first, model_input(m, shape));
    model_output(m, model_sum_all(m, model_conv_layer(m, second, model_relu(m, x))));
    assert_true(model_evaluate(m) < 0x1p24);
    return x;
}

static void expect_one_stage_on(const ts_context *context, int devices, const char *name)
{
    ts_report report = test_report(context);
    assert_int_equal(report.stages, 1);
    assert_string_equal(context->outcome.stages.at[0].name, name);
    assert_int_equal(report.devices_used, devices);
    assert_true(report.tiles >= 8);
    assert_true(report.halo_overhead > 0);
    assert_in_range(report.peak_device_bytes, 1, report.device_budget_bytes);
}

/* Makes the bus the bottleneck, as it is on a GPU, whatever these small tiles cost to launch. */
static ts_context *context_with_a_slow_link(int devices, uint64_t budget_bytes)
{
    ts_context *context = test_context(devices, budget_bytes);
    for (int i = 0; i < devices; i++)
        context->devices.at[i]->traits.link_bytes_per_s = 1e7;
    return context;
}

static void conv_relu_conv_sum_is_one_fused_stage_on_two_devices(void **state)
{
    (void)state;
    test_seed(1);
    int devices = test_most_devices() > 1 ? 2 : 1;
    model m = { 0 };
    model_node *inner = build_two_layers(&m, (ts_shape){ 4, { 1, 3, 101, 87 } }, 8);
    ts_context *context = context_with_a_slow_link(devices, 96 << 10);
    model_bind(&m);

    ts_tape *tape;
    assert_ok(ts_graph_forward(context, m.graph, NULL, &tape));
    expect_one_stage_on(context, devices, "conv > relu > conv > sum");
    assert_ok(ts_graph_backward(context, m.graph, tape));
    expect_one_stage_on(context, devices, "conv > relu > conv > sum backward");
    model_expect(&m, 0);

    /* No intermediate tensor has existed whole anywhere. */
    int64_t inner_bytes = inner->value.count * (int64_t)sizeof(float);
    assert_true((int64_t)test_report(context).peak_device_bytes < inner_bytes / 2);
    assert_true(context->outcome.host.peak[TS_TAG_TENSORS] < inner_bytes / 8);
    ts_tape_destroy(tape);
    ts_context_destroy(context);
    model_destroy(&m);
}

static void residual_blocks_fuse_with_their_shortcuts(void **state)
{
    (void)state;
    for (ts_dtype dtype = TS_FLOAT32; dtype <= TS_FLOAT16; dtype++) {
        test_seed(4);
        model m = { .dtype = dtype };
        model_node *x = model_input(&m, (ts_shape){ 4, { 1, 4, 91, 77 } });
        model_output(&m, model_residual_block(&m, model_residual_block(&m, x, 1), 2));
        model_evaluate(&m);
        /* Devices with memory of their own could hold it all between them, and need no link. */
        ts_context *context = context_with_a_slow_link(test_in_place() ? 3 : 1, 320 << 10);

        ts_report report;
        assert_ok(model_run(&m, context, &report));

        model_expect(&m, 0);
        assert_int_equal(report.stages, 2);
        assert_true(report.tiles > 4);
        assert_int_equal(report.saved_bytes, 0);
        ts_context_destroy(context);
        model_destroy(&m);
    }
}

static void sixteen_bit_gradients_of_a_fused_stage_are_added_in_float32(void **state)
{
    (void)state;
    for (int on_gpu = 0; on_gpu <= test_on_cuda(); on_gpu++) {
        test_seed(2);
        model m = { .dtype = TS_FLOAT16, .on_gpu = on_gpu };
        build_two_layers(&m, (ts_shape){ 4, { 1, 2, 60, 50 } }, 4);
        ts_context *context = context_with_a_slow_link(test_most_devices(), 48 << 10);
        ts_report report;
        assert_ok(model_run(&m, context, &report));
        model_expect(&m, 0);
        assert_true(report.tiles > 4);
        ts_context_destroy(context);
        model_destroy(&m);
    }
}

static void a_shared_head_adds_up_over_levels_that_are_cut_or_whole(void **state)
{
    (void)state;
    test_seed(3);
    model m = { 0 };
    model_node *levels[4] = { model_input(&m, (ts_shape){ 4, { 1, 4, 64, 85 } }) };
    model_node *head = model_input(&m, (ts_shape){ 4, { 2, 4, 3, 3 } });
    model_input(&m, head->value.shape); /* unused, so its gradient is zero */
    for (int i = 1; i < 4; i++)
        levels[i] = model_sparse_conv(&m, levels[i - 1], 4, 3, 2);
    for (int i = 3; i >= 0; i--) {
        if (i < 3)
            levels[i] = model_add_values(
                &m, model_sparse_conv(&m, levels[i], 4, 1, 1),
                model_resize(&m, levels[i + 1], levels[i], (ts_resize_options){ 0 }));
        reference_conv conv = conv_plain(levels[i]->value.shape, head->value.shape, 1, 1);
        model_output(&m, model_conv(&m, conv, levels[i], head, NULL));
    }
    assert_true(model_evaluate(&m) < 0x1p24);
    ts_context *context = test_context(1, 64 << 10);

    assert_ok(model_run(&m, context, NULL));

    model_expect(&m, 0);
    assert_ok(ts_graph_forward(context, m.graph, NULL, NULL));
    int checked = 0;
    for (int64_t s = 0; s < context->outcome.stages.count; s++) {
        const ts_stage_summary *stage = &context->outcome.stages.at[s];
        bool large = stage->anchor.size[2] == 64;
        /* In place, even a large level may need no memory. */
        if (large ? !test_in_place() : stage->anchor.size[2] == 8) {
            assert_int_equal(stage->tiles > 1, large);
            checked++;
        }
    }
    assert_true(checked >= 2);
    ts_context_destroy(context);
    model_destroy(&m);
}

static void a_network_that_fits_a_gpu_stays_there_in_whole_tiles(void **state)
{
    (void)state;
    if (!test_on_cuda())
        skip();
    test_seed(5);
    model m = { .layout = TEST_CHANNELS_LAST, .on_gpu = true };
    model_node *x = model_residual_block(&m, model_input(&m, (ts_shape){ 4, { 2, 4, 20, 24 } }), 1);
    model_output(&m, x);
    model_output(&m, model_residual_block(&m, x, 2));
    model_evaluate(&m);
    ts_context *context = test_context(1, 64 << 20);

    ts_report report;
    assert_ok(model_run(&m, context, &report));

    model_expect(&m, 0);
    assert_int_equal(report.tiles, report.stages);
    assert_true(report.saved_bytes > 0);
    assert_int_equal(report.bytes_to_device + report.bytes_from_device, 0);
    ts_context_destroy(context);
    model_destroy(&m);
}

static void note_choices(const ts_context *context, const ts_report *report)
{
    bool fused = false;
    for (int64_t s = 0; s < context->outcome.stages.count; s++)
        fused |= context->outcome.stages.at[s].tiles > 1 &&
                 strchr(context->outcome.stages.at[s].name, '>');
    seen.runs++;
    seen.fused += fused;
    seen.recomputed += report->recomputed_stages > 0;
    seen.spilled += report->peak_disk_bytes > 0;
}

/* Again, with room on the host for the plans and a spill file, and for only some of the tensors.
 */
static void check_in_less_host_memory(model *m, ts_context *context, double tolerance)
{
    uint64_t *budget = &context->settings.options.host_budget.bytes;
    int64_t tensors = context->outcome.host.peak[TS_TAG_TENSORS];
    *budget = test_report(context).peak_host_bytes +
              (uint64_t)(context->plan_bytes * test_between(0, 4) / 4 + (64 << 10) -
                         tensors * test_between(0, 10) / 10);
    ts_report report;
    ts_status status = model_run(m, context, &report);
    /* Each pass may refuse each budget once: what goes to the disk needs tiles on the device. */
    int refusals[2] = { 0 };
    while (status == TS_ERR_MEMORY) {
        bool on_host = strstr(ts_error_message(), "host budget") != NULL;
        assert_in_range(++refusals[on_host], 1, 2);
        *(on_host ? budget : &context->settings.options.device_budget.bytes) = test_budget_named();
        status = model_run(m, context, &report);
    }
    assert_ok(status);
    model_expect(m, tolerance);
    assert_in_range(report.peak_host_bytes, 0, *budget);
    note_choices(context, &report);
    *budget = 0;
}

static void check_a_random_network(bool exact)
{
    model m = model_random_format(TS_FLOAT32);
    m.options.training = !test_one_in(4);
    m.options.seed = (uint64_t)test_between(0, 1000);
    model_random_network(&m, exact);
    /* Well below 2^24, so that the partial sums are exact too. */
    double largest = model_evaluate(&m);
    if (largest < (exact ? 0x1p17 : 1e6)) {
        double tolerance = exact ? 0 : 2e-4;
        m.floor = exact ? 0 : 2e-6 * largest;
        ts_context *context = model_random_context();
        assert_ok(ts_context_trim(context, TS_TRIM_ALL));
        double link = test_one_in(2) ? 1e7 : 1e10;
        for (int i = 0; i < context->devices.count; i++)
            context->devices.at[i]->traits.link_bytes_per_s = link;
        ts_report report = model_run_in_a_random_budget(&m, context);
        model_expect(&m, tolerance);
        note_choices(context, &report);
        if (test_one_in(2))
            check_in_less_host_memory(&m, context, tolerance);
    }
    model_destroy(&m);
}

static void check_exact(void)
{
    check_a_random_network(true);
}

static void check_smooth(void)
{
    check_a_random_network(false);
}

/* Each layer's weight gradient needs its input, and some layers are used again much later. */
static void check_a_deep_network(void)
{
    model m = model_random_format(TS_FLOAT32);
    model_node *layers[24] = { model_input(&m,
                                           (ts_shape){ 4, { 1, 2, 64, test_between(60, 90) } }) };
    int count = (int)test_between(10, 24);
    for (int i = 1; i < count; i++) {
        layers[i] = model_relu(&m, model_sparse_conv(&m, layers[i - 1], 2, 1, 1));
        if (test_one_in(2))
            layers[i] = model_multiply(&m, layers[i],
                                       model_clamp(&m, layers[test_between(0, i - 1)], 0, 1));
        if (test_one_in(12))
            model_output(&m, layers[i]);
        if (test_one_in(2))
            layers[i] = model_add_values(&m, layers[i], layers[test_between(0, i - 1)]);
    }
    model_output(&m, layers[count - 1]);
    if (model_evaluate(&m) < 0x1p20) {
        ts_context *context = model_random_context();
        assert_ok(ts_context_trim(context, TS_TRIM_ALL));
        for (int i = 0; i < context->devices.count; i++)
            context->devices.at[i]->traits.link_bytes_per_s = 1e11;
        test_set_budget(context, 160 << 10);
        assert_ok(model_run(&m, context, NULL));
        model_expect(&m, 0);
        check_in_less_host_memory(&m, context, 0);
    }
    model_destroy(&m);
}

static void check_many(int count, void (*check)(void))
{
    memset(&seen, 0, sizeof seen);
    test_for_seeds(test_on_cuda() ? count / 5 : count, check);
    print_message("of %d runs, %d had fused tiles, %d recomputed stages and %d used the disk\n",
                  seen.runs, seen.fused, seen.recomputed, seen.spilled);
}

static void random_networks_of_small_integers_match_bit_for_bit(void **state)
{
    (void)state;
    check_many(150, check_exact);
    assert_true(seen.runs < 100 || (seen.fused > seen.runs / 5 && seen.spilled));
}

static void random_smooth_networks_match_their_untiled_selves(void **state)
{
    (void)state;
    check_many(150, check_smooth);
    assert_true(seen.runs < 100 || (seen.fused > seen.runs / 5 && seen.spilled));
}

static void deep_networks_match_when_they_recompute_and_spill(void **state)
{
    (void)state;
    check_many(25, check_a_deep_network);
    assert_true(seen.runs < 15 || (seen.recomputed > seen.runs / 4 && seen.spilled));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conv_relu_conv_sum_is_one_fused_stage_on_two_devices),
        cmocka_unit_test(residual_blocks_fuse_with_their_shortcuts),
        cmocka_unit_test(sixteen_bit_gradients_of_a_fused_stage_are_added_in_float32),
        cmocka_unit_test(a_shared_head_adds_up_over_levels_that_are_cut_or_whole),
        cmocka_unit_test(a_network_that_fits_a_gpu_stays_there_in_whole_tiles),
        seeded_test(random_networks_of_small_integers_match_bit_for_bit),
        seeded_test(random_smooth_networks_match_their_untiled_selves),
        seeded_test(deep_networks_match_when_they_recompute_and_spill),
    };
    return cmocka_run_group_tests(tests, NULL, model_close_devices);
}
