/* Each race is run under many seeds, with its wait and without. */
#include "standins/selftest/support.h"

#define SEEDS 100

static int wrong_runs(bool (*is_right)(bool waits), bool waits)
{
    int wrong = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
        fill_device(rig.a, 0);
        fill_device(rig.b, 0);
        rig.out[0] = 0;
        standin_controls.set_seed(seed);
        wrong += !is_right(waits);
        OK(cuCtxSynchronize());
    }
    return wrong;
}

static void expect_race(bool (*is_right)(bool waits), int least_wrong)
{
    assert_int_equal(wrong_runs(is_right, true), 0);
    assert_in_range(wrong_runs(is_right, false), least_wrong, SEEDS);
}

static void order(bool waits, CUstream before, CUstream after)
{
    OK(cuEventRecord(rig.event, before));
    if (waits)
        OK(cuStreamWaitEvent(after, rig.event, 0));
}

static int32_t first_of(CUdeviceptr memory)
{
    OK(poll_stream(rig.first));
    OK(poll_stream(rig.second));
    int32_t value;
    OK(cuMemcpyDtoH(&value, memory, sizeof value));
    return value;
}

static bool read_after_write(bool waits)
{
    fill_in(7);
    OK(cuMemcpyHtoDAsync(rig.a, rig.in, BYTES, rig.first));
    order(waits, rig.first, rig.second);
    OK(increment(rig.second));
    return first_of(rig.b) == 8;
}

static void a_kernel_that_does_not_wait_for_its_input_misses_it(void **state)
{
    (void)state;
    expect_race(read_after_write, SEEDS);
}

static bool write_after_read(bool waits)
{
    fill_in(7);
    OK(increment(rig.first));
    order(waits, rig.first, rig.second);
    OK(cuMemcpyHtoDAsync(rig.a, rig.in, BYTES, rig.second));
    return first_of(rig.b) == 1;
}

static void a_copy_that_does_not_wait_for_a_slot_overwrites_it(void **state)
{
    (void)state;
    expect_race(write_after_read, SEEDS);
}

static bool kernels_meet_away_from_their_pointers(bool waits)
{
    OK(increment(rig.first));
    order(waits, rig.first, rig.second);
    test_args args = args_for(rig.b + 64, rig.b + 64);
    args.offset = -16;
    OK(launch("test_increment", 1, 1, rig.second, args));
    return first_of(rig.b) == 2;
}

static void a_race_that_no_address_shows_is_lost_at_times(void **state)
{
    (void)state;
    expect_race(kernels_meet_away_from_their_pointers, SEEDS / 10);
}

static bool reuse_staging(bool waits)
{
    fill_in(7);
    OK(cuMemcpyHtoDAsync(rig.a, rig.in, BYTES, rig.first));
    OK(cuEventRecord(rig.event, rig.first));
    if (waits)
        OK(cuEventSynchronize(rig.event));
    fill_in(9);
    return first_of(rig.a) == 7;
}

static void staging_that_is_refilled_early_sends_the_new_data(void **state)
{
    (void)state;
    expect_race(reuse_staging, SEEDS);
}

static bool read_staging(bool waits)
{
    OK(increment(rig.first));
    OK(cuEventRecord(rig.event, rig.first));
    OK(cuMemcpyDtoHAsync(rig.out, rig.b, BYTES, rig.first));
    if (waits)
        OK(cuEventRecord(rig.event, rig.first));
    while (cuEventQuery(rig.event) == CUDA_ERROR_NOT_READY)
        continue;
    return rig.out[0] == 1;
}

static void polling_an_event_runs_nothing_behind_it(void **state)
{
    (void)state;
    expect_race(read_staging, SEEDS);
}

static bool record_after_wait(bool waits)
{
    fill_in(7);
    OK(cuMemcpyHtoDAsync(rig.a, rig.in, BYTES, rig.first));
    if (waits)
        OK(cuEventRecord(rig.event, rig.first));
    OK(cuStreamWaitEvent(rig.second, rig.event, 0));
    OK(cuEventRecord(rig.event, rig.first));
    OK(increment(rig.second));
    return first_of(rig.b) == 8;
}

static void a_wait_does_not_see_a_later_record(void **state)
{
    (void)state;
    expect_race(record_after_wait, SEEDS);
}

static bool follow_plain_copy(bool waits)
{
    int32_t pageable = 7;
    OK(cuMemcpyHtoD(rig.a, &pageable, sizeof pageable));
    order(waits, NULL, rig.second);
    OK(increment(rig.second));
    return first_of(rig.b) == 8;
}

static void a_plain_copy_from_pageable_memory_lands_late(void **state)
{
    (void)state;
    expect_race(follow_plain_copy, SEEDS);
}

static bool read_pageable(bool waits)
{
    static int32_t pageable;
    pageable = 5;
    OK(cuMemcpyDtoHAsync(&pageable, rig.a, sizeof pageable, rig.first));
    if (waits)
        OK(poll_stream(rig.first));
    return pageable == 0;
}

static void an_async_copy_to_pageable_memory_need_not_block(void **state)
{
    (void)state;
    expect_race(read_pageable, SEEDS / 4);
    assert_int_equal(counters().pageable_copies, 2 * SEEDS);
}

static bool cross_devices(bool waits)
{
    CUdeviceptr remote;
    OK(increment(rig.first));
    OK(cuMemcpyDtoHAsync(rig.out, rig.b, BYTES, rig.first));
    OK(cuCtxPushCurrent(rig.other_context));
    OK(cuMemAlloc(&remote, BYTES));
    OK(cuCtxPopCurrent(NULL));
    OK(cuEventRecord(rig.event, rig.first));

    int32_t value;
    OK(cuCtxPushCurrent(rig.other_context));
    if (waits)
        OK(cuStreamWaitEvent(NULL, rig.event, 0));
    OK(cuMemcpyHtoDAsync(remote, rig.out, BYTES, NULL));
    OK(cuMemcpyDtoH(&value, remote, sizeof value));
    OK(cuMemFree(remote));
    OK(cuCtxPopCurrent(NULL));
    return value == 1;
}

static void a_wait_may_cross_devices(void **state)
{
    (void)state;
    expect_race(cross_devices, SEEDS);
}

static void time_is_known_between_timed_events_that_are_done(void **state)
{
    (void)state;
    CUevent start, end;
    float ms = -1;
    OK(cuEventCreate(&start, CU_EVENT_DEFAULT));
    OK(cuEventCreate(&end, CU_EVENT_DEFAULT));
    OK(cuEventQuery(start));
    REFUSED(cuEventElapsedTime(&ms, start, end), "timed and recorded");
    OK(cuEventRecord(start, rig.first));
    OK(increment(rig.first));
    OK(cuEventRecord(end, rig.first));
    OK(cuEventRecord(rig.event, rig.first));
    assert_int_equal(cuEventElapsedTime(&ms, start, end), CUDA_ERROR_NOT_READY);
    OK(poll_stream(rig.first));
    OK(cuEventElapsedTime(&ms, start, end));
    assert_true(ms > 0);
    REFUSED(cuEventElapsedTime(&ms, start, rig.event), "timed and recorded");
    OK(cuEventDestroy(start));
    OK(cuEventDestroy(end));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_kernel_that_does_not_wait_for_its_input_misses_it),
        TEST(a_copy_that_does_not_wait_for_a_slot_overwrites_it),
        TEST(a_race_that_no_address_shows_is_lost_at_times),
        TEST(staging_that_is_refilled_early_sends_the_new_data),
        TEST(polling_an_event_runs_nothing_behind_it),
        TEST(a_wait_does_not_see_a_later_record),
        TEST(a_plain_copy_from_pageable_memory_lands_late),
        TEST(an_async_copy_to_pageable_memory_need_not_block),
        TEST(a_wait_may_cross_devices),
        TEST(time_is_known_between_timed_events_that_are_done),
    };
    return cmocka_run_group_tests_name("stand-in stream order", tests, NULL, NULL);
}
