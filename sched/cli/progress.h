/* The progress bar, which is drawn on stderr only if that is a terminal. */
#ifndef TS_CLI_PROGRESS_H
#define TS_CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct cli_progress {
    bool visible;
    double started_s, drawn_s;
    int drawn_width;
} cli_progress;

cli_progress cli_progress_start(bool quiet);

/* A ts_progress_fn whose `user` is a cli_progress. It cancels the call after a signal. */
int cli_progress_update(void *user, uint64_t tiles_done, uint64_t tiles_total);

/* Leaves the line blank for what is printed next. */
void cli_progress_erase(cli_progress *progress);

#endif
