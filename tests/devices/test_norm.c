/* Batch, group, instance and layer normalisation. */
#include <math.h>

#include "support/check.h"
#include "support/devices.h"
#include "support/model_norm.h"
#include "support/model_pointwise.h"
#include "support/random.h"

#include "core/integer.h"
#include "host/cpu.h"

#define EVERY_OPERAND (~0U)
#define TOLERANCE 2e-5

static double tolerance_of(ts_dtype dtype)
{
    return dtype == TS_FLOAT32 ? TOLERANCE : dtype == TS_FLOAT16 ? 5e-3 : 4e-2;
}

static model training_model(ts_dtype dtype)
{
    model m = model_random_format(dtype);
    m.options.training = 1;
    return m;
}

static model_node *real_input(model *m, ts_shape shape)
{
    model_node *x = model_input(m, shape);
    model_fill(x, -1, 3);
    return x;
}

static ts_shape random_shape(int64_t least_rank)
{
    static const int64_t longest[] = { 0, 300, 40, 16, 9, 6, 4, 3, 2 };
    ts_shape shape = { .rank = test_between(least_rank, test_one_in(6) ? TS_MAX_RANK : 5) };
    for (int axis = 0; axis < shape.rank; axis++)
        shape.size[axis] = test_between(1, longest[shape.rank]);
    if (shape.rank > 1 && test_one_in(2))
        shape.size[1] = 4 * test_between(1, 6);
    return shape;
}

/* Each choice of gradients is another path through the kernels. */
static void drop_some_gradients(model *m)
{
    for (int n = 0; n < m->count; n++)
        if (m->nodes[n]->wants_gradient && test_one_in(3))
            m->nodes[n]->wants_gradient = false;
}

static uint64_t cases_seen, cases_tiled;

static void check_and_destroy(model *m, model_node *output, double tolerance)
{
    model_output(m, output);
    model_evaluate(m);
    ts_report report = model_run_in_a_random_budget(m, model_random_context());
    model_expect(m, tolerance);
    model_destroy(m);
    cases_seen++;
    cases_tiled += report.tiles > report.stages;
}

static void check_tiled_cases(int count, void (*check)(void))
{
    cases_seen = cases_tiled = 0;
    test_for_seeds(count, check);
    assert_true(cases_tiled >= cases_seen / 10);
}

/* Runs with one device, compares, and returns the tiles in the average stage. */
static uint64_t check_in_budget(model *m, uint64_t budget_bytes, double tolerance)
{
    ts_context *context = test_context(1, budget_bytes);
    ts_report report;
    model_evaluate(m);
    assert_ok(model_run(m, context, &report));
    model_expect(m, tolerance);
    ts_context_destroy(context);
    return report.tiles / report.stages;
}

static void check_frozen_on_integers(void)
{
    model m = model_random_format((ts_dtype)test_between(TS_FLOAT32, TS_BFLOAT16));
    m.options.training = test_one_in(2);
    model_node *y = model_random_norm(&m, model_input(&m, random_shape(2)), true);
    drop_some_gradients(&m);
    check_and_destroy(&m, y, 0);
}

static void running_statistics_give_exact_results_and_stay_as_they_are(void **state)
{
    (void)state;
    check_tiled_cases(60, check_frozen_on_integers);
}

/* In a set of very few elements, the gradient of the input is all cancellation. */
static bool draw_settings(const ts_shape *shape, model_norm_settings *s)
{
    int64_t elements = ts_shape_volume(shape);
    s->epsilon = test_one_in(2) ? 0 : 0.05;
    s->momentum = test_one_in(2) ? 0 : 0.25 * (double)test_between(1, 4);
    if (s->kind == MODEL_LAYER_NORM) {
        s->axes = test_between(1, shape->rank);
        ts_shape last = ts_shape_of(s->axes, shape->size + shape->rank - s->axes);
        return ts_shape_volume(&last) > 3;
    }
    if (s->kind == MODEL_BATCH_NORM)
        return elements > 3 * shape->size[1];
    int64_t group_size = s->kind == MODEL_GROUP_NORM ? test_between(1, shape->size[1]) : 1;
    s->groups = shape->size[1] / group_size;
    return s->groups * group_size == shape->size[1] && elements > 3 * shape->size[0] * s->groups;
}

static void check_a_random_layer(ts_dtype dtype)
{
    static const int64_t least_ranks[MODEL_NORM_KINDS] = { 2, 2, 3, 1 };
    model_norm_settings settings = { .kind = test_between(0, MODEL_NORM_KINDS - 1) };
    ts_shape shape;
    do
        shape = random_shape(least_ranks[settings.kind]);
    while (!draw_settings(&shape, &settings));

    model m = model_random_format(dtype);
    m.options.training = !test_one_in(4);
    unsigned operands = test_between(0, 7);
    if (!test_one_in(3))
        operands |= 1U << MODEL_NORM_MEAN | 1U << MODEL_NORM_VARIANCE;
    model_node *y = model_norm_layer(&m, settings, real_input(&m, shape), operands);
    drop_some_gradients(&m);
    check_and_destroy(&m, y, tolerance_of(dtype));
}

static void check_float32(void)
{
    check_a_random_layer(TS_FLOAT32);
}

static void check_16_bits(void)
{
    check_a_random_layer(test_one_in(2) ? TS_FLOAT16 : TS_BFLOAT16);
}

static void every_kind_matches_its_definition_however_it_is_tiled(void **state)
{
    (void)state;
    check_tiled_cases(120, check_float32);
}

static void every_kind_matches_in_16_bits(void **state)
{
    (void)state;
    check_tiled_cases(40, check_16_bits);
}

static model_node *same_convolution(model *m, model_node *x, int64_t channels)
{
    reference_conv conv = { .options = TS_CONV_OPTIONS_INIT, .input = x->value.shape };
    conv.options.groups = 1;
    conv.weight = (ts_shape){ conv.input.rank, { channels, conv.input.size[1] } };
    for (int axis = 0; axis < conv.input.rank - 2; axis++) {
        conv.weight.size[2 + axis] = 3;
        conv.options.stride[axis] = conv.options.dilation[axis] = 1;
        conv.options.padding_before[axis] = conv.options.padding_after[axis] = 1;
    }
    assert_true(reference_conv_shape(&conv));
    /* A bias ahead of a normalisation has no gradient but rounding errors. */
    model_node *weight = model_input(m, conv.weight);
    model_fill(weight, -0.5, 0.5);
    return model_conv(m, conv, x, weight, NULL);
}

static void check_a_random_chain(void)
{
    model m = model_random_format(TS_FLOAT32);
    m.options.training = !test_one_in(4);
    ts_shape shape = { 4, { test_between(1, 3), 2, test_between(3, 12), test_between(4, 12) } };
    model_node *y = real_input(&m, shape);
    for (int layer = 0; layer < 2; layer++)
        y = model_random_norm(&m, same_convolution(&m, y, 2 * test_between(1, 4)), false);
    check_and_destroy(&m, same_convolution(&m, y, 2), 1e-4);
}

static void the_correction_reaches_each_element_once_between_halos(void **state)
{
    (void)state;
    check_tiled_cases(20, check_a_random_chain);
}

/* The kernels cut a tile up by its rows, channels and sets, in ways that small ones never reach. */
static void large_tiles_match_with_every_instruction_set(void **state)
{
    (void)state;
    static const struct {
        model_norm_settings settings;
        ts_shape shape;
    } cases[] = {
        { { .kind = MODEL_BATCH_NORM }, { 4, { 2, 1028, 4, 5 } } },
        { { .kind = MODEL_BATCH_NORM }, { 4, { 1, 3, 111, 109 } } },
        { { MODEL_BATCH_NORM, .frozen = true }, { 4, { 3, 64, 15, 13 } } },
        { { MODEL_GROUP_NORM, .groups = 3 }, { 3, { 2, 135, 261 } } },
        { { MODEL_LAYER_NORM, .axes = 1 }, { 2, { 300, 44 } } },
    };
    test_seed(1);
    for (int isa = test_on_cuda() ? (int)ts_cpu_isa() : 0; isa < TS_ISAS; isa++) {
        ts_cpu_limit_isa((ts_isa)isa);
        if ((int)ts_cpu_isa() < isa)
            break;
        for (int i = 0; i < TS_COUNT(cases); i++) {
            model m = training_model(TS_FLOAT32);
            model_node *x = real_input(&m, cases[i].shape);
            model_output(&m, model_norm_layer(&m, cases[i].settings, x, EVERY_OPERAND));
            check_in_budget(&m, 0, TOLERANCE);
            model_destroy(&m);
        }
    }
    ts_cpu_limit_isa(TS_ISAS);
}

static void a_mean_ten_thousand_deviations_from_zero_costs_no_accuracy(void **state)
{
    (void)state;
    test_seed(1);
    for (int kind = 0; kind < MODEL_NORM_KINDS; kind++) {
        model m = { .options.training = 1 };
        model_node *x = model_input(&m, (ts_shape){ 4, { 2, 6, 23, 19 } });
        model_fill(x, 1e4 - sqrt(3), 1e4 + sqrt(3));
        model_norm_settings settings = { (model_norm_kind)kind, .groups = 2, .axes = 3 };
        model_output(&m, model_norm_layer(&m, settings, x, EVERY_OPERAND));
        check_in_budget(&m, 0, TOLERANCE);
        assert_true(check_in_budget(&m, 8 * TS_KIB, TOLERANCE) >= 2);
        model_destroy(&m);
    }
}

static void a_constant_set_gives_the_bias(void **state)
{
    (void)state;
    test_seed(1);
    model m = training_model(TS_FLOAT32);
    model_node *x = model_input(&m, (ts_shape){ 3, { 3, 5, 77 } });
    model_fill(x, 255.1, 255.1);
    model_node *y = model_batch_norm_layer(&m, x, false);
    /* It is zero, which no relative tolerance suits. */
    y->inputs[MODEL_NORM_WEIGHT]->wants_gradient = false;
    check_and_destroy(&m, y, TOLERANCE);
}

static void a_ramp_has_no_seam_between_tiles(void **state)
{
    (void)state;
    test_seed(1);
    model m = { .options.training = 1 };
    model_node *x = model_input(&m, (ts_shape){ 4, { 1, 32, 65, 97 } });
    for (int64_t i = 0; i < x->value.count; i++)
        x->value.values[i] = (double)i / (65 * 97);
    test_array_store(&x->value);
    model_node *y = model_silu(&m, model_group_norm_layer(&m, x, 8));
    model_output(&m, same_convolution(&m, y, 2));
    assert_true(check_in_budget(&m, 256 * TS_KIB, 1e-4) >= 4);
    model_destroy(&m);
}

static void three_steps_update_the_running_statistics_three_times(void **state)
{
    (void)state;
    test_seed(1);
    model m = { .options.training = 1 };
    model_node *x = same_convolution(&m, real_input(&m, (ts_shape){ 4, { 2, 3, 8, 8 } }), 4);
    model_node *y = model_batch_norm_layer(&m, x, false);
    model_output(&m, y);
    model_evaluate(&m);
    model_bind(&m);
    ts_pass_options options = model_options(&m);
    ts_context *context = test_context(1, 1);
    assert_int_equal(ts_graph_plan(context, m.graph, &options), TS_ERR_MEMORY);
    test_set_budget(context, test_budget_named());

    for (int step = 0; step < 3; step++) {
        ts_tape *tape;
        assert_ok(ts_graph_forward(context, m.graph, &options, &tape));
        assert_ok(ts_graph_backward(context, m.graph, tape));
        assert_true(test_report(context).tiles > test_report(context).stages);
        /* This one computes the forward pass again. */
        assert_ok(ts_graph_backward(context, m.graph, tape));
        ts_tape_destroy(tape);
        model_evaluate(&m);
        model_expect(&m, TOLERANCE);
        for (int i = MODEL_NORM_MEAN; i <= MODEL_NORM_VARIANCE; i++)
            memcpy(y->inputs[i]->value.values, y->inputs[i]->updated, 4 * sizeof(double));
    }
    ts_context_destroy(context);
    model_destroy(&m);
}

static void layers_that_share_running_statistics_take_them_in_turn(void **state)
{
    (void)state;
    test_seed(1);
    model m = training_model(TS_FLOAT32);
    model_node *first =
        model_batch_norm_layer(&m, real_input(&m, (ts_shape){ 2, { 50, 6 } }), false);
    model_output(&m, first);
    model_node *operands[MODEL_NORM_OPERANDS];
    memcpy(operands, first->inputs, sizeof operands);
    operands[MODEL_NORM_INPUT] = model_input(&m, (ts_shape){ 3, { 2, 6, 9 } });
    model_norm_settings settings = { MODEL_BATCH_NORM, .momentum = 0.5 };
    model_output(&m, model_norm(&m, settings, operands));
    model_check(&m, TOLERANCE);
    model_destroy(&m);
}

static void an_empty_input_gives_zero_gradients_and_no_update(void **state)
{
    (void)state;
    static const ts_shape shapes[] = { { 3, { 0, 4, 5 } }, { 3, { 2, 4, 0 } }, { 3, { 2, 0, 5 } } };
    test_seed(1);
    for (int i = 0; i < TS_COUNT(shapes); i++) {
        for (int kind = 0; kind < MODEL_NORM_KINDS; kind++) {
            model m = training_model(TS_FLOAT32);
            model_norm_settings settings = { (model_norm_kind)kind, .groups = 2, .axes = 1 };
            model_node *x = model_input(&m, shapes[i]);
            check_and_destroy(&m, model_norm_layer(&m, settings, x, EVERY_OPERAND), 0);
        }
    }
}

#define assert_refused(call, part)                 \
    do {                                           \
        assert_int_equal(call, TS_VALUE_FAILED);   \
        assert_contains(ts_error_message(), part); \
    } while (0)

#define OPTIONS(...) (&(ts_norm_options){ sizeof(ts_norm_options), __VA_ARGS__ })

static void bad_settings_are_refused_at_once(void **state)
{
    (void)state;
    const ts_value none = TS_VALUE_NONE;
    ts_graph *g;
    assert_ok(ts_graph_create(&g));
    ts_value x = ts_graph_input(g, "x");
    ts_value v = ts_graph_input(g, "v");

    assert_refused(ts_graph_instance_norm(g, x, v, v, OPTIONS(.epsilon = -1)), "epsilon is -1");
    assert_refused(ts_graph_group_norm(g, x, v, v, 1, OPTIONS(.epsilon = NAN)), "epsilon is");
    assert_refused(ts_graph_layer_norm(g, x, v, v, 1, OPTIONS(.epsilon = INFINITY)), "epsilon is");
    assert_refused(ts_graph_batch_norm(g, x, v, v, none, none, OPTIONS(.momentum = 1.5)),
                   "momentum is 1.5");
    assert_refused(ts_graph_batch_norm(g, x, v, v, v, none, NULL), "running_variance is");
    assert_refused(ts_graph_batch_norm(g, x, v, v, none, v, NULL), "running_mean is");
    assert_refused(ts_graph_batch_norm(g, x, none, none, v, v, NULL), "give each its own");
    assert_refused(ts_graph_group_norm(g, x, v, v, 0, NULL), "groups is 0");
    assert_refused(ts_graph_layer_norm(g, x, v, v, 0, NULL), "axes is 0");
    assert_refused(ts_graph_layer_norm(g, x, v, v, TS_MAX_RANK + 1, NULL), "axes is 9");
    assert_refused(ts_graph_instance_norm(g, x, v, v, &(ts_norm_options){ 0 }), "struct_size");
    ts_graph_destroy(g);
}

/* The layer under test, of an input and of two operands of one shape. */
typedef ts_value (*add_layer)(ts_graph *graph, ts_value x, ts_value a, ts_value b);

static ts_value batch(ts_graph *graph, ts_value x, ts_value a, ts_value b)
{
    return ts_graph_batch_norm(graph, x, TS_VALUE_NONE, TS_VALUE_NONE, a, b, NULL);
}

static ts_value computed_mean(ts_graph *graph, ts_value x, ts_value a, ts_value b)
{
    return batch(graph, x, ts_graph_relu(graph, a), b);
}

static ts_value frozen(ts_graph *graph, ts_value x, ts_value a, ts_value b)
{
    return ts_graph_batch_norm(graph, x, TS_VALUE_NONE, TS_VALUE_NONE, a, b, OPTIONS(.frozen = 1));
}

static ts_value frozen_first(ts_graph *graph, ts_value x, ts_value a, ts_value b)
{
    return batch(graph, frozen(graph, x, a, b), a, b);
}

static ts_value frozen_second(ts_graph *graph, ts_value x, ts_value a, ts_value b)
{
    return frozen(graph, batch(graph, x, a, b), a, b);
}

static ts_value three_groups(ts_graph *graph, ts_value x, ts_value a, ts_value b)
{
    return ts_graph_group_norm(graph, x, a, b, 3, NULL);
}

static ts_value instance(ts_graph *graph, ts_value x, ts_value a, ts_value b)
{
    (void)a;
    return ts_graph_instance_norm(graph, x, TS_VALUE_NONE, b, NULL);
}

static ts_value last_two_axes(ts_graph *graph, ts_value x, ts_value a, ts_value b)
{
    return ts_graph_layer_norm(graph, x, a, b, 2, NULL);
}

static void bad_operands_are_refused_when_planning(void **state)
{
    (void)state;
    static const struct {
        add_layer add;
        ts_shape input, operand;
        const char *message;
    } cases[] = {
        { batch, { 1, { 4 } }, { 1, { 4 } }, "at least 2 axes" },
        { batch,
          { 2, { 2, 4 } },
          { 1, { 5 } },
          "running_mean is 5; for an input of 2x4 it must be 4" },
        { batch, { 4, { 1, 4, 1, 1 } }, { 1, { 4 } }, "one value per channel" },
        { computed_mean, { 2, { 2, 4 } }, { 1, { 4 } }, "computed in the graph" },
        { frozen_first, { 2, { 2, 4 } }, { 1, { 4 } }, "batch_norm reads it too" },
        { frozen_second, { 2, { 2, 4 } }, { 1, { 4 } }, "batch_norm reads it too" },
        { three_groups, { 3, { 2, 4, 5 } }, { 1, { 4 } }, "must divide the input's 4 channels" },
        { three_groups, { 3, { 2, 6, 5 } }, { 2, { 6, 1 } }, "weight is 6x1" },
        { instance, { 2, { 2, 4 } }, { 1, { 4 } }, "at least 3 axes" },
        { instance, { 3, { 0, 4, 5 } }, { 1, { 5 } }, "bias is 5" },
        { last_two_axes, { 1, { 4 } }, { 1, { 4 } }, "axes is 2" },
        { last_two_axes, { 3, { 2, 4, 5 } }, { 1, { 5 } }, "it must be 4x5" },
    };
    test_seed(1);
    ts_context *context = test_context(1, 0);
    for (int i = 0; i < TS_COUNT(cases); i++) {
        model m = training_model(TS_FLOAT32);
        ts_value x = model_input(&m, cases[i].input)->id;
        ts_value a = model_input(&m, cases[i].operand)->id;
        ts_value b = model_input(&m, cases[i].operand)->id;
        model_bind(&m);
        ts_tensor y = m.nodes[0]->value.tensor;
        y.data = NULL;
        ts_pass_options options = model_options(&m);
        assert_ok(ts_graph_bind(m.graph, cases[i].add(m.graph, x, a, b), &y, NULL));

        assert_fails(ts_graph_plan(context, m.graph, &options), TS_ERR_ARGUMENT, cases[i].message);

        model_destroy(&m);
    }
    ts_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        seeded_test(running_statistics_give_exact_results_and_stay_as_they_are),
        seeded_test(every_kind_matches_its_definition_however_it_is_tiled),
        seeded_test(every_kind_matches_in_16_bits),
        seeded_test(the_correction_reaches_each_element_once_between_halos),
        cmocka_unit_test(large_tiles_match_with_every_instruction_set),
        cmocka_unit_test(a_mean_ten_thousand_deviations_from_zero_costs_no_accuracy),
        cmocka_unit_test(a_constant_set_gives_the_bias),
        cmocka_unit_test(a_ramp_has_no_seam_between_tiles),
        cmocka_unit_test(three_steps_update_the_running_statistics_three_times),
        cmocka_unit_test(layers_that_share_running_statistics_take_them_in_turn),
        cmocka_unit_test(an_empty_input_gives_zero_gradients_and_no_update),
        cmocka_unit_test(bad_settings_are_refused_at_once),
        cmocka_unit_test(bad_operands_are_refused_when_planning),
    };
    return cmocka_run_group_tests(tests, NULL, model_close_devices);
}
