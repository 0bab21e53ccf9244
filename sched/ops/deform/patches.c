#include "ops/deform/patches.h"

#define BOX_FLOATS (TS_FAR_BYTES / (int64_t)sizeof(float))

static int64_t patch_bytes(const ts_deform_geometry *g)
{
    return ts_deform_frame_size(&g->patch) * (int64_t)sizeof(float);
}

int ts_deform_batch_size(const ts_deform_geometry *g)
{
    enum {
        SAMPLES_PER_PATCH = 32 /* so that the patches take an eighth of what the outputs do */
    };
    if (g->tile.rows == g->y.extent && g->tile.columns == g->x.extent)
        return 0;
    int64_t size = ts_min(g->samples / SAMPLES_PER_PATCH, TS_MIB / patch_bytes(g));
    return (int)ts_clamp(size, 1, TS_DEFORM_LARGEST_BATCH);
}

int64_t ts_deform_batch_bytes(const ts_deform_geometry *g)
{
    return ts_round_up(ts_deform_batch_size(g) * patch_bytes(g), TS_SLOT_ALIGNMENT);
}

static ts_box box_of(const ts_tile *tile, const ts_deform_patch *patch)
{
    const ts_deform_frame *frame = &patch->frame;
    int64_t image = tile->output.span[0].begin + patch->image;
    int64_t channel = tile->inputs[TS_DEFORM_INPUT].span[1].begin + frame->first_channel;
    return (ts_box){ 4,
                     { { image, image + 1 },
                       { channel, channel + frame->channels },
                       { frame->top, frame->top + frame->rows },
                       { frame->left, frame->left + frame->columns } } };
}

static ts_status move(ts_far *far, bool adds, const ts_box *boxes, int count, float *memory)
{
    return adds ? far->add(far, boxes, count, memory) : far->fetch(far, boxes, count, memory);
}

/* For a patch that is too large to be one box. */
static ts_status move_in_pieces(ts_far *far, bool adds, const ts_box *box, float *memory)
{
    ts_span channels = box->span[1];
    for (int64_t y = box->span[2].begin; y < box->span[2].end; y++)
        for (int64_t x = box->span[3].begin; x < box->span[3].end; x++)
            for (int64_t c = channels.begin; c < channels.end; c += BOX_FLOATS) {
                ts_span some = { c, ts_min(c + BOX_FLOATS, channels.end) };
                ts_box piece = { 4, { box->span[0], some, { y, y + 1 }, { x, x + 1 } } };
                TS_TRY(move(far, adds, &piece, 1, memory));
                memory += ts_span_size(some);
            }
    return TS_OK;
}

static ts_status move_batch(const ts_tile_call *call, bool adds, const ts_deform_batch *batch,
                            float *memory)
{
    ts_box boxes[TS_DEFORM_LARGEST_BATCH];
    for (int i = 0; i < batch->count; i++)
        boxes[i] = box_of(&call->tile, &batch->patches[i]);
    int64_t floats = ts_deform_frame_size(&batch->patches[0].frame);
    if (floats <= BOX_FLOATS)
        return move(call->far, adds, boxes, batch->count, memory);
    for (int i = 0; i < batch->count; i++)
        TS_TRY(move_in_pieces(call->far, adds, &boxes[i], memory + i * floats));
    return TS_OK;
}

ts_status ts_deform_fetch(const ts_tile_call *call, const ts_deform_batch *batch, float *memory)
{
    return move_batch(call, false, batch, memory);
}

ts_status ts_deform_add(const ts_tile_call *call, const ts_deform_batch *batch, float *memory)
{
    return move_batch(call, true, batch, memory);
}
