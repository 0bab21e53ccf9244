/* The inside of a spill. Its window is shared out once, so readers and writers never wait for each
 * other. */
#ifndef TS_MEM_SPILL_WINDOW_H
#define TS_MEM_SPILL_WINDOW_H

#include <pthread.h>

#include "mem/spill_file.h"
#include "mem/spill_stretch.h"

#define TS_SPILL_READERS 4
#define TS_SPILL_PREFETCHES 64
#define TS_SPILL_BATCH_TENSORS 16

/* The writes between two flushes. */
typedef struct ts_spill_batch {
    int64_t bytes; /* of the pages touched, or more */
    int count;
    struct {
        int64_t offset;
        ts_span hull;
    } tensors[TS_SPILL_BATCH_TENSORS];
} ts_spill_batch;

/* One thread writes at a time, as file systems have it anyway. That lets a stretch with gaps be
 * read, changed and put back. */
typedef struct ts_spill_writer {
    pthread_mutex_t lock;
    int64_t batch_bytes;
    ts_spill_batch filling, leaving;
    void *buffer;
} ts_spill_writer;

typedef struct ts_spill_readers {
    pthread_mutex_t lock;
    pthread_cond_t buffer_returned;
    int64_t ahead_bytes; /* the pages of one reader */
    int idle;
    void *idle_buffers[TS_SPILL_READERS];

    int64_t spare_bytes; /* left for prefetching */
    int prefetch_count;
    struct {
        ts_spill_part part;
        int64_t bytes;
    } prefetches[TS_SPILL_PREFETCHES];
} ts_spill_readers;

struct ts_spill {
    ts_spill_file file;
    int64_t stretch_bytes; /* the longest, and the size of a buffer: a power of two */
    ts_spill_writer writer;
    ts_spill_readers readers;
};

/* The bytes of the pages that a stretch touches. */
static inline int64_t ts_spill_footprint(const ts_spill *spill, const ts_stretch *stretch)
{
    return ts_span_size(ts_spill_file_pages(&spill->file, stretch->range));
}

/* Cuts a part, and sees that it lies inside the file. *end is where its last stretch ends. */
ts_status ts_spill_cut(const ts_spill *spill, const ts_spill_part *part, ts_stretches *out,
                       int64_t *end);

/* Gives back the room that a part was prefetched into, if it was. */
void ts_spill_forget_prefetch(ts_spill *spill, const ts_spill_part *part);

/* Waits for the parts that were prefetched and never read, and forgets them. */
void ts_spill_abandon_prefetches(ts_spill *spill);

#endif
