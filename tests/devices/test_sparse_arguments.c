/* What the sparse functions refuse, and what they say. */
#include <ctype.h>
#include <math.h>

#include "support/check.h"
#include "support/devices.h"
#include "support/random.h"
#include "support/sparse_model.h"
#include "support/sparse_random.h"

enum {
    ROWS = 700,
    FIRST_BAD = 317,
    LATER_BAD = 593,
};

static bool message_has(int64_t number)
{
    for (char *at = (char *)ts_error_message(); *at;)
        if (!isdigit((unsigned char)*at))
            at++;
        else if (strtoll(at, &at, 10) == number)
            return true;
    return false;
}

static void expect_first_bad_row(const sparse_rig *rig, const ts_voxels *voxels)
{
    assert_int_equal(rig->status, TS_ERR_ARGUMENT);
    assert_null(voxels);
    if (!message_has(FIRST_BAD) || message_has(LATER_BAD))
        test_stop("row %d alone should be named in: %s", FIRST_BAD, ts_error_message());
}

static void expect_sites_refused(reference_voxels sites)
{
    sparse_rig rig = sparse_random_rig(ROWS);
    test_array coordinates =
        test_array_create((ts_shape){ 2, { ROWS, 4 } }, TS_INT64, TEST_SCATTERED, false);
    sparse_store_sites(&sites, &coordinates);
    ts_voxels_options options = sparse_voxels_options(&sites);
    ts_voxels *voxels = (ts_voxels *)&rig;
    sparse_try(&rig, ts_voxels_create(rig.context, &options, &coordinates.tensor, &voxels));
    expect_first_bad_row(&rig, voxels);
    test_array_destroy(&coordinates);
    free(sites.sites);
}

static void check_duplicates(void)
{
    reference_voxels sites = sparse_surface(ROWS);
    int64_t original = test_between(100, FIRST_BAD - 1);
    for (int64_t row = 0; row < ROWS; row++)
        sites.sites[row].at[3] += 10;
    sites.sites[original] = sites.sites[FIRST_BAD] = (reference_site){ { 0, 1, 1, 1 } };
    sites.sites[LATER_BAD] = sites.sites[test_one_in(2) ? original : test_between(0, 99)];
    expect_sites_refused(sites);
    assert_true(message_has(original));
}

static void a_duplicate_is_refused_with_both_rows_whatever_the_tiling(void **state)
{
    (void)state;
    test_for_seeds(20, check_duplicates);
}

static void expect_value_refused(int column, int64_t value, int64_t extent)
{
    reference_voxels sites = sparse_surface(ROWS);
    sites.extent[0] = extent;
    sites.sites[FIRST_BAD].at[column] = sites.sites[LATER_BAD].at[column] = value;
    expect_sites_refused(sites);
}

static void a_coordinate_out_of_range_is_refused_by_its_row(void **state)
{
    (void)state;
    test_seed(1);
    expect_value_refused(0, -1, 0);
    expect_value_refused(1, -1, 40);
    expect_value_refused(1, 40, 40);
    expect_value_refused(2, (int64_t)1 << 40, 0);
    expect_value_refused(3, -((int64_t)1 << 40), 0);
    expect_value_refused(3, INT64_MIN, 0);
}

static void the_row_that_first_overfills_the_key_is_named(void **state)
{
    (void)state;
    test_seed(1);
    reference_voxels sites = sparse_surface(ROWS);
    sites.sites[200] = (reference_site){ { 0, 1 << 25, 1 << 25, 0 } };
    sites.sites[FIRST_BAD] = (reference_site){ { 0, 0, 0, 1 << 25 } };
    sites.sites[LATER_BAD] = (reference_site){ { 0, 1 << 30, 1 << 30, 1 << 30 } };
    expect_sites_refused(sites);
    assert_contains(ts_error_message(), "63 bits");
}

static void a_point_that_is_not_finite_or_too_far_is_refused_by_its_row(void **state)
{
    (void)state;
    static const double values[] = { NAN, INFINITY, -INFINITY, 1e30, -2e12 };
    test_seed(1);
    for (int i = 0; i < 10; i++) {
        test_array points = test_array_create(
            (ts_shape){ 2, { ROWS, 3 } }, i < 5 ? TS_FLOAT32 : TS_FLOAT64, TEST_SCATTERED, false);
        test_array_fill(&points, 9);
        points.values[3 * FIRST_BAD + i % 3] = points.values[3 * LATER_BAD] = values[i % 5];
        test_array_store(&points);
        sparse_rig rig = sparse_random_rig(ROWS);
        ts_voxels *voxels = (ts_voxels *)&rig;
        sparse_try(&rig, ts_voxels_from_points(rig.context, NULL, &points.tensor, NULL, &voxels));
        expect_first_bad_row(&rig, voxels);
        test_array_destroy(&points);
    }
}

/* For the tests below: 50 voxels, and zeros to stand for any tensor. */
static sparse_rig plain;
static sparse_voxels surface;
static int64_t zeros[4096];

static int set_up(void **state)
{
    (void)state;
    test_seed(1);
    plain = (sparse_rig){ .context = test_context(1, 0) };
    surface = sparse_voxels_create(&plain, sparse_surface(50), NULL);
    return 0;
}

/* The context is as good as before. */
static int tear_down(void **state)
{
    (void)state;
    sparse_pairs pairs = sparse_pairs_create(&plain, sparse_submanifold(3), &surface);
    sparse_pairs_expect(&plain, &pairs);
    sparse_pairs_destroy(&pairs);
    sparse_voxels_destroy(&surface);
    ts_context_destroy(plain.context);
    return 0;
}

static ts_tensor *described(ts_tensor *tensor, ts_dtype dtype, ts_shape shape)
{
    assert_ok(ts_tensor_describe(zeros, dtype, (int32_t)shape.rank, shape.size, TS_CHANNELS_FIRST,
                                 tensor));
    return tensor;
}

#define TENSOR(dtype, rank, ...) \
    described(&(ts_tensor)TS_TENSOR_INIT, dtype, (ts_shape){ rank, { __VA_ARGS__ } })
#define assert_refused(call, part) assert_fails(call, TS_ERR_ARGUMENT, part)

static void wrong_coordinates_and_points_are_refused(void **state)
{
    (void)state;
    ts_context *c = plain.context;
    ts_voxels *v;
    assert_refused(ts_voxels_create(NULL, NULL, TENSOR(TS_INT32, 2, 1, 4), &v), "context");
    assert_refused(ts_voxels_create(c, NULL, NULL, &v), "coordinates");
    assert_refused(ts_voxels_create(c, NULL, TENSOR(TS_INT32, 2, 1, 4), NULL), "out");
    assert_refused(ts_voxels_create(c, NULL, TENSOR(TS_FLOAT32, 2, 1, 4), &v), "float32");
    assert_refused(ts_voxels_create(c, NULL, TENSOR(TS_INT32, 2, 9, 2), &v), "9x2");
    assert_refused(ts_voxels_create(c, NULL, TENSOR(TS_INT32, 2, 9, 6), &v), "9x6");
    assert_refused(ts_voxels_create(c, NULL, TENSOR(TS_INT32, 3, 1, 4, 4), &v), "1x4x4");
    assert_refused(ts_voxels_from_points(c, NULL, TENSOR(TS_FLOAT32, 2, 9, 5), NULL, &v), "9x5");
    const ts_tensor *points = TENSOR(TS_FLOAT32, 2, 9, 3);
    assert_refused(ts_voxels_from_points(c, NULL, points, TENSOR(TS_INT32, 1, 8), &v), "batches");
    assert_refused(ts_voxels_from_points(c, NULL, points, TENSOR(TS_FLOAT32, 1, 9), &v), "batches");

    static const double sizes[] = { -1, NAN, INFINITY, 1e-60 };
    ts_voxels_options options = TS_VOXELS_OPTIONS_INIT;
    for (int i = 0; i < 4; i++) {
        options.voxel_size[1] = sizes[i];
        assert_refused(ts_voxels_from_points(c, &options, points, NULL, &v), "voxel_size");
    }
    options.voxel_size[1] = 1;
    options.origin[2] = NAN;
    assert_refused(ts_voxels_from_points(c, &options, points, NULL, &v), "origin");
    options.origin[2] = 0;
    options.extent[0] = -5;
    assert_refused(ts_voxels_create(c, &options, TENSOR(TS_INT32, 2, 1, 4), &v), "extent");
}

static void results_of_the_wrong_shape_or_type_are_refused(void **state)
{
    (void)state;
    ts_context *c = plain.context;
    sparse_pairs p = sparse_pairs_create(&plain, sparse_submanifold(3), &surface);
    assert_refused(ts_voxels_coordinates(c, surface.handle, TENSOR(TS_INT32, 2, 49, 4)), "49x4");
    assert_refused(ts_voxels_coordinates(c, surface.handle, TENSOR(TS_INT16, 2, 50, 4)), "int16");
    assert_refused(ts_pairs_export(c, p.handle, TENSOR(TS_INT32, 3, 2, 26, 50), NULL), "2x26x50");
    assert_refused(ts_pairs_export(c, p.handle, NULL, TENSOR(TS_FLOAT32, 1, 27)), "float32");
    assert_refused(ts_pairs_export(c, NULL, NULL, TENSOR(TS_INT32, 1, 27)), "pairs");
    assert_refused(ts_voxels_point_map(c, surface.handle, TENSOR(TS_INT32, 1, 50)), "points");
    sparse_pairs_destroy(&p);

    reference_voxels sites = reference_voxels_create(2, 1);
    sites.sites[0].at[2] = (int64_t)1 << 31;
    sparse_voxels far = sparse_voxels_create(&plain, sites, NULL);
    assert_refused(ts_voxels_coordinates(c, far.handle, TENSOR(TS_INT32, 2, 1, 3)), "int64");
    sparse_voxels_destroy(&far);

    ts_voxels *one;
    float memory[8];
    const ts_tensor *features = TENSOR(TS_FLOAT32, 2, 9, 3);
    ts_tensor *reduced = TENSOR(TS_FLOAT32, 2, 2, 3);
    reduced->data = memory;
    assert_ok(ts_voxels_from_points(c, NULL, features, NULL, &one));
    assert_refused(ts_voxels_reduce(c, one, TS_VOXEL_MEAN, features, reduced), "2x3");
    reduced->shape[0] = 1;
    assert_refused(ts_voxels_reduce(c, one, TS_VOXEL_MEAN, TENSOR(TS_FLOAT32, 2, 8, 3), reduced),
                   "8x3");
    assert_refused(ts_voxels_reduce(c, one, 2, features, reduced), "reduction");
    assert_refused(ts_voxels_reduce(c, surface.handle, TS_VOXEL_MEAN, features, reduced), "points");
    ts_voxels_destroy(one);
}

#define assert_option_refused(field, value, part)                                                 \
    do {                                                                                          \
        ts_pairs_options options_ = sparse_strided(3, 2, 1);                                      \
        ts_pairs *pairs_ = (ts_pairs *)&options_;                                                 \
        options_.field = value;                                                                   \
        assert_refused(ts_pairs_create(plain.context, &options_, surface.handle, &pairs_), part); \
        assert_null(pairs_);                                                                      \
    } while (0)

static void wrong_kernels_are_refused(void **state)
{
    (void)state;
    assert_option_refused(kind, 3, "kind");
    assert_option_refused(kernel[0], -1, "kernel");
    assert_option_refused(kernel[1], 3641, "32768");
    assert_option_refused(kernel[2], INT64_MAX, "kernel");
    assert_option_refused(stride[0], -2, "stride");
    assert_option_refused(stride[1], INT64_MAX, "stride");
    assert_option_refused(padding[2], -1, "padding");
    assert_option_refused(padding[0], INT64_MAX, "padding");
    assert_option_refused(dilation[1], -1, "dilation");
    assert_option_refused(dilation[2], INT64_MAX, "dilation");
    assert_option_refused(output_extent[0], -1, "output_extent");
    assert_option_refused(struct_size, 0, "struct_size");

    ts_pairs *pairs;
    ts_pairs_options options = sparse_strided(3, 1 << 20, 0);
    assert_refused(ts_pairs_create(plain.context, &options, NULL, &pairs), "inputs");
    options.kind = TS_PAIRS_TRANSPOSED;
    assert_refused(ts_pairs_create(plain.context, &options, surface.handle, &pairs), "63 bits");
}

/* Builds x > pool over `first` > convolution over `second`, and plans both passes. */
static ts_status plan_layers(int64_t rows, const ts_pairs *first, const ts_pairs *second,
                             const ts_tensor *weight)
{
    ts_graph *g;
    assert_ok(ts_graph_create(&g));
    ts_value links[] = { ts_graph_input(g, "first"), ts_graph_input(g, "second") };
    assert_ok(ts_graph_bind_pairs(g, links[0], first));
    assert_ok(ts_graph_bind_pairs(g, links[1], second));
    const ts_tensor *x = TENSOR(TS_FLOAT32, 2, rows, 2);
    ts_value y = ts_graph_sparse_max_pool(g, ts_graph_parameter(g, "x", x, x), links[0]);
    y = ts_graph_sparse_conv(g, y, links[1], ts_graph_parameter(g, "w", weight, NULL),
                             TS_VALUE_NONE);
    ts_shape shape = { 2, { 0 } };
    int32_t rank;
    ts_status status = ts_graph_shape(g, y, &rank, shape.size);
    if (status == TS_OK) {
        const ts_tensor *output = described(&(ts_tensor)TS_TENSOR_INIT, TS_FLOAT32, shape);
        assert_ok(ts_graph_bind(g, y, output, output));
        status = ts_graph_plan(plain.context, g, NULL);
    }
    ts_graph_destroy(g);
    return status;
}

static void a_layer_that_does_not_go_with_its_pairs_is_refused(void **state)
{
    (void)state;
    ts_pairs_options options = sparse_submanifold(3);
    options.kernel[0] = 1;
    sparse_pairs flat = sparse_pairs_create(&plain, options, &surface);
    options = sparse_strided(2, 2, 0);
    options.forward_only = 1;
    sparse_pairs one_way = sparse_pairs_create(&plain, options, &surface);
    const ts_pairs *p = flat.handle;
    const ts_tensor *weight = TENSOR(TS_FLOAT32, 5, 4, 2, 1, 3, 3);

    assert_ok(plan_layers(50, p, p, weight));
    assert_refused(plan_layers(50, p, p, TENSOR(TS_FLOAT32, 5, 4, 2, 3, 3, 3)), "4x2x3x3x3");
    assert_refused(plan_layers(50, p, p, TENSOR(TS_FLOAT32, 5, 4, 2, 3, 3, 1)), "4x2x3x3x1");
    assert_refused(plan_layers(50, p, p, TENSOR(TS_FLOAT32, 5, 4, 3, 1, 3, 3)), "4x3x1x3x3");
    assert_refused(plan_layers(49, p, p, weight), "49x2");
    assert_refused(plan_layers(50, p, NULL, weight), "second");
    assert_refused(plan_layers(50, one_way.handle, p, weight), "pairs");
    assert_refused(plan_layers(50, p, one_way.handle, TENSOR(TS_FLOAT32, 5, 4, 2, 2, 2, 2)),
                   "forward_only");
    ts_pairs *inverse;
    assert_refused(ts_pairs_invert(one_way.handle, &inverse), "forward_only");
    sparse_pairs_destroy(&flat);
    sparse_pairs_destroy(&one_way);
}

#define plain_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        seeded_test(a_duplicate_is_refused_with_both_rows_whatever_the_tiling),
        cmocka_unit_test(a_coordinate_out_of_range_is_refused_by_its_row),
        cmocka_unit_test(the_row_that_first_overfills_the_key_is_named),
        cmocka_unit_test(a_point_that_is_not_finite_or_too_far_is_refused_by_its_row),
        plain_test(wrong_coordinates_and_points_are_refused),
        plain_test(results_of_the_wrong_shape_or_type_are_refused),
        plain_test(wrong_kernels_are_refused),
        plain_test(a_layer_that_does_not_go_with_its_pairs_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, model_close_devices);
}
