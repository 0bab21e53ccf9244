/* Writing behind: one batch fills the cache while the one before it goes to the disk. The kernel
 * sorts and joins a batch's pages, so the rows of neighbouring tiles leave as long runs. */
#include "core/integer.h"
#include "host/copy.h"
#include "mem/spill_window.h"

typedef struct writing {
    ts_spill *spill;
    ts_stretches stretches;
    ts_copy_mode mode;
    const ts_view *from;
} writing;

static ts_status send_batch(ts_spill *spill)
{
    ts_spill_writer *writer = &spill->writer;
    ts_status status = ts_spill_file_flush(&spill->file, false);
    /* The cache holds aligned groups of pages, as long as the write that made them, and drops only
     * whole groups. */
    int64_t group = ts_max(spill->stretch_bytes, spill->file.page_bytes);
    for (int i = 0; i < writer->leaving.count; i++) {
        ts_span hull = writer->leaving.tensors[i].hull;
        ts_spill_file_drop(&spill->file,
                           (ts_span){ hull.begin / group * group, ts_round_up(hull.end, group) });
    }
    writer->leaving = writer->filling;
    writer->filling = (ts_spill_batch){ 0 };
    return status;
}

/* Returns false if the batch is full. An empty one takes any stretch. */
static bool add_to_batch(ts_spill *spill, int64_t offset, const ts_stretch *stretch)
{
    ts_spill_batch *batch = &spill->writer.filling;
    int64_t bytes = batch->bytes + ts_spill_footprint(spill, stretch);
    int i = 0;
    while (i < batch->count && batch->tensors[i].offset != offset)
        i++;
    if (i == TS_SPILL_BATCH_TENSORS || (batch->count > 0 && bytes > spill->writer.batch_bytes))
        return false;

    ts_span *hull = &batch->tensors[i].hull;
    if (i == batch->count) {
        batch->tensors[batch->count++].offset = offset;
        *hull = stretch->range;
    }
    hull->begin = ts_min(hull->begin, stretch->range.begin);
    hull->end = ts_max(hull->end, stretch->range.end);
    batch->bytes = bytes;
    return true;
}

static bool reads_first(const writing *w, const ts_stretch *stretch)
{
    return w->mode == TS_COPY_ADD || stretch->has_gaps;
}

/* The kernel reads a page before it changes a part of it, and would wait for each in turn. */
static void fetch_what_is_kept(const writing *w, const ts_stretch *stretch)
{
    const ts_spill_file *file = &w->spill->file;
    ts_span range = stretch->range;
    if (reads_first(w, stretch)) {
        ts_spill_file_fetch(file, range);
        return;
    }
    if (range.begin % file->page_bytes)
        ts_spill_file_fetch(file, (ts_span){ range.begin, range.begin + 1 });
    if (range.end % file->page_bytes)
        ts_spill_file_fetch(file, (ts_span){ range.end - 1, range.end });
}

static ts_status write_stretch(const writing *w, const ts_stretch *stretch)
{
    const ts_spill_file *file = &w->spill->file;
    void *buffer = w->spill->writer.buffer;
    ts_view to = ts_stretch_view(&w->stretches, stretch, buffer);
    ts_view from = w->mode == TS_COPY_ZERO
                       ? to
                       : ts_view_crop(w->from, &w->stretches.part->box, &stretch->box);
    if (w->mode == TS_COPY_SET && ts_stretch_matches(&w->stretches, stretch, &from))
        return ts_spill_file_write(file, stretch->range, from.data);
    if (reads_first(w, stretch))
        TS_TRY(ts_spill_file_read(file, stretch->range, buffer));
    ts_host_copy(&(ts_copy){ w->mode, to, from }, 1);
    return ts_spill_file_write(file, stretch->range, buffer);
}

/* Writes the stretches from *next on that the batch has room for, and sends it if that is not all.
 */
static ts_status write_some(const writing *w, int64_t *next)
{
    int64_t end = *next;
    for (; end < w->stretches.count; end++) {
        ts_stretch stretch = ts_stretch_at(&w->stretches, end);
        if (!add_to_batch(w->spill, w->stretches.part->offset, &stretch))
            break;
        fetch_what_is_kept(w, &stretch);
    }
    for (; *next < end; ++*next) {
        ts_stretch stretch = ts_stretch_at(&w->stretches, *next);
        TS_TRY(write_stretch(w, &stretch));
    }
    return end < w->stretches.count ? send_batch(w->spill) : TS_OK;
}

ts_status ts_spill_write(ts_spill *spill, const ts_spill_part *to, ts_copy_mode mode,
                         const ts_view *from)
{
    writing w = { spill, .mode = mode, .from = from };
    int64_t end;
    TS_TRY(ts_spill_cut(spill, to, &w.stretches, &end));
    ts_status status = ts_spill_file_check_limit(&spill->file, end);
    if (status == TS_OK && mode == TS_COPY_ZERO && ts_box_equal(&to->box, &to->frame) &&
        ts_spill_file_clear(&spill->file, (ts_span){ to->offset, end }))
        return TS_OK;
    for (int64_t next = 0; next < w.stretches.count && status == TS_OK;) {
        pthread_mutex_lock(&spill->writer.lock);
        status = write_some(&w, &next);
        pthread_mutex_unlock(&spill->writer.lock);
    }
    ts_spill_forget_prefetch(spill, to);
    return status;
}
