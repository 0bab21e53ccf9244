/* From points to coordinates, their bounds, and their keys. */
#include "ops/voxels/cuda_key.cuh"

template <typename T> static __device__ int64_t voxel_of(T point, T origin, T size)
{
    if (!isfinite(point))
        return TS_COORDINATE_NOT_FINITE;
    T voxel = floor((point - origin) / size);
    return fabs(voxel) < (T)TS_COORDINATE_LIMIT ? (int64_t)voxel : TS_COORDINATE_TOO_FAR;
}

template <typename T> static __device__ void quantise(const ts_quantise_job &job)
{
    for (int64_t row = ts_grid_first(); row < job.count; row += ts_grid_step()) {
        const T *point = (const T *)job.points + row * job.axes;
        int64_t *voxel = job.coordinates + row * (1 + job.axes);
        voxel[0] = job.batches ? job.batches[row] : 0;
#pragma unroll
        for (int axis = 0; axis < TS_KEY_AXES; axis++)
            if (axis < job.axes)
                voxel[1 + axis] = voxel_of(point[axis], (T)job.origin[axis], (T)job.size[axis]);
    }
}

extern "C" __global__ void ts_voxels_quantise(ts_quantise_job job)
{
    if (job.is_double)
        quantise<double>(job);
    else
        quantise<float>(job);
}

static __device__ int64_t coordinate_at(const void *coordinates, bool is_wide, int64_t at)
{
    return is_wide ? ((const int64_t *)coordinates)[at] : ((const int32_t *)coordinates)[at];
}

/* The whole warp must call it. */
template <typename Choose> static __device__ int64_t warp_extreme(int64_t value, Choose choose)
{
#pragma unroll
    for (int other = TS_VOXEL_WARP / 2; other > 0; other /= 2)
        value = choose(value, __shfl_xor_sync(TS_VOXEL_ALL_LANES, value, other));
    return value;
}

/* Blocks are single warps, and lane i writes word i of a record. */
extern "C" __global__ void ts_voxels_bounds(ts_bounds_job job)
{
    static_assert(TS_BOUNDS_WORDS <= TS_VOXEL_WARP);
    auto lower = [](int64_t a, int64_t b) { return min(a, b); };
    auto higher = [](int64_t a, int64_t b) { return max(a, b); };
    int64_t fields = job.allowed.fields, lane = threadIdx.x;
    for (int64_t record = blockIdx.x; record * TS_BOUNDS_ROWS < job.count; record += gridDim.x) {
        int64_t end = min((record + 1) * TS_BOUNDS_ROWS, job.count), stray = end, word = 0;
#pragma unroll
        for (int field = 0; field < TS_KEY_FIELDS; field++) {
            if (field >= fields)
                break;
            int64_t low = INT64_MAX, high = INT64_MIN;
#pragma unroll
            for (int i = 0; i < TS_BOUNDS_ROWS; i += TS_VOXEL_WARP) {
                int64_t row = min(record * TS_BOUNDS_ROWS + i + lane, end - 1);
                int64_t value = coordinate_at(job.coordinates, job.is_wide, row * fields + field);
                low = min(low, value);
                high = max(high, value);
                if (value < job.allowed.low[field] || value > job.allowed.high[field])
                    stray = min(stray, row);
            }
            low = warp_extreme(low, lower);
            high = warp_extreme(high, higher);
            word = lane == TS_BOUNDS_LOW + field    ? low
                   : lane == TS_BOUNDS_HIGH + field ? high
                                                    : word;
        }
        stray = warp_extreme(stray, lower);
        int64_t field = lane - TS_BOUNDS_STRAY_ROW;
        if (lane == TS_BOUNDS_STRAY)
            word = stray < end ? job.first_row + stray : -1;
        else if (stray < end && field >= 0 && field < fields)
            word = coordinate_at(job.coordinates, job.is_wide, stray * fields + field);
        if (lane < TS_BOUNDS_WORDS)
            job.records[record * TS_BOUNDS_WORDS + lane] = word;
    }
}

extern "C" __global__ void ts_voxels_encode(ts_encode_args args)
{
    for (int64_t row = ts_grid_first(); row < args.count; row += ts_grid_step()) {
        uint64_t key = 0;
#pragma unroll
        for (int field = 0; field < TS_KEY_FIELDS; field++) {
            if (field >= args.fields)
                break;
            uint64_t value =
                args.source == TS_ENCODE_KEYS
                    ? ts_dealer_extract(args.from[field], ((const int64_t *)args.input)[row])
                    : coordinate_at(args.input, args.source == TS_ENCODE_INT64,
                                    row * args.fields + field) -
                          args.low[field];
            key |= ts_dealer_deposit(args.to[field], value);
        }
        args.keys[row] = (int64_t)key;
    }
}
