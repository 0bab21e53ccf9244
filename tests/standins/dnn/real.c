#include "standins/dnn/real.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>

#include "standins/driver/state.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#define SONAME "libcudnn.so.9"
#ifndef STANDIN_CUDNN_FOLDER
#define STANDIN_CUDNN_FOLDER ""
#endif

static const char h100[] =
    "{\"deviceName\":\"H100\",\"deviceVer\":900,\"driverVer\":13000,\"cudaDeviceId\":0,"
    "\"pciDeviceId\":0,\"isTccDriver\":0,\"multiProcessorCount\":132,\"warpSize\":32,"
    "\"maxSharedMemoryPerBlock\":49152,\"maxSharedMemoryPerBlockOptin\":232448,"
    "\"reservedSharedMemoryPerBlock\":1024,\"maxRegistersPerSM\":65536,\"regsPerBlock\":65536,"
    "\"maxCtasPerSM\":32,\"maxThreadsPerBlock\":1024,\"maxThreadsPerSM\":2048,"
    "\"totalGlobalMem\":85000000000,\"l2CacheSize\":52428800,\"smClockRateKHz\":1980000,"
    "\"memClockRateKHz\":2619000,\"maxBlockSize\":[1024,1024,64],"
    "\"maxGridSize\":[2147483647,65535,65535],\"supportCoopLaunch\":1}";

static standin_real_dnn real;
static cudnnBackendDescriptor_t profile;

static void *symbol(void *library, const char *name)
{
    void *address = dlsym(library, name);
    if (!address)
        standin_fatal("the real cuDNN has no %s", name);
    return address;
}

#ifdef __SANITIZE_ADDRESS__
/* With no GPU, cuDNN 9.19 leaks a cuBLASLt handle for some of the engines that it ranks. Callers'
 * own leaks still show, in the count of descriptors. */
static __typeof__(cudnnBackendGetAttribute) *leaky_get_attribute;

static cudnnStatus_t get_attribute(cudnnBackendDescriptor_t descriptor,
                                   cudnnBackendAttributeName_t name,
                                   cudnnBackendAttributeType_t type, int64_t room, int64_t *count,
                                   void *values)
{
    __lsan_disable();
    cudnnStatus_t status = leaky_get_attribute(descriptor, name, type, room, count, values);
    __lsan_enable();
    return status;
}
#endif

/* cuDNN loads and unloads NVRTC for each fallback ranking, which is most of what one costs. */
static void hold_nvrtc(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, STANDIN_CUDNN_FOLDER "libnvrtc.so.%d", CUDA_VERSION / 1000);
    dlopen(path, RTLD_LAZY);
}

static void load(void)
{
    /* Two copies in one process would mix up their parts, so PyTorch's comes first. */
    void *library = dlopen(SONAME, RTLD_NOW | RTLD_NOLOAD);
    if (!library)
        library = dlopen(STANDIN_CUDNN_FOLDER SONAME, RTLD_NOW);
    if (!library)
        standin_fatal("cannot load the real cuDNN: %s", dlerror());
    hold_nvrtc();
#define LOAD(name) real.name = symbol(library, #name);
    STANDIN_REAL_FUNCTIONS(LOAD)
#undef LOAD
#ifdef __SANITIZE_ADDRESS__
    leaky_get_attribute = real.cudnnBackendGetAttribute;
    real.cudnnBackendGetAttribute = get_attribute;
#endif
}

const standin_real_dnn *standin_real(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return &real;
}

static void make_profile(void)
{
    const standin_real_dnn *dnn = standin_real();
    if (dnn->cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &profile) ||
        dnn->cudnnBackendSetAttribute(profile, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                      CUDNN_TYPE_CHAR, sizeof h100 - 1, h100) ||
        dnn->cudnnBackendFinalize(profile))
        standin_fatal("cuDNN %zu refuses the H100 profile", dnn->cudnnGetVersion());
}

cudnnBackendDescriptor_t standin_profile(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_profile);
    return profile;
}

size_t cudnnGetVersion(void)
{
    return standin_real()->cudnnGetVersion();
}

const char *cudnnGetErrorString(cudnnStatus_t status)
{
    return standin_real()->cudnnGetErrorString(status);
}

void cudnnGetLastErrorString(char *message, size_t max_size)
{
    standin_real()->cudnnGetLastErrorString(message, max_size);
}
