/* A device's reach and search, through their jobs, and the planner's lists, against brute force. */
#include "core/integer.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/jobs.h"
#include "support/random.h"
#include "support/voxel_keys.h"

static const ts_voxel_kernels *kernels;

static int64_t sort_distinct(int64_t *keys, int64_t count)
{
    qsort(keys, (size_t)count, sizeof *keys, voxel_by_key);
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++)
        if (i == 0 || keys[i] != keys[kept - 1])
            keys[kept++] = keys[i];
    return kept;
}

/* Two sets of voxels, and all that the first reaches. */
typedef struct scene {
    ts_relation relation;
    int64_t *from, *to;
    int64_t from_count, to_count, blocks;
    int64_t *reached; /* [from_count, offsets]: a key, which need not be in `to`, or -1 */
} scene;

static ts_relation_axis random_axis(int64_t style, int64_t axes)
{
    switch (style) {
    case 0: /* submanifold */
        return (ts_relation_axis){ 3, 1, -1, 1, 1 };
    case 1: /* k3 s2 p1, from the outputs */
        return (ts_relation_axis){ 3, 2, -1, 1, 1 };
    case 2: /* and from the inputs */
        return (ts_relation_axis){ 3, 1, 1, -1, 2 };
    default:;
        bool is_small = style < 6;
        int64_t stride = test_between(1, is_small ? 2 : 4);
        bool divides = style == 3 || (style > 5 && test_one_in(2));
        return (ts_relation_axis){
            .size = test_between(1, is_small ? 3 : 8 - axes),
            .scale = divides ? 1 : stride,
            .shift = test_between(-3, 3),
            .step = test_between(1, is_small ? 1 : 3) * (style == 4 || test_one_in(2) ? 1 : -1),
            .divisor = divides ? stride : 1,
        };
    }
}

static int64_t reached_key(const ts_relation *relation, int64_t key, int64_t offset)
{
    int64_t voxel[TS_KEY_FIELDS];
    for (int64_t field = relation->from.bounds.fields - 1; field >= 0; field--) {
        voxel[field] = relation->from.bounds.low[field] +
                       (int64_t)ts_key_extract((uint64_t)key, relation->from.masks[field]);
        if (field == 0)
            break;
        ts_relation_axis axis = relation->axes[field - 1];
        if (axis.size < 1)
            test_stop("the kernel has no axis %d", (int)field - 1);
        int64_t value = voxel[field] * axis.scale + axis.shift + offset % axis.size * axis.step;
        if (value % axis.divisor)
            return -1;
        voxel[field] = value / axis.divisor;
        offset /= axis.size;
    }
    return voxel_key_of(&relation->to, voxel);
}

static ts_relation random_relation(bool is_same)
{
    int64_t axes = test_one_in(2) ? 3 : test_between(2, TS_KEY_AXES);
    int64_t style = is_same ? 0 : test_between(0, 8);
    ts_relation relation = { .offsets = 1 };
    ts_key_bounds from = { .fields = 1 + axes, .low = { test_between(0, 1) } };
    from.high[0] = from.low[0] + test_between(0, 2);
    ts_key_bounds to = from;
    to.low[0] = test_one_in(8) ? 1 - from.low[0] : from.low[0];
    to.high[0] = ts_max(to.low[0], to.high[0] - test_one_in(8));
    int64_t side = (int64_t)1 << test_between(2, 6);
    for (int64_t field = 1; field <= axes; field++) {
        ts_relation_axis axis = relation.axes[field - 1] = random_axis(style, axes);
        relation.offsets *= axis.size;
        from.low[field] = test_between(-40, 40) * (test_one_in(8) ? (int64_t)1 << 30 : 1);
        from.high[field] = from.low[field] + test_between(0, test_one_in(12) ? 4000 : side);
        to.low[field] = from.low[field] * axis.scale / axis.divisor - test_between(-1, 5);
        to.high[field] = from.high[field] * axis.scale / axis.divisor + test_between(-1, 5);
        to.high[field] = ts_max(to.high[field], to.low[field]);
    }
    relation.from = ts_key_layout_of(&from, test_one_in(8) ? TS_KEY_ASCENDING : TS_KEY_SPATIAL);
    relation.to = is_same
                      ? relation.from
                      : ts_key_layout_of(&to, test_one_in(4) ? TS_KEY_ASCENDING : TS_KEY_SPATIAL);
    return relation;
}

/* A walk that jumps now and then, so that voxels have neighbours in a space of any size. */
static void wander(const ts_key_layout *layout, int64_t *keys, int64_t count)
{
    const ts_key_bounds *bounds = &layout->bounds;
    int64_t voxel[TS_KEY_FIELDS] = { 0 };
    int64_t stay = (int64_t)1 << test_between(0, 7);
    for (int64_t i = 0; i < count; i++) {
        bool jumps = i == 0 || test_one_in(stay);
        for (int64_t field = 0; field < bounds->fields; field++)
            voxel[field] = jumps ? test_between(bounds->low[field], bounds->high[field])
                                 : ts_clamp(voxel[field] + (field ? test_between(-1, 1) : 0),
                                            bounds->low[field], bounds->high[field]);
        keys[i] = voxel_key_of(layout, voxel);
    }
}

static scene random_scene(void)
{
    voxel_pick_processor();
    bool is_same = test_one_in(5);
    scene it = { .relation = random_relation(is_same) };
    int64_t offsets = it.relation.offsets;
    int64_t count = test_between(1, (test_one_in(6) ? 200000 : 20000) / ts_max(offsets, 27));
    it.from = voxel_words(count);
    wander(&it.relation.from, it.from, count);
    it.from_count = sort_distinct(it.from, count);
    it.blocks = (it.from_count + TS_BLOCK_ROWS - 1) / TS_BLOCK_ROWS;
    it.reached = voxel_words(it.from_count * offsets);
    int64_t *to = voxel_words(count + it.from_count * offsets);
    it.to_count = test_between(0, count);
    wander(&it.relation.to, to, it.to_count);
    int64_t rarity = test_between(1, 12);
    for (int64_t i = 0; i < it.from_count * offsets; i++) {
        it.reached[i] = reached_key(&it.relation, it.from[i / offsets], i % offsets);
        if (it.reached[i] >= 0 && test_one_in(rarity))
            to[it.to_count++] = it.reached[i];
    }
    it.to_count = is_same ? it.from_count : sort_distinct(to, it.to_count);
    it.to = memcpy(voxel_words(it.to_count), is_same ? it.from : to, (size_t)it.to_count * 8);
    free(to);
    return it;
}

static void release_scene(scene *it)
{
    free(it->from);
    free(it->to);
    free(it->reached);
}

/* The row of `to` that a row reaches at an offset, or -1. */
static int64_t partner(const scene *it, int64_t row, int64_t offset)
{
    const int64_t *found = bsearch(&it->reached[row * it->relation.offsets + offset], it->to,
                                   (size_t)it->to_count, 8, voxel_by_key);
    return found ? found - it->to : -1;
}

/* The next tile of a second pass: its numbers, and the blocks and rows that give them. */
typedef struct tile {
    int64_t begin, end, block, rows;
} tile;

static tile next_tile(const scene *it, const int64_t *starts, int64_t begin)
{
    int64_t total = starts[it->blocks];
    tile next = { begin, test_one_in(3) ? total : test_between(begin + 1, total), 0, 0 };
    while (starts[next.block + 1] <= begin)
        next.block++;
    int64_t after = next.block;
    while (starts[after] < next.end)
        after++;
    next.rows = ts_min(after * TS_BLOCK_ROWS, it->from_count) - next.block * TS_BLOCK_ROWS;
    return next;
}

static void check_reach(void)
{
    scene it = random_scene();
    int64_t *workspace =
        voxel_words(kernels->reach_workspace(voxel_stream.device, &it.relation) / 8);
    int64_t *starts = voxel_words(it.blocks + 1);
    ts_reach_job job = { it.from, it.from_count, starts + 1, .workspace = workspace,
                         .relation = it.relation };
    assert_ok(kernels->reach(&voxel_stream, &job));
    starts[0] = 0;
    for (int64_t block = 0; block < it.blocks; block++)
        starts[block + 1] += starts[block];

    int64_t *keys = voxel_words(starts[it.blocks]);
    for (tile part = { 0 }; part.end < starts[it.blocks];) {
        part = next_tile(&it, starts, part.end);
        job = (ts_reach_job){ it.from + part.block * TS_BLOCK_ROWS,
                              part.rows,
                              NULL,
                              starts + part.block,
                              voxel_words(part.end - part.begin),
                              part.begin,
                              part.end,
                              workspace,
                              it.relation };
        assert_ok(kernels->reach(&voxel_stream, &job));
        memcpy(keys + part.begin, job.keys, (size_t)(part.end - part.begin) * 8);
        free(job.keys);
    }
    for (int64_t block = 0; block < it.blocks; block++) {
        int64_t rows = ts_min(TS_BLOCK_ROWS, it.from_count - block * TS_BLOCK_ROWS);
        int64_t *expected = it.reached + block * TS_BLOCK_ROWS * it.relation.offsets;
        int64_t count = sort_distinct(expected, rows * it.relation.offsets);
        bool has_none = expected[0] < 0;
        assert_int_equal(sort_distinct(keys + starts[block], starts[block + 1] - starts[block]),
                         count - has_none);
        assert_memory_equal(keys + starts[block], expected + has_none,
                            (size_t)(count - has_none) * 8);
    }
    free(keys);
    free(starts);
    free(workspace);
    release_scene(&it);
}

static void a_block_reaches_what_its_rows_do(void **state)
{
    (void)state;
    test_for_seeds(150, check_reach);
}

/* Gives a job all of `to`, or any core and the rest of what these rows need as a halo. Returns the
 * memory of both. */
static int64_t *hold(const scene *it, int64_t first, int64_t rows, ts_search_job *job)
{
    bool *needed = test_allocate(it->to_count, sizeof *needed);
    for (int64_t i = 0; i < rows * it->relation.offsets; i++) {
        int64_t row = partner(it, first + i % rows, i / rows);
        if (row >= 0)
            needed[row] = true;
    }
    ts_held held = { .end = it->to_count };
    if (test_one_in(2)) {
        held.begin = test_between(0, it->to_count);
        held.end = test_between(held.begin, it->to_count);
    }
    for (int64_t row = 0; row < it->to_count; row++) {
        held.before += needed[row] && row < held.begin;
        held.after += needed[row] && row >= held.end;
    }
    int64_t *halo = voxel_words(held.before + held.after + ts_held_count(&held));
    int64_t *keys = halo + held.before + held.after;
    job->to = keys;
    job->held = held;
    job->held.halo = halo;
    for (int64_t row = 0, listed = 0; row < it->to_count; row++) {
        bool in_core = row >= held.begin && row < held.end;
        if (in_core || needed[row])
            *keys++ = it->to[row];
        if (!in_core && needed[row])
            halo[listed++] = row;
    }
    free(needed);
    return halo;
}

static void check_search(void)
{
    scene it = random_scene();
    int64_t offsets = it.relation.offsets;
    int64_t block_words = offsets * TS_BLOCK_WORDS;
    uint64_t *marks = test_allocate(it.blocks * block_words, sizeof *marks);
    int64_t *starts = test_allocate(it.blocks + 1, sizeof *starts);
    int64_t *rows = voxel_words(it.from_count * offsets);
    for (int64_t block = 0, count = 0; block < it.blocks; starts[++block] = count) {
        for (int64_t bit = 0; bit < offsets * TS_BLOCK_ROWS; bit++) {
            int64_t row = block * TS_BLOCK_ROWS + bit % TS_BLOCK_ROWS;
            int64_t found = row < it.from_count ? partner(&it, row, bit / TS_BLOCK_ROWS) : -1;
            if (found >= 0) {
                marks[block * block_words + bit / 64] |= (uint64_t)1 << bit % 64;
                rows[count++] = found;
            }
        }
    }

    int64_t *workspace =
        voxel_words(kernels->search_workspace(voxel_stream.device, &it.relation) / 8);
    for (int64_t block = 0, blocks; block < it.blocks; block += blocks) {
        blocks = test_between(1, it.blocks - block);
        int64_t first = block * TS_BLOCK_ROWS;
        ts_search_job job = { it.from + first,
                              ts_min(blocks * TS_BLOCK_ROWS, it.from_count - first),
                              .marks = (uint64_t *)voxel_words(blocks * block_words),
                              .workspace = workspace, .relation = it.relation };
        int64_t *held = hold(&it, first, job.count, &job);
        assert_ok(kernels->search(&voxel_stream, &job));
        assert_memory_equal(job.marks, marks + block * block_words,
                            (size_t)(blocks * block_words) * 8);
        free(held);
        free(job.marks);
    }
    for (tile part = { 0 }; part.end < starts[it.blocks];) {
        part = next_tile(&it, starts, part.end);
        ts_search_job job = { it.from + part.block * TS_BLOCK_ROWS,
                              part.rows,
                              .marks = marks + part.block * block_words,
                              .starts = starts + part.block,
                              .rows = voxel_words(part.end - part.begin),
                              .begin = part.begin,
                              .end = part.end,
                              .workspace = workspace,
                              .relation = it.relation };
        int64_t *held = hold(&it, part.block * TS_BLOCK_ROWS, part.rows, &job);
        assert_ok(kernels->search(&voxel_stream, &job));
        assert_memory_equal(job.rows, rows + part.begin, (size_t)(part.end - part.begin) * 8);
        free(held);
        free(job.rows);
    }
    free(workspace);
    free(rows);
    free(starts);
    free(marks);
    release_scene(&it);
}

static void a_search_marks_every_pair_and_then_gives_its_row(void **state)
{
    (void)state;
    test_for_seeds(200, check_search);
}

static void check_list(void)
{
    scene it = random_scene();
    int64_t first = test_between(0, it.from_count - 1);
    int64_t end = test_between(first + 1, it.from_count);
    ts_row_set set;
    assert_ok(ts_row_set_create(it.to_count, &set));
    ts_search_list(&it.relation, it.from + first, end - first, it.to, it.to_count, &set);
    for (int64_t row = first; row < end; row++) {
        for (int64_t offset = 0; offset < it.relation.offsets; offset++) {
            int64_t found = partner(&it, row, offset);
            if (found >= 0)
                assert_true(set.bits[found / 64] >> found % 64 & 1);
        }
    }
    ts_row_set_release(&set);
    release_scene(&it);
}

static void a_list_has_every_row_that_a_tile_reaches(void **state)
{
    (void)state;
    test_for_seeds(150, check_list);
}

/* The rows that the lists of a solid box's tiles have beyond the tiles' own, under a 3 x 3 x 3
 * submanifold kernel. Each must be a neighbour. */
static int64_t halo_of_box(const int64_t *sides, int64_t tiles)
{
    ts_key_bounds bounds = { .fields = 4, .high = { 0, sides[0] - 1, sides[1] - 1, sides[2] - 1 } };
    ts_relation_axis axis = { 3, 1, -1, 1, 1 };
    ts_key_layout layout = ts_key_layout_of(&bounds, TS_KEY_SPATIAL);
    ts_relation relation = { 27, { axis, axis, axis }, layout, layout };
    int64_t count = sides[0] * sides[1] * sides[2];
    int64_t *keys = voxel_words(count);
    for (int64_t i = 0; i < count; i++)
        keys[i] = voxel_key_of(&layout, (int64_t[]){ 0, i / sides[2] / sides[1],
                                                     i / sides[2] % sides[1], i % sides[2] });
    sort_distinct(keys, count);

    int64_t halo = -count;
    ts_row_set set;
    assert_ok(ts_row_set_create(count, &set));
    for (int64_t part = 0; part < tiles; part++) {
        int64_t first = count * part / tiles;
        int64_t end = count * (part + 1) / tiles;
        ts_search_list(&relation, keys + first, end - first, keys, count, &set);
        for (int64_t row = 0; row < count; row++) {
            if (!(set.bits[row / 64] >> row % 64 & 1))
                continue;
            bool is_near = row >= first && row < end;
            for (int64_t offset = 0; offset < 27 && !is_near; offset++) {
                int64_t key = reached_key(&relation, keys[row], offset);
                is_near = key >= keys[first] && key <= keys[end - 1];
            }
            assert_true(is_near);
            halo++;
        }
        ts_row_set_clear(&set);
    }
    ts_row_set_release(&set);
    free(keys);
    return halo;
}

static void tiles_are_compact_and_list_only_their_neighbours(void **state)
{
    (void)state;
    /* Cuts into 8 equal cubes, 16 equal squares and 64 lengths. */
    assert_int_equal(halo_of_box((int64_t[]){ 16, 16, 16 }, 8), 8 * (9 * 9 * 9 - 8 * 8 * 8));
    assert_int_equal(halo_of_box((int64_t[]){ 64, 1, 64 }, 16), 70 * 70 - 64 * 64);
    assert_int_equal(halo_of_box((int64_t[]){ 1, 5000, 1 }, 64), 2 * 63);
    /* 16 slabs would have 2 * 15 * 200. */
    assert_in_range(halo_of_box((int64_t[]){ 200, 200, 1 }, 16), 1, 2 * 15 * 200 * 2 / 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        seeded_test(a_block_reaches_what_its_rows_do),
        seeded_test(a_search_marks_every_pair_and_then_gives_its_row),
        seeded_test(a_list_has_every_row_that_a_tile_reaches),
        cmocka_unit_test(tiles_are_compact_and_list_only_their_neighbours),
    };
    kernels = test_voxel_kernels();
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
