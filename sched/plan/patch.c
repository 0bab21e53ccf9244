#include "plan/patch.h"

#include "core/integer.h"

#define HOST (-1)

void ts_patches_clear(ts_patches *patches)
{
    patches->list.count = 0;
    patches->host_bytes = 0;
    memset(patches->device_bytes, 0, sizeof patches->device_bytes);
}

bool ts_reach_hull(const ts_reach *reach, ts_span members, ts_box *out)
{
    bool any = false;
    for (int i = 0; i < reach->count; i++) {
        ts_box box;
        if (!ts_division_hull(reach->division, members, reach->regions[i], &box))
            continue;
        *out = any ? ts_box_hull(out, &box) : box;
        any = true;
    }
    return any;
}

/* Adds what the tiles of one holder reach of another's piece. */
static ts_status add(ts_patches *patches, const ts_machine *machine, const ts_reach *reach, int own,
                     ts_patch patch)
{
    const ts_spread *spread = &patch.home->spread;
    ts_box hull;
    if (!ts_reach_hull(reach, ts_spread_users(machine, spread, patch.is_ours ? patch.peer : own),
                       &hull))
        return TS_OK;
    ts_box piece =
        ts_spread_piece(machine, spread, patch.home->shape, patch.is_ours ? own : patch.peer);
    if (!ts_box_overlaps(&hull, &piece))
        return TS_OK;

    patch.box = ts_box_intersect(&hull, &piece);
    int64_t *top =
        patch.device == HOST ? &patches->host_bytes : &patches->device_bytes[patch.device];
    patch.offset = *top;
    *top += ts_round_up(ts_box_bytes(&patch.box, patch.dtype), TS_SLOT_ALIGNMENT);
    TS_TRY_PUSH(patches->list, patch);
    return TS_OK;
}

ts_status ts_patches_add(ts_patches *patches, const ts_machine *machine, const ts_reach *reach,
                         ts_patch model)
{
    const ts_spread *spread = &model.home->spread;
    for (int device = 0; spread->is_cut && device < ts_home_pieces(machine, model.home); device++) {
        int own = ts_spread_own_holder(machine, spread, device);
        model.device = spread->by_member ? device : HOST;
        for (model.peer = 0; model.peer < ts_spread_holders(machine, spread); model.peer++)
            for (int ours = 0; ours < 2 && model.peer != own; ours++) {
                model.is_ours = ours;
                TS_TRY(add(patches, machine, reach, own, model));
            }
    }
    return TS_OK;
}

const ts_patch *ts_patches_of(const ts_patches *patches, int buffer, bool stored, int device,
                              int *out_count)
{
    const ts_patch *first = NULL;
    *out_count = 0;
    for (int64_t i = 0; i < patches->list.count; i++) {
        const ts_patch *patch = &patches->list.at[i];
        if (patch->buffer != buffer || patch->is_stored != stored ||
            (patch->device != HOST && patch->device != device))
            continue;
        first = first ? first : patch;
        (*out_count)++;
    }
    return first;
}

void ts_patches_occupy(ts_builder *builder, ts_patches *patches, int64_t host_offset)
{
    for (int64_t i = 0; i < patches->list.count; i++) {
        ts_patch *patch = &patches->list.at[i];
        bool on_host = patch->device == HOST;
        ts_block block = { .offset = patch->offset + (on_host ? host_offset : 0),
                           .device = patch->device,
                           .tensor = (int32_t)patch->home->tensor,
                           .space = on_host ? TS_SPACE_SHELF + TS_SHELF_HOST : TS_SPACE_PATCHES,
                           .dtype = (uint8_t)patch->dtype };
        patch->ref = ts_builder_kept_block(builder, block, &patch->box);
    }
}

typedef void (*patch_step)(ts_builder *builder, const ts_patch *patch);

static void pack_or_unpack(ts_builder *builder, const ts_patch *patch)
{
    if (!patch->is_ours)
        return;
    ts_access block = { .ref = patch->ref };
    ts_access piece = { .ref = { ts_home_ref(builder, patch->home, patch->device).block,
                                 patch->ref.box } };
    if (patch->is_stored)
        ts_builder_copy(builder, ts_home_lane(patch->home), patch->mode, piece, block);
    else
        ts_builder_copy(builder, ts_home_lane(patch->home), TS_COPY_SET, block, piece);
}

static void post(ts_builder *builder, const ts_patch *patch)
{
    ts_builder_post(builder, patch->is_ours != patch->is_stored ? TS_STEP_SEND : TS_STEP_RECEIVE,
                    ts_home_lane(patch->home), patch->peer, patch->ref);
}

/* Adds a strand, and returns whether it has any step. */
static bool add_strand(ts_builder *builder, const ts_patches *patches, bool stored, int device,
                       patch_step step, bool awaits)
{
    ts_builder_begin_strand(builder, device == HOST ? 0 : device);
    for (int64_t i = 0; i < patches->list.count; i++)
        if (patches->list.at[i].is_stored == stored && patches->list.at[i].device == device)
            step(builder, &patches->list.at[i]);
    bool any = builder->strand.step_count > 0;
    if (any && awaits)
        ts_builder_await(builder, device == HOST ? TS_LANE_HOST : TS_LANE_COMPUTE);
    ts_builder_end_strand(builder);
    return any;
}

static bool on_host(ts_builder *builder, const ts_patches *patches, bool stored, patch_step step,
                    bool awaits)
{
    bool any = add_strand(builder, patches, stored, HOST, step, awaits);
    ts_builder_end_phase(builder);
    return any;
}

static void on_devices(ts_builder *builder, const ts_machine *machine, const ts_patches *patches,
                       bool stored, patch_step step)
{
    for (int device = 0; device < machine->device_count; device++)
        add_strand(builder, patches, stored, device, step, step == post);
    ts_builder_end_phase(builder);
}

bool ts_patches_fetch(ts_builder *builder, const ts_machine *machine, const ts_patches *patches)
{
    bool overlaps = machine->device_count == 1;
    on_host(builder, patches, false, pack_or_unpack, false);
    bool any = on_host(builder, patches, false, post, !overlaps);
    on_devices(builder, machine, patches, false, pack_or_unpack);
    on_devices(builder, machine, patches, false, post);
    return any && overlaps;
}

void ts_patches_return(ts_builder *builder, const ts_machine *machine, const ts_patches *patches)
{
    on_devices(builder, machine, patches, true, post);
    on_devices(builder, machine, patches, true, pack_or_unpack);
    on_host(builder, patches, true, post, true);
    on_host(builder, patches, true, pack_or_unpack, false);
}
