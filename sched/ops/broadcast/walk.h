/* Making walks. */
#ifndef TS_OPS_BROADCAST_WALK_H
#define TS_OPS_BROADCAST_WALK_H

#include "core/view.h"
#include "ops/broadcast/walk_args.h"

/* A walk over one element. */
ts_walk ts_walk_start(void);

/* Adds a slower axis, or merges it into the last one if every operand runs on into it. */
void ts_walk_append(ts_walk *walk, ts_walk_axis axis);

/* In channels-last order, over views of one shape that is not empty. */
ts_walk ts_walk_of(const ts_view *result, const ts_view *first, const ts_view *second);

/* Parts the axes along which the result moves from those that are summed into it. */
void ts_walk_split(const ts_walk *walk, ts_walk *kept, ts_walk *summed);

/* The elements at the start of the walk that fall into whole runs of `length` along its first axis,
 * each at a multiple of `length`. */
int64_t ts_walk_in_runs(const ts_walk *walk, int64_t length);

#endif
