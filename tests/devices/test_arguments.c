/* Bad input is refused with a message that names it, before anything is written. */
#include "support/check.h"
#include "support/conv_case.h"
#include "support/devices.h"
#include "support/random.h"
#include "tensor/tensor.h"

static conv_case subject;
static ts_context *context;

/* A call that is right until a test changes it. */
typedef struct call {
    ts_conv_options options;
    ts_tensor input, weight, bias, output;
} call;

static int set_up(void **state)
{
    (void)state;
    test_seed(1);
    subject = conv_case_create(
        conv_plain((ts_shape){ 4, { 2, 4, 10, 12 } }, (ts_shape){ 4, { 6, 4, 3, 3 } }, 1, 0), NULL);
    context = test_context(1, 0);
    assert_ok(conv_case_forward(&subject, context));
    return 0;
}

static int tear_down(void **state)
{
    conv_case_destroy(&subject);
    ts_context_destroy(context);
    return test_close_device(state);
}

static call right_call(void)
{
    const test_array *a = subject.arrays;
    return (call){ subject.conv.options, a[CASE_INPUT].tensor, a[CASE_WEIGHT].tensor,
                   a[CASE_BIAS].tensor, a[CASE_OUTPUT].tensor };
}

static void expect_refusal(const call *c, const char *message)
{
    assert_fails(ts_conv_forward(context, &c->options, &c->input, &c->weight, &c->bias, &c->output),
                 TS_ERR_ARGUMENT, message);
    conv_case_expect_forward(&subject);
    conv_case_check(&subject, context);
}

#define refuses(change, message)     \
    do {                             \
        call c = right_call();       \
        c.change;                    \
        expect_refusal(&c, message); \
    } while (0)

static void wrong_shapes_name_both_shapes(void **state)
{
    (void)state;
    refuses(weight.shape[1] = 3, "input 2x4x10x12 does not go with weight 6x3x3x3");
    refuses(weight.rank = 3, "input 2x4x10x12 and weight 6x4x3");
    refuses(bias.shape[0] = 5, "bias 5 does not go with weight 6x4x3x3");
    refuses(output.shape[3] = 9, "output is 2x6x8x9, but must be 2x6x8x10");
    refuses(input.shape[2] = 2, "the kernel spans 3 and the padded input only 2");
    refuses(weight.shape[3] = 0, "the kernel is empty on axis 3");
}

static void wrong_options_are_named_with_their_values(void **state)
{
    (void)state;
    refuses(options.stride[1] = -2, "stride[1] is -2");
    refuses(options.dilation[0] = INT64_MAX, "dilation[0] is 9223372036854775807");
    refuses(options.padding_after[0] = -1, "padding_after[0] is -1");
    refuses(options.output_padding[0] = 1, "only a transposed");
    refuses(options.groups = 4, "groups is 4");
    refuses(options.groups = -1, "groups is -1");
    refuses(options.struct_size = 3, "options.struct_size is 3");
}

static void wrong_tensors_are_named(void **state)
{
    (void)state;
    refuses(input.data = NULL, "the data of input is NULL");
    refuses(weight.data = (char *)subject.arrays[CASE_WEIGHT].tensor.data + 1, "align float32");
    refuses(input.dtype = 99, "input has dtype 99");
    refuses(input.rank = 9, "input has rank 9");
    refuses(input.shape[0] = -1, "no size may be negative");
    refuses(input.shape[0] = INT64_MAX, "past the limit");
    refuses(input.strides[2] = INT64_MIN, "which no memory holds");
    refuses(input.memory = 7, "input has memory 7");
    refuses(output.dtype = TS_INT32, "output is int32");
    refuses(output.byte_swapped = 1, "byte-swapped");
    refuses(output.strides[1] = 0, "its elements may share memory");
    refuses(output.data = subject.arrays[CASE_INPUT].tensor.data, "input and output share memory");

    call c = right_call();
    assert_fails(ts_conv_forward(context, NULL, &c.input, NULL, NULL, &c.output), TS_ERR_ARGUMENT,
                 "weight is NULL");
    assert_fails(ts_conv_forward(NULL, NULL, &c.input, &c.weight, NULL, &c.output), TS_ERR_ARGUMENT,
                 "context is NULL");
}

static void a_tensor_that_is_not_where_it_claims_is_refused(void **state)
{
    (void)state;
    refuses(input.memory = TS_MEMORY_CUDA,
            test_on_cuda() ? "is not in the memory of cuda:0" : "which the context does not have");
    if (!test_on_cuda())
        return;
    test_array on_gpu =
        test_array_create(subject.conv.input, TS_FLOAT32, TEST_CHANNELS_FIRST, true);
    refuses(input.data = on_gpu.tensor.data, "is in the memory of cuda:0");
    test_array_destroy(&on_gpu);
}

static ts_tensor random_slice(float *array, bool *touched)
{
    static const int64_t strides[] = { 16, 4, 1 };
    ts_tensor slice = { .data = array, .rank = 3 };
    for (int axis = 0; axis < 3; axis++) {
        int64_t begin = test_between(0, 3);
        slice.shape[axis] = test_between(1, 4 - begin);
        slice.strides[axis] = strides[axis];
        slice.data = (float *)slice.data + begin * strides[axis];
    }
    for (int i = 0; i < 64; i++)
        if (i / 16 < slice.shape[0] && i / 4 % 4 < slice.shape[1] && i % 4 < slice.shape[2])
            touched[(float *)slice.data - array + i] = true;
    return slice;
}

static void check_two_slices(void)
{
    float array[64];
    bool touched[2][64] = { 0 };
    ts_tensor a = random_slice(array, touched[0]);
    ts_tensor b = random_slice(array, touched[1]);
    bool overlap = false;
    for (int i = 0; i < 64; i++)
        overlap |= touched[0][i] && touched[1][i];
    assert_int_equal(ts_tensors_may_overlap(&a, &b), overlap);
}

static void slices_of_one_array_are_told_apart(void **state)
{
    (void)state;
    test_for_seeds(3000, check_two_slices);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_shapes_name_both_shapes),
        cmocka_unit_test(wrong_options_are_named_with_their_values),
        cmocka_unit_test(wrong_tensors_are_named),
        cmocka_unit_test(a_tensor_that_is_not_where_it_claims_is_refused),
        seeded_test(slices_of_one_array_are_told_apart),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
