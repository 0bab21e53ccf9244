/* A graph's life: building and binding it, and what tapes promise between the two passes. */
#include "api/context.h"
#include "core/integer.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/model_network.h"
#include "support/model_norm.h"
#include "support/model_pointwise.h"
#include "support/model_reduce.h"
#include "support/random.h"

#define BUDGET (96 << 10)

/* Its middle is an output too, so that something has to be saved. */
static model two_blocks(uint64_t seed, int64_t height)
{
    test_seed(1);
    model m = { 0 };
    model_node *image = model_input(&m, (ts_shape){ 4, { 1, 4, height, 30 } });
    test_seed(2);
    model_node *x = model_residual_block(&m, image, 1);
    model_output(&m, x);
    model_output(&m, model_sum_all(&m, model_residual_block(&m, x, 2)));
    test_seed(seed);
    test_array_fill(&image->value, 1);
    assert_true(model_evaluate(&m) < 0x1p22);
    model_bind(&m);
    return m;
}

/* Binds one model's memory to another's graph, which has the same layers. */
static void lend(model *m, const model *owner)
{
    ts_graph *own = m->graph;
    m->graph = owner->graph;
    model_bind(m);
    m->graph = own;
}

static void expect_gradients(model *m)
{
    for (int n = 0; n < m->count; n++)
        if (!m->nodes[n]->reference && m->nodes[n]->wants_gradient)
            test_array_expect(&m->nodes[n]->gradient, "gradient", 0);
}

static void two_forward_passes_of_other_shapes_wait_for_their_backward_passes(void **state)
{
    (void)state;
    model models[2] = { two_blocks(1, 33), two_blocks(2, 20) };
    ts_context *context = test_context(1, 4 * BUDGET);
    ts_tape *tapes[2];
    for (int i = 0; i < 2; i++) {
        lend(&models[i], &models[0]);
        assert_ok(ts_graph_forward(context, models[0].graph, NULL, &tapes[i]));
        assert_true(test_report(context).saved_bytes > 0);
    }
    assert_ok(ts_context_trim(context, TS_TRIM_ALL));

    for (int i = 0; i < 2; i++) {
        lend(&models[i], &models[0]); /* which spoils the outputs, as an edit in place would */
        assert_ok(ts_graph_backward(context, models[0].graph, tapes[i]));
        assert_int_equal(test_report(context).recomputed_stages, 0);
        assert_in_range(test_report(context).peak_device_bytes, 1, 4 * BUDGET);
        expect_gradients(&models[i]);
        ts_tape_destroy(tapes[i]);
    }
    ts_context_destroy(context);
    model_destroy(&models[0]);
    model_destroy(&models[1]);
}

static void a_second_backward_pass_computes_again_what_the_first_used_up(void **state)
{
    (void)state;
    model m = two_blocks(1, 33);
    ts_context *context = test_context(test_most_devices(), BUDGET);
    ts_tape *tape;
    assert_ok(ts_graph_forward(context, m.graph, NULL, &tape));
    for (int pass = 0; pass < 2; pass++) {
        model_bind(&m);
        assert_ok(ts_graph_backward(context, m.graph, tape));
        expect_gradients(&m);
        assert_int_equal(test_report(context).recomputed_stages > 0, pass);
    }
    ts_context_destroy(context);
    model_destroy(&m);
    ts_tape_destroy(tape); /* last of all */
}

static void gradients_may_be_bound_after_the_forward_pass(void **state)
{
    (void)state;
    model m = two_blocks(1, 33);
    ts_context *context = test_context(1, BUDGET);
    for (int n = 0; n < m.count; n++)
        m.nodes[n]->wants_gradient = n == m.count - 6;
    model_bind(&m);
    ts_tape *tape;
    assert_ok(ts_graph_forward(context, m.graph, NULL, &tape));

    for (int n = 0; n < m.count; n++)
        m.nodes[n]->wants_gradient = true;
    model_bind(&m);
    assert_ok(ts_graph_backward(context, m.graph, tape));

    expect_gradients(&m);
    ts_tape_destroy(tape);
    ts_context_destroy(context);
    model_destroy(&m);
}

/* Some outputs lose their gradients, or their memory too, and so do some inputs. */
static void drop_gradients(model *m)
{
    int left = 0;
    for (int n = 0; n < m->count; n++)
        left += m->nodes[n]->is_output;
    for (int n = 0; n < m->count; n++) {
        model_node *node = m->nodes[n];
        if (node->is_output ? left == 1 || test_one_in(2) : node->reference || !test_one_in(3))
            continue;
        left -= node->is_output;
        bool keeps_tensor = !node->is_output || test_one_in(2);
        node->is_output = node->wants_gradient = false;
        assert_ok(
            ts_graph_bind(m->graph, node->id, keeps_tensor ? &node->value.tensor : NULL, NULL));
    }
}

static void check_fewer_gradients(void)
{
    model m = model_random_format(TS_FLOAT32);
    model_random_network(&m, true);
    for (int n = 0; n < m.count; n++)
        if (m.nodes[n]->reference && test_one_in(5))
            model_output(&m, m.nodes[n]);
    if (model_evaluate(&m) < 0x1p20) {
        ts_context *context = model_random_context();
        model_run_in_a_random_budget(&m, context);
        model_bind(&m);
        ts_tape *tape;
        assert_ok(ts_graph_forward(context, m.graph, NULL, &tape));

        drop_gradients(&m);
        /* The budget may be the very smallest, and other gradients mean other smallest tiles. */
        ts_status status = ts_graph_backward(context, m.graph, tape);
        if (status == TS_ERR_MEMORY) {
            test_set_budget(context, test_budget_named());
            status = ts_graph_backward(context, m.graph, tape);
        }
        assert_ok(status);

        model_evaluate(&m);
        expect_gradients(&m);
        ts_tape_destroy(tape);
    }
    model_destroy(&m);
}

static void a_backward_pass_may_have_fewer_gradients_than_its_forward_pass(void **state)
{
    (void)state;
    test_for_seeds(test_on_cuda() ? 10 : 40, check_fewer_gradients);
}

static void a_tape_remembers_its_inputs_while_the_graph_has_others(void **state)
{
    (void)state;
    model models[3] = { two_blocks(1, 33), two_blocks(2, 20), two_blocks(3, 7) };
    ts_graph *graph = models[0].graph;
    ts_context *context = test_context(1, 4 * BUDGET);
    ts_tape *tapes[2];
    for (int i = 0; i < 2; i++) {
        lend(&models[i], &models[0]);
        assert_ok(ts_graph_forward(context, graph, NULL, &tapes[i]));
    }
    lend(&models[2], &models[0]);
    assert_ok(ts_graph_forward(context, graph, NULL, NULL));

    for (int i = 1; i >= 0; i--) {
        for (int n = 0; n < models[i].count; n++) {
            const model_node *node = models[i].nodes[n];
            const ts_tensor *other = i ? &models[2].nodes[n]->value.tensor : NULL;
            if (node->is_output || !node->reference)
                assert_ok(
                    ts_graph_bind(graph, node->id, other,
                                  node->is_output ? &node->given.tensor : &node->gradient.tensor));
        }
        assert_ok(ts_graph_backward(context, graph, tapes[i]));
        assert_int_equal(test_report(context).recomputed_stages, 0);
        expect_gradients(&models[i]);
        ts_tape_destroy(tapes[i]);
    }
    ts_context_destroy(context);
    for (int i = 0; i < 3; i++)
        model_destroy(&models[i]);
}

static void a_backward_pass_makes_do_with_less_memory_than_its_forward_pass_had(void **state)
{
    (void)state;
    model m = two_blocks(1, 60);
    ts_context *context = test_context(1, 4 * TS_MIB);
    ts_tape *tape;
    assert_ok(ts_graph_forward(context, m.graph, NULL, &tape));

    test_set_budget(context, 40 << 10);
    assert_ok(ts_graph_backward(context, m.graph, tape));

    model_expect(&m, 0);
    assert_in_range(test_report(context).peak_device_bytes, 1, 40 << 10);
    ts_tape_destroy(tape);
    ts_context_destroy(context);
    model_destroy(&m);
}

static void forward_passes_whose_tapes_are_dropped_keep_memory_flat(void **state)
{
    (void)state;
    model m = two_blocks(1, 8);
    ts_context *context = test_context(1, BUDGET);
    ts_report early = TS_REPORT_INIT;
    int64_t allocations = 0;
    for (int step = 0; step < 100; step++) {
        ts_tape *tape;
        assert_ok(ts_graph_forward(context, m.graph, NULL, &tape));
        ts_tape_destroy(tape);
        early = step == 2 ? test_report(context) : early;
        allocations = step == 2 ? ts_alloc_live() : allocations;
    }
    assert_true(early.saved_bytes > 0);
    assert_int_equal(test_report(context).peak_host_bytes, early.peak_host_bytes);
    assert_int_equal(test_report(context).peak_device_bytes, early.peak_device_bytes);
    assert_int_equal(ts_alloc_live(), allocations);
    assert_ok(ts_context_trim(context, TS_TRIM_ALL));
    assert_int_equal(ts_context_host_bytes(context), 0);
    ts_context_destroy(context);
    model_destroy(&m);
}

static void a_waiting_tape_holds_no_more_than_it_needs_and_errors_name_it(void **state)
{
    (void)state;
    if (test_most_devices() == 1) /* one device would keep the small tensors to itself */
        skip();
    model large = two_blocks(1, 200);
    model small = two_blocks(1, 8);
    ts_context *context = test_context(2, BUDGET);
    assert_ok(model_run(&large, context, NULL));
    int64_t large_shelf = context->store.host.bytes;
    ts_tape *tapes[2];
    assert_ok(ts_graph_forward(context, small.graph, NULL, &tapes[0]));

    uint64_t *budget = &context->settings.options.host_budget.bytes;
    *budget = (uint64_t)large_shelf / 8;
    assert_fails(ts_graph_forward(context, large.graph, NULL, &tapes[1]), TS_ERR_MEMORY,
                 "ts_tape_destroy()");
    assert_in_range(ts_tapes_host_bytes(context, NULL), 1, large_shelf / 10);

    *budget = test_budget_named();
    assert_ok(model_run(&large, context, NULL));
    assert_ok(ts_graph_backward(context, small.graph, tapes[0]));
    model_expect(&small, 0);
    ts_tape_destroy(tapes[0]);
    ts_context_destroy(context);
    model_destroy(&large);
    model_destroy(&small);
}

static void a_plan_needs_no_data_and_foretells_the_run(void **state)
{
    (void)state;
    model m = two_blocks(1, 33);
    ts_context *context = test_context(1, BUDGET);
    ts_tensor shape_only = m.nodes[0]->value.tensor;
    shape_only.data = NULL;
    assert_ok(ts_graph_bind(m.graph, m.nodes[0]->id, &shape_only, &shape_only));

    assert_ok(ts_graph_plan(context, m.graph, NULL));

    ts_report planned = test_report(context);
    assert_fails(ts_graph_forward(context, m.graph, NULL, NULL), TS_ERR_ARGUMENT, "NULL");
    ts_report ran;
    assert_ok(model_run(&m, context, &ran));
    assert_int_equal(planned.stages, ran.stages);
    assert_int_equal(planned.tiles, ran.tiles);
    assert_int_equal(planned.saved_bytes, ran.saved_bytes);
    assert_int_equal(planned.peak_device_bytes, ran.peak_device_bytes);
    ts_context_destroy(context);
    model_destroy(&m);
}

static int cancel_halfway(void *user, uint64_t done, uint64_t total)
{
    return *(const bool *)user && 2 * done >= total;
}

static void a_cancelled_pass_leaves_the_statistics_and_the_tape_usable(void **state)
{
    (void)state;
    test_seed(1);
    model m = { .options.training = true };
    model_node *x = model_input(&m, (ts_shape){ 4, { 2, 3, 40, 30 } });
    x = model_batch_norm_layer(&m, model_sparse_conv(&m, x, 4, 3, 1), false);
    model_output(&m, model_silu(&m, model_sparse_conv(&m, x, 4, 3, 1)));
    m.floor = 1e-6 * model_evaluate(&m);
    model_bind(&m);
    bool cancel = true;
    ts_context *context = test_context_with((ts_context_options){ .device_budget.bytes = 48 << 10,
                                                                  .progress = cancel_halfway,
                                                                  .user = &cancel },
                                            1);
    ts_pass_options options = model_options(&m);
    ts_tape *tape;

    assert_int_equal(ts_graph_forward(context, m.graph, &options, &tape), TS_ERR_CANCELLED);
    assert_null(tape);
    cancel = false;
    assert_ok(ts_graph_forward(context, m.graph, &options, &tape));
    cancel = true;
    assert_int_equal(ts_graph_backward(context, m.graph, tape), TS_ERR_CANCELLED);
    cancel = false;
    assert_ok(ts_graph_backward(context, m.graph, tape));

    model_expect(&m, 1e-4); /* with the running statistics updated once */
    ts_tape_destroy(tape);
    ts_context_destroy(context);
    model_destroy(&m);
}

static ts_status step(model *m, ts_context *context)
{
    ts_tape *tape;
    TS_TRY(ts_graph_forward(context, m->graph, NULL, &tape));
    ts_status status = ts_graph_backward(context, m->graph, tape);
    ts_tape_destroy(tape);
    return status;
}

static void any_host_allocation_of_a_step_may_fail(void **state)
{
    (void)state;
    model m = two_blocks(1, 3);
    ts_context *context = test_context(1, BUDGET);
    assert_ok(step(&m, context));
    int failures = 0;
    /* The stand-ins take long to make their plans again, so there a share is tried. */
    for (int64_t nth = 1;; nth += test_on_cuda() ? 61 : 1) {
        assert_ok(ts_context_trim(context, TS_TRIM_ALL));
        model_bind(&m);
        assert_int_equal(ts_graph_name(m.graph, 1, "lowered again"), 1);
        ts_alloc_fail_at(nth);
        ts_status status = step(&m, context);
        bool reached = ts_alloc_fail_at(0) == 0;
        failures += status != TS_OK;
        if (status == TS_OK)
            model_expect(&m, 0);
        else
            assert_fails(status, TS_ERR_MEMORY, "cannot allocate");
        if (!reached)
            break;
    }
    assert_true(failures > 3);
    ts_context_destroy(context);
    model_destroy(&m);
}

static void a_gpu_that_runs_out_in_either_pass_still_gives_the_gradients(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    model m = two_blocks(1, 24);
    ts_context *context = test_context(1, 4 * BUDGET);
    for (standin_call call = STANDIN_ALLOCATION; call < STANDIN_CALLS; call++)
        for (int64_t nth = 1; nth < (call == STANDIN_ALLOCATION ? 4 : 40); nth += 1 + nth / 3) {
            if (call == STANDIN_ALLOCATION)
                assert_ok(ts_context_trim(context, TS_TRIM_ALL));
            test_standins()->fail_nth(call, nth, STANDIN_OUT_OF_MEMORY);
            assert_ok(model_run(&m, context, NULL));
            test_standins()->restore();
            model_expect(&m, 0);
        }
    ts_context_destroy(context);
    model_destroy(&m);
}

static void a_failure_while_building_is_carried_to_the_binding(void **state)
{
    (void)state;
    ts_graph *graph;
    assert_ok(ts_graph_create(&graph));
    ts_value x = ts_graph_input(graph, "image");

    ts_value failed = ts_graph_relu(graph, ts_graph_conv(graph, x, 77, TS_VALUE_NONE, NULL));

    assert_int_equal(failed, TS_VALUE_FAILED);
    assert_int_equal(ts_graph_create(NULL), TS_ERR_ARGUMENT); /* another message in between */
    assert_fails(ts_graph_bind(graph, failed, NULL, NULL), TS_ERR_ARGUMENT,
                 "conv: operand 2 is 77");
    assert_int_equal(ts_graph_relu(graph, x), x + 1);
    assert_int_equal(ts_graph_relu(graph, TS_VALUE_NONE), TS_VALUE_FAILED);
    assert_int_equal(ts_graph_relu(NULL, x), TS_VALUE_FAILED);
    assert_int_equal(ts_graph_parameter(graph, "w", NULL, NULL), TS_VALUE_FAILED);
    assert_int_equal(ts_graph_input(graph, "a name that goes on for longer than forty-seven bytes"),
                     TS_VALUE_FAILED);
    assert_contains(ts_error_message(), "at most 47 bytes");
    while (x > 0 && x < TS_MAX_GRAPH_VALUES)
        x = ts_graph_relu(graph, x);
    assert_int_equal(ts_graph_relu(graph, x), TS_VALUE_FAILED);
    assert_contains(ts_error_message(), "at most 16384 values");
    ts_graph_destroy(graph);
}

static void a_pass_names_what_is_wrong_with_its_bindings(void **state)
{
    (void)state;
    model m = two_blocks(1, 8);
    model other = two_blocks(1, 9);
    ts_context *context = test_context(1, 0);
    ts_graph *g = m.graph;
    model_node *image = m.nodes[0];
    ts_graph_name(g, image->id, "image");
    ts_tape *tape;

    assert_ok(ts_graph_bind(g, image->id, NULL, NULL));
    assert_fails(ts_graph_forward(context, g, NULL, &tape), TS_ERR_ARGUMENT,
                 "input \"image\" has no tensor");
    assert_ok(ts_graph_bind(g, image->id, &other.nodes[0]->value.tensor, NULL));
    assert_fails(ts_graph_forward(context, g, NULL, &tape), TS_ERR_ARGUMENT,
                 "is 1x4x8x30, but must be 1x4x9x30");
    assert_ok(ts_graph_bind(g, image->id, &m.nodes[2]->value.tensor, NULL));
    assert_fails(ts_graph_plan(context, g, NULL), TS_ERR_ARGUMENT, "conv (value 4): input 4 ");
    assert_ok(ts_graph_bind(g, image->id, &image->value.tensor, &image->value.tensor));
    ts_pass_options options = { .struct_size = sizeof options, .precision = TS_INT8 };
    assert_fails(ts_graph_forward(context, g, &options, &tape), TS_ERR_ARGUMENT, "precision is 4");

    assert_ok(ts_graph_forward(context, g, NULL, &tape));
    assert_fails(ts_graph_backward(context, g, tape), TS_ERR_ARGUMENT, "share memory");
    assert_fails(ts_graph_backward(context, g, NULL), TS_ERR_ARGUMENT, "tape is NULL");
    assert_fails(ts_graph_backward(context, other.graph, tape), TS_ERR_ARGUMENT, "another graph");
    assert_ok(ts_graph_bind(g, m.nodes[3]->id, NULL, &m.nodes[3]->gradient.tensor));
    assert_fails(ts_graph_backward(context, g, tape), TS_ERR_ARGUMENT,
                 "no tensor in the forward pass");
    assert_ok(ts_graph_bind(g, m.nodes[3]->id, NULL, NULL));

    model_bind(&m);
    assert_ok(ts_graph_backward(context, g, tape));
    assert_int_equal(test_report(context).recomputed_stages, 0);
    expect_gradients(&m);
    ts_tape_destroy(tape);
    ts_context_destroy(context);
    model_destroy(&m);
    model_destroy(&other);
}

static void a_layer_that_does_nothing_can_still_be_an_output(void **state)
{
    (void)state;
    test_seed(1);
    model m = { 0 };
    model_node *x = model_input(&m, (ts_shape){ 2, { 5, 7 } });
    model_node *y = model_relu(&m, x);
    model_output(&m, y);
    model_output(&m, model_dropout(&m, x, 0.5));
    model_output(&m, model_dropout(&m, y, 0.5));
    model_check(&m, 0);
    model_destroy(&m);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_forward_passes_of_other_shapes_wait_for_their_backward_passes),
        cmocka_unit_test(a_second_backward_pass_computes_again_what_the_first_used_up),
        cmocka_unit_test(gradients_may_be_bound_after_the_forward_pass),
        seeded_test(a_backward_pass_may_have_fewer_gradients_than_its_forward_pass),
        cmocka_unit_test(a_tape_remembers_its_inputs_while_the_graph_has_others),
        cmocka_unit_test(a_backward_pass_makes_do_with_less_memory_than_its_forward_pass_had),
        cmocka_unit_test(forward_passes_whose_tapes_are_dropped_keep_memory_flat),
        cmocka_unit_test(a_waiting_tape_holds_no_more_than_it_needs_and_errors_name_it),
        cmocka_unit_test(a_plan_needs_no_data_and_foretells_the_run),
        cmocka_unit_test(a_cancelled_pass_leaves_the_statistics_and_the_tape_usable),
        cmocka_unit_test(any_host_allocation_of_a_step_may_fail),
        cmocka_unit_test(a_gpu_that_runs_out_in_either_pass_still_gives_the_gradients),
        cmocka_unit_test(a_failure_while_building_is_carried_to_the_binding),
        cmocka_unit_test(a_pass_names_what_is_wrong_with_its_bindings),
        cmocka_unit_test(a_layer_that_does_nothing_can_still_be_an_output),
    };
    return cmocka_run_group_tests(tests, NULL, model_close_devices);
}
