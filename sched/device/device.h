/* The device interface. One thread uses a device at a time, between enter() and leave(). */
#ifndef TS_DEVICE_DEVICE_H
#define TS_DEVICE_DEVICE_H

#include <tilespill/context.h>

#include "core/cache.h"
#include "core/view.h"
#include "host/site.h"

/* Arenas, and the slots inside them, start at multiples of this. */
#define TS_SLOT_ALIGNMENT 256

typedef enum ts_device_kind {
    TS_DEVICE_CPU,
    TS_DEVICE_CUDA,
    TS_DEVICE_KINDS, /* that have kernels */
    TS_DEVICE_SIM,
} ts_device_kind;

/* Steps in one lane run in order. The first three are a device's streams; the host lane is its
 * worker thread. */
typedef enum ts_lane {
    TS_LANE_IN,
    TS_LANE_COMPUTE,
    TS_LANE_OUT,
    TS_LANE_HOST,
    TS_LANES,
} ts_lane;

#define TS_STREAMS TS_LANE_HOST

typedef struct ts_device ts_device;

/* Each kind of device defines these for itself. */
typedef struct ts_event ts_event;

/* A kind of device may extend this with its own fields. */
typedef struct ts_stream {
    ts_device *device;
} ts_stream;

/* All that the planner knows about a device. Rates only rank plans, so estimates will do. */
typedef struct ts_device_traits {
    bool in_place;     /* kernels may address host memory; otherwise tiles cross pinned staging */
    bool overlaps;     /* its streams run at the same time */
    bool half_tiles;   /* kernels take 16-bit tiles; otherwise tiles are converted to float32 */
    bool any_matrix;   /* kernels pick rows of any type and strides out of its own memory */
    bool overwrites;   /* pointwise kernels may put a result in the place of an operand */
    int64_t alignment; /* in bytes: kernels may assume it of every tile */
    int64_t max_tile_elements;
    int64_t cache_bytes; /* a tile within this stays near the cores; 0 where that does not matter */
    double flops_per_s;
    double half_flops_per_s; /* with 16-bit tiles; 0 if it is the same */
    double memory_bytes_per_s;
    double link_bytes_per_s; /* between the host and the device, one way */
    double
        pack_bytes_per_s; /* into staging memory, for what is not pinned; 0 if that is the link */
    double launch_s;
} ts_device_traits;

/* What so many of the host's threads copy. */
static inline double ts_packing_bytes_per_s(int threads)
{
    return 5e9 * (threads < 16 ? threads : 16);
}

typedef struct ts_device_options {
    int threads; /* host threads for this device's work and for packing its tiles */
    bool allow_tf32;
    bool deterministic;
    double timeout_s;
    uint64_t skipped_gpus; /* by ordinal: those that "auto" and "cuda" leave to other ranks */
} ts_device_options;

/* Rows of bytes between the host and the device. */
typedef struct ts_transfer {
    void *host;
    void *device;
    int64_t bytes; /* of one row */
    bool to_device;
    int64_t rows; /* 0: one */
    /* From the start of a row to the start of the next. */
    int64_t host_pitch_bytes, device_pitch_bytes;
} ts_transfer;

/* One operation's work on one tile. `run` is called before launch() returns, so `argument` may be
 * on the stack; it computes, or queues its work on the stream. */
typedef struct ts_launch {
    ts_status (*run)(ts_stream *stream, const void *argument);
    const void *argument;
} ts_launch;

/* What a device's blocking waits call now and then. A failure ends the wait, and is returned. */
typedef struct ts_watch {
    ts_status (*poll)(void *user); /* may be NULL */
    void *user;
} ts_watch;

static inline ts_status ts_watch_poll(const ts_watch *watch)
{
    return watch->poll ? watch->poll(watch->user) : TS_OK;
}

/* Tells which stream the caller works on. Unset, that is the default one. */
typedef struct ts_caller {
    ts_stream_fn current_stream;
    void *user;
} ts_caller;

/* TS_ERR_MEMORY from any of these means that a smaller plan may succeed. TS_ERR_DEVICE is final. */
typedef struct ts_device_ops {
    /* Binds the calling thread to the device, and restores what it had. The pair does not nest. */
    ts_status (*enter)(ts_device *device);
    void (*leave)(ts_device *device);

    ts_status (*memory)(ts_device *device, int64_t *free_bytes, int64_t *total_bytes);
    ts_status (*allocate)(ts_device *device, int64_t bytes, void **out);
    void (*release)(ts_device *device, void *memory, int64_t bytes);
    /* Whether this byte lies in the device's own memory, where the host cannot follow. */
    bool (*holds)(ts_device *device, const void *address);
    /* Pins whole pages for transfers. If it is refused, transfers still work, more slowly. */
    bool (*pin)(ts_device *device, void *memory, int64_t bytes);
    void (*unpin)(ts_device *device, void *memory);

    ts_status (*event_create)(ts_device *device, bool timed, ts_event **out);
    void (*event_destroy)(ts_device *device, ts_event *event);

    /* These enqueue. Buffers must outlive the queued work. Both sides of a copy are memory that
     * the device's kernels can address. */
    ts_status (*transfer)(ts_stream *stream, const ts_transfer *transfer);
    ts_status (*copy)(ts_stream *stream, const ts_copy *copy);
    ts_status (*launch)(ts_stream *stream, const ts_launch *launch);
    ts_status (*record)(ts_stream *stream, ts_event *event);
    ts_status (*wait)(ts_stream *stream, ts_event *event);
    /* Makes every stream wait for what the caller has queued on its own. It may call the caller
     * back, so it is only for the calling thread. */
    ts_status (*follow_caller)(ts_device *device);
    /* The CUstream on which the caller's own code can queue work, or NULL on the CPU. That code
     * may block, so this first waits for queued work that a lost peer would hold up. */
    ts_status (*native)(ts_stream *stream, void **out);

    /* These block for at most options.timeout_s, and report failures of earlier queued work. */
    ts_status (*event_sync)(ts_device *device, ts_event *event);
    ts_status (*sync)(ts_stream *stream);
    /* The seconds between two timed events that have completed. */
    ts_status (*elapsed)(ts_device *device, ts_event *from, ts_event *to, double *seconds);

    /* Called outside enter() and leave(). Accepts a half-built device. */
    void (*destroy)(ts_device *device);
} ts_device_ops;

/* Each kind of device starts with this. Clean-up functions leave the error message alone. */
struct ts_device {
    const ts_device_ops *ops;
    ts_device_kind kind;
    const char *family; /* "cuda" or "cpu-staged", as in a list of devices */
    ts_memory memory;   /* what a caller's tensor says if it lies there */
    bool draws_on_host; /* its memory comes out of the host's */
    int ordinal;
    char name[24];   /* "cuda:1" */
    char model[128]; /* "NVIDIA H100 80GB HBM3" */
    ts_device_options options;
    ts_device_traits traits;
    ts_site site; /* of its worker and its pinned memory */
    ts_stream *streams[TS_STREAMS];
    bool is_dead; /* its latest wait met a fault, so nothing that is queued will run */
    ts_caller caller;
    ts_watch watch;    /* the runner's, while it runs */
    ts_cache *kernels; /* what operations have prepared for tile shapes */
};

static inline bool ts_device_is_gpu(const ts_device *device)
{
    return device->memory != TS_MEMORY_HOST;
}

#endif
