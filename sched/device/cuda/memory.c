#include "device/cuda/memory.h"

#include "core/integer.h"
#include "core/text.h"
#include "device/cuda/peers.h"
#include "device/cuda/stream.h"

static CUdeviceptr address_of(const void *pointer)
{
    return (CUdeviceptr)(uintptr_t)pointer;
}

ts_status ts_gpu_memory(ts_device *device, int64_t *free_bytes, int64_t *total_bytes)
{
    size_t available = 0;
    size_t total = 0;
    ts_status status = TS_DRIVER_CALL(ts_gpu_of(device), cuMemGetInfo, &available, &total);
    *free_bytes = (int64_t)available;
    *total_bytes = (int64_t)total;
    return status;
}

ts_status ts_gpu_allocate(ts_device *device, int64_t bytes, void **out)
{
    *out = NULL;
    CUdeviceptr address = 0;
    /* The driver refuses zero bytes. What it gives is aligned to 256, as slots need. */
    ts_status status =
        TS_DRIVER_CALL(ts_gpu_of(device), cuMemAlloc, &address, (size_t)ts_max(bytes, 1));
    if (status != TS_OK)
        return ts_fail(status, "%s, for %s", ts_error_message(), ts_bytes_label(bytes).text);
    *out = (void *)(uintptr_t)address;
    return TS_OK;
}

void ts_gpu_release(ts_device *device, void *memory, int64_t bytes)
{
    (void)bytes;
    ts_gpu *gpu = ts_gpu_of(device);
    if (memory && ts_gpu_settle(gpu))
        gpu->driver->cuMemFree(address_of(memory));
}

static bool pointer_has(ts_gpu *gpu, const void *address, CUpointer_attribute attribute, int wanted)
{
    int value = -1;
    return gpu->driver->cuPointerGetAttribute(&value, attribute, address_of(address)) ==
               CUDA_SUCCESS &&
           value == wanted;
}

bool ts_gpu_holds(ts_device *device, const void *address)
{
    ts_gpu *gpu = ts_gpu_of(device);
    return pointer_has(gpu, address, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_MEMORYTYPE_DEVICE) &&
           pointer_has(gpu, address, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, device->ordinal);
}

bool ts_gpu_pin(ts_device *device, void *memory, int64_t bytes)
{
    return bytes > 0 && ts_gpu_of(device)->driver->cuMemHostRegister(
                            memory, (size_t)bytes, CU_MEMHOSTREGISTER_PORTABLE) == CUDA_SUCCESS;
}

void ts_gpu_unpin(ts_device *device, void *memory)
{
    ts_gpu *gpu = ts_gpu_of(device);
    if (ts_gpu_settle(gpu))
        gpu->driver->cuMemHostUnregister(memory);
}

static ts_status transfer_run(ts_stream *stream, bool to_device, void *host, CUdeviceptr address,
                              int64_t bytes)
{
    ts_gpu *gpu = ts_gpu_of(stream->device);
    CUstream handle = ts_gpu_stream_handle(stream);
    TS_TRY(ts_gpu_make_room(gpu));
    if (to_device)
        return TS_DRIVER_CALL(gpu, cuMemcpyHtoDAsync, address, host, (size_t)bytes, handle);
    return TS_DRIVER_CALL(gpu, cuMemcpyDtoHAsync, host, address, (size_t)bytes, handle);
}

static ts_status transfer_pitched(ts_stream *stream, const ts_transfer *transfer)
{
    ts_gpu *gpu = ts_gpu_of(stream->device);
    TS_TRY(ts_gpu_make_room(gpu));
    CUDA_MEMCPY2D copy = { .WidthInBytes = (size_t)transfer->bytes,
                           .Height = (size_t)transfer->rows };
    if (transfer->to_device) {
        copy.srcMemoryType = CU_MEMORYTYPE_HOST;
        copy.srcHost = transfer->host;
        copy.srcPitch = (size_t)transfer->host_pitch_bytes;
        copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
        copy.dstDevice = address_of(transfer->device);
        copy.dstPitch = (size_t)transfer->device_pitch_bytes;
    } else {
        copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
        copy.srcDevice = address_of(transfer->device);
        copy.srcPitch = (size_t)transfer->device_pitch_bytes;
        copy.dstMemoryType = CU_MEMORYTYPE_HOST;
        copy.dstHost = transfer->host;
        copy.dstPitch = (size_t)transfer->host_pitch_bytes;
    }
    return TS_DRIVER_CALL(gpu, cuMemcpy2DAsync, &copy, ts_gpu_stream_handle(stream));
}

ts_status ts_gpu_transfer(ts_stream *stream, const ts_transfer *transfer)
{
    ts_gpu *gpu = ts_gpu_of(stream->device);
    CUdeviceptr address = address_of(transfer->device);
    int64_t bytes = transfer->bytes;
    int64_t rows = ts_max(transfer->rows, 1);
    int64_t host_pitch = transfer->host_pitch_bytes;
    int64_t device_pitch = transfer->device_pitch_bytes;
    if (bytes == 0)
        return TS_OK;
    /* A copy of memory that is not pinned may wait for its stream. */
    if (gpu->since_meeting > 0 &&
        !pointer_has(gpu, transfer->host, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_MEMORYTYPE_HOST))
        TS_TRY(ts_gpu_await_peers(gpu));
    if (rows == 1 || (host_pitch == bytes && device_pitch == bytes))
        return transfer_run(stream, transfer->to_device, transfer->host, address, rows * bytes);
    if (ts_min(host_pitch, device_pitch) >= bytes &&
        ts_max(host_pitch, device_pitch) <= gpu->max_pitch_bytes)
        return transfer_pitched(stream, transfer);
    for (int64_t row = 0; row < rows; row++)
        TS_TRY(transfer_run(stream, transfer->to_device, (char *)transfer->host + row * host_pitch,
                            address + (CUdeviceptr)(row * device_pitch), bytes));
    return TS_OK;
}
