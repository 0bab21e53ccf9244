#include "data/sequences.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/alloc.h"
#include "core/growable.h"
#include "tensor/tensor.h"

ts_status ts_path_join(const char *folder, const char *name, char out[PATH_MAX])
{
    if (snprintf(out, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
        return ts_fail(TS_ERR_FILE, "\"%.200s...\" is too long a path; use a shorter one", folder);
    return TS_OK;
}

bool ts_folder_is_packed(const char *folder)
{
    char path[PATH_MAX];
    return ts_path_join(folder, TS_STARTS_FILE, path) == TS_OK && access(path, F_OK) == 0;
}

static ts_status map_frames(const char *path, ts_sequences *sequences)
{
    ts_tensor tensor = TS_TENSOR_INIT;
    TS_TRY(ts_npy_open(path, &tensor, &sequences->frames_file));
    if (tensor.rank == 0)
        return ts_fail(TS_ERR_FILE, "\"%.500s\" holds one number; save an array with an axis",
                       path);
    sequences->frames = ts_tensor_view(&tensor);
    return TS_OK;
}

static ts_status map_integers(const char *folder, const char *name, int rank, ts_tensor *tensor,
                              ts_npy **out)
{
    char path[PATH_MAX];
    TS_TRY(ts_path_join(folder, name, path));
    TS_TRY(ts_npy_open(path, tensor, out));
    if (tensor->dtype != TS_INT64 || tensor->byte_swapped || tensor->rank != rank || !tensor->data)
        return ts_fail(TS_ERR_FILE, "\"%.500s\" is not %s in this machine's byte order", path,
                       rank ? "a list of int64" : "one int64");
    return TS_OK;
}

static ts_status read_axis(const char *folder, ts_sequences *sequences)
{
    ts_tensor tensor = TS_TENSOR_INIT;
    ts_npy *file = NULL;
    ts_status status = map_integers(folder, TS_AXIS_FILE, 0, &tensor, &file);
    if (status == TS_OK)
        sequences->axis = *(const int64_t *)tensor.data;
    ts_npy_close(file);
    TS_TRY(status);
    if (sequences->axis < 0 || sequences->axis >= sequences->frames.shape.rank)
        return ts_fail(TS_ERR_FILE,
                       "\"%.500s/" TS_AXIS_FILE "\" is %" PRId64 ", but there are %" PRId64 " axes",
                       folder, sequences->axis, sequences->frames.shape.rank);
    return TS_OK;
}

static ts_status map_starts(const char *folder, ts_sequences *sequences)
{
    ts_tensor tensor = TS_TENSOR_INIT;
    TS_TRY(map_integers(folder, TS_STARTS_FILE, 1, &tensor, &sequences->starts_file));
    const int64_t *starts = sequences->starts = tensor.data;
    sequences->count = tensor.shape[0] - 1;

    int64_t frames = sequences->frames.shape.size[0];
    bool rises = starts[0] == 0 && starts[sequences->count] == frames;
    for (int64_t i = 0; rises && i < sequences->count; i++)
        rises = starts[i] <= starts[i + 1];
    if (!rises)
        return ts_fail(TS_ERR_FILE,
                       "\"%.500s/" TS_STARTS_FILE "\" does not rise from 0 to the %" PRId64
                       " frames of " TS_FRAMES_FILE,
                       folder, frames);
    return TS_OK;
}

static ts_status map_pack(const char *folder, ts_sequences *sequences)
{
    char path[PATH_MAX];
    TS_TRY(ts_path_join(folder, TS_FRAMES_FILE, path));
    TS_TRY(map_frames(path, sequences));
    TS_TRY(map_starts(folder, sequences));
    return read_axis(folder, sequences);
}

static ts_status map_path(const char *path, ts_sequences *sequences)
{
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISDIR(info.st_mode)) {
        TS_TRY(map_frames(path, sequences));
        sequences->count = 1;
        sequences->lone_starts[1] = sequences->frames.shape.size[0];
        sequences->starts = sequences->lone_starts;
        return TS_OK;
    }
    if (!ts_folder_is_packed(path))
        return ts_fail(TS_ERR_FILE,
                       "\"%.500s\" is a folder with no readable " TS_STARTS_FILE
                       "; name a folder that pack has written, or a .npy file",
                       path);
    ts_status status = map_pack(path, sequences);
    return status == TS_ERR_FILE
               ? ts_fail(status, "%s (or remove the folder and pack it again)", ts_error_message())
               : status;
}

ts_status ts_sequences_open(const char *path, ts_sequences **out)
{
    if (!out)
        return ts_fail(TS_ERR_ARGUMENT, "out is NULL; pass the address of a ts_sequences pointer");
    *out = NULL;
    if (!path)
        return ts_fail(TS_ERR_ARGUMENT, "path is NULL; name a packed folder or a .npy file");
    ts_sequences *sequences = ts_calloc(1, sizeof *sequences);
    if (!sequences)
        return TS_ERR_MEMORY;
    sequences->references = 1;

    ts_status status = map_path(path, sequences);
    if (status == TS_OK)
        *out = sequences;
    else
        ts_sequences_destroy(sequences);
    return status;
}

ts_status ts_sequences_describe(const ts_sequences *sequences, ts_sequences_info *info,
                                ts_tensor *frames)
{
    if (!sequences)
        return ts_fail(TS_ERR_ARGUMENT, "sequences is NULL; open them with ts_sequences_open()");
    ts_sequences_info ours = { 0, sequences->count, sequences->axis, sequences->starts };
    if (info)
        TS_TRY(ts_growable_write("info", &ours, sizeof ours, info));

    ts_tensor tensor = ts_view_tensor(&sequences->frames);
    return frames ? ts_growable_write("frames", &tensor, sizeof tensor, frames) : TS_OK;
}

void ts_sequences_destroy(ts_sequences *sequences)
{
    if (!sequences || --sequences->references > 0)
        return;
    ts_npy_close(sequences->frames_file);
    ts_npy_close(sequences->starts_file);
    ts_free(sequences);
}
