/* Sizes that 32-bit arithmetic gets wrong, and memory at the benchmark's sizes. */
#include "core/integer.h"
#include "support/check.h"
#include "support/conv_case.h"
#include "support/devices.h"
#include "support/usage.h"

static ts_tensor dense(ts_dtype dtype, const ts_shape *shape, ts_layout layout)
{
    ts_tensor tensor = TS_TENSOR_INIT;
    assert_ok(ts_tensor_describe(test_allocate(ts_shape_volume(shape), ts_dtype_size(dtype)), dtype,
                                 (int32_t)shape->rank, shape->size, layout, &tensor));
    return tensor;
}

enum {
    SIDE = 32800
};

/* The taps of a 3-wide window that fall inside the image. */
static int64_t taps_inside(int64_t position)
{
    return 3 - (position == 0) - (position == SIDE - 1);
}

static uint8_t pixel(int64_t channel, int64_t y, int64_t x)
{
    return y < 0 || y >= SIDE || x < 0 || x >= SIDE ? 0
                                                    : (uint8_t)(7 * channel + 3 * y + x + y / 251);
}

static void a_depthwise_convolution_of_over_two_billion_elements_is_right(void **state)
{
    (void)state;
    reference_conv conv =
        conv_plain((ts_shape){ 4, { 1, 2, SIDE, SIDE } }, (ts_shape){ 4, { 2, 1, 3, 3 } }, 1, 1);
    int64_t count = ts_shape_volume(&conv.output);
    assert_true(count > (int64_t)1 << 31);
    ts_tensor input = dense(TS_UINT8, &conv.input, TS_CHANNELS_FIRST);
    ts_tensor weight = dense(TS_UINT8, &conv.weight, TS_CHANNELS_FIRST);
    ts_tensor output = dense(TS_FLOAT32, &conv.output, TS_CHANNELS_FIRST);
    memset(input.data, 1, (size_t)count);
    memset(weight.data, 1, 18);
    ts_context *context = test_context(1, 0);

    /* All ones: corners 4, edges 6, and 9 inside. */
    assert_ok(ts_conv_forward(context, &conv.options, &input, &weight, NULL, &output));
    const float *result = output.data;
    int64_t wrong = 0;
    for (int64_t row = 0; row < count / SIDE; row++)
        for (int64_t x = 0; x < SIDE; x++)
            wrong += result[row * SIDE + x] != (float)(taps_inside(row % SIDE) * taps_inside(x));
    assert_int_equal(wrong, 0);

    /* Ones would hide a read from the wrong place, so then a pattern, through two taps. */
    for (int64_t row = 0; row < count / SIDE; row++)
        for (int64_t x = 0; x < SIDE; x++)
            ((uint8_t *)input.data)[row * SIDE + x] = pixel(row / SIDE, row % SIDE, x);
    memcpy(weight.data, (uint8_t[18]){ [0] = 1, [8] = 2, [9] = 1, [17] = 2 }, 18);
    assert_ok(ts_conv_forward(context, &conv.options, &input, &weight, NULL, &output));
    for (int64_t row = 0; row < count / SIDE; row++)
        for (int64_t x = 0, channel = row / SIDE, y = row % SIDE; x < SIDE; x++)
            wrong += result[row * SIDE + x] !=
                     (float)(pixel(channel, y - 1, x - 1) + 2 * pixel(channel, y + 1, x + 1));
    assert_int_equal(wrong, 0);

    ts_context_destroy(context);
    free(input.data);
    free(weight.data);
    free(output.data);
}

static void an_output_that_overflows_the_device_arrives_on_the_host(void **state)
{
    (void)state;
    conv_case c = conv_case_create(conv_plain((ts_shape){ 5, { 1, 1, 64, 64, 64 } },
                                              (ts_shape){ 5, { 100, 1, 3, 3, 3 } }, 1, 1),
                                   NULL);
    ts_context *context = test_context(1, 32 * TS_MIB);
    conv_case_check(&c, context);
    assert_in_range(test_report(context).peak_device_bytes, 1, 32 * TS_MIB);
    ts_context_destroy(context);
    conv_case_destroy(&c);
}

static void real_memory_follows_the_ledger_on_large_layers(void **state)
{
    (void)state;
    test_expect_real_memory((ts_shape){ 4, { 1, 3, 4096, 4096 } }, (ts_shape){ 4, { 64, 3, 7, 7 } },
                            2, 3, 76 * TS_MIB);
    test_expect_real_memory((ts_shape){ 4, { 1, 256, 512, 512 } },
                            (ts_shape){ 4, { 256, 256, 3, 3 } }, 1, 1, 32 * TS_MIB);
    test_expect_real_memory((ts_shape){ 4, { 128, 256, 150, 25 } },
                            (ts_shape){ 4, { 768, 256, 1, 1 } }, 1, 0, 117 * TS_MIB);
    test_expect_real_memory((ts_shape){ 5, { 1, 32, 160, 160, 160 } },
                            (ts_shape){ 5, { 32, 32, 3, 3, 3 } }, 1, 1, 62 * TS_MIB);
    test_expect_real_memory((ts_shape){ 4, { 1, 96, 1024, 1024 } },
                            (ts_shape){ 4, { 96, 1, 7, 7 } }, 1, 3, TS_MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_depthwise_convolution_of_over_two_billion_elements_is_right),
        cmocka_unit_test(an_output_that_overflows_the_device_arrives_on_the_host),
        cmocka_unit_test(real_memory_follows_the_ledger_on_large_layers),
    };
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
