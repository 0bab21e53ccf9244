/* Reshaping, permuting, slicing, concatenating and padding move the right elements, bit for bit. */
#include "support/check.h"
#include "support/devices.h"
#include "support/model_arrange.h"
#include "support/model_probe.h"
#include "support/random.h"

static ts_shape random_shape(void)
{
    static const int64_t volumes[] = { 2310, 3456, 4096, 5040, 7560 };
    return model_random_shape_of(volumes[test_between(0, 4)], (int)test_between(1, TS_MAX_RANK));
}

static int random_axis(const ts_shape *shape)
{
    return (int)test_between(-shape->rank, shape->rank - 1);
}

static uint64_t check_reshape(void)
{
    model m = probe_random_model();
    model_node *x = probe_input(&m, random_shape(), 100);
    ts_shape shape = model_random_shape_of(x->value.count, (int)test_between(1, TS_MAX_RANK));
    for (int axis = 0; axis < shape.rank && axis < x->value.shape.rank; axis++)
        if (shape.size[axis] == x->value.shape.size[axis] && test_one_in(2))
            shape.size[axis] = 0;
    if (test_one_in(2))
        shape.size[test_between(0, shape.rank - 1)] = -1;
    return probe_check(&m, model_reshape(&m, x, shape), 0);
}

static void reshapes_match_the_reference(void **state)
{
    (void)state;
    probe_for_seeds(60, check_reshape);
}

static void common_reshapes_match_the_reference(void **state)
{
    (void)state;
    static const ts_shape pairs[][2] = {
        { { 4, { 6, 8, 5, 7 } }, { 2, { 6, 280 } } },
        { { 4, { 2, 8, 9, 11 } }, { 3, { 2, 8, 99 } } },
        { { 4, { 2, 12, 5, 7 } }, { 5, { 2, 3, 4, 5, 7 } } },
        { { 5, { 3, 2, 5, 4, 9 } }, { 3, { 6, 20, 9 } } },
        { { 4, { 30, 40, 1, 1 } }, { 2, { 30, 40 } } },
        { { 0 }, { 3, { 1, 1, 1 } } },
        { { 2, { 1, 1 } }, { 0 } },
        /* One view cannot hold the finer side of every group. */
        { { 8, { 2, 2, 2, 2, 2, 2, 2, 16 } }, { 8, { 128, 2, 2, 2, 2, 1, 1, 1 } } },
    };
    test_seed(1);
    for (size_t i = 0; i < 2 * sizeof pairs / sizeof *pairs; i++) {
        model m = probe_random_model();
        model_node *x = probe_input(&m, pairs[i / 2][i % 2], 100);
        probe_check(&m, model_reshape(&m, x, pairs[i / 2][1 - i % 2]), 0);
    }
}

static uint64_t check_permute(void)
{
    model m = probe_random_model();
    model_node *x = probe_input(&m, random_shape(), 100);
    int rank = (int)x->value.shape.rank;
    int32_t axes[TS_MAX_RANK] = { 0 };
    for (int i = 0; i < rank; i++) {
        int64_t other = test_between(0, i);
        axes[i] = axes[other];
        axes[other] = test_one_in(3) ? i - rank : i;
    }
    return probe_check(&m, model_permute(&m, x, axes), 0);
}

static void permutations_match_the_reference(void **state)
{
    (void)state;
    probe_for_seeds(25, check_permute);
}

static uint64_t check_slice(void)
{
    model m = probe_random_model();
    model_node *x = probe_input(&m, model_random_shape_of(7680, (int)test_between(1, 4)), 100);
    int axis = random_axis(&x->value.shape);
    int64_t size = x->value.shape.size[axis < 0 ? axis + x->value.shape.rank : axis];
    int64_t begin = test_one_in(8) ? INT64_MIN : test_between(0, size / 2) - size * test_one_in(2);
    int64_t end = test_one_in(4) ? INT64_MAX : test_between(size / 2, size + 1);
    int64_t step = test_one_in(8) ? INT64_MAX : test_between(1, 3);
    end -= end < size ? size * test_one_in(2) : 0;
    return probe_check(&m, model_slice(&m, x, axis, begin, end, step), 0);
}

static void slices_match_the_reference(void **state)
{
    (void)state;
    probe_for_seeds(40, check_slice);
}

static uint64_t check_concatenate(void)
{
    model m = probe_random_model();
    ts_shape shape = model_random_shape_of(120, (int)test_between(1, 5));
    int axis = random_axis(&shape);
    int count = (int)test_between(1, test_one_in(4) ? 45 : 8);
    int different = (int)test_between(1, count < MODEL_OPERANDS ? count : MODEL_OPERANDS);
    model_node *parts[MODEL_MOST_PARTS];
    for (int i = 0; i < different; i++) {
        shape.size[axis < 0 ? axis + shape.rank : axis] = test_between(i == 0, 7);
        parts[i] = probe_input(&m, shape, 100);
        parts[i]->wants_gradient = i == 0 || !test_one_in(4);
    }
    for (int i = different; i < count; i++)
        parts[i] = parts[test_between(0, different - 1)];
    return probe_check(&m, model_concatenate(&m, parts, count, axis), 0);
}

static void concatenations_match_the_reference(void **state)
{
    (void)state;
    probe_for_seeds(30, check_concatenate);
}

static void draw_padding(ts_pad_options *pad, int64_t axis, int64_t size)
{
    int64_t *sides[] = { &pad->before[axis], &pad->after[axis] };
    int64_t cut = test_one_in(5) ? test_between(0, size - 1) : 0;
    int64_t most = pad->mode == TS_PAD_REFLECT    ? size - 1
                   : pad->mode == TS_PAD_CIRCULAR ? size - cut
                                                  : size + 2;
    for (int i = 0; i < 2; i++)
        *sides[i] = test_between(0, most > 3 && test_one_in(2) ? 3 : most);
    if (cut)
        *sides[test_between(0, 1)] = -cut;
}

static uint64_t check_pad(void)
{
    ts_pad_options pad = { .mode = test_between(TS_PAD_ZERO, TS_PAD_CIRCULAR) };
    /* Many replicas of an edge add up to more than 16 bits hold exactly. */
    model m = pad.mode == TS_PAD_REPLICATE ? model_random_format(TS_FLOAT32) : probe_random_model();
    ts_shape shape = model_random_shape_of(test_one_in(2) ? 240 : 256, (int)test_between(1, 8));
    for (int i = 0; i < 3; i++) {
        int64_t axis = test_between(0, shape.rank - 1);
        draw_padding(&pad, axis, shape.size[axis]);
    }
    return probe_check(&m, model_pad(&m, probe_input(&m, shape, 100), pad), 0);
}

static void paddings_match_the_reference(void **state)
{
    (void)state;
    probe_for_seeds(80, check_pad);
}

static void each_mode_pads_as_pytorch_does(void **state)
{
    (void)state;
    static const float input[] = { 5, 6, 7 };
    static const float outputs[][6] = {
        [TS_PAD_ZERO] = { 0, 0, 5, 6, 7, 0 },
        [TS_PAD_REFLECT] = { 7, 6, 5, 6, 7, 6 },
        [TS_PAD_REPLICATE] = { 5, 5, 5, 6, 7, 7 },
        [TS_PAD_CIRCULAR] = { 6, 7, 5, 6, 7, 5 },
    };
    static const float gradients[][3] = { { 3, 4, 5 }, { 3, 12, 6 }, { 6, 4, 11 }, { 9, 5, 7 } };
    for (int mode = TS_PAD_ZERO; mode <= TS_PAD_CIRCULAR; mode++) {
        model m = { 0 };
        model_node *x = model_input(&m, (ts_shape){ 1, { 3 } });
        model_node *y = model_pad(&m, x, (ts_pad_options){ 0, mode, { 2 }, { 1 } });
        probe_numbers(&m, x, y, input, outputs[mode], gradients[mode]);
    }
}

static void images_are_padded_in_every_type(void **state)
{
    (void)state;
    test_seed(1);
    for (int mode = TS_PAD_ZERO; mode <= TS_PAD_CIRCULAR; mode++)
        for (ts_dtype dtype = TS_FLOAT32; dtype <= TS_BFLOAT16; dtype++) {
            model m = model_random_format(dtype);
            model_node *x = probe_input(&m, (ts_shape){ 4, { 1, 16, 9, 12 } }, 100);
            ts_pad_options pad = { 0, mode, { 0, 0, 2, 1 }, { 0, 0, 3, 2 } };
            probe_check(&m, model_pad(&m, x, pad), 0);
        }
}

/* A tile at the border needs both ends of the axis, which is far larger than the budget. */
static void circular_padding_does_not_need_a_whole_axis(void **state)
{
    (void)state;
    test_seed(1);
    model m = { 0 };
    model_node *x = probe_input(&m, (ts_shape){ 1, { 100000 } }, 100);
    ts_pad_options pad = { 0, TS_PAD_CIRCULAR, { 3 }, { 2 } };
    probe_check_within(&m, model_pad(&m, x, pad), 128 << 10, 0);
}

static uint64_t check_chain(void)
{
    model m = model_random_format(TS_FLOAT32);
    model_node *y = probe_input(&m, model_random_shape_of(720, (int)test_between(3, 5)), 100);
    for (int i = 0; i < 4; i++)
        y = model_random_arrange(&m, y, true);
    return probe_check(&m, y, 0);
}

static void chains_match_the_reference(void **state)
{
    (void)state;
    probe_for_seeds(30, check_chain);
}

static void empty_tensors_give_empty_results(void **state)
{
    (void)state;
    test_seed(1);
    model m = { 0 };
    model_node *x = model_input(&m, (ts_shape){ 3, { 0, 4, 6 } });
    model_bind(&m);
    probe_shape(&m, ts_graph_reshape(m.graph, x->id, (int64_t[]){ 0, -1 }, 2),
                (ts_shape){ 2, { 0, 24 } });
    model_node *y = model_reshape(&m, x, (ts_shape){ 3, { 0, 3, 8 } });
    y = model_pad(&m, y, (ts_pad_options){ 0, TS_PAD_REFLECT, { 0, 1, 2 }, { 0 } });
    y = model_concatenate(&m, (model_node *[]){ y, y }, 2, 1);
    y = model_slice(&m, model_permute(&m, y, (int32_t[]){ 2, 0, 1 }), 0, 1, 5, 2);
    probe_check(&m, y, 0);
}

static void an_empty_slice_gives_a_zero_gradient_and_pads_to_zeros(void **state)
{
    (void)state;
    test_seed(1);
    model m = { 0 };
    model_node *none = model_slice(&m, model_input(&m, (ts_shape){ 2, { 5, 6 } }), 1, 4, 2, 1);
    probe_check(&m, model_pad(&m, none, (ts_pad_options){ .after = { 0, 3 } }), 0);
}

/* Each case has a graph of its own, with `x` of 2x3x4 and `other` of 2x4x5. */
#define refuses(call, message)                                              \
    do {                                                                    \
        model m = { 0 };                                                    \
        ts_value x = model_input(&m, (ts_shape){ 3, { 2, 3, 4 } })->id;     \
        ts_value other = model_input(&m, (ts_shape){ 3, { 2, 4, 5 } })->id; \
        ts_graph *g = m.graph;                                              \
        (void)x, (void)other;                                               \
        model_bind(&m);                                                     \
        probe_refusal(&m, call, message);                                   \
        model_destroy(&m);                                                  \
    } while (0)

#define SIZES(...) ((int64_t[]){ __VA_ARGS__ })
#define AXES(...) ((int32_t[]){ __VA_ARGS__ })
#define PAD(...) (&(ts_pad_options){ sizeof(ts_pad_options), __VA_ARGS__ })

static void bad_shapes_and_axes_are_refused(void **state)
{
    (void)state;
    refuses(ts_graph_reshape(g, x, NULL, 2), "shape is NULL");
    refuses(ts_graph_reshape(g, x, SIZES(24), 9), "rank is 9");
    refuses(ts_graph_reshape(g, x, SIZES(-2, 12), 2), "shape[0] is -2");
    refuses(ts_graph_reshape(g, x, SIZES(-1, -1), 2), "shape[1] is a second -1");
    refuses(ts_graph_reshape(g, x, SIZES(5, 5), 2), "2x3x4, cannot take the shape 5x5");
    refuses(ts_graph_reshape(g, x, SIZES(5, -1), 2), "sizes that divide 24");
    refuses(ts_graph_reshape(g, x, SIZES(2, 3, 4, 0), 4), "shape[3] is 0");
    refuses(ts_graph_reshape(g, x, SIZES(1LL << 40, 1LL << 40, 24), 3), "cannot take the shape");

    refuses(ts_graph_permute(g, x, NULL, 3), "axes is NULL");
    refuses(ts_graph_permute(g, x, AXES(0, 3, 1), 3), "axes[1] is 3");
    refuses(ts_graph_permute(g, x, AXES(0, 2, -1), 3), "axes[2] repeats axis 2");
    refuses(ts_graph_permute(g, x, AXES(1, 0), 2), "rank is 2, but the input is 2x3x4");

    refuses(ts_graph_slice(g, x, 0, 0, 1, 0), "step is 0");
    refuses(ts_graph_slice(g, x, -4, 0, 1, 1), "-4");

    refuses(ts_graph_concatenate(g, &x, 0, 0), "count is 0");
    refuses(ts_graph_concatenate(g, NULL, 2, 0), "inputs is NULL");
    refuses(ts_graph_concatenate(g, AXES(x, x, other), 3, 1), "inputs[2] is 2x4x5");
    refuses(ts_graph_concatenate(g, AXES(x, x), 2, 7), "7");
}

static void bad_padding_is_refused(void **state)
{
    (void)state;
    refuses(ts_graph_pad(g, x, &(ts_pad_options){ 0 }), "struct_size");
    refuses(ts_graph_pad(g, x, PAD(.mode = 4)), "mode is 4");
    refuses(ts_graph_pad(g, x, PAD(.before = { INT64_MIN })), "before[0] is -92");
    refuses(ts_graph_pad(g, x, PAD(.after = { 0, 1LL << 48 })), "2^48");
    refuses(ts_graph_pad(g, x, PAD(.after = { 0, 0, 0, 1 })), "no such axis");
    refuses(ts_graph_pad(g, x, PAD(.before = { 0, -2 }, .after = { 0, -2 })), "cut at most 3");
    refuses(ts_graph_pad(g, x, PAD(.mode = TS_PAD_REFLECT, .before = { 0, 3 })), "at most 2");
    refuses(ts_graph_pad(g, x, PAD(.mode = TS_PAD_CIRCULAR, .after = { 0, 4 })), "at most 3");
    refuses(ts_graph_pad(g, ts_graph_slice(g, x, 0, 0, 0, 1),
                         PAD(.mode = TS_PAD_REPLICATE, .after = { 1 })),
            "at most 0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        seeded_test(reshapes_match_the_reference),
        cmocka_unit_test(common_reshapes_match_the_reference),
        seeded_test(permutations_match_the_reference),
        seeded_test(slices_match_the_reference),
        seeded_test(concatenations_match_the_reference),
        seeded_test(paddings_match_the_reference),
        cmocka_unit_test(each_mode_pads_as_pytorch_does),
        cmocka_unit_test(images_are_padded_in_every_type),
        cmocka_unit_test(circular_padding_does_not_need_a_whole_axis),
        seeded_test(chains_match_the_reference),
        cmocka_unit_test(empty_tensors_give_empty_results),
        cmocka_unit_test(an_empty_slice_gives_a_zero_gradient_and_pads_to_zeros),
        cmocka_unit_test(bad_shapes_and_axes_are_refused),
        cmocka_unit_test(bad_padding_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, model_close_devices);
}
