#include "standins/selftest/support.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define IMAGE_BYTES (1 << 20)
#define STARTED "the scenario starts"

test_rig rig;

static void read_image(const char *name, void *image)
{
    char program[PATH_MAX] = "", path[2 * PATH_MAX];
    assert_true(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(program, '/') - program), program, name);
    FILE *file = fopen(path, "rb");
    if (!file) {
        fail_msg("cannot open %s", path);
        return;
    }
    size_t bytes = fread(image, 1, IMAGE_BYTES, file);
    fclose(file);
    assert_in_range(bytes, 1, IMAGE_BYTES - 1);
}

const void *machine_image(void)
{
    static uint64_t image[IMAGE_BYTES / sizeof(uint64_t)];
    if (!image[0])
        read_image("machine.fatbin", image);
    return image;
}

const void *ptx_image(void)
{
    static uint64_t image[IMAGE_BYTES / sizeof(uint64_t)];
    if (!image[0])
        read_image("ptx.fatbin", image);
    return image;
}

int rig_open(void **state)
{
    (void)state;
    static int32_t pinned[2][VALUES];
    memset(pinned, 0, sizeof pinned);
    rig = (test_rig){ .in = pinned[0], .out = pinned[1] };
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&rig.context, 0));
    OK(cuDevicePrimaryCtxRetain(&rig.other_context, 1));
    OK(cuCtxPushCurrent(rig.context));
    OK(cuStreamCreate(&rig.first, CU_STREAM_NON_BLOCKING));
    OK(cuStreamCreate(&rig.second, CU_STREAM_NON_BLOCKING));
    OK(cuEventCreate(&rig.event, CU_EVENT_DISABLE_TIMING));
    OK(cuModuleLoadData(&rig.module, machine_image()));
    OK(cuMemAlloc(&rig.a, BYTES));
    OK(cuMemAlloc(&rig.b, BYTES));
    OK(cuMemHostRegister(pinned, sizeof pinned, 0));
    standin_controls.reset_counters();
    return 0;
}

int rig_close(void **state)
{
    (void)state;
    standin_controls.restore();
    OK(cuCtxSynchronize());
    OK(cuMemHostUnregister(rig.in));
    OK(cuMemFree(rig.a));
    OK(cuMemFree(rig.b));
    OK(cuModuleUnload(rig.module));
    OK(cuEventDestroy(rig.event));
    OK(cuStreamDestroy(rig.first));
    OK(cuStreamDestroy(rig.second));
    OK(cuCtxPopCurrent(NULL));
    OK(cuDevicePrimaryCtxRelease(0));
    OK(cuDevicePrimaryCtxRelease(1));
    return standin_controls.clear_violations() == 0 ? 0 : -1;
}

void expect_violation(const char *words)
{
    if (!strstr(standin_controls.first_violation(), words))
        fail_msg("expected \"%s\" in \"%s\"", words, standin_controls.first_violation());
    assert_int_equal(standin_controls.clear_violations(), 1);
}

standin_counters counters(void)
{
    standin_counters now;
    standin_controls.read_counters(&now);
    return now;
}

CUfunction function_named(const char *name)
{
    CUfunction function;
    OK(cuModuleGetFunction(&function, rig.module, name));
    return function;
}

test_args args_for(CUdeviceptr from, CUdeviceptr to)
{
    return (test_args){ .data = { (const int32_t *)from, (int32_t *)to } };
}

CUresult launch(const char *name, unsigned blocks, unsigned threads, CUstream stream,
                test_args args)
{
    return cuLaunchKernel(function_named(name), blocks, 1, 1, threads, 1, 1, 0, stream,
                          (void *[]){ &args }, NULL);
}

CUresult increment(CUstream stream)
{
    return launch("test_increment", VALUES / TEST_THREADS, TEST_THREADS, stream,
                  args_for(rig.a, rig.b));
}

void fill_in(int32_t value)
{
    for (int i = 0; i < VALUES; i++)
        rig.in[i] = value;
}

void fill_device(CUdeviceptr memory, int32_t value)
{
    fill_in(value);
    OK(cuMemcpyHtoD(memory, rig.in, BYTES));
}

CUresult poll_stream(CUstream stream)
{
    CUresult result = CUDA_ERROR_NOT_READY;
    for (int i = 0; i < 100 && result == CUDA_ERROR_NOT_READY; i++)
        result = cuStreamQuery(stream);
    return result;
}

int scenario_run(const scenario *scenarios, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(scenarios[i].name, name) == 0) {
            setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
            rig_open(NULL);
            fputs(STARTED "\n", stderr);
            scenarios[i].run();
            rig_close(NULL);
        }
    }
    return 0;
}

void expect_death(const char *name, const char *words)
{
    char command[200], output[4096];
    snprintf(command, sizeof command, "exec /proc/%d/exe %s 2>&1", getpid(), name);
    FILE *child = popen(command, "r");
    assert_non_null(child);
    output[fread(output, 1, sizeof output - 1, child)] = '\0';
    assert_int_not_equal(pclose(child), 0);
    if (!strstr(output, STARTED) || (words && !strstr(output, words)))
        fail_msg("%s printed:\n%s", name, output);
}
