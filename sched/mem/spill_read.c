/* Reading and prefetching. A page leaves the cache as soon as it has been read. */
#include "core/integer.h"
#include "host/copy.h"
#include "mem/spill_window.h"

/* The buffer is also the right to a reader's share of the window. */
static void *take_buffer(ts_spill_readers *readers)
{
    pthread_mutex_lock(&readers->lock);
    while (readers->idle == 0)
        pthread_cond_wait(&readers->buffer_returned, &readers->lock);
    void *buffer = readers->idle_buffers[--readers->idle];
    pthread_mutex_unlock(&readers->lock);
    return buffer;
}

static void return_buffer(ts_spill_readers *readers, void *buffer)
{
    pthread_mutex_lock(&readers->lock);
    readers->idle_buffers[readers->idle++] = buffer;
    pthread_cond_signal(&readers->buffer_returned);
    pthread_mutex_unlock(&readers->lock);
}

/* The stretches before `next` have been asked for, and those not yet read take `bytes`. */
typedef struct lookahead {
    int64_t next, bytes;
} lookahead;

/* Keeps the disk busy. A prefetched part needs it too, for the pages that a neighbour has dropped.
 */
static void look_ahead(const ts_spill *spill, const ts_stretches *stretches, lookahead *ahead)
{
    for (; ahead->next < stretches->count; ahead->next++) {
        ts_stretch stretch = ts_stretch_at(stretches, ahead->next);
        int64_t bytes = ahead->bytes + ts_spill_footprint(spill, &stretch);
        if (ahead->bytes > 0 && bytes > spill->readers.ahead_bytes)
            return;
        ts_spill_file_fetch(&spill->file, stretch.range);
        ahead->bytes = bytes;
    }
}

static ts_status read_stretch(const ts_spill *spill, const ts_stretches *stretches,
                              const ts_stretch *stretch, ts_copy_mode mode, const ts_view *view,
                              void *buffer)
{
    ts_view to = ts_view_crop(view, &stretches->part->box, &stretch->box);
    if (mode == TS_COPY_SET && ts_stretch_matches(stretches, stretch, &to))
        return ts_spill_file_read(&spill->file, stretch->range, to.data);
    TS_TRY(ts_spill_file_read(&spill->file, stretch->range, buffer));
    ts_host_copy(&(ts_copy){ mode, to, ts_stretch_view(stretches, stretch, buffer) }, 1);
    return TS_OK;
}

static ts_status read_stretches(const ts_spill *spill, const ts_stretches *stretches,
                                ts_copy_mode mode, const ts_view *view, void *buffer)
{
    const ts_spill_file *file = &spill->file;
    lookahead ahead = { 0 };
    for (int64_t i = 0; i < stretches->count; i++) {
        ts_stretch stretch = ts_stretch_at(stretches, i);
        look_ahead(spill, stretches, &ahead);
        TS_TRY(read_stretch(spill, stretches, &stretch, mode, view, buffer));

        ts_span done = ts_spill_file_pages(file, stretch.range);
        ahead.bytes -= ts_span_size(done);
        if (i + 1 < stretches->count) {
            ts_span next = ts_spill_file_pages(file, ts_stretch_at(stretches, i + 1).range);
            done.end = ts_min(done.end, next.begin);
        }
        ts_spill_file_drop(file, done);
    }
    return TS_OK;
}

ts_status ts_spill_read(ts_spill *spill, const ts_spill_part *from, ts_copy_mode mode,
                        const ts_view *to)
{
    if (mode == TS_COPY_ZERO) {
        ts_host_copy(&(ts_copy){ mode, *to, *to }, 1);
        return TS_OK;
    }
    ts_stretches stretches;
    int64_t end;
    TS_TRY(ts_spill_cut(spill, from, &stretches, &end));
    void *buffer = take_buffer(&spill->readers);
    ts_status status = read_stretches(spill, &stretches, mode, to, buffer);
    return_buffer(&spill->readers, buffer);
    ts_spill_forget_prefetch(spill, from);
    return status;
}

static bool make_room(ts_spill *spill, const ts_stretches *stretches)
{
    ts_spill_readers *readers = &spill->readers;
    int64_t bytes = 0;
    pthread_mutex_lock(&readers->lock);
    for (int64_t i = 0; i < stretches->count && bytes <= readers->spare_bytes; i++) {
        ts_stretch stretch = ts_stretch_at(stretches, i);
        bytes += ts_spill_footprint(spill, &stretch);
    }
    bool fits = bytes <= readers->spare_bytes && readers->prefetch_count < TS_SPILL_PREFETCHES;
    if (fits) {
        readers->prefetches[readers->prefetch_count].part = *stretches->part;
        readers->prefetches[readers->prefetch_count++].bytes = bytes;
        readers->spare_bytes -= bytes;
    }
    pthread_mutex_unlock(&readers->lock);
    return fits;
}

bool ts_spill_prefetch(ts_spill *spill, const ts_spill_part *part)
{
    ts_stretches stretches = ts_stretches_of(part, spill->stretch_bytes);
    if (stretches.count > 0 && !make_room(spill, &stretches))
        return false;
    for (int64_t i = 0; i < stretches.count; i++)
        ts_spill_file_fetch(&spill->file, ts_stretch_at(&stretches, i).range);
    return true;
}

static bool same_part(const ts_spill_part *a, const ts_spill_part *b)
{
    return a->offset == b->offset && a->dtype == b->dtype && ts_box_equal(&a->box, &b->box) &&
           ts_box_equal(&a->frame, &b->frame);
}

void ts_spill_forget_prefetch(ts_spill *spill, const ts_spill_part *part)
{
    ts_spill_readers *readers = &spill->readers;
    pthread_mutex_lock(&readers->lock);
    for (int i = 0; i < readers->prefetch_count; i++) {
        if (same_part(&readers->prefetches[i].part, part)) {
            readers->spare_bytes += readers->prefetches[i].bytes;
            readers->prefetches[i] = readers->prefetches[--readers->prefetch_count];
            break;
        }
    }
    pthread_mutex_unlock(&readers->lock);
}

/* A page cannot be dropped while it is on its way in. */
void ts_spill_abandon_prefetches(ts_spill *spill)
{
    ts_spill_readers *readers = &spill->readers;
    void *buffer = take_buffer(readers);
    pthread_mutex_lock(&readers->lock);
    while (readers->prefetch_count > 0) {
        int last = --readers->prefetch_count;
        ts_stretches unread =
            ts_stretches_of(&readers->prefetches[last].part, spill->stretch_bytes);
        for (int64_t i = 0; i < unread.count; i++)
            ts_spill_file_await(&spill->file, ts_stretch_at(&unread, i).range, buffer);
        readers->spare_bytes += readers->prefetches[last].bytes;
    }
    pthread_mutex_unlock(&readers->lock);
    return_buffer(readers, buffer);
}
