/* Graphs of several operations, tiled, against their untiled evaluation. On small integers the two
 * agree bit for bit. */
#include <math.h>

#include "api/context.h"
#include "support/check.h"
#include "support/conv_case.h"
#include "support/devices.h"
#include "support/network.h"
#include "support/random.h"

static ts_context *contexts[3]; /* by the number of devices */
static int checked, fused;

static void build_two_layers(network *net, ts_shape shape, int64_t width)
{
    reference_conv first = conv_plain(shape, (ts_shape){ 4, { width, shape.size[1], 3, 3 } }, 1, 1);
    reference_conv second = conv_plain(first.output, (ts_shape){ 4, { 4, width, 3, 3 } }, 2, 1);
    int64_t x = network_layer(net, first, network_input(net, shape));
    x = network_layer(net, second, network_relu(net, x));
    network_output(net, network_sum(net, x));
    assert_true(network_evaluate(net) < 0x1p24);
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

static void conv_relu_conv_sum_is_one_fused_stage_on_two_devices(void **state)
{
    (void)state;
    test_seed(1);
    int devices = test_most_devices() > 1 ? 2 : 1;
    network net = { 0 };
    build_two_layers(&net, (ts_shape){ 4, { 1, 3, 101, 87 } }, 8);
    ts_context *context = test_context(devices, 96 << 10);
    int64_t intermediate_bytes = net.values[3].value.count * (int64_t)sizeof(float);

    assert_ok(network_run(&net, context, true, false));
    network_expect(&net, true, false);
    expect_one_stage_on(context, devices, "conv > relu > conv > sum");

    assert_ok(network_run(&net, context, false, true));
    network_expect(&net, false, true);
    expect_one_stage_on(context, devices, "conv > relu > conv > sum backward");

    /* No intermediate tensor has existed whole anywhere. */
    assert_true((int64_t)test_report(context).peak_device_bytes < intermediate_bytes / 2);
    assert_true(context->outcome.host.peak[TS_TAG_TENSORS] < intermediate_bytes / 8);
    ts_context_destroy(context);
    network_destroy(&net);
}

static void sixteen_bit_gradients_of_a_fused_stage_are_added_in_float32(void **state)
{
    (void)state;
    for (int on_gpu = 0; on_gpu <= test_on_cuda(); on_gpu++) {
        test_seed(2);
        network net = { .dtype = TS_FLOAT16, .on_gpu = on_gpu };
        build_two_layers(&net, (ts_shape){ 4, { 1, 2, 60, 50 } }, 4);
        ts_context *context = test_context(test_most_devices(), 48 << 10);
        assert_ok(network_run(&net, context, true, true));
        network_expect(&net, true, true);
        assert_true(test_report(context).tiles > 4);
        ts_context_destroy(context);
        network_destroy(&net);
    }
}

static void a_shared_weight_gets_the_sum_of_its_gradients(void **state)
{
    (void)state;
    test_seed(3);
    network net = { 0 };
    ts_shape shape = { 4, { 2, 4, 40, 33 } };
    reference_conv conv = conv_plain(shape, (ts_shape){ 4, { 4, 4, 3, 3 } }, 1, 1);
    int64_t x = network_input(&net, shape);
    int64_t weight = network_input(&net, conv.weight);
    int64_t y = network_relu(&net, network_conv(&net, conv, x, weight, -1));
    network_output(&net, network_conv(&net, conv, y, weight, -1));
    network_output(&net, network_conv(&net, conv, x, weight, -1));
    network_input(&net, shape); /* unused, so its gradient is zero */
    assert_true(network_evaluate(&net) < 0x1p24);

    ts_context *context = test_context(test_most_devices(), 48 << 10);
    assert_ok(network_run(&net, context, true, true));
    network_expect(&net, true, true);
    ts_context_destroy(context);
    network_destroy(&net);
}

static void relu_passes_nan_on(void **state)
{
    (void)state;
    float values[] = { -1, NAN, 2, -INFINITY, INFINITY };
    float results[5];
    network net = { 0 };
    network_output(&net, network_relu(&net, network_input(&net, (ts_shape){ 1, { 5 } })));
    ts_argument arguments[2];
    network_arguments(&net, true, false, arguments);
    arguments[0].memory.data = values;
    arguments[1].memory.data = results;

    ts_context *context = test_context(1, 0);
    assert_ok(ts_call(context, &net.graph, arguments, 2));

    assert_true(results[0] == 0 && isnan(results[1]) && results[2] == 2);
    assert_true(results[3] == 0 && results[4] == INFINITY);
    ts_context_destroy(context);
    network_destroy(&net);
}

/* Mostly a chain, with some branches and some inner values as outputs. */
static void build_random(network *net)
{
    int64_t tips[8] = { network_input(net, conv_random_input()) };
    int count = 1;
    for (int64_t left = test_between(2, 5); left > 0; left--) {
        if (count > 1 && test_one_in(8))
            network_output(net, tips[count - 1]);
        int64_t from = tips[test_one_in(8) ? test_between(0, count - 1) : count - 1];
        ts_shape shape = net->values[from].value.shape;
        bool rectify = test_one_in(3) || ts_shape_volume(&shape) > 20000;
        tips[count++] =
            rectify ? network_relu(net, from) : network_layer(net, conv_random_for(shape), from);
    }
    network_output(net, test_one_in(2) ? network_sum(net, tips[count - 1]) : tips[count - 1]);
    for (int64_t v = 0; v < net->graph.count; v++)
        net->values[v].wants_gradient &= !test_one_in(5);
}

static void check_in_a_random_budget(network *net, ts_context *context, bool forward, bool backward)
{
    test_set_budget(context, 1);
    uint64_t smallest =
        network_run(net, context, forward, backward) == TS_ERR_MEMORY ? test_budget_named() : 1024;
    int64_t bytes = 0;
    for (int64_t v = 0; v < net->graph.count; v++)
        bytes += net->values[v].value.count * (int64_t)sizeof(float);
    uint64_t budget = smallest + (uint64_t)(test_one_in(10) ? 0 : bytes * test_between(1, 16) / 12);
    test_set_budget(context, budget);
    assert_ok(network_run(net, context, forward, backward));
    network_expect(net, forward, backward);
    assert_in_range(test_report(context).peak_device_bytes, 0, budget);

    for (int64_t s = 0; s < context->outcome.stages.count; s++) {
        const ts_stage_summary *stage = &context->outcome.stages.at[s];
        fused += stage->tiles > 1 && strchr(stage->name, '>');
    }
    checked++;
}

static void check_a_random_graph(void)
{
    network net = { .layout = (test_layout)test_between(0, TEST_LAYOUTS - 1),
                    .on_gpu = test_on_cuda() && test_one_in(4) };
    build_random(&net);
    ts_context *context = contexts[test_between(1, test_most_devices()) - 1];
    /* Well below 2^24, so that the partial sums are exact too. */
    if (network_evaluate(&net) < 0x1p20) {
        bool together = test_one_in(4);
        check_in_a_random_budget(&net, context, true, together);
        if (!together)
            check_in_a_random_budget(&net, context, false, true);
    }
    network_destroy(&net);
}

static void random_graphs_match_their_untiled_selves(void **state)
{
    (void)state;
    for (int i = 0; i < test_most_devices(); i++)
        contexts[i] = test_context(i + 1, 0);
    test_for_seeds(test_on_cuda() ? 60 : 200, check_a_random_graph);
    for (int i = 0; i < test_most_devices(); i++)
        ts_context_destroy(contexts[i]);
    assert_true(checked < 20 || fused > checked / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conv_relu_conv_sum_is_one_fused_stage_on_two_devices),
        cmocka_unit_test(sixteen_bit_gradients_of_a_fused_stage_are_added_in_float32),
        cmocka_unit_test(a_shared_weight_gets_the_sum_of_its_gradients),
        cmocka_unit_test(relu_passes_nan_on),
        seeded_test(random_graphs_match_their_untiled_selves),
    };
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
