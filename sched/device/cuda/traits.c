#include "device/cuda/traits.h"

/* The shares of their peaks that convolutions and copies are taken to reach. */
#define ARITHMETIC_SHARE 0.6
#define BANDWIDTH_SHARE 0.8

/* Some GPUs report no clocks or no bus width, and an estimate is no reason to refuse them. */
static double attribute_or(ts_gpu *gpu, CUdevice_attribute attribute, int fallback)
{
    int value = 0;
    CUresult result = gpu->driver->cuDeviceGetAttribute(&value, attribute, gpu->handle);
    return result == CUDA_SUCCESS && value > 0 ? value : fallback;
}

static double flops_per_s(ts_gpu *gpu, int major, int minor)
{
    double clock_hz = 1e3 * attribute_or(gpu, CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1500000);
    double lanes = major == 7 || ((major == 6 || major == 8) && minor == 0) ? 64 : 128;
    double tensor_cores = gpu->base.options.allow_tf32 && major >= 8 ? 4 : 1;
    return ARITHMETIC_SHARE * 2 * lanes * gpu->multiprocessors * clock_hz * tensor_cores;
}

static double memory_bytes_per_s(ts_gpu *gpu)
{
    double clock_hz = 1e3 * attribute_or(gpu, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 4000000);
    double bus_bits = attribute_or(gpu, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 256);
    return BANDWIDTH_SHARE * 2 * clock_hz * bus_bits / 8;
}

/* The driver does not report the link, so this takes 16 lanes of the PCIe of the GPU's time. */
static double link_bytes_per_s(int major)
{
    if (major >= 9)
        return 48e9;
    return major == 8 ? 24e9 : 12e9;
}

ts_status ts_gpu_describe(ts_gpu *gpu)
{
    ts_device *device = &gpu->base;
    int major = 0;
    int minor = 0;
    TS_TRY(TS_DRIVER_CALL(gpu, cuDeviceGetName, device->model, (int)sizeof device->model - 1,
                          gpu->handle));
    TS_TRY(TS_DRIVER_CALL(gpu, cuDeviceGetAttribute, &gpu->multiprocessors,
                          CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu->handle));
    TS_TRY(TS_DRIVER_CALL(gpu, cuDeviceGetAttribute, &gpu->max_pitch_bytes,
                          CU_DEVICE_ATTRIBUTE_MAX_PITCH, gpu->handle));
    TS_TRY(TS_DRIVER_CALL(gpu, cuDeviceGetAttribute, &major,
                          CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, gpu->handle));
    TS_TRY(TS_DRIVER_CALL(gpu, cuDeviceGetAttribute, &minor,
                          CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, gpu->handle));

    device->traits = (ts_device_traits){
        .overlaps = true,
        .half_tiles = true,
        .alignment = TS_GPU_ALIGNMENT,
        .max_tile_elements = TS_GPU_MAX_ELEMENTS,
        .flops_per_s = flops_per_s(gpu, major, minor),
        .memory_bytes_per_s = memory_bytes_per_s(gpu),
        .link_bytes_per_s = link_bytes_per_s(major),
        .launch_s = 10e-6,
    };
    return TS_OK;
}
