/* Resizing samples where PyTorch does, whatever the tiling. */
#include <math.h>

#include "support/check.h"
#include "support/devices.h"
#include "support/model_probe.h"
#include "support/model_resize.h"
#include "support/random.h"

/* The new size is given in any of the three ways. */
static model_node *random_resize(model *m, model_node *x, ts_resize_options options)
{
    int way = (int)test_between(0, 2);
    ts_shape like = { x->value.shape.rank, { 1, 1 } };
    for (int axis = 2; axis < like.rank; axis++) {
        int64_t size = x->value.shape.size[axis];
        like.size[axis] =
            test_one_in(4) ? size * test_between(1, 2) : test_between(1, size * 2 + 3);
        double scale = ((double)like.size[axis] + (double)test_between(1, 9) / 10) / (double)size;
        options.size[axis - 2] = way == 0 ? like.size[axis] : 0;
        options.scale[axis - 2] = way == 1 ? scale : 0;
    }
    return model_resize(m, x, way == 2 ? model_input(m, like) : NULL, options);
}

static uint64_t check_nearest(void)
{
    model m = probe_random_model();
    model_node *x = probe_input(&m, probe_random_image(), 100);
    return probe_check(&m, random_resize(&m, x, (ts_resize_options){ 0 }), 0);
}

static void nearest_sampling_matches_the_reference(void **state)
{
    (void)state;
    probe_for_seeds(70, check_nearest);
}

/* Positions of up to 150 are rounded to float32 here, and not in the reference. */
#define POSITION_ERROR 1e-4

static uint64_t check_linear(void)
{
    model m = probe_random_model();
    model_node *x = probe_input(&m, probe_random_image(), 100);
    ts_resize_options options = { .mode = TS_RESIZE_LINEAR, .align_corners = test_one_in(2) };
    return probe_check(&m, random_resize(&m, x, options), POSITION_ERROR + probe_rounding(m.dtype));
}

static void linear_sampling_matches_the_reference(void **state)
{
    (void)state;
    probe_for_seeds(70, check_linear);
}

static uint64_t check_chain(void)
{
    bool exact = test_one_in(2);
    model m = model_random_format(TS_FLOAT32);
    model_node *y = probe_input(&m, probe_random_image(), 100);
    for (int i = 0; i < 3; i++)
        y = model_random_resize(&m, y, exact);
    return probe_check(&m, y, exact ? 0 : POSITION_ERROR);
}

static void chains_match_the_reference(void **state)
{
    (void)state;
    probe_for_seeds(15, check_chain);
}

/* In one tile, so that several threads share it. Doubling has exact weights. */
static void wide_layers_double_exactly(void **state)
{
    (void)state;
    test_seed(1);
    for (int mode = TS_RESIZE_NEAREST; mode <= TS_RESIZE_LINEAR; mode++) {
        model m = { .layout = TEST_CHANNELS_LAST };
        model_node *x = probe_input(&m, (ts_shape){ 4, { 1, 256, 7, 9 } }, 100);
        ts_resize_options options = { .mode = mode, .scale = { 2, 2 } };
        probe_check_within(&m, model_resize(&m, x, NULL, options), 0, 0);
    }
}

static void odd_pyramid_levels_stay_aligned(void **state)
{
    (void)state;
    test_seed(1);
    model m = { .layout = TEST_SCATTERED };
    model_node *top = probe_input(&m, (ts_shape){ 4, { 1, 4, 32, 43 } }, 100);
    model_node *lateral = model_input(&m, (ts_shape){ 4, { 1, 4, 64, 85 } });
    model_node *y = model_resize(&m, top, lateral, (ts_resize_options){ 0 });
    assert_true(probe_check_within(&m, y, 8 << 10, 0) > 20);
}

/* 41 * 2 / 82 is 1, but 41 times the float32 nearest to 2 / 82 is just below it. */
static void the_nearest_element_is_found_in_float32(void **state)
{
    (void)state;
    test_seed(1);
    model m = { 0 };
    model_node *x = probe_ramp(&m, (ts_shape){ 3, { 1, 1, 2 } });
    model_node *y = model_resize(&m, x, NULL, (ts_resize_options){ .size = { 82 } });
    assert_true(y->value.values[41] == 0 && y->value.values[42] == 1);
    probe_check(&m, y, 0);
}

static void expect_samples(ts_resize_options options, const float *input, const float *output,
                           const float *gradient)
{
    model m = { 0 };
    model_node *x = model_input(&m, (ts_shape){ 3, { 1, 1, 3 } });
    probe_numbers(&m, x, model_resize(&m, x, NULL, options), input, output, gradient);
}

static void a_scale_places_samples_unless_it_doubles_the_size(void **state)
{
    (void)state;
    static const float input[] = { 5, 6, 7 };
    expect_samples((ts_resize_options){ .size = { 4 } }, input, (float[]){ 5, 5, 6, 7 },
                   (float[]){ 3, 3, 4 });
    expect_samples((ts_resize_options){ .scale = { 1.6 } }, input, (float[]){ 5, 5, 6, 6 },
                   (float[]){ 3, 7, 0 });
    expect_samples((ts_resize_options){ .scale = { 2.3 } }, input, (float[]){ 5, 5, 6, 6, 7, 7 },
                   (float[]){ 3, 7, 11 });
}

static void linear_sampling_aligns_centres_or_corners(void **state)
{
    (void)state;
    ts_resize_options options = { .mode = TS_RESIZE_LINEAR, .size = { 6 } };
    expect_samples(options, (float[]){ 0, 4, 12 }, (float[]){ 0, 1, 3, 6, 10, 12 },
                   (float[]){ 3.25F, 7, 10.75F });
    /* An element whose weight is zero does not spread its infinity. */
    options = (ts_resize_options){ .mode = TS_RESIZE_LINEAR, .align_corners = 1, .size = { 5 } };
    expect_samples(options, (float[]){ 0, 4, INFINITY }, (float[]){ 0, 2, 4, INFINITY, INFINITY },
                   (float[]){ 2, 6, 7 });
}

static void the_size_follows_like_at_every_step(void **state)
{
    (void)state;
    model m = { 0 };
    ts_value x = model_input(&m, (ts_shape){ 3, { 2, 3, 4 } })->id;
    model_bind(&m);
    ts_value like = ts_graph_input(m.graph, "like");
    ts_value y = ts_graph_resize(m.graph, x, like, NULL);
    for (int64_t size = 0; size < 10; size += 3) {
        ts_tensor tensor = TS_TENSOR_INIT;
        assert_ok(ts_tensor_describe(NULL, TS_FLOAT32, 3, (int64_t[]){ 1, 7, size },
                                     TS_CHANNELS_FIRST, &tensor));
        assert_ok(ts_graph_bind(m.graph, like, &tensor, NULL));
        probe_shape(&m, y, (ts_shape){ 3, { 2, 3, size } });
    }
    model_destroy(&m);
}

static void empty_tensors_give_empty_results(void **state)
{
    (void)state;
    test_seed(1);
    for (int axis = 0; axis < 4; axis++) {
        model m = { 0 };
        ts_shape shape = { 4, { 2, 3, 4, 5 } };
        shape.size[axis] = 0;
        ts_resize_options options = { .mode = axis % 2, .scale = { 2, 1.5 } };
        probe_check(&m, model_resize(&m, model_input(&m, shape), NULL, options), 0);
    }
}

/* A `like` of rank zero is left out. */
static void expect_refusal(ts_shape shape, ts_shape like, ts_resize_options options,
                           const char *message)
{
    model m = { 0 };
    ts_value x = model_input(&m, shape)->id;
    ts_value other = like.rank ? model_input(&m, like)->id : TS_VALUE_NONE;
    model_bind(&m);
    options.struct_size = sizeof options;
    probe_refusal(&m, ts_graph_resize(m.graph, x, other, &options), message);
    model_destroy(&m);
}

#define refuses(message, ...) \
    expect_refusal(image, (ts_shape){ 0 }, (ts_resize_options){ __VA_ARGS__ }, message)

static void bad_options_and_shapes_are_refused(void **state)
{
    (void)state;
    ts_shape image = { 4, { 1, 2, 4, 4 } };
    refuses("size[0] is 0", 0);
    refuses("mode is 2", .mode = 2, .size = { 8, 8 });
    refuses("align_corners", .align_corners = 1, .size = { 8, 8 });
    refuses("size[1] is 0", .size = { 8 });
    refuses("size[1] is -3", .size = { 8, -3 });
    refuses("2^48", .size = { 1LL << 40, 1LL << 40 });
    refuses("size[1] and scale[1] are both set", .size = { 8, 8 }, .scale = { 0, 2 });
    refuses("scale[1] is 0", .scale = { 2 });
    refuses("scale[0] is -1", .scale = { -1, 2 });
    refuses("scale[0] is nan", .scale = { NAN, 2 });
    refuses("scale[1] is inf", .scale = { 2, INFINITY });
    refuses("on an axis of 4", .scale = { 2, 0.2 });

    ts_resize_options sized = { .size = { 8, 8 } };
    expect_refusal(image, image, sized, "like and size[0] are both set");
    expect_refusal(image, (ts_shape){ 3, { 1, 2, 4 } }, (ts_resize_options){ 0 }, "like is 1x2x4");
    expect_refusal((ts_shape){ 2, { 4, 4 } }, (ts_shape){ 0 }, sized, "give 3 to 5 axes");
    expect_refusal((ts_shape){ 3, { 1, 1, 0 } }, (ts_shape){ 0 }, sized, "nothing to sample");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        seeded_test(nearest_sampling_matches_the_reference),
        seeded_test(linear_sampling_matches_the_reference),
        seeded_test(chains_match_the_reference),
        cmocka_unit_test(wide_layers_double_exactly),
        cmocka_unit_test(odd_pyramid_levels_stay_aligned),
        cmocka_unit_test(the_nearest_element_is_found_in_float32),
        cmocka_unit_test(a_scale_places_samples_unless_it_doubles_the_size),
        cmocka_unit_test(linear_sampling_aligns_centres_or_corners),
        cmocka_unit_test(the_size_follows_like_at_every_step),
        cmocka_unit_test(empty_tensors_give_empty_results),
        cmocka_unit_test(bad_options_and_shapes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, model_close_devices);
}
