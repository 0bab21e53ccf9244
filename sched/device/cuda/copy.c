/* Copies are kernels: the driver's 2-D copies may refuse an arena's pitches, and cannot convert. */
#include "device/cuda/copy.h"

#include <stdlib.h>

#include "core/integer.h"
#include "device/cuda/copy_args.h"
#include "device/cuda/launch.h"

TS_GPU_FATBIN(ts_fatbin_device_cuda_copy);
static const ts_gpu_kernel words_kernel = { ts_fatbin_device_cuda_copy, "ts_copy_words" };
static const ts_gpu_kernel convert_kernel = { ts_fatbin_device_cuda_copy, "ts_copy_convert" };
static const ts_gpu_kernel transpose_kernel = { ts_fatbin_device_cuda_copy, "ts_copy_transpose" };
static const ts_gpu_kernel doubles_kernel = { ts_fatbin_device_cuda_copy, "ts_copy_add_doubles" };

#define WIDEST_WORD 16

/* Along a shorter axis, most threads of a square would idle, and a warp of the plain kernel touches
 * few cache lines anyway. */
#define SHORTEST_TRANSPOSED_AXIS 8

/* The first `rank` axes of a copy, less `skipped`, which may be -1. */
static ts_copy_walk walk_of(const ts_copy *copy, int64_t rank, int skipped)
{
    ts_copy_walk walk = { .count = 1, .size = { 1 } };
    for (int axis = 0; axis < rank; axis++) {
        if (axis == skipped)
            continue;
        walk.size[walk.rank] = copy->to.shape.size[axis];
        walk.to_stride[walk.rank] = copy->to.strides[axis];
        walk.from_stride[walk.rank] = copy->from.strides[axis];
        walk.count *= walk.size[walk.rank++];
    }
    return walk;
}

static ts_copy_ends ends_of(const ts_copy *copy)
{
    return (ts_copy_ends){
        .to = copy->to.data,
        .from = copy->from.data,
        .to_dtype = (int32_t)copy->to.dtype,
        .from_dtype = (int32_t)copy->from.dtype,
        .from_bytes = (int32_t)ts_dtype_size(copy->from.dtype),
        .byte_swapped = copy->from.byte_swapped,
        .add = copy->mode == TS_COPY_ADD,
    };
}

/* Whether words of twice the size tile every row, and are aligned on both sides. */
static bool can_double(const ts_copy_words_args *args)
{
    const ts_copy_walk *walk = &args->walk;
    int64_t last = walk->rank - 1;
    if (args->word_bytes == WIDEST_WORD || walk->to_stride[last] != 1 ||
        walk->from_stride[last] != 1 || walk->size[last] % 2 != 0)
        return false;
    for (int axis = 0; axis < last; axis++)
        if (walk->to_stride[axis] % 2 != 0 || walk->from_stride[axis] % 2 != 0)
            return false;
    return ((uintptr_t)args->to | (uintptr_t)args->from) % (uintptr_t)(2 * args->word_bytes) == 0;
}

static ts_status copy_words(ts_stream *stream, const ts_copy *copy)
{
    ts_copy_words_args args = {
        .to = copy->to.data,
        .from = copy->mode == TS_COPY_ZERO ? NULL : copy->from.data,
        .word_bytes = (int64_t)ts_dtype_size(copy->to.dtype),
        .walk = walk_of(copy, copy->to.shape.rank, -1),
    };
    while (can_double(&args)) {
        int64_t last = args.walk.rank - 1;
        for (int axis = 0; axis < last; axis++) {
            args.walk.to_stride[axis] /= 2;
            args.walk.from_stride[axis] /= 2;
        }
        args.walk.size[last] /= 2;
        args.walk.count /= 2;
        args.word_bytes *= 2;
    }
    return ts_gpu_launch_items(stream, &words_kernel, args.walk.count, &args);
}

static ts_status copy_converting(ts_stream *stream, const ts_copy *copy)
{
    ts_copy_convert_args args = { ends_of(copy), walk_of(copy, copy->to.shape.rank, -1) };
    const ts_gpu_kernel *kernel = copy->to.dtype == TS_FLOAT64 ? &doubles_kernel : &convert_kernel;
    return ts_gpu_launch_items(stream, kernel, args.walk.count, &args);
}

/* The source's fastest axis, if it is not the destination's and both are long. Otherwise -1. */
static int transposed_axis(const ts_copy *copy)
{
    const ts_view *from = &copy->from;
    int last = (int)from->shape.rank - 1;
    int fastest = last;
    for (int axis = 0; axis < last; axis++)
        if (from->strides[axis] != 0 && from->shape.size[axis] >= SHORTEST_TRANSPOSED_AXIS &&
            llabs(from->strides[axis]) < llabs(from->strides[fastest]))
            fastest = axis;
    return fastest != last && from->shape.size[last] >= SHORTEST_TRANSPOSED_AXIS ? fastest : -1;
}

static ts_copy_axis axis_of(const ts_copy *copy, int64_t axis)
{
    return (ts_copy_axis){ copy->to.shape.size[axis], copy->to.strides[axis],
                           copy->from.strides[axis] };
}

static ts_status copy_transposing(ts_stream *stream, const ts_copy *copy, int read_axis)
{
    int64_t last = copy->to.shape.rank - 1;
    ts_copy_transpose_args args = {
        .ends = ends_of(copy),
        .read = axis_of(copy, read_axis),
        .written = axis_of(copy, last),
        .planes = walk_of(copy, last, read_axis),
    };
    int64_t squares = args.planes.count * ts_ceil_div(args.read.size, TS_TRANSPOSE_SIDE) *
                      ts_ceil_div(args.written.size, TS_TRANSPOSE_SIDE);
    return ts_gpu_launch_blocks(stream, &transpose_kernel, squares,
                                TS_TRANSPOSE_SIDE * TS_TRANSPOSE_ROWS, &args);
}

static bool keeps_bits(const ts_copy *copy)
{
    return copy->mode == TS_COPY_ZERO ||
           (copy->mode == TS_COPY_SET && copy->from.dtype == copy->to.dtype &&
            !copy->from.byte_swapped);
}

ts_status ts_gpu_copy(ts_stream *stream, const ts_copy *copy)
{
    if (ts_shape_volume(&copy->to.shape) == 0)
        return TS_OK;
    ts_copy simple = ts_copy_simplify(copy);
    /* The cells of a square hold 32 bits. */
    int read_axis = simple.to.dtype == TS_FLOAT64 ? -1 : transposed_axis(&simple);
    if (read_axis >= 0)
        return copy_transposing(stream, &simple, read_axis);
    return keeps_bits(&simple) ? copy_words(stream, &simple) : copy_converting(stream, &simple);
}
