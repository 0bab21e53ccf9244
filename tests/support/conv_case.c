#include "support/conv_case.h"

#include "support/check.h"
#include "support/devices.h"
#include "support/random.h"

static const char *const names[CASE_ARRAYS] = {
    "input",          "weight",          "bias",          "output_gradient", "output",
    "input_gradient", "weight_gradient", "bias_gradient",
};

reference_conv conv_plain(ts_shape input, ts_shape weight, int64_t stride, int64_t padding)
{
    reference_conv conv = { TS_CONV_OPTIONS_INIT, input, weight, { 0 } };
    conv.options.groups = weight.size[1] ? input.size[1] / weight.size[1] : 1;
    for (int i = 0; i < TS_MAX_SPATIAL_AXES; i++) {
        conv.options.stride[i] = stride;
        conv.options.dilation[i] = 1;
        conv.options.padding_before[i] = conv.options.padding_after[i] = padding;
    }
    assert_true(reference_conv_shape(&conv));
    return conv;
}

static int64_t random_channels(void)
{
    return test_one_in(6) ? test_between(7, 36) : test_between(1, 6);
}

ts_shape conv_random_input(void)
{
    static const int64_t longest[] = { 0, 0, 0, 90, 20, 8 };
    ts_shape input = { test_between(3, 5), { test_between(1, 3), random_channels() } };
    for (int axis = 2; axis < input.rank; axis++)
        input.size[axis] = test_between(1, longest[input.rank]);
    return input;
}

static void choose_axis(reference_conv *conv, int i)
{
    ts_conv_options *o = &conv->options;
    conv->weight.size[2 + i] = test_between(1, conv->input.rank == 5 ? 3 : 5);
    o->stride[i] = test_one_in(2) ? 1 : test_between(1, o->transposed ? 3 : 4);
    o->dilation[i] = test_one_in(3) ? test_between(1, 3) : 1;
    o->padding_before[i] = test_between(0, test_one_in(8) ? 7 : 2);
    o->padding_after[i] = test_one_in(2) ? o->padding_before[i] : test_between(0, 3);
    o->output_padding[i] = o->transposed && test_one_in(2) ? test_between(0, 3) : 0;
}

reference_conv conv_random_for(ts_shape input)
{
    reference_conv conv = { TS_CONV_OPTIONS_INIT, input, input, { 0 } };
    ts_conv_options *o = &conv.options;
    do {
        o->transposed = test_one_in(3);
        o->groups = test_one_in(2) ? 1 : test_one_in(2) ? input.size[1] : test_between(2, 4);
        if (input.size[1] % o->groups)
            o->groups = 1;
        int64_t outputs =
            o->groups > 1 ? test_between(1, test_one_in(2) ? 1 : 4) : random_channels();
        conv.weight.size[0] = o->transposed ? input.size[1] : outputs * o->groups;
        conv.weight.size[1] = o->transposed ? outputs : input.size[1] / o->groups;
        for (int i = 0; i + 2 < input.rank; i++)
            choose_axis(&conv, i);
    } while (!reference_conv_shape(&conv) ||
             ts_shape_volume(&conv.output) > 4 * ts_shape_volume(&input) + 8000);
    return conv;
}

void conv_case_recompute(conv_case *c)
{
    test_array *a = c->arrays;
    for (int i = CASE_OUTPUT; i < CASE_ARRAYS; i++)
        memset(a[i].values, 0, (size_t)a[i].count * sizeof(double));
    reference_conv_forward(&c->conv, a[CASE_INPUT].values, a[CASE_WEIGHT].values,
                           c->formats[CASE_BIAS].absent ? NULL : a[CASE_BIAS].values,
                           a[CASE_OUTPUT].values);
    reference_conv_backward(&c->conv, a[CASE_INPUT].values, a[CASE_WEIGHT].values,
                            a[CASE_OUTPUT_GRADIENT].values, a[CASE_INPUT_GRADIENT].values,
                            a[CASE_WEIGHT_GRADIENT].values, a[CASE_BIAS_GRADIENT].values);
}

conv_case conv_case_create(reference_conv conv, const case_format *formats)
{
    conv_case c = { .conv = conv };
    if (formats)
        memcpy(c.formats, formats, sizeof c.formats);
    ts_shape bias = { 1, { conv.output.size[1] } };
    ts_shape shapes[CASE_ARRAYS] = { conv.input,  conv.weight, bias,        conv.output,
                                     conv.output, conv.input,  conv.weight, bias };
    for (int i = 0; i < CASE_ARRAYS; i++) {
        const case_format *format = &c.formats[i];
        c.arrays[i] = test_array_create(shapes[i], format->dtype, format->layout, format->on_gpu);
        c.arrays[i].tensor.byte_swapped = format->byte_swapped;
        if (i < CASE_OUTPUT)
            test_array_fill(&c.arrays[i], 2);
    }
    conv_case_recompute(&c);
    return c;
}

void conv_case_destroy(conv_case *c)
{
    for (int i = 0; i < CASE_ARRAYS; i++)
        test_array_destroy(&c->arrays[i]);
}

static const ts_tensor *tensor(const conv_case *c, int which)
{
    return c->formats[which].absent ? NULL : &c->arrays[which].tensor;
}

ts_status conv_case_forward(conv_case *c, ts_context *context)
{
    test_array_spoil(&c->arrays[CASE_OUTPUT]);
    return ts_conv_forward(context, &c->conv.options, tensor(c, CASE_INPUT), tensor(c, CASE_WEIGHT),
                           tensor(c, CASE_BIAS), tensor(c, CASE_OUTPUT));
}

ts_status conv_case_backward(conv_case *c, ts_context *context)
{
    for (int i = CASE_INPUT_GRADIENT; i < CASE_ARRAYS; i++)
        test_array_spoil(&c->arrays[i]);
    return ts_conv_backward(context, &c->conv.options, tensor(c, CASE_INPUT),
                            tensor(c, CASE_WEIGHT), tensor(c, CASE_OUTPUT_GRADIENT),
                            tensor(c, CASE_INPUT_GRADIENT), tensor(c, CASE_WEIGHT_GRADIENT),
                            tensor(c, CASE_BIAS_GRADIENT));
}

void conv_case_expect_inputs(conv_case *c)
{
    for (int i = 0; i < CASE_OUTPUT; i++)
        test_array_expect(&c->arrays[i], names[i], 0);
}

static void expect(conv_case *c, int first, int end)
{
    conv_case_expect_inputs(c);
    for (int i = first; i < end; i++)
        if (!c->formats[i].absent)
            test_array_expect(&c->arrays[i], names[i], 0);
}

void conv_case_expect_forward(conv_case *c)
{
    expect(c, CASE_OUTPUT, CASE_INPUT_GRADIENT);
}

void conv_case_expect_backward(conv_case *c)
{
    expect(c, CASE_INPUT_GRADIENT, CASE_ARRAYS);
}

void conv_case_check(conv_case *c, ts_context *context)
{
    assert_ok(conv_case_forward(c, context));
    conv_case_expect_forward(c);
    assert_ok(conv_case_backward(c, context));
    conv_case_expect_backward(c);
}
