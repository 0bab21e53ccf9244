/* Transfers of rows between the host and every kind of device. */
#include <sys/mman.h>

#include "support/check.h"
#include "support/devices.h"
#include "support/random.h"

#include "core/integer.h"
#include "host/pages.h"

#define GUARD 0xee

static void transfer_now(ts_device *device, ts_transfer transfer)
{
    ts_stream *stream = device->streams[transfer.to_device ? TS_LANE_IN : TS_LANE_OUT];
    assert_ok(device->ops->transfer(stream, &transfer));
    assert_ok(device->ops->sync(stream));
}

static unsigned char byte_at(int64_t row, int64_t column)
{
    return (unsigned char)((row * 31 + column) % 223);
}

static int64_t row_count(const ts_transfer *rows)
{
    return ts_max(rows->rows, 1);
}

static unsigned char *row_of(const ts_transfer *rows, int64_t row)
{
    return (unsigned char *)rows->host + row * rows->host_pitch_bytes;
}

/* Sends the rows in, sees that they lie at their pitch between guards, and fetches them back. */
static void check_a_round_trip(ts_device *device, ts_transfer rows)
{
    int64_t margin = test_between(1, 300);
    int64_t pitch = rows.device_pitch_bytes = rows.bytes + (test_one_in(2) ? 0 : margin);
    int64_t bytes = row_count(&rows) * pitch + 2 * margin;
    unsigned char *expected = memset(test_allocate(bytes, 1), GUARD, (size_t)bytes);
    ts_transfer all = { test_allocate(bytes, 1), .bytes = bytes };
    assert_ok(device->ops->allocate(device, bytes, &all.device));
    transfer_now(device, (ts_transfer){ expected, all.device, bytes, .to_device = true });
    for (int64_t row = 0; row < row_count(&rows); row++)
        for (int64_t i = 0; i < rows.bytes; i++)
            expected[margin + row * pitch + i] = row_of(&rows, row)[i] = byte_at(row, i);

    rows.device = (char *)all.device + margin;
    rows.to_device = true;
    transfer_now(device, rows);
    transfer_now(device, all);
    assert_memory_equal(all.host, expected, (size_t)bytes);

    for (int64_t row = 0; row < row_count(&rows); row++)
        memset(row_of(&rows, row), GUARD, (size_t)rows.bytes);
    rows.to_device = false;
    transfer_now(device, rows);
    for (int64_t row = 0; row < row_count(&rows); row++)
        assert_memory_equal(row_of(&rows, row), expected + margin + row * pitch,
                            (size_t)rows.bytes);

    device->ops->release(device, all.device, bytes);
    free(all.host);
    free(expected);
}

static void check_random_rows(void)
{
    bool wide = test_one_in(4);
    ts_transfer rows = { .bytes = test_one_in(30) ? 0 : test_between(1, wide ? 100000 : 200),
                         .rows = test_between(0, wide || test_one_in(3) ? 4 : 2000) };
    rows.host_pitch_bytes = rows.bytes + (test_one_in(5) ? 0 : test_between(1, 500));
    int64_t lead = test_between(1, 100);
    int64_t bytes = ts_pages_size(lead + row_count(&rows) * rows.host_pitch_bytes + 1);
    bool pinned = !test_one_in(4);
    ts_device *device = test_device();
    void *memory;
    assert_ok(ts_pages_allocate(bytes, &memory));
    unsigned char *whole = memset(memory, GUARD, (size_t)bytes);
    rows.host = whole + lead;
    assert_ok(device->ops->enter(device));
    assert_true(!pinned || device->ops->pin(device, whole, bytes));

    check_a_round_trip(device, rows);

    int64_t changed = 0;
    for (int64_t i = 0; i < bytes; i++)
        changed += whole[i] != GUARD;
    assert_int_equal(changed, row_count(&rows) * rows.bytes);
    if (pinned)
        device->ops->unpin(device, whole);
    device->ops->leave(device);
    ts_pages_release(whole, bytes);
}

static void rows_cross_both_ways_and_nothing_else_changes(void **state)
{
    (void)state;
    test_for_seeds(200, check_random_rows);
}

/* Returns the driver's copies for one way, or -1 where they cannot be counted. */
static int64_t copies_for_three_rows(int64_t pitch)
{
    size_t bytes = (size_t)(3 * pitch);
    void *sparse = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(sparse != MAP_FAILED);
    ts_device *device = test_device();
    const standin_control *standins = test_standins();
    standin_counters counters = { 0 };
    if (standins)
        standins->reset_counters();

    assert_ok(device->ops->enter(device));
    check_a_round_trip(device,
                       (ts_transfer){ sparse, .bytes = 100, .rows = 3, .host_pitch_bytes = pitch });
    device->ops->leave(device);

    munmap(sparse, bytes);
    if (standins)
        standins->read_counters(&counters);
    return counters.calls[STANDIN_COPY] / 2 - 1; /* one pair is the guards' */
}

static void a_pitch_past_the_drivers_limit_goes_row_by_row(void **state)
{
    (void)state;
    assert_int_equal(copies_for_three_rows(INT32_MAX), test_standins() ? 1 : -1);
    assert_int_equal(copies_for_three_rows((int64_t)INT32_MAX + 1), test_standins() ? 3 : -1);
}

static void only_a_gpu_has_native_streams(void **state)
{
    (void)state;
    ts_device *device = test_device();
    void *in, *compute;
    assert_ok(device->ops->native(device->streams[TS_LANE_IN], &in));
    assert_ok(device->ops->native(device->streams[TS_LANE_COMPUTE], &compute));
    assert_true(test_on_cuda() ? in && compute && in != compute : !in && !compute);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        seeded_test(rows_cross_both_ways_and_nothing_else_changes),
        cmocka_unit_test(a_pitch_past_the_drivers_limit_goes_row_by_row),
        cmocka_unit_test(only_a_gpu_has_native_streams),
    };
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
