/* Running a kernel's host build: what the driver calls, and what the kernel calls back. */
#ifndef STANDIN_KERNEL_GRID_H
#define STANDIN_KERNEL_GRID_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <vector_types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define STANDIN_WARP_LANES 32

typedef struct standin_kernel {
    struct standin_kernel *next;
    const char *name;
    void (*run)(const void *argument);
    size_t argument_bytes;
    bool (*is_pointer)(size_t offset); /* whether the argument has a pointer member there */
    char *shared_begin, *shared_end;   /* the __shared__ variables of its whole library */
} standin_kernel;

void standin_kernel_register(standin_kernel *kernel);

/* One grid runs at a time, under the driver's lock. A kernel that breaks a rule aborts. */
void standin_grid_run(const standin_kernel *kernel, uint3 grid, uint3 block, const void *argument);

/* The thread that is running. */
typedef struct standin_place {
    uint3 thread, block, block_size, grid_size;
    int lane;
} standin_place;

extern standin_place standin_here;

/* `line` tells one barrier from another. */
void standin_block_barrier(int line);

typedef struct standin_exchange {
    uint64_t value;  /* the source lane's; poison if that lane took no part */
    uint32_t ballot; /* the lanes whose value was not zero */
} standin_exchange;

/* Waits for every lane in the mask that has not returned. All warp functions are built on this. */
standin_exchange standin_warp_exchange(uint32_t mask, uint64_t value, int source_lane);

#ifdef __cplusplus
}
#endif

#endif
