/* A nameless file that holds whole tensors, so that it vanishes however the process ends. A control
 * group counts the page cache, so no more than a window of the file is ever left there. */
#ifndef TS_MEM_SPILL_H
#define TS_MEM_SPILL_H

#include "core/status.h"
#include "core/view.h"

typedef struct ts_spill ts_spill;

/* Part of a tensor that lies in the file, dense and channels-last. */
typedef struct ts_spill_part {
    int64_t offset; /* of the tensor, a multiple of 256 */
    ts_dtype dtype; /* a result type, or float64 */
    ts_box frame;   /* all of the tensor */
    ts_box box;
} ts_spill_part;

/* A NULL or empty `directory` is the default one. The window is all the host memory that the file
 * takes. */
ts_status ts_spill_open(const char *directory, int64_t window_bytes, ts_spill **out);

/* Makes sure that the disk has room for this much, and keeps the contents. After TS_ERR_FILE the
 * file is as it was. */
ts_status ts_spill_reserve(ts_spill *spill, int64_t bytes);
int64_t ts_spill_size(const ts_spill *spill);

/* These three may be called from several threads at once, for elements that no other is writing.
 * The view is on the host, and has the box's shape; the terms are those of a ts_copy. */
ts_status ts_spill_read(ts_spill *spill, const ts_spill_part *from, ts_copy_mode mode,
                        const ts_view *to);
ts_status ts_spill_write(ts_spill *spill, const ts_spill_part *to, ts_copy_mode mode,
                         const ts_view *from);
/* Starts to read a part that will be asked for next, without waiting. Returns false, having done
 * nothing, while the window has no room for it beside those that have not been read yet. */
bool ts_spill_prefetch(ts_spill *spill, const ts_spill_part *part);

/* Waits for what has been written, reports its failures, and empties the window. */
ts_status ts_spill_settle(ts_spill *spill);

/* Accepts NULL. */
void ts_spill_close(ts_spill *spill);

#endif
