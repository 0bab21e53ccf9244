/* The spill file: its contents, its share of the page cache, and its failures. */
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/array.h"
#include "support/check.h"
#include "support/random.h"
#include "support/scratch.h"

#include "core/alloc.h"
#include "core/integer.h"
#include "mem/spill_window.h"

#define SMALL_WINDOW (64 * TS_KIB)

static ts_spill *open_spill(int64_t window_bytes, int64_t bytes)
{
    ts_spill *spill;
    assert_ok(ts_spill_open(".", window_bytes, &spill));
    assert_ok(ts_spill_reserve(spill, bytes));
    return spill;
}

static ts_spill_part whole_part(ts_shape shape, ts_dtype dtype, int64_t offset)
{
    return (ts_spill_part){ offset, dtype, ts_box_whole(&shape), ts_box_whole(&shape) };
}

static ts_spill_part narrowed(ts_spill_part part, int axis, int64_t begin, int64_t size)
{
    part.box.span[axis] = (ts_span){ begin, ts_min(begin + size, part.frame.span[axis].end) };
    return part;
}

static ts_view tile_of(const ts_spill_part *part, void *data)
{
    ts_shape shape = ts_box_shape(&part->box);
    return ts_view_dense(data, part->dtype, &shape, TS_CHANNELS_LAST);
}

static ts_status write_tile(ts_spill *spill, ts_spill_part part, ts_copy_mode mode, void *data)
{
    ts_view view = tile_of(&part, data);
    return ts_spill_write(spill, &part, mode, &view);
}

static ts_status read_tile(ts_spill *spill, ts_spill_part part, void *data)
{
    ts_view view = tile_of(&part, data);
    return ts_spill_read(spill, &part, TS_COPY_SET, &view);
}

static bool is_memory(const char *directory)
{
    struct statfs system;
    return statfs(directory, &system) == 0 &&
           (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

static ts_spill_part random_tensor(void)
{
    static const int64_t longest[] = { 0, 40000, 200, 40, 16, 9, 5, 4, 3 };
    ts_shape shape = { .rank = test_between(0, TS_MAX_RANK) };
    for (int axis = 0; axis < shape.rank; axis++)
        shape.size[axis] = test_between(1, longest[shape.rank]);
    /* Runs and gaps on both sides of what a stretch covers. */
    if (test_one_in(4))
        shape = (ts_shape){ 3, { 2, test_between(1, 7000), test_between(1, 4) } };
    ts_spill_part part =
        whole_part(shape, (ts_dtype)test_between(0, TS_BFLOAT16), 256 * test_between(0, 40));
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t origin = test_between(0, 3);
        part.frame.span[axis] = (ts_span){ origin, origin + shape.size[axis] };
    }
    part.box = part.frame;
    return part;
}

static ts_spill_part random_part(ts_spill_part part)
{
    for (int axis = 0; axis < part.box.rank; axis++) {
        ts_span *span = &part.box.span[axis];
        if (test_one_in(2)) {
            span->begin = test_between(span->begin, span->end - 1);
            span->end = test_one_in(50) ? span->begin : test_between(span->begin + 1, span->end);
        }
    }
    return part;
}

/* Where the element `index` of the box lies in the frame, both in row-major order. */
static int64_t place_of(const ts_spill_part *part, int64_t index)
{
    int64_t place = 0;
    int64_t stride = 1;
    for (int64_t axis = part->box.rank - 1; axis >= 0; axis--) {
        ts_span span = part->box.span[axis];
        place += (span.begin + index % ts_span_size(span) - part->frame.span[axis].begin) * stride;
        index /= ts_span_size(span);
        stride *= ts_span_size(part->frame.span[axis]);
    }
    return place;
}

static test_array random_array(const ts_spill_part *part, ts_dtype dtype, ts_view *view)
{
    test_layout layout = test_one_in(2) ? TEST_CHANNELS_LAST : (test_layout)test_between(0, 2);
    test_array array = test_array_create(ts_box_shape(&part->box), dtype, layout, false);
    test_array_fill(&array, 100);
    *view = (ts_view){ array.tensor.data, dtype, .shape = array.shape };
    memcpy(view->strides, array.tensor.strides, sizeof view->strides);
    return array;
}

static double combined(ts_copy_mode mode, double to, double from)
{
    return mode == TS_COPY_ZERO ? 0 : mode == TS_COPY_ADD ? to + from : from;
}

static ts_copy_mode random_mode(ts_dtype to)
{
    if (test_one_in(8))
        return TS_COPY_ZERO;
    return to == TS_FLOAT32 && test_one_in(3) ? TS_COPY_ADD : TS_COPY_SET;
}

static void write_at_random(ts_spill *spill, ts_spill_part part, double *values)
{
    ts_view view;
    ts_dtype dtype = test_one_in(3) ? (ts_dtype)test_between(0, TS_UINT64) : part.dtype;
    test_array from = random_array(&part, dtype, &view);
    ts_copy_mode mode = random_mode(part.dtype);
    assert_ok(ts_spill_write(spill, &part, mode, &view));
    for (int64_t i = 0; i < from.count; i++) {
        double *value = &values[place_of(&part, i)];
        *value = combined(mode, *value, from.values[i]);
    }
    test_array_destroy(&from);
}

static void read_at_random(ts_spill *spill, ts_spill_part part, const double *values)
{
    ts_view view;
    ts_dtype dtype = test_one_in(3) ? (ts_dtype)test_between(0, TS_BFLOAT16) : part.dtype;
    test_array to = random_array(&part, dtype, &view);
    ts_copy_mode mode = random_mode(dtype);
    if (test_one_in(2))
        ts_spill_prefetch(spill, &part);
    assert_ok(ts_spill_read(spill, &part, mode, &view));
    for (int64_t i = 0; i < to.count; i++)
        to.values[i] = combined(mode, to.values[i], values[place_of(&part, i)]);
    test_array_expect(&to, "the part", 0);
    test_array_destroy(&to);
}

static void check_random_parts(void)
{
    ts_spill_part tensor = random_tensor();
    int64_t count = ts_box_volume(&tensor.frame);
    ts_spill *spill = open_spill(SMALL_WINDOW << test_between(0, 8),
                                 tensor.offset + count * (int64_t)ts_dtype_size(tensor.dtype));
    double *values = test_allocate(count, sizeof *values);
    for (int round = 0; round < 4; round++) {
        write_at_random(spill, round == 0 ? tensor : random_part(tensor), values);
        if (test_one_in(4))
            assert_ok(ts_spill_settle(spill));
        read_at_random(spill, round == 3 ? tensor : random_part(tensor), values);
    }
    ts_spill_close(spill);
    free(values);
}

static void parts_hold_what_was_written_in_any_type_and_layout(void **state)
{
    (void)state;
    test_for_seeds(150, check_random_parts);
}

static int leave_seeded(void **state)
{
    return test_report_seed(state) | scratch_leave(state);
}

static void float64_keeps_every_bit(void **state)
{
    (void)state;
    ts_spill_part tensor = whole_part((ts_shape){ 2, { 2, 2 } }, TS_FLOAT64, 256);
    ts_spill *spill = open_spill(SMALL_WINDOW, 512);
    double rows[] = { 0.1, 1e300, 1 + 0x1p-50, -1e-300 };
    double back[4];
    assert_ok(write_tile(spill, tensor, TS_COPY_SET, rows));
    assert_ok(read_tile(spill, tensor, back));
    assert_memory_equal(back, rows, sizeof rows);

    assert_ok(write_tile(spill, narrowed(tensor, 1, 0, 1), TS_COPY_SET, &rows[1]));
    assert_ok(read_tile(spill, narrowed(tensor, 1, 0, 1), back));
    assert_memory_equal(back, &rows[1], 2 * sizeof *rows);
    ts_spill_close(spill);
}

static void runs_merge_and_short_ones_share_a_call(void **state)
{
    (void)state;
    ts_spill_part tensor = whole_part((ts_shape){ 4, { 1, 64, 16, 256 } }, TS_FLOAT32, 0);
    ts_spill_part rows = narrowed(tensor, 2, 3, 8);
    ts_spill_part columns = narrowed(rows, 3, 10, 100);
    ts_spill_part channels = narrowed(rows, 1, 8, 8);
    const struct {
        const ts_spill_part *part;
        int64_t count;
        bool direct;
    } cases[] = { { &rows, 1, true }, { &columns, 8, true }, { &channels, 1, false } };

    for (int i = 0; i < TS_COUNT(cases); i++) {
        ts_stretches stretches = ts_stretches_of(cases[i].part, TS_MIB);
        ts_stretch first = ts_stretch_at(&stretches, 0);
        ts_view tile = tile_of(cases[i].part, &tensor);
        tile = ts_view_crop(&tile, &cases[i].part->box, &first.box);
        assert_int_equal(stretches.count, cases[i].count);
        assert_int_equal(ts_stretch_matches(&stretches, &first, &tile), cases[i].direct);
    }
}

enum {
    NEIGHBOURS = 4,
    PIXELS = 3000,
    ADDITIONS = 30
};

typedef struct neighbour {
    pthread_t thread;
    ts_spill *spill;
    ts_spill_part part;
    int faults;
} neighbour;

static void *count_in_one_channel(void *argument)
{
    neighbour *self = argument;
    float tile[PIXELS];
    for (int round = 1; round <= ADDITIONS; round++) {
        for (int i = 0; i < PIXELS; i++)
            tile[i] = 1;
        self->faults += write_tile(self->spill, self->part, TS_COPY_ADD, tile) != TS_OK;
        ts_spill_prefetch(self->spill, &self->part);
        self->faults += read_tile(self->spill, self->part, tile) != TS_OK;
        for (int i = 0; i < PIXELS; i++)
            self->faults += tile[i] != (float)round;
    }
    return NULL;
}

static void threads_may_write_elements_that_interleave(void **state)
{
    (void)state;
    ts_spill_part tensor = whole_part((ts_shape){ 2, { PIXELS, NEIGHBOURS } }, TS_FLOAT32, 0);
    ts_spill *spill = open_spill(TS_MIB, PIXELS * NEIGHBOURS * sizeof(float));
    neighbour all[NEIGHBOURS];
    for (int i = 0; i < NEIGHBOURS; i++) {
        all[i] = (neighbour){ .spill = spill, .part = narrowed(tensor, 1, i, 1) };
        assert_int_equal(pthread_create(&all[i].thread, NULL, count_in_one_channel, &all[i]), 0);
    }
    for (int i = 0; i < NEIGHBOURS; i++)
        pthread_join(all[i].thread, NULL);
    for (int i = 0; i < NEIGHBOURS; i++)
        assert_int_equal(all[i].faults, 0);
    ts_spill_close(spill);
}

static int64_t cached_bytes(const ts_spill *spill)
{
    static _Thread_local unsigned char present[1 << 14];
    int64_t page = spill->file.page_bytes;
    int64_t bytes = ts_spill_size(spill);
    void *mapping = mmap(NULL, (size_t)bytes, PROT_READ, MAP_SHARED, spill->file.fd, 0);
    if (mapping == MAP_FAILED || bytes > page * TS_COUNT(present) ||
        mincore(mapping, (size_t)bytes, present) != 0)
        abort();
    munmap(mapping, (size_t)bytes);
    int64_t cached = 0;
    for (int64_t i = 0; i < ts_ceil_div(bytes, page); i++)
        cached += (present[i] & 1) * page;
    return cached;
}

typedef struct watcher {
    pthread_t thread;
    ts_spill *spill;
    atomic_bool stop;
    int64_t peak;
} watcher;

/* One look is no snapshot, and may count pages on both sides of a flush. */
static void *watch_the_cache(void *argument)
{
    watcher *self = argument;
    while (!self->stop) {
        int64_t least = INT64_MAX;
        for (int look = 0; look < 3; look++)
            least = ts_min(least, cached_bytes(self->spill));
        self->peak = ts_max(self->peak, least);
        usleep(200);
    }
    return NULL;
}

/* Overlapping tiles that start anywhere in a page, as a stage reads one tensor and adds to another.
 */
static void pass_tiles(ts_spill *spill, int64_t window, const ts_spill_part tensors[2], int axis,
                       float *tile)
{
    int64_t size = tensors[0].frame.span[axis].end;
    int64_t step = size / 5;
    for (int64_t at = 0; at < size; at += step) {
        for (int64_t row = 0; row < tensors[0].frame.span[2].end; row += 4) {
            ts_spill_part from = narrowed(narrowed(tensors[0], axis, at, step + 1), 2, row, 5);
            ts_spill_part next = narrowed(from, 2, row + 4, 5);
            ts_spill_part to = from;
            to.offset = tensors[1].offset;
            ts_spill_prefetch(spill, &next);
            assert_ok(read_tile(spill, from, tile));
            assert_ok(write_tile(spill, to, row % 8 ? TS_COPY_ADD : TS_COPY_SET, tile));
            assert_in_range(cached_bytes(spill), 0, window);
        }
    }
}

static void check_the_window(int64_t window, bool writes_behind)
{
    ts_shape shape = { 4, { 1, 10, 32, window / 333 } };
    int64_t bytes = ts_round_up(ts_shape_volume(&shape) * (int64_t)sizeof(float), 256);
    ts_spill_part tensors[] = { whole_part(shape, TS_FLOAT32, 0),
                                whole_part(shape, TS_FLOAT32, bytes) };
    float *tile = test_allocate(bytes, 1);
    watcher w = { .spill = open_spill(window, 2 * bytes) };
    w.spill->file.writes_behind &= writes_behind;

    assert_int_equal(pthread_create(&w.thread, NULL, watch_the_cache, &w), 0);
    ts_status status = write_tile(w.spill, tensors[0], TS_COPY_SET, tile);
    status = status == TS_OK ? read_tile(w.spill, tensors[0], tile) : status;
    w.stop = true;
    pthread_join(w.thread, NULL);
    assert_ok(status);
    assert_in_range(w.peak, 0, window);

    pass_tiles(w.spill, window, tensors, 3, tile);
    pass_tiles(w.spill, window, tensors, 1, tile);
    assert_true(cached_bytes(w.spill) > 0);
    assert_ok(ts_spill_settle(w.spill));
    assert_int_equal(cached_bytes(w.spill), 0);
    ts_spill_close(w.spill);
    free(tile);
}

static void the_page_cache_stays_within_the_window(void **state)
{
    (void)state;
    if (is_memory(".") || sysconf(_SC_PAGESIZE) > 4096)
        skip();
    check_the_window(SMALL_WINDOW, true);
    check_the_window(2 * TS_MIB, true);
    check_the_window(TS_MIB, false);
}

static void prefetching_stops_at_the_window_and_goes_on_after_a_read(void **state)
{
    (void)state;
    enum {
        ROWS = 64,
        ROW_BYTES = 64 << 10
    };
    static char row[ROW_BYTES];
    ts_spill_part tensor = whole_part((ts_shape){ 2, { ROWS, ROW_BYTES / 4 } }, TS_FLOAT32, 0);
    ts_spill *spill = open_spill(TS_MIB, ROWS * ROW_BYTES);
    assert_ok(ts_spill_write(spill, &tensor, TS_COPY_ZERO, NULL));
    assert_ok(ts_spill_settle(spill));
    assert_false(ts_spill_prefetch(spill, &tensor));

    int taken = 0;
    ts_spill_part next = narrowed(tensor, 0, 0, 1);
    while (taken < ROWS - 1 && ts_spill_prefetch(spill, &next))
        next = narrowed(tensor, 0, ++taken, 1);
    assert_in_range(taken * ROW_BYTES, TS_MIB / 4, TS_MIB);
    for (int ms = 0; ms < 30000 && cached_bytes(spill) < taken * ROW_BYTES; ms++)
        usleep(1000);
    if (!is_memory("."))
        assert_int_equal(cached_bytes(spill), taken * ROW_BYTES);

    assert_ok(read_tile(spill, narrowed(tensor, 0, 0, 1), row));
    assert_true(ts_spill_prefetch(spill, &next));
    assert_false(ts_spill_prefetch(spill, &next));
    assert_ok(ts_spill_settle(spill));
    if (!is_memory("."))
        assert_int_equal(cached_bytes(spill), 0);
    assert_true(ts_spill_prefetch(spill, &next));
    ts_spill_close(spill);
}

static void the_file_is_private_nameless_and_has_its_blocks(void **state)
{
    (void)state;
    ts_spill *spill = open_spill(SMALL_WINDOW, TS_MIB);
    struct stat file;
    assert_int_equal(fstat(spill->file.fd, &file), 0);
    assert_int_equal(file.st_mode & 077, 0);
    assert_int_equal(file.st_nlink, 0);
    assert_true(!spill->file.writes_behind || file.st_blocks * 512 >= TS_MIB);
    assert_true(fcntl(spill->file.fd, F_GETFD) & FD_CLOEXEC);

    /* As a forked child's descriptor would. */
    int inherited = dup(spill->file.fd);
    ts_spill_close(spill);
    assert_int_equal(fstat(inherited, &file), 0);
    assert_int_equal(file.st_size, 0);
    close(inherited);
}

static void a_killed_process_leaves_nothing_behind(void **state)
{
    (void)state;
    ts_spill_part tensor = whole_part((ts_shape){ 1, { 1000 } }, TS_FLOAT32, 0);
    pid_t child = fork();
    if (child == 0) {
        static float data[1000];
        ts_spill *spill;
        if (ts_spill_open(".", SMALL_WINDOW, &spill) == TS_OK &&
            ts_spill_reserve(spill, TS_MIB) == TS_OK &&
            write_tile(spill, tensor, TS_COPY_SET, data) == TS_OK)
            raise(SIGKILL);
        _exit(1);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    assert_int_equal(scratch_count("."), 0);
}

static void a_disk_without_room_is_refused_and_the_contents_stay(void **state)
{
    (void)state;
    ts_spill_part tensor = whole_part((ts_shape){ 0 }, TS_FLOAT32, 256);
    ts_spill *spill = open_spill(SMALL_WINDOW, 512);
    float value = 7;
    assert_ok(write_tile(spill, tensor, TS_COPY_SET, &value));

    assert_fails(ts_spill_reserve(spill, (int64_t)1 << 60), TS_ERR_FILE, "in \".\" needs");
    assert_contains(ts_error_message(), "TILESPILL_SPILL_DIR");

    assert_ok(ts_spill_reserve(spill, 256));
    assert_int_equal(ts_spill_size(spill), 512);
    assert_ok(ts_spill_reserve(spill, TS_MIB));
    value = 0;
    assert_ok(read_tile(spill, tensor, &value));
    assert_true(value == 7);
    tensor.offset = TS_MIB;
    assert_fails(write_tile(spill, tensor, TS_COPY_SET, &value), TS_ERR_INTERNAL, "reaches byte");
    ts_spill_close(spill);
}

static void a_limit_on_file_sizes_is_an_error_and_no_signal(void **state)
{
    (void)state;
    ts_spill_part beyond = whole_part((ts_shape){ 0 }, TS_FLOAT32, TS_MIB);
    ts_spill *spill = open_spill(SMALL_WINDOW, 2 * TS_MIB);
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);

    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ TS_MIB, before.rlim_max }), 0);
    ts_status written = ts_spill_write(spill, &beyond, TS_COPY_ZERO, NULL);
    ts_status reserved = ts_spill_reserve(spill, 3 * TS_MIB);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);

    assert_int_equal(written, TS_ERR_FILE);
    assert_fails(reserved, TS_ERR_FILE, "needs 3");
    assert_contains(ts_error_message(), "ulimit -f");
    assert_int_equal(ts_spill_size(spill), 2 * TS_MIB);
    ts_spill_close(spill);
}

static void a_failed_read_names_the_directory(void **state)
{
    (void)state;
    static float data[4096];
    ts_spill_part tensor = whole_part((ts_shape){ 1, { 4096 } }, TS_FLOAT32, 0);
    ts_spill *spill = open_spill(TS_MIB, sizeof data);
    assert_int_equal(ftruncate(spill->file.fd, 1000), 0);
    assert_fails(read_tile(spill, tensor, data), TS_ERR_FILE, "read the spill file in \".\"");
    assert_ok(read_tile(spill, narrowed(tensor, 0, 0, 250), data));
    ts_spill_close(spill);
}

static void the_default_directory_is_the_first_on_a_disk(void **state)
{
    (void)state;
    ts_spill *spill;
    assert_fails(ts_spill_open("missing", SMALL_WINDOW, &spill), TS_ERR_FILE, "\"missing\"");
    assert_null(spill);
    if (is_memory(".") || !is_memory("/dev/shm"))
        skip();

    ts_spill_file file;
    const char *directories[] = { NULL, "", "missing", "/dev/shm", "." };
    assert_ok(ts_spill_file_open_on_disk(directories, 5, &file));
    assert_string_equal(file.directory, ".");
    ts_spill_file_close(&file);
    assert_fails(ts_spill_file_open_on_disk(directories, 4, &file), TS_ERR_FILE,
                 "\"/dev/shm\" (it is memory); set TILESPILL_SPILL_DIR");

    setenv("SLURM_TMPDIR", "./", 1);
    assert_ok(ts_spill_open(NULL, SMALL_WINDOW, &spill));
    unsetenv("SLURM_TMPDIR");
    assert_string_equal(spill->file.directory, "./");
    ts_spill_close(spill);
}

static void opening_survives_each_failed_allocation(void **state)
{
    (void)state;
    int64_t live = ts_alloc_live();
    int descriptors = scratch_count("/proc/self/fd");
    ts_status status = TS_ERR_MEMORY;
    for (int64_t nth = 1; status == TS_ERR_MEMORY; nth++) {
        ts_spill *spill;
        ts_alloc_fail_at(nth);
        status = ts_spill_open(".", 128 * TS_MIB, &spill);
        assert_int_equal(ts_alloc_fail_at(0) > 0, status == TS_OK);
        ts_spill_close(spill);
        assert_int_equal(ts_alloc_live(), live);
        assert_int_equal(scratch_count("/proc/self/fd"), descriptors);
    }
    assert_ok(status);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(parts_hold_what_was_written_in_any_type_and_layout,
                                        scratch_enter, leave_seeded),
        scratch_test(float64_keeps_every_bit),
        cmocka_unit_test(runs_merge_and_short_ones_share_a_call),
        scratch_test(threads_may_write_elements_that_interleave),
        scratch_test(the_page_cache_stays_within_the_window),
        scratch_test(prefetching_stops_at_the_window_and_goes_on_after_a_read),
        scratch_test(the_file_is_private_nameless_and_has_its_blocks),
        scratch_test(a_killed_process_leaves_nothing_behind),
        scratch_test(a_disk_without_room_is_refused_and_the_contents_stay),
        scratch_test(a_limit_on_file_sizes_is_an_error_and_no_signal),
        scratch_test(a_failed_read_names_the_directory),
        scratch_test(the_default_directory_is_the_first_on_a_disk),
        scratch_test(opening_survives_each_failed_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
