/* The picture's maps: for each spatial size, the grids that its stages are cut into. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/report_svg.h"
#include "core/alloc.h"
#include "core/integer.h"

#define TIMES " \xc3\x97 "

enum {
    PER_ROW = 6,
    MOST_LEVELS = 4 * PER_ROW,
    GAP = 12,
    SLOT = (TS_SVG_RIGHT - TS_SVG_LEFT + GAP) / PER_ROW - GAP,
    LARGEST_SIDE = 168,
    SMALLEST_SIDE = 28,
    THINNEST_SIDE = 10,
    THUMBNAILS = 3,
    THUMBNAIL_SIDE = 26,
    THUMBNAIL_PITCH = 36,
    CAPTION_HEIGHT = 80,
    CLOSEST_LINES = 3
};

/* Stages of one spatial size that are cut alike. */
typedef struct grid {
    ts_shape size, tile, cuts; /* over the spatial axes */
    int64_t sheets;            /* the parts that the batch and the channels are cut into */
    int64_t stages;
    double seconds;
    const ts_stage_summary *first_named, *last_named;
} grid;

/* Its grids are in order of predicted time, the longest first. */
typedef struct level {
    const grid *grids;
    int64_t count;
} level;

static ts_shape axes_from(const ts_shape *shape, int64_t first)
{
    return ts_shape_of(shape->rank - first, shape->size + first);
}

static grid grid_of(const ts_stage_summary *stage, int64_t first_axis)
{
    grid g = { .size = axes_from(&stage->anchor, first_axis),
               .tile = axes_from(&stage->tile, first_axis),
               .cuts = axes_from(&stage->grid, first_axis),
               .stages = 1,
               .seconds = stage->seconds };
    g.sheets = stage->tiles / ts_shape_volume(&g.cuts);
    g.first_named = g.last_named = stage->label[0] ? stage : NULL;
    return g;
}

/* Takes the stages that have axes from `first_axis` on, and more than one element there. */
static int64_t collect(const ts_outcome *outcome, bool any_pass, int64_t first_axis, grid *out)
{
    int64_t count = 0;
    for (int64_t s = 0; s < outcome->stages.count; s++) {
        const ts_stage_summary *stage = &outcome->stages.at[s];
        if (stage->tiles == 0 || stage->anchor.rank <= first_axis ||
            (!any_pass && stage->pass != TS_PASS_FORWARD))
            continue;
        out[count] = grid_of(stage, first_axis);
        count += ts_shape_volume(&out[count].size) > 1;
    }
    return count;
}

/* A backward call has no forward stages, and a network of linear layers no spatial axes. */
static int64_t collect_maps(const ts_outcome *outcome, grid *out)
{
    int64_t count = 0;
    for (int64_t first_axis = 2; first_axis >= 0 && count == 0; first_axis -= 2)
        for (int any_pass = 0; any_pass < 2 && count == 0; any_pass++)
            count = collect(outcome, any_pass, first_axis, out);
    return count;
}

#define LARGER_FIRST(a, b) (((a) < (b)) - ((a) > (b)))

static int compare_shapes(const ts_shape *a, const ts_shape *b)
{
    int order = LARGER_FIRST(ts_shape_volume(a), ts_shape_volume(b));
    if (!order)
        order = LARGER_FIRST(a->rank, b->rank);
    for (int axis = 0; !order && axis < a->rank; axis++)
        order = LARGER_FIRST(a->size[axis], b->size[axis]);
    return order;
}

static int by_cuts(const void *first, const void *second)
{
    const grid *a = first, *b = second;
    int order = compare_shapes(&a->size, &b->size);
    if (!order)
        order = compare_shapes(&a->cuts, &b->cuts);
    return order ? order : LARGER_FIRST(a->sheets, b->sheets);
}

static int by_time(const void *first, const void *second)
{
    const grid *a = first, *b = second;
    int order = compare_shapes(&a->size, &b->size);
    if (!order)
        order = LARGER_FIRST(a->seconds, b->seconds);
    return order ? order : by_cuts(a, b);
}

static void absorb(grid *into, const grid *other)
{
    into->stages += other->stages;
    into->seconds += other->seconds;
    if (!other->first_named)
        return;
    if (!into->first_named || other->first_named < into->first_named)
        into->first_named = other->first_named;
    if (!into->last_named || other->last_named > into->last_named)
        into->last_named = other->last_named;
}

/* Merges equal grids, and sorts what is left into levels, the largest first. */
static int64_t merge(grid *grids, int64_t count)
{
    qsort(grids, (size_t)count, sizeof *grids, by_cuts);
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        if (kept > 0 && by_cuts(&grids[kept - 1], &grids[i]) == 0)
            absorb(&grids[kept - 1], &grids[i]);
        else
            grids[kept++] = grids[i];
    }
    qsort(grids, (size_t)kept, sizeof *grids, by_time);
    return kept;
}

/* Returns how many levels there are, which may be more than `out` holds. */
static int64_t find_levels(const grid *grids, int64_t count, level out[MOST_LEVELS])
{
    int64_t levels = 0;
    for (int64_t begin = 0, end = 0; begin < count; begin = end, levels++) {
        while (end < count && ts_shape_equal(&grids[begin].size, &grids[end].size))
            end++;
        if (levels < MOST_LEVELS)
            out[levels] = (level){ grids + begin, end - begin };
    }
    return levels;
}

/* A map shows the last two axes: `back` is 1 for its columns and 2 for its rows. */
static int64_t along(const ts_shape *shape, int back)
{
    return shape->rank >= back ? shape->size[shape->rank - back] : 1;
}

static int64_t longer_side(const grid *g)
{
    return ts_max(along(&g->size, 1), along(&g->size, 2));
}

static int64_t tiles_of(const grid *g)
{
    return g->sheets * ts_shape_volume(&g->cuts);
}

/* The tiles that lie behind each one that the map shows. */
static int64_t depth_of(const grid *g)
{
    return tiles_of(g) / (along(&g->cuts, 1) * along(&g->cuts, 2));
}

static ts_rectangle frame_of(const grid *g, int side)
{
    double scale = (double)side / (double)longer_side(g);
    return (ts_rectangle){
        .width = (int)fmax(round(scale * (double)along(&g->size, 1)), THINNEST_SIDE),
        .height = (int)fmax(round(scale * (double)along(&g->size, 2)), THINNEST_SIDE),
    };
}

/* To scale, the fifth level of a pyramid would be a speck. */
static ts_rectangle main_frame(const level *l, int64_t longest)
{
    double side = LARGEST_SIDE * pow((double)longer_side(l->grids) / (double)longest, 0.4);
    return frame_of(l->grids, (int)fmax(side, SMALLEST_SIDE));
}

static double tile_pixels(const grid *g, int back, int pixels)
{
    return (double)pixels * (double)along(&g->tile, back) / (double)along(&g->size, back);
}

/* Where tiles are too small to see, only some of the cuts are drawn. */
static void add_cuts(ts_text *out, const grid *g, int back, ts_rectangle r)
{
    int pixels = back == 1 ? r.width : r.height;
    double pitch = tile_pixels(g, back, pixels);
    int64_t step = (int64_t)ceil(CLOSEST_LINES / pitch);
    for (int64_t cut = step; cut < along(&g->cuts, back); cut += step) {
        double offset = fmin(pitch * (double)cut, pixels);
        if (back == 1)
            ts_text_add(out, "M%s %dv%d", ts_decimal_label(r.x + offset, 1).text, r.y, r.height);
        else
            ts_text_add(out, "M%d %sh%d", r.x, ts_decimal_label(r.y + offset, 1).text, r.width);
    }
}

static void add_map(ts_canvas *canvas, const grid *g, ts_rectangle r, int sheet_offset)
{
    bool whole = tiles_of(g) == 1;
    const char *fill = whole ? "#d8f0e3" : "#deeafb";
    const char *line = whole ? "#2e8b62" : "#3b72c4";
    for (int sheet = (int)ts_min(depth_of(g), 3) - 1; sheet >= 0; sheet--) {
        int shift = sheet * sheet_offset;
        ts_svg_rectangle(canvas, (ts_rectangle){ r.x + shift, r.y - shift, r.width, r.height },
                         fill, line);
    }
    if (whole)
        return;
    ts_text_add(canvas->out, "<path d=\"M%d %dh%sv%sH%dz\" fill=\"#7ea9e8\"/>\n", r.x, r.y,
                ts_decimal_label(tile_pixels(g, 1, r.width), 1).text,
                ts_decimal_label(tile_pixels(g, 2, r.height), 1).text, r.x);
    ts_text_add(canvas->out, "<path d=\"M%d %d", r.x, r.y);
    add_cuts(canvas->out, g, 1, r);
    add_cuts(canvas->out, g, 2, r);
    ts_text_add(canvas->out, "\" fill=\"none\" stroke=\"%s\" stroke-width=\"0.6\"/>\n", line);
}

static ts_label sizes_label(const ts_shape *shape)
{
    ts_label label = { "" };
    size_t used = 0;
    for (int axis = 0; axis < shape->rank && used < sizeof label.text; axis++)
        used += (size_t)snprintf(label.text + used, sizeof label.text - used, "%s%" PRId64,
                                 axis ? TIMES : "", shape->size[axis]);
    return label;
}

static void add_grid_text(ts_canvas *canvas, int x, int y, ts_font font, const grid *g)
{
    int64_t spatial = ts_shape_volume(&g->cuts);
    if (tiles_of(g) == 1)
        ts_svg_text(canvas, x, y, font, "whole");
    else if (g->sheets == 1)
        ts_svg_text(canvas, x, y, font, "%s tiles", sizes_label(&g->cuts).text);
    else if (spatial == 1)
        ts_svg_text(canvas, x, y, font, "%" PRId64 " sheets", g->sheets);
    else
        ts_svg_text(canvas, x, y, font, "%s, %" PRId64 " sheets", sizes_label(&g->cuts).text,
                    g->sheets);
}

static void add_caption(ts_canvas *canvas, int x, int y, const level *l)
{
    grid all = l->grids[0];
    for (int64_t i = 1; i < l->count; i++)
        absorb(&all, &l->grids[i]);
    const ts_font title = { .size = 14, .colour = TS_SVG_INK, .bold = true, .width = SLOT };
    const ts_font plain = { .size = 12, .colour = TS_SVG_INK, .width = SLOT };
    const ts_font muted = { .size = 11, .colour = TS_SVG_MUTED, .width = SLOT + GAP };

    ts_svg_text(canvas, x, y + 22, title, "%s", sizes_label(&all.size).text);
    if (all.first_named != all.last_named)
        ts_svg_text(canvas, x, y + 38, muted, "%s to %s", all.first_named->label,
                    all.last_named->label);
    else if (all.first_named)
        ts_svg_text(canvas, x, y + 38, muted, "%s", all.first_named->label);
    y -= all.first_named ? 0 : 16;
    add_grid_text(canvas, x, y + 58, plain, l->grids);
    ts_svg_text(canvas, x, y + 73, muted, "%" PRId64 " stage%s, tile %s", l->grids->stages,
                ts_plural(l->grids->stages), sizes_label(&l->grids->tile).text);
}

/* Returns the bottom of what it draws. */
static int add_other_grids(ts_canvas *canvas, int x, int y, const level *l)
{
    const int indent = THUMBNAIL_SIDE + 14;
    const ts_font plain = { .size = 11, .colour = TS_SVG_INK, .width = SLOT - indent };
    const ts_font muted = { .size = 11, .colour = TS_SVG_MUTED, .width = SLOT };
    int64_t shown = ts_min(l->count, 1 + THUMBNAILS);
    for (int64_t i = 1; i < shown; i++, y += THUMBNAIL_PITCH) {
        const grid *g = &l->grids[i];
        ts_rectangle frame = frame_of(g, THUMBNAIL_SIDE);
        frame.x = x;
        frame.y = y + (THUMBNAIL_PITCH - frame.height) / 2;
        add_map(canvas, g, frame, 2);
        add_grid_text(canvas, x + indent, y + 15, plain, g);
        ts_svg_text(canvas, x + indent, y + 28, muted, "%" PRId64 " stage%s", g->stages,
                    ts_plural(g->stages));
    }
    if (shown == l->count)
        return y;
    ts_svg_text(canvas, x, y + 13, muted, "and %" PRId64 " more grid%s", l->count - shown,
                ts_plural(l->count - shown));
    return y + 16;
}

/* The maps of a row stand on one line. */
static void add_row(ts_canvas *canvas, const level *levels, int count, int64_t longest)
{
    int floor = 0;
    for (int i = 0; i < count; i++)
        floor = (int)ts_max(floor, canvas->y + 8 + main_frame(&levels[i], longest).height);
    for (int i = 0; i < count; i++) {
        ts_rectangle frame = main_frame(&levels[i], longest);
        frame.x = TS_SVG_LEFT + i * (SLOT + GAP);
        frame.y = floor - frame.height;
        ts_text_add(canvas->out, "<g class=\"level\">\n");
        add_map(canvas, levels[i].grids, frame, 4);
        add_caption(canvas, frame.x, floor, &levels[i]);
        int bottom = add_other_grids(canvas, frame.x, floor + CAPTION_HEIGHT, &levels[i]);
        ts_text_add(canvas->out, "</g>\n");
        canvas->y = (int)ts_max(canvas->y, bottom);
    }
}

static void add_levels(ts_canvas *canvas, const grid *grids, int64_t grid_count)
{
    level levels[MOST_LEVELS];
    int64_t count = find_levels(grids, grid_count, levels);
    int shown = (int)ts_min(count, MOST_LEVELS);
    int64_t longest = 1;
    for (int i = 0; i < shown; i++)
        longest = ts_max(longest, longer_side(levels[i].grids));
    for (int first = 0; first < shown; first += PER_ROW) {
        canvas->y += first ? GAP : 0;
        add_row(canvas, levels + first, (int)ts_min(shown - first, PER_ROW), longest);
    }
    if (count > shown) {
        canvas->y += 24;
        ts_svg_text(canvas, TS_SVG_LEFT, canvas->y, (ts_font){ .size = 12, .colour = TS_SVG_MUTED },
                    "and %" PRId64 " smaller level%s", count - shown, ts_plural(count - shown));
    }
}

void ts_svg_add_levels(ts_canvas *canvas, const ts_outcome *outcome)
{
    grid *grids = ts_calloc((size_t)outcome->stages.count, sizeof *grids);
    if (!grids) {
        canvas->out->status = TS_ERR_MEMORY;
        return;
    }
    int64_t count = merge(grids, collect_maps(outcome, grids));
    ts_svg_heading(canvas, "Tiles per level",
                   count ? "Each size of map, with the grid that takes most of its time and then "
                           "its others. Sheets are cuts along the batch or the channels. Not to "
                           "scale."
                         : "No stage has more than one element to cut.");
    add_levels(canvas, grids, count);
    ts_free(grids);
}
