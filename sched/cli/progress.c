#include "cli/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cli/signals.h"

enum {
    WIDEST = 79,
    BAR_CELLS = 30
};

static const double redraw_s = 0.1;

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* A line that reached the last column would wrap, and the next would be drawn below it. */
static int line_width(void)
{
    struct winsize size = { 0 };
    bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1;
    return known && size.ws_col <= WIDEST ? size.ws_col - 1 : WIDEST;
}

static void draw(cli_progress *progress, uint64_t done, uint64_t total)
{
    double share = done < total ? (double)done / (double)total : 1;
    char bar[BAR_CELLS + 1] = "";
    memset(bar, '-', BAR_CELLS);
    memset(bar, '#', (size_t)(share * BAR_CELLS));

    char left[40] = "";
    double elapsed_s = progress->drawn_s - progress->started_s;
    if (done > 0 && done < total && elapsed_s >= 1)
        snprintf(left, sizeof left, ", %.0f s left", elapsed_s * (1 - share) / share);

    char line[160];
    snprintf(line, sizeof line, "%3d%% [%s] %" PRIu64 "/%" PRIu64 " tiles%s", (int)(share * 100),
             bar, done, total, left);
    int width = progress->drawn_width = line_width();
    fprintf(stderr, "\r%-*.*s", width, width, line);
}

cli_progress cli_progress_start(bool quiet)
{
    return (cli_progress){ .visible = !quiet && isatty(STDERR_FILENO), .started_s = now_s() };
}

int cli_progress_update(void *user, uint64_t tiles_done, uint64_t tiles_total)
{
    cli_progress *progress = user;
    if (progress->visible &&
        (tiles_done == tiles_total || now_s() - progress->drawn_s >= redraw_s)) {
        progress->drawn_s = now_s();
        draw(progress, tiles_done, tiles_total);
    }
    return cli_signals_ask_to_stop();
}

void cli_progress_erase(cli_progress *progress)
{
    if (progress->drawn_width > 0)
        fprintf(stderr, "\r%*s\r", progress->drawn_width, "");
    progress->drawn_width = 0;
}
