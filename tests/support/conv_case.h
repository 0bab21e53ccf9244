/* A convolution on small integers, with its tensors and what the reference says they must hold. */
#ifndef TEST_SUPPORT_CONV_CASE_H
#define TEST_SUPPORT_CONV_CASE_H

#include "support/array.h"
#include "support/reference.h"

enum {
    CASE_INPUT,
    CASE_WEIGHT,
    CASE_BIAS,
    CASE_OUTPUT_GRADIENT,
    CASE_OUTPUT, /* the results start here */
    CASE_INPUT_GRADIENT,
    CASE_WEIGHT_GRADIENT,
    CASE_BIAS_GRADIENT,
    CASE_ARRAYS,
};

typedef struct case_format {
    ts_dtype dtype;
    test_layout layout;
    bool on_gpu, byte_swapped;
    bool absent; /* only for the bias and the three gradients */
} case_format;

typedef struct conv_case {
    reference_conv conv;
    case_format formats[CASE_ARRAYS];
    test_array arrays[CASE_ARRAYS];
} conv_case;

/* The same stride and padding on every axis. */
reference_conv conv_plain(ts_shape input, ts_shape weight, int64_t stride, int64_t padding);

/* Random options and a random weight shape that suit `input`. */
reference_conv conv_random_for(ts_shape input);
ts_shape conv_random_input(void);

/* NULL formats mean float32, channels first, on the host. */
conv_case conv_case_create(reference_conv conv, const case_format *formats);
void conv_case_destroy(conv_case *c);

/* Takes the reference's results again, after the values of the inputs have changed. */
void conv_case_recompute(conv_case *c);

/* These spoil the results first. */
ts_status conv_case_forward(conv_case *c, ts_context *context);
ts_status conv_case_backward(conv_case *c, ts_context *context);

void conv_case_expect_inputs(conv_case *c);

/* These also check the inputs. */
void conv_case_expect_forward(conv_case *c);
void conv_case_expect_backward(conv_case *c);

/* Runs both passes, and checks them. */
void conv_case_check(conv_case *c, ts_context *context);

#endif
