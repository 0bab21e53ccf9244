/* Sparse convolutions with no tape, which on the CPU use the caller's rows where they lie. */
#include "core/integer.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/random.h"
#include "support/sparse_model.h"
#include "support/sparse_random.h"

typedef struct network {
    sparse_rig rig; /* of one device */
    sparse_voxels voxels;
    sparse_pairs pairs, inverse;
    model m;
    model_node *x, *y;
} network;

/* One convolution, whose result is not yet an output. */
static void network_start(network *n, reference_voxels sites, ts_pairs_options options,
                          int64_t inputs, int64_t outputs)
{
    *n = (network){ .rig.context = test_context(1, 0), .m.layout = TEST_CHANNELS_LAST };
    n->voxels = sparse_voxels_create(&n->rig, sites, NULL);
    n->pairs = sparse_pairs_create(&n->rig, options, &n->voxels);
    n->inverse = sparse_pairs_invert(&n->pairs, &n->voxels);
    n->x = model_input(&n->m, (ts_shape){ 2, { n->pairs.reference.inputs, inputs } });
    sparse_link link = sparse_model_link(&n->m, &n->pairs);
    model_node *weight = model_input(&n->m, sparse_weight_shape(&n->pairs, outputs, inputs));
    model_node *bias = test_one_in(2) ? NULL : model_input(&n->m, (ts_shape){ 1, { outputs } });
    n->y = sparse_model_conv(&n->m, n->x, link, weight, bias);
}

static void network_destroy(network *n)
{
    model_destroy(&n->m);
    sparse_pairs_destroy(&n->inverse);
    sparse_pairs_destroy(&n->pairs);
    sparse_voxels_destroy(&n->voxels);
    ts_context_destroy(n->rig.context);
}

static ts_status infer(network *n, uint64_t budget)
{
    model_bind(&n->m);
    test_set_budget(n->rig.context, budget);
    TS_TRY(ts_graph_forward(n->rig.context, n->m.graph, NULL, NULL));
    for (int i = 0; i < n->m.count; i++)
        if (n->m.nodes[i]->is_output)
            test_array_expect(&n->m.nodes[i]->value, "output", 0);
    assert_in_range(test_report(n->rig.context).peak_device_bytes, 0, budget);
    return TS_OK;
}

static void infer_near_the_smallest_budget(network *n)
{
    if (infer(n, 1) != TS_OK)
        assert_ok(infer(n, test_budget_named() + (uint64_t)test_between(0, 20000)));
}

static void scatter(test_array *array)
{
    test_array other = test_array_create(array->shape, TS_FLOAT32, TEST_SCATTERED, false);
    for (int64_t i = 0; i < array->count; i++)
        other.values[i] = array->values[i];
    test_array_destroy(array);
    *array = other;
}

static void check_random_network(void)
{
    ts_pairs_kind kind = test_between(0, 2);
    int64_t most = kind == TS_PAIRS_SUBMANIFOLD ? 900 : kind == TS_PAIRS_STRIDED ? 400 : 80;
    reference_voxels sites = sparse_random_voxels(test_between(2, 4), most);
    ts_pairs_options options = sparse_random_options(kind, &sites, 27);
    int64_t inputs = test_between(1, 20);
    network n;
    network_start(&n, sites, options, inputs, test_between(1, 40));
    model_node *last = n.y;
    if (test_one_in(2)) {
        last = sparse_model_conv_layer(&n.m, n.y, sparse_model_link(&n.m, &n.inverse), 3);
        if (test_one_in(2))
            model_output(&n.m, n.y);
    }
    model_output(&n.m, last);
    model_evaluate(&n.m);

    assert_ok(infer(&n, 16 * TS_MIB));
    assert_ok(model_run(&n.m, n.rig.context, NULL));
    model_expect(&n.m, 0);
    assert_ok(infer(&n, 16 * TS_MIB));

    /* The shapes are the same, so the graph keeps the lowering that it made for plain rows. */
    scatter(test_one_in(2) ? &n.x->value : &last->value);
    assert_ok(infer(&n, 16 * TS_MIB));
    infer_near_the_smallest_budget(&n);
    network_destroy(&n);
}

static void random_networks_match_between_training_steps_and_in_any_layout(void **state)
{
    (void)state;
    test_for_seeds(test_standins() ? 3 : 40, check_random_network);
}

static void a_lone_convolution_in_place_copies_no_features(void **state)
{
    (void)state;
    if (!test_in_place())
        skip();
    test_seed(1);
    network n;
    network_start(&n, sparse_surface(9000), sparse_submanifold(3), 4, 32);
    model_output(&n.m, n.y);
    model_evaluate(&n.m);
    uint64_t output_bytes = (uint64_t)n.y->value.count * sizeof(float);
    assert_ok(ts_context_trim(n.rig.context, TS_TRIM_ALL));

    assert_ok(infer(&n, output_bytes / 8));
    ts_report folded = test_report(n.rig.context);
    assert_int_equal(folded.stages, 1);

    /* As one tile, this output would need a copy that the budget cannot hold. */
    scatter(&n.y->value);
    assert_ok(infer(&n, output_bytes / 8));
    ts_report unfolded = test_report(n.rig.context);
    assert_int_equal(unfolded.stages, 3);
    assert_true(unfolded.peak_host_bytes >= folded.peak_host_bytes + output_bytes);
    network_destroy(&n);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        seeded_test(random_networks_match_between_training_steps_and_in_any_layout),
        cmocka_unit_test(a_lone_convolution_in_place_copies_no_features),
    };
    return cmocka_run_group_tests(tests, NULL, model_close_devices);
}
