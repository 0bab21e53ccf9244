#include "support/model.h"

#include <math.h>
#include <stdio.h>

#include "api/context.h"
#include "core/integer.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/model_ranks.h"
#include "support/random.h"

static ts_context *contexts[3]; /* by the number of devices */

static model_node *add_node(model *m, ts_value id, ts_shape shape)
{
    if (id <= 0)
        test_stop("the graph refused a value: %s", ts_error_message());
    assert_in_range(m->count, 0, MODEL_NODES - 1);
    model_node *node = m->nodes[m->count++] = test_allocate(1, sizeof *node);
    node->id = id;
    ts_dtype dtype = shape.rank ? m->dtype : TS_FLOAT32;
    node->value = test_array_create(shape, dtype, m->layout, m->on_gpu);
    node->gradient = test_array_create(shape, dtype, m->layout, m->on_gpu);
    return node;
}

model_node *model_input(model *m, ts_shape shape)
{
    if (!m->graph)
        assert_ok(ts_graph_create(&m->graph));
    model_node *node = add_node(m, ts_graph_input(m->graph, NULL), shape);
    test_array_fill(&node->value, 1);
    node->wants_gradient = true;
    return node;
}

void model_fill(model_node *input, double low, double high)
{
    for (int64_t i = 0; i < input->value.count; i++)
        input->value.values[i] = low + (high - low) * (double)test_between(0, 1 << 24) / 0x1p24;
    test_array_store(&input->value);
}

ts_value model_id(const model_node *node)
{
    return node ? node->id : TS_VALUE_NONE;
}

model_node *model_add(model *m, ts_value id, const model_reference *reference, ts_shape shape,
                      model_node *const *inputs, int count, const void *settings, size_t bytes)
{
    model_node *node = add_node(m, id, shape);
    node->reference = reference;
    assert_in_range(count, 1, MODEL_OPERANDS);
    for (int i = 0; i < count; i++)
        node->inputs[i] = inputs[i];
    node->settings = test_allocate(1, bytes + 1);
    if (bytes)
        memcpy(node->settings, settings, bytes);
    reference->forward(m, node);
    return node;
}

void model_output(model *m, model_node *node)
{
    if (node->is_output)
        return;
    node->is_output = true;
    node->given = test_array_create(node->value.shape, (ts_dtype)node->value.tensor.dtype,
                                    m->layout, m->on_gpu);
    test_array_fill(&node->given, 1);
    if (node->given.count == 1) {
        node->given.values[0] = -2;
        test_array_store(&node->given);
    }
}

/* A layer that no output depends on does not run. */
static void forget_idle_updates(model *m)
{
    bool runs[MODEL_NODES + 1] = { false }; /* by id */
    for (int n = m->count - 1; n >= 0; n--) {
        model_node *node = m->nodes[n];
        assert_in_range(node->id, 1, MODEL_NODES);
        runs[node->id] |= node->is_output;
        for (int i = 0; runs[node->id] && i < MODEL_OPERANDS; i++)
            runs[model_id(node->inputs[i])] = true;
        if (!runs[node->id]) {
            free(node->updated);
            node->updated = NULL;
        }
    }
}

double model_evaluate(model *m)
{
    for (int n = 0; n < m->count; n++) {
        free(m->nodes[n]->updated);
        m->nodes[n]->updated = NULL;
    }
    for (int n = 0; n < m->count; n++) {
        model_node *node = m->nodes[n];
        if (node->reference)
            node->reference->forward(m, node);
        for (int64_t i = 0; i < node->value.count; i++)
            node->gradient.values[i] = node->is_output ? node->given.values[i] : 0;
    }
    forget_idle_updates(m);
    double largest = 0;
    for (int n = m->count - 1; n >= 0; n--) {
        model_node *node = m->nodes[n];
        if (node->reference)
            node->reference->backward(m, node);
        for (int64_t i = 0; i < node->value.count; i++)
            largest =
                fmax(largest, fmax(fabs(node->value.values[i]), fabs(node->gradient.values[i])));
    }
    return largest;
}

void model_bind(model *m)
{
    for (int n = 0; n < m->count; n++) {
        model_node *node = m->nodes[n];
        if (!node->reference) {
            test_array_store(&node->value);
            test_array_spoil(&node->gradient);
            assert_ok(ts_graph_bind(m->graph, node->id, &node->value.tensor,
                                    node->wants_gradient ? &node->gradient.tensor : NULL));
        } else if (node->is_output) {
            test_array_spoil(&node->value);
            assert_ok(ts_graph_bind(m->graph, node->id, &node->value.tensor, &node->given.tensor));
        }
    }
}

static uint64_t higher(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static void add_report(const ts_context *context, ts_report *sum)
{
    ts_report report = test_report(context);
    assert_true(report.peak_device_bytes <= report.device_budget_bytes);
    report.stages += sum->stages;
    report.tiles += sum->tiles;
    report.replans += sum->replans;
    report.bytes_to_device += sum->bytes_to_device;
    report.bytes_from_device += sum->bytes_from_device;
    report.bytes_sent += sum->bytes_sent;
    report.recomputed_stages += sum->recomputed_stages;
    report.devices_used = higher(report.devices_used, sum->devices_used);
    report.peak_device_bytes = higher(report.peak_device_bytes, sum->peak_device_bytes);
    report.peak_host_bytes = higher(report.peak_host_bytes, sum->peak_host_bytes);
    report.peak_disk_bytes = higher(report.peak_disk_bytes, sum->peak_disk_bytes);
    report.saved_bytes = higher(report.saved_bytes, sum->saved_bytes);
    *sum = report;
}

ts_pass_options model_options(const model *m)
{
    ts_pass_options options = m->options;
    options.struct_size = sizeof options;
    options.precision = m->dtype;
    return options;
}

ts_status model_run(model *m, ts_context *context, ts_report *out)
{
    model_bind(m);
    ts_pass_options options = model_options(m);
    ts_report sum = TS_REPORT_INIT;
    ts_tape *tape;
    ts_status status = ts_graph_forward(context, m->graph, &options, &tape);
    if (status == TS_OK) {
        add_report(context, &sum);
        status = ts_graph_backward(context, m->graph, tape);
    }
    if (status == TS_OK)
        add_report(context, &sum);
    ts_tape_destroy(tape);
    if (out)
        *out = sum;
    return status;
}

static void expect(test_array *array, const char *what, const model_node *node, double tolerance)
{
    char name[48];
    snprintf(name, sizeof name, "%s %d", what, (int)node->id);
    test_array_expect(array, name, tolerance);
}

/* What is mathematically zero is a sum of thousands of terms that cancel, and keeps their errors.
 */
static double floor_of(const model *m, const test_array *array)
{
    for (int64_t i = 0; i < array->count; i++)
        if (fabs(array->values[i]) > 1e-3 * m->floor)
            return m->floor;
    return 100 * m->floor;
}

void model_expect(model *m, double tolerance)
{
    for (int n = 0; n < m->count; n++) {
        model_node *node = m->nodes[n];
        node->gradient.floor = floor_of(m, &node->gradient);
        test_array value = node->value;
        value.values = node->updated ? node->updated : value.values;
        value.floor = node->reference || node->updated ? floor_of(m, &value) : 0;
        if (!node->reference)
            expect(&value, "input", node, node->updated ? fmax(tolerance, 1e-6) : 0);
        if (node->is_output) {
            expect(&value, "output", node, tolerance);
            expect(&node->given, "given gradient", node, 0);
        }
        if (!node->reference && node->wants_gradient)
            expect(&node->gradient, "gradient", node, tolerance);
    }
}

void model_expect_inputs(model *m)
{
    for (int n = 0; n < m->count; n++) {
        model_node *node = m->nodes[n];
        if (!node->reference && !node->updated)
            expect(&node->value, "input", node, 0);
        if (node->is_output)
            expect(&node->given, "given gradient", node, 0);
    }
}

ts_context *model_random_context(void)
{
    int devices = (int)test_between(1, test_most_devices());
    if (!contexts[devices - 1])
        contexts[devices - 1] = test_context(devices, 0);
    return contexts[devices - 1];
}

uint64_t model_random_slack(const model *m)
{
    int64_t bytes = 0;
    for (int n = 0; n < m->count; n++)
        bytes += m->nodes[n]->value.count * (int64_t)sizeof(float);
    return (uint64_t)(test_one_in(10) ? 0 : bytes * test_between(1, 16) / 12);
}

ts_report model_run_in_a_random_budget(model *m, ts_context *context)
{
    uint64_t extra = model_random_slack(m);

    /* A pass that measures first learns its need in steps. */
    ts_report report;
    uint64_t budget = 1;
    for (int refusals = 0;; refusals++) {
        test_set_budget(context, budget);
        ts_status status = model_run(m, context, &report);
        if (status != TS_ERR_MEMORY || refusals == 1 + (m->measures > 0)) {
            assert_ok(status);
            break;
        }
        budget = test_budget_named() + extra;
    }
    assert_in_range(report.peak_device_bytes, 0, budget);
    return report;
}

uint64_t model_smallest_host_budget(model *m, ts_context *context)
{
    uint64_t *budget = &context->settings.options.host_budget.bytes;
    ts_pass_options options = model_options(m);
    model_bind(m);
    uint64_t enough = 16 * TS_MIB;
    for (uint64_t step = enough / 2; step >= 32 * TS_KIB; step /= 2) {
        *budget = enough - step;
        enough = ts_graph_plan(context, m->graph, &options) == TS_OK ? *budget : enough;
    }
    return *budget = enough;
}

uint64_t model_check(model *m, double tolerance)
{
    model_evaluate(m);
    ts_report report = model_run_in_a_random_budget(m, model_random_context());
    model_expect(m, tolerance);
    if (!m->on_gpu && !m->one_rank && test_one_in(6)) {
        model_run_on_random_ranks(m);
        model_expect(m, tolerance);
    }
    return report.tiles;
}

model model_random_format(ts_dtype dtype)
{
    return (model){ .dtype = dtype,
                    .layout = (test_layout)test_between(0, TEST_LAYOUTS - 1),
                    .on_gpu = test_on_cuda() && test_one_in(4) };
}

void model_destroy(model *m)
{
    for (int n = 0; n < m->count; n++) {
        model_node *node = m->nodes[n];
        test_array_destroy(&node->value);
        test_array_destroy(&node->gradient);
        test_array_destroy(&node->given);
        free(node->settings);
        free(node->updated);
        free(node);
    }
    ts_graph_destroy(m->graph);
    m->graph = NULL;
    m->count = 0;
}

int model_close_devices(void **state)
{
    for (int i = 0; i < 3; i++) {
        ts_context_destroy(contexts[i]);
        contexts[i] = NULL;
    }
    model_close_ranks();
    return test_close_device(state);
}
