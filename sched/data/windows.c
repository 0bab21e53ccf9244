#include "data/windows.h"

#include <inttypes.h>

#include "core/alloc.h"
#include "core/growable.h"
#include "core/integer.h"
#include "data/frames.h"

static ts_status check_windows(const ts_windows *windows)
{
    if (!windows)
        return ts_fail(TS_ERR_ARGUMENT, "windows is NULL; make them with ts_windows_create()");
    return TS_OK;
}

static ts_status check_labels(const ts_sequences *sequences, const ts_sequences *labels)
{
    int64_t frames = sequences->frames.shape.size[0];
    if (labels->count == 1 && ts_sequence_length(labels, 0) != frames)
        return ts_fail(TS_ERR_ARGUMENT,
                       "labels has %" PRId64 " entries for %" PRId64 " frames; give one for each",
                       ts_sequence_length(labels, 0), frames);
    if (labels->count == 1)
        return TS_OK;
    if (labels->count != sequences->count)
        return ts_fail(TS_ERR_ARGUMENT,
                       "labels has %" PRId64 " sequences, but the data has %" PRId64
                       "; give one for each",
                       labels->count, sequences->count);
    for (int64_t i = 0; i < labels->count; i++)
        if (ts_sequence_length(labels, i) != ts_sequence_length(sequences, i))
            return ts_fail(TS_ERR_ARGUMENT,
                           "sequence %" PRId64 " has %" PRId64 " frames, but %" PRId64
                           " labels; give one for each",
                           i, ts_sequence_length(sequences, i), ts_sequence_length(labels, i));
    return TS_OK;
}

static ts_status check_options(const ts_sequences *sequences, const ts_windows_options *options)
{
    if (options->length < 0 || options->stride < 0)
        return ts_fail(TS_ERR_ARGUMENT,
                       "length is %" PRId64 " and stride is %" PRId64 "; neither may be negative",
                       options->length, options->stride);
    int64_t length = ts_max(options->length, 1);
    if (options->label_lag < 0 || options->label_lag >= length)
        return ts_fail(TS_ERR_ARGUMENT,
                       "label_lag is %" PRId64 "; give 0 to %" PRId64 ", to stay inside a window",
                       options->label_lag, length - 1);
    if (options->label_lag && options->all_labels)
        return ts_fail(TS_ERR_ARGUMENT, "label_lag and all_labels are both set; set only one");
    return options->labels ? check_labels(sequences, options->labels) : TS_OK;
}

static ts_status cut_excerpt(const char *name, ts_excerpt excerpt, ts_excerpt *out)
{
    const ts_view *frames = &excerpt.source->frames;
    if (frames->shape.rank + excerpt.has_axis > TS_MAX_RANK)
        return ts_fail(TS_ERR_ARGUMENT,
                       "the %s have %d axes, and a batch needs one more; merge two", name,
                       TS_MAX_RANK);
    excerpt.bytes = ts_saturating_mul(ts_frame_bytes(frames), excerpt.length);
    if (excerpt.bytes > TS_MAX_ELEMENTS)
        return ts_fail(TS_ERR_ARGUMENT, "length is %" PRId64 "; keep a window within 2^48 bytes",
                       excerpt.length);
    excerpt.source->references++;
    *out = excerpt;
    return TS_OK;
}

static ts_status lay_out(ts_sequences *sequences, const ts_windows_options *options,
                         ts_windows *windows)
{
    ts_excerpt excerpt = { sequences, 0, ts_max(options->length, 1), options->length > 0, 0 };
    TS_TRY(cut_excerpt("sequences", excerpt, &windows->values));
    windows->stride = ts_max(options->stride, 1);
    for (int64_t i = 0; i < sequences->count; i++) {
        int64_t spare = ts_sequence_length(sequences, i) - excerpt.length;
        windows->count += spare < 0 ? 0 : spare / windows->stride + 1;
        windows->firsts[i + 1] = windows->count;
    }

    if (!options->all_labels)
        excerpt = (ts_excerpt){ .skipped = excerpt.length - 1 - options->label_lag, .length = 1 };
    excerpt.source = options->labels;
    return options->labels ? cut_excerpt("labels", excerpt, &windows->labels) : TS_OK;
}

ts_status ts_windows_create(ts_sequences *sequences, const ts_windows_options *options,
                            ts_windows **out)
{
    if (!out)
        return ts_fail(TS_ERR_ARGUMENT, "out is NULL; pass the address of a ts_windows pointer");
    *out = NULL;
    TS_TRY(ts_sequences_describe(sequences, NULL, NULL));
    ts_windows_options ours;
    TS_TRY(ts_growable_read("options", options, &ours, sizeof ours));
    TS_TRY(check_options(sequences, &ours));
    ts_windows *windows =
        ts_calloc(1, sizeof *windows + (size_t)(sequences->count + 1) * sizeof *windows->firsts);
    if (!windows)
        return TS_ERR_MEMORY;
    windows->references = 1;

    ts_status status = lay_out(sequences, &ours, windows);
    if (status == TS_OK)
        *out = windows;
    else
        ts_windows_destroy(windows);
    return status;
}

static ts_status describe(const char *name, const ts_excerpt *excerpt, int64_t count,
                          ts_tensor *out)
{
    if (!out)
        return TS_OK;
    ts_tensor tensor = { 0 };
    if (excerpt->source) {
        ts_view view = excerpt->source->frames;
        view.shape.size[0] = excerpt->length;
        ts_shape item = excerpt->has_axis
                            ? ts_frames_move_axis(&view, 0, excerpt->source->axis).shape
                            : ts_frame_shape(&view);
        tensor.dtype = (int32_t)view.dtype;
        tensor.rank = (int32_t)item.rank + 1;
        int64_t stride = 1;
        for (int axis = tensor.rank - 1; axis >= 0; axis--) {
            tensor.shape[axis] = axis ? item.size[axis - 1] : count;
            tensor.strides[axis] = stride;
            stride = ts_saturating_mul(stride, ts_max(tensor.shape[axis], 1));
        }
    }
    return ts_growable_write(name, &tensor, sizeof tensor, out);
}

ts_status ts_windows_describe(const ts_windows *windows, ts_tensor *values, ts_tensor *labels)
{
    TS_TRY(check_windows(windows));
    TS_TRY(describe("values", &windows->values, windows->count, values));
    return describe("labels", &windows->labels, windows->count, labels);
}

/* The last whose first window is not past `index`; those before it may have none. */
static int64_t sequence_of(const ts_windows *windows, int64_t index)
{
    int64_t low = 0;
    int64_t high = windows->values.source->count;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        *(windows->firsts[middle] <= index ? &low : &high) = middle;
    }
    return low;
}

/* Among the frames of all sequences. */
static int64_t first_frame(const ts_windows *windows, int64_t index)
{
    int64_t sequence = sequence_of(windows, index);
    return windows->values.source->starts[sequence] +
           (index - windows->firsts[sequence]) * windows->stride;
}

static ts_status check_index(const ts_windows *windows, int64_t index)
{
    if (index < 0 || index >= windows->count)
        return ts_fail(TS_ERR_ARGUMENT,
                       "there is no window %" PRId64 "; there are %" PRId64 ", counted from 0",
                       index, windows->count);
    return TS_OK;
}

ts_status ts_windows_locate(const ts_windows *windows, int64_t index, int64_t *out_sequence,
                            int64_t *out_frame)
{
    TS_TRY(check_windows(windows));
    TS_TRY(check_index(windows, index));
    if (!out_sequence || !out_frame)
        return ts_fail(TS_ERR_ARGUMENT, "out_sequence or out_frame is NULL; pass a place for each");
    *out_sequence = sequence_of(windows, index);
    *out_frame = (index - windows->firsts[*out_sequence]) * windows->stride;
    return TS_OK;
}

static ts_view frames_at(const ts_excerpt *excerpt, int64_t first)
{
    return ts_frames_slice(&excerpt->source->frames, first + excerpt->skipped, excerpt->length);
}

void ts_windows_announce(const ts_windows *windows, const int64_t *indices, int64_t count)
{
    const ts_excerpt *excerpts[] = { &windows->values, &windows->labels };
    for (int64_t i = 0; i < count; i++)
        for (int which = 0; which < TS_COUNT(excerpts); which++)
            if (excerpts[which]->bytes > 0) {
                ts_view frames = frames_at(excerpts[which], first_frame(windows, indices[i]));
                ts_frames_announce(&frames);
            }
}

static void copy_excerpt(const ts_excerpt *excerpt, int64_t first, char *batch, int64_t place)
{
    if (!batch || excerpt->bytes == 0)
        return;
    ts_view frames = frames_at(excerpt, first);
    ts_view arranged = ts_frames_move_axis(&frames, 0, excerpt->source->axis);
    ts_frames_copy(&arranged, batch + place * excerpt->bytes);
}

void ts_windows_gather(const ts_windows *windows, const int64_t *indices, int64_t count,
                       char *values, char *labels)
{
    for (int64_t i = 0; i < count; i++) {
        int64_t first = first_frame(windows, indices[i]);
        copy_excerpt(&windows->values, first, values, i);
        copy_excerpt(&windows->labels, first, labels, i);
    }
}

ts_status ts_windows_read(const ts_windows *windows, const int64_t *indices, int64_t count,
                          void *values, void *labels)
{
    TS_TRY(check_windows(windows));
    if (count < 0 || (count > 0 && !indices))
        return ts_fail(TS_ERR_ARGUMENT, "count is %" PRId64 "%s; pass a list and its length", count,
                       indices ? "" : " and indices is NULL");
    if (labels && !windows->labels.source)
        return ts_fail(TS_ERR_ARGUMENT, "the windows have no labels; pass NULL for them");
    for (int64_t i = 0; i < count; i++)
        TS_TRY(check_index(windows, indices[i]));
    ts_windows_gather(windows, indices, count, values, labels);
    return TS_OK;
}

void ts_windows_destroy(ts_windows *windows)
{
    if (!windows || --windows->references > 0)
        return;
    ts_sequences_destroy(windows->values.source);
    ts_sequences_destroy(windows->labels.source);
    ts_free(windows);
}
