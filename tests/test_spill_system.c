/* The spill file on an awkward system: this program's own system calls replace the C library's. */
#undef _FORTIFY_SOURCE

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/check.h"
#include "support/scratch.h"

#include "core/integer.h"
#include "mem/spill_window.h"

/* The errors are errno values, or 0. */
static struct {
    bool stutters; /* every other transfer is interrupted, and the rest are short */
    int tmpfile_error, fallocate_error, write_error, flush_error;
    int transfers;
} quirks;

static int refuse(int error)
{
    errno = error;
    return -1;
}

static ssize_t transfer(long call, int fd, void *memory, size_t bytes, off_t offset)
{
    if (quirks.stutters && quirks.transfers++ % 2 == 0)
        return refuse(EINTR);
    return syscall(call, fd, memory, quirks.stutters && bytes > 1001 ? 1001 : bytes, offset);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */
ssize_t pread(int fd, void *to, size_t bytes, off_t offset)
{
    return transfer(SYS_pread64, fd, to, bytes, offset);
}

ssize_t pwrite(int fd, const void *from, size_t bytes, off_t offset)
{
    return quirks.write_error ? refuse(quirks.write_error)
                              : transfer(SYS_pwrite64, fd, (void *)from, bytes, offset);
}

int open(const char *path, int flags, ...)
{
    if ((flags & O_TMPFILE) == O_TMPFILE && quirks.tmpfile_error)
        return refuse(quirks.tmpfile_error);
    return openat(AT_FDCWD, path, flags, 0600);
}

/* A disk that fills up has given some blocks by then. */
int fallocate(int fd, int mode, off_t offset, off_t bytes)
{
    if (quirks.fallocate_error == ENOSPC && ftruncate(fd, offset + bytes / 2) != 0)
        abort();
    return quirks.fallocate_error ? refuse(quirks.fallocate_error)
                                  : (int)syscall(SYS_fallocate, fd, mode, offset, bytes);
}

int sync_file_range(int fd, off64_t offset, off64_t bytes, unsigned flags)
{
    (void)offset, (void)bytes, (void)flags;
    return quirks.flush_error ? refuse(quirks.flush_error) : fdatasync(fd);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

enum {
    COUNT = 20000,
    BYTES = COUNT * sizeof(float)
};

static float values[COUNT];
static const ts_spill_part part = {
    0, TS_FLOAT32, { 1, { { 0, COUNT } } }, { 1, { { 0, COUNT } } }
};
static const ts_view view = { values, TS_FLOAT32, false, { 1, { COUNT } }, { 1 } };

static ts_spill *open_spill(void)
{
    ts_spill *spill;
    assert_ok(ts_spill_open(".", TS_MIB, &spill));
    assert_ok(ts_spill_reserve(spill, BYTES));
    spill->file.writes_behind = true;
    return spill;
}

static void check_a_round_trip_and_close(ts_spill *spill)
{
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)i;
    assert_ok(ts_spill_write(spill, &part, TS_COPY_SET, &view));
    assert_ok(ts_spill_settle(spill));
    assert_ok(ts_spill_read(spill, &part, TS_COPY_ADD, &view));
    for (int i = 0; i < COUNT; i++)
        assert_true(values[i] == (float)(2 * i));
    ts_spill_close(spill);
}

static void short_and_interrupted_transfers_are_taken_up_again(void **state)
{
    (void)state;
    quirks.stutters = true;
    check_a_round_trip_and_close(open_spill());
    assert_true(quirks.transfers > 4 * BYTES / 1001);
}

static void a_file_system_needs_none_of_linuxs_own_calls(void **state)
{
    (void)state;
    quirks.tmpfile_error = quirks.fallocate_error = EOPNOTSUPP;
    quirks.flush_error = ENOSYS;
    ts_spill *spill = open_spill();
    struct stat file;
    assert_int_equal(fstat(spill->file.fd, &file), 0);
    assert_int_equal(file.st_mode & 077, 0);
    assert_int_equal(file.st_size, BYTES);
    assert_true(fcntl(spill->file.fd, F_GETFD) & FD_CLOEXEC);
    assert_int_equal(scratch_count("."), 0);
    check_a_round_trip_and_close(spill);
}

static void a_disk_that_fills_gets_back_what_it_gave(void **state)
{
    (void)state;
    ts_spill *spill = open_spill();
    quirks.fallocate_error = ENOSPC;

    assert_fails(ts_spill_reserve(spill, 8 * TS_MIB), TS_ERR_FILE, "in \".\" needs 8");

    assert_contains(ts_error_message(), strerror(ENOSPC));
    assert_int_equal(lseek(spill->file.fd, 0, SEEK_END), BYTES);
    assert_int_equal(ts_spill_size(spill), BYTES);
    check_a_round_trip_and_close(spill);
}

static void failed_writes_are_reported_at_once_or_on_settling(void **state)
{
    (void)state;
    ts_spill *spill = open_spill();
    quirks.write_error = EDQUOT;
    assert_fails(ts_spill_write(spill, &part, TS_COPY_SET, &view), TS_ERR_FILE, "free some space");
    quirks.write_error = 0;
    assert_ok(ts_spill_settle(spill));

    quirks.flush_error = EIO;
    assert_ok(ts_spill_write(spill, &part, TS_COPY_SET, &view));
    assert_fails(ts_spill_settle(spill), TS_ERR_FILE, "cannot write the spill file in \".\"");
    quirks.flush_error = 0;
    check_a_round_trip_and_close(spill);
}

static int leave(void **state)
{
    memset(&quirks, 0, sizeof quirks);
    return scratch_leave(state);
}

#define quirky_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        quirky_test(short_and_interrupted_transfers_are_taken_up_again),
        quirky_test(a_file_system_needs_none_of_linuxs_own_calls),
        quirky_test(a_disk_that_fills_gets_back_what_it_gave),
        quirky_test(failed_writes_are_reported_at_once_or_on_settling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
