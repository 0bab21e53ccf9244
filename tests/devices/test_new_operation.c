/* All that a new operation takes: a rule, kernels and a layer. Nothing else knows of this one. */
#include "api/layer.h"
#include "ops/rules.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/model_probe.h"
#include "support/random.h"

/* The rule: along the last axis, y[i] = x[i] - x[i + 1]. */

static ts_status infer(ts_node *node)
{
    node->output = node->inputs[0];
    node->output.size[node->output.rank - 1]--;
    return TS_OK;
}

static ts_box needs(const ts_node *node, int input, const ts_box *output)
{
    (void)node, (void)input;
    ts_box box = *output;
    ts_span *last = &box.span[box.rank - 1];
    last->end += ts_span_size(*last) > 0;
    return box;
}

static double flops(const ts_tile *tile)
{
    return (double)ts_box_volume(&tile->output);
}

/* The kernels, for tiles that are [batch][position][channel]. */

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    (void)stream;
    ts_shape shape = ts_box_shape(&call->tile.output);
    int64_t channels = shape.size[1];
    int64_t row = shape.size[2] * channels;
    const float *x = call->inputs[0];
    const float *dy = call->output_gradient;
    float *y = call->output;
    float *dx = call->input_gradients[0];
    if (dx)
        memset(dx, 0, (size_t)ts_box_volume(&call->tile.inputs[0]) * sizeof *dx);
    for (int64_t i = 0; i < shape.size[0] * row; i++) {
        int64_t at = i + i / row * channels;
        if (dx) {
            dx[at] += dy[i];
            dx[at + channels] -= dy[i];
        } else {
            y[i] = x[at] - x[at + channels];
        }
    }
    return TS_OK;
}

static const ts_kernels cpu_kernels = { .run = run };

static const ts_op difference_op = {
    .name = "difference",
    .infer = infer,
    .needs = needs,
    .backward_reads = ts_reads_nothing,
    .flops = flops,
    .kernels = { [TS_DEVICE_CPU] = &cpu_kernels },
};

/* The layer. */

static ts_status lower(const ts_layer_call *call, int64_t *out)
{
    return ts_dag_apply(call->dag, &difference_op, NULL, 0, call->inputs, 1, out);
}

static ts_value graph_difference(ts_graph *graph, ts_value input)
{
    static const ts_layer_kind kind = { "difference", 0, lower };
    return ts_graph_add_layer(graph, &kind, TS_OK, &input, 1, NULL, 0);
}

/* The reference, on row-major values. */

static void forward(const model *m, model_node *y)
{
    (void)m;
    const double *x = y->inputs[0]->value.values;
    for (int64_t i = 0; i < y->value.count; i++) {
        int64_t at = i + i / y->value.shape.size[2];
        y->value.values[i] = x[at] - x[at + 1];
    }
}

static void backward(const model *m, model_node *y)
{
    (void)m;
    double *dx = y->inputs[0]->gradient.values;
    for (int64_t i = 0; i < y->value.count; i++) {
        int64_t at = i + i / y->value.shape.size[2];
        dx[at] += y->gradient.values[i];
        dx[at + 1] -= y->gradient.values[i];
    }
}

static model_node *model_difference(model *m, model_node *x)
{
    static const model_reference reference = { forward, backward };
    ts_shape shape = x->value.shape;
    shape.size[2]--;
    return model_add(m, graph_difference(m->graph, x->id), &reference, shape, &x, 1, NULL, 0);
}

static uint64_t second_difference(void)
{
    model m = model_random_format(TS_FLOAT32);
    ts_shape shape = { 3, { test_between(1, 3), test_between(1, 5), test_between(3, 900) } };
    return probe_check(&m, model_difference(&m, model_difference(&m, model_input(&m, shape))), 0);
}

static void it_is_tiled_and_shared_out_in_both_passes(void **state)
{
    (void)state;
    if (test_on_cuda())
        skip();
    probe_for_seeds(20, second_difference);
}

static void a_device_that_it_has_no_kernels_for_is_named(void **state)
{
    (void)state;
    if (!test_on_cuda())
        skip();
    test_seed(1);
    model m = { 0 };
    model_output(&m, model_difference(&m, model_input(&m, (ts_shape){ 3, { 1, 2, 9 } })));
    ts_context *context = test_context(1, 0);

    assert_fails(model_run(&m, context, NULL), TS_ERR_DEVICE,
                 "difference has no kernels for cuda:");

    ts_context_destroy(context);
    model_destroy(&m);
}

static void more_than_a_node_holds_is_refused(void **state)
{
    (void)state;
    const int64_t zeros[TS_PARAMETER_WORDS + 1] = { 0 };
    ts_dag dag = { 0 };
    int64_t value;
    assert_ok(ts_dag_input(&dag, &(ts_shape){ 3, { 1, 1, 2 } }, &value));

    assert_fails(ts_dag_apply(&dag, &difference_op, zeros, sizeof zeros, zeros, 1, &value),
                 TS_ERR_INTERNAL, "a node holds");
    assert_fails(ts_dag_apply(&dag, &difference_op, NULL, 0, zeros, TS_MAX_INPUTS + 1, &value),
                 TS_ERR_INTERNAL, "a node holds");

    ts_dag_release(&dag);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        seeded_test(it_is_tiled_and_shared_out_in_both_passes),
        cmocka_unit_test(a_device_that_it_has_no_kernels_for_is_named),
        cmocka_unit_test(more_than_a_node_holds_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, model_close_devices);
}
