/* NVIDIA does not document the container: these layouts are what nvcc 13.0 writes. */
#include "standins/driver/fatbin.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

#include "standins/driver/device.h"

#define FATBIN_MAGIC 0xba55ed50U
#define KIND_MACHINE_CODE 2
#define FORMAT_SIZED 4
#define ATTRIBUTE_MOST_THREADS 5

/* Without launch bounds, a compiler may give each thread 255 of a block's 65,536 registers. */
#define UNBOUNDED_THREADS 256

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

/* Of a kernel's section ".nv.info.NAME". */
typedef struct attribute {
    uint8_t format, name;
    uint16_t value; /* for a sized one, the bytes that follow */
} attribute;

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

static Elf64_Shdr section_at(standin_cubin cubin, const Elf64_Ehdr *elf, size_t index)
{
    Elf64_Shdr section;
    memcpy(&section, cubin.data + elf->e_shoff + index * elf->e_shentsize, sizeof section);
    return section;
}

static unsigned bound_in(const char *next, const char *end)
{
    for (attribute found; next < end; next += found.format == FORMAT_SIZED ? found.value : 0) {
        memcpy(&found, next, sizeof found);
        next += sizeof found;
        if (found.format == FORMAT_SIZED && found.name == ATTRIBUTE_MOST_THREADS) {
            uint32_t sizes[3];
            memcpy(sizes, next, sizeof sizes);
            return sizes[0] * sizes[1] * sizes[2];
        }
    }
    return UNBOUNDED_THREADS;
}

unsigned standin_cubin_most_threads(standin_cubin cubin, const char *name)
{
    char wanted[256];
    snprintf(wanted, sizeof wanted, ".nv.info.%s", name);
    Elf64_Ehdr elf;
    memcpy(&elf, cubin.data, sizeof elf);
    const char *names = cubin.data + section_at(cubin, &elf, elf.e_shstrndx).sh_offset;
    for (size_t i = 0; i < elf.e_shnum; i++) {
        Elf64_Shdr section = section_at(cubin, &elf, i);
        const char *contents = cubin.data + section.sh_offset;
        if (strcmp(names + section.sh_name, wanted) == 0)
            return bound_in(contents, contents + section.sh_size);
    }
    return 0;
}
