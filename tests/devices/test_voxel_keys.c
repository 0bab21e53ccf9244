/* A device's kernels that make and sort keys, through their jobs, against qsort. */
#include <math.h>

#include "core/alloc.h"
#include "core/integer.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/jobs.h"
#include "support/random.h"
#include "support/voxel_keys.h"

static const ts_voxel_kernels *kernels;

static int by_key_and_row(const void *a, const void *b)
{
    return voxel_by_key(a, b) ? voxel_by_key(a, b)
                              : voxel_by_key((const int64_t *)a + 1, (const int64_t *)b + 1);
}

static void points_fall_in_the_voxel_below(void **state)
{
    (void)state;
    voxel_pick_processor();
    const double far = (double)TS_COORDINATE_LIMIT;
    const double doubles[] = { -0.25, 3.0, NAN, -INFINITY, far / 2, 1.0 - far, 0.5 - far / 2, 1.0 };
    const int64_t batches[] = { 4, 3, 2, 1 };
    const int64_t expected[][3] = { { 4, -1, 2 },
                                    { 3, TS_COORDINATE_NOT_FINITE, TS_COORDINATE_NOT_FINITE },
                                    { 2, TS_COORDINATE_TOO_FAR, TS_COORDINATE_TOO_FAR },
                                    { 1, 1 - TS_COORDINATE_LIMIT, 0 } };
    int64_t found[4][3];
    ts_quantise_job job = { doubles, batches, found[0], 4, 2, true, { 0.5, 1 }, { 0, 1 } };
    assert_ok(kernels->quantise(&voxel_stream, &job));
    assert_memory_equal(found, expected, sizeof expected);

    /* In float32, 0.5 / 0.1 is 5; with the same two numbers in float64 it is just below. */
    const float floats[] = { 0.5f, 3e38f };
    job = (ts_quantise_job){ floats, NULL, found[0], 1, 2, false, { 0.1f, 0.1f }, { 0, 0 } };
    assert_ok(kernels->quantise(&voxel_stream, &job));
    assert_memory_equal(found[0], ((int64_t[]){ 0, 5, TS_COORDINATE_TOO_FAR }), sizeof found[0]);
}

static ts_key_bounds random_bounds(int64_t most_bits)
{
    ts_key_bounds bounds = { .fields = test_between(3, TS_KEY_FIELDS) };
    for (int64_t field = 0; field < bounds.fields; field++) {
        int64_t bits = test_between(0, ts_min(most_bits, 30));
        most_bits -= bits;
        bounds.low[field] = test_between(field ? -1000 : 0, 1000);
        bounds.high[field] = bounds.low[field] + test_between(0, ((int64_t)1 << bits) - 1);
    }
    return bounds;
}

static void check_bounds(const ts_bounds_job *job, const int64_t *voxels)
{
    assert_ok(kernels->bounds(&voxel_stream, job));
    int64_t fields = job->allowed.fields;
    for (int64_t first = 0; first < job->count; first += TS_BOUNDS_ROWS) {
        int64_t record[TS_BOUNDS_WORDS] = { [TS_BOUNDS_STRAY] = -1 };
        memcpy(record + TS_BOUNDS_LOW, voxels + first * fields, (size_t)fields * 8);
        memcpy(record + TS_BOUNDS_HIGH, voxels + first * fields, (size_t)fields * 8);
        for (int64_t row = ts_min(job->count, first + TS_BOUNDS_ROWS) - 1; row >= first; row--) {
            for (int64_t field = 0; field < fields; field++) {
                int64_t value = voxels[row * fields + field];
                record[TS_BOUNDS_LOW + field] = ts_min(record[TS_BOUNDS_LOW + field], value);
                record[TS_BOUNDS_HIGH + field] = ts_max(record[TS_BOUNDS_HIGH + field], value);
                if (value < job->allowed.low[field] || value > job->allowed.high[field]) {
                    record[TS_BOUNDS_STRAY] = job->first_row + row;
                    memcpy(record + TS_BOUNDS_STRAY_ROW, voxels + row * fields, (size_t)fields * 8);
                }
            }
        }
        assert_memory_equal(job->records + first / TS_BOUNDS_ROWS * TS_BOUNDS_WORDS, record,
                            sizeof record);
    }
}

static void check_coordinates(void)
{
    voxel_pick_processor();
    ts_key_bounds bounds = random_bounds(TS_KEY_BITS);
    int64_t fields = bounds.fields;
    int64_t count = test_between(1, test_one_in(4) ? 10000 : 30);
    int64_t *voxels = voxel_words(count * fields);
    int32_t *narrow = test_allocate(count * fields, sizeof *narrow);
    for (int64_t i = 0; i < count * fields; i++)
        voxels[i] = narrow[i] =
            (int32_t)test_between(bounds.low[i % fields], bounds.high[i % fields]);
    bool is_wide = test_one_in(2);
    const void *input = is_wide ? (void *)voxels : narrow;

    int64_t *records = voxel_words((count + TS_BOUNDS_ROWS - 1) / TS_BOUNDS_ROWS * TS_BOUNDS_WORDS);
    ts_bounds_job measure = { input, records, count, test_between(0, 99999), is_wide, bounds };
    int64_t tight = test_between(0, fields - 1);
    measure.allowed.high[tight] -= test_between(0, (bounds.high[tight] - bounds.low[tight]) / 8);
    measure.allowed.low[tight] += test_one_in(3);
    check_bounds(&measure, voxels);

    ts_key_layout first = ts_key_layout_of(&bounds, TS_KEY_ASCENDING);
    ts_key_layout second = ts_key_layout_of(&bounds, TS_KEY_SPATIAL);
    int64_t *keys = voxel_words(2 * count);
    ts_encode_job encode = { input, keys, count, is_wide ? TS_ENCODE_INT64 : TS_ENCODE_INT32,
                             .to = first };
    ts_encode_job recode = { keys, keys + count, count, TS_ENCODE_KEYS, first, second };
    assert_ok(kernels->encode(&voxel_stream, &encode));
    assert_ok(kernels->encode(&voxel_stream, &recode));
    for (int64_t row = 0; row < count; row++) {
        assert_int_equal(keys[row], voxel_key_of(&first, voxels + row * fields));
        assert_int_equal(keys[count + row], voxel_key_of(&second, voxels + row * fields));
    }
    free(keys);
    free(records);
    free(narrow);
    free(voxels);
}

static void coordinates_give_their_bounds_and_keys(void **state)
{
    (void)state;
    test_for_seeds(60, check_coordinates);
}

static void check_sort_and_merge(void)
{
    voxel_pick_processor();
    int64_t count = test_between(1, test_one_in(4) ? 30000 : 600);
    int64_t width = test_between(1, 2);
    int64_t bits = test_one_in(4) ? TS_KEY_BITS : test_between(0, TS_KEY_BITS);
    int64_t all = (int64_t)(((uint64_t)1 << bits) - 1);
    int64_t common = test_one_in(3) ? all : test_between(0, all / 2);
    int64_t varying =
        all >> test_between(0, bits) & (test_one_in(2) ? all : test_between(0, all / 2));
    int64_t *keys = voxel_words(count);
    int64_t *expected = voxel_words(2 * count);
    for (int64_t row = 0; row < count; row++) {
        int64_t noise = test_between(0, all / 2) * 2 + test_between(0, 1);
        expected[2 * row] = keys[row] = common ^ (noise & (test_one_in(500) ? all : varying));
        expected[2 * row + 1] = row;
    }
    qsort(expected, (size_t)count, 16, by_key_and_row);

    int64_t *records = voxel_words(count * width);
    int64_t longest = ts_max(1, 4 * count >> test_between(0, 11));
    for (int64_t first = 0, length; first < count; first += length) {
        length = ts_min(count - first, test_between(longest / 2 + 1, longest));
        int64_t *workspace =
            voxel_words(kernels->sort_workspace(voxel_stream.device, length, width) / 8);
        ts_sort_job job = { keys + first, records + first * width, length, first, width, bits,
                            workspace };
        assert_ok(kernels->sort(&voxel_stream, &job));
        for (int64_t i = 1; i < length; i++)
            assert_true(job.records[(i - 1) * width] <= job.records[i * width]);
        free(workspace);
    }
    int64_t *merged = voxel_words(count * width);
    assert_ok(ts_merge_runs(records, count, width, voxel_stream.device->options.threads, merged));
    for (int64_t i = 0; i < count * width; i++)
        assert_int_equal(merged[i], expected[i % count * 2 + i / count]);
    free(merged);
    free(records);
    free(expected);
    free(keys);
}

static void sorted_tiles_merge_into_a_stable_order(void **state)
{
    (void)state;
    test_for_seeds(120, check_sort_and_merge);
}

static void a_merge_survives_each_failed_allocation(void **state)
{
    (void)state;
    const int64_t records[] = { 3, 5, 1, 4, 2 };
    int64_t out[5];
    int64_t live = ts_alloc_live();
    int64_t nth = 0;
    for (bool failed = true; failed;) {
        ts_alloc_fail_at(++nth);
        ts_status status = ts_merge_runs(records, 5, 1, 2, out);
        failed = ts_alloc_fail_at(0) == 0;
        assert_int_equal(status, failed ? TS_ERR_MEMORY : TS_OK);
        assert_int_equal(ts_alloc_live(), live);
    }
    assert_true(nth > 1);
    assert_memory_equal(out, ((int64_t[]){ 1, 2, 3, 4, 5 }), sizeof out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(points_fall_in_the_voxel_below),
        seeded_test(coordinates_give_their_bounds_and_keys),
        seeded_test(sorted_tiles_merge_into_a_stable_order),
        cmocka_unit_test(a_merge_survives_each_failed_allocation),
    };
    kernels = test_voxel_kernels();
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
