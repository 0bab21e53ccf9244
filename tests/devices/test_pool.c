/* Pooling matches its definition across seams, ties included. */
#include <math.h>

#include "support/check.h"
#include "support/devices.h"
#include "support/model_pool.h"
#include "support/model_probe.h"
#include "support/random.h"

/* Some options are left to their defaults. */
static ts_pool_options random_options(const ts_shape *input)
{
    ts_pool_options o = model_random_pool_options(input);
    for (int i = 0; i < TS_MAX_SPATIAL_AXES; i++) {
        o.stride[i] *= o.stride[i] != o.kernel[i];
        o.dilation[i] *= o.dilation[i] != 1;
    }
    return o;
}

/* With values up to 2, most windows hold a tie. */
static uint64_t check_maximum(void)
{
    model m = probe_random_model();
    model_node *x = probe_input(&m, probe_random_image(), test_one_in(2) ? 2 : 50);
    return probe_check(&m, model_max_pool(&m, x, random_options(&x->value.shape)), 0);
}

static void maxima_match_the_reference(void **state)
{
    (void)state;
    probe_for_seeds(70, check_maximum);
}

static uint64_t check_average(void)
{
    model m = probe_random_model();
    model_node *x = probe_input(&m, probe_random_image(), 50);
    model_node *y = model_average_pool(&m, x, random_options(&x->value.shape));
    return probe_check(&m, y, probe_rounding(m.dtype));
}

static void averages_match_the_reference(void **state)
{
    (void)state;
    probe_for_seeds(70, check_average);
}

static uint64_t check_global_maximum(void)
{
    static const int64_t longest[] = { 5000, 90, 18 };
    model m = probe_random_model();
    ts_shape shape = { test_between(3, 5), { test_between(1, 2), test_between(1, 4) } };
    for (int axis = 2; axis < shape.rank; axis++)
        shape.size[axis] = test_between(1, longest[shape.rank - 3]);
    model_node *x = probe_input(&m, shape, 100);
    return probe_check(&m, model_global_max_pool(&m, x), 0);
}

static void a_global_maximum_goes_to_the_first_of_equals(void **state)
{
    (void)state;
    probe_for_seeds(20, check_global_maximum);
}

static uint64_t check_chain(void)
{
    bool exact = test_one_in(2);
    model m = model_random_format(TS_FLOAT32);
    model_node *y = probe_input(&m, probe_random_image(), 5);
    for (int i = 0; i < 3; i++)
        y = model_random_pool(&m, y, exact);
    return probe_check(&m, y, exact ? 0 : probe_rounding(m.dtype));
}

static void chains_match_the_reference(void **state)
{
    (void)state;
    probe_for_seeds(15, check_chain);
}

/* In one tile, so that several threads share it and a pixel has more than one block of channels. */
static void wide_layers_match_the_reference(void **state)
{
    (void)state;
    static const struct {
        int64_t channels, kernel, stride, padding;
    } layers[] = { { 64, 3, 2, 1 }, { 256, 1, 2, 0 }, { 275, 2, 2, 0 } };
    test_seed(1);
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++) {
        model m = { .layout = TEST_CHANNELS_LAST };
        model_node *x = probe_input(&m, (ts_shape){ 4, { 1, layers[i].channels, 14, 19 } }, 3);
        ts_pool_options o =
            model_pool_options(layers[i].kernel, layers[i].stride, layers[i].padding);
        probe_check_within(&m, model_max_pool(&m, x, o), 0, 0);
    }
}

static void ceil_mode_keeps_only_windows_that_start_in_the_input(void **state)
{
    (void)state;
    static const struct {
        int64_t size, kernel, padding;
        double maxima[3];
    } cases[] = { { 5, 2, 1, { 0, 2, 4 } }, { 6, 3, 0, { 2, 4, 5 } } };
    test_seed(1);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        model m = { 0 };
        ts_pool_options o = model_pool_options(cases[i].kernel, 2, cases[i].padding);
        o.ceil_mode = 1;
        model_node *y =
            model_max_pool(&m, probe_ramp(&m, (ts_shape){ 3, { 1, 1, cases[i].size } }), o);
        assert_int_equal(y->value.count, 3);
        assert_memory_equal(y->value.values, cases[i].maxima, sizeof cases[i].maxima);
        probe_check(&m, y, 0);
    }
}

/* The windows are {padding, 0, 1, 2}, {3, 4, padding, beyond}. */
static void an_average_counts_padding_but_nothing_beyond_it(void **state)
{
    (void)state;
    static const float input[] = { 12, 24, 36, 6, 12 };
    static const float outputs[][2] = { { 18, 6 }, { 24, 9 } };
    static const float gradients[][5] = { { 0.25F, 0.25F, 0.25F, 2.0F / 3, 2.0F / 3 },
                                          { 1.0F / 3, 1.0F / 3, 1.0F / 3, 1, 1 } };
    for (int exclude = 0; exclude < 2; exclude++) {
        model m = { 0 };
        ts_pool_options o = model_pool_options(4, 4, 1);
        o.ceil_mode = 1;
        o.exclude_padding = exclude;
        model_node *x = model_input(&m, (ts_shape){ 3, { 1, 1, 5 } });
        probe_numbers(&m, x, model_average_pool(&m, x, o), input, outputs[exclude],
                      gradients[exclude]);
    }
}

/* As in PyTorch, the last NaN takes the gradient, and padding never does. */
static void nan_wins_and_minus_infinity_beats_padding(void **state)
{
    (void)state;
    model m = { 0 };
    model_node *x = model_input(&m, (ts_shape){ 3, { 1, 1, 8 } });
    probe_numbers(&m, x, model_max_pool(&m, x, model_pool_options(3, 3, 1)),
                  (float[]){ -INFINITY, -INFINITY, NAN, INFINITY, 1, NAN, NAN, 9 },
                  (float[]){ -INFINITY, NAN, NAN }, (float[]){ 1, 0, 2, 0, 0, 0, 3, 0 });
}

static void a_dilated_window_may_miss_the_input(void **state)
{
    (void)state;
    ts_pool_options o = model_pool_options(2, 1, 2);
    o.dilation[0] = 3;
    o.exclude_padding = 1;
    for (int average = 0; average < 2; average++) {
        model m = { 0 };
        model_node *x = model_input(&m, (ts_shape){ 3, { 1, 1, 2 } });
        model_node *y = average ? model_average_pool(&m, x, o) : model_max_pool(&m, x, o);
        probe_numbers(&m, x, y, (float[]){ 5, 6 }, (float[]){ 6, average ? 0 : -INFINITY, 5 },
                      (float[]){ 3, 1 });
    }
}

static void the_longest_windows_and_strides_do_not_overflow(void **state)
{
    (void)state;
    enum {
        LONGEST = 1 << 30
    };
    ts_pool_options o = model_pool_options(2, LONGEST - 1, LONGEST - 1);
    o.dilation[0] = LONGEST - 1;
    model m = { 0 };
    model_node *x = model_input(&m, (ts_shape){ 3, { 1, 1, 3 } });
    probe_numbers(&m, x, model_average_pool(&m, x, o), (float[]){ 4, 6, 8 }, (float[]){ 2, 2 },
                  (float[]){ 1.5F, 0, 0 });
}

static void empty_tensors_give_empty_results(void **state)
{
    (void)state;
    test_seed(1);
    for (int axis = 0; axis < 4; axis++) {
        model m = { 0 };
        ts_shape shape = { 4, { 2, 3, 9, 9 } };
        shape.size[axis] = 0;
        model_node *y = model_max_pool(&m, model_input(&m, shape), model_pool_options(3, 2, 1));
        y = model_average_pool(&m, y, model_pool_options(2, 1, 1));
        probe_check(&m, axis < 2 ? model_global_max_pool(&m, y) : y, 0);
    }
}

static void expect_refusal(ts_shape shape, const ts_pool_options *options, const char *message)
{
    for (int average = 0; average < 2; average++) {
        model m = { 0 };
        ts_value x = model_input(&m, shape)->id;
        model_bind(&m);
        probe_refusal(&m,
                      (average ? ts_graph_average_pool : ts_graph_max_pool)(m.graph, x, options),
                      message);
        model_destroy(&m);
    }
}

#define refuses(change, message)                         \
    do {                                                 \
        ts_shape shape = { 4, { 1, 2, 8, 8 } };          \
        ts_pool_options o = model_pool_options(3, 2, 1); \
        change;                                          \
        expect_refusal(shape, &o, message);              \
    } while (0)

static void bad_options_and_shapes_are_refused(void **state)
{
    (void)state;
    expect_refusal((ts_shape){ 3, { 1, 1, 4 } }, NULL, "kernel[0] is 0");
    refuses(o.struct_size = 0, "struct_size");
    refuses(o.kernel[1] = 0, "kernel[1] is 0");
    refuses(o.kernel[0] = INT64_MAX, "kernel[0] is 92");
    refuses(o.stride[1] = -1, "stride[1] is -1");
    refuses(o.dilation[0] = 1 << 29, "dilation[0] is 536870912");
    refuses(o.padding_before[0] = -1, "padding_before[0] is -1");
    refuses(o.padding_after[1] = 3, "padding_after[1] is 3; give a value from 0 to 2");
    refuses(o.kernel[1] = 11, "the kernel spans 11 and the padded input only 10");
    refuses(shape.rank = 2, "the input is 1x2; give 3 to 5 axes");

    model m = { 0 };
    ts_value x = model_input(&m, (ts_shape){ 4, { 1, 2, 3, 0 } })->id;
    model_bind(&m);
    probe_refusal(&m, ts_graph_global_max_pool(m.graph, x), "no maximum along axis 3");
    model_destroy(&m);
}

static void entries_past_the_last_axis_are_ignored(void **state)
{
    (void)state;
    model m = { 0 };
    ts_value x = model_input(&m, (ts_shape){ 3, { 1, 2, 8 } })->id;
    model_bind(&m);
    ts_pool_options o = { sizeof o, .kernel = { 2, -5, INT64_MAX }, .stride = { 0, -1, -1 } };
    probe_shape(&m, ts_graph_max_pool(m.graph, x, &o), (ts_shape){ 3, { 1, 2, 4 } });
    model_destroy(&m);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        seeded_test(maxima_match_the_reference),
        seeded_test(averages_match_the_reference),
        seeded_test(a_global_maximum_goes_to_the_first_of_equals),
        seeded_test(chains_match_the_reference),
        cmocka_unit_test(wide_layers_match_the_reference),
        cmocka_unit_test(ceil_mode_keeps_only_windows_that_start_in_the_input),
        cmocka_unit_test(an_average_counts_padding_but_nothing_beyond_it),
        cmocka_unit_test(nan_wins_and_minus_infinity_beats_padding),
        cmocka_unit_test(a_dilated_window_may_miss_the_input),
        cmocka_unit_test(the_longest_windows_and_strides_do_not_overflow),
        cmocka_unit_test(empty_tensors_give_empty_results),
        cmocka_unit_test(bad_options_and_shapes_are_refused),
        cmocka_unit_test(entries_past_the_last_axis_are_ignored),
    };
    return cmocka_run_group_tests(tests, NULL, model_close_devices);
}
