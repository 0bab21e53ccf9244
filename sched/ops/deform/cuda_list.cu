/* The far samples of a tile, in the order of their numbers. Blocks are single warps. */
#include "ops/deform/cuda_sample.cuh"

/* Counts the far samples of a chunk, and writes them to `list` unless that is NULL. */
template <typename T>
static __device__ uint32_t sift(const ts_deform_list_args &args, uint32_t chunk, uint32_t *list)
{
    uint32_t found = 0;
    uint32_t end = min((chunk + 1) * args.chunk_size, args.g.samples);
    for (uint32_t first = chunk * args.chunk_size; first < end; first += TS_DEFORM_WARP) {
        uint32_t number = first + threadIdx.x;
        bool far = number < end &&
                   ts_deform_sample_at<T>(args.g, args.offset, number).point.kind == TS_DEFORM_FAR;
        unsigned lanes = __ballot_sync(TS_DEFORM_ALL_LANES, far);
        if (far && list)
            list[found + __popc(lanes & ((1U << threadIdx.x) - 1))] = number;
        found += __popc(lanes);
    }
    return found;
}

template <typename T> static __device__ void count_far(const ts_deform_list_args &args)
{
    for (uint32_t chunk = blockIdx.x; chunk < args.chunks; chunk += gridDim.x) {
        uint32_t found = sift<T>(args, chunk, nullptr);
        if (threadIdx.x == 0)
            args.counts[chunk] = found;
    }
}

template <typename T> static __device__ void list_far(const ts_deform_list_args &args)
{
    for (uint32_t chunk = blockIdx.x; chunk < args.chunks; chunk += gridDim.x) {
        if (args.counts[chunk] == 0)
            continue;
        uint32_t before = 0;
        for (uint32_t i = threadIdx.x; i < chunk; i += TS_DEFORM_WARP)
            before += args.counts[i];
        sift<T>(args, chunk, args.list + ts_deform_team_sum(before, TS_DEFORM_WARP));
    }
}

template <typename T> static __device__ void place_patches(const ts_deform_list_args &args)
{
    for (int64_t i = ts_grid_first(); i < args.count; i += ts_grid_step()) {
        ts_deform_sample s = ts_deform_sample_at<T>(args.g, args.offset, args.list[i]);
        args.patches[i] = { ts_deform_patch_of(&args.g, &s.tap, &s.point), s.tap.image, s.number };
    }
}

extern "C" __global__ void ts_deform_count_far(ts_deform_list_args args)
{
    TS_FOR_DTYPE(args.dtype, count_far, args);
}

extern "C" __global__ void ts_deform_list_far(ts_deform_list_args args)
{
    TS_FOR_DTYPE(args.dtype, list_far, args);
}

extern "C" __global__ void ts_deform_place_patches(ts_deform_list_args args)
{
    TS_FOR_DTYPE(args.dtype, place_patches, args);
}
