#include "support/sparse_step.h"

#include "api/context.h"
#include "core/alloc.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/random.h"
#include "support/sparse_random.h"

sparse_step sparse_step_create(reference_voxels sites, int64_t channels, ts_pairs_options options)
{
    sparse_step step = { .options = sparse_voxels_options(&sites), .pairs.options = options };
    step.coordinates = test_array_create((ts_shape){ 2, { sites.count, 1 + sites.axes } }, TS_INT32,
                                         TEST_CHANNELS_FIRST, false);
    sparse_store_sites(&sites, &step.coordinates);
    step.pairs.reference = reference_pairs_find(&options, &sites, &step.pairs.outputs.reference);

    model_node *x = model_input(&step.m, (ts_shape){ 2, { sites.count, channels } });
    sparse_link link = sparse_model_link(&step.m, &step.pairs);
    step.link = link.id;
    model_output(&step.m, sparse_model_conv_layer(&step.m, x, link, channels));
    free(sites.sites);
    return step;
}

void sparse_step_destroy(sparse_step *step)
{
    model_destroy(&step->m);
    sparse_pairs_destroy(&step->pairs);
    test_array_destroy(&step->coordinates);
}

static ts_status note_peak(ts_status status, const ts_context *context, uint64_t *peak)
{
    if (status == TS_OK && test_report(context).peak_device_bytes > *peak)
        *peak = test_report(context).peak_device_bytes;
    return status;
}

ts_status sparse_step_run(sparse_step *step, ts_context *context)
{
    ts_voxels *voxels = NULL;
    ts_pairs *pairs = NULL;
    uint64_t peak = 0;
    ts_status status =
        note_peak(ts_voxels_create(context, &step->options, &step->coordinates.tensor, &voxels),
                  context, &peak);
    if (status == TS_OK)
        status = note_peak(ts_pairs_create(context, &step->pairs.options, voxels, &pairs), context,
                           &peak);
    if (status == TS_OK)
        status = ts_graph_bind_pairs(step->m.graph, step->link, pairs);
    if (status == TS_OK)
        status = model_run(&step->m, context, &step->report);
    if (peak > step->report.peak_device_bytes)
        step->report.peak_device_bytes = peak;
    assert_ok(ts_graph_bind_pairs(step->m.graph, step->link, NULL));
    ts_pairs_destroy(pairs);
    ts_voxels_destroy(voxels);
    return status;
}

/* Copies the memory of the results in the first run, and compares it in the others. */
static void compare_bits(const model *m, unsigned char **first)
{
    for (int n = 0; n < m->count; n++) {
        const model_node *node = m->nodes[n];
        const test_array *result = node->is_output ? &node->value : &node->gradient;
        if (!first[n])
            first[n] =
                memcpy(test_allocate(result->bytes, 1), result->memory, (size_t)result->bytes);
        else if (memcmp(first[n], result->memory, (size_t)result->bytes) != 0)
            test_stop("the result of value %d differs from that of the first run", (int)node->id);
    }
}

void sparse_expect_same_bits(int64_t voxels, int runs)
{
    test_seed(1);
    sparse_step step = sparse_step_create(sparse_surface(voxels), 16, sparse_submanifold(3));
    for (int n = 0; n < step.m.count; n++)
        if (!step.m.nodes[n]->reference)
            model_fill(step.m.nodes[n], -1, 1);
    model_evaluate(&step.m);
    ts_context_options options = { .deterministic = 1,
                                   .device_budget.bytes = (160 << 10) + 48 * (uint64_t)voxels };
    for (int devices = 1; devices <= test_most_devices(); devices += 2) {
        ts_context *context = test_context_with(options, devices);
        unsigned char *first[MODEL_NODES] = { NULL };
        for (int run = 0; run < runs; run++) {
            assert_ok(sparse_step_run(&step, context));
            compare_bits(&step.m, first);
        }
        model_expect(&step.m, 1e-4);
        for (int n = 0; n < MODEL_NODES; n++)
            free(first[n]);
        ts_context_destroy(context);
    }
    sparse_step_destroy(&step);
}

void sparse_fail_allocations(int64_t voxels, int64_t interval)
{
    int64_t live = ts_alloc_live();
    test_seed(1);
    sparse_step step = sparse_step_create(sparse_surface(voxels), 4, sparse_strided(2, 2, 0));
    model_evaluate(&step.m);
    ts_context *context = test_context(1, (64 << 10) + 16 * (uint64_t)voxels);
    assert_ok(sparse_step_run(&step, context));
    assert_ok(ts_context_trim(context, TS_TRIM_ALL));
    int64_t held = ts_context_host_bytes(context);

    int failures = 0;
    for (int64_t nth = 1;; nth += interval) {
        ts_alloc_fail_at(nth);
        ts_status status = sparse_step_run(&step, context);
        if (ts_alloc_fail_at(0) > 0) {
            assert_ok(status);
            break;
        }
        if (status == TS_OK)
            model_expect(&step.m, 0);
        else
            assert_fails(status, TS_ERR_MEMORY, "cannot allocate");
        failures += status != TS_OK;
        assert_ok(ts_context_trim(context, TS_TRIM_ALL));
        assert_int_equal(ts_context_host_bytes(context), held);
        assert_int_equal(ts_context_device_bytes(context, 0), 0);

        assert_ok(sparse_step_run(&step, context));
        model_expect(&step.m, 0);
        assert_ok(ts_context_trim(context, TS_TRIM_ALL));
    }
    assert_true(failures > 5);
    model_expect(&step.m, 0);
    ts_context_destroy(context);
    sparse_step_destroy(&step);
    assert_int_equal(ts_alloc_live(), live);
}
