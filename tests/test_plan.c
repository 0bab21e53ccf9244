/* The planner and its checker alone, for GPUs that are only described. */
#include "core/integer.h"
#include "ops/activation/activation.h"
#include "ops/conv/conv.h"
#include "plan/check.h"
#include "plan/planner.h"
#include "plan/route.h"
#include "support/check.h"
#include "support/conv_case.h"
#include "support/devices.h"

typedef struct subject {
    ts_dag graph;
    ts_operand operands[5];
    ts_request request;
    ts_machine machine;
    int workspace_queries;
    ts_plan *plan;
} subject;

/* As large as the tile's output, like a hungry cuDNN engine's. */
static ts_status workspace(void *user, const ts_tile *tile, int64_t *bytes)
{
    ((subject *)user)->workspace_queries++;
    *bytes = 4 * ts_box_volume(&tile->output);
    return TS_OK;
}

static void add_operand(subject *s, int64_t tensor, bool is_result)
{
    const ts_shape *shape = &ts_dag_vertex_of(&s->graph, tensor)->node.output;
    ts_view view = ts_view_dense(NULL, TS_FLOAT32, shape, TS_CHANNELS_FIRST);
    ts_operand *operand = &s->operands[s->request.operand_count++];
    *operand = (ts_operand){ tensor, is_result, .storage = { .aligned = true } };
    memcpy(operand->storage.strides, view.strides, sizeof view.strides);
}

/* The layer is applied `depth` times, with one weight. */
static ts_status plan_deep(subject *s, reference_conv conv, int depth, bool backward, int devices,
                           int64_t budget)
{
    *s = (subject){
        .request = { .graph = &s->graph, .operands = s->operands },
        .machine = { .device_count = devices,
                     .name = "a GPU",
                     .traits = { .overlaps = true,
                                 .half_tiles = true,
                                 .alignment = 16,
                                 .max_tile_elements = INT32_MAX,
                                 .flops_per_s = 50e12,
                                 .memory_bytes_per_s = 2e12,
                                 .link_bytes_per_s = 25e9,
                                 .launch_s = 10e-6 },
                     .budget_bytes = budget,
                     .host_budget_bytes = 64 * TS_GIB,
                     .staging_bytes = 48 * TS_MIB,
                     .workspace = workspace,
                     .user = s },
    };
    ts_conv_settings settings = ts_conv_settings_of(&conv.options);
    int64_t inputs[2];
    assert_ok(ts_dag_input(&s->graph, &conv.input, &inputs[0]));
    assert_ok(ts_dag_input(&s->graph, &conv.weight, &inputs[1]));
    int64_t output = inputs[0];
    for (int i = 0; i < depth; i++)
        assert_ok(ts_dag_apply(&s->graph, &ts_conv_op, &settings, sizeof settings,
                               (int64_t[]){ output, inputs[1] }, 2, &output));
    for (int i = 0; i < 2; i++) {
        add_operand(s, ts_value_tensor(inputs[i]), false);
        if (backward)
            add_operand(s, ts_gradient_tensor(inputs[i]), true);
    }
    add_operand(s, backward ? ts_gradient_tensor(output) : ts_value_tensor(output), !backward);
    return ts_plan_create(&s->request, &s->machine, &s->plan);
}

static ts_status plan(subject *s, reference_conv conv, bool backward, int devices, int64_t budget)
{
    return plan_deep(s, conv, 1, backward, devices, budget);
}

static ts_status check(const subject *s)
{
    return ts_plan_check(s->plan, &s->request, &s->machine);
}

static void release(subject *s)
{
    ts_plan_destroy(s->plan);
    ts_dag_release(&s->graph);
}

static reference_conv image_layer(int64_t channels, int64_t side, int64_t kernel)
{
    return conv_plain((ts_shape){ 4, { 1, channels, side, side } },
                      (ts_shape){ 4, { channels, channels, kernel, kernel } }, 1, kernel / 2);
}

static void eight_gpus_share_a_layer_evenly_in_few_tile_shapes(void **state)
{
    (void)state;
    subject s;
    assert_ok(plan(&s, image_layer(256, 4096, 3), false, 8, TS_GIB));
    assert_ok(check(&s));

    assert_int_equal(s.plan->strands.count, 8);
    for (int i = 0; i < 8; i++) {
        const ts_strand *strand = &s.plan->strands.at[i];
        int64_t tiles = 0;
        for (int step = 0; step < strand->step_count; step++)
            tiles += s.plan->steps.at[strand->first_step + step].ends_tile;
        assert_in_range(tiles, s.plan->tiles / 8, s.plan->tiles / 8 + 1);
    }
    const ts_stage_summary *stage = &s.plan->stages.at[0];
    assert_true(stage->read_elements < stage->input_elements * 11 / 10);
    assert_in_range(s.workspace_queries, 1, 40);
    release(&s);
}

static void the_worker_waits_for_a_tile_only_when_its_staging_memory_is_needed(void **state)
{
    (void)state;
    subject s;
    assert_ok(plan(&s, image_layer(64, 512, 3), false, 1, 16 * TS_MIB));
    int64_t launched = 0;
    int64_t unpacked = 0;
    for (const ts_step *step = s.plan->steps.at; launched < s.plan->tiles; step++) {
        launched += step->kind == TS_STEP_LAUNCH;
        if (step->lane == TS_LANE_HOST && step->after[TS_LANE_OUT] >= 0)
            assert_int_equal(launched, ++unpacked + 1 + TS_STAGING_CHUNKS);
    }
    assert_true(unpacked > 4);
    release(&s);
}

static void tiles_stay_under_two_billion_elements_however_much_is_free(void **state)
{
    (void)state;
    subject s;
    reference_conv conv =
        conv_plain((ts_shape){ 4, { 1, 2, 32800, 32800 } }, (ts_shape){ 4, { 2, 1, 3, 3 } }, 1, 1);
    assert_ok(plan(&s, conv, false, 1, 1024 * TS_GIB));

    /* On the device nothing has to travel, so one tile would be the fastest. */
    ts_plan_destroy(s.plan);
    for (int i = 0; i < s.request.operand_count; i++)
        s.operands[i].storage.on_device = true;
    assert_ok(ts_plan_create(&s.request, &s.machine, &s.plan));

    assert_ok(check(&s));
    assert_true(s.plan->tiles > 1);
    assert_true(ts_shape_volume(&s.plan->stages.at[0].tile) <= INT32_MAX);
    release(&s);
}

static void one_convolutions_input_gradient_is_never_added_up(void **state)
{
    (void)state;
    subject s;
    assert_ok(plan(&s, image_layer(32, 1024, 3), true, 2, 8 * TS_MIB));
    assert_ok(check(&s));
    assert_int_equal(s.plan->stages.count, 2);
    for (const ts_step *step = s.plan->steps.at; step < s.plan->steps.at + s.plan->steps.count;
         step++)
        if (step->kind == TS_STEP_COPY && step->mode != TS_COPY_SET)
            assert_int_equal(s.plan->blocks.at[s.plan->refs.at[step->first_ref].block].tensor,
                             ts_gradient_tensor(1));
    release(&s);

    /* With no halo, one pass over the output's gradient gives both gradients. */
    assert_ok(plan(&s, image_layer(32, 1024, 1), true, 2, 8 * TS_MIB));
    assert_ok(check(&s));
    assert_int_equal(s.plan->stages.count, 1);
    release(&s);
}

static void the_limit_on_tiles_sets_the_smallest_budget_of_a_huge_tensor(void **state)
{
    (void)state;
    subject s;
    /* 2^18 tiles of 16 x 16 pixels take under 1 MiB, with both their slots and the weights. */
    assert_fails(plan(&s, image_layer(64, 8192, 3), false, 1, TS_KIB), TS_ERR_MEMORY, "at least");
    assert_in_range(test_budget_named(), 64 * TS_KIB, TS_MIB);
    release(&s);

    assert_fails(plan(&s, image_layer(64, 1 << 20, 3), false, 1, TS_MIB), TS_ERR_MEMORY,
                 "at least");
    release(&s);
}

static void a_tiny_staging_allowance_does_not_inflate_the_plan(void **state)
{
    (void)state;
    subject s;
    assert_ok(plan(&s, image_layer(64, 8192, 1), false, 1, TS_GIB));
    ts_plan_destroy(s.plan);
    s.machine.staging_bytes = TS_KIB;
    assert_ok(ts_plan_create(&s.request, &s.machine, &s.plan));
    assert_in_range(ts_plan_size(s.plan) + s.plan->pinned_bytes[0], 1, 32 * TS_MIB);
    release(&s);
}

static void what_a_long_stride_skips_is_not_loaded(void **state)
{
    (void)state;
    subject s;
    reference_conv conv = conv_plain((ts_shape){ 4, { 1, 3, 20000, 20000 } },
                                     (ts_shape){ 4, { 1, 3, 1, 1 } }, 10000, 0);
    assert_ok(plan(&s, conv, false, 1, 4 * TS_KIB));
    assert_int_equal(s.plan->stages.at[0].read_elements, 12);
    release(&s);
}

static ts_status refuse_large_tiles(void *user, const ts_tile *tile, int64_t *bytes)
{
    (void)user;
    *bytes = ts_box_volume(&tile->output) > TS_MIB ? TS_WORKSPACE_REFUSED : 0;
    return TS_OK;
}

static void a_tile_that_its_kernel_refuses_is_cut_smaller_but_not_to_crumbs(void **state)
{
    (void)state;
    subject s;
    assert_ok(plan(&s, image_layer(64, 4096, 3), false, 1, 64 * TS_GIB));
    assert_true(ts_shape_volume(&s.plan->stages.at[0].tile) > 4 * TS_MIB);
    ts_plan_destroy(s.plan);
    s.machine.workspace = refuse_large_tiles;
    assert_ok(ts_plan_create(&s.request, &s.machine, &s.plan));
    assert_in_range(ts_shape_volume(&s.plan->stages.at[0].tile), TS_MIB / 8, TS_MIB);
    release(&s);
}

/* The nth step of a kind in a lane. */
static ts_step *find(const subject *s, ts_step_kind kind, ts_lane lane, int nth)
{
    for (int64_t i = 0; i < s->plan->steps.count; i++)
        if (s->plan->steps.at[i].kind == kind && s->plan->steps.at[i].lane == lane && nth-- == 0)
            return &s->plan->steps.at[i];
    test_stop("the plan has no such step");
}

static ts_ref *ref_of(const subject *s, const ts_step *step, int index)
{
    return &s->plan->refs.at[step->first_ref + index];
}

static ts_block *block_of(const subject *s, const ts_step *step, int index)
{
    return &s->plan->blocks.at[ref_of(s, step, index)->block];
}

/* Changes one field, expects the checker to name the fault, and changes it back. */
#define expect_caught(field, value, fault)               \
    do {                                                 \
        __typeof__(field) right = (field);               \
        (field) = (value);                               \
        assert_fails(check(&s), TS_ERR_INTERNAL, fault); \
        (field) = right;                                 \
        assert_ok(check(&s));                            \
    } while (0)

static void the_checker_catches_each_kind_of_fault(void **state)
{
    (void)state;
    subject s;
    assert_ok(plan(&s, image_layer(16, 256, 3), false, 2, TS_MIB));
    ts_step *first = find(&s, TS_STEP_LAUNCH, TS_LANE_COMPUTE, 0);
    ts_step *third = find(&s, TS_STEP_LAUNCH, TS_LANE_COMPUTE, 2);
    ts_block *output = block_of(&s, first, TS_SLOT_OUTPUT);

    expect_caught(s.machine.budget_bytes, TS_MIB / 8, "over the budget");
    expect_caught(output->offset, TS_MIB, "out of place");
    expect_caught(output->offset, block_of(&s, first, TS_SLOT_INPUTS)->offset, "overlaps");
    expect_caught(*ref_of(&s, third, TS_SLOT_INPUTS), *ref_of(&s, first, TS_SLOT_INPUTS),
                  "overlaps");
    expect_caught(ref_of(&s, third, TS_SLOT_INPUTS)->box, output->box, "outside a block");
    expect_caught(output->device, 1, "another device");
    expect_caught(first->after[TS_LANE_IN], -1, "does not wait");
    expect_caught(s.plan->steps.at[first->after[TS_LANE_IN]].signals, false, "not been recorded");
    expect_caught(s.plan->strands.at[1].step_count, s.plan->strands.at[1].step_count - 1,
                  "never written");
    expect_caught(s.operands[2].is_result, false, "caller's inputs");
    expect_caught(s.machine.traits.max_tile_elements, 100, "too large");
    release(&s);
}

static void a_pointwise_result_takes_its_inputs_place_only_where_the_device_allows(void **state)
{
    (void)state;
    subject s;
    assert_ok(plan(&s, image_layer(16, 256, 3), false, 1, TS_MIB));
    int64_t value = s.operands[--s.request.operand_count].tensor / 2;
    ts_activation_settings relu = { .kind = TS_ACTIVATION_RELU };
    for (int i = 0; i < 2; i++)
        assert_ok(ts_dag_apply(&s.graph, &ts_activation_op, &relu, sizeof relu, &value, 1, &value));
    add_operand(&s, ts_value_tensor(value), true);

    for (int allowed = 0; allowed < 2; allowed++) {
        ts_plan_destroy(s.plan);
        s.machine.traits.overwrites = allowed;
        assert_ok(ts_plan_create(&s.request, &s.machine, &s.plan));
        assert_ok(check(&s));
        const ts_step *launch = find(&s, TS_STEP_LAUNCH, TS_LANE_COMPUTE, 1);
        assert_int_equal(block_of(&s, launch, TS_SLOT_OUTPUT)->offset ==
                             block_of(&s, launch, TS_SLOT_INPUTS)->offset,
                         allowed);
    }
    ts_block *output = block_of(&s, find(&s, TS_STEP_LAUNCH, TS_LANE_COMPUTE, 1), TS_SLOT_OUTPUT);
    expect_caught(output->offset, output->offset + TS_SLOT_ALIGNMENT, "overlaps");
    expect_caught(s.machine.traits.overwrites, false, "overlaps");
    release(&s);
}

static void the_checker_catches_sums_without_a_start_or_a_fixed_order(void **state)
{
    (void)state;
    subject s;
    assert_ok(plan(&s, image_layer(16, 256, 1), true, 2, TS_MIB));
    ts_strand *strands = s.plan->strands.at;
    const ts_step *last = &s.plan->steps.at[s.plan->steps.count - 1];
    const ts_step *seconds_sum = last - 1; /* into the second device's own block */
    while (seconds_sum->mode != TS_COPY_ADD)
        seconds_sum--;

    expect_caught(strands[0].step_count, 0, "partly written");
    expect_caught(ref_of(&s, seconds_sum, TS_REF_TO)->block, ref_of(&s, last, TS_REF_TO)->block,
                  "another step of its phase");
    release(&s);
}

static void overlapping_tiles_add_only_their_overlap_and_need_no_zeros(void **state)
{
    (void)state;
    subject s;
    assert_ok(plan_deep(&s, image_layer(16, 1024, 3), 2, true, 1, 16 * TS_MIB));
    int64_t elements[3] = { 0 }; /* of the input's gradient, by the mode that stores them */
    ts_step *last[3] = { NULL };
    for (ts_step *step = s.plan->steps.at; step < s.plan->steps.at + s.plan->steps.count; step++) {
        if (step->kind != TS_STEP_COPY || step->lane != TS_LANE_HOST ||
            block_of(&s, step, TS_REF_TO)->tensor != s.operands[1].tensor)
            continue;
        ts_box box = ts_plan_box(s.plan, ref_of(&s, step, TS_REF_TO)->box);
        elements[step->mode] += ts_box_volume(&box);
        last[step->mode] = step;
    }

    assert_int_equal(elements[TS_COPY_ZERO], 0);
    assert_int_equal(elements[TS_COPY_SET], 16 << 20);
    const int64_t *grid = s.plan->stages.at[0].grid.size; /* each cut has 4 rows of overlap */
    assert_int_equal(elements[TS_COPY_ADD],
                     16 * (1020 + 4 * grid[2]) * (1020 + 4 * grid[3]) - (16 << 20));
    if (!last[TS_COPY_SET] || !last[TS_COPY_ADD])
        test_stop("the input's gradient is not stored");
    expect_caught(last[TS_COPY_SET]->mode, TS_COPY_ADD, "partly written");
    expect_caught(last[TS_COPY_ADD]->mode, TS_COPY_SET, "another step of its phase");
    release(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(eight_gpus_share_a_layer_evenly_in_few_tile_shapes),
        cmocka_unit_test(the_worker_waits_for_a_tile_only_when_its_staging_memory_is_needed),
        cmocka_unit_test(tiles_stay_under_two_billion_elements_however_much_is_free),
        cmocka_unit_test(one_convolutions_input_gradient_is_never_added_up),
        cmocka_unit_test(the_limit_on_tiles_sets_the_smallest_budget_of_a_huge_tensor),
        cmocka_unit_test(a_tiny_staging_allowance_does_not_inflate_the_plan),
        cmocka_unit_test(what_a_long_stride_skips_is_not_loaded),
        cmocka_unit_test(a_tile_that_its_kernel_refuses_is_cut_smaller_but_not_to_crumbs),
        cmocka_unit_test(the_checker_catches_each_kind_of_fault),
        cmocka_unit_test(a_pointwise_result_takes_its_inputs_place_only_where_the_device_allows),
        cmocka_unit_test(the_checker_catches_sums_without_a_start_or_a_fixed_order),
        cmocka_unit_test(overlapping_tiles_add_only_their_overlap_and_need_no_zeros),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
