#include "host/copy.h"

#include <stdlib.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "core/integer.h"
#include "host/convert.h"
#include "host/transpose.h"

enum {
    BLOCK = 4096,           /* elements that a thread handles at a time */
    LINE = 16,              /* float32 elements in a cache line */
    AHEAD = 4,              /* runs between the fetch of one and its use */
    PARALLEL_FROM = 1 << 15 /* elements that are worth waking a thread for */
};

/* A copy cut into blocks of rows and columns. Columns run along the destination's fastest axis;
 * in a transposing copy, rows run along the source's. */
typedef struct blocking {
    ts_copy copy;
    bool transposes, uncached;
    int row_axis, column_axis;
    int64_t size[TS_MAX_RANK]; /* of a block */
    int order[TS_MAX_RANK];    /* the axes, from the one on which blocks advance first */
    int64_t count;
} blocking;

static bool is_plain_float(const ts_view *view, int axis)
{
    return view->dtype == TS_FLOAT32 && !view->byte_swapped && view->strides[axis] == 1;
}

static char *advance(const ts_view *view, char *data, int axis, int64_t steps)
{
    return data + steps * view->strides[axis] * (int64_t)ts_dtype_size(view->dtype);
}

/* Only whole cache lines go round the caches, since part of one would be slow. */
static void copy_bytes(const blocking *b, char *to, const char *from, size_t bytes)
{
    size_t done = 0;
#ifdef __SSE2__
    size_t line = LINE * sizeof(float);
    size_t head = -(uintptr_t)to % line;
    if (b->uncached && bytes >= head + line) {
        memcpy(to, from, head);
        size_t end = head + (bytes - head) / line * line;
        for (done = head; done < end; done += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(to + done),
                             _mm_loadu_si128((const __m128i *)(from + done)));
    }
#else
    (void)b;
#endif
    memcpy(to + done, from + done, bytes - done);
}

static bool moves_bytes(const blocking *b)
{
    const ts_view *to = &b->copy.to;
    const ts_view *from = &b->copy.from;
    return b->copy.mode == TS_COPY_SET && to->dtype == from->dtype && !from->byte_swapped &&
           to->strides[b->column_axis] == 1 && from->strides[b->column_axis] == 1;
}

static void copy_rows(const blocking *b, char *to_data, char *from_data, int64_t rows,
                      int64_t columns)
{
    const ts_view *to = &b->copy.to;
    const ts_view *from = &b->copy.from;
    int axis = b->column_axis;
    bool same = moves_bytes(b);
    float buffer[BLOCK];
    if (b->copy.mode == TS_COPY_ZERO)
        memset(buffer, 0, (size_t)columns * sizeof *buffer);

    for (int64_t row = 0; row < rows; row++) {
        char *target = advance(to, to_data, b->row_axis, row);
        const void *source = advance(from, from_data, b->row_axis, row);
        if (same) {
            copy_bytes(b, target, source, (size_t)columns * ts_dtype_size(to->dtype));
            continue;
        }
        if (b->copy.mode == TS_COPY_ZERO) {
            source = buffer;
        } else if (!is_plain_float(from, axis)) {
            ts_convert_load(source, from->dtype, from->byte_swapped, from->strides[axis], columns,
                            buffer);
            source = buffer;
        }
        ts_convert_store(source, columns, b->copy.mode == TS_COPY_ADD, to->dtype, to->strides[axis],
                         target);
    }
}

/* The processor's own prefetcher cannot follow dozens of short runs. */
static void fetch(const char *run, int64_t floats)
{
    for (int64_t i = 0; i < floats; i += LINE)
        __builtin_prefetch(run + i * (int64_t)sizeof(float));
}

/* Planes a power of two apart compete for one cache set, so each side is only ever touched in whole
 * runs, and the shuffling happens between two small buffers. */
static void transpose_block(const blocking *b, char *to_data, char *from_data, int64_t rows,
                            int64_t columns)
{
    const ts_view *to = &b->copy.to;
    const ts_view *from = &b->copy.from;
    _Alignas(64) float loaded[BLOCK];
    _Alignas(64) float turned[BLOCK];

    for (int64_t column = 0; column < columns; column++) {
        if (column + AHEAD < columns && is_plain_float(from, b->row_axis))
            fetch(advance(from, from_data, b->column_axis, column + AHEAD), rows);
        ts_convert_load(advance(from, from_data, b->column_axis, column), from->dtype,
                        from->byte_swapped, from->strides[b->row_axis], rows,
                        loaded + column * rows);
    }
    ts_transpose(loaded, rows, rows, columns, columns, turned);
    for (int64_t row = 0; row < rows; row++) {
        const float *source = turned + row * columns;
        char *target = advance(to, to_data, b->row_axis, row);
        if (row + AHEAD < rows && !b->uncached && is_plain_float(to, b->column_axis))
            fetch(advance(to, target, b->row_axis, AHEAD), columns);
        if (b->copy.mode == TS_COPY_SET && is_plain_float(to, b->column_axis))
            copy_bytes(b, target, (const char *)source, (size_t)columns * sizeof *source);
        else
            ts_convert_store(source, columns, b->copy.mode == TS_COPY_ADD, to->dtype,
                             to->strides[b->column_axis], target);
    }
}

/* The other two pass through float32. This is for small sums and for coordinates of unusual types
 * or strides, so a plain loop will do. */
static void copy_exactly(const blocking *b, char *to_data, char *from_data, int64_t rows,
                         int64_t columns)
{
    const ts_view *to = &b->copy.to;
    const ts_view *from = &b->copy.from;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++) {
            char *target =
                advance(to, advance(to, to_data, b->row_axis, row), b->column_axis, column);
            char *source =
                advance(from, advance(from, from_data, b->row_axis, row), b->column_axis, column);
            ts_convert_exactly(b->copy.mode, source, from->dtype, from->byte_swapped, to->dtype,
                               target);
        }
}

static void copy_block(const blocking *b, int64_t index)
{
    const ts_shape *shape = &b->copy.to.shape;
    char *to = b->copy.to.data;
    char *from = b->copy.from.data;
    int64_t size[TS_MAX_RANK] = { 0 };
    for (int i = 0; i < shape->rank; i++) {
        int axis = b->order[i];
        int64_t blocks = ts_ceil_div(shape->size[axis], b->size[axis]);
        int64_t begin = index % blocks * b->size[axis];
        index /= blocks;
        size[axis] = ts_min(b->size[axis], shape->size[axis] - begin);
        to = advance(&b->copy.to, to, axis, begin);
        from = advance(&b->copy.from, from, axis, begin);
    }
    int64_t rows = b->row_axis == b->column_axis ? 1 : size[b->row_axis];
    if (!ts_dtype_is_result(b->copy.to.dtype) && !moves_bytes(b))
        copy_exactly(b, to, from, rows, size[b->column_axis]);
    else if (b->transposes)
        transpose_block(b, to, from, rows, size[b->column_axis]);
    else
        copy_rows(b, to, from, rows, size[b->column_axis]);
}

static blocking cut(const ts_copy *copy)
{
    blocking b = { .copy = ts_copy_simplify(copy), .count = 1 };
    const ts_shape *shape = &b.copy.to.shape;
    const int64_t *from_strides = b.copy.from.strides;
    b.column_axis = (int)shape->rank - 1;

    int fastest = b.column_axis;
    for (int axis = 0; axis < shape->rank; axis++) {
        b.size[axis] = 1;
        if (from_strides[axis] != 0 && llabs(from_strides[axis]) < llabs(from_strides[fastest]))
            fastest = axis;
    }
    b.transposes = fastest != b.column_axis;
    b.row_axis = b.transposes ? fastest : (int)ts_max(b.column_axis - 1, 0);

    /* A transposing block is a few channels of many pixels, and the next takes the next channels.
     */
    int first = b.column_axis;
    int second = b.row_axis;
    if (b.transposes && llabs(b.copy.to.strides[b.row_axis]) > llabs(from_strides[b.column_axis])) {
        first = b.row_axis;
        second = b.column_axis;
    }
    b.size[first] = ts_min(shape->size[first], b.transposes ? 2 * LINE : BLOCK);
    int placed = 0;
    b.order[placed++] = first;
    if (second != first) {
        b.size[second] = BLOCK / b.size[first];
        b.order[placed++] = second;
    }
    for (int axis = b.column_axis; axis >= 0; axis--) {
        if (axis != first && axis != second)
            b.order[placed++] = axis;
        b.count *= ts_ceil_div(shape->size[axis], b.size[axis]);
    }
    return b;
}

static void run(const ts_copy *copy, int threads, bool uncached)
{
    int64_t elements = ts_shape_volume(&copy->to.shape);
    if (elements == 0)
        return;
    blocking b = cut(copy);
    b.uncached = uncached;
#pragma omp parallel num_threads(threads) if (elements >= PARALLEL_FROM)
    {
#pragma omp for schedule(static) nowait
        for (int64_t index = 0; index < b.count; index++)
            copy_block(&b, index);
#ifdef __SSE2__
        _mm_sfence();
#endif
    }
}

void ts_host_copy(const ts_copy *copy, int threads)
{
    run(copy, threads, false);
}

void ts_host_copy_uncached(const ts_copy *copy, int threads)
{
    run(copy, threads, true);
}
