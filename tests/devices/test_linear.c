/* The linear layer through the public API, against the naive reference. */
#include "support/check.h"
#include "support/devices.h"
#include "support/model_linear.h"
#include "support/random.h"

static int cases, tiled_cases;

static model_node *random_input(model *m)
{
    ts_shape shape = { .rank = test_between(1, 5) };
    for (int axis = 0; axis < shape.rank - 1; axis++)
        shape.size[axis] = test_between(1, shape.rank == 2 ? 60 : 16 / shape.rank);
    shape.size[shape.rank - 1] = test_between(1, test_one_in(3) ? 40 : 9);
    return model_input(m, shape);
}

static void check_layers(ts_dtype dtype, double tolerance)
{
    model m = model_random_format(dtype);
    model_node *x = random_input(&m);
    model_node *y = model_random_linear(&m, x, true);
    model_node *frozen = y->inputs[test_between(0, 2)];
    if (frozen && test_one_in(2))
        frozen->wants_gradient = false;
    if (test_one_in(3))
        y = model_random_linear(&m, y, true);
    model_output(&m, y);
    cases++;
    tiled_cases += model_check(&m, tolerance) > 8;
    model_destroy(&m);
}

static void check_float32(void)
{
    check_layers(TS_FLOAT32, 0);
}

static void random_layers_match_the_reference(void **state)
{
    (void)state;
    test_for_seeds(test_on_cuda() ? 40 : 120, check_float32);
    assert_true(cases < 40 || tiled_cases > cases / 4);
}

static void check_16_bits(void)
{
    check_layers(test_one_in(2) ? TS_FLOAT16 : TS_BFLOAT16, 0.02);
}

static void random_layers_match_in_16_bits(void **state)
{
    (void)state;
    test_for_seeds(15, check_16_bits);
}

static void a_weight_larger_than_the_budget_is_cut(void **state)
{
    (void)state;
    model m = { .dtype = TS_FLOAT32 };
    model_node *x = model_input(&m, (ts_shape){ 2, { 3, 64 } });
    model_node *weight = model_input(&m, (ts_shape){ 2, { 2000, 64 } });
    model_output(&m, model_linear(&m, x, weight, model_input(&m, (ts_shape){ 1, { 2000 } })));
    model_evaluate(&m);

    ts_context *context = test_context(1, 200 << 10);
    assert_ok(model_run(&m, context, NULL));
    model_expect(&m, 0);
    ts_context_destroy(context);
    model_destroy(&m);
}

static void empty_axes_give_empty_results_or_the_bias(void **state)
{
    (void)state;
    static const int64_t sizes[][3] = { { 0, 4, 5 }, { 3, 0, 5 }, { 3, 4, 0 } };
    for (int i = 0; i < 3; i++) {
        model m = { .dtype = TS_FLOAT32 };
        model_node *x = model_input(&m, (ts_shape){ 3, { 2, sizes[i][0], sizes[i][1] } });
        model_node *weight = model_input(&m, (ts_shape){ 2, { sizes[i][2], sizes[i][1] } });
        model_node *bias = model_input(&m, (ts_shape){ 1, { sizes[i][2] } });
        model_output(&m, model_linear(&m, x, weight, bias));
        model_check(&m, 0);
        model_destroy(&m);
    }
}

static void expect_refusal(ts_shape input, ts_shape weight, ts_shape bias, const char *message)
{
    model m = { .dtype = TS_FLOAT32 };
    ts_value x = model_input(&m, input)->id;
    ts_value y =
        ts_graph_linear(m.graph, x, model_input(&m, weight)->id, model_input(&m, bias)->id);
    model_bind(&m);
    int32_t rank;
    int64_t shape[TS_MAX_RANK];
    assert_fails(ts_graph_shape(m.graph, y, &rank, shape), TS_ERR_ARGUMENT, message);
    model_destroy(&m);
}

static void shapes_that_do_not_agree_are_refused(void **state)
{
    (void)state;
    ts_shape weight = { 2, { 5, 4 } };
    ts_shape bias = { 1, { 5 } };
    expect_refusal((ts_shape){ 3, { 2, 4, 3 } }, weight, bias,
                   "input 2x4x3 does not go with weight 5x4");
    expect_refusal((ts_shape){ 0 }, weight, bias, "input scalar");
    expect_refusal((ts_shape){ 1, { 4 } }, (ts_shape){ 3, { 5, 4, 1 } }, bias, "weight 5x4x1");
    expect_refusal((ts_shape){ 1, { 4 } }, weight, (ts_shape){ 1, { 4 } }, "bias 4 does not go");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        seeded_test(random_layers_match_the_reference),
        seeded_test(random_layers_match_in_16_bits),
        cmocka_unit_test(a_weight_larger_than_the_budget_is_cut),
        cmocka_unit_test(empty_axes_give_empty_results_or_the_bias),
        cmocka_unit_test(shapes_that_do_not_agree_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, model_close_devices);
}
