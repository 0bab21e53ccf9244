/* Contexts, memory, modules, and the controls. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "standins/selftest/support.h"

static void *allocate_without_context(void *result)
{
    CUdeviceptr memory;
    *(CUresult *)result = cuMemAlloc(&memory, 1);
    return NULL;
}

static void a_context_is_current_only_on_its_own_thread(void **state)
{
    (void)state;
    pthread_t thread;
    CUresult result;
    OK(pthread_create(&thread, NULL, allocate_without_context, &result));
    OK(pthread_join(thread, NULL));
    REFUSED(result, "no current context");
}

static void handles_and_memory_need_their_own_context(void **state)
{
    (void)state;
    CUfunction function = function_named("test_increment");
    test_args args = { 0 };
    OK(cuCtxPushCurrent(rig.other_context));
    REFUSED(cuStreamQuery(rig.first), "the stream belongs to device 0");
    REFUSED(cuEventRecord(rig.event, NULL), "the event belongs to device 0");
    REFUSED(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){ &args }, NULL),
            "the module belongs to device 0");
    REFUSED(cuMemcpyHtoDAsync(rig.a, rig.in, BYTES, NULL), "is on device 0, not device 1");
    REFUSED(cuMemFree(rig.a), "is on device 0, not device 1");
    OK(cuCtxPopCurrent(NULL));
}

static void the_last_release_must_find_nothing_live(void **state)
{
    (void)state;
    CUcontext context;
    OK(cuDevicePrimaryCtxRelease(0));
    expect_violation("the last release resets device 0");
    REFUSED(cuStreamQuery(rig.first), "not a retained context");
    OK(cuDevicePrimaryCtxRetain(&context, 0));
}

static void stale_handles_and_blocking_streams_are_refused(void **state)
{
    (void)state;
    CUstream stream;
    REFUSED(cuStreamCreate(&stream, CU_STREAM_DEFAULT), "NON_BLOCKING");
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuStreamDestroy(stream));
    REFUSED(cuStreamQuery(stream), "not a live stream");
}

static void a_forked_child_cannot_use_cuda(void **state)
{
    (void)state;
    pid_t child = fork();
    if (child == 0)
        _exit(cuStreamQuery(rig.first) == CUDA_ERROR_NOT_INITIALIZED ? 0 : 1);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void new_memory_is_poisoned(void **state)
{
    (void)state;
    OK(cuMemcpyDtoH(rig.out, rig.a, BYTES));
    for (int i = 0; i < VALUES; i++)
        assert_int_equal(rig.out[i], -1);
}

static void copies_stay_inside_live_allocations(void **state)
{
    (void)state;
    CUdeviceptr memory;
    REFUSED(cuMemAlloc(&memory, 0), "zero bytes");
    OK(cuMemAlloc(&memory, 100));
    assert_int_equal(memory % 256, 0);
    REFUSED(cuMemcpyHtoDAsync(memory + 1, rig.in, 100, rig.first), "leaves its allocation");
    REFUSED(cuMemcpyHtoDAsync((uintptr_t)rig.out, rig.in, 4, rig.first), "not device memory");
    REFUSED(cuMemcpyDtoHAsync((void *)rig.b, rig.a, 4, rig.first), "not host memory");
    REFUSED(cuMemFree(memory + 4), "not the start");
    OK(cuMemFree(memory));
    REFUSED(cuMemcpyHtoDAsync(memory, rig.in, 4, rig.first), "has been freed");
    REFUSED(cuMemFree(memory), "has been freed");
}

static CUresult copy_rows_in(size_t width, size_t height, size_t host_pitch, size_t device_pitch)
{
    CUDA_MEMCPY2D copy = {
        .srcMemoryType = CU_MEMORYTYPE_HOST,
        .srcHost = rig.in,
        .srcPitch = host_pitch,
        .dstMemoryType = CU_MEMORYTYPE_DEVICE,
        .dstDevice = rig.a,
        .dstPitch = device_pitch,
        .WidthInBytes = width,
        .Height = height,
    };
    return cuMemcpy2DAsync(&copy, rig.first);
}

static void pitched_copies_have_limits_on_both_sides(void **state)
{
    (void)state;
    REFUSED(copy_rows_in(8, 2, 4, 8), "the source's pitch, 4,");
    REFUSED(copy_rows_in(8, 1, 8, (size_t)1 << 31), "the destination's pitch");
    REFUSED(copy_rows_in(8, 2, 8, BYTES - 7), "leaves its allocation");
    REFUSED(copy_rows_in(8, 2, 2 * BYTES - 7, 8), "only partly pinned");
    REFUSED(cuMemcpy2DAsync(&(CUDA_MEMCPY2D){ .Height = 1 }, rig.first), "are modelled");
    OK(copy_rows_in(8, 2, BYTES - 8, BYTES - 8));
    OK(poll_stream(rig.first));
}

static void what_queued_work_uses_must_outlive_it(void **state)
{
    (void)state;
    OK(increment(rig.first));
    OK(cuMemFree(rig.b));
    expect_violation("still uses the memory");
    OK(cuMemAlloc(&rig.b, BYTES));

    OK(increment(rig.first));
    OK(cuModuleUnload(rig.module));
    expect_violation("still uses the module");
    OK(cuModuleLoadData(&rig.module, machine_image()));

    OK(cuMemcpyDtoHAsync(rig.out, rig.a, BYTES, rig.first));
    OK(cuMemHostUnregister(rig.in));
    expect_violation("still uses the pinned memory");
    OK(cuMemHostRegister(rig.in, BYTES, 0));
}

static void pointers_tell_where_they_live(void **state)
{
    (void)state;
    unsigned type = 0;
    int ordinal = -1;
    OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, rig.a + BYTES - 1));
    assert_int_equal(type, CU_MEMORYTYPE_DEVICE);
    OK(cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, rig.a));
    assert_int_equal(ordinal, 0);
    OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)rig.in));
    assert_int_equal(type, CU_MEMORYTYPE_HOST);
    assert_int_equal(
        cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)&type),
        CUDA_ERROR_INVALID_VALUE);
}

static void registration_has_rules(void **state)
{
    (void)state;
    char *pages = mmap(NULL, 2 * BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REFUSED(cuMemHostRegister(rig.out, 4, 0), "already registered");
    REFUSED(cuMemHostUnregister(pages), "not the start");
    standin_controls.refuse_pinning(true);
    assert_int_equal(cuMemHostRegister(pages, BYTES, 0), CUDA_ERROR_OUT_OF_MEMORY);
    standin_controls.refuse_pinning(false);
    OK(cuMemHostRegister(pages, BYTES, 0));
    assert_int_equal(counters().pinned_bytes, 3 * BYTES);
    REFUSED(cuMemcpyHtoDAsync(rig.a, pages + 1, BYTES, rig.first), "only partly pinned");
    OK(munmap(pages, 2 * BYTES));
    OK(cuMemHostUnregister(pages));
    expect_violation("unmapped while it was registered");
}

static void only_portable_memory_is_pinned_everywhere(void **state)
{
    (void)state;
    static int32_t portable;
    CUdeviceptr remote;
    OK(cuMemHostRegister(&portable, sizeof portable, CU_MEMHOSTREGISTER_PORTABLE));
    OK(cuCtxPushCurrent(rig.other_context));
    OK(cuMemAlloc(&remote, 4));
    OK(cuMemcpyDtoH(&portable, remote, 4));
    assert_int_equal(counters().pageable_copies, 0);
    OK(cuMemcpyDtoH(rig.out, remote, 4));
    assert_int_equal(counters().pageable_copies, 1);
    OK(cuMemFree(remote));
    OK(cuCtxPopCurrent(NULL));
    OK(cuMemHostUnregister(&portable));
}

static void an_image_needs_machine_code_with_the_kernel_in_it(void **state)
{
    (void)state;
    static const uint64_t zeros[8];
    CUmodule module;
    CUfunction function;
    REFUSED(cuModuleLoadData(&module, zeros), "not an aligned fatbin");
    REFUSED(cuModuleLoadData(&module, ptx_image()), "no machine code");
    assert_int_equal(cuModuleGetFunction(&function, rig.module, "test_incr"), CUDA_ERROR_NOT_FOUND);
}

static void free_memory_can_be_set_and_is_not_all_to_be_had(void **state)
{
    (void)state;
    size_t available, total;
    CUdeviceptr memory;
    standin_controls.set_free_memory(0, 1000);
    assert_int_equal(cuMemAlloc(&memory, 1000), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemAlloc(&memory, 900));
    OK(cuMemGetInfo(&available, &total));
    assert_int_equal(available, 100);
    OK(cuMemFree(memory));
    assert_int_equal(counters().allocations, 2);
    assert_int_equal(counters().device_bytes[0], 2 * BYTES);
    assert_int_equal(counters().peak_device_bytes[0], 2 * BYTES + 900);
}

static void only_the_nth_call_runs_out_of_memory(void **state)
{
    (void)state;
    CUdeviceptr memory;
    standin_controls.fail_nth(STANDIN_ALLOCATION, 1, STANDIN_OUT_OF_MEMORY);
    standin_controls.fail_nth(STANDIN_LAUNCH, 2, STANDIN_OUT_OF_MEMORY);
    assert_int_equal(cuMemAlloc(&memory, 1), CUDA_ERROR_OUT_OF_MEMORY);
    OK(increment(rig.first));
    assert_int_equal(increment(rig.first), CUDA_ERROR_OUT_OF_MEMORY);
    OK(increment(rig.first));
    assert_int_equal(counters().kernel_launches, 2);
    assert_int_equal(counters().injected_failures, 2);
}

static void a_fault_shows_late_and_sticks(void **state)
{
    (void)state;
    CUdeviceptr memory;
    standin_controls.fail_nth(STANDIN_COPY, 1, STANDIN_FAULT);
    OK(cuMemcpyHtoDAsync(rig.a, rig.in, BYTES, rig.first));
    OK(cuMemAlloc(&memory, 1));
    assert_int_equal(poll_stream(rig.first), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_int_equal(cuEventRecord(rig.event, rig.second), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_int_equal(cuMemFree(memory), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_int_equal(counters().allocations, 2);
    standin_controls.restore();
    OK(poll_stream(rig.first));
}

static void any_call_can_be_made_to_fail(void **state)
{
    (void)state;
    CUstream stream;
    CUevent event;
    standin_controls.fail_nth_of_any(2, STANDIN_OUT_OF_MEMORY);
    OK(cuEventCreate(&event, 0));
    OK(cuEventRecord(event, rig.first));
    assert_int_equal(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuEventDestroy(event));

    standin_controls.fail_nth_of_any(2, STANDIN_FAULT);
    OK(cuEventQuery(rig.event));
    assert_int_equal(cuEventQuery(rig.event), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_int_equal(cuStreamQuery(rig.second), CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void a_stream_that_is_being_captured_takes_no_work(void **state)
{
    (void)state;
    CUstreamCaptureStatus status;
    standin_controls.capture(rig.first);
    OK(cuStreamIsCapturing(rig.first, &status));
    assert_int_equal(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
    OK(cuStreamIsCapturing(rig.second, &status));
    assert_int_equal(status, CU_STREAM_CAPTURE_STATUS_NONE);
    REFUSED(cuEventRecord(rig.event, rig.first), "being captured");
}

static void stalled_streams_never_finish(void **state)
{
    (void)state;
    standin_controls.stall(true);
    OK(increment(rig.first));
    assert_int_equal(poll_stream(rig.first), CUDA_ERROR_NOT_READY);
    REFUSED(cuStreamSynchronize(rig.first), "no deadline");
    standin_controls.stall(false);
    OK(poll_stream(rig.first));
}

static void read_device_memory(void)
{
    rig.out[0] = *(volatile int32_t *)rig.a;
}

static void leak_an_event(void)
{
    CUevent event;
    OK(cuEventCreate(&event, 0));
}

static void ignore_a_violation(void)
{
    rig_close(NULL);
    cuCtxPopCurrent(NULL);
    exit(EXIT_SUCCESS);
}

static void the_host_cannot_read_device_memory(void **state)
{
    (void)state;
    expect_death("read_device_memory", NULL);
}

static void leaks_and_violations_fail_the_process(void **state)
{
    (void)state;
    expect_death("leak_an_event", "1 events leaked");
    expect_death("ignore_a_violation", "failing for 1 violations");
}

int main(int argc, char **argv)
{
    const scenario scenarios[] = {
        SCENARIO(read_device_memory),
        SCENARIO(leak_an_event),
        SCENARIO(ignore_a_violation),
    };
    if (argc > 1)
        return scenario_run(scenarios, COUNT(scenarios), argv[1]);

    const struct CMUnitTest tests[] = {
        TEST(a_context_is_current_only_on_its_own_thread),
        TEST(handles_and_memory_need_their_own_context),
        TEST(the_last_release_must_find_nothing_live),
        TEST(stale_handles_and_blocking_streams_are_refused),
        TEST(a_forked_child_cannot_use_cuda),
        TEST(new_memory_is_poisoned),
        TEST(copies_stay_inside_live_allocations),
        TEST(pitched_copies_have_limits_on_both_sides),
        TEST(what_queued_work_uses_must_outlive_it),
        TEST(pointers_tell_where_they_live),
        TEST(registration_has_rules),
        TEST(only_portable_memory_is_pinned_everywhere),
        TEST(an_image_needs_machine_code_with_the_kernel_in_it),
        TEST(free_memory_can_be_set_and_is_not_all_to_be_had),
        TEST(only_the_nth_call_runs_out_of_memory),
        TEST(a_fault_shows_late_and_sticks),
        TEST(any_call_can_be_made_to_fail),
        TEST(a_stream_that_is_being_captured_takes_no_work),
        TEST(stalled_streams_never_finish),
        TEST(the_host_cannot_read_device_memory),
        TEST(leaks_and_violations_fail_the_process),
    };
    return cmocka_run_group_tests_name("stand-in driver", tests, NULL, NULL);
}
