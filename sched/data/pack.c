/* Writing sequences to a folder, or comparing them with those that it has. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "core/array.h"
#include "core/growable.h"
#include "core/integer.h"
#include "core/text.h"
#include "data/claim.h"
#include "data/frames.h"
#include "data/sequences.h"
#include "tensor/npy_file.h"
#include "tensor/tensor.h"

#define DEFAULT_TIMEOUT_S 3600
#define CHUNK_BYTES (2 * TS_MIB)

struct ts_pack {
    pid_t process;
    bool is_over; /* committed, or failed */
    int64_t axis;
    ts_claim claim;
    ts_sequences *packed; /* what the folder has; NULL for its writer */
    ts_draft file;
    ts_view frames; /* the type and shape of those so far */
    TS_ARRAY(int64_t) starts;
    int64_t chunk_frames;
    char *chunks[2]; /* of the caller's frames, and of the packed ones */
};

static int64_t added(const ts_pack *pack)
{
    return pack->starts.count - 1;
}

static ts_status in_the_folder(const ts_pack *pack, ts_status status)
{
    return ts_npy_name_the_file(pack->claim.path, status);
}

static ts_status begin(const char *folder, double timeout_s, ts_pack *pack)
{
    TS_TRY(ts_claim_open(folder, timeout_s > 0 ? timeout_s : DEFAULT_TIMEOUT_S, &pack->claim));
    TS_TRY_PUSH(pack->starts, 0);
    if (!*pack->claim.draft)
        return ts_sequences_open(pack->claim.path, &pack->packed);
    char path[PATH_MAX];
    TS_TRY(ts_path_join(pack->claim.draft, TS_FRAMES_FILE, path));
    return in_the_folder(pack, ts_draft_open(path, TS_NPY_HEADER_BYTES, false, &pack->file));
}

ts_status ts_pack_begin(const char *folder, const ts_pack_options *options, ts_pack **out)
{
    if (!out)
        return ts_fail(TS_ERR_ARGUMENT, "out is NULL; pass the address of a ts_pack pointer");
    *out = NULL;
    if (!folder || !*folder)
        return ts_fail(TS_ERR_ARGUMENT, "folder is %s; name one", folder ? "empty" : "NULL");
    ts_pack_options ours;
    TS_TRY(ts_growable_read("options", options, &ours, sizeof ours));
    if (!(ours.timeout_s >= 0))
        return ts_fail(TS_ERR_ARGUMENT, "timeout_s is %g; give seconds, or 0 for the default",
                       ours.timeout_s);
    ts_pack *pack = ts_calloc(1, sizeof *pack);
    if (!pack)
        return TS_ERR_MEMORY;
    pack->process = getpid();
    pack->axis = ours.axis;
    pack->file = TS_DRAFT_NONE;

    ts_status status = begin(folder, ours.timeout_s, pack);
    if (status == TS_OK)
        *out = pack;
    else
        ts_pack_destroy(pack);
    return status;
}

int32_t ts_pack_is_writer(const ts_pack *pack)
{
    return pack && !pack->packed;
}

static ts_status check_open(const ts_pack *pack)
{
    if (!pack)
        return ts_fail(TS_ERR_ARGUMENT, "pack is NULL; make one with ts_pack_begin()");
    if (pack->is_over || pack->process != getpid())
        return ts_fail(TS_ERR_ARGUMENT, "the pack %s; begin another",
                       pack->is_over ? "has been committed or has failed" : "is a forked copy");
    return TS_OK;
}

/* The first sequence sets the type and the frames' shape. */
static ts_status take_form(ts_pack *pack, const ts_view *first)
{
    int64_t rank = first->shape.rank;
    if (pack->axis < -rank || pack->axis >= rank)
        return ts_fail(TS_ERR_ARGUMENT,
                       "axis is %" PRId64 ", but sequence 0 is %s; name the axis of its frames",
                       pack->axis, ts_shape_label(&first->shape).text);
    if (first->dtype == TS_BFLOAT16)
        return ts_fail(TS_ERR_ARGUMENT, "sequence 0 is bfloat16, which .npy has no type for; "
                                        "convert it to float32 or float16");
    pack->axis += pack->axis < 0 ? rank : 0;
    pack->frames = ts_frames_move_axis(first, pack->axis, 0);
    pack->frames.shape.size[0] = 0;

    int64_t frame_bytes = ts_frame_bytes(&pack->frames);
    pack->chunk_frames = frame_bytes ? ts_max(CHUNK_BYTES / frame_bytes, 1) : TS_MAX_ELEMENTS;
    for (int i = 0; i < (pack->packed ? 2 : 1); i++)
        if (!(pack->chunks[i] = ts_malloc((size_t)(pack->chunk_frames * frame_bytes))))
            return TS_ERR_MEMORY;
    return TS_OK;
}

static bool same_frame_shape(const ts_view *a, const ts_view *b)
{
    ts_shape shapes[] = { ts_frame_shape(a), ts_frame_shape(b) };
    return ts_shape_equal(&shapes[0], &shapes[1]);
}

static ts_status frames_of(const ts_pack *pack, const char *name, const ts_view *sequence,
                           ts_view *out)
{
    if (sequence->dtype != pack->frames.dtype)
        return ts_fail(TS_ERR_ARGUMENT, "%s is %s, but sequence 0 is %s; convert all to one dtype",
                       name, ts_dtype_name(sequence->dtype), ts_dtype_name(pack->frames.dtype));
    if (sequence->shape.rank == pack->frames.shape.rank) {
        *out = ts_frames_move_axis(sequence, pack->axis, 0);
        if (same_frame_shape(out, &pack->frames))
            return TS_OK;
    }
    ts_view first = ts_frames_move_axis(&pack->frames, 0, pack->axis);
    first.shape.size[pack->axis] = pack->starts.at[1];
    return ts_fail(TS_ERR_ARGUMENT,
                   "%s is %s, but sequence 0 is %s; they may differ only along axis %" PRId64
                   ", so reshape it or name another axis",
                   name, ts_shape_label(&sequence->shape).text, ts_shape_label(&first.shape).text,
                   pack->axis);
}

static ts_status other_data(const ts_pack *pack, const char *what)
{
    return ts_fail(TS_ERR_FILE,
                   "\"%.500s\" was packed from other data (%s differs), and is left as it is; "
                   "remove it, or name another folder",
                   pack->claim.path, what);
}

static bool has_packed_form(const ts_pack *pack)
{
    const ts_sequences *packed = pack->packed;
    return packed->axis == pack->axis && packed->frames.dtype == pack->frames.dtype &&
           same_frame_shape(&packed->frames, &pack->frames);
}

static ts_status put_frames(ts_pack *pack, const char *name, const ts_view *frames)
{
    int64_t frame_bytes = ts_frame_bytes(frames);
    int64_t length = frames->shape.size[0];
    for (int64_t done = 0; done < length; done += pack->chunk_frames) {
        int64_t count = ts_min(pack->chunk_frames, length - done);
        int64_t at = pack->frames.shape.size[0] + done;
        ts_view chunk = ts_frames_slice(frames, done, count);
        ts_frames_copy(&chunk, pack->chunks[0]);
        if (!pack->packed) {
            TS_TRY(in_the_folder(pack,
                                 ts_draft_write(&pack->file, TS_NPY_HEADER_BYTES + at * frame_bytes,
                                                pack->chunks[0], count * frame_bytes)));
            continue;
        }
        chunk = ts_frames_slice(&pack->packed->frames, at, count);
        ts_frames_copy(&chunk, pack->chunks[1]);
        if (memcmp(pack->chunks[0], pack->chunks[1], (size_t)(count * frame_bytes)) != 0)
            return other_data(pack, name);
    }
    return TS_OK;
}

static ts_status add(ts_pack *pack, const ts_tensor *theirs)
{
    char name[32];
    snprintf(name, sizeof name, "sequence %" PRId64, added(pack));
    ts_tensor tensor;
    TS_TRY(ts_tensor_read(name, theirs, &tensor));
    TS_TRY(ts_tensor_check_data(name, &tensor));
    if (tensor.memory != TS_MEMORY_HOST)
        return ts_fail(TS_ERR_ARGUMENT, "%s is on a GPU; copy it to the host", name);
    ts_view sequence = ts_tensor_view(&tensor);
    if (added(pack) == 0)
        TS_TRY(take_form(pack, &sequence));
    ts_view frames;
    TS_TRY(frames_of(pack, name, &sequence, &frames));

    int64_t length = frames.shape.size[0];
    if (pack->frames.shape.size[0] + length > TS_MAX_ELEMENTS)
        return ts_fail(TS_ERR_ARGUMENT, "%s passes 2^48 frames; pack it apart", name);
    const ts_sequences *packed = pack->packed;
    if (packed && added(pack) == packed->count)
        return other_data(pack, "the number of sequences");
    if (packed && (!has_packed_form(pack) || ts_sequence_length(packed, added(pack)) != length))
        return other_data(pack, name);
    TS_TRY(put_frames(pack, name, &frames));
    pack->frames.shape.size[0] += length;
    TS_TRY_PUSH(pack->starts, pack->frames.shape.size[0]);
    return TS_OK;
}

ts_status ts_pack_add(ts_pack *pack, const ts_tensor *sequence)
{
    TS_TRY(check_open(pack));
    ts_status status = add(pack, sequence);
    pack->is_over = status != TS_OK;
    return status;
}

static ts_status save_integers(const ts_pack *pack, const char *name, int32_t rank, int64_t count,
                               const int64_t *integers)
{
    char path[PATH_MAX];
    TS_TRY(ts_path_join(pack->claim.draft, name, path));
    ts_tensor tensor = TS_TENSOR_INIT;
    ts_npy *file;
    TS_TRY(ts_npy_create(path, TS_INT64, rank, &count, &tensor, &file));
    memcpy(tensor.data, integers, (size_t)count * sizeof *integers);
    ts_status status = ts_npy_commit(file);
    ts_npy_close(file);
    return status;
}

static ts_status publish(ts_pack *pack)
{
    char header[TS_NPY_HEADER_BYTES];
    ts_npy_header_format_padded(pack->frames.dtype, &pack->frames.shape, header);
    TS_TRY(in_the_folder(pack, ts_draft_write(&pack->file, 0, header, sizeof header)));
    TS_TRY(in_the_folder(pack, ts_draft_publish(&pack->file)));
    TS_TRY(save_integers(pack, TS_AXIS_FILE, 0, 1, &pack->axis));
    TS_TRY(save_integers(pack, TS_STARTS_FILE, 1, pack->starts.count, pack->starts.at));
    return ts_claim_publish(&pack->claim);
}

static ts_status commit(ts_pack *pack)
{
    if (added(pack) == 0)
        return ts_fail(TS_ERR_ARGUMENT, "there are no sequences to pack; give at least one");
    if (!pack->packed) {
        ts_status status = publish(pack);
        /* Where locks do not reach between hosts, another may have been quicker. */
        if (status == TS_OK || !ts_folder_is_packed(pack->claim.path))
            return status;
        ts_sequences *theirs;
        TS_TRY(ts_sequences_open(pack->claim.path, &theirs));
        pack->packed = theirs;
    }
    if (pack->packed->count != added(pack))
        return other_data(pack, "the number of sequences");
    size_t index_bytes = (size_t)pack->starts.count * sizeof *pack->starts.at;
    if (!has_packed_form(pack) || memcmp(pack->packed->starts, pack->starts.at, index_bytes) != 0)
        return other_data(pack, "a shape or the type");
    return TS_OK;
}

ts_status ts_pack_commit(ts_pack *pack)
{
    TS_TRY(check_open(pack));
    pack->is_over = true;
    ts_status status = commit(pack);
    ts_draft_close(&pack->file);
    ts_claim_close(&pack->claim);
    return status;
}

void ts_pack_destroy(ts_pack *pack)
{
    if (!pack || pack->process != getpid())
        return;
    ts_draft_close(&pack->file);
    ts_claim_close(&pack->claim);
    ts_sequences_destroy(pack->packed);
    ts_free(pack->starts.at);
    ts_free(pack->chunks[0]);
    ts_free(pack->chunks[1]);
    ts_free(pack);
}
