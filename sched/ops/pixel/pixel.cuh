/* Visiting a grid's pixels on a GPU. A thread takes a pack of one pixel's channels where they come
 * in whole packs, and otherwise one channel. Neighbouring threads take neighbouring elements. */
#ifndef TS_OPS_PIXEL_PIXEL_CUH
#define TS_OPS_PIXEL_PIXEL_CUH

#include "device/cuda/element.cuh"
#include "ops/pixel/pixel.h"

template <typename T, int N> struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) ts_lanes {
    T item[N];
};

/* One thread's channels, in any tile that has as many. */
template <typename T, int N> struct ts_channels {
    static constexpr int size = N;
    using values = ts_lanes<float, N>;
    uint32_t count, first;

    template <typename U = T> __device__ ts_lanes<U, N> get(const void *tile, uint32_t pixel) const
    {
        return static_cast<const ts_lanes<U, N> *>(tile)[(pixel * count + first) / N];
    }

    template <typename U> __device__ void put(void *tile, uint32_t pixel, ts_lanes<U, N> raw) const
    {
        static_cast<ts_lanes<U, N> *>(tile)[(pixel * count + first) / N] = raw;
    }

    __device__ void add(values &sum, const void *tile, uint32_t pixel, float weight) const
    {
        ts_lanes<T, N> raw = get(tile, pixel);
        for (int i = 0; i < N; i++)
            sum.item[i] += weight * ts_widen(raw.item[i]);
    }

    __device__ void store(void *tile, uint32_t pixel, const values &result) const
    {
        ts_lanes<T, N> raw;
        for (int i = 0; i < N; i++)
            ts_store(&raw.item[i], result.item[i]);
        put(tile, pixel, raw);
    }
};

template <typename T, int N, typename Visit>
static __device__ void ts_for_pixels_by(const ts_pixel_grid &grid, Visit visit)
{
    uint32_t across = grid.channels / N;
    int64_t count = grid.batch * grid.depth * grid.height * grid.width * across;
    for (int64_t i = ts_grid_first(); i < count; i += ts_grid_step()) {
        uint32_t index = (uint32_t)i / across;
        visit(ts_channels<T, N>{ grid.channels, ((uint32_t)i - index * across) * N }, index);
    }
}

template <typename T, typename Visit>
static __device__ void ts_for_pixels_of(const ts_pixel_grid &grid, Visit visit)
{
    if (grid.channels % ts_pack<T>::size == 0)
        ts_for_pixels_by<T, ts_pack<T>::size>(grid, visit);
    else
        ts_for_pixels_by<T, 1>(grid, visit);
}

/* Calls visit(channels, the pixel's index) for this thread's share of the grid. */
template <typename Visit>
static __device__ void ts_for_pixels(int64_t dtype, const ts_pixel_grid &grid, Visit visit)
{
    TS_FOR_DTYPE(dtype, ts_for_pixels_of, grid, visit);
}

#endif
