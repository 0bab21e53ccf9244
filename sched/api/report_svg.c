/* The report as one picture, which needs no script, style sheet or other file. */
#include "api/report_svg.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define BYTES(n) ts_bytes_label((int64_t)(n)).text

/* The width of a character, as a share of the font's size. */
#define CHARACTER_WIDTH 0.56

enum {
    CARDS = 6,
    CARD_GAP = 12,
    CARD_HEIGHT = 78
};

int ts_svg_text_width(const char *text, int size)
{
    return (int)(CHARACTER_WIDTH * size * ts_words_columns(text));
}

void ts_svg_text(ts_canvas *canvas, int x, int y, ts_font font, const char *format, ...)
{
    static const char *const anchors[] = { [TS_ALIGN_LEFT] = "",
                                           [TS_ALIGN_CENTRE] = " text-anchor=\"middle\"",
                                           [TS_ALIGN_RIGHT] = " text-anchor=\"end\"" };
    char line[TS_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    int width = font.width ? font.width : TS_SVG_RIGHT - TS_SVG_LEFT;
    ts_text_add(canvas->out, "<text x=\"%d\" y=\"%d\" font-size=\"%d\" fill=\"%s\"%s%s>", x, y,
                font.size, font.colour, anchors[font.alignment],
                font.bold ? " font-weight=\"bold\"" : "");
    ts_words_add_within(canvas->out, TS_FORMAT_SVG, line,
                        (int)(width / (CHARACTER_WIDTH * font.size)));
    ts_text_add(canvas->out, "</text>\n");
}

void ts_svg_rectangle(ts_canvas *canvas, ts_rectangle r, const char *fill, const char *outline)
{
    ts_text_add(canvas->out, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\"", r.x,
                r.y, r.width, r.height, fill);
    if (outline)
        ts_text_add(canvas->out, " stroke=\"%s\"", outline);
    ts_text_add(canvas->out, "/>\n");
}

void ts_svg_heading(ts_canvas *canvas, const char *title, const char *note)
{
    ts_svg_text(canvas, TS_SVG_LEFT, canvas->y + 42,
                (ts_font){ .size = 17, .colour = TS_SVG_INK, .bold = true }, "%s", title);
    ts_svg_text(canvas, TS_SVG_LEFT, canvas->y + 62,
                (ts_font){ .size = 12, .colour = TS_SVG_MUTED }, "%s", note);
    canvas->y += 80;
}

static void add_title(ts_canvas *canvas, const ts_context *context)
{
    const ts_outcome *outcome = &context->outcome;
    const ts_report *report = &outcome->totals;
    ts_svg_text(canvas, TS_SVG_LEFT, 50,
                (ts_font){ .size = 24, .colour = TS_SVG_INK, .bold = true },
                "%" PRId64 " stage%s in %" PRIu64 " tile%s", outcome->stages.count,
                ts_plural(outcome->stages.count), report->tiles, ts_plural((int64_t)report->tiles));

    int used = (int)report->devices_used;
    const ts_device *device = context->devices.at[used ? outcome->devices[0].device : 0];
    ts_svg_text(canvas, TS_SVG_LEFT, 73, (ts_font){ .size = 13, .colour = TS_SVG_MUTED },
                "%s by tilespill %s %d %s device%s (%s)", outcome->ran ? "Run" : "Planned",
                outcome->ran ? "on" : "for", used, device->family, ts_plural(used), device->model);
    canvas->y = 92;
}

__attribute__((format(printf, 5, 6))) static void
add_card(ts_canvas *canvas, int index, const char *title, const char *figure, const char *note, ...)
{
    int width = (TS_SVG_RIGHT - TS_SVG_LEFT + CARD_GAP) / CARDS - CARD_GAP;
    int x = TS_SVG_LEFT + index * (width + CARD_GAP);
    ts_text_add(canvas->out,
                "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"6\" fill=\"%s\"/>\n", x,
                canvas->y, width, CARD_HEIGHT, TS_SVG_PANEL);

    ts_label line;
    va_list arguments;
    va_start(arguments, note);
    vsnprintf(line.text, sizeof line.text, note, arguments);
    va_end(arguments);
    const ts_font small = { .size = 12, .colour = TS_SVG_MUTED, .width = width - 12 };
    const ts_font large = { .size = 20, .colour = TS_SVG_INK, .bold = true, .width = width - 24 };
    ts_svg_text(canvas, x + 12, canvas->y + 21, small, "%s", title);
    ts_svg_text(canvas, x + 12, canvas->y + 46, large, "%s", figure);
    ts_svg_text(canvas, x + 12, canvas->y + 66, small, "%s", line.text);
}

static void add_cards(ts_canvas *canvas, const ts_outcome *outcome)
{
    const ts_report *report = &outcome->totals;
    const ts_stage_totals totals = ts_stage_totals_of(outcome);
    add_card(canvas, 0, "Device peak", BYTES(report->peak_device_bytes), "of a budget of %s",
             BYTES(report->device_budget_bytes));
    add_card(canvas, 1, "Host peak", BYTES(report->peak_host_bytes), "of a budget of %s",
             BYTES(outcome->host_budget_bytes));
    add_card(canvas, 2, "Disk peak", BYTES(report->peak_disk_bytes), "in the spill file");
    add_card(canvas, 3, "Saved for backward", BYTES(report->saved_bytes),
             "%" PRIu64 " stage%s recomputed", report->recomputed_stages,
             ts_plural((int64_t)report->recomputed_stages));
    add_card(canvas, 4, "Bytes moved", BYTES(report->bytes_to_device + report->bytes_from_device),
             "%s%% halo overhead", ts_decimal_label(100 * report->halo_overhead, 1).text);
    const ts_label predicted = ts_seconds_label(totals.seconds);
    if (outcome->ran)
        add_card(canvas, 5, "Predicted time", predicted.text, "the run took %s",
                 ts_seconds_label(report->run_seconds).text);
    else
        add_card(canvas, 5, "Predicted time", predicted.text, "by the cost model");
    canvas->y += CARD_HEIGHT;
}

static void write_outcome(const ts_context *context, ts_text *out)
{
    /* The height comes first in the file, and is known last. */
    ts_text body = { 0 };
    ts_canvas canvas = { .out = &body };
    add_title(&canvas, context);
    add_cards(&canvas, &context->outcome);
    ts_svg_add_levels(&canvas, &context->outcome);
    ts_svg_add_memory(&canvas, &context->outcome);

    int height = canvas.y + 24;
    out->status = body.status;
    if (body.status == TS_OK)
        ts_text_add(out,
                    "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
                    "viewBox=\"0 0 %d %d\" font-family=\"Helvetica, Arial, sans-serif\">\n"
                    "<title>Tiles per level, and memory over predicted time</title>\n"
                    "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n%s</svg>\n",
                    TS_SVG_WIDTH, height, TS_SVG_WIDTH, height, body.data);
    ts_text_release(&body);
}

const ts_report_style ts_report_svg_style = { write_outcome, NULL };
