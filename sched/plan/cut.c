#include "plan/cut.h"

#include "core/alloc.h"
#include "core/integer.h"

static ts_span run_of(const ts_box *slab, int axis)
{
    return axis < slab->rank ? slab->span[axis] : (ts_span){ 0, 1 };
}

int64_t ts_cut_grain(const ts_program *program, int axis)
{
    const ts_shape *anchor = ts_program_anchor(program);
    int64_t grain = 1;
    for (int n = 0; n < program->node_count; n++) {
        const ts_node *node = program->nodes[n].node;
        if (!node->op->grain || axis >= ts_min(node->output.rank, anchor->rank) ||
            node->output.size[axis] != anchor->size[axis])
            continue;
        int64_t own = node->op->grain(node, axis);
        grain = own == TS_GRAIN_WHOLE ? grain : ts_max(grain, own);
    }
    return grain;
}

static int64_t smallest_size(const ts_program *program, int axis)
{
    int64_t size = 1;
    for (int n = 0; axis == 0 && n < program->node_count; n++)
        size = ts_max(size, program->nodes[n].node->op->fewest_rows);
    return size;
}

static int64_t snap(int64_t size, int64_t grain, int axis)
{
    if (size < grain) {
        /* The fewest equal parts of a run that are no larger than asked. */
        int64_t parts = ts_ceil_div(grain, size);
        while (grain % parts && parts < 1024)
            parts++;
        return grain % parts ? 1 : grain / parts;
    }
    if (grain > 1 || axis == 0)
        return ts_round_up(size, grain);
    /* Round sizes fill vectors, and keep strided operations upstream in step. */
    return ts_round_up(size, size > 32 ? (axis == TS_CHANNEL_AXIS ? 16 : 8) : size > 8 ? 4 : 1);
}

int ts_cut_sizes(const ts_program *program, const ts_box *slab, int axis, int64_t most_tiles,
                 int64_t out[TS_MAX_CUT_SIZES])
{
    int64_t extent = ts_span_size(run_of(slab, axis));
    int64_t grain = ts_cut_grain(program, axis);
    int64_t smallest = smallest_size(program, axis);
    int count = 0;
    out[count++] = extent;
    for (int64_t parts = 2; out[count - 1] > smallest && count < TS_MAX_CUT_SIZES;
         parts += ts_max(parts / 4, 1)) {
        int64_t size = snap(ts_ceil_div(extent, parts), grain, axis);
        if (ts_ceil_div(extent, size) > most_tiles)
            break;
        if (size < out[count - 1])
            out[count++] = size;
    }
    return count;
}

static uint64_t signature_of(const ts_program *program, int launch, const ts_box *regions)
{
    const ts_program_node *placed = &program->nodes[program->launches[launch].node];
    const ts_box *output = &regions[placed->output_region];
    if (ts_box_volume(output) == 0)
        return 0;
    if (placed->node->op->signature) {
        ts_tile tile;
        ts_program_tile(program, launch, regions, &tile);
        return placed->node->op->signature(&tile);
    }
    uint64_t signature = 1;
    for (int i = -1; i < placed->node->input_count; i++) {
        const ts_box *box = i < 0 ? output : &regions[placed->input_regions[i]];
        for (int axis = 0; axis < box->rank; axis++)
            signature = (signature + (uint64_t)ts_span_size(box->span[axis])) * 0x9e3779b97f4a7c15U;
    }
    return signature;
}

/* Notes the tile if it is a new kind. Returns whether the cut is still usable. */
static bool note_tile(const ts_program *program, const ts_box *regions, int64_t position,
                      uint64_t *signatures, ts_cut *cut)
{
    if (!ts_program_allows(program, regions))
        return false;
    uint64_t signature = 0;
    for (int launch = 0; launch < program->launch_count; launch++)
        if (program->launches[launch].node >= 0)
            signature = ts_digest_mix(signature + signature_of(program, launch, regions) + 1,
                                      0xd1b54a32d192ed03U);
    for (int i = cut->shape_count - 1; i >= 0; i--)
        if (signatures[i] == signature)
            return true;
    if (cut->shape_count == TS_MAX_CUT_SHAPES)
        return false;
    signatures[cut->shape_count] = signature;
    cut->examples[cut->shape_count++] = position;
    return true;
}

/* One region over the tiles so far. */
typedef struct trail {
    ts_box previous, hull;
    int64_t volume; /* leaving out repeats */
    bool overlaps;  /* likewise */
    bool strays;    /* a box has been empty, has gone back, or has left a gap */
    unsigned moved; /* the axes on which boxes differ */
} trail;

static void note_advance(const ts_box *box, trail *t)
{
    for (int axis = 0; axis < box->rank; axis++) {
        ts_span was = t->previous.span[axis];
        ts_span now = box->span[axis];
        t->strays |= now.begin < was.begin || now.begin > was.end || now.end < was.end;
        t->moved |= (unsigned)(now.begin != was.begin || now.end != was.end) << axis;
    }
}

static void note_region(const ts_box *box, bool first, trail *t, ts_cut_region *region)
{
    for (int axis = 0; axis < box->rank; axis++) {
        region->largest[axis] = ts_max(region->largest[axis], ts_span_size(box->span[axis]));
        region->mean[axis] += (double)ts_span_size(box->span[axis]);
    }
    if (!first && ts_box_equal(box, &t->previous)) {
        region->repeats |= ts_box_volume(box) > 0;
        return;
    }
    region->changes++;
    t->strays |= ts_box_volume(box) == 0;
    if (!first)
        note_advance(box, t);
    t->overlaps |= !first && ts_box_overlaps(box, &t->hull);
    t->hull = first ? *box : ts_box_hull(&t->hull, box);
    t->volume += ts_box_volume(box);
    t->previous = *box;
}

static bool sweep(const ts_program *program, const ts_box *slab, int axis, trail *trails,
                  ts_cut *cut)
{
    ts_box anchor = *slab;
    ts_box regions[TS_MAX_REGIONS];
    uint64_t signatures[TS_MAX_CUT_SHAPES] = { 0 };
    for (int64_t position = 0; position < cut->count; position++) {
        anchor.span[axis] = ts_cut_span(cut->size, position, run_of(slab, axis));
        ts_program_regions(program, &anchor, regions);
        if (!note_tile(program, regions, position, signatures, cut))
            return false;
        for (int r = 0; r < program->region_count; r++)
            note_region(&regions[r], position == 0, &trails[r], &cut->regions[r]);
    }

    ts_program_regions(program, slab, regions);
    for (int r = 0; r < program->region_count; r++) {
        ts_cut_region *region = &cut->regions[r];
        for (int i = 0; i < TS_MAX_RANK; i++)
            region->mean[i] /= (double)cut->count;
        region->disjoint = !trails[r].overlaps && !region->repeats;
        int64_t elements = ts_box_volume(&regions[r]);
        region->covers = !trails[r].overlaps && trails[r].volume == elements;
        region->sweeps = !trails[r].strays && __builtin_popcount(trails[r].moved) <= 1 &&
                         ts_box_volume(&trails[r].hull) == elements;
    }
    for (const ts_buffer *b = program->buffers; b < program->buffers + program->buffer_count; b++)
        if (b->disjoint_only && !cut->regions[b->region].disjoint)
            return false;
    return true;
}

ts_status ts_cut_create(const ts_program *program, const ts_box *slab, int axis, int64_t size,
                        ts_cut **out)
{
    ts_cut *cut = ts_calloc(1, sizeof *cut + (size_t)program->region_count * sizeof *cut->regions);
    trail *trails = cut ? ts_calloc((size_t)program->region_count, sizeof *trails) : NULL;
    *out = trails ? cut : NULL;
    if (!trails) {
        ts_free(cut);
        return TS_ERR_MEMORY;
    }
    cut->size = size;
    cut->count = ts_ceil_div(ts_span_size(run_of(slab, axis)), size);
    cut->usable = sweep(program, slab, axis, trails, cut);
    ts_free(trails);
    return TS_OK;
}
