/* How tests steer and inspect the CUDA stand-ins. This header needs no CUDA headers:
 *
 *     void *driver = dlopen(getenv("TILESPILL_CUDA_DRIVER"), RTLD_NOW);
 *     const standin_control *standin = dlsym(driver, STANDIN_CONTROL_SYMBOL);
 *
 * A real driver has no such symbol. Any thread may call these, also before cuInit(). */
#ifndef STANDIN_CONTROL_H
#define STANDIN_CONTROL_H

#include <stdbool.h>
#include <stdint.h>

#define STANDIN_CONTROL_SYMBOL "standin_controls"
#define STANDIN_MAX_DEVICES 8

typedef enum standin_call {
    STANDIN_ALLOCATION, /* of device memory */
    STANDIN_COPY,       /* or fill */
    STANDIN_LAUNCH,     /* of a kernel or a cuDNN plan */
    STANDIN_CALLS,
} standin_call;

typedef enum standin_failure {
    STANDIN_OUT_OF_MEMORY, /* the one call fails */
    /* A copy or launch is accepted and faults when it runs; an allocation faults at once. From
     * then on the device refuses every call, until restore(). Clean-up calls report the fault
     * too, but do their work, so that a test can still look for leaks. */
    STANDIN_FAULT,
} standin_failure;

typedef struct standin_counters {
    /* What is live now. */
    int64_t allocations;
    int64_t device_bytes[STANDIN_MAX_DEVICES];
    int64_t pinned_bytes;
    int64_t contexts, streams, events, modules;
    int64_t dnn_handles, dnn_descriptors;
    int64_t nccl_communicators;
    /* Since reset_counters(). */
    int64_t peak_device_bytes[STANDIN_MAX_DEVICES];
    int64_t calls[STANDIN_CALLS];
    int64_t pageable_copies; /* from or to host memory that is not pinned */
    int64_t kernel_launches;
    int64_t dnn_plans, dnn_executions;
    int64_t nccl_groups;                 /* that members have queued; a lone call is one */
    int64_t nccl_sends, nccl_sent_bytes; /* that have arrived */
    int64_t nccl_sums;                   /* that have finished, each counted once */
    int64_t injected_failures;
    /* Since clear_violations(). If any are left at exit, the process fails. */
    int64_t violations;
} standin_counters;

typedef struct standin_control {
    /* Restarts the choice of stream and warp order. */
    void (*set_seed)(uint64_t seed);
    /* Makes this many bytes free from now on, as if another process held the rest. A device of -1
     * means all. */
    void (*set_free_memory)(int device, int64_t bytes);
    /* Fails the nth such call from now, on whichever device, counting from 1; 0 fails none. */
    void (*fail_nth)(standin_call call, int64_t nth, standin_failure failure);
    /* The same, but only this device's calls count. */
    void (*fail_nth_on)(int device, standin_call call, int64_t nth, standin_failure failure);
    /* Fails the device's nth NCCL group from now; joining counts as one, and -1 means any device.
     * Only that member's ncclCommGetAsyncError() tells. Its work and its peers' stand still. */
    void (*fail_nccl)(int device, int64_t nth);
    void (*refuse_pinning)(bool refuse);
    /* While stalled, no queued work runs: queries say "not ready", and a call that would block is
     * a violation. Freeing memory or destroying a stream abandons the device's queued work. */
    void (*stall)(bool stalled);
    /* Makes cuDNN's heuristics return no engines. */
    void (*withhold_engines)(bool withhold);
    /* Makes cuDNN answer "not supported" when a plan that it has built is executed. */
    void (*refuse_plans)(bool refuse);
    /* Undoes all of the above but the seed, and clears faults. */
    void (*restore)(void);

    void (*read_counters)(standin_counters *out);
    void (*reset_counters)(void);
    /* The text of the first violation since clear_violations(), or "". */
    const char *(*first_violation)(void);
    /* Returns how many there were. */
    int64_t (*clear_violations)(void);

    /* Fails the nth call from now of a wider kind than fail_nth() has. For a lack of memory, those
     * that make a context, stream, event, module, function, pinned range, cuDNN handle or
     * descriptor, or communicator. For a fault, all that use a context. restore() undoes it. */
    void (*fail_nth_of_any)(int64_t nth, standin_failure failure);
    /* Makes this CUstream one that is being captured into a graph, until restore(). */
    void (*capture)(void *stream);
} standin_control;

#endif
