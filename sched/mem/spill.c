#include "mem/spill.h"

#include <inttypes.h>

#include "core/alloc.h"
#include "core/integer.h"
#include "mem/spill_window.h"

#define SMALLEST_WINDOW (64 * TS_KIB)
#define LONGEST_STRETCH TS_MIB
#define WINDOW_FOR_EACH_READER (16 * TS_MIB)

/* In sixteenths: three for each of two batches of writes, six for prefetching, two for the pages
 * that are being read, and two for the buffers. */
static ts_status share_out(ts_spill *spill, int64_t window_bytes)
{
    int64_t sixteenth = ts_max(window_bytes, SMALLEST_WINDOW) / 16;
    int64_t readers = ts_clamp(window_bytes / WINDOW_FOR_EACH_READER, 1, TS_SPILL_READERS);
    spill->stretch_bytes = LONGEST_STRETCH;
    while (spill->stretch_bytes > sixteenth)
        spill->stretch_bytes /= 2;
    spill->writer.batch_bytes = 3 * sixteenth;
    spill->readers.spare_bytes = 6 * sixteenth;
    spill->readers.ahead_bytes = 2 * sixteenth / readers;

    while (spill->readers.idle < readers) {
        void *buffer = ts_calloc((size_t)spill->stretch_bytes, 1);
        if (!buffer)
            return TS_ERR_MEMORY;
        spill->readers.idle_buffers[spill->readers.idle++] = buffer;
    }
    spill->writer.buffer = ts_calloc((size_t)spill->stretch_bytes, 1);
    return spill->writer.buffer ? TS_OK : TS_ERR_MEMORY;
}

ts_status ts_spill_open(const char *directory, int64_t window_bytes, ts_spill **out)
{
    *out = NULL;
    ts_spill *spill = ts_calloc(1, sizeof *spill);
    if (!spill)
        return TS_ERR_MEMORY;
    spill->writer.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    spill->readers.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    spill->readers.buffer_returned = (pthread_cond_t)PTHREAD_COND_INITIALIZER;

    ts_status status = ts_spill_file_open(directory, &spill->file);
    if (status == TS_OK)
        status = share_out(spill, window_bytes);
    if (status == TS_OK)
        *out = spill;
    else
        ts_spill_close(spill);
    return status;
}

ts_status ts_spill_reserve(ts_spill *spill, int64_t bytes)
{
    return ts_spill_file_grow(&spill->file, bytes);
}

int64_t ts_spill_size(const ts_spill *spill)
{
    return spill->file.bytes;
}

ts_status ts_spill_cut(const ts_spill *spill, const ts_spill_part *part, ts_stretches *out,
                       int64_t *end)
{
    *out = ts_stretches_of(part, spill->stretch_bytes);
    *end = out->count ? ts_stretch_at(out, out->count - 1).range.end : 0;
    if (*end > ts_spill_size(spill))
        return ts_fail(TS_ERR_INTERNAL,
                       "a spilled tensor reaches byte %" PRId64 " of a file of %" PRId64, *end,
                       ts_spill_size(spill));
    return TS_OK;
}

ts_status ts_spill_settle(ts_spill *spill)
{
    ts_spill_abandon_prefetches(spill);
    pthread_mutex_lock(&spill->writer.lock);
    bool written = spill->writer.filling.count > 0 || spill->writer.leaving.count > 0;
    ts_status status = written ? ts_spill_file_flush(&spill->file, true) : TS_OK;
    spill->writer.filling = spill->writer.leaving = (ts_spill_batch){ 0 };
    ts_spill_file_drop(&spill->file,
                       ts_spill_file_pages(&spill->file, (ts_span){ 0, ts_spill_size(spill) }));
    pthread_mutex_unlock(&spill->writer.lock);
    return status;
}

void ts_spill_close(ts_spill *spill)
{
    if (!spill)
        return;
    ts_spill_file_close(&spill->file);
    for (int i = 0; i < spill->readers.idle; i++)
        ts_free(spill->readers.idle_buffers[i]);
    ts_free(spill->writer.buffer);
    ts_free(spill);
}
