#include "plan/division.h"

#include "core/integer.h"
#include "plan/cut.h"

/* Slabs are rounded to an operation's grain if that changes them by less than this part. */
#define GRAINS_PER_SLAB 8

typedef struct divider {
    const ts_machine *machine;
    const ts_program *program;
    const ts_shape *anchor;
    ts_division *division;
} divider;

static ts_box *regions_of(const ts_division *division, int64_t member)
{
    return &division->regions.at[member * division->region_count];
}

static bool give(const divider *d, int member, const ts_box *slab)
{
    d->division->works.at[member] = ts_box_volume(slab) > 0;
    if (!d->division->works.at[member])
        return true;
    ts_program_regions(d->program, slab, regions_of(d->division, member));
    return ts_program_allows(d->program, regions_of(d->division, member));
}

static int64_t snap(int64_t cut, int64_t grain, int64_t extent)
{
    return cut == extent ? cut : ts_min((cut + grain / 2) / grain * grain, extent);
}

static bool cut_along(const divider *d, int axis, const int64_t *cuts)
{
    const ts_machine *machine = d->machine;
    int64_t extent = d->anchor->size[axis];
    int64_t grain = ts_cut_grain(d->program, axis);
    if (axis != TS_CHANNEL_AXIS &&
        extent / grain < (int64_t)GRAINS_PER_SLAB * ts_crew_members(machine))
        grain = 1;
    d->division->axis = axis;

    ts_box slab = ts_box_whole(d->anchor);
    for (int rank = 0; rank < ts_crew_ranks(machine); rank++) {
        ts_span run = d->division->scope == TS_ON_EACH_RANK
                          ? (ts_span){ 0, extent }
                          : ts_crew_rank_span(machine, cuts, extent, rank);
        int first = ts_crew_first(machine, rank);
        for (int member = first; member < ts_crew_first(machine, rank + 1); member++) {
            ts_span span = ts_crew_member_span(machine, run, rank, member);
            if (d->program->one_device)
                span = member == first ? run : (ts_span){ 0, 0 };
            slab.span[axis] =
                (ts_span){ snap(span.begin, grain, extent), snap(span.end, grain, extent) };
            if (!give(d, member, &slab))
                return false;
        }
    }
    return true;
}

static bool try_axes(const divider *d, const ts_spread *model)
{
    bool follows = model && model->is_cut;
    int axis = follows ? model->axis : ts_crew_axis(d->machine, d->anchor);
    if ((follows || d->anchor->size[axis] > 1) && cut_along(d, axis, follows ? model->cuts : NULL))
        return true;

    /* Then the longest first, and the channels last. */
    for (unsigned tried = 1U << axis;; tried |= 1U << axis) {
        int64_t longest = 0;
        for (int a = 0; a < d->anchor->rank; a++) {
            int64_t length = a == TS_CHANNEL_AXIS ? 1 : d->anchor->size[a];
            if (!(tried & 1U << a) && d->anchor->size[a] > 1 && length > longest) {
                longest = length;
                axis = a;
            }
        }
        if (longest == 0)
            return false;
        if (cut_along(d, axis, NULL))
            return true;
    }
}

ts_status ts_division_make(const ts_machine *machine, const ts_program *program,
                           ts_division_scope scope, const ts_spread *model, ts_division *out)
{
    int members = ts_crew_members(machine);
    TS_TRY(TS_RESERVE(out->works, members));
    TS_TRY(TS_RESERVE(out->regions, (int64_t)members * program->region_count));
    out->scope = scope;
    out->region_count = program->region_count;
    divider d = { machine, program, ts_program_anchor(program), out };
    if (members > 1 && scope != TS_ON_ONE_MEMBER && d.anchor->rank > 0 && try_axes(&d, model))
        return TS_OK;

    out->axis = 0;
    ts_box whole = ts_box_whole(d.anchor);
    memset(out->works.at, 0, (size_t)members * sizeof *out->works.at);
    give(&d, scope == TS_ON_EACH_RANK ? ts_crew_own_member(machine, 0) : 0, &whole);
    return TS_OK;
}

void ts_division_release(ts_division *division)
{
    ts_free(division->works.at);
    ts_free(division->regions.at);
}

bool ts_division_hull(const ts_division *division, ts_span members, int region, ts_box *out)
{
    bool any = false;
    for (int64_t member = members.begin; member < members.end; member++) {
        const ts_box *box = &regions_of(division, member)[region];
        if (!division->works.at[member] || ts_box_volume(box) == 0)
            continue;
        *out = any ? ts_box_hull(out, box) : *box;
        any = true;
    }
    return any;
}

bool ts_division_overlaps(const ts_division *division, ts_span members, int region)
{
    ts_box earlier;
    bool any = false;
    for (int64_t member = members.begin; member < members.end; member++) {
        ts_box own;
        if (!ts_division_hull(division, (ts_span){ member, member + 1 }, region, &own))
            continue;
        if (any && ts_box_overlaps(&own, &earlier))
            return true;
        earlier = any ? ts_box_hull(&earlier, &own) : own;
        any = true;
    }
    return false;
}

ts_box ts_division_typical_slab(const ts_machine *machine, const ts_program *program)
{
    const ts_shape *anchor = ts_program_anchor(program);
    ts_box whole = ts_box_whole(anchor);
    int parts = program->one_device ? ts_crew_ranks(machine) : ts_crew_members(machine);
    if (parts == 1 || ts_box_volume(&whole) <= 1)
        return whole;

    int axis = ts_crew_axis(machine, anchor);
    int64_t size = ts_ceil_div(anchor->size[axis], parts);
    ts_box slab = whole;
    slab.span[axis].begin = (ts_ceil_div(anchor->size[axis], size) - 1) / 2 * size;
    slab.span[axis].end = slab.span[axis].begin + size;
    ts_box regions[TS_MAX_REGIONS];
    ts_program_regions(program, &slab, regions);
    return ts_program_allows(program, regions) ? slab : whole;
}
