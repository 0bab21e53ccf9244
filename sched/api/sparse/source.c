#include "api/sparse/source.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "core/growable.h"
#include "core/text.h"
#include "tensor/tensor.h"

/* What a plan assumes of an axis that has no extent. */
#define PLANNED_EXTENT 4096

static ts_status read_rows(const char *name, const ts_tensor *theirs, ts_tensor *out)
{
    TS_TRY(ts_tensor_read_part(name, theirs, out));
    if (out->part.is_part && out->part.axis != 0)
        return ts_fail(TS_ERR_ARGUMENT, "%s is in parts along axis %d; give each rank whole rows",
                       name, out->part.axis);
    return TS_OK;
}

static ts_status read_matrix(const ts_voxels_options *options, const ts_tensor *tensor,
                             ts_source *source)
{
    TS_TRY(ts_growable_read("options", options, &source->options, sizeof source->options));
    TS_TRY(read_rows(source->name, tensor, &source->tensor));
    ts_shape shape = ts_tensor_shape(&source->tensor);
    source->rows = shape.size[0];
    source->axes = shape.size[1] - !source->is_points;
    if (shape.rank != 2 || source->axes < 2 || source->axes > TS_MAX_SPARSE_AXES)
        return ts_fail(TS_ERR_ARGUMENT, "%s is %s; give it the shape %s, with 2, 3 or 4 axes",
                       source->name, ts_shape_label(&shape).text,
                       source->is_points ? "[points, axes]" : "[voxels, 1 + axes], batch first");
    for (int axis = 0; axis < source->axes; axis++) {
        int64_t extent = source->options.extent[axis];
        if (extent < 0 || extent > TS_COORDINATE_LIMIT)
            return ts_fail(TS_ERR_ARGUMENT,
                           "options.extent[%d] is %" PRId64
                           "; give one from 1 to 2^40, or 0 for none",
                           axis, extent);
    }
    return TS_OK;
}

/* A GPU's copies convert no integers. */
static ts_status check_integers(const char *name, const ts_tensor *tensor, bool takes_int32)
{
    ts_dtype dtype = (ts_dtype)tensor->dtype;
    if (!ts_dtype_is_integer(dtype))
        return ts_fail(TS_ERR_ARGUMENT, "%s is %s; give integers%s", name, ts_dtype_name(dtype),
                       takes_int32 ? ", or use ts_voxels_from_points()" : "");
    if (tensor->memory != TS_MEMORY_HOST && dtype != TS_INT64 &&
        !(takes_int32 && dtype == TS_INT32))
        return ts_fail(TS_ERR_ARGUMENT, "%s is %s on a GPU; there it must be %sint64", name,
                       ts_dtype_name(dtype), takes_int32 ? "int32 or " : "");
    return TS_OK;
}

ts_status ts_source_of_coordinates(const ts_voxels_options *options, const ts_tensor *coordinates,
                                   ts_source *out)
{
    *out = (ts_source){ .name = "coordinates" };
    TS_TRY(read_matrix(options, coordinates, out));
    out->is_wide = out->tensor.dtype > TS_INT32;
    return check_integers(out->name, &out->tensor, true);
}

static ts_status check_grid(ts_source *source)
{
    bool is_double = source->tensor.dtype == TS_FLOAT64;
    for (int axis = 0; axis < source->axes; axis++) {
        double *size = &source->options.voxel_size[axis];
        *size = *size == 0 ? 1 : *size;
        if (!(*size >= (is_double ? DBL_MIN : FLT_MIN) && *size <= (is_double ? DBL_MAX : FLT_MAX)))
            return ts_fail(TS_ERR_ARGUMENT,
                           "options.voxel_size[%d] is %g; give a size above zero that the type of "
                           "the points holds",
                           axis, *size);
        if (!(fabs(source->options.origin[axis]) <= (is_double ? DBL_MAX : FLT_MAX)))
            return ts_fail(TS_ERR_ARGUMENT, "options.origin[%d] is %g; give a finite one", axis,
                           source->options.origin[axis]);
    }
    return TS_OK;
}

ts_status ts_source_of_points(const ts_voxels_options *options, const ts_tensor *points,
                              const ts_tensor *batches, ts_source *out)
{
    *out =
        (ts_source){ .name = "points", .is_points = true, .has_batches = batches, .is_wide = true };
    TS_TRY(read_matrix(options, points, out));
    TS_TRY(check_grid(out));
    if (!batches)
        return TS_OK;
    TS_TRY(read_rows("batches", batches, &out->batches));
    ts_shape shape = ts_tensor_shape(&out->batches);
    if (shape.rank != 1 || shape.size[0] != out->rows)
        return ts_fail(TS_ERR_ARGUMENT,
                       "batches is %s; give it one axis of %" PRId64 ", a batch for each point",
                       ts_shape_label(&shape).text, out->rows);
    return check_integers("batches", &out->batches, false);
}

int64_t ts_source_add(const ts_source *source, ts_build *build)
{
    int64_t inputs[2] = { ts_build_input(build, source->name, source->tensor) };
    if (!source->is_points)
        return inputs[0];
    if (source->has_batches)
        inputs[1] = ts_build_input(build, "batches", source->batches);
    ts_quantise_settings settings = { .is_double = source->tensor.dtype == TS_FLOAT64 };
    for (int axis = 0; axis < source->axes; axis++) {
        settings.size[axis] = source->options.voxel_size[axis];
        settings.origin[axis] = source->options.origin[axis];
    }
    return ts_build_apply(build, &ts_quantise_op, &settings, sizeof settings, inputs,
                          1 + source->has_batches);
}

static ts_key_bounds allowed_by(const ts_source *source)
{
    ts_key_bounds allowed = { .fields = 1 + source->axes, .high = { TS_COORDINATE_LIMIT - 1 } };
    for (int axis = 0; axis < source->axes; axis++) {
        int64_t extent = source->options.extent[axis];
        allowed.low[1 + axis] = extent ? 0 : 1 - TS_COORDINATE_LIMIT;
        allowed.high[1 + axis] = (extent ? extent : TS_COORDINATE_LIMIT) - 1;
    }
    return allowed;
}

static ts_status refuse_stray(const ts_source *source, int64_t row, const int64_t *fields)
{
    ts_key_bounds allowed = allowed_by(source);
    int f = 0;
    while (f < source->axes && fields[f] >= allowed.low[f] && fields[f] <= allowed.high[f])
        f++;
    for (int axis = 0; source->is_points && axis < source->axes; axis++)
        if (fields[1 + axis] == TS_COORDINATE_NOT_FINITE)
            return ts_fail(TS_ERR_ARGUMENT,
                           "row %" PRId64
                           " of points is NaN or infinite on axis %d; drop such points",
                           row, axis);
    if (f == 0)
        return ts_fail(TS_ERR_ARGUMENT,
                       "row %" PRId64 " of %s is in batch %" PRId64
                       "; number the batches from zero, and below 2^40",
                       row, source->name, fields[0]);
    char place[32] = "very far away";
    if (!source->is_points || fields[f] != TS_COORDINATE_TOO_FAR)
        snprintf(place, sizeof place, "at %" PRId64, fields[f]);
    if (source->options.extent[f - 1])
        return ts_fail(TS_ERR_ARGUMENT,
                       "row %" PRId64 " of %s is %s on axis %d, outside its extent of %" PRId64
                       "; drop it, or raise the extent",
                       row, source->name, place, f - 1, source->options.extent[f - 1]);
    return ts_fail(TS_ERR_ARGUMENT,
                   "row %" PRId64 " of %s is %s on axis %d, which does not fit the key: no "
                   "coordinate may reach 2^40; drop it, or use larger voxels",
                   row, source->name, place, f - 1);
}

static void narrow(ts_tensor *tensor, ts_span rows)
{
    ts_part *part = &tensor->part;
    ts_span held =
        part->is_part ? (ts_span){ part->begin, part->end } : (ts_span){ 0, tensor->shape[0] };
    ts_span kept = { ts_clamp(held.begin, rows.begin, rows.end),
                     ts_clamp(held.end, rows.begin, rows.end) };
    int64_t size = (int64_t)ts_dtype_size((ts_dtype)tensor->dtype);
    if (ts_span_size(kept) > 0 && kept.begin > held.begin)
        tensor->data = (char *)tensor->data + (kept.begin - held.begin) * tensor->strides[0] * size;
    tensor->shape[0] = ts_span_size(rows);
    if (part->is_part)
        *part = (ts_part){ 1, 0, kept.begin - rows.begin, kept.end - rows.begin };
}

/* Measures some of the rows. Release `records` after a failure too. */
static ts_status find_records(const ts_source *source, ts_build *build, ts_span rows,
                              ts_stash *records)
{
    ts_source part = *source;
    narrow(&part.tensor, rows);
    if (source->has_batches)
        narrow(&part.batches, rows);
    ts_bounds_settings settings = { source->is_wide, allowed_by(source) };
    int64_t value = ts_source_add(&part, build);
    value = ts_build_apply(build, &ts_bounds_op, &settings, sizeof settings, &value, 1);
    ts_build_keep(build, value, records);
    return ts_build_run(build);
}

static bool has_stray(const int64_t *record)
{
    return record[TS_BOUNDS_STRAY] >= 0;
}

/* Takes in a record, unless it has a stray or the bounds would not fit a key. They may be empty. */
static bool widen(ts_key_bounds *bounds, bool is_empty, const int64_t *record)
{
    ts_key_bounds wider = *bounds;
    for (int64_t f = 0; f < bounds->fields; f++) {
        int64_t low = record[TS_BOUNDS_LOW + f];
        int64_t high = record[TS_BOUNDS_HIGH + f];
        wider.low[f] = is_empty ? low : ts_min(bounds->low[f], low);
        wider.high[f] = is_empty ? high : ts_max(bounds->high[f], high);
    }
    if (has_stray(record) || ts_key_bits(&wider) > TS_KEY_BITS)
        return false;
    *bounds = wider;
    return true;
}

/* `bounds` hold the rows before these, but cannot take in all of these. */
static ts_status refuse_one_of(const ts_source *source, ts_build *build, ts_span rows,
                               ts_key_bounds *bounds)
{
    bool is_last = ts_span_size(rows) == 1;
    int64_t middle = is_last ? rows.end : (rows.begin + rows.end) / 2;
    int64_t record[TS_BOUNDS_WORDS];
    ts_stash stash = { 0 };
    ts_status status = find_records(source, build, (ts_span){ rows.begin, middle }, &stash);
    if (status == TS_OK)
        memcpy(record, stash.words, sizeof record);
    ts_stash_release(&stash);
    TS_TRY(status);

    if (!is_last) {
        *(widen(bounds, rows.begin == 0, record) ? &rows.begin : &rows.end) = middle;
        return refuse_one_of(source, build, rows, bounds);
    }
    if (has_stray(record))
        return refuse_stray(source, rows.begin, record + TS_BOUNDS_STRAY_ROW);
    char ranges[TS_KEY_FIELDS * 64];
    for (int f = 0, used = 0; f < bounds->fields; f++)
        used += snprintf(ranges + used, sizeof ranges - (size_t)used,
                         "%s%" PRId64 " beside %" PRId64 " to %" PRId64, f ? ", " : "",
                         record[TS_BOUNDS_LOW + f], bounds->low[f], bounds->high[f]);
    return ts_fail(
        TS_ERR_ARGUMENT,
        "row %" PRId64 " of %s does not fit the key: with the rows before it, the ranges of "
        "the batch and the axes take over %d bits (%s); drop the far voxels, or use larger ones",
        rows.begin, source->name, TS_KEY_BITS, ranges);
}

ts_status ts_source_measure(const ts_source *source, ts_build *build, ts_key_bounds *out)
{
    *out = (ts_key_bounds){ .fields = 1 + source->axes };
    ts_stash records = { 0 };
    ts_status status = find_records(source, build, (ts_span){ 0, source->rows }, &records);
    int64_t good = 0;
    while (status == TS_OK && !build->plan_only && good < source->rows &&
           widen(out, good == 0, records.words + good / TS_BOUNDS_ROWS * TS_BOUNDS_WORDS))
        good += TS_BOUNDS_ROWS;
    ts_stash_release(&records);
    TS_TRY(status);

    for (int axis = 0; build->plan_only && axis < source->axes; axis++)
        out->high[1 + axis] = ts_min(allowed_by(source).high[1 + axis], PLANNED_EXTENT - 1);
    if (build->plan_only || good >= source->rows)
        return TS_OK;
    return refuse_one_of(source, build,
                         (ts_span){ good, ts_min(good + TS_BOUNDS_ROWS, source->rows) }, out);
}
