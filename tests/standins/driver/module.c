/* Modules and launches. The image is only checked: what runs is the host build of its source. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "standins/driver/device.h"
#include "standins/driver/fatbin.h"
#include "standins/driver/memory.h"
#include "standins/driver/object.h"
#include "standins/driver/stream.h"
#include "standins/kernel/grid.h"

struct CUmod_st {
    CUcontext context;
    standin_cubin cubin;
    CUfunction functions;
};

struct CUfunc_st {
    CUfunction next;
    CUmodule module;
    const standin_kernel *kernel;
    unsigned most_threads;
};

typedef struct launch {
    standin_work work;
    const standin_kernel *kernel;
    uint3 grid, block;
    char argument[];
} launch;

static standin_kernel *kernels;

/* Constructors call this, and the dynamic loader runs those one at a time. */
void standin_kernel_register(standin_kernel *kernel)
{
    kernel->next = kernels;
    kernels = kernel;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    STANDIN_LOCK();
    CUcontext context;
    standin_cubin cubin;
    STANDIN_TRY(standin_context_healthy(&context));
    STANDIN_TRY(standin_fatbin_select(image, &cubin));
    standin_queue_may_wait(context);
    STANDIN_MAY_LACK_MEMORY(CUDA_ERROR_OUT_OF_MEMORY);
    *module = standin_object_create(STANDIN_MODULE, sizeof **module);
    (*module)->context = context;
    (*module)->cubin = cubin;
    context->objects++;
    return CUDA_SUCCESS;
}

static CUresult check_own(CUmodule module)
{
    STANDIN_TRY(standin_object_check(STANDIN_MODULE, module));
    return standin_context_expect(module->context, "module");
}

CUresult cuModuleUnload(CUmodule hmod)
{
    STANDIN_LOCK();
    STANDIN_TRY(check_own(hmod));
    CUcontext context = hmod->context;
    standin_queue_forget(standin_span_at((uintptr_t)hmod, 1), "module");
    for (CUfunction function; (function = hmod->functions);) {
        hmod->functions = function->next;
        standin_object_destroy(STANDIN_FUNCTION, function);
    }
    standin_object_destroy(STANDIN_MODULE, hmod);
    context->objects--;
    return context->fault;
}

static CUresult add_function(CUmodule module, const char *name, CUfunction *out)
{
    /* No violation: a caller may look through several modules. */
    unsigned most_threads = standin_cubin_most_threads(module->cubin, name);
    if (most_threads == 0)
        return CUDA_ERROR_NOT_FOUND;
    const standin_kernel *kernel = kernels;
    while (kernel && strcmp(kernel->name, name) != 0)
        kernel = kernel->next;
    if (!kernel)
        return STANDIN_REFUSE(CUDA_ERROR_NOT_FOUND,
                              "%s has no host build: is it declared on one line?", name);
    standin_queue_may_wait(module->context);
    STANDIN_MAY_LACK_MEMORY(CUDA_ERROR_OUT_OF_MEMORY);
    *out = standin_object_create(STANDIN_FUNCTION, sizeof **out);
    **out = (struct CUfunc_st){ module->functions, module, kernel, most_threads };
    module->functions = *out;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    STANDIN_LOCK();
    STANDIN_TRY(check_own(hmod));
    STANDIN_TRY(standin_context_fault(hmod->context));
    for (CUfunction function = hmod->functions; function; function = function->next) {
        if (strcmp(function->kernel->name, name) == 0) {
            *hfunc = function;
            return CUDA_SUCCESS;
        }
    }
    return add_function(hmod, name, hfunc);
}

static bool fits(uint3 size, unsigned x, unsigned y, unsigned z)
{
    return size.x >= 1 && size.x <= x && size.y >= 1 && size.y <= y && size.z >= 1 && size.z <= z;
}

static CUresult check_limits(CUfunction function, uint3 grid, uint3 block, unsigned shared_bytes)
{
    const char *name = function->kernel->name;
    if (!fits(grid, INT32_MAX, STANDIN_MAX_GRID_YZ, STANDIN_MAX_GRID_YZ))
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "%s cannot have a grid of %ux%ux%u", name,
                              grid.x, grid.y, grid.z);
    if (!fits(block, STANDIN_MAX_BLOCK_THREADS, STANDIN_MAX_BLOCK_THREADS, STANDIN_MAX_BLOCK_Z) ||
        block.x * block.y * block.z > STANDIN_MAX_BLOCK_THREADS)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "%s cannot have a block of %ux%ux%u", name,
                              block.x, block.y, block.z);
    if (block.x * block.y * block.z > function->most_threads)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE,
                              "the launch bounds of %s allow it %u threads, not %u", name,
                              function->most_threads, block.x * block.y * block.z);
    if (shared_bytes != 0)
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE,
                              "%s asks for dynamic shared memory, which is not modelled", name);
    return CUDA_SUCCESS;
}

/* Makes the argument's pointers point at the bytes that they stand for. */
static CUresult resolve_pointers(CUcontext context, launch *self)
{
    const standin_kernel *kernel = self->kernel;
    for (size_t offset = 0; offset + sizeof(void *) <= kernel->argument_bytes;
         offset += sizeof(void *)) {
        void *pointer;
        memcpy(&pointer, self->argument + offset, sizeof pointer);
        if (!pointer || !kernel->is_pointer(offset))
            continue;
        char what[160];
        snprintf(what, sizeof what, "the pointer at byte %zu of %s's argument", offset,
                 kernel->name);
        standin_work_uses(&self->work, (uintptr_t)pointer, 1);
        STANDIN_TRY(standin_memory_resolve_near(context, what, (uintptr_t)pointer, &pointer));
        memcpy(self->argument + offset, &pointer, sizeof pointer);
    }
    return CUDA_SUCCESS;
}

static void run_launch(standin_work *work)
{
    const launch *self = (const launch *)work;
    standin_grid_run(self->kernel, self->grid, self->block, self->argument);
}

static CUresult submit(CUstream stream, CUfunction function, uint3 grid, uint3 block,
                       const void *argument)
{
    launch *self = standin_calloc(sizeof *self + function->kernel->argument_bytes);
    self->work.run = run_launch;
    self->work.owner = function->module;
    self->kernel = function->kernel;
    self->grid = grid;
    self->block = block;
    memcpy(self->argument, argument, function->kernel->argument_bytes);
    if (resolve_pointers(stream->context, self) != CUDA_SUCCESS) {
        free(self);
        return standin_queue_fault(stream->context);
    }
    STANDIN_TRY(standin_queue_submit(stream, STANDIN_LAUNCH, &self->work));
    standin.counters.kernel_launches++;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY,
                        unsigned int gridDimZ, unsigned int blockDimX, unsigned int blockDimY,
                        unsigned int blockDimZ, unsigned int sharedMemBytes, CUstream hStream,
                        void **kernelParams, void **extra)
{
    STANDIN_LOCK();
    CUstream stream;
    uint3 grid = { gridDimX, gridDimY, gridDimZ }, block = { blockDimX, blockDimY, blockDimZ };
    STANDIN_TRY(standin_stream_resolve(hStream, &stream));
    STANDIN_TRY(standin_object_check(STANDIN_FUNCTION, f));
    STANDIN_TRY(check_own(f->module));
    STANDIN_TRY(check_limits(f, grid, block, sharedMemBytes));
    if (extra || !kernelParams || !kernelParams[0])
        return STANDIN_REFUSE(CUDA_ERROR_INVALID_VALUE, "%s takes one struct, in kernelParams",
                              f->kernel->name);
    return submit(stream, f, grid, block, kernelParams[0]);
}
