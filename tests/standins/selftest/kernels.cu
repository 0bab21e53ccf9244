/* Kernels for the stand-ins' own tests, right and wrong. */
#include "standins/selftest/kernels.h"

static __device__ unsigned rank_in_grid()
{
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    return block * blockDim.x * blockDim.y * blockDim.z + thread;
}

extern "C" __global__ void test_increment(test_args args)
{
    int64_t i = args.offset + rank_in_grid();
    args.data.to[i] = args.data.from[i] + 1;
}

/* The mistake is to leave the barrier out. */
template <int Threads> static __device__ void reverse(const test_args &args)
{
    __shared__ int32_t cells[Threads];
    cells[threadIdx.x] = args.data.from[rank_in_grid()];
    if (!args.mistake)
        __syncthreads();
    args.data.to[rank_in_grid()] = cells[Threads - 1 - threadIdx.x];
}

extern "C" __global__ void __launch_bounds__(TEST_THREADS) test_reverse(test_args args)
{
    reverse<TEST_THREADS>(args);
}

extern "C" __global__ void __launch_bounds__(1024) test_sum(test_args args)
{
    int32_t sum = args.data.from[rank_in_grid()];
    for (unsigned delta = warpSize / 2; delta > 0; delta /= 2)
        sum += __shfl_down_sync(UINT32_MAX, sum, delta);
    if (threadIdx.x % warpSize == 0)
        atomicAdd(args.data.to, sum);
}

/* One warp writes four rows. */
extern "C" __global__ void test_shuffles(test_args args)
{
    int32_t lane = (int32_t)threadIdx.x, *to = args.data.to + lane;
    to[0] = __shfl_sync(UINT32_MAX, lane, 3, 8);
    to[32] = __shfl_up_sync(UINT32_MAX, lane, 2, 16);
    to[64] = (int32_t)__shfl_xor_sync(UINT32_MAX, (double)lane, 5);
    to[96] = (int32_t)__ballot_sync(UINT32_MAX, lane % 4 == 0);
}

extern "C" __global__ void test_two_barriers(test_args args)
{
    if (threadIdx.x < 32) {
        __syncthreads();
        args.data.to[threadIdx.x] = 1;
    } else {
        args.data.to[threadIdx.x] = 2;
        __syncthreads();
    }
}

extern "C" __global__ void test_absent_lanes(test_args args)
{
    if (threadIdx.x < 16)
        args.data.to[threadIdx.x] = __shfl_sync(UINT32_MAX, 1, 0);
    __syncthreads();
}

extern "C" __global__ void test_vector_copy(test_args args)
{
    *(int4 *)args.data.to = *(const int4 *)(args.data.from + args.offset);
}
