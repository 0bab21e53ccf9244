/** @file
 *  The context: devices, budgets, and the memory kept between calls. */
#ifndef TILESPILL_CONTEXT_H
#define TILESPILL_CONTEXT_H

#include <tilespill/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TS_MAX_DEVICES 64

/** Runs calls on its devices, inside its budgets. */
typedef struct ts_context ts_context;

/** The processes that work together; see <tilespill/ranks.h>. */
typedef struct ts_ranks ts_ranks;

/** What the ranks of a context have in common. */
typedef enum ts_sharing {
    /** The ranks compute one thing together. A tensor is either a ts_part on every rank, or whole
     *  on every rank: the same input on each, or a result that each gets. */
    TS_SHARE_SAMPLE = 0,
    /** Data parallel: each rank has samples of its own, of any shape. The gradients of parameters,
     *  and a convolution's weight and bias gradients, are summed over the ranks. */
    TS_SHARE_WEIGHTS = 1
} ts_sharing;

/** A memory limit. Set one field, or neither for the default. */
typedef struct ts_budget {
    uint64_t bytes;
    double fraction; /**< Of the memory that is free when a call starts, in (0, 1]. */
} ts_budget;

/** Reads a size as people type it: "2GiB", "2G", "1.5 gb", "1048576", "80%". Case is ignored.
 *  K, M, G, T and KiB, MiB, ... are powers of 1024; KB, MB, ... are powers of 1000. */
TS_API ts_status ts_budget_parse(const char *text, ts_budget *out);

/** Called on the calling thread as tiles finish. Return non-zero to cancel the call.
 *  It may not use the context. */
typedef int (*ts_progress_fn)(void *user, uint64_t tiles_done, uint64_t tiles_total);

/** Lends the arena of the context's device number `device` (a GPU's primary context is current).
 *  Return memory aligned to 256 bytes, or NULL to make the library plan again with less. */
typedef void *(*ts_allocate_fn)(void *user, int32_t device, uint64_t bytes);

/** Takes back what a ts_allocate_fn has lent, once no work uses it. */
typedef void (*ts_release_fn)(void *user, int32_t device, void *memory, uint64_t bytes);

/** What the lender holds on that device but has not lent to anyone. It counts as free memory. */
typedef uint64_t (*ts_idle_fn)(void *user, int32_t device);

/** Sets *out_stream to the caller's current CUstream on a GPU, whose primary context is current.
 *  The library's streams wait for the work queued there: before they touch tensors on that GPU, and
 *  after `allocate` has lent memory there. Return non-zero to fail the call. */
typedef int (*ts_stream_fn)(void *user, int32_t ordinal, void **out_stream);

/** A field left at zero takes the environment variable named beside it, then its default. */
typedef struct ts_context_options {
    uint64_t struct_size;
    /** TILESPILL_DEVICES. "cuda" is every GPU and "cuda:0,cuda:2" names some. "cpu" is one CPU
     *  device, "cpu:4" shares the cores between four, and "cpu-staged[:N]" moves tiles as a GPU
     *  does. The default, "auto", is every GPU, or the CPU where there is none.
     *  "sim:h100x8" simulates a machine. It needs `plan_only`, and calls report its time. */
    const char *devices;
    ts_budget device_budget; /**< TILESPILL_DEVICE_MEMORY. Each device's; free less a reserve. */
    ts_budget host_budget;   /**< TILESPILL_HOST_MEMORY. Spilled tensors, staging and plans. */
    int32_t threads;         /**< TILESPILL_THREADS. Over all devices; OpenMP's own number. */
    int32_t allow_tf32;      /**< Non-zero lets a GPU round float32 factors to TF32. */
    int32_t deterministic;   /**< Non-zero refuses GPU kernels whose bits vary between runs. */
    int32_t plan_only;       /**< Non-zero: calls plan and report, and never touch `data`. */
    double timeout_s;        /**< The longest wait for a few tiles, or for another rank; 600. */
    const char *trace_path;  /**< TILESPILL_TRACE. Gets a timeline for Perfetto; "" is none. */
    ts_progress_fn progress;
    ts_allocate_fn allocate; /**< Set with `release`, or leave both to the device's allocator. */
    ts_release_fn release;
    void *user; /**< Passed to the callbacks, which all run on the calling thread. */
    /** TILESPILL_SPILL_DIR. Where tensors go that the host budget cannot hold. The default is the
     *  first of SLURM_TMPDIR, TMPDIR, /var/tmp and /tmp that can be written and is on a disk. */
    const char *spill_directory;
    /** NULL for one process. Those on a node share out its GPUs, cores and free host memory.
     *  It is borrowed, and serves one call at a time. */
    ts_ranks *ranks;
    int64_t sharing;             /**< A ts_sharing. */
    ts_stream_fn current_stream; /**< NULL: the caller works on the default stream. */
    ts_idle_fn idle_bytes;
} ts_context_options;

#define TS_CONTEXT_OPTIONS_INIT TS_STRUCT_INIT_(ts_context_options)

/** Opens the devices. No arena is taken until a call needs one. NULL options mean defaults.
 *  Ownership: options are copied; release *out with ts_context_destroy().
 *  Failure: *out is NULL and nothing stays allocated.
 *  Threads: call from any; use the context from one at a time, and not in a forked child.
 *  A child may make its own, whose devices have one thread each if the parent had made any. */
TS_API ts_status ts_context_create(const ts_context_options *options, ts_context **out);

/** What ts_context_trim() hands back. */
typedef enum ts_trim {
    TS_TRIM_ALL = 0,   /**< The devices' memory, pinned and pageable memory, and cached plans. */
    TS_TRIM_DEVICE = 1 /**< Only the devices' memory, which is cheap enough for every step. */
} ts_trim;

/** Hands back what is kept between calls; the next call takes it again. Tapes keep what they have
 *  saved, unless they have been destroyed. */
TS_API ts_status ts_context_trim(ts_context *context, ts_trim what);

/** Frees the context. Accepts NULL. */
TS_API void ts_context_destroy(ts_context *context);

#ifdef __cplusplus
}
#endif

#endif
