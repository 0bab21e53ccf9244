/* Regions, windows, 16-bit types, the cache and labels. */
#include <math.h>

#include "core/cache.h"
#include "core/half.h"
#include "core/row_set.h"
#include "core/text.h"
#include "host/copy.h"
#include "ops/window.h"
#include "support/array.h"
#include "support/check.h"
#include "support/random.h"

enum {
    SIDE = 6
};

static ts_box random_box(void)
{
    ts_box box = { .rank = 3 };
    for (int axis = 0; axis < 3; axis++) {
        box.span[axis].begin = test_between(0, SIDE - 1);
        box.span[axis].end = test_between(box.span[axis].begin, SIDE);
    }
    return box;
}

static bool has_point(const ts_box *box, int point)
{
    for (int axis = 0; axis < 3; axis++, point /= SIDE)
        if (point % SIDE < box->span[axis].begin || point % SIDE >= box->span[axis].end)
            return false;
    return true;
}

static void check_two_boxes(void)
{
    ts_box a = random_box();
    ts_box b = random_box();
    ts_box common = ts_box_intersect(&a, &b);
    ts_box hull = ts_box_hull(&a, &b);
    ts_box parts[2 * TS_MAX_RANK];
    int count = ts_box_subtract(&a, &b, parts);

    bool overlap = false;
    for (int point = 0; point < SIDE * SIDE * SIDE; point++) {
        bool in_a = has_point(&a, point);
        bool in_b = has_point(&b, point);
        int covering = 0;
        for (int i = 0; i < count; i++)
            covering += has_point(&parts[i], point);
        assert_int_equal(covering, in_a && !in_b);
        assert_int_equal(has_point(&common, point), in_a && in_b);
        assert_true(has_point(&hull, point) || (!in_a && !in_b));
        overlap |= in_a && in_b;
    }
    assert_int_equal(ts_box_overlaps(&a, &b), overlap);
}

static void box_algebra_agrees_with_sets_of_points(void **state)
{
    (void)state;
    test_for_seeds(2000, check_two_boxes);
}

static void a_halo_stops_at_the_true_border(void **state)
{
    (void)state;
    ts_window window = { .size = 5, .stride = 2, .dilation = 1, .pad = 2 };

    ts_span first = ts_window_needs(window, (ts_span){ 0, 4 }, 20);
    ts_span last = ts_window_needs(window, (ts_span){ 4, 10 }, 20);
    ts_span places = ts_window_places(window, (ts_span){ 8, 12 }, 10);

    assert_true(first.begin == 0 && first.end == 9);
    assert_true(last.begin == 6 && last.end == 20);
    assert_true(places.begin == 3 && places.end == 7);
}

static void expect_same(double found, double expected)
{
    if (!(found == expected && !signbit(found) == !signbit(expected)) &&
        !(isnan(found) && isnan(expected)))
        test_stop("%a is not %a", found, expected);
}

static void expect_narrowing(float value)
{
    expect_same(test_decode_half(ts_float16_narrow(value), TS_FLOAT16),
                test_round(value, TS_FLOAT16));
    expect_same(test_decode_half(ts_bfloat16_narrow(value), TS_BFLOAT16),
                test_round(value, TS_BFLOAT16));
}

static void sixteen_bit_types_widen_exactly_and_round_to_even(void **state)
{
    (void)state;
    static const uint32_t tails[] = { 0,      1,      0x0fff, 0x1000, 0x1001, 0x3000,
                                      0x4000, 0x7fff, 0x8000, 0x8001, 0xefff, 0xf000 };
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        expect_same(ts_float16_widen((uint16_t)bits), test_decode_half((uint16_t)bits, TS_FLOAT16));
        expect_same(ts_bfloat16_widen((uint16_t)bits),
                    test_decode_half((uint16_t)bits, TS_BFLOAT16));
        for (int i = 0; i < TS_COUNT(tails); i++)
            expect_narrowing(ts_float_from_bits(bits << 16 | tails[i]));
    }
}

static void count_destruction(void *value)
{
    ++*(int *)value;
}

static void the_cache_forgets_the_least_recently_used(void **state)
{
    (void)state;
    int destroyed[3] = { 0 };
    ts_cache *cache;
    assert_ok(ts_cache_create(2, &cache));
    assert_ok(ts_cache_insert(cache, "a", 1, &destroyed[0], count_destruction));
    assert_ok(ts_cache_insert(cache, "b", 1, &destroyed[1], count_destruction));
    assert_ptr_equal(ts_cache_find(cache, "a", 1), &destroyed[0]);

    assert_ok(ts_cache_insert(cache, "c", 1, &destroyed[2], count_destruction));

    assert_null(ts_cache_find(cache, "b", 1));
    assert_memory_equal(destroyed, ((int[]){ 0, 1, 0 }), sizeof destroyed);
    ts_cache_destroy(cache);
    assert_memory_equal(destroyed, ((int[]){ 1, 1, 1 }), sizeof destroyed);
}

/* As the plan cache is used. Returns whether the key was there. */
static bool use_key(ts_cache *cache, int key, int *destroyed)
{
    bool found = ts_cache_find(cache, &key, sizeof key);
    if (!found)
        assert_ok(ts_cache_insert(cache, &key, sizeof key, destroyed, count_destruction));
    ts_cache_shed(cache, 2);
    return found;
}

static void a_cache_that_keeps_missing_shrinks_until_keys_repeat(void **state)
{
    (void)state;
    int destroyed = 0;
    ts_cache *cache;
    assert_ok(ts_cache_create(8, &cache));
    use_key(cache, -1, &destroyed);
    for (int key = 1; key <= 100; key++) {
        assert_false(use_key(cache, key, &destroyed));
        assert_true(use_key(cache, -1, &destroyed));
        assert_int_equal(key - destroyed, key < 15 ? ts_min(key, 7) : 2);
    }

    for (int round = 0; round < 3; round++)
        for (int key = 200; key < 208; key++)
            assert_true(use_key(cache, key, &destroyed) || round < 2);
    ts_cache_destroy(cache);
}

static void labels_are_short_and_budgets_round_up(void **state)
{
    (void)state;
    assert_string_equal(ts_bytes_label(0).text, "0 B");
    assert_string_equal(ts_bytes_label(1474560000).text, "1.37 GiB");
    assert_string_equal(ts_bytes_label(640 * TS_MIB + 1).text, "640 MiB");
    assert_string_equal(ts_budget_label(640 * TS_MIB + 1).text, "641 MiB");
    assert_string_equal(ts_decimal_label(-2.0496, 3).text, "-2.050");
}

static void check_row_set(void)
{
    enum {
        MOST_ROWS = 3 * 4096
    };
    int64_t rows =
        test_one_in(3) ? 64 * test_between(1, MOST_ROWS / 64) : test_between(1, MOST_ROWS);
    ts_row_set set;
    assert_ok(ts_row_set_create(rows, &set));
    for (int round = 0; round < 3; round++) {
        bool held[MOST_ROWS] = { false };
        ts_row_set_clear(&set);
        for (int64_t spans = test_between(0, 8); spans > 0; spans--) {
            int64_t end = test_one_in(4) ? rows : test_between(1, rows);
            int64_t begin = ts_max(end - test_between(0, test_one_in(2) ? 2 : 300), 0);
            ts_row_set_add_span(&set, (ts_span){ begin, end });
            memset(held + begin, true, (size_t)(end - begin));
        }
        for (ts_span run = { 0 }; run.end < rows;) {
            ts_span expected = { run.end, 0 };
            while (expected.begin < rows && !held[expected.begin])
                expected.begin++;
            for (expected.end = expected.begin; expected.end < rows && held[expected.end];)
                expected.end++;
            run = ts_row_set_next(&set, run.end);
            assert_int_equal(run.begin, expected.begin);
            assert_int_equal(run.end, expected.end);
        }
    }
    ts_row_set_release(&set);
}

static void a_set_of_rows_gives_its_runs_in_order(void **state)
{
    (void)state;
    test_for_seeds(50, check_row_set);
}

static void integers_are_copied_without_rounding(void **state)
{
    (void)state;
    uint64_t from[] = { __builtin_bswap64(((uint64_t)1 << 53) + 1), 0, UINT64_MAX };
    int64_t to[2];
    ts_shape shape = { 1, { 2 } };
    ts_host_copy(&(ts_copy){ TS_COPY_SET,
                             ts_view_dense(to, TS_INT64, &shape, TS_CHANNELS_FIRST),
                             { from, TS_UINT64, true, shape, { 2 } } },
                 1);
    assert_int_equal(to[0], ((int64_t)1 << 53) + 1);
    assert_int_equal(to[1], INT64_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        seeded_test(box_algebra_agrees_with_sets_of_points),
        seeded_test(a_set_of_rows_gives_its_runs_in_order),
        cmocka_unit_test(integers_are_copied_without_rounding),
        cmocka_unit_test(a_halo_stops_at_the_true_border),
        cmocka_unit_test(sixteen_bit_types_widen_exactly_and_round_to_even),
        cmocka_unit_test(the_cache_forgets_the_least_recently_used),
        cmocka_unit_test(a_cache_that_keeps_missing_shrinks_until_keys_repeat),
        cmocka_unit_test(labels_are_short_and_budgets_round_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
