/* Each of NCCL's rules, broken. One thread drives two members, as non-blocking calls allow. */
#include <nccl.h>
#include <pthread.h>
#include <unistd.h>

#include "standins/selftest/dnn_support.h"

#define SEEDS 50
#define POLLS 100

/* Member 0 has the rig's device, its first stream and its buffers. */
static struct {
    CUcontext context;
    CUstream stream;
    void *a, *b;
    ncclComm_t comm;
} members[2];

static ncclUniqueId id;

static void be(int rank)
{
    OK(cuCtxPopCurrent(NULL));
    OK(cuCtxPushCurrent(members[rank].context));
}

static ncclResult_t join_as(ncclComm_t *comm, int size, int rank)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    return ncclCommInitRankConfig(comm, size, id, rank, &config);
}

/* The member's state, once it has had every chance to move on. */
static ncclResult_t settle(int rank)
{
    ncclResult_t state = ncclInProgress;
    for (int i = 0; i < POLLS && state == ncclInProgress; i++)
        OK(ncclCommGetAsyncError(members[rank].comm, &state));
    return state;
}

static void begin_to_join(void)
{
    OK(ncclGetUniqueId(&id));
    OK(ncclGroupStart());
    for (int rank = 1; rank >= 0; rank--) {
        be(rank);
        OK(join_as(&members[rank].comm, 2, rank));
    }
    assert_int_equal(ncclGroupEnd(), ncclInProgress);
}

static void leave(int rank)
{
    be(rank);
    if (members[rank].comm)
        OK(ncclCommAbort(members[rank].comm));
    members[rank].comm = NULL;
}

static int open_devices(void **state)
{
    OK(dnn_open(state));
    members[0].context = rig.context;
    members[0].stream = rig.first;
    members[0].a = (void *)rig.a;
    members[0].b = (void *)rig.b;
    members[1].context = rig.other_context;
    be(1);
    OK(cuStreamCreate(&members[1].stream, CU_STREAM_NON_BLOCKING));
    OK(cuMemAlloc((CUdeviceptr *)&members[1].a, BYTES));
    OK(cuMemAlloc((CUdeviceptr *)&members[1].b, BYTES));
    be(0);
    return 0;
}

static int open_members(void **state)
{
    open_devices(state);
    begin_to_join();
    OK(settle(0));
    OK(settle(1));
    return 0;
}

static int close_members(void **state)
{
    standin_controls.restore();
    leave(0);
    leave(1);
    OK(cuCtxSynchronize());
    OK(cuMemFree((CUdeviceptr)members[1].a));
    OK(cuMemFree((CUdeviceptr)members[1].b));
    OK(cuStreamDestroy(members[1].stream));
    be(0);
    return dnn_close(state);
}

static void accepted(ncclResult_t result)
{
    assert_true(result == ncclSuccess || result == ncclInProgress);
}

/* Members send from `a`, receive into `b`, and add up `a` in place. */
static ncclResult_t send_from(int rank, size_t bytes)
{
    be(rank);
    return ncclSend(members[rank].a, bytes, ncclUint8, 1 - rank, members[rank].comm,
                    members[rank].stream);
}

static ncclResult_t receive_at(int rank, size_t bytes)
{
    be(rank);
    return ncclRecv(members[rank].b, bytes, ncclUint8, 1 - rank, members[rank].comm,
                    members[rank].stream);
}

static ncclResult_t add_at(int rank, ncclDataType_t type)
{
    be(rank);
    return ncclAllReduce(members[rank].a, members[rank].a, 8, type, ncclSum, members[rank].comm,
                         members[rank].stream);
}

static CUresult poll(int rank)
{
    be(rank);
    return poll_stream(members[rank].stream);
}

static void queue_swap(void)
{
    for (int rank = 0; rank < 2; rank++) {
        OK(ncclGroupStart());
        OK(send_from(rank, BYTES));
        OK(receive_at(rank, BYTES));
        accepted(ncclGroupEnd());
    }
    OK(settle(0));
    OK(settle(1));
    be(0);
}

static void drain(void)
{
    OK(poll(1));
    OK(poll(0));
    OK(cuCtxSynchronize());
}

/* Afterwards no call waits for a peer to connect. */
static void connect_members(void)
{
    queue_swap();
    accepted(add_at(0, ncclFloat32));
    accepted(add_at(1, ncclFloat32));
    OK(settle(0));
    OK(settle(1));
    drain();
}

static void fill(int rank, void *memory, int32_t value)
{
    be(rank);
    fill_device((CUdeviceptr)memory, value);
    OK(cuCtxSynchronize());
    be(0);
}

static int32_t first_of(int rank, void *memory)
{
    be(rank);
    int32_t value;
    OK(cuMemcpyDtoH(&value, (CUdeviceptr)memory, sizeof value));
    return value;
}

static void data_moves_only_when_a_stream_is_waited_for(void **state)
{
    (void)state;
    fill(0, members[0].a, 10);
    fill(1, members[1].a, 11);
    queue_swap();
    assert_int_equal(counters().nccl_groups, 2);
    assert_int_equal(counters().nccl_sends, 0);
    OK(poll(0));
    assert_int_equal(counters().nccl_sent_bytes, 2 * BYTES);
    assert_int_equal(first_of(0, members[0].b), 11);
    assert_int_equal(first_of(1, members[1].b), 10);
}

static void order(bool waits, CUstream before, CUstream after)
{
    OK(cuEventRecord(rig.event, before));
    if (waits)
        OK(cuStreamWaitEvent(after, rig.event, 0));
}

static bool send_after_write(bool waits)
{
    fill_in(7);
    OK(cuMemcpyHtoDAsync(rig.a, rig.in, BYTES, rig.second));
    order(waits, rig.second, rig.first);
    queue_swap();
    OK(poll_stream(rig.second));
    drain();
    return first_of(1, members[1].b) == 7;
}

static bool write_after_send(bool waits)
{
    queue_swap();
    order(waits, rig.first, rig.second);
    fill_in(7);
    OK(cuMemcpyHtoDAsync(rig.a, rig.in, BYTES, rig.second));
    drain();
    return first_of(1, members[1].b) == 1;
}

static bool read_after_receive(bool waits)
{
    queue_swap();
    order(waits, rig.first, rig.second);
    OK(cuMemcpyDtoHAsync(rig.out, rig.b, BYTES, rig.second));
    drain();
    return rig.out[0] == 2;
}

/* Too early is inside the group, or while its end is in progress. */
static bool record_in_group(bool waits)
{
    accepted(send_from(1, BYTES));
    OK(ncclGroupStart());
    OK(receive_at(0, BYTES));
    order(true, rig.first, rig.second);
    accepted(ncclGroupEnd());
    OK(settle(0));
    OK(settle(1));
    order(waits, rig.first, rig.second);
    OK(cuMemcpyDtoHAsync(rig.out, rig.b, BYTES, rig.second));
    drain();
    return rig.out[0] == 2;
}

static bool record_in_progress(bool waits)
{
    accepted(send_from(1, BYTES));
    accepted(receive_at(0, BYTES));
    order(true, rig.first, rig.second);
    OK(settle(0));
    OK(settle(1));
    order(waits, rig.first, rig.second);
    OK(cuMemcpyDtoHAsync(rig.out, rig.b, BYTES, rig.second));
    drain();
    return rig.out[0] == 2;
}

static int wrong_runs(bool (*is_right)(bool waits), bool waits)
{
    int wrong = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
        fill(0, members[0].a, 1);
        fill(0, members[0].b, 0);
        fill(1, members[1].a, 2);
        standin_controls.set_seed(seed);
        wrong += !is_right(waits);
    }
    return wrong;
}

static void a_missing_wait_gives_wrong_data(void **state)
{
    (void)state;
    /* In the last two, the receive may be on the stream that runs ahead, or be queued at once. */
    static const struct {
        bool (*is_right)(bool waits);
        int least_wrong;
    } races[] = { { send_after_write, SEEDS },
                  { write_after_send, SEEDS },
                  { read_after_receive, SEEDS },
                  { record_in_group, SEEDS * 3 / 4 },
                  { record_in_progress, SEEDS / 4 } };
    for (size_t i = 0; i < COUNT(races); i++) {
        assert_int_equal(wrong_runs(races[i].is_right, true), 0);
        assert_in_range(wrong_runs(races[i].is_right, false), races[i].least_wrong, SEEDS);
    }
}

static void joining_has_rules(void **state)
{
    (void)state;
    ncclComm_t comm;
    id = (ncclUniqueId){ 0 };
    REFUSED(join_as(&comm, 2, 0), "not from ncclGetUniqueId");
    OK(ncclGetUniqueId(&id));
    REFUSED(ncclCommInitRankConfig(&comm, 2, id, 0, NULL), "blocking");
    REFUSED(ncclCommInitRankConfig(&comm, 2, id, 0, &(ncclConfig_t){ 0 }), "not been initialised");
    REFUSED(join_as(&comm, 2, 2), "no rank 2 of 2");
    OK(cuCtxPopCurrent(NULL));
    REFUSED(join_as(&comm, 2, 0), "no current context");
    OK(cuCtxPushCurrent(rig.context));

    accepted(join_as(&members[0].comm, 2, 0));
    assert_int_equal(settle(0), ncclInProgress);
    REFUSED(send_from(0, 8), "still in progress");
    REFUSED(join_as(&comm, 2, 1), "device 0 is in one communicator twice");
    be(1);
    REFUSED(join_as(&comm, 3, 1), "disagree on their number");
    REFUSED(join_as(&comm, 2, 0), "rank 0 joins twice");
    REFUSED(join_as(&comm, 2, 1), "must join in one group");
}

static void groups_have_rules(void **state)
{
    (void)state;
    REFUSED(ncclGroupEnd(), "no open group");
    OK(ncclGroupStart());
    OK(send_from(0, 8));
    ncclComm_t comm;
    REFUSED(join_as(&comm, 2, 0), "mixes joining with communication");
    REFUSED(ncclRecv(members[0].a, 8, ncclUint8, 1, members[0].comm, rig.first), "race");
    REFUSED(ncclRecv(members[0].b, 8, ncclUint8, 1, members[0].comm, rig.second),
            "several streams");
    REFUSED(ncclCommAbort(members[0].comm), "open group");
    assert_int_equal(ncclGroupEnd(), ncclInProgress);
    REFUSED(send_from(0, 8), "still in progress");
}

static void arguments_must_be_of_the_member_s_device(void **state)
{
    (void)state;
    ncclComm_t comm = members[0].comm;
    char *a = members[0].a;
    REFUSED(ncclSend(rig.in, 8, ncclUint8, 1, comm, rig.first), "not device memory");
    REFUSED(ncclRecv(members[1].b, 8, ncclUint8, 1, comm, rig.first), "on device 1, not device 0");
    REFUSED(send_from(0, BYTES + 1), "leaves its allocation");
    REFUSED(ncclSend(a + 2, 1, ncclFloat32, 1, comm, rig.first), "not aligned");
    REFUSED(ncclSend(a, 8, ncclUint8, 1, comm, members[1].stream), "stream belongs to device 1");
    REFUSED(ncclSend(a, 8, ncclUint8, 0, comm, rig.first), "no peer 0");
    REFUSED(ncclSend(a, 8, ncclUint8, 2, comm, rig.first), "no peer 2");
    REFUSED(add_at(0, ncclBfloat16), "not modelled");
    REFUSED(ncclAllReduce(a, a, 1, ncclFloat32, ncclMax, comm, rig.first), "not modelled");
    be(1);
    REFUSED(ncclSend(a, 8, ncclUint8, 1, comm, rig.first), "communicator belongs to device 0");
    REFUSED(ncclCommAbort(comm), "communicator belongs to device 0");
}

static void expect_mismatch(void)
{
    settle(0);
    assert_int_not_equal(settle(1), ncclInProgress);
    expect_violation("does not match");
    assert_int_equal(settle(0), ncclInvalidUsage);
    assert_int_equal(settle(1), ncclInvalidUsage);
    assert_int_equal(poll(0), CUDA_ERROR_NOT_READY);
}

static void counts_must_match(void **state)
{
    (void)state;
    accepted(send_from(0, 16));
    accepted(receive_at(1, 8));
    expect_mismatch();
}

static void types_must_match(void **state)
{
    (void)state;
    accepted(add_at(0, ncclFloat32));
    accepted(add_at(1, ncclFloat64));
    expect_mismatch();
}

static void sends_that_are_not_grouped_deadlock_in_connecting(void **state)
{
    (void)state;
    accepted(send_from(0, 8));
    accepted(send_from(1, 8));
    REFUSED(settle(1), "deadlock");
}

static void sends_that_are_not_grouped_deadlock_on_the_streams(void **state)
{
    (void)state;
    connect_members();
    for (int rank = 0; rank < 2; rank++) {
        accepted(send_from(rank, 8));
        OK(settle(rank));
        accepted(receive_at(rank, 8));
        OK(settle(rank));
    }
    REFUSED(poll(0), "deadlock");
}

static void members_must_keep_one_order_across_streams(void **state)
{
    (void)state;
    connect_members();
    accepted(ncclSend(members[0].b, 8, ncclUint8, 1, members[0].comm, rig.second));
    OK(settle(0));
    accepted(add_at(0, ncclFloat32));
    OK(settle(0));
    accepted(add_at(1, ncclFloat32));
    OK(settle(1));
    accepted(receive_at(1, 8));
    OK(settle(1));
    REFUSED(poll(0), "deadlock");
}

static void *send_from_another_thread(void *result)
{
    *(ncclResult_t *)result = ncclSend(members[0].a, 8, ncclUint8, 1, members[0].comm, rig.first);
    return NULL;
}

static void a_communicator_serves_one_thread_at_a_time(void **state)
{
    (void)state;
    OK(ncclGroupStart());
    OK(receive_at(0, 8));
    pthread_t thread;
    ncclResult_t result;
    OK(pthread_create(&thread, NULL, send_from_another_thread, &result));
    OK(pthread_join(thread, NULL));
    accepted(ncclGroupEnd());
    REFUSED(result, "two threads");
}

static void a_group_is_cleared_by_its_own_thread(void **state)
{
    (void)state;
    pthread_t thread;
    ncclResult_t result;
    OK(pthread_create(&thread, NULL, send_from_another_thread, &result));
    OK(pthread_join(thread, NULL));
    REFUSED(result, "another thread's group");
}

static void calls_with_no_deadline_may_not_wait_for_peers(void **state)
{
    (void)state;
    const char *words = "with no deadline, for NCCL work on device 0";
    static int32_t pageable[1];
    CUmodule module;
    CUdeviceptr memory;
    function_named("test_increment");
    queue_swap();

    OK(increment(rig.first));
    OK(cuMemcpyHtoDAsync(rig.a, rig.in, 4, rig.first));
    assert_int_equal(counters().violations, 0);
    function_named("test_sum");
    expect_violation(words);
    OK(cuModuleLoadData(&module, machine_image()));
    expect_violation(words);
    OK(cuMemAlloc(&memory, 4));
    expect_violation(words);
    OK(cuMemHostRegister(pageable, 4, 0));
    expect_violation(words);
    OK(cuMemHostUnregister(pageable));
    OK(cuMemcpyHtoDAsync(memory, pageable, 4, rig.first));
    expect_violation(words);

    drain();
    function_named("test_shuffles");
    OK(cuMemFree(memory));
    OK(cuModuleUnload(module));
}

static void cudnn_may_not_load_kernels_behind_peers(void **state)
{
    (void)state;
    const test_problem problem = { ROLE_Y,       .inputs = 8,  .outputs = 8,
                                   .groups = 1,  .x_width = 4, .w_width = 1,
                                   .y_width = 4, .stride = 1,  .dilation = 1 };
    test_plan plan = plan_for(&problem, WANT_ANY);
    CUdeviceptr workspace;
    OK(cuMemAlloc(&workspace, plan.workspace_bytes + 1));
    queue_swap();
    for (int run = 0; run < 2; run++)
        OK(execute(plan, rig.a, rig.a + 1024, rig.b, workspace));
    expect_violation("cudnnBackendExecute: it may wait");
    plan_for(&problem, WANT_ANY);
    expect_violation("cudnnBackendFinalize: it may wait");
    drain();
    OK(cuMemFree(workspace));
}

static void a_full_stream_may_not_wait_for_peers(void **state)
{
    (void)state;
    queue_swap();
    for (int i = 0; i < 1100; i++)
        OK(cuEventRecord(rig.event, rig.first));
    expect_violation("waits for room");
}

static void *receive_late(void *result)
{
    usleep(20000);
    cuCtxPushCurrent(members[1].context);
    ncclResult_t *state = result;
    *state = ncclRecv(members[1].b, 8, ncclUint8, 0, members[1].comm, members[1].stream);
    while (*state == ncclInProgress)
        ncclCommGetAsyncError(members[1].comm, state);
    cuCtxPopCurrent(NULL);
    return NULL;
}

static void a_blocking_wait_lets_the_peer_s_thread_come(void **state)
{
    (void)state;
    connect_members();
    int count;
    OK(ncclCommCount(members[1].comm, &count));
    assert_int_equal(count, 2);
    fill(0, members[0].a, 5);
    accepted(send_from(0, 8));
    OK(settle(0));
    pthread_t thread;
    ncclResult_t result;
    OK(pthread_create(&thread, NULL, receive_late, &result));
    CUresult waited = cuStreamSynchronize(rig.first);
    OK(pthread_join(thread, NULL));
    OK(waited);
    OK(result);
    assert_int_equal(first_of(1, members[1].b), 5);
}

static void an_abort_frees_only_its_own_member(void **state)
{
    (void)state;
    ncclComm_t aborted = members[0].comm;
    queue_swap();
    leave(0);
    OK(poll(0));
    assert_int_equal(poll(1), CUDA_ERROR_NOT_READY);
    OK(settle(1));
    assert_int_equal(counters().nccl_sends, 0);

    be(0);
    ncclResult_t result;
    REFUSED(ncclSend(members[0].a, 8, ncclUint8, 1, aborted, rig.first), "not a live NCCL");
    REFUSED(ncclCommGetAsyncError(aborted, &result), "not a live NCCL");
    REFUSED(ncclCommAbort(aborted), "not a live NCCL");
}

static void buffers_must_outlive_the_work(void **state)
{
    (void)state;
    queue_swap();
    OK(cuMemFree(rig.b));
    expect_violation("still uses");
    OK(cuMemAlloc(&rig.b, BYTES));
}

static void an_injected_error_comes_late_and_to_one_member(void **state)
{
    (void)state;
    standin_controls.fail_nccl(1, 2);
    queue_swap();
    drain();
    queue_swap();
    assert_int_equal(poll(0), CUDA_ERROR_NOT_READY);
    OK(settle(0));
    assert_int_equal(settle(1), ncclSystemError);
    assert_int_equal(send_from(1, 8), ncclSystemError);
}

static void a_member_that_fails_to_join_leaves_the_others_waiting(void **state)
{
    (void)state;
    standin_controls.fail_nccl(0, 1);
    begin_to_join();
    assert_int_equal(settle(0), ncclSystemError);
    assert_int_equal(settle(1), ncclInProgress);
}

static void a_fault_on_one_device_leaves_its_peer_waiting(void **state)
{
    (void)state;
    standin_controls.fail_nth_on(1, STANDIN_LAUNCH, 1, STANDIN_FAULT);
    OK(increment(rig.first));
    OK(poll(0));
    queue_swap();
    assert_int_equal(poll(0), CUDA_ERROR_NOT_READY);
    assert_int_equal(poll(1), CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void leak_a_communicator(void)
{
    /* The context is kept too, so that its last release does not complain first. */
    CUcontext context;
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(ncclGetUniqueId(&id));
    accepted(join_as(&members[0].comm, 1, 0));
}

static void a_leak_fails_the_process(void **state)
{
    (void)state;
    expect_death("leak_a_communicator", "1 NCCL communicators leaked");
}

int main(int argc, char **argv)
{
    static const scenario scenarios[] = { SCENARIO(leak_a_communicator) };
    if (argc > 1)
        return scenario_run(scenarios, COUNT(scenarios), argv[1]);

#define JOINED(name) cmocka_unit_test_setup_teardown(name, open_members, close_members)
#define UNJOINED(name) cmocka_unit_test_setup_teardown(name, open_devices, close_members)
    const struct CMUnitTest tests[] = {
        JOINED(data_moves_only_when_a_stream_is_waited_for),
        JOINED(a_missing_wait_gives_wrong_data),
        UNJOINED(joining_has_rules),
        JOINED(groups_have_rules),
        JOINED(arguments_must_be_of_the_member_s_device),
        JOINED(counts_must_match),
        JOINED(types_must_match),
        JOINED(sends_that_are_not_grouped_deadlock_in_connecting),
        JOINED(sends_that_are_not_grouped_deadlock_on_the_streams),
        JOINED(members_must_keep_one_order_across_streams),
        JOINED(a_communicator_serves_one_thread_at_a_time),
        JOINED(a_group_is_cleared_by_its_own_thread),
        JOINED(calls_with_no_deadline_may_not_wait_for_peers),
        JOINED(cudnn_may_not_load_kernels_behind_peers),
        JOINED(a_full_stream_may_not_wait_for_peers),
        JOINED(a_blocking_wait_lets_the_peer_s_thread_come),
        JOINED(an_abort_frees_only_its_own_member),
        JOINED(buffers_must_outlive_the_work),
        JOINED(an_injected_error_comes_late_and_to_one_member),
        UNJOINED(a_member_that_fails_to_join_leaves_the_others_waiting),
        JOINED(a_fault_on_one_device_leaves_its_peer_waiting),
        cmocka_unit_test(a_leak_fails_the_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
