#include "device/cuda/launch.h"
#include "device/cuda/reduce.h"
#include "ops/deform/cuda_args.h"
#include "ops/deform/deform.h"

TS_GPU_FATBIN(ts_fatbin_ops_deform_cuda_reach);
static const ts_gpu_kernel count_kernel = { ts_fatbin_ops_deform_cuda_reach,
                                            "ts_deform_count_offsets" };

static int64_t rows_of(const ts_tile *tile)
{
    enum {
        OFFSETS_PER_ROW = 1024,
        MOST_ROWS = 4096
    };
    return ts_clamp(ts_box_volume(&tile->inputs[0]) / OFFSETS_PER_ROW, 1, MOST_ROWS);
}

static int64_t counts_bytes(const ts_tile *tile)
{
    return ts_round_up(rows_of(tile) * TS_DEFORM_COUNTS * (int64_t)sizeof(float),
                       TS_SLOT_ALIGNMENT);
}

static ts_status workspace(ts_device *device, const ts_tile *tile, int64_t *bytes)
{
    (void)device;
    *bytes = counts_bytes(tile) + ts_gpu_sum_rows_workspace(rows_of(tile), TS_DEFORM_COUNTS);
    return TS_OK;
}

static ts_status run(ts_stream *stream, const ts_tile_call *call)
{
    const ts_tile *tile = &call->tile;
    ts_deform_reach_args args = {
        .counts = call->workspace,
        .offset = call->inputs[0],
        .dtype = tile->dtype,
        .count = ts_box_volume(&tile->inputs[0]),
        .rows = rows_of(tile),
        .limit = ts_deform_reach_limit(tile->node),
    };
    TS_TRY(ts_gpu_launch_blocks(stream, &count_kernel, args.rows, TS_DEFORM_WARP, &args));
    return ts_gpu_sum_rows(stream, TS_FLOAT32, args.counts, args.rows, TS_DEFORM_COUNTS,
                           call->output, (char *)call->workspace + counts_bytes(tile));
}

const ts_kernels ts_deform_reach_cuda_kernels = { .workspace = workspace, .run = run };
