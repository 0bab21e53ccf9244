/* An allocation is one mapping of two equal halves, each [guard][pages][guard]. Callers get an
 * address in the first half, where nothing may be touched. The bytes are at the same place in the
 * second half, as near to the end of its pages as alignment allows. */
#include "standins/driver/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "standins/driver/pinned.h"
#include "standins/driver/queue.h"

#define ALIGNMENT 256
#define GUARD_BYTES ((size_t)1 << 20)
/* So many freed allocations keep their addresses, so that a stale pointer is known as one. */
#define QUARANTINE 64

typedef struct allocation {
    struct allocation *next;
    CUcontext context;
    char *mapping, *address;
    size_t bytes, page_bytes, half_bytes;
    bool freed;
} allocation;

static allocation *allocations; /* newest first */

static size_t round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

static char *pages_of(const allocation *block)
{
    return block->mapping + block->half_bytes + GUARD_BYTES;
}

static bool holds(const allocation *block, uintptr_t address, size_t bytes)
{
    uintptr_t offset = address - (uintptr_t)block->address;
    return offset <= block->bytes && bytes <= block->bytes - offset;
}

static allocation *find_near(uintptr_t address)
{
    allocation *block = allocations;
    while (block && address - (uintptr_t)block->mapping >= block->half_bytes)
        block = block->next;
    return block;
}

CUcontext standin_memory_owner(uintptr_t address)
{
    const allocation *block = find_near(address);
    return block && !block->freed && holds(block, address, 1) ? block->context : NULL;
}

static CUresult find_usable(CUcontext context, const char *what, uintptr_t address,
                            allocation **out)
{
    allocation *block = find_near(address);
    if (!block)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "%s (%#" PRIxPTR ") is not device memory",
                              what, address);
    if (block->freed)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "%s has been freed", what);
    if (block->context != context)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "%s is on device %d, not device %d", what,
                              block->context->ordinal, context->ordinal);
    *out = block;
    return CUDA_SUCCESS;
}

CUresult standin_memory_resolve(CUcontext context, const char *what, uintptr_t address,
                                size_t bytes, void **out)
{
    allocation *block;
    STANDIN_TRY(find_usable(context, what, address, &block));
    if (!holds(block, address, bytes))
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE,
                              "%s, %zu bytes at offset %td, leaves its allocation of %zu bytes",
                              what, bytes, (char *)address - block->address, block->bytes);
    *out = (char *)address + block->half_bytes;
    return CUDA_SUCCESS;
}

CUresult standin_memory_resolve_near(CUcontext context, const char *what, uintptr_t address,
                                     void **out)
{
    allocation *block;
    STANDIN_TRY(find_usable(context, what, address, &block));
    *out = (char *)address + block->half_bytes;
    return CUDA_SUCCESS;
}

static int64_t free_bytes(CUcontext context)
{
    int64_t used = context->foreign_bytes + standin.counters.device_bytes[context->ordinal];
    return used < standin.total_bytes ? standin.total_bytes - used : 0;
}

static void account(CUcontext context, int sign, size_t bytes)
{
    int64_t *now = &standin.counters.device_bytes[context->ordinal];
    int64_t *peak = &standin.counters.peak_device_bytes[context->ordinal];
    *now += sign * (int64_t)bytes;
    if (*now > *peak)
        *peak = *now;
    standin.counters.allocations += sign;
    context->objects += sign;
}

static allocation *map_allocation(size_t bytes)
{
    allocation *block = standin_calloc(sizeof *block);
    block->bytes = bytes;
    block->page_bytes = round_up(bytes, (size_t)sysconf(_SC_PAGESIZE));
    block->half_bytes = block->page_bytes + 2 * GUARD_BYTES;
    block->mapping =
        mmap(NULL, 2 * block->half_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block->mapping == MAP_FAILED ||
        mprotect(pages_of(block), block->page_bytes, PROT_READ | PROT_WRITE) != 0)
        standin_fatal("the host has no room for %zu bytes of device memory", bytes);
    block->address = block->mapping + GUARD_BYTES + block->page_bytes - round_up(bytes, ALIGNMENT);
    memset(pages_of(block), STANDIN_POISON, block->page_bytes);
    return block;
}

static bool is_poison(const char *begin, const char *end)
{
    while (begin < end && (unsigned char)*begin == STANDIN_POISON)
        begin++;
    return begin == end;
}

/* The guards cannot see the parts of the first and last pages that are outside the allocation. */
static void check_margins(const allocation *block)
{
    const char *pages = pages_of(block), *data = block->address + block->half_bytes;
    if (!is_poison(pages, data) || !is_poison(data + block->bytes, pages + block->page_bytes))
        standin_violation("a kernel wrote outside an allocation of %zu bytes", block->bytes);
}

static void quarantine(allocation *freed)
{
    freed->freed = true;
    madvise(pages_of(freed), freed->page_bytes, MADV_DONTNEED);
    mprotect(pages_of(freed), freed->page_bytes, PROT_NONE);

    int kept = 0;
    for (allocation **link = &allocations; *link;) {
        allocation *block = *link;
        if (block->freed && block != freed && ++kept >= QUARANTINE) {
            *link = block->next;
            munmap(block->mapping, 2 * block->half_bytes);
            free(block);
        } else {
            link = &block->next;
        }
    }
}

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    STANDIN_LOCK();
    CUcontext context;
    STANDIN_TRY(standin_context_healthy(&context));
    *free = (size_t)free_bytes(context);
    *total = (size_t)standin.total_bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    STANDIN_LOCK();
    CUcontext context;
    STANDIN_TRY(standin_context_healthy(&context));
    if (bytesize == 0)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "zero bytes cannot be allocated");
    standin_queue_may_wait(context);
    standin_failure failure;
    if (standin_injected(context->ordinal, STANDIN_ALLOCATION, &failure)) {
        if (failure == STANDIN_OUT_OF_MEMORY)
            return CUDA_ERROR_OUT_OF_MEMORY;
        return standin_queue_fault(context);
    }
    /* The last free byte is never to be had. */
    if (bytesize >= (size_t)free_bytes(context))
        return CUDA_ERROR_OUT_OF_MEMORY;

    allocation *block = map_allocation(bytesize);
    block->context = context;
    block->next = allocations;
    allocations = block;
    account(context, 1, bytesize);
    *dptr = (uintptr_t)block->address;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    STANDIN_LOCK();
    CUcontext context;
    allocation *block;
    STANDIN_TRY(standin_context_current(&context));
    STANDIN_TRY(find_usable(context, "the pointer", dptr, &block));
    if (dptr != (uintptr_t)block->address)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "this is not the start of an allocation");
    standin_queue_forget(standin_span_at((uintptr_t)block->mapping, block->half_bytes), "memory");
    check_margins(block);
    account(context, -1, block->bytes);
    quarantine(block);
    return context->fault;
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    STANDIN_LOCK();
    STANDIN_TRY(standin_check_initialised());
    CUcontext device = standin_memory_owner(ptr);
    CUcontext owner = device ? device : standin_pinned_owner(ptr);
    /* This is how a caller learns that memory is pageable, so it is no violation. */
    if (!owner)
        return CUDA_ERROR_INVALID_VALUE;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)data = owner;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)data = device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)data = owner->ordinal;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)data = 0;
        return CUDA_SUCCESS;
    default:
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "attribute %d is not modelled", attribute);
    }
}
