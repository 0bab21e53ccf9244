/* The strided, converting copy. copy.c chooses between the kernels. */
#include <string.h>

#include "device/cuda/copy_args.h"
#include "device/cuda/element.cuh"

namespace
{

struct place {
    int64_t to, from;
};

/* A contiguous copy has one axis, and so costs no division. */
__device__ place locate(const ts_copy_walk &walk, int64_t index)
{
    place at = { 0, 0 };
    for (int axis = TS_MAX_RANK - 1; axis > 0; axis--) {
        if (axis >= walk.rank)
            continue;
        int64_t outer = index / walk.size[axis];
        int64_t inner = index - outer * walk.size[axis];
        at.to += inner * walk.to_stride[axis];
        at.from += inner * walk.from_stride[axis];
        index = outer;
    }
    return { at.to + index * walk.to_stride[0], at.from + index * walk.from_stride[0] };
}

template <typename Word> __device__ void move_words(const ts_copy_words_args &args)
{
    for (int64_t i = ts_grid_first(); i < args.walk.count; i += ts_grid_step()) {
        place at = locate(args.walk, i);
        Word word = {};
        if (args.from)
            word = static_cast<const Word *>(args.from)[at.from];
        static_cast<Word *>(args.to)[at.to] = word;
    }
}

template <typename To, typename From> __device__ To bit_cast(From from)
{
    static_assert(sizeof(To) == sizeof(From), "a cast keeps the size");
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

__device__ uint64_t load_bits(const void *from, int bytes, int64_t at)
{
    switch (bytes) {
    case 1:
        return static_cast<const uint8_t *>(from)[at];
    case 2:
        return static_cast<const uint16_t *>(from)[at];
    case 4:
        return static_cast<const uint32_t *>(from)[at];
    default:
        return static_cast<const uint64_t *>(from)[at];
    }
}

__device__ uint64_t swap_bytes(uint64_t bits, int bytes)
{
    uint64_t swapped = 0;
    for (int i = 0; i < bytes; i++, bits >>= 8)
        swapped = swapped << 8 | (bits & 0xff);
    return swapped;
}

__device__ float decode(uint64_t bits, int dtype)
{
    switch (dtype) {
    case TS_FLOAT32:
        return bit_cast<float>((uint32_t)bits);
    case TS_FLOAT16:
        return __half2float(__half(__half_raw{ (unsigned short)bits }));
    case TS_BFLOAT16:
        return bit_cast<float>((uint32_t)bits << 16);
    case TS_FLOAT64:
        return (float)bit_cast<double>(bits);
    case TS_INT8:
        return (float)(int8_t)bits;
    case TS_INT16:
        return (float)(int16_t)bits;
    case TS_INT32:
        return (float)(int32_t)bits;
    case TS_INT64:
        return (float)(int64_t)bits;
    case TS_UINT64:
        return (float)bits;
    default:
        return (float)(uint32_t)bits;
    }
}

__device__ uint32_t encode(float value, int dtype)
{
    if (dtype == TS_FLOAT16)
        return __half_raw(__float2half_rn(value)).x;
    if (dtype == TS_BFLOAT16)
        return __nv_bfloat16_raw(__float2bfloat16_rn(value)).x;
    return bit_cast<uint32_t>(value);
}

/* An element of the source, as bits of the destination's type. All threads take the same branches,
 * which costs little beside the memory traffic and saves a kernel for each pair of types. */
__device__ uint32_t fetch(const ts_copy_ends &ends, int64_t at)
{
    uint64_t bits = load_bits(ends.from, ends.from_bytes, at);
    if (ends.byte_swapped)
        bits = swap_bytes(bits, ends.from_bytes);
    if (ends.from_dtype == ends.to_dtype)
        return (uint32_t)bits;
    return encode(decode(bits, ends.from_dtype), ends.to_dtype);
}

__device__ void put(const ts_copy_ends &ends, int64_t at, uint32_t bits)
{
    if (ends.add)
        static_cast<float *>(ends.to)[at] += bit_cast<float>(bits);
    else if (ends.to_dtype == TS_FLOAT32)
        static_cast<uint32_t *>(ends.to)[at] = bits;
    else
        static_cast<uint16_t *>(ends.to)[at] = (uint16_t)bits;
}

constexpr int side = TS_TRANSPOSE_SIDE;

/* The extra column puts the cells of a column in different banks. */
using square = uint32_t[side][side + 1];

/* Moves the square whose corner is at (read, written) in a plane. Neighbouring threads run along
 * one axis to read it, and along the other to write it. */
__device__ void turn_square(const ts_copy_transpose_args &args, square &cells, place plane,
                            int64_t read, int64_t written)
{
    int lane = (int)threadIdx.x % side;
    int first_row = (int)threadIdx.x / side;
    for (int row = first_row; row < side; row += TS_TRANSPOSE_ROWS) {
        int64_t r = read + lane, w = written + row;
        if (r < args.read.size && w < args.written.size)
            cells[row][lane] = fetch(args.ends, plane.from + r * args.read.from_stride +
                                                    w * args.written.from_stride);
    }
    __syncthreads();
    for (int row = first_row; row < side; row += TS_TRANSPOSE_ROWS) {
        int64_t r = read + row, w = written + lane;
        if (r < args.read.size && w < args.written.size)
            put(args.ends, plane.to + r * args.read.to_stride + w * args.written.to_stride,
                cells[lane][row]);
    }
    __syncthreads();
}

} // namespace

extern "C" __global__ void ts_copy_words(ts_copy_words_args args)
{
    if (args.word_bytes == 16)
        move_words<ts_pack<uint32_t>>(args);
    else if (args.word_bytes == 8)
        move_words<uint64_t>(args);
    else if (args.word_bytes == 4)
        move_words<uint32_t>(args);
    else
        move_words<uint16_t>(args);
}

extern "C" __global__ void ts_copy_convert(ts_copy_convert_args args)
{
    for (int64_t i = ts_grid_first(); i < args.walk.count; i += ts_grid_step()) {
        place at = locate(args.walk, i);
        put(args.ends, at.to, fetch(args.ends, at.from));
    }
}

extern "C" __global__ void ts_copy_add_doubles(ts_copy_convert_args args)
{
    for (int64_t i = ts_grid_first(); i < args.walk.count; i += ts_grid_step()) {
        place at = locate(args.walk, i);
        static_cast<double *>(args.ends.to)[at.to] +=
            static_cast<const double *>(args.ends.from)[at.from];
    }
}

extern "C" __global__ void ts_copy_transpose(ts_copy_transpose_args args)
{
    __shared__ square cells;
    int64_t across = (args.written.size + side - 1) / side;
    int64_t in_plane = across * ((args.read.size + side - 1) / side);
    for (int64_t i = blockIdx.x; i < in_plane * args.planes.count; i += gridDim.x) {
        int64_t corner = i % in_plane;
        turn_square(args, cells, locate(args.planes, i / in_plane), corner / across * side,
                    corner % across * side);
    }
}
