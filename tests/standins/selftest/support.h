/* What the stand-ins' own tests share. Each test starts with device 0's context current. */
#ifndef STANDIN_SELFTEST_SUPPORT_H
#define STANDIN_SELFTEST_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <cuda.h>

#include "standins/control.h"
#include "standins/selftest/kernels.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define VALUES 1024
#define BYTES (VALUES * sizeof(int32_t))

#define OK(call) assert_int_equal(call, 0)
/* The call fails, and makes one violation that has these words in it. */
#define REFUSED(call, words)           \
    do {                               \
        assert_int_not_equal(call, 0); \
        expect_violation(words);       \
    } while (0)
#define TEST(name) cmocka_unit_test_setup_teardown(name, rig_open, rig_close)

extern const standin_control standin_controls;

/* Buffers are of BYTES. */
typedef struct test_rig {
    CUcontext context, other_context;
    CUstream first, second;
    CUevent event;
    CUmodule module;
    CUdeviceptr a, b;
    int32_t *in, *out; /* pinned */
} test_rig;

extern test_rig rig;

int rig_open(void **state);
/* Fails the test if it leaves a violation. */
int rig_close(void **state);

void expect_violation(const char *words);
standin_counters counters(void);

/* Borrowed until the process ends. */
const void *machine_image(void);
const void *ptx_image(void);

CUfunction function_named(const char *name);
test_args args_for(CUdeviceptr from, CUdeviceptr to);
CUresult launch(const char *name, unsigned blocks, unsigned threads, CUstream stream,
                test_args args);
/* Queues b = a + 1. */
CUresult increment(CUstream stream);
/* Sets every value of rig.in, and of device memory, at once. */
void fill_in(int32_t value);
void fill_device(CUdeviceptr memory, int32_t value);
/* Polls until the stream is done, and returns its result. */
CUresult poll_stream(CUstream stream);

/* Something that must end a process badly. A forked child may not use CUDA, so the test program
 * starts again with the scenario's name as its argument. */
typedef struct scenario {
    const char *name;
    void (*run)(void);
} scenario;

#define SCENARIO(name) \
    {                  \
#name, name    \
    }

/* For main(): runs the scenario between rig_open() and rig_close(). */
int scenario_run(const scenario *scenarios, size_t count, const char *name);
/* Expects a process that runs it to fail and, unless they are NULL, to print these words. */
void expect_death(const char *name, const char *words);

#endif
