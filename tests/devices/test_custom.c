/* The caller's own operations. Every callback here also checks its thread, its stream, its seed and
 * its operands (support/model_custom.c), and reads only through the origins that it is given. */
#include <math.h>

#include "support/check.h"
#include "support/devices.h"
#include "support/model_custom.h"
#include "support/random.h"

#include "core/integer.h"
#include "ops/custom/custom.h"

/* A 3x3 stencil with zeros round the image, and taps of its own for each channel. */
static void stencil(custom_case *c, const custom_piece *in, const int64_t *at, double gradient,
                    double *value)
{
    for (int64_t tap = 0; tap < 9; tap++) {
        int64_t y = at[2] + tap / 3 - 1;
        int64_t x = at[3] + tap % 3 - 1;
        if (y < 0 || x < 0 || y >= c->shapes[0].size[2] || x >= c->shapes[0].size[3])
            continue;
        int64_t pixel = custom_place(c, &in[0], (int64_t[]){ at[0], at[1], y, x });
        int64_t weight = custom_place(c, &in[1], (int64_t[]){ at[1], tap });
        *value += in[0].values[pixel] * in[1].values[weight];
        in[0].gradient[pixel] += gradient * in[1].values[weight];
        in[1].gradient[weight] += gradient * in[0].values[pixel];
    }
}

static custom_case stencil_case(ts_shape shape)
{
    custom_case c = custom_case_of(stencil, shape);
    for (int axis = 0; axis < 4; axis++)
        c.rule.needs[0][axis] = (ts_axis_need){ axis, .before = axis >= 2, .after = axis >= 2 };
    c.rule.needs[1][0].output_axis = 1;
    c.rule.flops_per_element = 18;
    c.parameters = 1 << 1;
    return c;
}

static model_node *add_stencil(model *m, custom_case *c, model_node *x)
{
    model_node *taps = model_input(m, (ts_shape){ 2, { x->value.shape.size[1], 9 } });
    return model_custom(m, c, (model_node *[]){ x, taps }, 2);
}

static model_node *add_conv(model *m, model_node *x, int64_t kernel)
{
    int64_t channels = x->value.shape.size[1];
    reference_conv conv = { TS_CONV_OPTIONS_INIT, x->value.shape,
                            .weight = { 4, { channels, channels, kernel, kernel } } };
    conv.options.groups = 1;
    for (int axis = 0; axis < 2; axis++) {
        conv.options.stride[axis] = conv.options.dilation[axis] = 1;
        conv.options.padding_before[axis] = conv.options.padding_after[axis] = kernel / 2;
    }
    assert_true(reference_conv_shape(&conv));
    return model_conv_layer(m, conv, x);
}

static void finish(model *m)
{
    model_destroy(m);
    custom_release_uploads();
}

static void check_a_stencil_between_convolutions(void)
{
    ts_dtype dtype = test_one_in(3) ? (ts_dtype)test_between(1, TS_BFLOAT16) : TS_FLOAT32;
    ts_shape shape = {
        4, { test_between(1, 2), test_between(1, 4), test_between(1, 20), test_between(1, 20) }
    };
    model m = model_random_format(dtype);
    m.options.seed = (uint64_t)test_between(0, 1000);
    custom_case c = stencil_case(shape);
    model_node *x = add_stencil(&m, &c, add_conv(&m, model_input(&m, shape), 3));
    model_output(&m, add_conv(&m, x, 2 * test_between(0, 1) + 1));
    model_check(&m, dtype == TS_FLOAT32 ? 0 : 0.03);
    assert_int_equal(c.gradients, 3);
    finish(&m);
}

static void a_stencil_with_a_parameter_matches_between_built_in_layers(void **state)
{
    (void)state;
    test_for_seeds(12, check_a_stencil_between_convolutions);
}

/* What custom.h says that one output element needs. */
static ts_box window_of(const custom_case *c, int input, const int64_t *at)
{
    ts_box box = ts_box_whole(&c->shapes[input]);
    for (int axis = 0; axis < box.rank; axis++) {
        ts_axis_need need = c->rule.needs[input][axis];
        if (need.output_axis < 0)
            continue;
        int64_t centre = at[need.output_axis] * (need.stride ? need.stride : 1);
        int64_t begin = ts_max(centre - need.before, 0);
        box.span[axis] =
            (ts_span){ begin, ts_max(begin, ts_min(centre + 1 + need.after, box.span[axis].end)) };
    }
    return box;
}

/* Uses all that the rule allows, with factors that follow the positions in the whole tensors. */
static void blend(custom_case *c, const custom_piece *in, const int64_t *at, double gradient,
                  double *value)
{
    int64_t mix = 0;
    for (int axis = 0; axis < c->rule.rank; axis++)
        mix = 3 * mix + at[axis];
    *value += (double)(mix % 7);
    for (int i = 0; i < c->count; i++) {
        ts_box window = window_of(c, i, at);
        int64_t from[TS_MAX_RANK] = { 0 };
        for (int axis = 0; axis < window.rank; axis++)
            from[axis] = window.span[axis].begin;
        for (int64_t n = ts_box_volume(&window); n > 0; n--, custom_next(&window, from)) {
            double factor = (double)((mix + from[0] + 2 * from[1] + 3 * from[2]) % 5 - 2);
            int64_t place = custom_place(c, &in[i], from);
            *value += factor * in[i].values[place];
            in[i].gradient[place] += factor * gradient;
        }
    }
}

static ts_shape random_shape(void)
{
    static const int64_t longest[] = { 0, 300, 24, 9, 6 };
    ts_shape shape = { .rank = test_one_in(20) ? 0 : test_between(1, 4) };
    for (int axis = 0; axis < shape.rank; axis++)
        shape.size[axis] = test_one_in(60) ? 0 : test_between(1, longest[shape.rank]);
    return shape;
}

/* Draws an input's needs, and a shape that is about as large as they reach. */
static ts_shape random_input(ts_custom_rule *rule, int input)
{
    ts_shape shape = { .rank = test_between(test_one_in(10) ? 0 : 1, 4) };
    int64_t turn = test_between(0, 3);
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.size[axis] = test_one_in(60) ? 0 : test_between(1, 3);
        if (axis >= rule->rank || test_one_in(5))
            continue;
        ts_axis_need need = { .output_axis = (axis + turn) % rule->rank };
        if (test_one_in(12) && rule->shape[0] < 10)
            need.output_axis = 0;
        if (test_one_in(2)) {
            need.stride = test_between(0, 2);
            need.before = test_between(-2, 2);
            need.after = test_between(0, 2) - need.before;
        }
        int64_t reach = rule->shape[need.output_axis] * ts_max(need.stride, 1);
        shape.size[axis] = ts_max(test_between(reach / 2, reach + 2), 0);
        rule->needs[input][axis] = need;
    }
    return shape;
}

static void check_a_random_rule(void)
{
    model m = model_random_format(TS_FLOAT32);
    custom_case c = custom_case_of(blend, random_shape());
    model_node *inputs[TS_MAX_CUSTOM_INPUTS];
    int count = (int)test_between(1, test_one_in(3) ? TS_MAX_CUSTOM_INPUTS : 2);
    unsigned wanted = 0;
    for (int i = 0; i < count; i++) {
        inputs[i] = model_input(&m, random_input(&c.rule, i));
        inputs[i]->wants_gradient = i == 0 || !test_one_in(4);
        wanted |= (unsigned)inputs[i]->wants_gradient << i;
        c.parameters |= (uint64_t)test_one_in(4) << i;
    }
    for (int axis = 0; axis < c.rule.rank; axis++)
        c.rule.uncut[axis] = test_one_in(5);
    c.rule.outside_bytes_per_element = test_one_in(2) ? 0 : 12.5;
    model_output(&m, model_custom(&m, &c, inputs, count));
    model_check(&m, 0);
    assert_int_equal(c.gradients & ~wanted, 0);
    finish(&m);
}

static void any_rule_gets_the_tiles_that_it_asks_for(void **state)
{
    (void)state;
    test_for_seeds(100, check_a_random_rule);
}

static const ts_shape image = { 4, { 1, 4, 48, 48 } };
#define IMAGE_BUDGET (24 << 10)

/* In bytes outside the arena. A device that works in place has no other reason to cut. */
#define FORCES_TILES 32

static model stencil_model(custom_case *c)
{
    model m = { .options = TS_PASS_OPTIONS_INIT };
    model_output(&m, add_stencil(&m, c, model_input(&m, image)));
    model_evaluate(&m);
    return m;
}

static void callbacks_run_on_the_calling_thread_among_three_devices(void **state)
{
    (void)state;
    int devices = test_most_devices();
    model m = { .options = TS_PASS_OPTIONS_INIT };
    custom_case c = stencil_case(image);
    c.rule.flops_per_element = 1e6; /* worth sharing out, were that allowed */
    c.rule.outside_bytes_per_element = FORCES_TILES;
    model_node *x = add_conv(&m, model_input(&m, image), 3);
    model_output(&m, add_conv(&m, add_stencil(&m, &c, x), 3));
    model_evaluate(&m);
    ts_context *context = test_context(devices, 2 * IMAGE_BUDGET);
    ts_report report;

    assert_ok(model_run(&m, context, &report));

    model_expect(&m, 0);
    assert_true(c.calls[0] > devices && c.calls[1] > devices);
    assert_int_equal(report.devices_used, devices);
    assert_int_equal(c.gpus, test_on_cuda());
    ts_context_destroy(context);
    finish(&m);
}

static void an_uncut_axis_stays_whole_under_a_later_layer(void **state)
{
    (void)state;
    ts_context *context = test_context(1, IMAGE_BUDGET);
    for (int axis = 1; axis < 4; axis++) {
        model m = { .options = TS_PASS_OPTIONS_INIT };
        ts_shape shape = { 4, { 1, 3, 18, 18 } };
        custom_case c = stencil_case(shape);
        c.rule.uncut[axis] = 1;
        c.rule.outside_bytes_per_element = 4 * FORCES_TILES;
        model_output(&m, add_conv(&m, add_stencil(&m, &c, model_input(&m, shape)), 3));
        model_evaluate(&m);
        assert_ok(model_run(&m, context, NULL));
        model_expect(&m, 0);
        assert_in_range(c.largest_tile, 1, ts_shape_volume(&shape) / 4);
        finish(&m);
    }
    ts_context_destroy(context);
}

static void no_gradient_passes_without_a_backward_callback(void **state)
{
    (void)state;
    model m = { .options = TS_PASS_OPTIONS_INIT };
    custom_case c = stencil_case(image);
    c.no_backward = true;
    model_node *x = model_input(&m, image);
    model_output(&m, add_conv(&m, add_stencil(&m, &c, x), 1));
    model_output(&m, add_conv(&m, x, 1));
    model_evaluate(&m);
    ts_context *context = test_context(1, 4 * IMAGE_BUDGET);
    assert_ok(model_run(&m, context, NULL));
    model_expect(&m, 0);
    ts_context_destroy(context);
    finish(&m);
}

static void a_failing_callback_is_named_and_leaves_the_context_usable(void **state)
{
    (void)state;
    static const char *const messages[] = { "the forward callback of \"blend\" returned 42",
                                            "the backward callback of \"blend\" returned 42" };
    custom_case c = stencil_case(image);
    model m = stencil_model(&c);
    ts_context *context = test_context(test_most_devices(), IMAGE_BUDGET);
    for (int round = 0; round < 4; round++) {
        int pass = round % 2;
        c.calls[pass] = 0;
        c.fails_at[pass] = round < 2 ? 1 : 4;

        assert_fails(model_run(&m, context, NULL), TS_ERR_CALLBACK, messages[pass]);

        assert_int_equal(c.calls[pass], c.fails_at[pass]);
        assert_ok(model_run(&m, context, NULL));
        model_expect(&m, 0);
    }
    ts_context_destroy(context);
    finish(&m);
}

static void memory_outside_the_arena_counts_against_the_budget(void **state)
{
    (void)state;
    enum {
        BUDGET = 1 << 20,
        FOR_EACH_ELEMENT = 1000
    };
    ts_context *context = test_context(1, BUDGET);
    custom_case c = stencil_case(image);
    c.rule.outside_bytes_per_element = FOR_EACH_ELEMENT;
    model m = stencil_model(&c);
    assert_ok(model_run(&m, context, NULL));
    model_expect(&m, 0);
    assert_in_range(c.largest_tile * FOR_EACH_ELEMENT, BUDGET / 8, BUDGET);
    finish(&m);

    c = stencil_case(image);
    c.rule.outside_bytes_per_element = 1e18;
    m = stencil_model(&c);
    assert_fails(model_run(&m, context, NULL), TS_ERR_MEMORY, "blend");
    assert_int_equal(c.calls[0], 0);
    finish(&m);
    ts_context_destroy(context);
}

/* The same callbacks and addresses, so that only the rule tells one plan from the other. */
static void a_cached_plan_is_not_taken_for_another_rule(void **state)
{
    (void)state;
    ts_context *context = test_context(1, 16 << 10);
    for (int round = 0; round < 4; round++) {
        model m = { .options = TS_PASS_OPTIONS_INIT };
        custom_case c = custom_case_of(blend, (ts_shape){ 1, { 1500 } });
        model_node *inputs[TS_MAX_CUSTOM_INPUTS];
        for (int i = 0; i < TS_MAX_CUSTOM_INPUTS; i++) {
            inputs[i] = model_input(&m, (ts_shape){ 1, { 1500 } });
            c.rule.needs[i][0] = (ts_axis_need){ 0, 1, round < 2 ? 1 : i, i == 5 ? round : 0 };
        }
        c.rule.outside_bytes_per_element = FORCES_TILES;
        assert_int_equal(ts_custom_rule_fits(&c.rule), round < 2);
        model_output(&m, model_custom(&m, &c, inputs, TS_MAX_CUSTOM_INPUTS));
        model_evaluate(&m);
        assert_ok(model_run(&m, context, NULL));
        model_expect(&m, 0);
        assert_true(c.calls[0] > 1);
        finish(&m);
    }
    ts_context_destroy(context);
}

/* One field of a good rule, and what it becomes. */
typedef struct flaw {
    size_t offset;
    union {
        int64_t whole;
        double real;
    } value;
    const char *named;
    int result;
} flaw;

#define AT(field) offsetof(ts_custom_rule, field)

static int flawed_rule(void *user, const ts_tensor *const *inputs, int32_t count,
                       ts_custom_rule *out)
{
    (void)count;
    const flaw *f = user;
    out->rank = 2;
    out->shape[0] = out->shape[1] = inputs[0]->shape[0];
    out->needs[0][1].output_axis = 1;
    memcpy((char *)out + f->offset, &f->value, sizeof f->value);
    return f->result;
}

static int refuse_tile(void *user, const ts_custom_tile *tile)
{
    (void)user, (void)tile;
    return 1;
}

static ts_status shape_with(flaw f, const char *name)
{
    ts_graph *graph;
    ts_tensor tensor = TS_TENSOR_INIT;
    assert_ok(ts_graph_create(&graph));
    assert_ok(
        ts_tensor_describe(NULL, TS_FLOAT32, 2, (int64_t[]){ 8, 8 }, TS_CHANNELS_FIRST, &tensor));
    ts_value x = ts_graph_parameter(graph, "x", &tensor, NULL);
    ts_custom_op op = { sizeof op, name, flawed_rule, refuse_tile, .user = &f };
    int32_t rank;
    int64_t shape[TS_MAX_RANK];
    ts_status status = ts_graph_shape(graph, ts_graph_custom(graph, &op, &x, 1), &rank, shape);
    ts_graph_destroy(graph);
    return status;
}

static void a_bad_rule_is_refused_by_its_field(void **state)
{
    (void)state;
    const flaw flaws[] = {
        { AT(struct_size), { 0 }, .named = "struct_size has changed" },
        { AT(rank), { 9 }, .named = "\"mine\", rank is 9" },
        { AT(rank), { -1 }, .named = "rank is -1" },
        { AT(shape[1]), { -1 }, .named = "shape[1] is -1" },
        { AT(shape[1]), { INT64_MAX }, .named = "shape[1] is 9223372036854775807" },
        { AT(shape[1]), { TS_MAX_ELEMENTS }, .named = "2^48 elements" },
        { AT(needs[0][1].output_axis), { 2 }, .named = "needs[0][1].output_axis is 2" },
        { AT(needs[0][0].output_axis), { -2 }, .named = "needs[0][0].output_axis is -2" },
        { AT(needs[0][1].stride), { -1 }, .named = "stride is -1" },
        { AT(needs[0][1].stride), { INT64_MAX / 4 }, .named = "needs[0][1].stride" },
        { AT(needs[0][1].before), { -1 }, .named = "before and after are -1 and 0" },
        { AT(needs[0][1].before), { INT64_MIN }, .named = "before and after" },
        { AT(needs[0][1].after), { INT64_MAX }, .named = "before and after" },
        { AT(flops_per_element), { .real = NAN }, .named = "flops_per_element is nan" },
        { AT(flops_per_element), { .real = -1 }, .named = "flops_per_element is -1" },
        { AT(outside_bytes_per_element), { .real = INFINITY }, .named = "element is inf" },
    };
    for (int i = 0; i < TS_COUNT(flaws); i++)
        assert_fails(shape_with(flaws[i], "mine"), TS_ERR_ARGUMENT, flaws[i].named);

    assert_ok(shape_with((flaw){ AT(needs[0][1].after), .value = { TS_MAX_ELEMENTS } }, "far"));
    assert_ok(shape_with((flaw){ AT(needs[3][7].output_axis), .value = { 99 } }, "no such input"));
    flaw failing = { AT(rank), { 2 }, .result = -7 };
    assert_fails(shape_with(failing, NULL), TS_ERR_CALLBACK, "of \"custom\" returned -7");
    assert_fails(shape_with(failing, "a name that is far longer than any that a graph will hold"),
                 TS_ERR_CALLBACK, "any that a graph\" returned");
}

static void a_bad_description_is_refused_by_its_argument(void **state)
{
    (void)state;
    ts_graph *graph;
    assert_ok(ts_graph_create(&graph));
    ts_value x[7] = { ts_graph_input(graph, "x") };
    const ts_custom_op good = { sizeof good, .rule = flawed_rule, .forward = refuse_tile };
    ts_custom_op ops[] = { good, good, good, good };
    ops[0].struct_size = 0;
    ops[1].rule = NULL;
    ops[2].forward = NULL;
    ops[3].parameters = 2;
    const struct {
        const ts_custom_op *op;
        const ts_value *inputs;
        int count;
        const char *named;
    } cases[] = {
        { NULL, x, 1, "op is NULL" },
        { &ops[0], x, 1, "op.struct_size is 0" },
        { &ops[1], x, 1, "op.rule is NULL" },
        { &ops[2], x, 1, "op.forward is NULL" },
        { &ops[3], x, 1, "parameters is 0x2" },
        { &good, NULL, 1, "inputs is NULL" },
        { &good, x, 0, "count is 0" },
        { &good, x, 7, "count is 7" },
        { &good, x, 2, "custom" },
    };
    for (int i = 0; i < TS_COUNT(cases); i++)
        assert_fails(ts_graph_custom(graph, cases[i].op, cases[i].inputs, cases[i].count),
                     TS_VALUE_FAILED, cases[i].named);
    assert_true(ts_graph_custom(graph, &good, x, 1) > 0);
    ts_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        seeded_test(a_stencil_with_a_parameter_matches_between_built_in_layers),
        seeded_test(any_rule_gets_the_tiles_that_it_asks_for),
        cmocka_unit_test(callbacks_run_on_the_calling_thread_among_three_devices),
        cmocka_unit_test(an_uncut_axis_stays_whole_under_a_later_layer),
        cmocka_unit_test(no_gradient_passes_without_a_backward_callback),
        cmocka_unit_test(a_failing_callback_is_named_and_leaves_the_context_usable),
        cmocka_unit_test(memory_outside_the_arena_counts_against_the_budget),
        cmocka_unit_test(a_cached_plan_is_not_taken_for_another_rule),
        cmocka_unit_test(a_bad_rule_is_refused_by_its_field),
        cmocka_unit_test(a_bad_description_is_refused_by_its_argument),
    };
    return cmocka_run_group_tests(tests, NULL, model_close_devices);
}
