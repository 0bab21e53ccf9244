/* The insides of mapped sequences, and the files of a packed folder. */
#ifndef TS_DATA_SEQUENCES_H
#define TS_DATA_SEQUENCES_H

#include <limits.h>

#include <tilespill/data.h>
#include <tilespill/npy.h>

#include "core/status.h"
#include "core/view.h"

#define TS_FRAMES_FILE "frames.npy"
#define TS_STARTS_FILE "starts.npy"
#define TS_AXIS_FILE "axis.npy"

struct ts_sequences {
    _Atomic int64_t references;
    ts_npy *frames_file, *starts_file;
    ts_view frames;
    int64_t count, axis;
    const int64_t *starts;
    int64_t lone_starts[2]; /* those of a plain file */
};

static inline int64_t ts_sequence_length(const ts_sequences *sequences, int64_t index)
{
    return sequences->starts[index + 1] - sequences->starts[index];
}

ts_status ts_path_join(const char *folder, const char *name, char out[PATH_MAX]);

/* Whether the folder has the index of a pack, sound or not. */
bool ts_folder_is_packed(const char *folder);

#endif
