#include "support/direct.h"

#include "support/check.h"

static ts_tensor describe(ts_shape shape, float *values)
{
    ts_tensor tensor = TS_TENSOR_INIT;
    assert_ok(ts_tensor_describe(values, TS_FLOAT32, (int32_t)shape.rank, shape.size,
                                 TS_CHANNELS_FIRST, &tensor));
    return tensor;
}

void test_bind_floats(ts_graph *graph, ts_value value, ts_shape shape, float *values,
                      float *gradient)
{
    ts_tensor tensors[] = { describe(shape, values), describe(shape, gradient) };
    assert_ok(ts_graph_bind(graph, value, &tensors[0], gradient ? &tensors[1] : NULL));
}

ts_value test_shaped_input(ts_graph *graph, ts_shape shape)
{
    ts_value input = ts_graph_input(graph, NULL);
    test_bind_floats(graph, input, shape, NULL, NULL);
    return input;
}

void test_run_both_passes(ts_context *context, ts_graph *graph, const ts_pass_options *options)
{
    ts_tape *tape;
    assert_ok(ts_graph_forward(context, graph, options, &tape));
    assert_ok(ts_graph_backward(context, graph, tape));
    ts_tape_destroy(tape);
}

void test_expect_no_layer(ts_value value, const char *message)
{
    assert_int_equal(value, TS_VALUE_FAILED);
    assert_contains(ts_error_message(), message);
}

void test_expect_no_shape(ts_graph *graph, ts_value value, const char *message)
{
    int32_t rank;
    int64_t shape[TS_MAX_RANK];
    assert_int_not_equal(value, TS_VALUE_FAILED);
    assert_fails(ts_graph_shape(graph, value, &rank, shape), TS_ERR_ARGUMENT, message);
}
