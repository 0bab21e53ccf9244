/* The picture's chart: what the device, the host and the disk hold as the stages run. */
#include <math.h>

#include "api/report_svg.h"
#include "core/alloc.h"
#include "core/integer.h"

#define BYTES(n) ts_bytes_label(n).text
#define BUDGET_COLOUR "#c2362f"

enum {
    LEFT = TS_SVG_LEFT + 64,
    COLUMNS = TS_SVG_RIGHT - LEFT,
    RIBBON_HEIGHT = 20,
    /* A budget that is further above the peak than this would flatten the curve. */
    HIGHEST_BUDGET_FACTOR = 3
};

/* The first three are the whole tensors on each shelf. */
enum {
    DEVICE_TOTAL = TS_SHELVES,
    CURVES
};

static const char *const curve_colours[CURVES] = { [TS_SHELF_DEVICE] = "#2b5ca8",
                                                   [TS_SHELF_HOST] = "#46a887",
                                                   [TS_SHELF_DISK] = "#9577c9",
                                                   [DEVICE_TOTAL] = "#93b8ee" };
static const char *const pass_colours[] = {
    [TS_PASS_FORWARD] = "#cdd5e0", [TS_PASS_RECOMPUTE] = "#f0ad3d", [TS_PASS_BACKWARD] = "#566173"
};
static const char *const pass_tints[] = {
    [TS_PASS_FORWARD] = "#fbfcfd", [TS_PASS_RECOMPUTE] = "#fdf1da", [TS_PASS_BACKWARD] = "#f0f2f6"
};

/* One pixel of the time axis. It has the highest values of the stages that touch it, so the picture
 * does not grow with their number, and the shortest peak still shows. */
typedef struct column {
    int64_t bytes[CURVES];
    const ts_stage_summary *stage; /* the one that covers most of it */
    double covered;
} column;

typedef struct panel {
    const char *title;
    ts_shelf shelf;
    int highest_curve;
    int64_t budget_bytes; /* 0 for none */
    int height;
} panel;

static void touch(column *c, const ts_stage_summary *stage, double covered)
{
    for (ts_shelf shelf = 0; shelf < TS_SHELVES; shelf++)
        c->bytes[shelf] = ts_max(c->bytes[shelf], stage->shelf_bytes[shelf]);
    c->bytes[DEVICE_TOTAL] =
        ts_max(c->bytes[DEVICE_TOTAL], stage->arena_bytes + stage->shelf_bytes[TS_SHELF_DEVICE]);
    if (!c->stage || covered > c->covered) {
        c->stage = stage;
        c->covered = covered;
    }
}

/* Stages that take no time at all share the axis evenly. */
static void fill_columns(const ts_outcome *outcome, double seconds, column *columns)
{
    double begin = 0;
    for (int64_t s = 0; s < outcome->stages.count; s++) {
        const ts_stage_summary *stage = &outcome->stages.at[s];
        double share = seconds > 0 ? stage->seconds / seconds : 1 / (double)outcome->stages.count;
        double end = s + 1 < outcome->stages.count ? begin + share * COLUMNS : COLUMNS;
        int x = (int)fmin(begin, COLUMNS - 1);
        do
            touch(&columns[x], stage, fmin(end, x + 1) - fmax(begin, x));
        while (++x < COLUMNS && x < end);
        begin = end;
    }
}

static int end_of_pass(const column *columns, int x)
{
    ts_pass pass = columns[x].stage->pass;
    while (x < COLUMNS && columns[x].stage->pass == pass)
        x++;
    return x;
}

static void add_passes(ts_canvas *canvas, const column *columns, int height,
                       const char *const *colours)
{
    for (int x = 0, end; x < COLUMNS; x = end) {
        end = end_of_pass(columns, x);
        ts_svg_rectangle(canvas, (ts_rectangle){ LEFT + x, canvas->y, end - x, height },
                         colours[columns[x].stage->pass], NULL);
    }
}

/* Whether a name from `x` to `end` would take the place of a stage that is wider than it. */
static bool hides_a_longer_stage(const column *columns, int x, int end)
{
    const ts_stage_summary *other = columns[end].stage;
    int begin = end;
    while (begin > x && columns[begin - 1].stage == other)
        begin--;
    int far = begin + end - x;
    return begin > x && other->label[0] && far < COLUMNS && columns[far].stage == other;
}

/* Names as many stages as there is room for, each at its start. */
static void add_stage_names(ts_canvas *canvas, const column *columns)
{
    const ts_font font = { .size = 10, .colour = TS_SVG_MUTED };
    for (int x = 0, free_from = 0; x < COLUMNS; x++) {
        const ts_stage_summary *stage = columns[x].stage;
        if (x < free_from || !stage->label[0] || (x > 0 && columns[x - 1].stage == stage))
            continue;
        int end = x + 14 + ts_svg_text_width(stage->label, font.size);
        if (end >= COLUMNS || hides_a_longer_stage(columns, x, end))
            continue;
        ts_svg_rectangle(canvas, (ts_rectangle){ LEFT + x, canvas->y - 13, 1, 13 }, "#aab2be",
                         NULL);
        ts_svg_text(canvas, LEFT + x + 4, canvas->y - 5, font, "%s", stage->label);
        free_from = end;
    }
}

static void add_ribbon(ts_canvas *canvas, const column *columns)
{
    canvas->y += 16;
    add_stage_names(canvas, columns);
    add_passes(canvas, columns, RIBBON_HEIGHT, pass_colours);
    for (int x = 0, end; x < COLUMNS; x = end) {
        end = end_of_pass(columns, x);
        ts_pass pass = columns[x].stage->pass;
        const ts_font font = { .size = 11,
                               .colour = pass == TS_PASS_BACKWARD ? "#fff" : TS_SVG_INK,
                               .alignment = TS_ALIGN_CENTRE };
        if (ts_svg_text_width(ts_pass_name(pass), font.size) + 6 < end - x)
            ts_svg_text(canvas, LEFT + (x + end) / 2, canvas->y + 14, font, "%s",
                        ts_pass_name(pass));
    }
    canvas->y += RIBBON_HEIGHT;
}

/* Returns where the next key goes. */
static int add_key(ts_canvas *canvas, int x, const char *colour, const char *text)
{
    ts_svg_rectangle(canvas, (ts_rectangle){ x, canvas->y, 11, 11 }, colour, NULL);
    ts_svg_text(canvas, x + 16, canvas->y + 10, (ts_font){ .size = 12, .colour = TS_SVG_INK }, "%s",
                text);
    return x + 30 + ts_svg_text_width(text, 11);
}

static void add_legend(ts_canvas *canvas)
{
    int x = add_key(canvas, LEFT, curve_colours[DEVICE_TOTAL], "arena: tiles, weights, workspace");
    x = add_key(canvas, x, curve_colours[TS_SHELF_DEVICE], "tensors on device");
    x = add_key(canvas, x, curve_colours[TS_SHELF_HOST], "tensors on host");
    x = add_key(canvas, x, curve_colours[TS_SHELF_DISK], "tensors on disk") + 40;
    for (ts_pass pass = 0; pass <= TS_PASS_BACKWARD; pass++)
        x = add_key(canvas, x, pass_colours[pass], ts_pass_name(pass));
    canvas->y += 22;
}

/* From bytes to the picture's y. */
typedef struct scale {
    int bottom, height;
    double top_bytes;
} scale;

static int y_of(scale s, int64_t bytes)
{
    return s.bottom - (int)lround(s.height * (double)bytes / s.top_bytes);
}

static void add_byte_ticks(ts_canvas *canvas, scale s)
{
    const ts_font font = { .size = 11, .colour = TS_SVG_MUTED, .alignment = TS_ALIGN_RIGHT };
    int64_t step = 1;
    while (s.bottom - y_of(s, step) < 22)
        step *= 2;
    for (int64_t bytes = 0; (double)bytes <= s.top_bytes; bytes += step) {
        int y = y_of(s, bytes);
        ts_svg_rectangle(canvas, (ts_rectangle){ LEFT, y, COLUMNS, 1 }, TS_SVG_RULE, NULL);
        ts_svg_text(canvas, LEFT - 8, y + 4, font, "%s", bytes ? BYTES(bytes) : "0");
    }
}

static void add_curve(ts_canvas *canvas, const column *columns, int curve, scale s)
{
    ts_text_add(canvas->out, "<path class=\"%s\" d=\"M%d %d",
                curve == DEVICE_TOTAL ? "arena" : ts_shelf_name((ts_shelf)curve), LEFT, s.bottom);
    for (int x = 0, last = s.bottom; x < COLUMNS; x++) {
        int y = y_of(s, columns[x].bytes[curve]);
        if (y != last)
            ts_text_add(canvas->out, "H%dV%d", LEFT + x, y);
        last = y;
    }
    ts_text_add(canvas->out, "H%dV%dz\" fill=\"%s\"/>\n", LEFT + COLUMNS, s.bottom,
                curve_colours[curve]);
}

static void add_plot(ts_canvas *canvas, const column *columns, const panel *p, int64_t peak,
                     bool shows_budget)
{
    int64_t highest = shows_budget ? ts_max(peak, p->budget_bytes) : peak;
    const scale s = { canvas->y + p->height, p->height, 1.06 * (double)highest };
    add_passes(canvas, columns, p->height, pass_tints);
    add_byte_ticks(canvas, s);
    if (p->highest_curve != (int)p->shelf)
        add_curve(canvas, columns, p->highest_curve, s);
    add_curve(canvas, columns, p->shelf, s);
    if (shows_budget)
        ts_text_add(canvas->out,
                    "<path class=\"budget\" d=\"M%d %dh%d\" stroke=\"%s\" stroke-width=\"1.4\" "
                    "stroke-dasharray=\"6 4\"/>\n",
                    LEFT, y_of(s, p->budget_bytes), COLUMNS, BUDGET_COLOUR);
    canvas->y += p->height;
}

static void add_panel(ts_canvas *canvas, const column *columns, const panel *p)
{
    int64_t peak = 0;
    for (int x = 0; x < COLUMNS; x++)
        peak = ts_max(peak, columns[x].bytes[p->highest_curve]);
    bool shows_budget = p->budget_bytes > 0 && p->budget_bytes / HIGHEST_BUDGET_FACTOR <= peak;

    int y = canvas->y + 24;
    const ts_font muted = { .size = 12, .colour = TS_SVG_MUTED };
    ts_svg_text(canvas, TS_SVG_LEFT, y, (ts_font){ .size = 13, .colour = TS_SVG_INK, .bold = true },
                "%s", p->title);
    if (p->shelf == TS_SHELF_DEVICE)
        ts_svg_text(canvas, LEFT, y, muted, "arena and whole tensors, up to %s", BYTES(peak));
    else if (peak > 0)
        ts_svg_text(canvas, LEFT, y, muted, "whole tensors, up to %s", BYTES(peak));
    else
        ts_svg_text(canvas, LEFT, y, muted, "no whole tensors");
    if (p->budget_bytes > 0)
        ts_svg_text(canvas, TS_SVG_RIGHT, y,
                    (ts_font){ .size = 12, .colour = BUDGET_COLOUR, .alignment = TS_ALIGN_RIGHT },
                    "budget %s%s", BYTES(p->budget_bytes),
                    shows_budget || peak == 0 ? "" : ", above this scale");
    canvas->y = y + 8;
    if (peak > 0)
        add_plot(canvas, columns, p, peak, shows_budget);
}

/* One, two or five times a power of ten, for five to twelve ticks. */
static double time_step(double seconds)
{
    double step = pow(10, floor(log10(seconds / 12)));
    if (12 * 5 * step < seconds)
        return 10 * step;
    return (12 * 2 * step < seconds ? 5 : 2) * step;
}

static void add_time_axis(ts_canvas *canvas, double seconds)
{
    const ts_font font = { .size = 11, .colour = TS_SVG_MUTED, .alignment = TS_ALIGN_CENTRE };
    int y = canvas->y + 10;
    double step = time_step(seconds);
    ts_svg_rectangle(canvas, (ts_rectangle){ LEFT, y, COLUMNS, 1 }, TS_SVG_MUTED, NULL);
    for (int tick = 0; tick * step <= seconds; tick++) {
        int x = LEFT + (int)lround(COLUMNS * tick * step / seconds);
        ts_svg_rectangle(canvas, (ts_rectangle){ x, y, 1, 5 }, TS_SVG_MUTED, NULL);
        ts_svg_text(canvas, x, y + 18, font, "%s", tick ? ts_seconds_label(tick * step).text : "0");
    }
    ts_svg_text(canvas, LEFT + COLUMNS / 2, y + 38, font, "predicted time");
    canvas->y = y + 38;
}

void ts_svg_add_memory(ts_canvas *canvas, const ts_outcome *outcome)
{
    ts_svg_heading(canvas, "Memory over predicted time",
                   outcome->stages.count
                       ? "Times come from the cost model. The caller's own tensors are not shown, "
                         "nor are staging and plans, which the host's budget also covers."
                       : "There are no stages.");
    if (outcome->stages.count == 0)
        return;
    column *columns = ts_calloc(COLUMNS, sizeof *columns);
    if (!columns) {
        canvas->out->status = TS_ERR_MEMORY;
        return;
    }
    double seconds = ts_stage_totals_of(outcome).seconds;
    seconds = isnormal(seconds) ? seconds : 0;
    fill_columns(outcome, seconds, columns);

    const panel panels[] = {
        { "Device", TS_SHELF_DEVICE, DEVICE_TOTAL, (int64_t)outcome->totals.device_budget_bytes,
          150 },
        { "Host", TS_SHELF_HOST, TS_SHELF_HOST, outcome->host_budget_bytes, 130 },
        { "Disk", TS_SHELF_DISK, TS_SHELF_DISK, 0, 90 },
    };
    add_legend(canvas);
    add_ribbon(canvas, columns);
    for (int i = 0; i < TS_COUNT(panels); i++)
        add_panel(canvas, columns, &panels[i]);
    if (seconds > 0)
        add_time_axis(canvas, seconds);
    ts_free(columns);
}
