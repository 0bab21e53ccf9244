/* A sparse convolution's weight gradient. A block of threads sums one square of it at one offset,
 * over a share of the table's blocks. Its warps deal out the pairs of each run, and each keeps the
 * whole square in registers. The next run is fetched while one is multiplied. */
#include "ops/sparse/cuda_runs.cuh"

namespace sparse
{

constexpr unsigned thread_rows = square / 4; /* of the square, which are columns of the targets */

struct weight_memory {
    /* A run's sources and then its gradients; in the end, the warps' squares. */
    ts_quad rows[2 * run_pairs][square_quads];
    int64_t starts[2 * run_pairs]; /* in bytes, of the rows that are to be fetched */
    run_list list;
    float *gradient; /* the share's; there is no register to spare for it */
};

static_assert(warps * square == 2 * run_pairs);

struct weight_part {
    const ts_sparse_weight_args &args;
    weight_memory &shared;
    unsigned offset, source_column, target_column;
    unsigned first_block = 0; /* of the list */
    ts_quad sums[thread_rows] = {};
    ts_quads<run_fetches> sources = {}, gradients = {};

    __device__ __forceinline__ void publish(unsigned number, int64_t found)
    {
        if (!shared.list.has_pair(number))
            return;
        int64_t block = first_block + shared.list.runs[number].cell;
        shared.starts[threadIdx.x] =
            run_list::finds_sources()
                ? ts_held_place(&args.table.held, found) * args.source.row_bytes
                : (block * TS_BLOCK_ROWS + found - args.table.skipped) * args.gradient.row_bytes;
    }

    __device__ __forceinline__ void fetch(unsigned number)
    {
        unsigned pairs = shared.list.runs[number].pairs, across = fetched_quad() * TS_QUAD;
        auto has = [&](int i) { return fetched_row(i) < pairs; };
        sources.fetch(args.source, source_column + across, args.source_columns, has,
                      [&](int i) { return shared.starts[fetched_row(i)]; });
        gradients.fetch(args.gradient, target_column + across, args.target_columns, has,
                        [&](int i) { return shared.starts[run_pairs + fetched_row(i)]; });
    }

    __device__ __forceinline__ void store_factors(unsigned pairs)
    {
        sources.convert(args.source);
        gradients.convert(args.gradient);
#pragma unroll
        for (int i = 0; i < run_fetches; i++)
            if (i * fetched_rows < pairs) {
                shared.rows[fetched_row(i)][fetched_quad()] = sources[i];
                shared.rows[run_pairs + fetched_row(i)][fetched_quad()] = gradients[i];
            }
    }

    /* It runs on into the zeros that follow the pairs, to the end of their last fetch. */
    __device__ __forceinline__ void multiply(unsigned pairs)
    {
#pragma unroll 1
        for (unsigned first = 0; first < pairs; first += fetched_rows)
#pragma unroll
            for (unsigned step = 0; step < fetched_rows; step += warps) {
                unsigned pair = first + step + threadIdx.x / lanes;
                ts_quad source = shared.rows[pair][lane_column()];
#pragma unroll
                for (unsigned i = 0; i < thread_rows / TS_QUAD; i++) {
                    ts_quad gradient =
                        shared.rows[run_pairs + pair][lane_row() * (thread_rows / TS_QUAD) + i];
#pragma unroll
                    for (int j = 0; j < TS_QUAD; j++)
                        ts_quad_add_product(sums[i * TS_QUAD + j], gradient.item[j], source);
                }
            }
    }

    __device__ __forceinline__ void add_runs()
    {
        const run_list &list = shared.list;
        publish(0, list.look_up(args.table, 0));
        int64_t found = list.look_up(args.table, 1);
        __syncthreads();
        fetch(0);
        for (unsigned number = 0, count = list.count; number < count; number++) {
            unsigned pairs = list.runs[number].pairs;
            __syncthreads();
            store_factors(pairs);
            publish(number + 1, found);
            __syncthreads();
            if (number + 1 < count)
                fetch(number + 1);
            found = list.look_up(args.table, number + 2);
            multiply(pairs);
        }
    }

    __device__ int64_t start_of(int64_t block) const
    {
        const ts_table_tile &table = args.table;
        const uint64_t *marks = table.marks + block * table.offsets * TS_BLOCK_WORDS;
        uint32_t before = 0;
#pragma unroll 16
        for (int i = 0; i < (int)offset * TS_BLOCK_WORDS; i++)
            before += __popcll(marks[i]);
        return table.starts[block] - table.starts[0] + before;
    }

    __device__ __forceinline__ void add_blocks(unsigned begin, unsigned end)
    {
        for (first_block = begin; first_block < end; first_block += lanes) {
            if (threadIdx.x < lanes) {
                unsigned block = first_block + threadIdx.x;
                cell own = block < end ? shared.list.read_cell(args.table, block, offset) : cell{};
                shared.list.make(own, own.first < own.end ? start_of(block) : 0);
            }
            __syncthreads();
            if (shared.list.count > 0)
                add_runs();
            __syncthreads();
        }
    }

    __device__ __forceinline__ void write()
    {
#pragma unroll
        for (unsigned i = 0; i < thread_rows; i++)
            shared
                .rows[threadIdx.x / lanes * square + lane_row() * thread_rows + i][lane_column()] =
                sums[i];
        __syncthreads();
        int64_t offsets = args.table.offsets,
                k = args.table.mirrored ? offsets - 1 - offset : offset;
        unsigned across = threadIdx.x % square;
        for (unsigned row = threadIdx.x / square; row < square; row += TS_SPARSE_THREADS / square) {
            float total = 0;
#pragma unroll
            for (unsigned warp = 0; warp < warps; warp++)
                total += shared.rows[warp * square + row][across / TS_QUAD].item[across % TS_QUAD];
            unsigned target = target_column + row, source = source_column + across;
            if (target < args.target_columns && source < args.source_columns)
                shared.gradient[(target * offsets + k) * args.source_columns + source] = total;
        }
        __syncthreads();
    }
};

TS_FORMULA void sum_weight_gradient(const ts_sparse_weight_args &args)
{
    __shared__ weight_memory shared;
    unsigned across = squares_in(args.source_columns), offsets = args.table.offsets;
    unsigned squares = across * squares_in(args.target_columns), blocks = args.table.blocks;
    for (unsigned item = blockIdx.x; item < args.shares * offsets * squares; item += gridDim.x) {
        unsigned place = item % squares, share = item / squares / offsets;
        weight_part part{ args, shared, item / squares % offsets, place % across * square,
                          place / across * square };
        if (threadIdx.x == 0)
            shared.gradient =
                args.sums + (int64_t)share * args.target_columns * offsets * args.source_columns;
        part.add_blocks((int64_t)blocks * share / args.shares,
                        (int64_t)blocks * (share + 1) / args.shares);
        part.write();
    }
}

} // namespace sparse

extern "C" __global__ void __launch_bounds__(TS_SPARSE_THREADS, 4)
    ts_sparse_weight_gradient(ts_sparse_weight_args args)
{
    sparse::sum_weight_gradient(args);
}
