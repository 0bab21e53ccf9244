#include "standins/driver/pinned.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "standins/driver/memory.h"
#include "standins/driver/queue.h"

typedef struct registration {
    struct registration *next;
    CUcontext context;
    standin_span span;
    bool portable;
} registration;

static registration *registrations;

/* The link to the first registration that overlaps the bytes, or the list's last link. */
static registration **find(uintptr_t address, size_t bytes)
{
    registration **link = &registrations;
    while (*link && !standin_spans_overlap((*link)->span, standin_span_at(address, bytes)))
        link = &(*link)->next;
    return link;
}

CUcontext standin_pinned_owner(uintptr_t address)
{
    const registration *range = *find(address, 1);
    return range ? range->context : NULL;
}

CUresult standin_pinned_check(CUcontext context, const void *memory, size_t bytes, bool *pinned)
{
    uintptr_t address = (uintptr_t)memory;
    const registration *range = *find(address, bytes);
    if (range && (address < range->span.begin || address + bytes > range->span.end))
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "the host range is only partly pinned");
    *pinned = range && (range->portable || range->context == context);
    return CUDA_SUCCESS;
}

static bool is_mapped(uintptr_t address, size_t bytes)
{
    size_t offset = address % (size_t)sysconf(_SC_PAGESIZE);
    return msync((void *)(address - offset), offset + bytes, MS_ASYNC) == 0;
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned int Flags)
{
    STANDIN_LOCK();
    CUcontext context;
    STANDIN_TRY(standin_context_healthy(&context));
    uintptr_t address = (uintptr_t)p;
    if (Flags & ~(unsigned)CU_MEMHOSTREGISTER_PORTABLE)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "flags %#x are not modelled", Flags);
    if (bytesize == 0 || standin_memory_owner(address) || !is_mapped(address, bytesize))
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %p are not host memory",
                              bytesize, p);
    if (*find(address, bytesize))
        return STANDIN_REFUSE(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
                              "part of the range is already registered");
    standin_queue_may_wait(context);
    if (standin.pinning_refused || standin_fails_with(STANDIN_OUT_OF_MEMORY))
        return CUDA_ERROR_OUT_OF_MEMORY;

    registration *range = standin_calloc(sizeof *range);
    *range = (registration){ .next = registrations,
                             .context = context,
                             .span = standin_span_at(address, bytesize),
                             .portable = Flags & CU_MEMHOSTREGISTER_PORTABLE };
    registrations = range;
    context->objects++;
    standin.counters.pinned_bytes += (int64_t)bytesize;
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *p)
{
    STANDIN_LOCK();
    CUcontext context;
    STANDIN_TRY(standin_context_current(&context));
    registration **link = find((uintptr_t)p, 1), *range = *link;
    if (!range || range->span.begin != (uintptr_t)p)
        return STANDIN_REFUSE(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED,
                              "%p is not the start of a registered range", p);
    if (!range->portable)
        STANDIN_TRY(standin_context_expect(range->context, "pinned memory"));
    size_t bytes = range->span.end - range->span.begin;
    if (!is_mapped(range->span.begin, bytes))
        standin_violation("the memory was unmapped while it was registered");
    standin_queue_forget(range->span, "pinned memory");

    *link = range->next;
    range->context->objects--;
    standin.counters.pinned_bytes -= (int64_t)bytes;
    free(range);
    return context->fault;
}
