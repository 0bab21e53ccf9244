/* Layers that the CPU's own matrix products take, against the naive reference. */
#include <math.h>
#include <stdlib.h>

#include "host/cpu.h"
#include "support/check.h"
#include "support/conv_case.h"
#include "support/devices.h"
#include "support/random.h"

static void check(reference_conv conv, int threads, uint64_t budget)
{
    case_format formats[CASE_ARRAYS];
    for (int i = 0; i < CASE_ARRAYS; i++)
        formats[i] = (case_format){ .layout = TEST_CHANNELS_LAST };
    formats[CASE_BIAS].absent = test_one_in(3);
    ts_context *context = test_context_with((ts_context_options){ .threads = threads }, 1);
    test_set_budget(context, budget);
    conv_case c = conv_case_create(conv, formats);
    conv_case_check(&c, context);
    conv_case_destroy(&c);
    ts_context_destroy(context);
}

/* Two or three axes, the last two of `kernel` taps; transposed at times, and padded unevenly. */
static reference_conv random_layer(int64_t kernel, int64_t stride)
{
    bool solid = test_one_in(4);
    reference_conv conv = { .options = TS_CONV_OPTIONS_INIT };
    ts_conv_options *o = &conv.options;
    int64_t inputs = 16 * test_between(2, solid ? 3 : 5), outputs = 16 * test_between(2, 5);
    do {
        o->transposed = test_one_in(4);
        o->groups = 1;
        conv.input = (ts_shape){ solid ? 5 : 4, { test_between(1, solid ? 1 : 2), inputs } };
        conv.weight = (ts_shape){ conv.input.rank, { outputs, inputs } };
        if (o->transposed)
            conv.weight.size[0] = inputs, conv.weight.size[1] = outputs;
        for (int i = 0; i + 2 < conv.input.rank; i++) {
            bool deep = solid && i == 0;
            conv.input.size[2 + i] = deep ? test_between(2, 4) : test_between(4, solid ? 8 : 13);
            conv.weight.size[2 + i] = deep ? test_between(1, 3) : kernel;
            o->stride[i] = test_one_in(deep ? 2 : 5) ? 1 : stride;
            o->dilation[i] = stride > 1 && test_one_in(4) ? 2 : 1;
            o->padding_before[i] = test_one_in(2) ? kernel / 2 : test_between(0, 3);
            o->padding_after[i] = test_one_in(2) ? kernel / 2 : test_between(0, 3);
        }
    } while (!reference_conv_shape(&conv));
    return conv;
}

static void check_a_3x3_layer(void)
{
    check(random_layer(3, 1), (int)test_between(1, 3), 0);
}

static void check_a_strided_layer(void)
{
    int64_t kernel = test_between(1, 4);
    reference_conv conv = random_layer(kernel, test_between(2, 3));
    check(conv, (int)test_between(1, 3), 0);
}

/* The narrow side is the input or, if the layer is transposed, the output. */
static void check_a_narrow_layer(void)
{
    reference_conv conv;
    do {
        int64_t kernel = test_between(2, 7);
        conv = random_layer(kernel, test_between(1, 3));
        conv.weight.size[0] = test_between(8, 11);
        conv.weight.size[1] = test_between(1, 4);
        conv.input.size[1] = conv.weight.size[!conv.options.transposed];
        conv.input.size[conv.input.rank - 1] += test_one_in(4) && conv.input.rank == 4 ? 200 : 0;
    } while (!reference_conv_shape(&conv));
    check(conv, (int)test_between(1, 3), test_one_in(3) ? 256 << 10 : 0);
}

static void with_each_vector_width(int count, void (*check_one)(void))
{
    for (int isa = (int)ts_cpu_isa(); isa >= TS_ISA_PORTABLE; isa--) {
        ts_cpu_limit_isa((ts_isa)isa);
        test_for_seeds(count, check_one);
    }
    ts_cpu_limit_isa(TS_ISAS);
}

static void layers_of_3x3_are_exact_on_small_integers(void **state)
{
    (void)state;
    if (!test_in_place())
        skip();
    with_each_vector_width(12, check_a_3x3_layer);
}

static void strided_layers_are_exact_on_small_integers(void **state)
{
    (void)state;
    if (!test_in_place())
        skip();
    with_each_vector_width(12, check_a_strided_layer);
}

static void narrow_layers_are_exact_on_small_integers(void **state)
{
    (void)state;
    if (!test_in_place())
        skip();
    with_each_vector_width(24, check_a_narrow_layer);
}

/* The filter is packed in several rounds, and each sum is taken in two parts. */
static void a_very_wide_strided_layer_is_exact(void **state)
{
    (void)state;
    if (!test_in_place())
        skip();
    test_seed(1);
    check(conv_plain((ts_shape){ 4, { 1, 528, 7, 6 } }, (ts_shape){ 4, { 528, 528, 2, 1 } }, 2, 1),
          2, 0);
}

/* The spread filter is taken in two rounds, and its gradient in several slices of each side. */
static void a_very_wide_3x3_layer_is_exact(void **state)
{
    (void)state;
    if (!test_in_place())
        skip();
    test_seed(1);
    check(conv_plain((ts_shape){ 4, { 1, 272, 9, 9 } }, (ts_shape){ 4, { 272, 272, 3, 3 } }, 1, 1),
          2, 0);
}

static void a_3x3_layer_is_exact_in_tiles(void **state)
{
    (void)state;
    if (test_on_cuda())
        skip();
    test_seed(1);
    check(conv_plain((ts_shape){ 4, { 1, 32, 61, 67 } }, (ts_shape){ 4, { 32, 32, 3, 3 } }, 1, 1),
          2, 700 << 10);
}

static void a_nan_reaches_only_the_outputs_that_see_it(void **state)
{
    (void)state;
    if (!test_in_place())
        skip();
    enum {
        SIDE = 12,
        CHANNELS = 32,
        ROW = 4,
        COLUMN = 7
    };
    conv_case c = conv_case_create(conv_plain((ts_shape){ 4, { 1, CHANNELS, SIDE, SIDE } },
                                              (ts_shape){ 4, { CHANNELS, CHANNELS, 3, 3 } }, 1, 1),
                                   NULL);
    ((float *)c.arrays[CASE_INPUT].tensor.data)[ROW * SIDE + COLUMN] = NAN;
    ts_context *context = test_context(1, 0);

    assert_ok(conv_case_forward(&c, context));

    const float *output = c.arrays[CASE_OUTPUT].tensor.data;
    for (int i = 0; i < CHANNELS * SIDE * SIDE; i++) {
        bool sees = abs(i / SIDE % SIDE - ROW) <= 1 && abs(i % SIDE - COLUMN) <= 1;
        assert_true(sees ? isnan(output[i]) : output[i] == c.arrays[CASE_OUTPUT].values[i]);
    }
    conv_case_destroy(&c);
    ts_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        seeded_test(layers_of_3x3_are_exact_on_small_integers),
        seeded_test(strided_layers_are_exact_on_small_integers),
        seeded_test(narrow_layers_are_exact_on_small_integers),
        cmocka_unit_test(a_very_wide_strided_layer_is_exact),
        cmocka_unit_test(a_very_wide_3x3_layer_is_exact),
        cmocka_unit_test(a_3x3_layer_is_exact_in_tiles),
        cmocka_unit_test(a_nan_reaches_only_the_outputs_that_see_it),
    };
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
