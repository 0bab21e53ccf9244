/* Sparse layers among others in one graph, and what a graph and its tapes do with pairs. */
#include "api/graph.h"
#include "api/lowering.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/model_arrange.h"
#include "support/model_linear.h"
#include "support/model_norm.h"
#include "support/model_pointwise.h"
#include "support/model_ranks.h"
#include "support/random.h"
#include "support/sparse_model.h"
#include "support/sparse_random.h"

enum {
    FINE,
    DOWN,
    COARSE,
    UP,
    PAIR_SETS
};

/* If `exact`, whole numbers stay whole; otherwise every layer is smooth, and it trains. */
typedef struct unet {
    bool exact;
    uint64_t seed; /* of the layers, which do not depend on the voxels */
    model m;
    sparse_voxels voxels;
    sparse_pairs pairs[PAIR_SETS];
    sparse_link links[PAIR_SETS];
} unet;

static model_node *convolve(unet *u, model_node *x, int set, int64_t channels)
{
    model_node *y = sparse_model_conv_layer(&u->m, x, u->links[set], channels);
    test_array *weight = &y->inputs[1]->value;
    for (int64_t i = 0; u->exact && i < weight->count; i++)
        weight->values[i] *= test_one_in(x->value.shape.size[1]);
    if (!u->exact)
        model_fill(y->inputs[1], -0.3, 0.3);
    return y;
}

static model_node *activate(unet *u, model_node *x)
{
    if (u->exact)
        return model_relu(&u->m, model_random_norm(&u->m, x, true));
    return model_silu(&u->m, model_batch_norm_layer(&u->m, x, false));
}

static model_node *residual(unet *u, model_node *x, int set)
{
    return model_add_values(&u->m, x, convolve(u, activate(u, x), set, x->value.shape.size[1]));
}

static void unet_create(unet *u, sparse_rig *rig, reference_voxels sites)
{
    u->m.options.training = !u->exact;
    u->voxels = sparse_voxels_create(rig, sites, NULL);
    u->pairs[FINE] = sparse_pairs_create(rig, sparse_submanifold(3), &u->voxels);
    u->pairs[DOWN] = sparse_pairs_create(rig, sparse_strided(2, 2, 0), &u->voxels);
    u->pairs[COARSE] = sparse_pairs_create(rig, sparse_submanifold(3), &u->pairs[DOWN].outputs);
    u->pairs[UP] = sparse_pairs_invert(&u->pairs[DOWN], &u->voxels);

    model *m = &u->m;
    model_node *x = model_input(m, (ts_shape){ 2, { sites.count, 6 } });
    test_seed(u->seed);
    for (int set = 0; set < PAIR_SETS; set++)
        u->links[set] = sparse_model_link(m, &u->pairs[set]);
    model_node *skip = residual(u, convolve(u, x, FINE, 4), FINE);
    model_node *low = residual(u, convolve(u, activate(u, skip), DOWN, 8), COARSE);
    model_node *up = convolve(u, activate(u, low), UP, 4);
    model_node *joined = model_concatenate(m, (model_node *[]){ skip, up }, 2, 1);
    model_node *weight = model_input(m, (ts_shape){ 2, { 3, 5 } });
    model_node *bias = model_input(m, (ts_shape){ 1, { 3 } });
    model_output(m, model_linear(m, convolve(u, joined, FINE, 5), weight, bias));
    model_output(m, low);
    m->floor = u->exact ? 0 : 1e-4;
    assert_true(model_evaluate(m) < 0x1p22);
}

static void unet_expect(unet *u)
{
    model_expect(&u->m, u->exact ? 0 : 1e-3);
}

static void release_handles(unet *u)
{
    for (int set = 0; set < PAIR_SETS; set++) {
        ts_pairs_destroy(u->pairs[set].handle);
        ts_voxels_destroy(u->pairs[set].outputs.handle);
        u->pairs[set].handle = NULL;
        u->pairs[set].outputs.handle = NULL;
    }
    sparse_voxels_destroy(&u->voxels);
}

static void unet_destroy(unet *u)
{
    model_destroy(&u->m);
    for (int set = 0; set < PAIR_SETS; set++)
        sparse_pairs_destroy(&u->pairs[set]);
    sparse_voxels_destroy(&u->voxels);
}

static sparse_rig roomy_rig(void)
{
    return (sparse_rig){ .context = model_random_context(), .slack_bytes = 1 << 24 };
}

static void check_unet(bool exact)
{
    unet u = { exact, .m = model_random_format(TS_FLOAT32) };
    u.seed = (uint64_t)test_between(1, 1 << 30);
    sparse_rig rig = roomy_rig();
    unet_create(&u, &rig, sparse_surface(test_between(150, test_standins() ? 300 : 1200)));
    model_run_in_a_random_budget(&u.m, model_random_context());
    unet_expect(&u);
    if (!u.m.on_gpu && test_one_in(2)) {
        model_run_on_random_ranks(&u.m);
        unet_expect(&u);
    }
    unet_destroy(&u);
}

static void rows_keep_their_spatial_order_through_detach(void **state)
{
    (void)state;
    test_seed(1);
    sparse_rig rig = roomy_rig();
    sparse_voxels voxels = sparse_voxels_create(&rig, sparse_surface(150), NULL);
    sparse_pairs pairs = sparse_pairs_create(&rig, sparse_submanifold(3), &voxels);
    model m = { 0 };
    model_node *x = model_input(&m, (ts_shape){ 2, { 150, 2 } });
    sparse_link link = sparse_model_link(&m, &pairs);
    model_node *detached = model_detach(&m, sparse_model_conv_layer(&m, x, link, 3));
    model_output(&m, sparse_model_conv_layer(&m, detached, link, 2));
    model_evaluate(&m);

    model_run_in_a_random_budget(&m, model_random_context());

    model_expect(&m, 0);
    assert_true(m.graph->lowering->spatial.at[detached->id].is_native);
    model_destroy(&m);
    sparse_pairs_destroy(&pairs);
    sparse_voxels_destroy(&voxels);
}

static void ranks_keep_their_share_of_the_features_and_send_few_rows(void **state)
{
    (void)state;
    test_seed(1);
    sparse_rig rig = roomy_rig();
    int64_t count = test_standins() ? 1500 : 6000;
    sparse_voxels voxels = sparse_voxels_create(&rig, sparse_surface(count), NULL);
    sparse_pairs pairs = sparse_pairs_create(&rig, sparse_submanifold(3), &voxels);
    model m = { 0 };
    model_node *x = model_input(&m, (ts_shape){ 2, { count, 2 } });
    sparse_link link = sparse_model_link(&m, &pairs);
    for (int i = 0; i < 3; i++)
        x = sparse_model_conv_layer(&m, x, link, 2);
    model_output(&m, x);
    model_evaluate(&m);
    test_ranks ranks;
    test_ranks_open(&ranks, 3, (int[]){ 1, 1, 1 }, (ts_context_options){ .threads = 1 });
    model_team team =
        model_team_of_parts(&m, &ranks, 0, (int64_t[]){ 0, count / 3, 2 * count / 3, count });

    assert_ok(model_team_run(&team));

    /* Each of the two permutations sends up to a rank's third, and the three halos far less. */
    int64_t third = count / 3 * 2 * (int64_t)sizeof(float);
    for (int r = 0; r < 3; r++) {
        assert_in_range(team.reports[r].saved_bytes, 1, 3 * (third + TS_SLOT_ALIGNMENT));
        assert_in_range(team.reports[r].bytes_sent, 1, 3 * third);
    }
    model_team_finish(&team);
    model_expect(&m, 0);
    test_ranks_close(&ranks);
    model_destroy(&m);
    sparse_pairs_destroy(&pairs);
    sparse_voxels_destroy(&voxels);
}

static void ranks_gather_from_their_disks_and_their_loans(void **state)
{
    (void)state;
    if (test_standins())
        skip(); /* too many voxels for them */
    test_seed(1);
    sparse_rig rig = roomy_rig();
    sparse_voxels voxels = sparse_voxels_create(&rig, sparse_surface(6000), NULL);
    sparse_pairs pairs = sparse_pairs_create(&rig, sparse_submanifold(3), &voxels);
    model m = { 0 };
    model_node *x = model_input(&m, (ts_shape){ 2, { 6000, 1 } });
    sparse_link link = sparse_model_link(&m, &pairs);
    x = sparse_model_conv_layer(&m, x, link, 128);
    x = sparse_model_max_pool(&m, x, link);
    model_output(&m, sparse_model_conv_layer(&m, x, link, 1));
    model_evaluate(&m);
    test_ranks ranks;
    test_ranks_open(&ranks, 2, (int[]){ 1, 1 },
                    (ts_context_options){ .threads = 1,
                                          .device_budget.bytes = 2 << 20,
                                          .host_budget.bytes = 1400 << 10 });
    model_team team = model_team_of_parts(&m, &ranks, 0, (int64_t[]){ 0, 3000, 6000 });

    assert_ok(model_team_run(&team));

    /* One layer's features are larger than the host budget. */
    for (int r = 0; r < 2; r++) {
        assert_in_range(team.reports[r].peak_host_bytes, 1, 1400 << 10);
        assert_true(team.reports[r].peak_disk_bytes >= 3000 * 128 * sizeof(float));
    }
    model_team_finish(&team);
    model_expect(&m, 0);
    test_ranks_close(&ranks);
    model_destroy(&m);
    sparse_pairs_destroy(&pairs);
    sparse_voxels_destroy(&voxels);
}

static void check_frozen_unet(void)
{
    check_unet(true);
}

static void a_unet_with_frozen_statistics_matches_exactly(void **state)
{
    (void)state;
    test_for_seeds(test_standins() ? 2 : 10, check_frozen_unet);
}

static void check_training_unet(void)
{
    check_unet(false);
}

static void a_unet_in_training_matches_and_updates_its_statistics(void **state)
{
    (void)state;
    test_for_seeds(test_standins() ? 1 : 6, check_training_unet);
}

/* Each of these would show the library's own order of rows, if it leaked. */
static model_node *by_row(model *m, model_node *x, int64_t choice)
{
    switch (choice) {
    case 0:
        return model_add_values(m, x, model_input(m, x->value.shape));
    case 1:
        return model_multiply(m, model_input(m, (ts_shape){ 2, { x->value.shape.size[0], 1 } }), x);
    case 2:
        return model_dropout(m, x, 0.5);
    case 3:
        return model_concatenate(m, (model_node *[]){ model_input(m, x->value.shape), x }, 2, 1);
    case 4:
        return model_concatenate(m,
                                 (model_node *[]){ model_slice(m, x, 0, 7, INT64_MAX, 1),
                                                   model_slice(m, x, 0, 0, 7, 1) },
                                 2, 0);
    default:
        return model_reshape(m, model_permute(m, x, (int32_t[]){ 1, 0 }), x->value.shape);
    }
}

static void other_layers_see_rows_in_the_order_of_their_voxels(void **state)
{
    (void)state;
    test_seed(1);
    sparse_rig rig = roomy_rig();
    sparse_voxels voxels = sparse_voxels_create(&rig, sparse_surface(90), NULL);
    sparse_pairs pairs = sparse_pairs_create(&rig, sparse_submanifold(3), &voxels);
    for (int64_t choice = 0; choice < 6; choice++) {
        model m = { .options = { .training = true, .seed = 5 } };
        model_node *x = model_input(&m, (ts_shape){ 2, { 90, 2 } });
        sparse_link link = sparse_model_link(&m, &pairs);
        x = by_row(&m, sparse_model_conv_layer(&m, x, link, 3), choice);
        model_output(&m, sparse_model_max_pool(&m, x, link));
        model_check(&m, 0);
        model_destroy(&m);
    }
    sparse_pairs_destroy(&pairs);
    sparse_voxels_destroy(&voxels);
}

/* A quarter turn of an even grid keeps every count, and so every shape, but no list of rows. */
static reference_voxels surface_turned(int64_t count, int turns)
{
    test_seed(1);
    reference_voxels sites = sparse_surface(count);
    for (int64_t i = 0; i < count * turns; i++) {
        int64_t *at = sites.sites[i % count].at;
        int64_t x = at[1];
        at[1] = 1 - at[2];
        at[2] = x;
    }
    return sites;
}

static void one_graph_takes_other_pairs_at_every_step(void **state)
{
    (void)state;
    int64_t count = test_standins() ? 130 : 900;
    sparse_rig maker = roomy_rig();
    sparse_rig rig = { .context = test_context(1, 0), .slack_bytes = 24 * (uint64_t)count };
    ts_graph *graph = NULL;
    for (int step = 0; step < 4; step++) {
        unet u = { .exact = true };
        unet_create(&u, &maker, surface_turned(step < 2 ? count : step == 2 ? 0 : count / 2, step));
        if (graph)
            ts_graph_destroy(u.m.graph);
        u.m.graph = graph = graph ? graph : u.m.graph;
        for (int set = 0; set < PAIR_SETS; set++)
            assert_ok(ts_graph_bind_pairs(graph, u.links[set].id, u.pairs[set].handle));

        sparse_run(&rig, model_run(&u.m, rig.context, NULL));
        rig.slack_bytes = 0; /* the budget stays, so that a cached plan could be mistaken */
        unet_expect(&u);

        for (int set = 0; set < PAIR_SETS; set++)
            assert_ok(ts_graph_bind_pairs(graph, u.links[set].id, NULL));
        u.m.graph = NULL;
        unet_destroy(&u);
    }
    ts_graph_destroy(graph);
    ts_context_destroy(rig.context);
}

static void a_tape_keeps_pairs_that_outlive_their_handles_graph_and_context(void **state)
{
    (void)state;
    test_seed(1);
    sparse_rig maker = { .context = test_context(1, 0) };
    unet u = { .exact = true };
    unet_create(&u, &maker, sparse_surface(150));
    ts_context_destroy(maker.context);
    release_handles(&u);

    ts_context *context = test_context(1, 0);
    ts_tape *tape;
    model_bind(&u.m);
    assert_ok(ts_graph_forward(context, u.m.graph, NULL, &tape));
    for (int set = 0; set < PAIR_SETS; set++)
        assert_ok(ts_graph_bind_pairs(u.m.graph, u.links[set].id, NULL));
    for (int pass = 0; pass < 2; pass++) {
        assert_ok(ts_graph_backward(context, u.m.graph, tape));
        unet_expect(&u);
    }
    ts_context_destroy(context);
    unet_destroy(&u);
    ts_tape_destroy(tape);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        seeded_test(a_unet_with_frozen_statistics_matches_exactly),
        seeded_test(a_unet_in_training_matches_and_updates_its_statistics),
        cmocka_unit_test(rows_keep_their_spatial_order_through_detach),
        cmocka_unit_test(ranks_keep_their_share_of_the_features_and_send_few_rows),
        cmocka_unit_test(ranks_gather_from_their_disks_and_their_loans),
        cmocka_unit_test(other_layers_see_rows_in_the_order_of_their_voxels),
        cmocka_unit_test(one_graph_takes_other_pairs_at_every_step),
        cmocka_unit_test(a_tape_keeps_pairs_that_outlive_their_handles_graph_and_context),
    };
    return cmocka_run_group_tests(tests, NULL, model_close_devices);
}
