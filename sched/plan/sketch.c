#include "plan/sketch.h"

#include <math.h>
#include <string.h>

#include "core/integer.h"
#include "plan/cost.h"
#include "plan/division.h"

/* Once a grid is this many times slower than the best, finer ones are not tried. */
#define GIVE_UP_RATIO 1.04

typedef struct sketcher {
    const ts_program *program;
    const ts_machine *machine;
    bool resident;
    ts_box slab;
    ts_shape extents; /* the slab's */
    int64_t parts[TS_MAX_RANK];
    bool stuck[TS_MAX_RANK]; /* it cannot be cut finer */
    ts_box regions[TS_MAX_REGIONS];
} sketcher;

static double tile_count(const sketcher *s)
{
    double tiles = 1;
    for (int axis = 0; axis < s->extents.rank; axis++)
        tiles *= (double)s->parts[axis];
    return tiles;
}

static void find_middle_tile(sketcher *s)
{
    ts_box anchor = { .rank = s->extents.rank };
    for (int axis = 0; axis < anchor.rank; axis++) {
        int64_t size = ts_ceil_div(s->extents.size[axis], s->parts[axis]);
        anchor.span[axis] = ts_cut_span(size, (ts_ceil_div(s->extents.size[axis], size) - 1) / 2,
                                        s->slab.span[axis]);
    }
    ts_program_regions(s->program, &anchor, s->regions);
}

/* The batch has no halo, so it goes first; then the longest side; and the channels last. */
static int next_axis(const sketcher *s)
{
    int best = -1;
    int64_t longest = 0;
    for (int axis = 0; axis < s->extents.rank; axis++) {
        int64_t size = ts_ceil_div(s->extents.size[axis], s->parts[axis]);
        int64_t length = axis == 0 ? INT64_MAX : axis == TS_CHANNEL_AXIS ? 1 : size;
        if (size > 1 && !s->stuck[axis] && length > longest) {
            longest = length;
            best = axis;
        }
    }
    return best;
}

/* False where there is no finer grid. */
static bool halve(sketcher *s)
{
    for (int axis = next_axis(s); axis >= 0; axis = next_axis(s)) {
        s->parts[axis] *= 2;
        find_middle_tile(s);
        if (ts_program_allows(s->program, s->regions))
            return tile_count(s) <= TS_MAX_STAGE_TILES;
        s->parts[axis] /= 2;
        s->stuck[axis] = true;
    }
    return false;
}

static double travel_seconds(const sketcher *s, const ts_buffer *buffer, double bytes, double trips)
{
    const ts_device_traits *traits = &s->machine->traits;
    double rate = s->resident && !buffer->is_weight ? traits->memory_bytes_per_s / 2
                                                    : traits->link_bytes_per_s;
    double whole = (double)ts_shape_volume(s->program->regions[buffer->region].whole) *
                   (double)ts_dtype_size(buffer->dtype);
    double share =
        (double)ts_box_volume(&s->slab) / (double)ts_shape_volume(ts_program_anchor(s->program));
    bool adds = buffer->stored && trips > 1 && trips * bytes > 1.001 * share * whole;
    return trips * (bytes / rate + traits->launch_s) * (adds ? 2 : 1);
}

static ts_sketch judge(const sketcher *s)
{
    const ts_program *program = s->program;
    const ts_device_traits *traits = &s->machine->traits;
    double tiles = tile_count(s);
    ts_tile_load load;
    load.summed_bytes = 0;
    load.is_direct = false;
    double travel = 0;
    double slots = 0;
    double largest[2] = { 0 };           /* of the other buffers, and of the weights */
    double changes[TS_MAX_LAUNCHES + 1]; /* in the bytes of local buffers, at each launch */
    memset(changes, 0, (size_t)(program->launch_count + 1) * sizeof *changes);

    for (int b = 0; b < program->buffer_count; b++) {
        const ts_buffer *buffer = &program->buffers[b];
        int64_t elements = ts_box_volume(&s->regions[buffer->region]);
        double bytes = load.bytes[b] = (double)elements * (double)ts_dtype_size(buffer->dtype);
        largest[buffer->is_weight] = fmax(largest[buffer->is_weight], bytes);
        if (!buffer->loaded && !buffer->stored) {
            changes[buffer->first_launch] += bytes;
            changes[buffer->last_launch + 1] -= bytes;
            continue;
        }
        bool stays = elements == ts_shape_volume(program->regions[buffer->region].whole);
        bool sums = stays && buffer->stored && tiles > 1;
        slots += (bytes + TS_SLOT_ALIGNMENT) * (sums || !(stays || traits->in_place) ? 2 : 1);
        load.summed_bytes += sums ? bytes : 0;
        travel += travel_seconds(s, buffer, bytes, stays ? 1 : tiles);
    }
    double locals = 0;
    double live = 0;
    for (int l = 0; l < program->launch_count; l++)
        locals = fmax(locals, live += changes[l]);

    /* Libraries tend to want a copy of the filter, and of an operand or two. */
    double arena = fmin(slots + 1.1 * locals + largest[1] + largest[0], 0x1p62);
    double compute = tiles * ts_cost_tile_seconds(program, traits, s->regions, &load, 1);
    return (ts_sketch){
        .fits =
            arena <= (double)s->machine->budget_bytes &&
            largest[0] <= (double)traits->max_tile_elements * (double)ts_dtype_size(program->dtype),
        .seconds = ts_cost_overlap(traits, compute, travel, (int64_t)tiles),
        .arena_bytes = (int64_t)arena,
    };
}

ts_sketch ts_sketch_program(const ts_program *program, const ts_machine *machine, bool resident)
{
    sketcher s;
    s.program = program;
    s.machine = machine;
    s.resident = resident;
    s.slab = ts_division_typical_slab(machine, program);
    s.extents = ts_box_shape(&s.slab);
    if (ts_box_volume(&s.slab) == 0)
        return (ts_sketch){ .fits = true };
    for (int axis = 0; axis < TS_MAX_RANK; axis++) {
        s.parts[axis] = 1;
        s.stuck[axis] = false;
    }
    find_middle_tile(&s);

    ts_sketch best = judge(&s);
    while (halve(&s)) {
        ts_sketch next = judge(&s);
        if (best.fits && next.seconds > GIVE_UP_RATIO * best.seconds)
            break;
        if (!best.fits || (next.fits && next.seconds < best.seconds))
            best = next;
    }
    return best;
}
