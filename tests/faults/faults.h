/* Ways to make one call of many fail. */
#ifndef TEST_FAULTS_FAULTS_H
#define TEST_FAULTS_FAULTS_H

#include <stdbool.h>
#include <stdint.h>

#include <tilespill/tilespill.h>

typedef enum fault {
    FAULT_HEAP,
    FAULT_SYSTEM,        /* a mapping of pages, or a new thread */
    FAULT_FILE,          /* a read, write, flush or growth of the spill file or the trace */
    FAULT_DEVICE_MEMORY, /* a device's allocation, copy, launch or new event runs out of memory */
    FAULT_DEVICE,        /* one of those, or its recording, waiting or synchronising, fails */
    FAULT_CANCEL,        /* fault_progress() asks to stop */
    /* The same two as the stand-ins' driver has them: a fault shows later, and lasts. */
    FAULT_DRIVER_MEMORY,
    FAULT_DRIVER = FAULT_DRIVER_MEMORY + 3, /* each of the two is followed by standin_call */
    FAULTS = FAULT_DRIVER + 3,
} fault;

/* Makes the nth such call from now fail, counting from 1. */
void fault_arm(fault kind, int64_t nth);

/* Returns how many there have been, up to the one that failed, and clears a lasting fault. */
int64_t fault_disarm(void);

/* Puts the context's devices within reach of the faults. */
void fault_wrap_devices(ts_context *context);

int fault_progress(void *user, uint64_t tiles_done, uint64_t tiles_total);

/* The bytes of pages that the library has mapped, and not yet handed back. */
int64_t fault_mapped_bytes(void);

/* Counts a call, and says whether it is the one to fail. */
bool fault_strikes(fault kind);

#endif
