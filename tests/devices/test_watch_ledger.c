/* The watch over the ledgers of contexts. It gets a machine of its own, so that nothing else grows.
 */
#include "api/watch.h"
#include "core/alloc.h"
#include "core/integer.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/model_network.h"
#include "support/model_reduce.h"
#include "support/random.h"
#include "support/scratch.h"
#include "support/sparse_random.h"
#include "support/sparse_step.h"

#define STEPS TS_WATCH_STEPS

/* The smallest growth counts. */
static ts_watcher *open_watcher(void)
{
    static const char memory[] = "MemTotal: 900000000\nMemAvailable: 900000000\n";
    scratch_write("proc/meminfo", memory, strlen(memory));
    ts_watcher *watcher;
    ts_watcher_options options = { .struct_size = sizeof options, .growth_bytes = 1 };
    assert_ok(ts_watcher_create(&options, &watcher));
    return watcher;
}

/* The name of the step's first finding, or "". */
static const char *step(ts_watcher *watcher, ts_context *context)
{
    assert_ok(ts_watcher_add_context(watcher, context));
    ts_finding finding = { .struct_size = sizeof finding, .name = "" };
    if (ts_watcher_step_under(".", watcher))
        assert_ok(ts_watcher_finding(watcher, 0, &finding));
    return finding.name;
}

/* Its middle is an output, so that a tape has something to save. */
static model network(int64_t height)
{
    test_seed(1);
    model m = { 0 };
    model_node *x =
        model_sparse_conv(&m, model_input(&m, (ts_shape){ 4, { 1, 2, height, 8 } }), 2, 1, 1);
    model_output(&m, x);
    model_output(&m, model_sum_all(&m, model_sparse_conv(&m, x, 2, 1, 1)));
    model_evaluate(&m);
    model_bind(&m);
    return m;
}

static void tapes_that_are_kept_are_named(void **state)
{
    (void)state;
    ts_watcher *watcher = open_watcher();
    ts_context *context = test_context(1, 64 * TS_MIB);
    model m = network(8);
    ts_tape *tapes[STEPS];
    for (int i = 0; i < STEPS; i++) {
        assert_ok(ts_graph_forward(context, m.graph, NULL, &tapes[i]));
        const char *name = step(watcher, context);
        assert_true(i == STEPS - 1 ? strstr(name, " tapes") != NULL : !*name);
    }
    for (int i = 0; i < STEPS; i++)
        ts_tape_destroy(tapes[i]);
    model_destroy(&m);
    ts_context_destroy(context);
    ts_watcher_destroy(watcher);
}

static void dropped_tapes_and_caches_that_fill_are_not_growth(void **state)
{
    (void)state;
    ts_watcher *watcher = open_watcher();
    ts_context *context = test_context(1, 64 * TS_MIB);
    for (int i = 0; i < 100; i++) {
        model m = network(4 + i * 7 % 23);
        ts_tape *tape;
        assert_ok(ts_graph_forward(context, m.graph, NULL, &tape));
        ts_tape_destroy(tape);
        assert_string_equal(step(watcher, context), "");
        model_destroy(&m);
    }
    ts_context_destroy(context);
    ts_watcher_destroy(watcher);
}

static void voxels_that_are_kept_are_named(void **state)
{
    (void)state;
    ts_watcher *watcher = open_watcher();
    ts_context *context = test_context(1, 0);
    int32_t rows[2][4] = { { 0, 1, 2, 3 }, { 0, 4, 5, 6 } };
    ts_tensor coordinates = TS_TENSOR_INIT;
    assert_ok(ts_tensor_describe(rows, TS_INT32, 2, (int64_t[]){ 2, 4 }, TS_CHANNELS_FIRST,
                                 &coordinates));
    ts_voxels *voxels[STEPS];
    for (int i = 0; i < STEPS; i++) {
        assert_ok(ts_voxels_create(context, NULL, &coordinates, &voxels[i]));
        assert_string_equal(step(watcher, context), i == STEPS - 1 ? "host pairs" : "");
    }
    for (int i = 0; i < STEPS; i++)
        ts_voxels_destroy(voxels[i]);
    ts_context_destroy(context);
    ts_watcher_destroy(watcher);
}

static void steps_that_run_out_of_memory_leave_nothing_to_find(void **state)
{
    (void)state;
    ts_watcher *watcher = open_watcher();
    ts_context *context = test_context(1, 0);
    test_seed(1);
    sparse_step work = sparse_step_create(sparse_surface(50), 2, sparse_submanifold(3));
    int failures = 0;
    for (int i = 1; i <= 4 * STEPS; i++) {
        ts_alloc_fail_at(i);
        failures += sparse_step_run(&work, context) == TS_ERR_MEMORY;
        ts_alloc_fail_at(0);
        assert_string_equal(step(watcher, context), "");
    }
    assert_true(failures > 2 * STEPS);
    sparse_step_destroy(&work);
    ts_context_destroy(context);
    ts_watcher_destroy(watcher);
}

static void a_new_context_at_every_step_is_named(void **state)
{
    (void)state;
    ts_watcher *watcher = open_watcher();
    model m = network(8);
    ts_context *contexts[STEPS];
    for (int i = 0; i < STEPS; i++) {
        contexts[i] = test_context(1, 64 * TS_MIB);
        assert_ok(ts_graph_forward(contexts[i], m.graph, NULL, NULL));
        for (int older = 0; older < i; older++)
            assert_ok(ts_watcher_add_context(watcher, contexts[older]));
        assert_string_equal(step(watcher, contexts[i]), i == STEPS - 1 ? "contexts" : "");
    }
    for (int i = 0; i < STEPS; i++)
        ts_context_destroy(contexts[i]);
    model_destroy(&m);
    ts_watcher_destroy(watcher);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(tapes_that_are_kept_are_named),
        scratch_test(dropped_tapes_and_caches_that_fill_are_not_growth),
        scratch_test(voxels_that_are_kept_are_named),
        scratch_test(steps_that_run_out_of_memory_leave_nothing_to_find),
        scratch_test(a_new_context_at_every_step_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
