/* Sparse layers where memory is large, short or refused, and from one run to the next. */
#include "core/integer.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/random.h"
#include "support/scratch.h"
#include "support/sparse_model.h"
#include "support/sparse_random.h"
#include "support/sparse_step.h"

static ts_tensor without_data(ts_dtype dtype, ts_shape shape)
{
    ts_tensor tensor = TS_TENSOR_INIT;
    assert_ok(ts_tensor_describe(NULL, dtype, (int32_t)shape.rank, shape.size, TS_CHANNELS_LAST,
                                 &tensor));
    return tensor;
}

static void plan_large_layer(uint64_t budget, ts_shape input_shape, ts_shape output_shape,
                             bool trains)
{
    ts_context *context = test_context_with(
        (ts_context_options){
            .plan_only = 1, .device_budget.bytes = budget, .host_budget.bytes = 64 * TS_GIB },
        1);
    ts_tensor coordinates = without_data(TS_INT32, (ts_shape){ 2, { input_shape.size[0], 4 } });
    ts_tensor x = without_data(TS_FLOAT32, input_shape);
    ts_tensor weight = without_data(
        TS_FLOAT32, (ts_shape){ 5, { output_shape.size[1], input_shape.size[1], 3, 3, 3 } });
    ts_tensor y = without_data(TS_FLOAT32, output_shape);
    ts_pairs_options options = sparse_strided(3, 1, 1);
    options.planned_outputs = y.shape[0];
    options.planned_pairs = 27 * x.shape[0];
    ts_voxels *voxels;
    ts_pairs *pairs;
    ts_graph *graph;
    assert_ok(ts_voxels_create(context, NULL, &coordinates, &voxels));
    assert_ok(ts_pairs_create(context, &options, voxels, &pairs));
    assert_in_range(test_report(context).peak_device_bytes, 0, budget);

    assert_ok(ts_graph_create(&graph));
    ts_value link = ts_graph_input(graph, "pairs");
    ts_value input = ts_graph_parameter(graph, "x", &x, trains ? &x : NULL);
    ts_value output = ts_graph_sparse_conv(
        graph, input, link, ts_graph_parameter(graph, "w", &weight, trains ? &weight : NULL),
        TS_VALUE_NONE);
    assert_ok(ts_graph_bind_pairs(graph, link, pairs));
    assert_ok(ts_graph_bind(graph, output, &y, trains ? &y : NULL));
    assert_ok(ts_graph_plan(context, graph, NULL));

    ts_report report = test_report(context);
    assert_true(report.operand_bytes > (uint64_t)ts_shape_volume(&output_shape) * sizeof(float));
    assert_in_range(report.peak_device_bytes, 1, budget);
    ts_graph_destroy(graph);
    ts_pairs_destroy(pairs);
    ts_voxels_destroy(voxels);
    ts_context_destroy(context);
}

/* Every plan of these contexts goes through the plan checker. */
static void features_of_five_gibibytes_are_planned_within_the_budget(void **state)
{
    (void)state;
    ts_shape input = { 2, { 3921805, 64 } }, output = { 2, { 7135456, 192 } };
    plan_large_layer(256 * TS_MIB, input, output, true);
    plan_large_layer(32 * TS_GIB, input, output, true);
}

static void inference_is_planned_whichever_operand_is_too_large_for_a_tile(void **state)
{
    (void)state;
    ts_shape narrow = { 2, { 1000000, 4 } }, wide = { 2, { 1000000, 128 } };
    ts_shape tall = { 2, { 4000000, 1 } };
    plan_large_layer(64 * TS_MIB, narrow, narrow, false);
    plan_large_layer(64 * TS_MIB, narrow, wide, false);
    plan_large_layer(64 * TS_MIB, wide, narrow, false);
    plan_large_layer(64 * TS_MIB, tall, tall, false); /* the pairs */
}

static void pairs_that_the_host_budget_cannot_hold_are_spilled(void **state)
{
    (void)state;
    test_seed(1);
    ts_context_options options = { .device_budget.bytes = TS_MIB,
                                   .host_budget.bytes = 2 * TS_MIB,
                                   .spill_directory = "." };
    sparse_rig rig = { .context = test_context_with(options, 1) };
    /* A solid cube under a wide kernel has many pairs for few voxels. */
    reference_voxels sites = reference_voxels_create(3, 16 * 16 * 16);
    for (int64_t row = 0; row < sites.count; row++)
        sites.sites[row] = (reference_site){ { 0, row / 256, row / 16 % 16, row % 16 } };
    sparse_shuffle(&sites);
    sparse_voxels voxels = sparse_voxels_create(&rig, sites, NULL);

    sparse_pairs pairs = sparse_pairs_create(&rig, sparse_submanifold(5), &voxels);

    ts_pairs_info info = TS_PAIRS_INFO_INIT;
    assert_ok(ts_pairs_describe(pairs.handle, &info));
    assert_true((uint64_t)info.bytes > options.host_budget.bytes);
    ts_report report = test_report(rig.context);
    assert_in_range(report.peak_host_bytes, 0, options.host_budget.bytes);
    assert_true(report.peak_disk_bytes > 0);
    assert_int_equal(scratch_count("."), 0); /* the file has no name */
    sparse_pairs_expect(&rig, &pairs);

    model m = { 0 };
    model_node *x = model_input(&m, (ts_shape){ 2, { sites.count, 2 } });
    model_output(&m, sparse_model_conv_layer(&m, x, sparse_model_link(&m, &pairs), 2));
    model_evaluate(&m);
    assert_ok(model_run(&m, rig.context, &report));
    model_expect(&m, 0);
    assert_in_range(report.peak_host_bytes, 0, options.host_budget.bytes);

    model_destroy(&m);
    sparse_pairs_destroy(&pairs);
    sparse_voxels_destroy(&voxels);
    ts_context_destroy(rig.context);
}

static void nothing_is_spilled_under_the_largest_host_budget(void **state)
{
    (void)state;
    test_seed(1);
    ts_context_options options = { .host_budget.bytes = UINT64_MAX, .spill_directory = "." };
    sparse_rig rig = { .context = test_context_with(options, 1) };

    sparse_voxels voxels = sparse_voxels_create(&rig, sparse_surface(2000), NULL);

    assert_int_equal(test_report(rig.context).peak_disk_bytes, 0);
    sparse_voxels_destroy(&voxels);
    ts_context_destroy(rig.context);
}

static void every_run_gives_the_same_bits(void **state)
{
    (void)state;
    bool slow = test_standins() != NULL;
    sparse_expect_same_bits(slow ? 600 : test_on_cuda() ? 100000 : 5000, slow ? 3 : 20);
}

static void each_host_allocation_of_a_step_may_fail(void **state)
{
    (void)state;
    sparse_fail_allocations(test_on_cuda() ? 40 : 300, test_on_cuda() ? 23 : 1);
}

static void running_out_of_device_memory_midway_plans_again(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    test_seed(1);
    sparse_step step = sparse_step_create(sparse_surface(60), 4, sparse_strided(2, 2, 0));
    model_evaluate(&step.m);
    ts_context *context = test_context(1, 0);
    for (standin_call call = 0; call < STANDIN_CALLS; call++) {
        standin_counters counters = { .injected_failures = 1 };
        for (int64_t nth = 1; counters.injected_failures > 0; nth += 1 + nth / 2) {
            assert_ok(ts_context_trim(context, TS_TRIM_ALL));
            test_standins()->reset_counters();
            test_standins()->fail_nth(call, nth, STANDIN_OUT_OF_MEMORY);
            ts_status status = sparse_step_run(&step, context);
            test_standins()->restore();
            test_standins()->read_counters(&counters);
            if (status == TS_OK)
                model_expect(&step.m, 0);
            else
                assert_int_equal(status, TS_ERR_MEMORY);
        }
        model_expect(&step.m, 0);
    }
    ts_context_destroy(context);
    sparse_step_destroy(&step);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(features_of_five_gibibytes_are_planned_within_the_budget),
        cmocka_unit_test(inference_is_planned_whichever_operand_is_too_large_for_a_tile),
        scratch_test(pairs_that_the_host_budget_cannot_hold_are_spilled),
        scratch_test(nothing_is_spilled_under_the_largest_host_budget),
        cmocka_unit_test(every_run_gives_the_same_bits),
        cmocka_unit_test(each_host_allocation_of_a_step_may_fail),
        cmocka_unit_test(running_out_of_device_memory_midway_plans_again),
    };
    return cmocka_run_group_tests(tests, NULL, model_close_devices);
}
