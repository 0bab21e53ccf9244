/* The reference draws its mask from the seed, the layer and the row-major position alone. So a
 * match shows that tiles, devices and layouts do not matter, and that both passes have one mask. */
#include <math.h>

#include "api/context.h"
#include "core/integer.h"
#include "host/cpu.h"
#include "ops/dropout/dropout.h"
#include "ops/dropout/mask.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/direct.h"
#include "support/model_pointwise.h"
#include "support/random.h"
#include "support/shapes.h"

enum {
    CHANNELS = 16,
    SIDE = 64,
    COUNT = CHANNELS * SIDE * SIDE,
};

static uint64_t most_tiles;

static void random_case(void)
{
    static const double probabilities[] = { 0, 0.5, 0.5, 0.75, 0.75, 1 };
    model m = model_random_format(test_random_precision());
    m.options.training = !test_one_in(6);
    m.options.seed = (uint64_t)test_between(0, INT64_MAX - 1) * 3;
    model_node *x = model_input(&m, test_random_shape(3000));
    uint64_t seeds[] = { ~m.options.seed, m.options.seed / 5 };
    int64_t layers = test_between(1, 2);
    m.options.dropout_seeds = seeds;
    m.options.dropout_seed_count = test_one_in(2) ? layers : 0;
    for (; layers > 0; layers--)
        x = model_dropout(&m, x, probabilities[test_between(0, TS_COUNT(probabilities) - 1)]);
    model_output(&m, x);
    uint64_t tiles = model_check(&m, 0);
    most_tiles = tiles > most_tiles ? tiles : most_tiles;
    model_destroy(&m);
}

static void masks_ignore_tiles_devices_and_layouts(void **state)
{
    (void)state;
    test_for_seeds(100, random_case);
    assert_true(most_tiles > 8 || test_in_place() || getenv("TS_TEST_CASES"));
}

/* Two layers' results for an input of ones, one after the other. */
static float *draw(double probability, uint64_t seed)
{
    ts_shape shape = { 4, { 1, CHANNELS, SIDE, SIDE } };
    float *results = test_allocate(3 * COUNT, sizeof *results);
    float *ones = results + 2 * COUNT;
    for (int i = 0; i < COUNT; i++)
        ones[i] = 1;
    ts_graph *graph;
    assert_ok(ts_graph_create(&graph));
    ts_value x = ts_graph_input(graph, "x");
    test_bind_floats(graph, x, shape, ones, NULL);
    for (int layer = 0; layer < 2; layer++)
        test_bind_floats(graph, ts_graph_dropout(graph, x, probability), shape,
                         results + layer * COUNT, NULL);

    ts_context *context = test_context(1, 0);
    ts_pass_options options = { .struct_size = sizeof options, .training = 1, .seed = seed };
    assert_ok(ts_graph_forward(context, graph, &options, NULL));
    ts_context_destroy(context);
    ts_graph_destroy(graph);
    return results;
}

static void expect_rate(int64_t hits, double probability)
{
    double deviation = sqrt(COUNT * probability * (1 - probability));
    if (fabs((double)hits - COUNT * probability) > 4 * deviation)
        test_stop("%lld of %d is not a rate of %g", (long long)hits, COUNT, probability);
}

static void the_rate_is_the_probability_and_the_rest_is_scaled_up(void **state)
{
    (void)state;
    static const double probabilities[] = { 0, 0.001, 0.1, 0.5, 0.9, 1 };
    for (int p = 0; p < TS_COUNT(probabilities); p++) {
        float *mask = draw(probabilities[p], 7);
        int64_t zeros = 0;
        for (int i = 0; i < COUNT; i++) {
            zeros += mask[i] == 0;
            assert_true(mask[i] == 0 || mask[i] == (float)(1 / (1 - probabilities[p])));
        }
        expect_rate(zeros, probabilities[p]);
        free(mask);
    }
}

static void expect_unrelated(const float *a, const float *b, int64_t shift)
{
    int64_t equal = 0;
    for (int64_t i = 0; i < COUNT; i++)
        equal += a[i] == b[(i + shift) % COUNT];
    expect_rate(equal, 0.5);
}

static void seeds_layers_and_neighbours_are_unrelated(void **state)
{
    (void)state;
    static const int64_t neighbours[] = { 1, 2, SIDE, SIDE * SIDE, COUNT - 1 };
    float *mask = draw(0.5, 0);
    float *next = draw(0.5, 1);
    float *high = draw(0.5, (uint64_t)1 << 63);
    const float *others[] = { mask + COUNT, next, next + COUNT, high };

    expect_unrelated(mask + COUNT, next, 0);
    for (int i = 0; i < TS_COUNT(others); i++)
        expect_unrelated(mask, others[i], 0);
    for (int n = 0; n < TS_COUNT(neighbours); n++) {
        expect_unrelated(mask, mask, neighbours[n]);
        for (int i = 0; i < TS_COUNT(others); i++)
            expect_unrelated(mask, others[i], neighbours[n]);
    }
    free(mask);
    free(next);
    free(high);
}

static void a_seed_gives_one_mask_with_every_instruction_set(void **state)
{
    (void)state;
    float *mask = draw(0.3, 5);
    for (int isa = 0; isa < TS_ISAS; isa++) {
        ts_cpu_limit_isa((ts_isa)isa);
        float *again = draw(0.3, 5);
        assert_memory_equal(mask, again, 2 * COUNT * sizeof *mask);
        free(again);
    }
    free(mask);
}

static void a_new_seed_reaches_a_plan_that_is_used_again(void **state)
{
    (void)state;
    test_seed(1);
    model m = model_random_format(TS_FLOAT32);
    m.options.training = 1;
    model_output(&m, model_dropout(&m, model_input(&m, (ts_shape){ 2, { 9, 20 } }), 0.5));
    ts_context *context = test_context(1, 0);
    for (m.options.seed = 0; m.options.seed < 3; m.options.seed++) {
        model_evaluate(&m);
        assert_ok(model_run(&m, context, NULL));
        model_expect(&m, 0);
    }
    ts_context_destroy(context);
    model_destroy(&m);
}

static void a_layers_own_seed_decides_its_mask_and_the_tape_keeps_it(void **state)
{
    (void)state;
    test_seed(1);
    uint64_t seeds[3] = { 0 };
    model m = model_random_format(TS_FLOAT32);
    m.options = (ts_pass_options){ .training = 1, .dropout_seeds = seeds, .dropout_seed_count = 3 };
    model_node *x = model_input(&m, (ts_shape){ 2, { 9, 20 } });
    model_dropout(&m, x, 0.5); /* it does not run, but it counts */
    model_node *first = model_dropout(&m, x, 0.5);
    model_node *second = model_dropout(&m, x, 0.5);
    model_output(&m, first);
    model_output(&m, second);
    ts_context *context = test_context(1, 1 << 20);
    int64_t plan_bytes = 0;
    for (uint64_t step = 0; step < 3; step++) {
        memcpy(seeds, (uint64_t[]){ step, 7, 6 + step }, sizeof seeds);
        m.options.seed = step;
        model_evaluate(&m);
        model_bind(&m);
        ts_pass_options options = model_options(&m);
        ts_tape *tape;
        assert_ok(ts_graph_forward(context, m.graph, &options, &tape));
        memset(seeds, 0, sizeof seeds);
        assert_ok(ts_graph_backward(context, m.graph, tape));
        ts_tape_destroy(tape);

        model_expect(&m, 0);
        bool are_equal = true;
        for (int64_t i = 0; i < x->value.count; i++)
            are_equal &= first->value.values[i] == second->value.values[i];
        assert_int_equal(are_equal, step == 1);
        plan_bytes = step == 0 ? context->plan_bytes : plan_bytes;
        assert_int_equal(context->plan_bytes, plan_bytes);
    }

    ts_pass_options options = model_options(&m);
    options.dropout_seed_count = 2;
    assert_fails(ts_graph_forward(context, m.graph, &options, NULL), TS_ERR_ARGUMENT,
                 "dropout_seed_count is 2, but the graph has 3 dropout layers");
    options = (ts_pass_options){ .struct_size = sizeof options, .dropout_seed_count = 3 };
    assert_fails(ts_graph_plan(context, m.graph, &options), TS_ERR_ARGUMENT,
                 "dropout_seeds is NULL");
    ts_context_destroy(context);
    model_destroy(&m);
}

/* No test can hold such a tensor, so this looks at what the kernels are given for its last tile. */
static void positions_have_64_bits(void **state)
{
    (void)state;
    int64_t side = (int64_t)1 << 20;
    ts_node node = { .op = &ts_dropout_op, .output = { 3, { 4, side, side } } };
    ts_tile_call call = { .tile = { .node = &node,
                                    .output = { 3, { { 0, 1 }, { 0, 1 }, { 0, 1 } } } } };
    uint64_t start = ts_dropout_args_of(&call).state;

    call.tile.output = (ts_box){ 3, { { 2, 4 }, { side - 1, side }, { 5, 6 } } };
    ts_dropout_args args = ts_dropout_args_of(&call);

    assert_true(args.state - start == (uint64_t)(3 * side * side - side + 5) * TS_MASK_STEP);
    assert_true(args.walk.axes[0].stride[TS_WALK_SECOND] == side * side);
}

static void an_empty_input_gives_an_empty_result(void **state)
{
    (void)state;
    test_seed(1);
    model m = model_random_format(TS_FLOAT32);
    m.options.training = 1;
    model_output(&m, model_dropout(&m, model_input(&m, (ts_shape){ 3, { 2, 0, 5 } }), 0.5));
    model_check(&m, 0);
    model_destroy(&m);
}

static void a_bad_probability_is_named(void **state)
{
    (void)state;
    ts_graph *graph;
    assert_ok(ts_graph_create(&graph));
    ts_value x = ts_graph_input(graph, "x");
    test_expect_no_layer(ts_graph_dropout(graph, x, -0.1), "probability is -0.1");
    test_expect_no_layer(ts_graph_dropout(graph, x, 1.5), "probability is 1.5");
    test_expect_no_layer(ts_graph_dropout(graph, x, NAN), "probability is nan");
    ts_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_seed_gives_one_mask_with_every_instruction_set),
        seeded_test(masks_ignore_tiles_devices_and_layouts),
        cmocka_unit_test(the_rate_is_the_probability_and_the_rest_is_scaled_up),
        cmocka_unit_test(seeds_layers_and_neighbours_are_unrelated),
        cmocka_unit_test(a_new_seed_reaches_a_plan_that_is_used_again),
        cmocka_unit_test(a_layers_own_seed_decides_its_mask_and_the_tape_keeps_it),
        cmocka_unit_test(positions_have_64_bits),
        cmocka_unit_test(an_empty_input_gives_an_empty_result),
        cmocka_unit_test(a_bad_probability_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, model_close_devices);
}
