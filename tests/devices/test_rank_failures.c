/* What goes wrong on one rank comes back on all, and leaves them usable. */
#include "api/context.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/model_network.h"
#include "support/model_norm.h"
#include "support/model_ranks.h"
#include "support/random.h"

#define RANKS 3
#define CULPRIT 1

typedef struct scene {
    model m;
    test_ranks ranks;
    model_team team;
} scene;

static scene s;

static void set_scene(ts_context_options options)
{
    test_seed(1);
    s.m = (model){ .options.training = 1 };
    model_node *x = model_input(&s.m, (ts_shape){ 4, { 1, 2, 12, 6 } });
    model_fill(x, -1, 1);
    x = model_batch_norm_layer(&s.m, model_sparse_conv(&s.m, x, 2, 3, 1), false);
    model_output(&s.m, model_sparse_conv(&s.m, x, 2, 3, 1));
    s.m.floor = 2e-6 * model_evaluate(&s.m);
    options.threads = 1;
    test_ranks_open(&s.ranks, RANKS, (int[]){ 1, 1, 1 }, options);
    s.team = model_team_of_parts(&s.m, &s.ranks, 2, (int64_t[]){ 0, 4, 8, 12 });
}

static void clear_scene(void)
{
    model_team_finish(&s.team);
    test_ranks_close(&s.ranks);
    model_destroy(&s.m);
}

/* With fresh tensors, since a forward pass that got through has updated the running statistics. */
static void expect_usable(void)
{
    model_team_finish(&s.team);
    s.team = model_team_of_parts(&s.m, &s.ranks, 2, (int64_t[]){ 0, 4, 8, 12 });
    assert_ok(model_team_run(&s.team));
    for (int i = 0; i < s.team.deal_count; i++)
        test_deal_collect(&s.team.deals[i]);
    model_expect(&s.m, 2e-4);
}

static void expect_on_all(ts_status status, const char *part)
{
    assert_int_equal(model_team_run(&s.team), status);
    for (int r = 0; r < RANKS; r++)
        assert_contains(s.ranks.at[r].message, part);
}

/* Runs with the culprit's input changed. */
static void expect_refusal(ts_tensor input, const char *part)
{
    ts_graph *graph = s.team.graphs[CULPRIT];
    const test_deal *deals = s.team.deals;
    assert_ok(ts_graph_bind(graph, s.m.nodes[0]->id, &input, &deals[1].tensors[CULPRIT]));
    expect_on_all(TS_ERR_ARGUMENT, part);
    assert_ok(ts_graph_bind(graph, s.m.nodes[0]->id, &deals[0].tensors[CULPRIT],
                            &deals[1].tensors[CULPRIT]));
}

static void a_bad_argument_is_told_to_all_with_its_rank(void **state)
{
    (void)state;
    set_scene((ts_context_options){ 0 });
    ts_tensor input = s.team.deals[0].tensors[CULPRIT];
    input.data = NULL;
    expect_refusal(input, "rank 1: the data of ");

    input = s.team.deals[0].tensors[CULPRIT];
    input.part.end--;
    expect_refusal(input, "rank 2 has 8 to 12 of axis 2");

    input = s.team.deals[0].tensors[CULPRIT];
    input.dtype = TS_FLOAT16;
    expect_refusal(input, "1x2x12x6 float32 in parts along axis 2 on rank 0, and 1x2x12x6 float16");
    expect_usable();
    clear_scene();
}

typedef struct unlike {
    int64_t height, padding;
} unlike;

static ts_status convolve_unlike(test_rank *rank, void *user)
{
    unlike own = rank->number == CULPRIT ? *(const unlike *)user : (unlike){ 6, 0 };
    float x[8 * 4] = { 0 };
    float y[8 * 4];
    ts_tensor input = TS_TENSOR_INIT;
    ts_tensor weight = TS_TENSOR_INIT;
    ts_tensor output = TS_TENSOR_INIT;
    ts_conv_options options = TS_CONV_OPTIONS_INIT;
    options.padding_before[0] = own.padding;
    options.padding_after[0] = 1 - own.padding;
    int64_t shape[] = { 1, 1, own.height, 4 };
    TS_TRY(
        ts_tensor_describe_part(rank->context, x, TS_FLOAT32, 4, shape, TS_CHANNELS_FIRST, &input));
    TS_TRY(ts_tensor_describe_part(rank->context, y, TS_FLOAT32, 4, shape, TS_CHANNELS_FIRST,
                                   &output));
    TS_TRY(ts_tensor_describe(x, TS_FLOAT32, 4, (int64_t[]){ 1, 1, 2, 1 }, TS_CHANNELS_FIRST,
                              &weight));
    return ts_conv_forward(rank->context, &options, &input, &weight, NULL, &output);
}

static ts_status drop_out(test_rank *rank, void *user)
{
    uint64_t seed = rank->number == CULPRIT ? *(const uint64_t *)user : 1;
    float numbers[2][8] = { 0 };
    ts_tensor tensors[2] = { TS_TENSOR_INIT, TS_TENSOR_INIT };
    for (int i = 0; i < 2; i++)
        TS_TRY(ts_tensor_describe(numbers[i], TS_FLOAT32, 1, (int64_t[]){ 8 }, TS_CHANNELS_FIRST,
                                  &tensors[i]));
    ts_graph *graph;
    TS_TRY(ts_graph_create(&graph));
    ts_value x = ts_graph_parameter(graph, "x", &tensors[0], NULL);
    ts_status status = ts_graph_bind(graph, ts_graph_dropout(graph, x, 0.5), &tensors[1], NULL);
    ts_pass_options options = { sizeof options, .training = 1, .dropout_seeds = &seed,
                                .dropout_seed_count = 1 };
    if (status == TS_OK)
        status = ts_graph_forward(rank->context, graph, &options, NULL);
    ts_graph_destroy(graph);
    return status;
}

static void ranks_that_disagree_are_told_how(void **state)
{
    (void)state;
    set_scene((ts_context_options){ 0 });
    assert_fails(
        test_ranks_run(&s.ranks, convolve_unlike, &(unlike){ 8, 0 }), TS_ERR_ARGUMENT,
        "disagree on input: it is 1x1x6x4 float32 in parts along axis 2 on rank 0, and 1x1x8x4");
    assert_fails(test_ranks_run(&s.ranks, convolve_unlike, &(unlike){ 6, 1 }), TS_ERR_ARGUMENT,
                 "ranks 0 and 1 disagree on the layers, or their options");
    assert_ok(test_ranks_run(&s.ranks, convolve_unlike, &(unlike){ 6, 0 }));
    assert_fails(test_ranks_run(&s.ranks, drop_out, &(uint64_t){ 2 }), TS_ERR_ARGUMENT,
                 "ranks 0 and 1 disagree on dropout_seeds");
    assert_ok(test_ranks_run(&s.ranks, drop_out, &(uint64_t){ 1 }));
    clear_scene();
}

static void a_part_needs_ranks_that_share_a_sample(void **state)
{
    (void)state;
    set_scene((ts_context_options){ .sharing = TS_SHARE_WEIGHTS });
    expect_on_all(TS_ERR_ARGUMENT,
                  "without ranks that share a sample, a part must go from 0 to 12");

    ts_tensor outside = s.team.deals[0].tensors[0];
    outside.part.end = 13;
    assert_fails(ts_graph_bind(s.team.graphs[0], s.m.nodes[0]->id, &outside, NULL), TS_ERR_ARGUMENT,
                 "its part is 0 to 13 of axis 2");
    clear_scene();
}

static void statistics_stay_as_they_were_if_another_rank_fails(void **state)
{
    (void)state;
    set_scene((ts_context_options){ .sharing = TS_SHARE_WEIGHTS });
    model_team_finish(&s.team);
    model m = { .options.training = 1 };
    model_node *x = model_input(&m, (ts_shape){ 4, { 3, 2, 4, 4 } });
    model_node *norm = model_batch_norm_layer(&m, x, false);
    model_output(&m, norm);
    model_evaluate(&m);
    s.team = model_team_of_samples(&m, &s.ranks, 0, (int64_t[]){ 0, 1, 2, 3 }, false);
    test_set_budget(s.ranks.at[CULPRIT].context, 1);

    expect_on_all(TS_ERR_MEMORY, "rank 1: ");

    clear_scene(); /* which sees that every rank has the same statistics */
    test_array_expect(&norm->inputs[MODEL_NORM_MEAN]->value, "the running mean", 0);
    model_destroy(&m);
}

static int cancel_on_nth(void *user, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return --*(int *)user == 0;
}

static void a_rank_that_cancels_at_any_tile_stops_all(void **state)
{
    (void)state;
    set_scene((ts_context_options){ 0 });
    int left = 0;
    s.ranks.at[CULPRIT].context->settings.options.progress = cancel_on_nth;
    s.ranks.at[CULPRIT].context->settings.options.user = &left;
    int nth = 1;
    for (;; nth++) {
        left = nth;
        ts_status status = model_team_run(&s.team);
        if (left > 0)
            break;
        assert_fails(status, TS_ERR_CANCELLED, "rank 1: cancelled");
    }
    assert_true(nth > 6);
    left = -1;
    expect_usable();
    clear_scene();
}

/* The count is the process's, so it falls on whichever rank gets there. */
static void a_failed_allocation_anywhere_leaves_no_rank_waiting(void **state)
{
    (void)state;
    set_scene((ts_context_options){ .timeout_s = 30 });
    int failures = 0;
    for (int64_t nth = 1;; nth += 1 + nth / 24) {
        for (int r = 0; r < RANKS; r++)
            assert_ok(ts_context_trim(s.ranks.at[r].context, TS_TRIM_ALL));
        ts_alloc_fail_at(nth);
        ts_status status = model_team_run(&s.team);
        if (ts_alloc_fail_at(0) > 0)
            break;
        if (status != TS_OK)
            assert_int_equal(status, TS_ERR_MEMORY);
        failures += status != TS_OK;
    }
    assert_true(failures > 20);
    expect_usable();
    clear_scene();
}

static void a_gpu_that_faults_ends_the_call_on_all(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    set_scene((ts_context_options){ .timeout_s = 30 });
    assert_ok(model_team_run(&s.team));
    test_standins()->fail_nth_on(CULPRIT, STANDIN_LAUNCH, 4, STANDIN_FAULT);

    expect_on_all(TS_ERR_DEVICE, "rank 1: ");

    assert_contains(ts_error_message(), "cuda:1");
    test_standins()->restore();
    expect_usable();
    clear_scene();
}

static void a_failure_of_nccl_ends_the_call_and_the_next_joins_again(void **state)
{
    (void)state;
    if (!test_standins())
        skip();
    set_scene((ts_context_options){ .timeout_s = 30 });
    assert_ok(model_team_run(&s.team));
    test_standins()->fail_nccl(CULPRIT, 2);

    expect_on_all(TS_ERR_DEVICE, "rank 1: ");

    expect_usable();
    clear_scene();
}

static ts_status wait_for_the_silent(test_rank *rank, void *user)
{
    (void)user;
    if (rank->number == CULPRIT)
        return TS_ERR_RANK;
    return ts_graph_forward(rank->context, s.team.graphs[rank->number], NULL, NULL);
}

static void a_silent_rank_is_named_after_the_timeout(void **state)
{
    (void)state;
    set_scene((ts_context_options){ .timeout_s = 2 });

    assert_fails(test_ranks_run(&s.ranks, wait_for_the_silent, NULL), TS_ERR_RANK,
                 "rank 1 has not answered rank 0");
    assert_fails(test_ranks_run(&s.ranks, wait_for_the_silent, NULL), TS_ERR_RANK,
                 "was lost earlier");

    clear_scene();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_argument_is_told_to_all_with_its_rank),
        cmocka_unit_test(ranks_that_disagree_are_told_how),
        cmocka_unit_test(a_part_needs_ranks_that_share_a_sample),
        cmocka_unit_test(statistics_stay_as_they_were_if_another_rank_fails),
        cmocka_unit_test(a_rank_that_cancels_at_any_tile_stops_all),
        cmocka_unit_test(a_failed_allocation_anywhere_leaves_no_rank_waiting),
        cmocka_unit_test(a_gpu_that_faults_ends_the_call_on_all),
        cmocka_unit_test(a_failure_of_nccl_ends_the_call_and_the_next_joins_again),
        cmocka_unit_test(a_silent_rank_is_named_after_the_timeout),
    };
    return cmocka_run_group_tests(tests, NULL, model_close_devices);
}
