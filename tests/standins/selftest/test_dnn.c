/* The real cuDNN's planning, and the stand-in's handle and execution. */
#include <pthread.h>
#include <string.h>
#include <time.h>

#include "standins/selftest/dnn_support.h"

#define WORKSPACE_BYTES (8 << 20)

/* Two groups of one channel, and so y[i] = x[2i - 1] w[0] + x[2i + 2] w[1] in each. */
static const test_problem grouped = {
    .result = ROLE_Y,
    .inputs = 2,
    .outputs = 2,
    .groups = 2,
    .x_width = 5,
    .w_width = 2,
    .y_width = 2,
    .before = 1,
    .stride = 2,
    .dilation = 3,
};
static const float x[] = { 1, 10, 2, 20, 3, 30, 4, 40, 5, 50 };
static const float w[] = { 1, 2, 3, -1 };
static const float y[] = { 6, -30, 12, 10 };

static const test_problem pointwise = {
    .result = ROLE_Y,
    .inputs = 8,
    .outputs = 8,
    .groups = 1,
    .x_width = 4,
    .w_width = 1,
    .y_width = 4,
    .stride = 1,
    .dilation = 1,
};

static CUdeviceptr place_of(test_role role)
{
    return rig.a + role * 1024;
}

static void upload(test_role role, const void *values, size_t bytes)
{
    memcpy(rig.in, values, bytes);
    OK(cuMemcpyHtoD(place_of(role), rig.in, bytes));
}

static cudnnStatus_t execute_in_place(test_plan plan, CUdeviceptr workspace)
{
    return execute(plan, place_of(ROLE_X), place_of(ROLE_W), place_of(ROLE_Y), workspace);
}

/* Leaves the result in rig.out. */
static void compute(test_problem problem, test_role result, test_wish wish)
{
    problem.result = result;
    test_plan plan = plan_for(&problem, wish);
    CUdeviceptr workspace;
    assert_non_null(plan.descriptor);
    OK(cuMemAlloc(&workspace, plan.workspace_bytes + 1));
    OK(execute_in_place(plan, workspace));
    OK(poll_stream(rig.first));
    OK(cuMemcpyDtoH(rig.out, place_of(result), 1024));
    OK(cuMemFree(workspace));
}

static void the_three_products_are_right(void **state)
{
    (void)state;
    const float dy[] = { 1, 2, 3, 4 };
    const float dx[] = { 0, 0, 3, 12, 2, -2, 0, 0, 6, -4 };
    const float dw[] = { 6, 18, 80, 260 };
    upload(ROLE_X, x, sizeof x);
    upload(ROLE_W, w, sizeof w);
    compute(grouped, ROLE_Y, WANT_ANY);
    assert_memory_equal(rig.out, y, sizeof y);

    upload(ROLE_Y, dy, sizeof dy);
    compute(grouped, ROLE_X, WANT_ANY);
    assert_memory_equal(rig.out, dx, sizeof dx);

    upload(ROLE_X, x, sizeof x);
    compute(grouped, ROLE_W, WANT_ANY);
    assert_memory_equal(rig.out, dw, sizeof dw);
    assert_int_equal(counters().dnn_executions, 3);
}

static void sixteen_bit_data_is_summed_in_float32(void **state)
{
    (void)state;
    /* 256 and then ones, in bfloat16, in which 256 + 1 is 256. */
    const uint16_t values[32] = { 0x4380, 0x3f80, 0x3f80 }, sum = 0x4381;
    const uint16_t ones[64] = { 0x3f80, 0x3f80, 0x3f80 };
    test_problem problem = pointwise;
    problem.type = CUDNN_DATA_BFLOAT16;
    upload(ROLE_X, values, sizeof values);
    upload(ROLE_W, ones, sizeof ones);
    compute(problem, ROLE_Y, WANT_ANY);
    assert_memory_equal(rig.out, &sum, sizeof sum);
}

static void tensor_cores_round_factors(void **state)
{
    (void)state;
    const float values[32] = { 4097 }, weights[64] = { 1 }, rounded = 4096;
    upload(ROLE_X, values, sizeof values);
    upload(ROLE_W, weights, sizeof weights);
    compute(pointwise, ROLE_Y, WANT_NO_TENSOR_CORES);
    assert_memory_equal(rig.out, values, sizeof *values);
    compute(pointwise, ROLE_Y, WANT_TENSOR_CORES);
    assert_memory_equal(rig.out, &rounded, sizeof rounded);
}

static void the_real_library_refuses_a_wrong_shape(void **state)
{
    (void)state;
    test_problem problem = grouped;
    problem.y_width++;
    assert_null(plan_for(&problem, WANT_ANY).descriptor);
}

static void engines_can_be_withheld_and_plans_refused(void **state)
{
    (void)state;
    test_plan plan = plan_for(&pointwise, WANT_ANY);
    standin_controls.withhold_engines(true);
    assert_null(plan_for(&pointwise, WANT_ANY).descriptor);
    standin_controls.refuse_plans(true);
    assert_int_equal(execute_in_place(plan, rig.b), CUDNN_STATUS_NOT_SUPPORTED);
}

static void operands_are_checked(void **state)
{
    (void)state;
    test_plan plan = plan_for(&pointwise, WANT_ANY);
    CUdeviceptr a = place_of(ROLE_X), b = place_of(ROLE_W), c = place_of(ROLE_Y);
    REFUSED(execute(plan, a + 4, b, c, rig.b), "x is not aligned to 16");
    REFUSED(execute(plan, a, (uintptr_t)rig.in, c, rig.b), "not device memory");
    REFUSED(execute(plan, a, b, rig.a + BYTES - 112, rig.b), "leaves its allocation");
    REFUSED(execute(plan, a, b, a + 112, rig.b), "y overlaps x");
}

static void the_workspace_is_checked_and_scribbled_on(void **state)
{
    (void)state;
    test_plan plan = plan_for(&grouped, WANT_WORKSPACE);
    CUdeviceptr workspace;
    int32_t zero = 0;
    assert_in_range(plan.workspace_bytes, 16, WORKSPACE_BYTES);
    OK(cuMemAlloc(&workspace, plan.workspace_bytes));
    REFUSED(execute_in_place(plan, 0), "the workspace");
    REFUSED(execute_in_place(plan, workspace + 16), "leaves its allocation");
    REFUSED(execute(plan, workspace, rig.a, rig.b, workspace), "the workspace overlaps x");

    OK(cuMemcpyHtoD(workspace, &zero, sizeof zero));
    OK(poll_stream(NULL));
    OK(execute_in_place(plan, workspace));
    OK(poll_stream(rig.first));
    OK(cuMemcpyDtoH(&zero, workspace, sizeof zero));
    assert_int_equal(zero, -1);
    OK(cuMemFree(workspace));
}

static void execution_is_queued_and_needs_its_plan(void **state)
{
    (void)state;
    fill_device(rig.a, 0);
    OK(cuMemcpyHtoD(place_of(ROLE_Y), y, sizeof y));
    OK(poll_stream(NULL));
    OK(execute_in_place(plan_for(&pointwise, WANT_ANY), rig.b));
    OK(cuMemcpyDtoH(rig.out, place_of(ROLE_Y), sizeof y));
    assert_memory_equal(rig.out, y, sizeof y);
    destroy_descriptors();
    expect_violation("still uses the plan");
}

static void a_handle_belongs_to_its_context(void **state)
{
    (void)state;
    test_plan plan = plan_for(&pointwise, WANT_ANY);
    CUstream foreign;
    OK(cuCtxPushCurrent(rig.other_context));
    OK(cuStreamCreate(&foreign, CU_STREAM_NON_BLOCKING));
    REFUSED(execute_in_place(plan, rig.b), "the cuDNN handle belongs to device 0");
    OK(cuCtxPushCurrent(rig.context));
    REFUSED(dnn.cudnnSetStream(dnn.handle, foreign), "the stream belongs to device 1");
    OK(cuCtxPopCurrent(NULL));
    OK(cuStreamDestroy(foreign));
    OK(cuCtxPopCurrent(NULL));
}

static void *use_handle_until_caught(void *unused)
{
    cuCtxPushCurrent(rig.context);
    for (time_t end = time(NULL) + 60; counters().violations == 0 && time(NULL) < end;)
        dnn.cudnnSetStream(dnn.handle, rig.first);
    cuCtxPopCurrent(NULL);
    return unused;
}

static void two_threads_cannot_share_a_handle(void **state)
{
    (void)state;
    pthread_t thread;
    OK(pthread_create(&thread, NULL, use_handle_until_caught, NULL));
    use_handle_until_caught(NULL);
    OK(pthread_join(thread, NULL));
    expect_violation("two threads");
}

static void what_is_not_modelled_is_refused(void **state)
{
    (void)state;
    cudnnBackendDescriptor_t descriptor;
    bool yes = true;
    REFUSED(dnn.cudnnBackendCreateDescriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR, &descriptor),
            "not modelled");
    OK(dnn.cudnnBackendCreateDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR, &descriptor));
    REFUSED(dnn.cudnnBackendSetAttribute(descriptor, CUDNN_ATTR_TENSOR_IS_VIRTUAL,
                                         CUDNN_TYPE_BOOLEAN, 1, &yes),
            "not modelled");
    OK(dnn.cudnnBackendDestroyDescriptor(descriptor));
    REFUSED(dnn.cudnnBackendFinalize(descriptor), "not a live cuDNN descriptor");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DNN_TEST(the_three_products_are_right),
        DNN_TEST(sixteen_bit_data_is_summed_in_float32),
        DNN_TEST(tensor_cores_round_factors),
        DNN_TEST(the_real_library_refuses_a_wrong_shape),
        DNN_TEST(engines_can_be_withheld_and_plans_refused),
        DNN_TEST(operands_are_checked),
        DNN_TEST(the_workspace_is_checked_and_scribbled_on),
        DNN_TEST(execution_is_queued_and_needs_its_plan),
        DNN_TEST(a_handle_belongs_to_its_context),
        DNN_TEST(two_threads_cannot_share_a_handle),
        DNN_TEST(what_is_not_modelled_is_refused),
    };
    return cmocka_run_group_tests_name("stand-in cuDNN", tests, NULL, NULL);
}
