/* Stacks that take turns on one host thread. A switch makes no system call. */
#ifndef STANDIN_KERNEL_FIBER_H
#define STANDIN_KERNEL_FIBER_H

#include <stddef.h>

/* A zeroed one stands for the host thread's own stack. */
typedef struct standin_fiber {
    struct standin_fiber *next; /* the owner's to use */
    void (*entry)(void);        /* until it has started */
    void *registers[8];
    const void *stack;
    size_t stack_bytes;
} standin_fiber;

/* `entry` must never return. Fibers last as long as the process. */
standin_fiber *standin_fiber_create(void (*entry)(void));

/* Returns when something switches back to `from`, which may be on another host thread. */
void standin_fiber_switch(standin_fiber *from, standin_fiber *to);

#endif
