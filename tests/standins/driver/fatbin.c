/* NVIDIA does not document the container: these layouts are what nvcc 13.0 writes. */
#include "standins/driver/fatbin.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

#include "standins/driver/device.h"

#define FATBIN_MAGIC 0xba55ed50U
#define KIND_MACHINE_CODE 2

typedef struct header {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t body_bytes;
} header;

typedef struct entry {
    uint16_t kind, version;
    uint32_t header_bytes;
    uint64_t body_bytes;
    uint32_t unused[3];
    uint32_t architecture;
} entry;

CUresult standin_fatbin_select(const void *image, standin_cubin *out)
{
    const header *fatbin = image;
    if (!image || (uintptr_t)image % _Alignof(header) != 0 || fatbin->magic != FATBIN_MAGIC)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_IMAGE, "the image is not an aligned fatbin");

    const char *next = (const char *)image + fatbin->header_bytes, *end = next + fatbin->body_bytes;
    while (next < end) {
        entry part;
        memcpy(&part, next, sizeof part);
        if (part.header_bytes < sizeof part ||
            part.header_bytes + part.body_bytes > (size_t)(end - next))
            return STANDIN_REFUSE(CUDA_ERROR_INVALID_IMAGE, "the fatbin is damaged");
        *out = (standin_cubin){ next + part.header_bytes, part.body_bytes };
        if (part.kind == KIND_MACHINE_CODE && part.architecture == STANDIN_ARCHITECTURE) {
            if (memcmp(out->data, ELFMAG, SELFMAG) != 0)
                return STANDIN_REFUSE(CUDA_ERROR_INVALID_IMAGE,
                                      "compressed machine code is not modelled");
            return CUDA_SUCCESS;
        }
        next = out->data + out->bytes;
    }
    /* PTX does not count: a driver that is older than the toolkit rejects it. */
    return STANDIN_REFUSE(CUDA_ERROR_NO_BINARY_FOR_GPU, "the fatbin has no machine code for sm_%d",
                          STANDIN_ARCHITECTURE);
}

bool standin_cubin_has_kernel(standin_cubin cubin, const char *name)
{
    char section[256];
    snprintf(section, sizeof section, ".text.%s", name);
    return memmem(cubin.data, cubin.bytes, section, strlen(section) + 1) != NULL;
}
