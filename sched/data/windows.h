/* The insides of windows. All that they store is one number for each sequence. */
#ifndef TS_DATA_WINDOWS_H
#define TS_DATA_WINDOWS_H

#include "data/sequences.h"

/* What a window takes from its sequences, or from their labels. */
typedef struct ts_excerpt {
    ts_sequences *source; /* NULL where there are no labels */
    int64_t skipped, length;
    bool has_axis;
    int64_t bytes;
} ts_excerpt;

struct ts_windows {
    _Atomic int64_t references;
    ts_excerpt values, labels;
    int64_t stride, count;
    int64_t firsts[]; /* each sequence's first window, then `count` */
};

/* These trust their indices. */
void ts_windows_announce(const ts_windows *windows, const int64_t *indices, int64_t count);
void ts_windows_gather(const ts_windows *windows, const int64_t *indices, int64_t count,
                       char *values, char *labels);

#endif
