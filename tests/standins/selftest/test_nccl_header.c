/* tilespill declares what it uses of NCCL for itself. This holds that to nccl.h. */
#include <dlfcn.h>
#include <nccl.h>

#include "device/cuda/nccl.h"
#include "standins/selftest/support.h"

static void the_constants_are_the_header_s(void **state)
{
    (void)state;
    assert_int_equal(TS_NCCL_OLDEST, NCCL_VERSION(2, 20, 0));
    assert_int_equal(TS_NCCL_SUCCESS, ncclSuccess);
    assert_int_equal(TS_NCCL_UNHANDLED_CUDA_ERROR, ncclUnhandledCudaError);
    assert_int_equal(TS_NCCL_IN_PROGRESS, ncclInProgress);
    assert_int_equal(TS_NCCL_UINT8, ncclUint8);
    assert_int_equal(TS_NCCL_FLOAT32, ncclFloat32);
    assert_int_equal(TS_NCCL_FLOAT64, ncclFloat64);
    assert_int_equal(TS_NCCL_SUM, ncclSum);
    assert_int_equal(sizeof(ts_nccl_id), sizeof(ncclUniqueId));
}

static void the_configuration_is_the_start_of_the_default_one_but_for_blocking(void **state)
{
    (void)state;
    static const ts_nccl_config ours = TS_NCCL_NON_BLOCKING;
    ncclConfig_t theirs = NCCL_CONFIG_INITIALIZER;
    theirs.size = sizeof ours;
    theirs.version = TS_NCCL_OLDEST;
    theirs.blocking = 0;
    assert_true(sizeof ours <= sizeof theirs);
    assert_memory_equal(&ours, &theirs, offsetof(ts_nccl_config, unused));
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 26, 0)
    assert_int_equal(offsetof(ts_nccl_config, unused), offsetof(ncclConfig_t, trafficClass));
    assert_int_equal(ours.unused, theirs.trafficClass);
#endif
}

/* The two structures have been compared above. */
#define ts_nccl_id ncclUniqueId
#define ts_nccl_config ncclConfig_t

static void the_functions_have_the_header_s_types(void **state)
{
    (void)state;
#define CHECK(result, name, arguments) \
    assert_true(__builtin_types_compatible_p(__typeof__(name), result arguments));
    TS_NCCL_FUNCTIONS(CHECK)
}

static void the_real_library_has_the_functions(void **state)
{
    (void)state;
    void *library = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_LOCAL);
    if (!library) {
        print_message("skipped: %s\n", dlerror());
        skip();
        return;
    }
#define FIND(result, name, arguments) assert_non_null(dlsym(library, #name));
    TS_NCCL_FUNCTIONS(FIND)
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_constants_are_the_header_s),
        cmocka_unit_test(the_configuration_is_the_start_of_the_default_one_but_for_blocking),
        cmocka_unit_test(the_functions_have_the_header_s_types),
        cmocka_unit_test(the_real_library_has_the_functions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
