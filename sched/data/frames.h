/* Views whose first axis counts frames, and exact copies of them. */
#ifndef TS_DATA_FRAMES_H
#define TS_DATA_FRAMES_H

#include "core/view.h"

/* As numpy.moveaxis. */
ts_view ts_frames_move_axis(const ts_view *view, int64_t from, int64_t to);

ts_view ts_frames_slice(const ts_view *frames, int64_t first, int64_t count);

/* The shape of one frame, and its size. */
ts_shape ts_frame_shape(const ts_view *frames);
int64_t ts_frame_bytes(const ts_view *frames);

/* Copies a view of any type to row-major memory, bit for bit but for the byte order, which becomes
 * this machine's. Unlike ts_host_copy() it keeps clear of OpenMP, which hangs after a fork. */
void ts_frames_copy(const ts_view *from, void *to);

/* Asks the disk for mapped frames that will be copied soon. */
void ts_frames_announce(const ts_view *frames);

#endif
