/* Writing .npy files: whole or not at all, and over nothing but a regular file. */
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>
#include <tilespill/npy.h>

#include "core/alloc.h"
#include "core/integer.h"
#include "support/scratch.h"
#include "tensor/npy_draft.h"

/* An uncommitted file that holds one number. */
static ts_npy *create(const char *path, float value)
{
    ts_tensor tensor = TS_TENSOR_INIT;
    ts_npy *file;
    if (ts_npy_create(path, TS_FLOAT32, 0, NULL, &tensor, &file) == TS_OK)
        *(float *)tensor.data = value;
    else
        fail_msg("%s", ts_error_message());
    return file;
}

static void commit(ts_npy *file)
{
    if (ts_npy_commit(file) != TS_OK)
        fail_msg("%s", ts_error_message());
    ts_npy_close(file);
}

static void assert_holds(const char *path, float value)
{
    ts_tensor tensor = TS_TENSOR_INIT;
    ts_npy *file;
    assert_int_equal(ts_npy_open(path, &tensor, &file), TS_OK);
    assert_memory_equal(tensor.data, &value, sizeof value);
    ts_npy_close(file);
}

static void assert_refused(const char *path, int64_t elements, const char *cause)
{
    int entries = scratch_count(".");
    ts_tensor tensor = TS_TENSOR_INIT;
    ts_npy *file;
    assert_int_equal(ts_npy_create(path, TS_FLOAT32, 1, &elements, &tensor, &file), TS_ERR_FILE);
    assert_null(file);
    if (!strstr(ts_error_message(), path) || !strstr(ts_error_message(), cause))
        fail_msg("expected \"%s\" in: %s", cause, ts_error_message());
    assert_int_equal(scratch_count("."), entries);
}

static struct stat info_of(const char *path)
{
    struct stat info;
    assert_int_equal(lstat(path, &info), 0);
    return info;
}

static void what_is_written_reads_back(void **state)
{
    (void)state;
    /* The last is the longest header there can be. */
    static const int64_t shapes[][TS_MAX_RANK] = {
        { 2, 3, 1, 2, 1, 1, 2, 1 },
        { 0, 100, 100, 100, 100, 100, 100, 100 },
    };
    static const ts_dtype dtypes[] = { TS_FLOAT16, TS_FLOAT32, TS_FLOAT64, TS_INT8,  TS_UINT8,
                                       TS_INT16,   TS_UINT32,  TS_INT64,   TS_UINT64 };
    for (int i = 0; i < TS_COUNT(shapes); i++) {
        for (int rank = 0; rank <= TS_MAX_RANK; rank++) {
            ts_tensor written = TS_TENSOR_INIT;
            ts_tensor found = TS_TENSOR_INIT;
            ts_npy *file;
            assert_int_equal(ts_npy_create("y.npy", dtypes[rank], rank, shapes[i], &written, &file),
                             TS_OK);
            assert_int_equal((uintptr_t)written.data % 64, 0);
            commit(file);
            assert_int_equal(ts_npy_open("y.npy", &found, &file), TS_OK);
            assert_int_equal(found.dtype, dtypes[rank]);
            assert_int_equal(found.rank, rank);
            assert_memory_equal(found.shape, shapes[i], (size_t)rank * sizeof(int64_t));
            assert_memory_equal(found.strides, written.strides, sizeof found.strides);
            ts_npy_close(file);
        }
    }
}

static void nothing_changes_before_the_commit(void **state)
{
    (void)state;
    ts_npy *file = create("y.npy", 1);
    assert_int_not_equal(access("y.npy", F_OK), 0);
    commit(file);

    file = create("y.npy", 2);
    assert_holds("y.npy", 1);
    ts_npy_close(file);
    assert_holds("y.npy", 1);

    file = create("y.npy", 3);
    assert_int_equal(ts_npy_commit(file), TS_OK);
    assert_int_equal(ts_npy_commit(file), TS_ERR_ARGUMENT);
    ts_npy_close(file);
    assert_holds("y.npy", 3);
    assert_int_equal(scratch_count("."), 1);
}

static void a_killed_writer_leaves_nothing(void **state)
{
    (void)state;
    int probe = open(".", O_TMPFILE | O_RDWR, 0600);
    if (probe < 0)
        skip();
    else
        close(probe);

    commit(create("y.npy", 1));
    pid_t child = fork();
    if (child == 0) {
        create("y.npy", 2);
        create("z.npy", 2);
        raise(SIGKILL);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    assert_holds("y.npy", 1);
    assert_int_equal(scratch_count("."), 1);
}

static void named_drafts_do_not_collide_and_do_not_stay(void **state)
{
    (void)state;
    ts_draft kept;
    ts_draft dropped;
    assert_int_equal(ts_draft_open("y", 100, true, &dropped), TS_OK);
    assert_int_equal(ts_draft_open("y", 200, true, &kept), TS_OK);
    assert_int_equal(scratch_count("."), 2);
    assert_int_not_equal(access("y", F_OK), 0);

    assert_int_equal(ts_draft_publish(&kept), TS_OK);
    ts_draft_close(&kept);
    ts_draft_close(&dropped);
    assert_int_equal(scratch_count("."), 1);
    assert_int_equal(info_of("y").st_size, 200);
}

static void a_mapped_input_survives_being_replaced(void **state)
{
    (void)state;
    commit(create("x.npy", 1));
    ts_tensor input = TS_TENSOR_INIT;
    ts_npy *file;
    assert_int_equal(ts_npy_open("x.npy", &input, &file), TS_OK);
    commit(create("x.npy", 2));
    assert_memory_equal(input.data, &(float){ 1 }, sizeof(float));
    assert_holds("x.npy", 2);
    ts_npy_close(file);
}

static void a_new_file_follows_the_umask_and_a_replaced_one_keeps_its_mode(void **state)
{
    (void)state;
    mode_t mask = umask(027);
    commit(create("y.npy", 1));
    umask(mask);
    assert_int_equal(info_of("y.npy").st_mode & 0777, 0640);
    assert_int_equal(chmod("y.npy", 0600), 0);
    commit(create("y.npy", 2));
    assert_int_equal(info_of("y.npy").st_mode & 0777, 0600);
}

static void a_symbolic_link_is_written_through(void **state)
{
    (void)state;
    assert_int_equal(mkdir("runs", 0777), 0);
    assert_int_equal(symlink("runs/latest.npy", "y.npy"), 0);
    assert_int_equal(symlink("7.npy", "runs/latest.npy"), 0);
    commit(create("y.npy", 1)); /* the links dangle */
    assert_holds("runs/7.npy", 1);
    commit(create("y.npy", 2));
    assert_holds("runs/7.npy", 2);
    assert_true(S_ISLNK(info_of("y.npy").st_mode));
    assert_true(S_ISLNK(info_of("runs/latest.npy").st_mode));

    assert_int_equal(symlink("loop.npy", "loop.npy"), 0);
    assert_refused("loop.npy", 1, "symbolic links");
}

static void what_is_not_a_regular_file_is_left_alone(void **state)
{
    (void)state;
    assert_int_equal(mkdir("runs", 0777), 0);
    assert_int_equal(mkfifo("stream", 0666), 0);
    assert_int_equal(symlink("stream", "link"), 0);
    assert_refused("runs", 1, "is a folder");
    assert_refused("stream", 1, "is a pipe");
    assert_refused("link", 1, "is a pipe");
    assert_refused("absent/y.npy", 1, "make its folder");
    assert_refused("absent/", 1, "no file name");
    assert_refused("", 1, "no file name");

    ts_npy *file = create("late", 1);
    assert_int_equal(mkfifo("late", 0666), 0);
    assert_int_equal(ts_npy_commit(file), TS_ERR_FILE);
    ts_npy_close(file);
    assert_true(S_ISFIFO(info_of("late").st_mode));
    assert_int_equal(scratch_count("."), 4);
}

static void the_path_is_fixed_when_the_file_is_created(void **state)
{
    (void)state;
    ts_npy *file = create("y.npy", 1);
    assert_int_equal(mkdir("elsewhere", 0777), 0);
    assert_int_equal(chdir("elsewhere"), 0);
    commit(file);
    assert_holds("../y.npy", 1);
}

static void a_lack_of_room_is_an_error_up_front(void **state)
{
    (void)state;
    assert_refused("y.npy", TS_MAX_ELEMENTS, "free some space");

    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ TS_GIB, before.rlim_max }), 0);
    assert_refused("y.npy", TS_GIB, "ulimit -f");
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
}

static void bad_arguments_and_refused_memory_leave_nothing(void **state)
{
    (void)state;
    static const int64_t shape[] = { TS_GIB, TS_GIB, -1 };
    static const struct {
        ts_dtype dtype;
        int32_t rank;
        const int64_t *shape;
        const char *cause;
    } cases[] = {
        { TS_BFLOAT16, 0, NULL, "bfloat16" },  { (ts_dtype)15, 0, NULL, "dtype 15" },
        { TS_FLOAT32, 9, shape, "rank 9" },    { TS_FLOAT32, -1, shape, "rank -1" },
        { TS_FLOAT32, 1, NULL, "NULL shape" }, { TS_FLOAT32, 2, shape, "2^48" },
        { TS_FLOAT32, 3, shape, "negative" },
    };
    ts_tensor tensor = TS_TENSOR_INIT;
    ts_npy *file;
    for (int i = 0; i < TS_COUNT(cases); i++) {
        assert_int_equal(
            ts_npy_create("y.npy", cases[i].dtype, cases[i].rank, cases[i].shape, &tensor, &file),
            TS_ERR_ARGUMENT);
        assert_non_null(strstr(ts_error_message(), cases[i].cause));
    }
    ts_alloc_fail_at(1);
    assert_int_equal(ts_npy_create("y.npy", TS_FLOAT32, 0, NULL, &tensor, &file), TS_ERR_MEMORY);
    assert_int_equal(scratch_count("."), 0);
    assert_int_equal(ts_alloc_live(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(what_is_written_reads_back),
        scratch_test(nothing_changes_before_the_commit),
        scratch_test(a_killed_writer_leaves_nothing),
        scratch_test(named_drafts_do_not_collide_and_do_not_stay),
        scratch_test(a_mapped_input_survives_being_replaced),
        scratch_test(a_new_file_follows_the_umask_and_a_replaced_one_keeps_its_mode),
        scratch_test(a_symbolic_link_is_written_through),
        scratch_test(what_is_not_a_regular_file_is_left_alone),
        scratch_test(the_path_is_fixed_when_the_file_is_created),
        scratch_test(a_lack_of_room_is_an_error_up_front),
        scratch_test(bad_arguments_and_refused_memory_leave_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
