/* The process's own settings of oneDNN and OpenMP do not change what a convolution gives. */
#include <omp.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/integer.h"
#include "device/cpu/cpu.h"
#include "device/cpu/onednn.h"
#include "ops/conv/cpu.h"
#include "support/check.h"
#include "support/conv_case.h"
#include "support/devices.h"
#include "support/random.h"

#define THREADS 6

static ts_dnnl_layout layout_of(dnnl_dim_t outer, dnnl_dim_t side)
{
    ts_dnnl_layout layout;
    assert_ok(ts_dnnl_layout_create(4, (dnnl_dims_t){ outer, 32, side, side }, dnnl_format_tag_any,
                                    &layout));
    return layout;
}

/* As ONEDNN_DEFAULT_FPMATH_MODE sets it. Only some processors would show it in the results. */
static void float32_is_not_rounded_to_bfloat16(void **state)
{
    (void)state;
    ts_dnnl_conv conv = { .source = layout_of(1, 8),
                          .weights = layout_of(32, 1),
                          .destination = layout_of(1, 8),
                          .strides = { 1, 1 } };
    dnnl_primitive_desc_t choice;
    assert_int_equal(dnnl_set_default_fpmath_mode(dnnl_fpmath_mode_bf16), dnnl_success);
    ts_status status =
        ts_dnnl_conv_choose(((ts_cpu_device *)test_device())->engine, &conv, &choice);
    dnnl_set_default_fpmath_mode(dnnl_fpmath_mode_strict);

    const_dnnl_primitive_attr_t attributes;
    dnnl_fpmath_mode_t mode;
    assert_ok(status);
    assert_int_equal(dnnl_primitive_desc_get_attr(choice, &attributes), dnnl_success);
    assert_int_equal(dnnl_primitive_attr_get_fpmath_mode(attributes, &mode), dnnl_success);
    assert_int_equal(mode, dnnl_fpmath_mode_strict);
    dnnl_primitive_desc_destroy(choice);
    ts_dnnl_layout_destroy(conv.source);
    ts_dnnl_layout_destroy(conv.weights);
    ts_dnnl_layout_destroy(conv.destination);
}

static ts_context *context;
static void (*surroundings)(conv_case *c);

static void check_a_convolution(void)
{
    conv_case c = conv_case_create(conv_random_for(conv_random_input()), NULL);
    surroundings(&c);
    conv_case_destroy(&c);
}

static void check_convolutions(void (*check)(conv_case *c))
{
    ts_conv_direct_take_small_tiles(false);
    context = test_context_with((ts_context_options){ .threads = THREADS }, 1);
    surroundings = check;
    test_for_seeds(40, check_a_convolution);
    ts_context_destroy(context);
}

static void check_plainly(conv_case *c)
{
    conv_case_check(c, context);
}

static void teams_that_openmp_may_shrink_are_right(void **state)
{
    (void)state;
    omp_set_dynamic(1);
    check_convolutions(check_plainly);
    assert_true(omp_get_dynamic());
    omp_set_dynamic(0);
}

/* oneDNN has one thread there. Plans and kernels that are made on either side serve the other. */
static void check_inside_a_region(conv_case *c)
{
    ts_status forward = TS_OK, backward = TS_OK;
    if (test_one_in(2))
        conv_case_check(c, context);
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 0) {
        forward = conv_case_forward(c, context);
        backward = conv_case_backward(c, context);
    }
    assert_ok(forward);
    assert_ok(backward);
    conv_case_expect_forward(c);
    conv_case_expect_backward(c);
    conv_case_check(c, context);
}

static void a_call_from_a_parallel_region_is_right(void **state)
{
    (void)state;
    check_convolutions(check_inside_a_region);
}

static void a_call_with_no_active_levels_is_right(void **state)
{
    (void)state;
    int levels = omp_get_max_active_levels();
    omp_set_max_active_levels(0);
    check_convolutions(check_plainly);
    assert_int_equal(omp_get_max_active_levels(), 0);
    omp_set_max_active_levels(levels);
}

/* OpenMP reads the limit only as a program starts. */
static void a_limit_on_threads_is_right(void **state)
{
    (void)state;
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setenv("OMP_THREAD_LIMIT", "2", 1);
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        execl("/proc/self/exe", "test_onednn", "limited", (char *)NULL);
        _exit(EXIT_FAILURE);
    }
    int outcome;
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_int_equal(outcome, 0);
}

int main(int argc, char **argv)
{
    (void)argv;
    setenv("TS_TEST_DEVICE", "cpu", 1);
    if (argc > 1) {
        check_convolutions(check_plainly);
        return EXIT_SUCCESS;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(float32_is_not_rounded_to_bfloat16),
        seeded_test(teams_that_openmp_may_shrink_are_right),
        seeded_test(a_call_from_a_parallel_region_is_right),
        seeded_test(a_call_with_no_active_levels_is_right),
        cmocka_unit_test(a_limit_on_threads_is_right),
    };
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
