/* Strided windows onto memory, and the copies between them. */
#ifndef TS_CORE_VIEW_H
#define TS_CORE_VIEW_H

#include "core/region.h"

/* Axis 0 is the batch, or the rows of a matrix. */
#define TS_CHANNEL_AXIS 1

typedef struct ts_view {
    void *data; /* the first element; only a device may follow a pointer into its memory */
    ts_dtype dtype;
    bool byte_swapped;
    ts_shape shape;
    int64_t strides[TS_MAX_RANK]; /* in elements; zero and negative are allowed in a source */
} ts_view;

typedef enum ts_copy_mode {
    TS_COPY_SET,  /* to = from, rounded to nearest even */
    TS_COPY_ADD,  /* to += from; `to` is float32 or float64 */
    TS_COPY_ZERO, /* to = 0; `from` is ignored */
} ts_copy_mode;

/* The views have one shape, which may be empty, and do not overlap. `from` has any type; `to` has
 * a result type. `to` may also be float64, and `from` is then float64 too; or int32 or int64, which
 * are never added to, and `from` is then an integer type whose values it holds. */
typedef struct ts_copy {
    ts_copy_mode mode;
    ts_view to, from;
} ts_copy;

const char *ts_dtype_name(ts_dtype dtype);
bool ts_dtype_is_result(ts_dtype dtype);

static inline bool ts_dtype_is_integer(ts_dtype dtype)
{
    return dtype >= TS_INT8;
}

static inline int64_t ts_box_bytes(const ts_box *box, ts_dtype dtype)
{
    return ts_box_volume(box) * (int64_t)ts_dtype_size(dtype);
}

/* The axis that is `depth` places from the outermost in a layout. */
int ts_layout_axis(ts_layout layout, int64_t rank, int depth);

ts_view ts_view_dense(void *data, ts_dtype dtype, const ts_shape *shape, ts_layout layout);

/* As a caller sees it, on the host. */
ts_tensor ts_view_tensor(const ts_view *view);

/* The part `box` of a view that holds the part `frame` of a tensor. */
ts_view ts_view_crop(const ts_view *view, const ts_box *frame, const ts_box *box);

/* The same copy in the fewest axes: those of size one go, the rest are sorted so that the last is
 * the destination's fastest, and neighbours that are contiguous on both sides merge. The rank is
 * at least one. For TS_COPY_ZERO, `from` becomes `to`. */
ts_copy ts_copy_simplify(const ts_copy *copy);

#endif
