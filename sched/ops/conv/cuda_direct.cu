/* The three products by their definitions, for problems that cuDNN does not take. They need no
 * workspace, and add in float32 in a fixed order. */
#include "device/cuda/element.cuh"
#include "ops/conv/cuda_args.h"

namespace
{

using problem = ts_conv_direct_args;

struct point {
    int64_t z, y, x;
};

/* Takes the fastest digit off a mixed-radix number. */
__device__ int64_t peel(int64_t &index, int64_t radix)
{
    int64_t digit = index % radix;
    index /= radix;
    return digit;
}

__device__ point peel_point(int64_t &index, int64_t depth, int64_t height, int64_t width)
{
    int64_t x = peel(index, width);
    int64_t y = peel(index, height);
    return { peel(index, depth), y, x };
}

/* Where a tap of a window falls in the image, or -1 in the padding. */
__device__ int64_t image_position(const ts_conv_direct_axis &axis, int64_t window, int64_t tap)
{
    int64_t position = window * axis.stride - axis.pad + tap * axis.dilation;
    return position >= 0 && position < axis.image ? position : -1;
}

/* The window whose tap falls on a position of the image, or -1 if there is none. */
__device__ int64_t map_position(const ts_conv_direct_axis &axis, int64_t position, int64_t tap)
{
    int64_t start = position + axis.pad - tap * axis.dilation;
    int64_t window = start / axis.stride;
    return start >= 0 && start % axis.stride == 0 && window < axis.map ? window : -1;
}

__device__ point under_tap(const problem &p, point window, point tap)
{
    return { image_position(p.z, window.z, tap.z), image_position(p.y, window.y, tap.y),
             image_position(p.x, window.x, tap.x) };
}

__device__ point over_tap(const problem &p, point position, point tap)
{
    return { map_position(p.z, position.z, tap.z), map_position(p.y, position.y, tap.y),
             map_position(p.x, position.x, tap.x) };
}

__device__ bool exists(point at)
{
    return at.z >= 0 && at.y >= 0 && at.x >= 0;
}

__device__ int64_t tap_count(const problem &p)
{
    return p.z.kernel * p.y.kernel * p.x.kernel;
}

__device__ point tap_at(const problem &p, int64_t index)
{
    return peel_point(index, p.z.kernel, p.y.kernel, p.x.kernel);
}

/* These three give the offset of a group's first channel. */
__device__ int64_t image_offset(const problem &p, int64_t sample, point at, int64_t group)
{
    int64_t pixel = ((sample * p.z.image + at.z) * p.y.image + at.y) * p.x.image + at.x;
    return (pixel * p.groups + group) * p.image_channels;
}

__device__ int64_t map_offset(const problem &p, int64_t sample, point at, int64_t group)
{
    int64_t pixel = ((sample * p.z.map + at.z) * p.y.map + at.y) * p.x.map + at.x;
    return (pixel * p.groups + group) * p.map_channels;
}

__device__ int64_t filter_offset(const problem &p, int64_t group, int64_t map_channel, int64_t tap)
{
    return ((group * p.map_channels + map_channel) * tap_count(p) + tap) * p.image_channels;
}

template <typename T> __device__ float dot(const T *a, const T *b, int64_t b_stride, int64_t count)
{
    float sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += ts_widen(a[i]) * ts_widen(b[i * b_stride]);
    return sum;
}

template <typename T> __device__ void direct_map(const problem &p)
{
    const T *image = static_cast<const T *>(p.image);
    const T *filter = static_cast<const T *>(p.filter);
    for (int64_t i = ts_grid_first(); i < p.count; i += ts_grid_step()) {
        int64_t rest = i;
        int64_t channel = peel(rest, p.map_channels);
        int64_t group = peel(rest, p.groups);
        point window = peel_point(rest, p.z.map, p.y.map, p.x.map);
        float sum = 0;
        for (int64_t tap = 0; tap < tap_count(p); tap++) {
            point at = under_tap(p, window, tap_at(p, tap));
            if (exists(at))
                sum += dot(image + image_offset(p, rest, at, group),
                           filter + filter_offset(p, group, channel, tap), 1, p.image_channels);
        }
        ts_store(static_cast<T *>(p.map) + i, sum);
    }
}

template <typename T> __device__ void direct_image(const problem &p)
{
    const T *map = static_cast<const T *>(p.map);
    const T *filter = static_cast<const T *>(p.filter);
    for (int64_t i = ts_grid_first(); i < p.count; i += ts_grid_step()) {
        int64_t rest = i;
        int64_t channel = peel(rest, p.image_channels);
        int64_t group = peel(rest, p.groups);
        point position = peel_point(rest, p.z.image, p.y.image, p.x.image);
        float sum = 0;
        for (int64_t tap = 0; tap < tap_count(p); tap++) {
            point at = over_tap(p, position, tap_at(p, tap));
            if (exists(at))
                sum += dot(map + map_offset(p, rest, at, group),
                           filter + filter_offset(p, group, 0, tap) + channel,
                           tap_count(p) * p.image_channels, p.map_channels);
        }
        ts_store(static_cast<T *>(p.image) + i, sum);
    }
}

/* This thread's share of one weight's gradient. A block shares out the windows. */
template <typename T> __device__ float weight_share(const problem &p, int64_t weight)
{
    const T *image = static_cast<const T *>(p.image);
    const T *map = static_cast<const T *>(p.map);
    int64_t image_channel = peel(weight, p.image_channels);
    point tap = tap_at(p, peel(weight, tap_count(p)));
    int64_t map_channel = peel(weight, p.map_channels);
    int64_t group = weight;

    float sum = 0;
    for (int64_t i = threadIdx.x; i < p.batch * p.z.map * p.y.map * p.x.map; i += blockDim.x) {
        int64_t sample = i;
        point window = peel_point(sample, p.z.map, p.y.map, p.x.map);
        point at = under_tap(p, window, tap);
        if (exists(at))
            sum += ts_widen(image[image_offset(p, sample, at, group) + image_channel]) *
                   ts_widen(map[map_offset(p, sample, window, group) + map_channel]);
    }
    return sum;
}

template <typename T> __device__ void direct_filter(const problem &p, float *shared)
{
    for (int64_t weight = blockIdx.x; weight < p.count; weight += gridDim.x) {
        float sum = ts_block_sum(shared, 1, weight_share<T>(p, weight));
        if (threadIdx.x == 0)
            static_cast<float *>(p.filter)[weight] = sum;
    }
}

} // namespace

extern "C" __global__ void ts_conv_direct_map(ts_conv_direct_map_args args)
{
    TS_FOR_DTYPE(args.dtype, direct_map, args);
}

extern "C" __global__ void ts_conv_direct_image(ts_conv_direct_image_args args)
{
    TS_FOR_DTYPE(args.dtype, direct_image, args);
}

extern "C" __global__ void ts_conv_direct_filter(ts_conv_direct_filter_args args)
{
    __shared__ float shared[TS_CONV_DIRECT_THREADS];
    TS_FOR_DTYPE(args.dtype, direct_filter, args, shared);
}
