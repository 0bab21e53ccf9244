#include "core/integer.h"
#include "device/cuda/launch.h"
#include "ops/broadcast/broadcast.h"
#include "ops/broadcast/cuda_args.h"

TS_GPU_FATBIN(ts_fatbin_ops_broadcast_cuda);
static const ts_gpu_kernel map_kernel = { ts_fatbin_ops_broadcast_cuda, "ts_map" };
static const ts_gpu_kernel fold_kernel = { ts_fatbin_ops_broadcast_cuda, "ts_fold" };

/* These fix the order of the sums, so they may not follow the GPU's size. */
enum {
    WIDEST_BAND = 32,
    ENOUGH_BLOCKS = 1024,
    TERMS_A_THREAD = 4,        /* with fewer, a sum is not given more threads */
    TERMS_A_THREAD_SLICED = 16 /* nor more blocks */
};

static int64_t pack_length(int32_t dtype)
{
    return TS_GPU_ALIGNMENT / (int64_t)ts_dtype_size((ts_dtype)dtype);
}

static ts_broadcast_operands operands_of(const ts_broadcast *job)
{
    return (ts_broadcast_operands){
        .result = job->result.data,
        .first = job->first.data,
        .second = job->second.data,
        .result_dtype = job->result.dtype,
        .dtype = job->first.dtype,
        .how = job->how,
        .scale = job->how == TS_COMBINE_SCALE ? (float)job->scale : 1,
    };
}

static ts_status map(ts_stream *stream, const ts_broadcast *job, const ts_walk *walk)
{
    int64_t length = pack_length(job->result.dtype);
    ts_map_args args = { operands_of(job), *walk, ts_walk_in_runs(walk, length) };
    return ts_gpu_launch_items(stream, &map_kernel,
                               ts_max(args.packed / length, walk->count - args.packed), &args);
}

static void count_in_runs(ts_walk *walk, int64_t length)
{
    walk->count /= length;
    walk->axes[0].size /= length;
    for (int i = 0; i < TS_WALK_OPERANDS; i++)
        walk->axes[0].stride[i] *= length;
}

static int64_t bands_of(const ts_fold_args *args)
{
    return ts_ceil_div(args->kept.count, args->width);
}

static ts_fold_args fold_args(ts_broadcast_operands operands, const ts_walk *walk)
{
    const ts_walk_axis *fastest = &walk->axes[0];
    ts_fold_args args = {
        .operands = operands,
        .length = fastest->size % pack_length(operands.dtype) ? 1 : pack_length(operands.dtype),
        .runs_are_summed = fastest->stride[TS_WALK_RESULT] == 0,
        .result_stride = fastest->stride[TS_WALK_RESULT],
        .second_stride = fastest->stride[TS_WALK_SECOND],
    };
    ts_walk_split(walk, &args.kept, &args.summed);
    args.slice_stride = args.kept.count;
    count_in_runs(args.runs_are_summed ? &args.summed : &args.kept, args.length);

    /* Neighbouring threads must read neighbouring memory, so a kept fastest axis comes first. */
    int64_t band = args.runs_are_summed ? 1 : ts_min(args.kept.axes[0].size, WIDEST_BAND);
    args.height = ts_clamp(args.summed.count / TERMS_A_THREAD, 1, TS_FOLD_THREADS / band);
    args.width = ts_min(TS_FOLD_THREADS / args.height / band * band, args.kept.count);
    args.slices = ts_clamp(args.summed.count / (args.height * TERMS_A_THREAD_SLICED), 1,
                           ts_ceil_div(ENOUGH_BLOCKS, bands_of(&args)));
    return args;
}

static int64_t fold_workspace(const ts_broadcast *job, const ts_walk *walk)
{
    ts_fold_args args = fold_args(operands_of(job), walk);
    return args.slices > 1 ? args.slices * args.slice_stride * (int64_t)sizeof(float) : 0;
}

static ts_status launch_fold(ts_stream *stream, ts_fold_args *args)
{
    return ts_gpu_launch_blocks(stream, &fold_kernel, args->slices * bands_of(args),
                                (int)(args->width * args->height), args);
}

/* The fold that adds up the slices of another. */
static ts_fold_args merge_args(const ts_fold_args *sliced, const void *partials)
{
    ts_walk walk = ts_walk_start();
    ts_walk_append(&walk, (ts_walk_axis){ sliced->slice_stride, { 1, 1, 0 } });
    ts_walk_append(&walk, (ts_walk_axis){ sliced->slices, { 0, sliced->slice_stride, 0 } });
    ts_broadcast_operands operands = sliced->operands;
    operands.first = partials;
    operands.second = NULL;
    operands.dtype = TS_FLOAT32;
    operands.how = TS_COMBINE_SCALE;
    ts_fold_args args = fold_args(operands, &walk);
    args.slices = 1;
    return args;
}

static ts_status fold(ts_stream *stream, const ts_broadcast *job, const ts_walk *walk,
                      void *workspace)
{
    ts_fold_args args = fold_args(operands_of(job), walk);
    if (args.slices == 1)
        return launch_fold(stream, &args);

    ts_fold_args merge = merge_args(&args, workspace);
    args.operands.result = workspace;
    args.operands.result_dtype = TS_FLOAT32;
    args.operands.scale = 1;
    TS_TRY(launch_fold(stream, &args));
    return launch_fold(stream, &merge);
}

const ts_broadcast_kernels ts_broadcast_cuda_kernels = { map, fold_workspace, fold };
