#include "support/trial.h"

#include "support/check.h"
#include "support/model_network.h"
#include "support/model_norm.h"
#include "support/model_pointwise.h"
#include "support/model_pool.h"
#include "support/model_reduce.h"
#include "support/random.h"
#include "support/sparse_random.h"

static void build_network(model *m, int64_t side)
{
    *m = (model){ .options.training = true, .floor = 1e-5 };
    model_node *x = model_input(m, (ts_shape){ 4, { 1, 4, side, side } });
    model_node *y = model_batch_norm_layer(m, model_sparse_conv(m, x, 4, 3, 1), false);
    y = model_add_values(m, x, model_sparse_conv(m, model_silu(m, y), 4, 1, 1));
    y = model_average_pool(m, y, model_pool_options(2, 2, 0));
    model_output(m, y);
    model_output(m, model_mean_all(m, model_multiply(m, y, y)));
    model_evaluate(m);
}

trial *trial_create(trial_kind kind, bool large)
{
    static const char *const names[TRIAL_KINDS] = { "convolution", "sparse layer", "network" };
    trial *t = test_allocate(1, sizeof *t);
    t->kind = kind;
    t->name = names[kind];
    test_seed(1);
    if (kind == TRIAL_CONVOLUTION) {
        ts_shape input = { 4, { 1, 4, 24, 20 } }, weight = { 4, { 8, 4, 3, 3 } };
        t->conv = conv_case_create(conv_plain(input, weight, 1, 1), NULL);
        t->device_bytes = 24 << 10;
    } else if (kind == TRIAL_SPARSE) {
        reference_voxels sites = sparse_surface(large ? 1200 : 300);
        t->sparse = sparse_step_create(sites, 16, sparse_strided(2, 2, 0));
        model_evaluate(&t->sparse.m);
        t->device_bytes = 96 << 10;
    } else {
        build_network(&t->network, large ? 128 : 20);
        t->device_bytes = large ? 384 << 10 : 24 << 10;
    }
    return t;
}

void trial_destroy(trial *t)
{
    if (t->kind == TRIAL_CONVOLUTION)
        conv_case_destroy(&t->conv);
    else if (t->kind == TRIAL_SPARSE)
        sparse_step_destroy(&t->sparse);
    else
        model_destroy(&t->network);
    free(t);
}

ts_status trial_run(trial *t, ts_context *context)
{
    if (t->kind == TRIAL_SPARSE)
        return sparse_step_run(&t->sparse, context);
    if (t->kind == TRIAL_NETWORK) {
        /* A new name makes it lower the graph again, as the first step does. */
        assert_int_equal(ts_graph_name(t->network.graph, 1, "image"), 1);
        return model_run(&t->network, context, NULL);
    }
    ts_status status = conv_case_forward(&t->conv, context);
    return status == TS_OK ? conv_case_backward(&t->conv, context) : status;
}

void trial_expect_inputs(trial *t)
{
    if (t->kind == TRIAL_CONVOLUTION) {
        conv_case_expect_inputs(&t->conv);
    } else if (t->kind == TRIAL_SPARSE) {
        test_array_expect(&t->sparse.coordinates, "coordinates", 0);
        model_expect_inputs(&t->sparse.m);
    } else {
        model_expect_inputs(&t->network);
    }
}

void trial_expect_results(trial *t)
{
    trial_expect_inputs(t);
    if (t->kind == TRIAL_CONVOLUTION) {
        conv_case_expect_forward(&t->conv);
        conv_case_expect_backward(&t->conv);
    } else if (t->kind == TRIAL_SPARSE) {
        model_expect(&t->sparse.m, 0);
    } else {
        model_expect(&t->network, 1e-4);
    }
}

void trial_check(trial *t, ts_context *context)
{
    assert_ok(trial_run(t, context));
    trial_expect_results(t);
}
