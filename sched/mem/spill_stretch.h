/* A part of a spilled tensor, cut into the stretches of the file that one system call moves. */
#ifndef TS_MEM_SPILL_STRETCH_H
#define TS_MEM_SPILL_STRETCH_H

#include "mem/spill.h"

/* A stretch takes `step` indices of the axis at `depth` in the layout, all that the part has of the
 * axes inside it, and one index of the others. Stretches are numbered in the file's order. */
typedef struct ts_stretches {
    const ts_spill_part *part;
    ts_view tensor; /* without data */
    int depth;
    int64_t step;
    int64_t count;
} ts_stretches;

typedef struct ts_stretch {
    ts_box box;
    ts_span range; /* of the file's bytes, from the box's first element to its last */
    bool has_gaps; /* which hold other elements */
} ts_stretch;

/* `longest_bytes` is at least one element. The part must outlive the result. */
ts_stretches ts_stretches_of(const ts_spill_part *part, int64_t longest_bytes);
ts_stretch ts_stretch_at(const ts_stretches *stretches, int64_t index);

/* The stretch's elements, in a buffer that holds its range. */
ts_view ts_stretch_view(const ts_stretches *stretches, const ts_stretch *stretch, void *buffer);

/* Whether a view of the stretch's box has the very bytes of its range. */
bool ts_stretch_matches(const ts_stretches *stretches, const ts_stretch *stretch,
                        const ts_view *view);

#endif
