/** @file
 *  Data sets that every process of a node shares: sequences in mapped .npy files, windows that are
 *  computed from an index, and a loader that gathers batches ahead of their use.
 *
 *  Sequences and windows never change, hold no locks, and serve any thread and any forked child.
 *  Each object keeps those that it was made from, so they may be destroyed in any order.
 *  After a failure *out is NULL. Every destroy function accepts NULL. */
#ifndef TILESPILL_DATA_H
#define TILESPILL_DATA_H

#include <tilespill/context.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Arrays of one type that differ only in their number of *frames*, the entries along one axis. */
typedef struct ts_sequences ts_sequences;

/** What ts_sequences_describe() gives. */
typedef struct ts_sequences_info {
    uint64_t struct_size;
    int64_t count;
    int64_t axis;          /**< Where each sequence has its frames. */
    const int64_t *starts; /**< Each one's first frame, then the number of all frames. Borrowed. */
} ts_sequences_info;

#define TS_SEQUENCES_INFO_INIT TS_STRUCT_INIT_(ts_sequences_info)

/** Maps a folder that ts_pack_commit() has made, or a .npy file as one sequence along axis 0. */
TS_API ts_status ts_sequences_open(const char *path, ts_sequences **out);

/** *frames becomes a read-only view of all the frames, along its first axis. Either may be NULL. */
TS_API ts_status ts_sequences_describe(const ts_sequences *sequences, ts_sequences_info *info,
                                       ts_tensor *frames);

/** Lets go of the sequences. */
TS_API void ts_sequences_destroy(ts_sequences *sequences);

/** Writes sequences to a folder, which appears whole or not at all. */
typedef struct ts_pack ts_pack;

/** For ts_pack_begin(). */
typedef struct ts_pack_options {
    uint64_t struct_size;
    int64_t axis;     /**< That of the frames. A negative one counts from the end. */
    double timeout_s; /**< The longest wait for another writer, before TS_ERR_RANK; 3600. */
} ts_pack_options;

#define TS_PACK_OPTIONS_INIT TS_STRUCT_INIT_(ts_pack_options)

/** Of all who call this for one folder, one becomes its writer, and the others wait until that one
 *  has committed or is gone. The folder must be absent, empty, or packed already. */
TS_API ts_status ts_pack_begin(const char *folder, const ts_pack_options *options, ts_pack **out);

/** Zero if the folder is packed already. Then either stop here, or add and commit as a writer does:
 *  that writes nothing, and fails if the sequences are not those in the folder. */
TS_API int32_t ts_pack_is_writer(const ts_pack *pack);

/** Appends a host tensor, which may be empty. After a failure the pack can only be destroyed. */
TS_API ts_status ts_pack_add(ts_pack *pack, const ts_tensor *sequence);

/** Flushes what has been added, and puts the folder in place in one step. */
TS_API ts_status ts_pack_commit(ts_pack *pack);

/** Frees the pack, and discards what was not committed. */
TS_API void ts_pack_destroy(ts_pack *pack);

/** Runs of frames, numbered sequence by sequence. One that is too short has none. */
typedef struct ts_windows ts_windows;

/** How sequences are cut into windows, and how those are labelled. */
typedef struct ts_windows_options {
    uint64_t struct_size;
    int64_t length; /**< In frames. 0: one frame, without the frames' axis. */
    int64_t stride; /**< From one window's first frame to the next's; 1. */
    /** NULL, or one label for each frame: in sequences of the same lengths, or all in one. */
    ts_sequences *labels;
    int64_t label_lag;  /**< A window has the label of the frame so many before its last. */
    int64_t all_labels; /**< Non-zero: it has those of all its frames. */
} ts_windows_options;

#define TS_WINDOWS_OPTIONS_INIT TS_STRUCT_INIT_(ts_windows_options)

/** Cuts the sequences into windows, and copies no frame.
 *  Ownership: release *out with ts_windows_destroy(). */
TS_API ts_status ts_windows_create(ts_sequences *sequences, const ts_windows_options *options,
                                   ts_windows **out);

/** Gives the type and shape of a batch of all the windows, and of their labels: the first axis is
 *  their number, and `data` is NULL. Without labels, *labels has rank 0. Either may be NULL. */
TS_API ts_status ts_windows_describe(const ts_windows *windows, ts_tensor *values,
                                     ts_tensor *labels);

/** Finds a window's sequence, and its first frame in that. */
TS_API ts_status ts_windows_locate(const ts_windows *windows, int64_t index, int64_t *out_sequence,
                                   int64_t *out_frame);

/** Copies `count` windows, and their labels, to dense memory. Either place may be NULL. */
TS_API ts_status ts_windows_read(const ts_windows *windows, const int64_t *indices, int64_t count,
                                 void *values, void *labels);

/** Lets go of the windows. */
TS_API void ts_windows_destroy(ts_windows *windows);

/** Threads that gather batches of windows. Use it from one thread at a time. */
typedef struct ts_loader ts_loader;

/** An epoch's order depends only on the number of windows, the seed and the epoch. Rank r takes its
 *  entries r, r + ranks, ..., and it starts again where that gives each rank equally many. */
typedef struct ts_loader_options {
    uint64_t struct_size;
    int64_t batch_size; /**< Each rank's; 1. */
    int64_t shuffle;
    uint64_t seed;
    int64_t rank, ranks; /**< 0 ranks: one. */
    int64_t drop_last;   /**< Non-zero: only batches that are full on every rank. */
    int64_t uneven;      /**< Non-zero: no window is repeated, so some ranks may get one fewer. */
    int64_t prefetch;    /**< Batches to have ready; 2. Fewer if the host budget is short. */
    int64_t threads;     /**< The context's, but at most 4. */
} ts_loader_options;

#define TS_LOADER_OPTIONS_INIT TS_STRUCT_INIT_(ts_loader_options)

/** What ts_loader_describe() gives. */
typedef struct ts_loader_info {
    uint64_t struct_size;
    int64_t batches; /**< This rank's, in each epoch. */
    int64_t slots;   /**< How many it has room for: `prefetch`, and two for the caller to hold. */
    int64_t host_bytes;
    int64_t pinned; /**< Non-zero for a GPU, unless the system refused. */
} ts_loader_info;

#define TS_LOADER_INFO_INIT TS_STRUCT_INIT_(ts_loader_info)

/** Dense arrays, as ts_windows_read() fills them. They are the caller's until it releases them. */
typedef struct ts_batch {
    uint64_t struct_size;
    int64_t count; /**< 0: the epoch is over, and there is nothing to release. */
    int64_t slot;
    void *values, *labels;
    int64_t *indices; /**< Of the windows. */
} ts_batch;

#define TS_BATCH_INIT TS_STRUCT_INIT_(ts_batch)

/** Makes a loader, whose memory counts against the context's host budget and is pinned for its
 *  first device.
 *  Ownership: the context is borrowed, and ts_loader_destroy() is one more call on it. */
TS_API ts_status ts_loader_create(ts_context *context, ts_windows *windows,
                                  const ts_loader_options *options, ts_loader **out);

/** Gives the number of batches, and the memory taken. *info must start as TS_LOADER_INFO_INIT. */
TS_API ts_status ts_loader_describe(const ts_loader *loader, ts_loader_info *info);

/** Starts an epoch, or resumes one, and gives up any other. Batches that are held stay valid. */
TS_API ts_status ts_loader_start(ts_loader *loader, int64_t epoch, int64_t first_batch);

/** Waits for the next batch, for at most the context's timeout. */
TS_API ts_status ts_loader_next(ts_loader *loader, ts_batch *batch);

/** Hands a batch's slot back. It is overwritten from now on, so a copy from it to a GPU must have
 *  finished. */
TS_API ts_status ts_loader_release(ts_loader *loader, int64_t slot);

/** Frees the loader, and the batches that are held too. It does nothing in a forked child. */
TS_API void ts_loader_destroy(ts_loader *loader);

#ifdef __cplusplus
}
#endif

#endif
