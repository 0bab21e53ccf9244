/* The parts of the report's picture, which are drawn from the top down. Lengths are in pixels. */
#ifndef TS_API_REPORT_SVG_H
#define TS_API_REPORT_SVG_H

#include "api/report.h"

enum {
    TS_SVG_WIDTH = 1200,
    TS_SVG_LEFT = 36,
    TS_SVG_RIGHT = TS_SVG_WIDTH - TS_SVG_LEFT
};

#define TS_SVG_INK "#1f2937"
#define TS_SVG_MUTED "#626c7a"
#define TS_SVG_RULE "#e2e6eb"
#define TS_SVG_PANEL "#f5f7fa"

typedef struct ts_canvas {
    ts_text *out;
    int y; /* the top of what is still blank */
} ts_canvas;

typedef struct ts_rectangle {
    int x, y, width, height;
} ts_rectangle;

typedef enum ts_alignment {
    TS_ALIGN_LEFT,
    TS_ALIGN_CENTRE,
    TS_ALIGN_RIGHT
} ts_alignment;

typedef struct ts_font {
    int size;
    const char *colour;
    ts_alignment alignment;
    bool bold;
    int width; /* longer text is cut; 0 for the picture's */
} ts_font;

/* Writes one line on the baseline `y`. The arguments may hold any bytes. */
void ts_svg_text(ts_canvas *canvas, int x, int y, ts_font font, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

/* An estimate that is enough for most text in most fonts. */
int ts_svg_text_width(const char *text, int size);

/* `outline` may be NULL. */
void ts_svg_rectangle(ts_canvas *canvas, ts_rectangle r, const char *fill, const char *outline);

/* Starts a part, with a line that says how to read it. */
void ts_svg_heading(ts_canvas *canvas, const char *title, const char *note);

void ts_svg_add_levels(ts_canvas *canvas, const ts_outcome *outcome);
void ts_svg_add_memory(ts_canvas *canvas, const ts_outcome *outcome);

#endif
