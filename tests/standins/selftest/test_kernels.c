/* Kernels on the host: what they compute, and what they cannot get away with. */
#include <pthread.h>

#include "standins/selftest/support.h"

#define BLOCKS (VALUES / TEST_THREADS)

static void upload_ramp(void)
{
    for (int i = 0; i < VALUES; i++)
        rig.in[i] = i;
    OK(cuMemcpyHtoD(rig.a, rig.in, BYTES));
}

static void run(const char *name, unsigned blocks, unsigned threads, test_args args)
{
    OK(launch(name, blocks, threads, NULL, args));
    OK(cuMemcpyDtoH(rig.out, rig.b, BYTES));
}

static CUresult launch_shaped(const unsigned *grid, const unsigned *block, unsigned shared_bytes)
{
    test_args args = args_for(rig.a, rig.a);
    return cuLaunchKernel(function_named("test_increment"), grid[0], grid[1], grid[2], block[0],
                          block[1], block[2], shared_bytes, NULL, (void *[]){ &args }, NULL);
}

static void every_thread_of_a_grid_runs_once(void **state)
{
    (void)state;
    upload_ramp();
    OK(launch_shaped((unsigned[]){ 2, 3, 4 }, (unsigned[]){ 7, 3, 2 }, 0));
    OK(cuMemcpyDtoH(rig.out, rig.a, BYTES));
    for (int i = 0; i < VALUES; i++)
        assert_int_equal(rig.out[i], i + (i < 24 * 42));
}

static void launches_have_limits(void **state)
{
    (void)state;
    const unsigned one[] = { 1, 1, 1 };
    REFUSED(launch_shaped((unsigned[]){ 0, 1, 1 }, one, 0), "a grid of 0x1x1");
    REFUSED(launch_shaped((unsigned[]){ 1U << 31, 1, 1 }, one, 0), "a grid of");
    REFUSED(launch_shaped((unsigned[]){ 1, 65536, 1 }, one, 0), "a grid of");
    REFUSED(launch_shaped(one, (unsigned[]){ 33, 32, 1 }, 0), "a block of");
    REFUSED(launch_shaped(one, (unsigned[]){ 1, 1, 65 }, 0), "a block of");
    REFUSED(launch_shaped(one, (unsigned[]){ 257, 1, 1 }, 0), "allow it 256 threads, not 257");
    REFUSED(launch("test_reverse", 1, TEST_THREADS + 1, NULL, args_for(rig.a, rig.b)),
            "allow it 128 threads");
    REFUSED(launch_shaped(one, one, 4), "dynamic shared memory");
}

static int wrongly_reversed(unsigned blocks, bool mistake)
{
    test_args args = args_for(rig.a, rig.b);
    args.mistake = mistake;
    run("test_reverse", blocks, TEST_THREADS, args);
    int wrong = 0;
    for (unsigned i = 0; i < blocks * TEST_THREADS; i++)
        wrong += rig.out[i] != (int32_t)(i ^ (TEST_THREADS - 1));
    return wrong;
}

static void a_missing_barrier_gives_wrong_data(void **state)
{
    (void)state;
    upload_ramp();
    assert_int_equal(wrongly_reversed(BLOCKS, false), 0);
    /* The right values that this leaves in shared memory must not save the next launch. */
    assert_int_equal(wrongly_reversed(1, false), 0);
    assert_int_equal(wrongly_reversed(1, true), TEST_THREADS / 2);
}

static void shuffles_and_atomics_add_up(void **state)
{
    (void)state;
    fill_device(rig.b, 0);
    upload_ramp();
    run("test_sum", 1, VALUES, args_for(rig.a, rig.b));
    assert_int_equal(rig.out[0], VALUES * (VALUES - 1) / 2);
}

static void warp_functions_pick_the_right_lanes(void **state)
{
    (void)state;
    run("test_shuffles", 1, 32, args_for(0, rig.b));
    for (int lane = 0; lane < 32; lane++) {
        assert_int_equal(rig.out[lane], lane / 8 * 8 + 3);
        assert_int_equal(rig.out[32 + lane], lane % 16 < 2 ? lane : lane - 2);
        assert_int_equal(rig.out[64 + lane], lane ^ 5);
        assert_int_equal(rig.out[96 + lane], 0x11111111);
    }
}

static void *launch_many(void *failures)
{
    CUstream stream = NULL;
    CUfunction function = NULL;
    test_args args = args_for(rig.a, rig.b);
    int failed = cuCtxPushCurrent(rig.context) || cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) ||
                 cuModuleGetFunction(&function, rig.module, "test_sum");
    for (int i = 0; i < 100 && !failed; i++)
        failed =
            cuLaunchKernel(function, 2, 1, 1, 64, 1, 1, 0, stream, (void *[]){ &args }, NULL) ||
            poll_stream(stream);
    *(int *)failures = failed || cuStreamDestroy(stream) || cuCtxPopCurrent(NULL);
    return NULL;
}

static void several_host_threads_can_launch(void **state)
{
    (void)state;
    pthread_t threads[3];
    int failures[3];
    fill_device(rig.a, 1);
    fill_device(rig.b, 0);
    for (int i = 0; i < 3; i++)
        OK(pthread_create(&threads[i], NULL, launch_many, &failures[i]));
    for (int i = 0; i < 3; i++)
        OK(pthread_join(threads[i], NULL) || failures[i]);
    OK(cuMemcpyDtoH(rig.out, rig.b, 4));
    assert_int_equal(rig.out[0], 3 * 100 * 128);
}

static void a_pointer_that_is_not_the_devices_faults(void **state)
{
    (void)state;
    CUdeviceptr freed;
    OK(cuMemAlloc(&freed, 4));
    OK(cuMemFree(freed));
    REFUSED(launch("test_increment", 1, 1, NULL, args_for(rig.a, freed)),
            "byte 16 of test_increment's argument has been freed");
    assert_int_equal(cuStreamQuery(NULL), CUDA_ERROR_ILLEGAL_ADDRESS);
    standin_controls.restore();
    REFUSED(launch("test_increment", 1, 1, NULL, args_for((uintptr_t)rig.in, rig.b)),
            "not device memory");
}

static void a_write_just_past_the_end_is_found_when_freeing(void **state)
{
    (void)state;
    CUdeviceptr small;
    OK(cuMemAlloc(&small, 4));
    run("test_increment", 1, 2, args_for(rig.a, small));
    OK(cuMemFree(small));
    expect_violation("wrote outside an allocation of 4 bytes");
}

static void overrun(void)
{
    run("test_increment", BLOCKS + 1, TEST_THREADS, args_for(rig.a, rig.b));
}

static void misalign(void)
{
    test_args args = args_for(rig.a, rig.b);
    args.offset = 1;
    run("test_vector_copy", 1, 1, args);
}

static void split_barrier(void)
{
    run("test_two_barriers", 1, 64, args_for(0, rig.b));
}

static void split_warp(void)
{
    run("test_absent_lanes", 1, 32, args_for(0, rig.b));
}

static void a_kernel_that_breaks_a_rule_ends_the_process(void **state)
{
    (void)state;
    expect_death("overrun", "test_increment, block (8,0,0)");
    expect_death("misalign", "misaligned address");
    expect_death("split_barrier", "different __syncthreads");
    expect_death("split_warp", "lanes of its mask that never come");
}

int main(int argc, char **argv)
{
    const scenario scenarios[] = {
        SCENARIO(overrun),
        SCENARIO(misalign),
        SCENARIO(split_barrier),
        SCENARIO(split_warp),
    };
    if (argc > 1)
        return scenario_run(scenarios, COUNT(scenarios), argv[1]);

    const struct CMUnitTest tests[] = {
        TEST(every_thread_of_a_grid_runs_once),
        TEST(launches_have_limits),
        TEST(a_missing_barrier_gives_wrong_data),
        TEST(shuffles_and_atomics_add_up),
        TEST(warp_functions_pick_the_right_lanes),
        TEST(several_host_threads_can_launch),
        TEST(a_pointer_that_is_not_the_devices_faults),
        TEST(a_write_just_past_the_end_is_found_when_freeing),
        TEST(a_kernel_that_breaks_a_rule_ends_the_process),
    };
    return cmocka_run_group_tests_name("stand-in kernels", tests, NULL, NULL);
}
