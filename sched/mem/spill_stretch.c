#include "mem/spill_stretch.h"

#include <stddef.h>

#include "core/integer.h"

/* The disk moves a whole page for a shorter run, and the call costs more than copying the gap. */
#define SHORT_RUN (4 * TS_KIB)
#define WIDEST_GAP (16 * TS_KIB)

static int axis_at(const ts_stretches *s, int depth)
{
    return ts_layout_axis(TS_CHANNELS_LAST, s->part->box.rank, depth);
}

/* Takes in axes from the innermost, until one has too wide a gap or makes a stretch too long. */
static void choose_depth(ts_stretches *s, int64_t longest_bytes)
{
    int64_t element = (int64_t)ts_dtype_size(s->part->dtype);
    int64_t length = element;
    int64_t covered_gap = 0;
    for (int depth = (int)s->part->box.rank - 1; depth >= 0; depth--) {
        int axis = axis_at(s, depth);
        int64_t size = ts_span_size(s->part->box.span[axis]);
        int64_t pitch = s->tensor.strides[axis] * element;
        int64_t gap = size > 1 ? pitch - length : 0;
        bool joins = gap <= covered_gap || (length < SHORT_RUN && gap <= WIDEST_GAP);
        s->depth = depth;
        s->step = joins ? ts_min(size, 1 + (longest_bytes - length) / pitch) : 1;
        if (s->step < size)
            return;
        length += (size - 1) * pitch;
        covered_gap = ts_max(covered_gap, gap);
    }
}

static int64_t step_at(const ts_stretches *s, int depth)
{
    return depth == s->depth ? s->step : 1;
}

ts_stretches ts_stretches_of(const ts_spill_part *part, int64_t longest_bytes)
{
    ts_shape shape = ts_box_shape(&part->frame);
    ts_stretches s = { part, ts_view_dense(NULL, part->dtype, &shape, TS_CHANNELS_LAST),
                       .depth = -1 };
    if (ts_box_volume(&part->box) == 0)
        return s;
    choose_depth(&s, longest_bytes);
    s.count = 1;
    for (int depth = 0; depth <= s.depth; depth++)
        s.count *=
            ts_ceil_div(ts_span_size(part->box.span[axis_at(&s, depth)]), step_at(&s, depth));
    return s;
}

ts_stretch ts_stretch_at(const ts_stretches *s, int64_t index)
{
    const ts_spill_part *part = s->part;
    ts_stretch stretch = { .box = part->box };
    for (int depth = s->depth; depth >= 0; depth--) {
        ts_span *span = &stretch.box.span[axis_at(s, depth)];
        int64_t step = step_at(s, depth);
        int64_t steps = ts_ceil_div(ts_span_size(*span), step);
        span->begin += index % steps * step;
        span->end = ts_min(span->end, span->begin + step);
        index /= steps;
    }

    int64_t first = 0;
    int64_t length = 1;
    for (int axis = 0; axis < part->box.rank; axis++) {
        ts_span span = stretch.box.span[axis];
        first += (span.begin - part->frame.span[axis].begin) * s->tensor.strides[axis];
        length += (ts_span_size(span) - 1) * s->tensor.strides[axis];
    }
    int64_t element = (int64_t)ts_dtype_size(part->dtype);
    stretch.range.begin = part->offset + first * element;
    stretch.range.end = stretch.range.begin + length * element;
    stretch.has_gaps = length > ts_box_volume(&stretch.box);
    return stretch;
}

ts_view ts_stretch_view(const ts_stretches *s, const ts_stretch *stretch, void *buffer)
{
    ts_view view = s->tensor;
    view.data = buffer;
    view.shape = ts_box_shape(&stretch->box);
    return view;
}

bool ts_stretch_matches(const ts_stretches *s, const ts_stretch *stretch, const ts_view *view)
{
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->shape.size[axis] > 1 && view->strides[axis] != s->tensor.strides[axis])
            return false;
    return !stretch->has_gaps && view->dtype == s->tensor.dtype && !view->byte_swapped;
}
