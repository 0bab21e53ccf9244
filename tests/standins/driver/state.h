/* What all stand-ins share: one lock, the settings, the counters and the record of violations.
 * Unless they say otherwise, the stand-ins' internal functions need the lock. */
#ifndef STANDIN_DRIVER_STATE_H
#define STANDIN_DRIVER_STATE_H

#include <cuda.h>
#include <stddef.h>

#include "standins/control.h"

typedef struct standin_injection {
    int64_t countdown; /* 0: none */
    standin_failure failure;
    int device; /* whose calls count; -1: all */
} standin_injection;

typedef struct standin_state {
    int devices;
    int boards[STANDIN_MAX_DEVICES]; /* the GPU that each ordinal stands for */
    int64_t total_bytes;
    bool initialised;
    bool forked; /* this is a child of a process that had called cuInit() */
    bool pinning_refused, stalled, engines_withheld, plans_refused;
    standin_injection injections[STANDIN_CALLS], nccl_injection, any_injection;
    CUstream captured;
    standin_counters counters;
} standin_state;

extern standin_state standin;

/* The lock nests. Violations carry the name of the outermost call. */
int standin_lock(const char *call);
void standin_unlock(const int *token);

/* Lets other threads have the lock for a moment. */
void standin_pause(void);

/* Holds the lock to the end of the enclosing block. */
#define STANDIN_LOCK() STANDIN_LOCK_AS(__func__)
#define STANDIN_LOCK_AS(call) \
    __attribute__((cleanup(standin_unlock), unused)) const int lock_token = standin_lock(call)

#define STANDIN_TRY(call)            \
    do {                             \
        CUresult outcome = (call);   \
        if (outcome != CUDA_SUCCESS) \
            return outcome;          \
    } while (0)

/* Counts and prints a mistake of the caller's. Takes the lock. */
void standin_violation(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The same as an expression, whose value is the error that the call should return. */
#define STANDIN_REFUSE(error, ...) (standin_violation(__VA_ARGS__), (error))
/* For mistakes after which nothing can go on. */
_Noreturn void standin_fatal(const char *format, ...) __attribute__((format(printf, 1, 2)));

const char *standin_first_violation(void);
int64_t standin_clear_violations(void);

void standin_seed(uint64_t seed);
/* A seeded choice from [0, count). */
uint32_t standin_random(uint32_t count);

/* Zeroed memory for the stand-ins' own use. Never NULL, and needs no lock. */
void *standin_calloc(size_t bytes) __attribute__((returns_nonnull));

/* Counts one call, and says whether a test has asked for it to fail. */
bool standin_injected(int device, standin_call call, standin_failure *failure);
bool standin_injection_fires(standin_injection *injection, int device);
/* The same for fail_nth_of_any(), in a call that can fail in this way. Takes the lock. */
bool standin_fails_with(standin_failure failure);
/* For a call that makes something. */
#define STANDIN_MAY_LACK_MEMORY(error)                 \
    do {                                               \
        if (standin_fails_with(STANDIN_OUT_OF_MEMORY)) \
            return (error);                            \
    } while (0)

#endif
