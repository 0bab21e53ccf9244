/* Activations, sums of two values and products. Dropout has a program of its own. */
#include <float.h>
#include <math.h>

#include "core/integer.h"
#include "host/cpu.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/direct.h"
#include "support/model_pointwise.h"
#include "support/model_probe.h"
#include "support/model_reduce.h"
#include "support/random.h"
#include "support/shapes.h"

static uint64_t exact_chain(void)
{
    model m = model_random_format(test_random_precision());
    m.options.training = test_one_in(2);
    model_node *x = model_input(&m, test_random_shape(1500));
    for (int64_t layers = test_between(1, m.dtype == TS_FLOAT32 ? 4 : 1); layers > 0; layers--)
        x = model_random_pointwise(&m, x, true);
    return probe_check(&m, x, 0);
}

static void small_integers_match_bit_for_bit(void **state)
{
    (void)state;
    probe_for_seeds_cut_finely(120, exact_chain);
}

static uint64_t smooth_layer(void)
{
    model m = model_random_format(test_random_precision());
    m.options.training = 1;
    model_node *x = model_input(&m, (ts_shape){ 3, { 2, test_between(1, 17), 31 } });
    model_fill(x, -4, 4);
    model_node *y = model_random_pointwise(&m, x, false);
    /* The gradient of a broadcast scalar can cancel to almost nothing. */
    for (int i = 0; i < m.count; i++)
        m.nodes[i]->wants_gradient &= m.nodes[i]->value.count > 8;
    return probe_check(&m, y, test_tolerance(m.dtype));
}

static void smooth_layers_match_to_rounding(void **state)
{
    (void)state;
    probe_for_seeds_cut_finely(60, smooth_layer);
}

static uint64_t broadcast_pair(void)
{
    model m = model_random_format(test_random_precision());
    ts_shape shape = test_random_shape(3000);
    model_node *a = model_input(&m, model_random_broadcast(shape));
    model_node *b = test_one_in(8) ? a : model_input(&m, model_random_broadcast(shape));
    if (a != b && test_one_in(3))
        (test_one_in(2) ? a : b)->wants_gradient = false;
    return probe_check(&m, test_one_in(2) ? model_add_values(&m, a, b) : model_multiply(&m, a, b),
                       0);
}

static void either_input_broadcasts_along_any_axes(void **state)
{
    (void)state;
    probe_for_seeds_cut_finely(150, broadcast_pair);
}

/* These are large enough for threads, and for sums that are made in parts. */
static void large_tiles_broadcast(void **state)
{
    (void)state;
    static const ts_shape pairs[][2] = {
        { { 4, { 2, 16, 50, 47 } }, { 4, { 2, 16, 50, 47 } } },
        { { 4, { 2, 16, 50, 47 } }, { 4, { 1, 16, 1, 1 } } },
        { { 4, { 2, 3, 170, 133 } }, { 4, { 2, 3, 1, 1 } } },
        { { 4, { 1, 24, 60, 51 } }, { 4, { 1, 1, 60, 51 } } },
        { { 2, { 70, 1 } }, { 2, { 1, 1100 } } },
        { { 1, { 70001 } }, { 0, { 0 } } },
    };
    ts_context *context = test_context(1, 0);
    test_seed(1);
    for (int i = 0; i < 2 * TS_COUNT(pairs); i++) {
        model m = { .dtype = i % 2 ? TS_BFLOAT16 : TS_FLOAT32, .layout = TEST_CHANNELS_LAST };
        m.options = (ts_pass_options)TS_PASS_OPTIONS_INIT;
        model_node *a = model_input(&m, pairs[i / 2][0]);
        model_node *b = model_input(&m, pairs[i / 2][1]);
        model_output(&m, i % 3 ? model_multiply(&m, a, b) : model_add_values(&m, a, b));
        model_evaluate(&m);
        assert_ok(model_run(&m, context, NULL));
        model_expect(&m, 0);
        model_destroy(&m);
    }
    ts_context_destroy(context);
}

static void empty_inputs_give_empty_results_and_zero_gradients(void **state)
{
    (void)state;
    test_seed(1);
    model m = model_random_format(TS_FLOAT32);
    model_node *x = model_silu(&m, model_input(&m, (ts_shape){ 3, { 0, 3, 4 } }));
    x = model_multiply(&m, x, model_input(&m, (ts_shape){ 3, { 1, 3, 1 } }));
    probe_check(&m, model_add_values(&m, model_input(&m, (ts_shape){ 1, { 4 } }), x), 0);
}

typedef enum activation {
    RELU,
    LEAKY_RELU,
    CLAMP,
    HARDTANH,
    SIGMOID,
    TANH,
    SILU,
    GELU,
    GELU_TANH,
    ACTIVATIONS
} activation;

static ts_value add_activation(ts_graph *graph, activation kind, ts_value x)
{
    /* clang-format off */
    switch (kind) {
    case RELU:       return ts_graph_relu(graph, x);
    case LEAKY_RELU: return ts_graph_leaky_relu(graph, x, 0.5);
    case CLAMP:      return ts_graph_clamp(graph, x, -1, 6);
    case HARDTANH:   return ts_graph_hardtanh(graph, x, -1, 6);
    case SIGMOID:    return ts_graph_sigmoid(graph, x);
    case TANH:       return ts_graph_tanh(graph, x);
    case SILU:       return ts_graph_silu(graph, x);
    default:         return ts_graph_gelu(graph, x, kind == GELU_TANH);
    }
    /* clang-format on */
}

/* Runs with each instruction set, and shows `expect` each element's result and derivative. */
static void sample(activation kind, float *x, int64_t count,
                   void (*expect)(activation kind, float x, float y, float slope))
{
    float *y = test_allocate(3 * count, sizeof *y);
    float *slope = y + count;
    float *ones = slope + count;
    for (int64_t i = 0; i < count; i++)
        ones[i] = 1;
    ts_graph *graph;
    assert_ok(ts_graph_create(&graph));
    ts_value input = ts_graph_input(graph, "x");
    test_bind_floats(graph, input, (ts_shape){ 1, { count } }, x, slope);
    test_bind_floats(graph, add_activation(graph, kind, input), (ts_shape){ 1, { count } }, y,
                     ones);

    for (int isa = test_on_cuda() ? TS_ISAS - 1 : 0; isa < TS_ISAS; isa++) {
        ts_cpu_limit_isa((ts_isa)isa);
        ts_context *context = test_context(1, 0);
        test_run_both_passes(context, graph, NULL);
        ts_context_destroy(context);
        for (int64_t i = 0; i < count; i++)
            expect(kind, x[i], y[i], slope[i]);
    }
    ts_graph_destroy(graph);
    free(y);
}

static void expect_near(activation kind, float x, float found, double wanted, double allowance)
{
    if (!(fabs(found - wanted) <= allowance + 1e-33) && found != wanted)
        test_stop("activation %d at %.9g gives %.9g, not %.9g", (int)kind, x, found, wanted);
}

/* The error is relative far into the lower tail, where the usual formulas cancel. */
static void expect_accurate(activation kind, float at, float y, float slope)
{
    double x = at;
    double inner = kind == GELU_TANH ? sqrt(8 / M_PI) * (x + 0.044715 * x * x * x) : x;
    double inner_slope = kind == GELU_TANH ? sqrt(8 / M_PI) * (1 + 3 * 0.044715 * x * x) : 1;
    double gate = kind == GELU ? erfc(-x / sqrt(2)) / 2 : 1 / (1 + exp(-inner));
    double density =
        kind == GELU ? exp(-x * x / 2) / sqrt(2 * M_PI) : gate / (1 + exp(inner)) * inner_slope;

    /* The cubic is itself rounded, which the exponential magnifies. */
    double error = FLT_EPSILON * (kind == GELU_TANH && x < 0 ? 8 - 2 * inner : 8);
    if (kind == SIGMOID) {
        expect_near(kind, at, y, gate, error * gate);
        expect_near(kind, at, slope, density, error * gate);
    } else if (kind == TANH) {
        expect_near(kind, at, y, tanh(x), error / 2 * fabs(tanh(x)));
        expect_near(kind, at, slope, 1 / (cosh(x) * cosh(x)), error / 2);
    } else {
        expect_near(kind, at, y, x * gate, error * fabs(x * gate));
        expect_near(kind, at, slope, gate + x * density, error * (gate + fabs(x * density)));
    }
}

static void curves_are_good_to_a_few_units_in_the_last_place(void **state)
{
    (void)state;
    enum {
        COUNT = 40001
    };
    float *x = test_allocate(COUNT, sizeof *x);
    for (int i = 0; i < COUNT; i++) {
        double along = 2.0 * i / (COUNT - 1) - 1;
        x[i] = (float)(110 * along * along * along);
    }
    for (activation kind = SIGMOID; kind < ACTIVATIONS; kind++)
        sample(kind, x, COUNT, expect_accurate);
    free(x);
}

static void expect_limit(activation kind, float x, float y, float slope)
{
    if (isnan(x)) {
        assert_true(isnan(y));
        assert_true(isnan(slope) || kind < SIGMOID);
        return;
    }
    bool clamps = kind == CLAMP || kind == HARDTANH;
    bool saturates = kind == SIGMOID || kind == TANH;
    double below = kind == LEAKY_RELU ? x / 2 : clamps || kind == TANH ? -1 : 0;
    double above = saturates ? 1 : clamps ? 6 : x;
    double slope_below = kind == LEAKY_RELU ? 0.5 : 0;
    double slope_above = saturates || clamps ? 0 : 1;
    expect_near(kind, x, y, x < 0 ? below : above, 0);
    expect_near(kind, x, slope, x < 0 ? slope_below : slope_above, 0);
}

static void huge_arguments_reach_the_limits_and_nan_passes(void **state)
{
    (void)state;
    static const float sizes[] = { 200, 1e4F, 1e7F, 1e13F, 1e20F, FLT_MAX, INFINITY, NAN };
    float x[67];
    for (int i = 0; i < TS_COUNT(x); i++)
        x[i] = i % 2 ? sizes[i / 2 % TS_COUNT(sizes)] : -sizes[i / 2 % TS_COUNT(sizes)];
    for (activation kind = RELU; kind < ACTIVATIONS; kind++)
        sample(kind, x, TS_COUNT(x), expect_limit);
}

/* In 16 bits, the outputs at these bounds are rounded to just inside them. */
static void hardtanh_passes_no_gradient_at_bounds_that_get_rounded(void **state)
{
    (void)state;
    for (ts_dtype dtype = TS_FLOAT16; dtype <= TS_BFLOAT16; dtype++) {
        test_seed(1);
        model m = { .dtype = dtype };
        model_node *x = probe_input(&m, (ts_shape){ 2, { 7, 30 } }, 3);
        probe_check(&m, model_hardtanh(&m, x, -1.0001, 2.0001), 0);
    }
}

static void nothing_is_saved_or_run_backward_for_what_is_detached(void **state)
{
    (void)state;
    test_seed(1);
    model m = { 0 };
    model_node *x = model_input(&m, (ts_shape){ 2, { 40, 50 } });
    model_node *square = model_multiply(&m, x, x);
    model_output(
        &m, model_add_values(&m, x, model_sum_all(&m, model_detach(&m, model_relu(&m, square)))));
    model_evaluate(&m);
    ts_context *context = test_context(1, 0);
    ts_report report;

    assert_ok(model_run(&m, context, &report));

    model_expect(&m, 0);
    assert_int_equal(report.saved_bytes, 0);
    assert_int_equal(report.recomputed_stages, 0);
    assert_int_equal(test_report(context).stages, 1);
    ts_context_destroy(context);
    model_destroy(&m);
}

static void bad_arguments_are_named(void **state)
{
    (void)state;
    ts_graph *graph;
    assert_ok(ts_graph_create(&graph));
    ts_value x = test_shaped_input(graph, (ts_shape){ 3, { 2, 3, 4 } });
    ts_value row = test_shaped_input(graph, (ts_shape){ 1, { 3 } });

    test_expect_no_layer(ts_graph_leaky_relu(graph, x, NAN), "negative_slope is nan");
    test_expect_no_layer(ts_graph_leaky_relu(graph, x, 1e39), "negative_slope is 1e+39");
    test_expect_no_layer(ts_graph_clamp(graph, x, 2, 1), "low is 2 and high is 1");
    test_expect_no_layer(ts_graph_clamp(graph, x, 0, NAN), "high is nan");
    test_expect_no_layer(ts_graph_hardtanh(graph, x, 2, 1), "hardtanh: low is 2 and high is 1");
    assert_int_equal(ts_graph_add(graph, x, TS_VALUE_NONE), TS_VALUE_FAILED);
    test_expect_no_shape(graph, ts_graph_multiply(graph, x, row), "first is 2x3x4 and second is 3");
    ts_graph_destroy(graph);
}

static void a_result_past_the_limit_is_refused(void **state)
{
    (void)state;
    ts_graph *graph;
    assert_ok(ts_graph_create(&graph));
    ts_value column = test_shaped_input(graph, (ts_shape){ 2, { (int64_t)1 << 40, 1 } });
    ts_value row = test_shaped_input(graph, (ts_shape){ 2, { 1, (int64_t)1 << 40 } });
    test_expect_no_shape(graph, ts_graph_add(graph, column, row), "2^48");
    ts_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(curves_are_good_to_a_few_units_in_the_last_place),
        cmocka_unit_test(huge_arguments_reach_the_limits_and_nan_passes),
        seeded_test(small_integers_match_bit_for_bit),
        seeded_test(smooth_layers_match_to_rounding),
        seeded_test(either_input_broadcasts_along_any_axes),
        cmocka_unit_test(large_tiles_broadcast),
        cmocka_unit_test(empty_inputs_give_empty_results_and_zero_gradients),
        cmocka_unit_test(hardtanh_passes_no_gradient_at_bounds_that_get_rounded),
        cmocka_unit_test(nothing_is_saved_or_run_backward_for_what_is_detached),
        cmocka_unit_test(bad_arguments_are_named),
        cmocka_unit_test(a_result_past_the_limit_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, model_close_devices);
}
