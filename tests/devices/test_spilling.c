/* What a network saves goes down the tiers as the budgets shrink, and its gradients stay the same.
 */
#include <stdio.h>
#include <sys/resource.h>

#include "api/context.h"
#include "core/integer.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/model_network.h"
#include "support/model_norm.h"
#include "support/model_pointwise.h"
#include "support/model_reduce.h"
#include "support/random.h"
#include "support/scratch.h"
#include "support/usage.h"

enum {
    LAYERS = 10,
    MAP_BYTES = 4 * 96 * 96 * 4,
    DEVICE_BYTES = 2 * MAP_BYTES,
};

/* Statistics are barriers, so the output of each convolution has to exist whole. */
static model chain(void)
{
    test_seed(1);
    model m = { .options.training = true };
    model_node *x = model_input(&m, (ts_shape){ 4, { 1, 4, 96, 96 } });
    for (int i = 0; i < LAYERS; i++)
        x = model_silu(&m, model_batch_norm_layer(&m, model_sparse_conv(&m, x, 4, 1, 1), false));
    model_output(&m, model_mean_all(&m, model_multiply(&m, x, x)));
    model_evaluate(&m);
    m.floor = 1e-5;
    return m;
}

static ts_report run_within(model *m, ts_context *context, uint64_t host_bytes)
{
    context->settings.options.host_budget.bytes = host_bytes;
    ts_report report;
    assert_ok(model_run(m, context, &report));
    model_expect(m, 1e-3);
    assert_true(!host_bytes || report.peak_host_bytes <= host_bytes);
    return report;
}

static ts_context *spilling_context(const char *directory)
{
    return test_context_with(
        (ts_context_options){ .device_budget.bytes = DEVICE_BYTES, .spill_directory = directory },
        1);
}

static void saved_tensors_are_kept_then_recomputed_then_spilled(void **state)
{
    (void)state;
    model m = chain();
    ts_context *context = spilling_context(".");
    /* As fast as a GPU, for which running a stage again beats the disk. */
    context->devices.at[0]->traits.launch_s = 1e-7;

    ts_report roomy = run_within(&m, context, 0);
    assert_true(roomy.saved_bytes >= LAYERS * MAP_BYTES);
    assert_int_equal(roomy.recomputed_stages + roomy.peak_disk_bytes, 0);

    bool recomputed = false;
    ts_report tight = roomy;
    uint64_t smallest = model_smallest_host_budget(&m, context);
    for (int maps = LAYERS + 2; maps >= 0; maps -= 3) {
        tight = run_within(&m, context, smallest + (uint64_t)maps * MAP_BYTES);
        recomputed |= tight.recomputed_stages > 0 && tight.saved_bytes < roomy.saved_bytes;
    }
    assert_true(recomputed);
    assert_true(tight.peak_disk_bytes >= MAP_BYTES);
    assert_int_equal(scratch_count("."), 0); /* the file has no name */
    ts_context_destroy(context);
    model_destroy(&m);
}

static void a_full_disk_is_an_error_that_leaves_the_context_usable(void **state)
{
    (void)state;
    model m = chain();
    ts_context *context = spilling_context(".");
    uint64_t smallest = model_smallest_host_budget(&m, context);
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);

    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4096, before.rlim_max }), 0);
    ts_status status = model_run(&m, context, NULL);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);

    assert_fails(status, TS_ERR_FILE, "the spill file in \".\" needs");
    assert_true(run_within(&m, context, smallest).peak_disk_bytes > 0);
    ts_context_destroy(context);

    context = spilling_context("missing");
    context->settings.options.host_budget.bytes = smallest;
    assert_fails(model_run(&m, context, NULL), TS_ERR_FILE, "missing");
    run_within(&m, context, 0);
    ts_context_destroy(context);
    model_destroy(&m);
}

/* The gradient of w in sum(relu(x) * w) needs relu(x), of 65 MiB. That is an output too, so that it
 * is saved and not recomputed. */
static ts_report save_65_mib(ts_context *context)
{
    enum {
        CHANNELS = 64,
        ROWS = 65 * 4096
    };
    static float row[CHANNELS];
    static float weights[CHANNELS];
    static float gradient[CHANNELS];
    float loss;
    float one = 1;
    for (int c = 0; c < CHANNELS; c++)
        row[c] = (float)(c - 8);
    ts_tensor t[6] = { TS_TENSOR_INIT, TS_TENSOR_INIT, TS_TENSOR_INIT,
                       TS_TENSOR_INIT, TS_TENSOR_INIT, TS_TENSOR_INIT };
    void *data[6] = { row,     test_allocate((int64_t)ROWS * CHANNELS, sizeof(float)),
                      weights, gradient,
                      &loss,   &one };
    for (int i = 0; i < 6; i++)
        assert_ok(ts_tensor_describe(data[i], TS_FLOAT32, i < 4 ? 2 : 0,
                                     (int64_t[]){ i < 2 ? ROWS : 1, CHANNELS }, TS_CHANNELS_FIRST,
                                     &t[i]));
    t[0].strides[0] = 0;

    ts_graph *g;
    assert_ok(ts_graph_create(&g));
    ts_value y = ts_graph_relu(g, ts_graph_parameter(g, "x", &t[0], NULL));
    ts_value product = ts_graph_multiply(g, y, ts_graph_parameter(g, "w", &t[2], &t[3]));
    assert_ok(ts_graph_bind(g, y, &t[1], NULL));
    assert_ok(ts_graph_bind(g, ts_graph_sum(g, product, NULL, 0, 0), &t[4], &t[5]));

    ts_tape *tape;
    assert_ok(ts_graph_forward(context, g, NULL, &tape));
    free(data[1]);
    assert_ok(ts_graph_backward(context, g, tape));
    for (int c = 0; c < CHANNELS; c++)
        assert_true(gradient[c] == (c > 8 ? row[c] * ROWS : 0));
    ts_report report = test_report(context);
    ts_tape_destroy(tape);
    ts_graph_destroy(g);
    return report;
}

static bool refuse_to_pin(ts_device *device, void *memory, int64_t bytes)
{
    (void)device, (void)memory, (void)bytes;
    return false;
}

static void pinning_does_not_double_what_is_spilled(void **state)
{
    (void)state;
    /* The stand-ins would take minutes over this; the next test has them refuse to pin. */
    if (test_standins())
        skip();
    ts_context_options options = { .device_budget.bytes = 4 * TS_MIB,
                                   .host_budget.bytes = 80 * TS_MIB };
    for (int refuse = 0; refuse <= !test_in_place(); refuse++) {
        ts_context *context = test_context_with(options, 1);
        ts_device_ops ops = *context->devices.at[0]->ops;
        ops.pin = refuse ? refuse_to_pin : ops.pin;
        context->devices.at[0]->ops = &ops;

        ts_report report = save_65_mib(context);

        assert_int_equal(context->outcome.devices[0].pin_refused, refuse);
        assert_int_equal(report.saved_bytes, 65 * TS_MIB);
        assert_in_range(report.peak_host_bytes, 65 * TS_MIB, 80 * TS_MIB);
        assert_int_equal(report.peak_disk_bytes, 0);
        ts_context_destroy(context);
    }
}

static void a_second_step_allocates_and_plans_nothing_and_copies_only_pinned_memory(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    model m = chain();
    ts_context *context = spilling_context(NULL);
    standin_counters seen[2];
    for (int step = 0; step < 2; step++) {
        test_standins()->reset_counters();
        run_within(&m, context, 0);
        test_standins()->read_counters(&seen[step]);
    }
    assert_true(seen[0].calls[STANDIN_ALLOCATION] > 0 && seen[1].calls[STANDIN_COPY] > 0);
    assert_int_equal(seen[1].calls[STANDIN_ALLOCATION], 0);
    assert_int_equal(seen[1].pageable_copies, 0);
    assert_int_equal(seen[1].dnn_plans, 0);
    assert_int_equal(seen[1].pinned_bytes, seen[0].pinned_bytes);
    assert_int_equal(seen[1].events, seen[0].events);
    assert_int_equal(seen[1].modules, seen[0].modules);
    ts_context_destroy(context);
    model_destroy(&m);
}

static void saved_tensors_are_pinned_or_do_without(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    model m = chain();
    for (int refuse = 0; refuse < 2; refuse++) {
        ts_context *context = spilling_context(NULL);
        test_standins()->refuse_pinning(refuse);
        test_standins()->reset_counters();
        ts_report report = run_within(&m, context, 0);
        standin_counters seen;
        test_standins()->read_counters(&seen);
        test_standins()->restore();
        assert_int_equal(context->outcome.devices[0].pin_refused, refuse);
        assert_int_equal(seen.pageable_copies > 0, refuse);
        assert_in_range(seen.pinned_bytes, refuse ? 0 : (LAYERS - 2) * MAP_BYTES,
                        refuse ? 0 : report.peak_host_bytes);
        ts_context_destroy(context);
    }
    model_destroy(&m);
}

static void a_slurm_limit_makes_the_step_save_less(void **state)
{
    (void)state;
    if (test_standins())
        skip();
    /* Half of the 100 MiB that are left is held in reserve. */
    char limit[32];
    snprintf(limit, sizeof limit, "%lldK", (long long)test_anonymous_bytes() / 1024 + 100 * TS_KIB);
    setenv("SLURM_MEM_PER_NODE", limit, 1);
    ts_context *context = test_context(1, 4 * TS_MIB);
    ts_report report = save_65_mib(context);
    ts_context_destroy(context);
    unsetenv("SLURM_MEM_PER_NODE");
    assert_in_range(report.peak_host_bytes, 0, 50 * TS_MIB);
    assert_true(report.saved_bytes <= report.peak_disk_bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(saved_tensors_are_kept_then_recomputed_then_spilled),
        scratch_test(a_full_disk_is_an_error_that_leaves_the_context_usable),
        cmocka_unit_test(pinning_does_not_double_what_is_spilled),
        cmocka_unit_test(a_second_step_allocates_and_plans_nothing_and_copies_only_pinned_memory),
        cmocka_unit_test(saved_tensors_are_pinned_or_do_without),
        cmocka_unit_test(a_slurm_limit_makes_the_step_save_less),
    };
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
