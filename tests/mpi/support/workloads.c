#include "mpi/support/workloads.h"

#include <math.h>

#include "api/graph.h"
#include "support/check.h"
#include "support/conv_case.h"
#include "support/model_network.h"
#include "support/model_norm.h"
#include "support/random.h"
#include "support/sparse_model.h"

#define WHOLE (-1)

/* Each rank has all of every array, and gives the library its half along `axis`. */
static ts_tensor half_of(const test_array *array, int axis, int own)
{
    ts_tensor t = array->tensor;
    if (axis == WHOLE)
        return t;
    t.part = (ts_part){ 1, axis, t.shape[axis] * own / 2, t.shape[axis] * (own + 1) / 2 };
    t.data = (char *)t.data + t.part.begin * t.strides[axis] * (int64_t)ts_dtype_size(t.dtype);
    return t;
}

/* The other rank's half holds the reference's values already, so the whole can be compared. */
static ts_tensor blank_half_of(test_array *array, int axis, int own)
{
    ts_tensor t = half_of(array, axis, own);
    test_array_store(array);
    for (int64_t i = 0; i < array->count; i++) {
        int64_t at = axis == WHOLE ? 0 : i / t.strides[axis] % t.shape[axis];
        if (axis == WHOLE || (at >= t.part.begin && at < t.part.end))
            ((float *)array->tensor.data)[i] = NAN;
    }
    return t;
}

static ts_status convolve(ts_context *context, int own)
{
    test_seed(1);
    conv_case c = conv_case_create(
        conv_plain((ts_shape){ 4, { 1, 2, 8, 4 } }, (ts_shape){ 4, { 2, 2, 3, 3 } }, 1, 1), NULL);
    ts_tensor t[CASE_ARRAYS];
    for (int i = 0; i < CASE_ARRAYS; i++) {
        bool is_cut = i == CASE_INPUT || (i >= CASE_OUTPUT_GRADIENT && i <= CASE_INPUT_GRADIENT);
        int axis = is_cut ? 2 : WHOLE;
        t[i] = i < CASE_OUTPUT ? half_of(&c.arrays[i], axis, own)
                               : blank_half_of(&c.arrays[i], axis, own);
    }
    int right = CASE_OUTPUT;
    ts_status status = ts_conv_forward(context, &c.conv.options, &t[CASE_INPUT], &t[CASE_WEIGHT],
                                       &t[CASE_BIAS], &t[CASE_OUTPUT]);
    if (status == TS_OK) {
        right++;
        status = ts_conv_backward(context, &c.conv.options, &t[CASE_INPUT], &t[CASE_WEIGHT],
                                  &t[CASE_OUTPUT_GRADIENT], &t[CASE_INPUT_GRADIENT],
                                  &t[CASE_WEIGHT_GRADIENT], &t[CASE_BIAS_GRADIENT]);
    }
    for (int i = 0; i < (status == TS_OK ? CASE_ARRAYS : right); i++)
        test_array_expect(&c.arrays[i], "an array of the convolution", 0);
    conv_case_destroy(&c);
    return status;
}

/* The first input and the output are cut. With `own_samples`, the halves pass for whole tensors. */
static void bind_halves(model *m, int axis, bool own_samples, int own)
{
    for (int n = 0; n < m->count; n++) {
        model_node *node = m->nodes[n];
        if (node->reference && !node->is_output)
            continue;
        int cut = n == 0 || node->is_output ? axis : WHOLE;
        ts_tensor t[2] = { node->is_output ? blank_half_of(&node->value, cut, own)
                                           : half_of(&node->value, cut, own),
                           node->is_output ? half_of(&node->given, cut, own)
                                           : blank_half_of(&node->gradient, cut, own) };
        for (int i = 0; own_samples && cut != WHOLE && i < 2; i++) {
            t[i].shape[axis] /= 2;
            t[i].part = (ts_part){ 0 };
        }
        assert_ok(ts_graph_bind(m->graph, node->id, &t[0],
                                node->is_output || node->wants_gradient ? &t[1] : NULL));
        ts_graph_layer(m->graph, node->id)->is_parameter = cut == WHOLE;
    }
}

/* No meeting can tell a rank that the others have heard it, so a rank that is lost at the last one
 * has updated its running statistics. */
static void expect_inputs(model *m, double tolerance)
{
    for (int n = 0; n < m->count; n++) {
        model_node *node = m->nodes[n];
        test_array updated = node->value;
        updated.values = node->updated;
        if (node->is_output)
            test_array_expect(&node->given, "a given gradient", 0);
        else if (!node->reference && (!node->updated || test_array_mismatches(&updated, tolerance)))
            test_array_expect(&node->value, "an input", 0);
    }
}

static ts_status train(ts_context *context, model *m, int axis, bool own_samples, int own)
{
    double tolerance = m->options.training ? 2e-4 : 0;
    m->floor = tolerance / 100 * model_evaluate(m);
    bind_halves(m, axis, own_samples, own);
    ts_pass_options options = model_options(m);
    ts_tape *tape;
    ts_status status = ts_graph_forward(context, m->graph, &options, &tape);
    assert_true((status == TS_OK) == (tape != NULL));
    if (status == TS_OK) {
        test_array_expect(&m->nodes[m->count - 1]->value, "the output", tolerance);
        status = ts_graph_backward(context, m->graph, tape);
    }
    ts_tape_destroy(tape);
    if (status == TS_OK)
        model_expect(m, tolerance);
    else
        expect_inputs(m, tolerance);
    model_destroy(m);
    return status;
}

static ts_status train_sparse_layer(ts_context *context, const sparse_pairs *pairs, int own)
{
    model m = { 0 };
    model_node *x = model_input(&m, (ts_shape){ 2, { pairs->reference.inputs, 2 } });
    model_output(&m, sparse_model_conv_layer(&m, x, sparse_model_link(&m, pairs), 2));
    return train(context, &m, 0, false, own);
}

static ts_status convolve_sparsely(ts_context *context, int own)
{
    test_seed(1);
    reference_voxels sites = reference_voxels_create(2, 20);
    for (int64_t row = 0; row < sites.count; row++)
        sites.sites[row] = (reference_site){ { 0, row * 7 % 30 / 6, row * 7 % 6 } };
    test_array coordinates = test_array_create((ts_shape){ 2, { sites.count, 3 } }, TS_INT32,
                                               TEST_CHANNELS_FIRST, false);
    sparse_store_sites(&sites, &coordinates);
    sparse_pairs pairs = { .options = sparse_submanifold(3) };
    pairs.reference = reference_pairs_find(&pairs.options, &sites, &pairs.outputs.reference);

    ts_tensor half = half_of(&coordinates, 0, own);
    ts_voxels *voxels;
    ts_status status = ts_voxels_create(context, NULL, &half, &voxels);
    assert_true((status == TS_OK) == (voxels != NULL));
    if (status == TS_OK)
        status = ts_pairs_create(context, &pairs.options, voxels, &pairs.handle);
    assert_true((status == TS_OK) == (pairs.handle != NULL));
    if (status == TS_OK)
        status = train_sparse_layer(context, &pairs, own);
    test_array_expect(&coordinates, "the coordinates", 0);
    test_array_destroy(&coordinates);
    sparse_pairs_destroy(&pairs);
    ts_voxels_destroy(voxels);
    free(sites.sites);
    return status;
}

static ts_status train_network(ts_context *context, int own, bool own_samples)
{
    test_seed(1);
    model m = { .options.training = 1 };
    model_node *x = model_input(&m, (ts_shape){ 4, { 2, 2, 6, 3 } });
    model_fill(x, -1, 1);
    x = model_norm_layer(&m, (model_norm_settings){ MODEL_BATCH_NORM, .synchronised = true },
                         model_sparse_conv(&m, x, 2, 3, 1), (1U << MODEL_NORM_OPERANDS) - 1);
    model_output(&m, model_sparse_conv(&m, x, 2, 3, 1));
    return train(context, &m, own_samples ? 0 : 2, own_samples, own);
}

static ts_status share_a_sample(ts_context *context, int own)
{
    return train_network(context, own, false);
}

static ts_status share_weights(ts_context *context, int own)
{
    return train_network(context, own, true);
}

const workload workloads[WORKLOADS] = {
    { "a convolution", "cpu", TS_SHARE_SAMPLE, convolve },
    { "a sparse layer", "cpu", TS_SHARE_SAMPLE, convolve_sparsely },
    { "a network", "cpu-staged", TS_SHARE_SAMPLE, share_a_sample },
    { "a data-parallel network", "cpu", TS_SHARE_WEIGHTS, share_weights },
};
