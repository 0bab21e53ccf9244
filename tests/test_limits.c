/* Every limit of the C API. A call at a limit is accepted, and planned where it is too large to
 * run. One beyond it is refused with the argument, the value and the limit. */
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>

#include "core/alloc.h"
#include "core/integer.h"
#include "support/check.h"
#include "support/scratch.h"
#include "support/usage.h"

#define TWO_TO(power) ((int64_t)1 << (power))
#define SHAPE(...) TS_COUNT(((int64_t[]){ __VA_ARGS__ })), ((int64_t[]){ __VA_ARGS__ })

/* An input with more elements gets no gradient, which would have to be written whole. */
#define LARGEST_TRAINED TWO_TO(32)

typedef struct limit {
    const char *argument;
    ts_status (*attempt)(size_t field, int64_t value);
    int64_t least, most;
    const char *stated; /* how a message gives `most`, if not in digits */
    size_t field;       /* an offset in the attempt's options */
    bool is_32_bit;
} limit;

static const int64_t ones[TS_MAX_RANK + 1] = { 1, 1, 1, 1, 1, 1, 1, 1, 1 };

static ts_context *planner;
static ts_graph *graph;

static void set(void *options, size_t field, int64_t value)
{
    memcpy((char *)options + field, &value, sizeof value);
}

static ts_tensor tensor_of(int rank, const int64_t *shape)
{
    ts_tensor tensor = TS_TENSOR_INIT;
    assert_ok(ts_tensor_describe(NULL, TS_FLOAT32, rank, shape, TS_CHANNELS_FIRST, &tensor));
    return tensor;
}

static ts_value input(int rank, const int64_t *shape)
{
    ts_tensor tensor = tensor_of(rank, shape);
    bool is_trained = rank == 0 || shape[0] * tensor.strides[0] <= LARGEST_TRAINED;
    return ts_graph_parameter(graph, NULL, &tensor, is_trained ? &tensor : NULL);
}

static void renew_graph(void)
{
    ts_graph_destroy(graph);
    assert_ok(ts_graph_create(&graph));
}

static ts_status bind_output(ts_value value)
{
    int32_t rank;
    int64_t shape[TS_MAX_RANK];
    TS_TRY(ts_graph_shape(graph, value, &rank, shape));
    ts_tensor tensor = tensor_of(rank, shape);
    return ts_graph_bind(graph, value, &tensor, &tensor);
}

static ts_status plan(ts_value output)
{
    TS_TRY(bind_output(output));
    return ts_graph_plan(planner, graph,
                         &(ts_pass_options){ sizeof(ts_pass_options), .training = 1 });
}

/* The far end of a result that has too many tiles to plan whole. */
static ts_status plan_end(ts_value value)
{
    return plan(ts_graph_slice(graph, value, -1, -4, INT64_MAX, 1));
}

static ts_context *context_with(ts_context_options options)
{
    options.struct_size = sizeof options;
    ts_context *context;
    assert_ok(ts_context_create(&options, &context));
    return context;
}

static ts_status try_context(ts_context_options options)
{
    options.struct_size = sizeof options;
    ts_context *context;
    ts_status status = ts_context_create(&options, &context);
    ts_context_destroy(context);
    return status;
}

/* Checking */

static void check_refusal(const limit *l, int64_t value, bool states_limit)
{
    char given[32];
    char most[32];
    snprintf(given, sizeof given, "%" PRId64, value);
    snprintf(most, sizeof most, "%" PRId64, l->most);
    renew_graph();
    ts_status status = l->attempt(l->field, value);
    const char *message = ts_error_message();
    if (status != TS_ERR_ARGUMENT || !strstr(message, l->argument) || !strstr(message, given) ||
        (states_limit && !strstr(message, l->stated ? l->stated : most)))
        test_stop("%s of %s gave status %d: %s", l->argument, given, status, status ? message : "");
}

static void check_refusals(const limit *l)
{
    if (l->most < INT64_MAX)
        check_refusal(l, l->most + 1, true);
    if (l->least > INT64_MIN)
        check_refusal(l, l->least - 1, false);

    /* Each of these passes for a small number after a cast, a sum or a product. */
    static const int64_t wild[] = { INT32_MAX,  INT32_MIN,  TWO_TO(32) + 1, 1 - TWO_TO(32),
                                    TWO_TO(62), -INT64_MAX, INT64_MAX,      INT64_MIN };
    for (int i = 0; i < (l->is_32_bit ? 2 : TS_COUNT(wild)); i++)
        if (wild[i] < l->least || wild[i] > l->most)
            check_refusal(l, wild[i], false);
}

static void check_limit(const limit *l)
{
    for (int end = 0; end < 2; end++) {
        int64_t value = end ? l->most : l->least;
        renew_graph();
        if (l->attempt(l->field, value) != TS_OK)
            test_stop("%s of %" PRId64 ": %s", l->argument, value, ts_error_message());
    }
    check_refusals(l);
}

#define CHECK_LIMITS(...)                              \
    do {                                               \
        static const limit limits[] = { __VA_ARGS__ }; \
        for (int i = 0; i < TS_COUNT(limits); i++)     \
            check_limit(&limits[i]);                   \
    } while (0)

#define ATTEMPT(name) static ts_status name(size_t field __attribute__((unused)), int64_t value)

/* Tensors */

ATTEMPT(described_rank)
{
    ts_tensor tensor = TS_TENSOR_INIT;
    TS_TRY(ts_tensor_describe(NULL, TS_FLOAT32, (int32_t)value, ones, TS_CHANNELS_LAST, &tensor));
    return plan(ts_graph_relu(graph, ts_graph_parameter(graph, NULL, &tensor, &tensor)));
}

ATTEMPT(bound_rank)
{
    ts_tensor tensor = tensor_of(TS_MAX_RANK, ones);
    tensor.rank = (int32_t)value;
    return plan(ts_graph_relu(graph, ts_graph_parameter(graph, "x", &tensor, NULL)));
}

ATTEMPT(axis_size)
{
    ts_tensor tensor = TS_TENSOR_INIT;
    TS_TRY(ts_tensor_describe(NULL, TS_FLOAT64, SHAPE(value), TS_CHANNELS_FIRST, &tensor));
    return plan_end(ts_graph_parameter(graph, NULL, &tensor, NULL));
}

/* An empty axis does not excuse the others. */
ATTEMPT(beside_other_axes)
{
    ts_tensor tensor = TS_TENSOR_INIT;
    TS_TRY(
        ts_tensor_describe(NULL, TS_INT8, SHAPE(0, TWO_TO(24), value), TS_CHANNELS_LAST, &tensor));
    return plan(ts_graph_relu(graph, ts_graph_parameter(graph, NULL, &tensor, NULL)));
}

ATTEMPT(tensor_stride)
{
    ts_tensor tensor = tensor_of(SHAPE(2));
    tensor.strides[0] = value;
    return plan(ts_graph_relu(graph, ts_graph_parameter(graph, "x", &tensor, NULL)));
}

ATTEMPT(part_end)
{
    ts_tensor tensor = tensor_of(SHAPE(9));
    tensor.part = (ts_part){ 1, 0, 2, value };
    return ts_graph_bind(graph, ts_graph_input(graph, "x"), &tensor, NULL);
}

static ts_status create_npy(const char *path, int32_t rank, const int64_t *shape)
{
    ts_tensor tensor = TS_TENSOR_INIT;
    ts_npy *file;
    ts_status status = ts_npy_create(path, TS_FLOAT32, rank, shape, &tensor, &file);
    ts_npy_close(file);
    return status;
}

ATTEMPT(npy_rank)
{
    return create_npy("a.npy", (int32_t)value, ones);
}

ATTEMPT(npy_size)
{
    return create_npy("a.npy", SHAPE(value, 0));
}

static void tensors_have_limits(void **state)
{
    (void)state;
    CHECK_LIMITS({ "rank", described_rank, 0, TS_MAX_RANK, .is_32_bit = true },
                 { "\"x\" has rank", bound_rank, 0, TS_MAX_RANK, .is_32_bit = true },
                 { "the tensor", axis_size, 0, TWO_TO(48), .stated = "2^48" },
                 { "the tensor", beside_other_axes, 0, TWO_TO(24), .stated = "2^48" },
                 { "\"x\" has a stride", tensor_stride, -TWO_TO(55), TWO_TO(55), .stated = "2^56" },
                 { "its part", part_end, 2, 9, .is_32_bit = false },
                 { "rank", npy_rank, 0, TS_MAX_RANK, .is_32_bit = true },
                 { "shape", npy_size, 0, TWO_TO(48), .stated = "2^48" });
}

/* Layers */

ATTEMPT(conv_option)
{
    ts_conv_options options = TS_CONV_OPTIONS_INIT;
    set(&options, field, value);
    options.transposed = options.output_padding[0] != 0;
    int64_t groups = ts_clamp(options.groups, 1, INT32_MAX);
    int64_t taps = options.dilation[0] ? 1 : 2; /* a tile has to hold a window's whole span */
    ts_value x = input(SHAPE(1, groups, 2));
    return plan(ts_graph_conv(graph, x, input(SHAPE(groups, 1, taps)), TS_VALUE_NONE, &options));
}

ATTEMPT(deform_option)
{
    ts_conv_options options = TS_CONV_OPTIONS_INIT;
    set(&options, field, value);
    ts_value x = input(SHAPE(1, 1, 1, 8));
    ts_value offset = input(SHAPE(1, 2, 1, 8));
    return plan(ts_graph_deform_conv(graph, x, offset, TS_VALUE_NONE, input(SHAPE(1, 1, 1, 1)),
                                     TS_VALUE_NONE, &options));
}

ATTEMPT(pool_option)
{
    ts_pool_options options = TS_POOL_OPTIONS_INIT;
    options.kernel[0] = 2;
    set(&options, field, value);
    return plan(ts_graph_max_pool(graph, input(SHAPE(1, 1, TWO_TO(30))), &options));
}

#define CONV(name) .field = offsetof(ts_conv_options, name)
#define POOL(name) .field = offsetof(ts_pool_options, name)

static void windows_have_limits(void **state)
{
    (void)state;
    CHECK_LIMITS({ "stride[0]", conv_option, 0, INT32_MAX, CONV(stride) },
                 { "dilation[0]", conv_option, 0, INT32_MAX, CONV(dilation) },
                 { "padding_before[0]", conv_option, 0, INT32_MAX, CONV(padding_before) },
                 { "padding_after[0]", conv_option, 0, INT32_MAX, CONV(padding_after) },
                 { "output_padding[0]", conv_option, 0, INT32_MAX, CONV(output_padding) },
                 { "groups", conv_option, 0, INT32_MAX, CONV(groups) },
                 { "stride[0]", deform_option, 0, INT32_MAX, CONV(stride) },
                 { "dilation[0]", deform_option, 0, INT32_MAX, CONV(dilation) },
                 { "kernel[0]", pool_option, 1, TWO_TO(30), POOL(kernel) },
                 { "stride[0]", pool_option, 0, TWO_TO(30), POOL(stride) },
                 { "dilation[0]", pool_option, 0, TWO_TO(30) - 1, POOL(dilation) },
                 { "padding_before[0]", pool_option, 0, 1, POOL(padding_before) },
                 { "padding_after[0]", pool_option, 0, 1, POOL(padding_after) });

    for (int rank = 5; rank <= 6; rank++) {
        renew_graph();
        ts_value x = input(rank, ones);
        ts_status status = plan(ts_graph_conv(graph, x, input(rank, ones), TS_VALUE_NONE, NULL));
        if (rank == 2 + TS_MAX_SPATIAL_AXES)
            assert_ok(status);
        else
            assert_fails(status, TS_ERR_ARGUMENT, "1x1x1x1x1x1 need the same 3 to 5 axes");
    }
}

static void plan_on(void *context)
{
    assert_ok(ts_graph_plan(context, graph, NULL));
}

/* Asked about the whole signal as one tile, oneDNN takes 4 GiB. */
static void a_long_signal_is_planned_in_little_memory(void **state)
{
    (void)state;
    ts_context *context = context_with((ts_context_options){ .devices = "cpu",
                                                             .device_budget.bytes = TS_GIB,
                                                             .host_budget.bytes = 2 * TS_GIB,
                                                             .threads = 1,
                                                             .plan_only = 1 });
    ts_value x = input(SHAPE(1, 1, TWO_TO(24)));
    assert_ok(bind_output(ts_graph_conv(graph, x, input(SHAPE(1, 1, 2)), TS_VALUE_NONE, NULL)));
    int64_t before = test_anonymous_bytes();
    assert_true(test_peak_anonymous_bytes(plan_on, context) - before < TS_GIB);
    ts_context_destroy(context);
}

ATTEMPT(pad_amount)
{
    ts_pad_options options = TS_PAD_OPTIONS_INIT;
    set(&options, field, value);
    return plan_end(ts_graph_pad(graph, input(SHAPE(value < 0 ? TWO_TO(48) : 0)), &options));
}

ATTEMPT(resize_size)
{
    ts_resize_options options = { sizeof options, TS_RESIZE_LINEAR, .size = { value } };
    return plan_end(ts_graph_resize(graph, input(SHAPE(1, 1, 3)), TS_VALUE_NONE, &options));
}

ATTEMPT(reshape_size)
{
    return plan_end(ts_graph_reshape(graph, input(SHAPE(TWO_TO(24), TWO_TO(24))), &value, 1));
}

ATTEMPT(reshape_rank)
{
    return plan(ts_graph_reshape(graph, input(SHAPE(1)), ones, (int32_t)value));
}

static const int32_t last_first[] = { -1, -2, -3, -4, -5, -6, -7, -8 };

ATTEMPT(permute_rank)
{
    ts_value x = input((int)ts_clamp(value, 0, TS_MAX_RANK), ones);
    return plan(ts_graph_permute(graph, x, last_first, (int32_t)value));
}

ATTEMPT(sum_count)
{
    return plan(ts_graph_sum(graph, input(TS_MAX_RANK, ones), last_first, (int32_t)value, 0));
}

ATTEMPT(norm_axes)
{
    return plan(ts_graph_layer_norm(graph, input(SHAPE(2, 2, 2, 2, 2, 2, 2, 2)), TS_VALUE_NONE,
                                    TS_VALUE_NONE, (int32_t)value, NULL));
}

ATTEMPT(norm_groups)
{
    return plan(ts_graph_group_norm(graph, input(SHAPE(1, 6, 4)), TS_VALUE_NONE, TS_VALUE_NONE,
                                    value, NULL));
}

ATTEMPT(slice_argument)
{
    int64_t arguments[] = { 0, 1, 5, 1 };
    arguments[field] = value;
    return plan(ts_graph_slice(graph, input(SHAPE(8, 8, 8)), (int32_t)arguments[0], arguments[1],
                               arguments[2], arguments[3]));
}

static void shapes_have_limits(void **state)
{
    (void)state;
    CHECK_LIMITS({ "before[0]", pad_amount, -TWO_TO(48), TWO_TO(48), "2^48",
                   .field = offsetof(ts_pad_options, before) },
                 { "after[0]", pad_amount, -TWO_TO(48), TWO_TO(48), "2^48",
                   .field = offsetof(ts_pad_options, after) },
                 { "size[0]", resize_size, 1, TWO_TO(48), .stated = "2^48" },
                 { "shape[0]", reshape_size, -1, TWO_TO(48), .stated = "2^48" },
                 { "rank", reshape_rank, 0, TS_MAX_RANK, .is_32_bit = true },
                 { "rank", permute_rank, 0, TS_MAX_RANK, .is_32_bit = true },
                 { "count", sum_count, 0, TS_MAX_RANK, .is_32_bit = true },
                 { "axes", norm_axes, 1, TS_MAX_RANK, .is_32_bit = true },
                 { "groups", norm_groups, 1, 6, .is_32_bit = false },
                 { "axis", slice_argument, -3, 2, .is_32_bit = true },
                 { "begin", slice_argument, INT64_MIN, INT64_MAX, .field = 1 },
                 { "end", slice_argument, INT64_MIN, INT64_MAX, .field = 2 },
                 { "step", slice_argument, 1, INT64_MAX, .field = 3 });
}

/* Any value that a layer gives could be an output, so it keeps to a tensor's limit. */
static void a_result_has_the_limit_of_a_tensor(void **state)
{
    (void)state;
    int32_t rank;
    int64_t shape[TS_MAX_RANK];
    for (int64_t batch = 0; batch < 2; batch++) {
        ts_value column = input(SHAPE(batch, TWO_TO(24), 1));
        ts_value sum = ts_graph_add(graph, column, input(SHAPE(TWO_TO(24))));
        assert_ok(ts_graph_shape(graph, sum, &rank, shape));
        sum = ts_graph_add(graph, column, input(SHAPE(TWO_TO(24) + 1)));
        assert_fails(ts_graph_shape(graph, sum, &rank, shape), TS_ERR_ARGUMENT,
                     "x16777216x16777217, is past the limit of 2^48");
    }
}

typedef struct custom_setting {
    size_t field;
    int64_t value;
} custom_setting;

static int custom_rule(void *user, const ts_tensor *const *inputs, int32_t count,
                       ts_custom_rule *out)
{
    (void)inputs, (void)count;
    const custom_setting *setting = user;
    out->rank = 1;
    memcpy(out->shape, ones, sizeof out->shape);
    out->needs[0][0] = (ts_axis_need){ 0, .after = TWO_TO(48) };
    set(out, setting->field, setting->value);
    if (out->rank == 0)
        out->needs[0][0].output_axis = -1;
    return 0;
}

static int custom_kernel(void *user, const ts_custom_tile *tile)
{
    (void)user, (void)tile;
    return 1;
}

static ts_value custom(custom_setting *setting, int32_t count)
{
    ts_custom_op op = {
        sizeof op, NULL, custom_rule, custom_kernel, custom_kernel, .user = setting
    };
    ts_value x = input(SHAPE(8));
    return ts_graph_custom(graph, &op, (ts_value[]){ x, x, x, x, x, x }, count);
}

ATTEMPT(rule_field)
{
    custom_setting setting = { field, value };
    return plan_end(ts_graph_reshape(graph, custom(&setting, 1), &(int64_t){ -1 }, 1));
}

ATTEMPT(custom_count)
{
    return plan(custom(&(custom_setting){ offsetof(ts_custom_rule, rank), 1 }, (int32_t)value));
}

#define RULE(name) .field = offsetof(ts_custom_rule, name)

static void custom_operations_have_limits(void **state)
{
    (void)state;
    CHECK_LIMITS(
        { "count", custom_count, 1, TS_MAX_CUSTOM_INPUTS, .is_32_bit = true },
        { "rank", rule_field, 0, TS_MAX_RANK, RULE(rank) },
        { "shape[0]", rule_field, 0, TWO_TO(48), "2^48", RULE(shape) },
        { "output_axis", rule_field, -1, 0, "1 axes", RULE(needs[0][0].output_axis) },
        { "stride", rule_field, 0, TWO_TO(60), RULE(needs[0][0].stride) },
        { "before", rule_field, -TWO_TO(48), TWO_TO(48), "2^48", RULE(needs[0][0].before) },
        { "after", rule_field, 0, TWO_TO(48), "2^48", RULE(needs[0][0].after) });
}

/* Sparse tensors */

static ts_status plan_sparse(int64_t rows, int64_t axes, const ts_voxels_options *grid,
                             const ts_pairs_options *options)
{
    ts_tensor coordinates = TS_TENSOR_INIT;
    TS_TRY(
        ts_tensor_describe(NULL, TS_INT64, SHAPE(rows, 1 + axes), TS_CHANNELS_FIRST, &coordinates));
    ts_voxels *voxels;
    TS_TRY(ts_voxels_create(planner, grid, &coordinates, &voxels));
    ts_pairs *pairs;
    ts_status status = ts_pairs_create(planner, options, voxels, &pairs);
    ts_voxels_destroy(voxels);
    TS_TRY(status);
    ts_value joined = ts_graph_input(graph, "pairs");
    assert_ok(ts_graph_bind_pairs(graph, joined, pairs));
    ts_pairs_destroy(pairs);
    return plan(ts_graph_sparse_max_pool(graph, input(SHAPE(rows, 4)), joined));
}

ATTEMPT(grid_extent)
{
    return plan_sparse(
        10, 2, &(ts_voxels_options){ sizeof(ts_voxels_options), .extent = { value } }, NULL);
}

ATTEMPT(pairs_option)
{
    ts_pairs_options options = { sizeof options, .kind = TS_PAIRS_STRIDED };
    set(&options, field, value);
    return plan_sparse(10, 2, NULL, &options);
}

ATTEMPT(coordinate)
{
    int64_t row[] = { 0, 0, value };
    ts_tensor tensor = TS_TENSOR_INIT;
    assert_ok(ts_tensor_describe(row, TS_INT64, SHAPE(1, 3), TS_CHANNELS_FIRST, &tensor));
    ts_context *context = context_with((ts_context_options){ .devices = "cpu", .threads = 1 });
    ts_voxels *voxels;
    ts_status status = ts_voxels_create(context, NULL, &tensor, &voxels);
    ts_voxels_destroy(voxels);
    ts_context_destroy(context);
    return status;
}

#define PAIRS(name) .field = offsetof(ts_pairs_options, name)

static void sparse_tensors_have_limits(void **state)
{
    (void)state;
    CHECK_LIMITS(
        { "extent[0]", grid_extent, 0, TWO_TO(40), .stated = "2^40" },
        { "row 0 of coordinates", coordinate, 1 - TWO_TO(40), TWO_TO(40) - 1, .stated = "2^40" },
        { "kernel", pairs_option, 0, TS_MAX_SPARSE_OFFSETS, PAIRS(kernel) },
        { "stride[0]", pairs_option, 0, TWO_TO(20), "2^20", PAIRS(stride) },
        { "padding[0]", pairs_option, 0, TWO_TO(20), "2^20", PAIRS(padding) },
        { "dilation[0]", pairs_option, 0, TWO_TO(20), "2^20", PAIRS(dilation) },
        { "output_extent[0]", pairs_option, 0, TWO_TO(40), "2^40", PAIRS(output_extent) },
        { "planned_pairs", pairs_option, 0, TWO_TO(48), "2^48", PAIRS(planned_pairs) });

    for (int axes = 1; axes <= TS_MAX_SPARSE_AXES + 1; axes++) {
        renew_graph();
        if (axes >= 2 && axes <= TS_MAX_SPARSE_AXES)
            assert_ok(plan_sparse(10, axes, NULL, NULL));
        else
            assert_fails(plan_sparse(10, axes, NULL, NULL), TS_ERR_ARGUMENT, "2, 3 or 4 axes");
    }
}

/* Contexts, watchers and loaders */

ATTEMPT(device_count)
{
    char list[64];
    snprintf(list, sizeof list, "%s%" PRId64, field ? "sim:t4x" : "cpu:", value);
    return try_context((ts_context_options){ .devices = list, .plan_only = 1 });
}

ATTEMPT(thread_count)
{
    return try_context((ts_context_options){ .devices = "cpu", .threads = (int32_t)value });
}

ATTEMPT(rank_count)
{
    static ts_ranks *ranks[TS_MAX_RANKS];
    TS_TRY(ts_ranks_create_threads((int32_t)value, ranks));
    for (int64_t i = 0; i < value; i++)
        ts_ranks_destroy(ranks[i]);
    return TS_OK;
}

ATTEMPT(watch_steps)
{
    ts_watcher *watcher;
    TS_TRY(ts_watcher_create(&(ts_watcher_options){ sizeof(ts_watcher_options), .steps = value },
                             &watcher));
    ts_status status = ts_watcher_step(watcher, &(int32_t){ 0 });
    ts_watcher_destroy(watcher);
    return status;
}

static void contexts_have_limits(void **state)
{
    (void)state;
    CHECK_LIMITS({ "devices", device_count, 1, TS_MAX_DEVICES, .field = 0 },
                 { "devices", device_count, 1, TS_MAX_DEVICES, .field = 1 },
                 { "threads", thread_count, 0, 4096, .is_32_bit = true },
                 { "count", rank_count, 1, TS_MAX_RANKS, .is_32_bit = true },
                 { "steps", watch_steps, TS_WATCH_STEPS, INT32_MAX, .stated = "2^31 - 1" });

    char list[8 * TS_MAX_DEVICES] = "cuda:0";
    for (int i = 1; i <= TS_MAX_DEVICES; i++)
        snprintf(list + strlen(list), sizeof list - strlen(list), ",%d", i);
    assert_fails(try_context((ts_context_options){ .devices = list }), TS_ERR_ARGUMENT,
                 "up to 64 GPUs");
}

static void the_largest_budgets_are_no_limit(void **state)
{
    (void)state;
    ts_context *context = context_with((ts_context_options){ .devices = "cpu-staged:2",
                                                             .device_budget.bytes = UINT64_MAX,
                                                             .host_budget.bytes = UINT64_MAX,
                                                             .plan_only = 1 });
    assert_ok(bind_output(ts_graph_tanh(graph, input(SHAPE(1000, 1000)))));
    assert_ok(ts_graph_plan(context, graph, NULL));
    ts_context_destroy(context);
}

static void save_frames(void)
{
    ts_tensor tensor = TS_TENSOR_INIT;
    ts_npy *file;
    assert_ok(ts_npy_create("frames.npy", TS_FLOAT32, SHAPE(100), &tensor, &file));
    assert_ok(ts_npy_commit(file));
    ts_npy_close(file);
}

static ts_status open_windows(const ts_windows_options *options, ts_windows **out)
{
    ts_sequences *sequences;
    assert_ok(ts_sequences_open("frames.npy", &sequences));
    ts_status status = ts_windows_create(sequences, options, out);
    ts_sequences_destroy(sequences);
    return status;
}

ATTEMPT(windows_option)
{
    ts_windows_options options = { sizeof options, .length = 10 };
    set(&options, field, value);
    ts_windows *windows;
    TS_TRY(open_windows(&options, &windows));
    ts_windows_destroy(windows);
    return TS_OK;
}

/* Takes the batches of an epoch. */
static ts_status load(const ts_loader_options *options, int64_t epoch, double timeout_s)
{
    ts_context *context = context_with(
        (ts_context_options){ .devices = "cpu", .threads = 1, .timeout_s = timeout_s });
    ts_windows *windows;
    assert_ok(open_windows(NULL, &windows));
    ts_loader *loader;
    ts_status status = ts_loader_create(context, windows, options, &loader);
    if (status == TS_OK)
        status = ts_loader_start(loader, epoch, 0);
    ts_batch batch = TS_BATCH_INIT;
    while (status == TS_OK && (status = ts_loader_next(loader, &batch)) == TS_OK && batch.count)
        status = ts_loader_release(loader, batch.slot);
    ts_loader_destroy(loader);
    ts_windows_destroy(windows);
    ts_context_destroy(context);
    return status;
}

ATTEMPT(loader_option)
{
    ts_loader_options options = { sizeof options, .shuffle = 1, .ranks = 3 };
    set(&options, field, value);
    return load(&options, 0, 0);
}

ATTEMPT(loader_epoch)
{
    return load(&(ts_loader_options){ sizeof(ts_loader_options), .shuffle = 1 }, value, 0);
}

#define WINDOWS(name) .field = offsetof(ts_windows_options, name)
#define LOADER(name) .field = offsetof(ts_loader_options, name)

static void loaders_have_limits(void **state)
{
    (void)state;
    save_frames();
    CHECK_LIMITS({ "length", windows_option, 0, TWO_TO(46), "2^48 bytes", WINDOWS(length) },
                 { "stride", windows_option, 0, INT64_MAX, WINDOWS(stride) },
                 { "label_lag", windows_option, 0, 9, WINDOWS(label_lag) },
                 { "batch_size", loader_option, 0, TWO_TO(48), LOADER(batch_size) },
                 { "ranks", loader_option, 0, INT32_MAX, LOADER(ranks) },
                 { "rank", loader_option, 0, 2, LOADER(rank) },
                 { "prefetch", loader_option, 0, 4096, LOADER(prefetch) },
                 { "epoch", loader_epoch, 0, INT64_MAX, .field = 0 });
    /* Not every machine lets a test start 4096 threads. */
    check_refusals(&(limit){ "threads", loader_option, 0, 4096, LOADER(threads) });
}

static void a_timeout_may_be_endless(void **state)
{
    (void)state;
    save_frames();
    assert_ok(load(NULL, 0, INFINITY));
    assert_ok(load(NULL, 0, 1e19));
}

/* Names and paths */

static const char *text_of(int64_t bytes, bool has_slashes)
{
    static char text[PATH_MAX + 1];
    for (int64_t i = 0; i < bytes; i++)
        text[i] = (char)(has_slashes && i + 1 < bytes ? (i ? '/' : '.') : 'n');
    text[bytes] = '\0';
    return text;
}

static void names_have_limits(void **state)
{
    (void)state;
    ts_value x = ts_graph_input(graph, text_of(TS_MAX_NAME_BYTES - 1, false));
    assert_int_equal(x, 1);
    assert_int_equal(ts_graph_name(graph, x, text_of(TS_MAX_NAME_BYTES, false)), TS_VALUE_FAILED);
    assert_contains(ts_error_message(), "has 48 bytes; use at most 47");

    ts_watcher *watcher;
    assert_ok(ts_watcher_create(NULL, &watcher));
    assert_fails(ts_watcher_add_bytes(watcher, text_of(TS_MAX_NAME_BYTES, false), 1, 0),
                 TS_ERR_ARGUMENT, "name has 48 bytes; give 1 to 47");
    for (int i = 0; i < TS_MAX_WATCH_GAUGES; i++) {
        char name[TS_MAX_NAME_BYTES];
        snprintf(name, sizeof name, "%047d", i);
        assert_ok(ts_watcher_add_bytes(watcher, name, UINT64_MAX, UINT64_MAX));
    }
    assert_fails(ts_watcher_add_bytes(watcher, "more", 1, 0), TS_ERR_ARGUMENT, "has 64 names");
    assert_ok(ts_watcher_step(watcher, &(int32_t){ 0 }));
    ts_watcher_destroy(watcher);
}

static void paths_have_limits(void **state)
{
    (void)state;
    assert_ok(create_npy(text_of(NAME_MAX, false), 1, ones));
    assert_fails(create_npy(text_of(NAME_MAX + 1, false), 1, ones), TS_ERR_FILE, "255");
    assert_ok(create_npy(text_of(PATH_MAX - 1, true), 1, ones));
    assert_fails(create_npy(text_of(PATH_MAX, true), 1, ones), TS_ERR_FILE, "4095");

    ts_context_options options = { .devices = "cpu",
                                   .spill_directory = text_of(PATH_MAX - 1, true) };
    assert_ok(try_context(options));
    options.spill_directory = text_of(PATH_MAX, true);
    assert_fails(try_context(options), TS_ERR_ARGUMENT,
                 "spill_directory has 4096 bytes; give a path of fewer than 4096");
}

/* Graphs */

static ts_value values[TS_MAX_GRAPH_VALUES];

ATTEMPT(concatenated_count)
{
    ts_value x = input(SHAPE(2, 3));
    for (int i = 0; i < TS_MAX_GRAPH_VALUES; i++)
        values[i] = x;
    return plan(ts_graph_concatenate(graph, values, (int32_t)value, 0));
}

static void a_concatenation_has_a_limit(void **state)
{
    (void)state;
    CHECK_LIMITS({ "count", concatenated_count, 1, TS_MAX_GRAPH_VALUES, .is_32_bit = true });
}

static ts_value chain(int rank, const int64_t *shape)
{
    ts_tensor tensor = tensor_of(rank, shape);
    ts_value x = ts_graph_parameter(graph, NULL, &tensor, &tensor);
    while (x < TS_MAX_GRAPH_VALUES)
        x = ts_graph_tanh(graph, x);
    return x;
}

static void the_longest_chain_is_planned(void **state)
{
    (void)state;
    ts_value x = chain(SHAPE(16, 16));
    assert_ok(plan(x));
    assert_int_equal(ts_graph_relu(graph, x), TS_VALUE_FAILED);
    assert_contains(ts_error_message(), "at most 16384 values");
}

static void the_widest_graph_is_planned(void **state)
{
    (void)state;
    ts_value x = input(SHAPE(16, 16));
    int count = TS_MAX_GRAPH_VALUES - 2;
    for (int i = 0; i < count; i++)
        values[i] = ts_graph_tanh(graph, x);
    ts_value all = ts_graph_concatenate(graph, values, count, 0);
    assert_int_equal(all, TS_MAX_GRAPH_VALUES);
    assert_ok(plan(all));
}

/* Together they have more bytes than 64 bits count. */
static void the_most_values_of_the_largest_size_are_refused(void **state)
{
    (void)state;
    assert_fails(plan(chain(SHAPE(TWO_TO(48)))), TS_ERR_ARGUMENT, "2^56 elements");
}

static void layers_come_to_a_limited_number_of_operations(void **state)
{
    (void)state;
    ts_value x = input(SHAPE(1));
    for (int i = 0; i < TS_MAX_GRAPH_VALUES; i++)
        values[i] = x;
    for (int i = 0; i < 20; i++)
        values[0] = ts_graph_concatenate(graph, values, TS_MAX_GRAPH_VALUES, 0);
    assert_fails(plan(values[0]), TS_ERR_ARGUMENT, "more than 65536 operations");
}

static int enter(void **state)
{
    planner =
        context_with((ts_context_options){ .devices = "sim:h100x1", .threads = 1, .plan_only = 1 });
    renew_graph();
    return scratch_enter(state);
}

static int leave(void **state)
{
    ts_graph_destroy(graph);
    graph = NULL;
    ts_context_destroy(planner);
    return scratch_leave(state) || ts_alloc_live() != 0;
}

#define limit_test(test) cmocka_unit_test_setup_teardown(test, enter, leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        limit_test(tensors_have_limits),
        limit_test(windows_have_limits),
        limit_test(a_long_signal_is_planned_in_little_memory),
        limit_test(shapes_have_limits),
        limit_test(a_result_has_the_limit_of_a_tensor),
        limit_test(custom_operations_have_limits),
        limit_test(sparse_tensors_have_limits),
        limit_test(contexts_have_limits),
        limit_test(the_largest_budgets_are_no_limit),
        limit_test(loaders_have_limits),
        limit_test(a_timeout_may_be_endless),
        limit_test(names_have_limits),
        limit_test(paths_have_limits),
        limit_test(a_concatenation_has_a_limit),
        limit_test(the_longest_chain_is_planned),
        limit_test(the_widest_graph_is_planned),
        limit_test(the_most_values_of_the_largest_size_are_refused),
        limit_test(layers_come_to_a_limited_number_of_operations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
