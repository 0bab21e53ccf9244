#include "plan/route.h"

#include <math.h>
#include <string.h>

#include "core/integer.h"
#include "plan/tiling.h"

/* Large enough to run a bus at its full rate, and small enough to pipeline inside one tile. */
#define LARGEST_CHUNK (8 * TS_MIB)

/* In bytes. A bus moves shorter rows more slowly than the host packs them. */
#define SHORTEST_ROW 256

/* What the steps of one chunk add to the plan. */
#define PLAN_BYTES_PER_CHUNK 200

void ts_router_stage(ts_router *router, int64_t offset, int64_t in_bytes, int64_t out_bytes,
                     double traffic_bytes)
{
    /* Below `thriftiest`, smaller chunks cost more memory in the plan than they save in staging. */
    int64_t chunks = (int64_t)2 * TS_STAGING_CHUNKS;
    int64_t thriftiest = (int64_t)sqrt(traffic_bytes * PLAN_BYTES_PER_CHUNK / (double)chunks);
    int64_t allowed = ts_min(router->machine->staging_bytes / chunks, LARGEST_CHUNK);
    int64_t largest =
        ts_max(ts_max(allowed, thriftiest) / TS_SLOT_ALIGNMENT, 1) * TS_SLOT_ALIGNMENT;
    router->in = (ts_staging){ .offset = offset, .chunk_bytes = ts_min(in_bytes, largest) };
    router->out = (ts_staging){ .offset = offset + TS_STAGING_CHUNKS * router->in.chunk_bytes,
                                .chunk_bytes = ts_min(out_bytes, largest) };
    int64_t *pinned = &router->builder->plan->pinned_bytes[router->device];
    *pinned = ts_max(*pinned, router->out.offset + TS_STAGING_CHUNKS * router->out.chunk_bytes);
}

static int64_t bytes_of(const ts_parcel *parcel)
{
    return ts_box_bytes(&parcel->box, parcel->dtype);
}

/* A device that works in place does everything in one lane, since nothing of it overlaps. */
static ts_lane copy_lane(const ts_router *router, ts_lane lane)
{
    return router->machine->traits.in_place ? TS_LANE_COMPUTE : lane;
}

/* The piece of a box with this number, if there is one. Pieces are contiguous in the box. */
static bool find_piece(const ts_box *box, ts_dtype dtype, int64_t chunk_bytes, int64_t number,
                       ts_box *out)
{
    int64_t room = chunk_bytes / (int64_t)ts_dtype_size(dtype);
    *out = *box;
    for (int depth = (int)out->rank - 1; depth >= 0; depth--) {
        ts_span *span = &out->span[ts_layout_axis(TS_CHANNELS_LAST, out->rank, depth)];
        int64_t extent = ts_span_size(*span);
        int64_t size = ts_clamp(room, 1, extent);
        int64_t count = ts_ceil_div(extent, size);
        span->begin += number % count * size;
        span->end = ts_min(span->begin + size, span->end);
        number /= count;
        room /= extent;
    }
    return number == 0;
}

static int32_t box_in(ts_router *router, const ts_parcel *parcel, const ts_box *part)
{
    return ts_box_equal(part, &parcel->box) ? parcel->access.ref.box
                                            : ts_builder_box(router->builder, part);
}

/* Takes the next chunk for a piece of a tile. */
static ts_parcel take_chunk(ts_router *router, ts_staging *staging, const ts_parcel *tile,
                            const ts_box *piece)
{
    int chunk = staging->next;
    staging->next = (chunk + 1) % TS_STAGING_CHUNKS;
    ts_block block = {
        .offset = staging->offset + chunk * staging->chunk_bytes,
        .device = router->device,
        .tensor = (int32_t)tile->tensor,
        .box = box_in(router, tile, piece),
        .space = TS_SPACE_STAGING,
        .dtype = (uint8_t)tile->dtype,
    };
    ts_access access = { ts_builder_block(router->builder, block), &staging->hazards[chunk] };
    return (ts_parcel){ access, *piece, tile->tensor, tile->dtype, tile->fresh };
}

static ts_access part_of(ts_access whole, int32_t box)
{
    whole.ref.box = box;
    return whole;
}

static ts_access tensor_part(int32_t block, int32_t box)
{
    return (ts_access){ .ref = { block, box } };
}

static void transfer(ts_router *router, ts_lane lane, ts_access to, ts_access from)
{
    ts_step step = { .kind = TS_STEP_TRANSFER, .lane = (uint8_t)lane };
    ts_builder_step(router->builder, step, (ts_access[]){ to, from }, 2);
}

/* Whether part of a tile can cross between its slot and the whole tensor with no staging. */
static bool goes_straight(const ts_endpoint *tensor, const ts_parcel *tile, const ts_box *part)
{
    ts_box frames[2] = { tensor->piece, tile->box };
    ts_rows rows;
    return tensor->storage->pinned && tensor->storage->dtype == tile->dtype &&
           ts_endpoint_holds(tensor, part) && ts_rows_between(frames, part, &rows) &&
           (rows.count == 1 || rows.length * (int64_t)ts_dtype_size(tile->dtype) >= SHORTEST_ROW);
}

void ts_router_load(ts_router *router, const ts_endpoint *from, const ts_parcel *to)
{
    if (!from->storage->on_device)
        router->summary->bytes_to_device += bytes_of(to);
    if (ts_machine_reaches(router->machine, from->storage)) {
        /* In the other stream, it would hold up the transfers for later stages. */
        ts_endpoint_load(router->builder, TS_LANE_COMPUTE, from, to->access, &to->box);
        return;
    }
    if (goes_straight(from, to, &to->box)) {
        transfer(router, TS_LANE_IN, to->access, tensor_part(from->block, to->access.ref.box));
        return;
    }
    ts_box piece;
    for (int64_t i = 0; find_piece(&to->box, to->dtype, router->in.chunk_bytes, i, &piece); i++) {
        ts_access chunk = take_chunk(router, &router->in, to, &piece).access;
        ts_endpoint_load(router->builder, TS_LANE_HOST, from, chunk, &piece);
        transfer(router, TS_LANE_IN, part_of(to->access, chunk.ref.box), chunk);
    }
}

static ts_access columns_of(ts_router *router, int32_t block, ts_span rows, const ts_parcel *tile)
{
    ts_box box = tile->box;
    box.span[0] = rows;
    return tensor_part(block, ts_builder_box(router->builder, &box));
}

static void gather_piece(ts_router *router, ts_lane lane, const ts_endpoint *from, ts_ref list,
                         int64_t skipped, const ts_parcel *piece)
{
    if (router->builder->status != TS_OK)
        return;
    ts_box rows = ts_plan_box(router->builder->plan, list.box);
    rows.span[0].begin += skipped;
    rows.span[0].end = rows.span[0].begin + ts_span_size(piece->box.span[0]);
    ts_access accesses[] = { piece->access,
                             columns_of(router, from->block, from->piece.span[0], piece),
                             tensor_part(list.block, ts_builder_box(router->builder, &rows)),
                             { .ref = { -1, -1 } } };
    bool borrows = from->loan && from->loan->rows.count > 0;
    if (borrows)
        accesses[TS_REF_LOAN] =
            columns_of(router, from->loan->block, (ts_span){ 0, from->loan->rows.count }, piece);
    ts_step step = { .kind = TS_STEP_GATHER, .lane = (uint8_t)lane };
    ts_builder_step(router->builder, step, accesses, TS_REF_LOAN + borrows);
}

void ts_router_gather(ts_router *router, const ts_endpoint *from, ts_ref list, const ts_parcel *to)
{
    if (!from->storage->on_device)
        router->summary->bytes_to_device += bytes_of(to);
    /* Only a CPU has to gather from memory that it reaches, and its streams are the host's. */
    if (ts_machine_reaches(router->machine, from->storage)) {
        gather_piece(router, copy_lane(router, TS_LANE_IN), from, list, 0, to);
        return;
    }
    ts_box piece;
    for (int64_t i = 0; find_piece(&to->box, to->dtype, router->in.chunk_bytes, i, &piece); i++) {
        ts_parcel chunk = take_chunk(router, &router->in, to, &piece);
        gather_piece(router, TS_LANE_HOST, from, list, piece.span[0].begin - to->box.span[0].begin,
                     &chunk);
        transfer(router, TS_LANE_IN, part_of(to->access, chunk.access.ref.box), chunk.access);
    }
}

static void deliver_part(ts_router *router, ts_lane lane, const ts_parcel *from, const ts_box *part,
                         const ts_endpoint *to, ts_copy_mode mode)
{
    ts_endpoint_store(router->builder, lane, mode, to,
                      part_of(from->access, box_in(router, from, part)), part);
}

static void deliver(ts_router *router, ts_lane lane, const ts_parcel *from, const ts_endpoint *to)
{
    ts_box parts[2 * TS_MAX_RANK] = { from->box };
    int count = 1;
    if (to->private_block >= 0 && ts_box_overlaps(&from->box, &to->private_box)) {
        ts_box contested = ts_box_intersect(&from->box, &to->private_box);
        ts_endpoint own = { .block = to->private_block, .piece = to->private_box };
        deliver_part(router, lane, from, &contested, &own, to->mode);
        count = ts_box_subtract(&from->box, &to->private_box, parts);
    } else if (to->sweeps && ts_box_overlaps(&from->box, &from->fresh)) {
        ts_box fresh = ts_box_intersect(&from->box, &from->fresh);
        deliver_part(router, lane, from, &fresh, to, TS_COPY_SET);
        count = ts_box_subtract(&from->box, &fresh, parts);
    }
    for (int i = 0; i < count; i++)
        deliver_part(router, lane, from, &parts[i], to, to->mode);
}

static void unpack_oldest(ts_router *router)
{
    deliver(router, TS_LANE_HOST, &router->waiting[0].chunk, router->waiting[0].to);
    router->waiting_count--;
    memmove(router->waiting, router->waiting + 1,
            (size_t)router->waiting_count * sizeof *router->waiting);
}

static void store_staged(ts_router *router, const ts_parcel *from, const ts_box *part,
                         const ts_endpoint *to)
{
    ts_box piece;
    for (int64_t i = 0; find_piece(part, from->dtype, router->out.chunk_bytes, i, &piece); i++) {
        if (router->waiting_count == TS_STAGING_CHUNKS)
            unpack_oldest(router);
        ts_parcel chunk = take_chunk(router, &router->out, from, &piece);
        transfer(router, TS_LANE_OUT, chunk.access, part_of(from->access, chunk.access.ref.box));
        router->waiting[router->waiting_count].chunk = chunk;
        router->waiting[router->waiting_count++].to = to;
    }
}

/* Sends what is to be set straight to the tensor, and the rest through staging, if that can be. */
static bool store_straight(ts_router *router, const ts_parcel *from, const ts_endpoint *to)
{
    const ts_box *set = to->sweeps ? &from->fresh : &from->box;
    if (!(to->sweeps || to->mode == TS_COPY_SET) || ts_box_volume(set) == 0 ||
        !goes_straight(to, from, set))
        return false;
    ts_box rest[2 * TS_MAX_RANK];
    int count = ts_box_subtract(&from->box, set, rest);
    for (int i = 0; i < count; i++)
        if (!ts_rows_between((ts_box[]){ rest[i], from->box }, &rest[i], &(ts_rows){ 0 }))
            return false;

    /* The rest goes first, so that the host does not wait behind the bulk to add it. */
    for (int i = 0; i < count; i++)
        store_staged(router, from, &rest[i], to);
    int32_t box = box_in(router, from, set);
    transfer(router, TS_LANE_OUT, tensor_part(to->block, box), part_of(from->access, box));
    return true;
}

void ts_router_store(ts_router *router, const ts_parcel *from, const ts_endpoint *to)
{
    if (!to->storage->on_device)
        router->summary->bytes_from_device += bytes_of(from);
    if (ts_machine_reaches(router->machine, to->storage))
        deliver(router, copy_lane(router, router->stores_in_line ? TS_LANE_COMPUTE : TS_LANE_OUT),
                from, to);
    else if (!store_straight(router, from, to))
        store_staged(router, from, &from->box, to);
}

void ts_router_drain(ts_router *router)
{
    while (router->waiting_count > 0)
        unpack_oldest(router);
}
