/* Mapping .npy files as tensors. */
#include "tensor/npy_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/alloc.h"
#include "core/growable.h"
#include "core/integer.h"
#include "core/text.h"
#include "tensor/tensor.h"

/* Completes a message that starts after the file's name, and leaves room for its end. */
ts_status ts_npy_name_the_file(const char *path, ts_status status)
{
    if (status == TS_OK)
        return TS_OK;
    return ts_fail(status, "\"%.500s\" %s", path, ts_error_message());
}

ts_status ts_npy_begin(const char *function, const char *path, ts_tensor *tensor, ts_npy **out)
{
    if (!out)
        return ts_fail(TS_ERR_ARGUMENT, "%s: out is NULL; pass a place for the handle", function);
    *out = NULL;
    if (!path)
        return ts_fail(TS_ERR_ARGUMENT, "%s: path is NULL; pass a file's path", function);
    const ts_tensor blank = TS_TENSOR_INIT;
    TS_TRY(ts_growable_write("tensor", &blank, sizeof blank, tensor));

    size_t path_bytes = strlen(path) + 1;
    ts_npy *file = ts_calloc(1, sizeof *file + path_bytes);
    if (!file)
        return TS_ERR_MEMORY;
    file->draft = TS_DRAFT_NONE;
    memcpy(file->path, path, path_bytes);
    *out = file;
    return TS_OK;
}

static ts_status describe(const ts_npy *file, const ts_part *part, ts_tensor *out)
{
    const ts_npy_header *header = &file->header;
    ts_tensor tensor = TS_TENSOR_INIT;
    tensor.data = file->bytes + header->data_offset;
    tensor.dtype = header->dtype;
    tensor.rank = (int32_t)header->shape.rank;
    tensor.byte_swapped = header->byte_swapped;
    if (ts_shape_volume(&header->shape) == 0)
        tensor.data = NULL;

    int64_t stride = 1;
    for (int depth = 0; depth < tensor.rank; depth++) {
        int axis = header->fortran_order ? depth : tensor.rank - 1 - depth;
        tensor.shape[axis] = header->shape.size[axis];
        tensor.strides[axis] = stride;
        stride = ts_saturating_mul(stride, ts_max(tensor.shape[axis], 1));
    }
    if (part)
        tensor.part = *part;
    if (part && tensor.data)
        tensor.data = (char *)tensor.data + part->begin * tensor.strides[part->axis] *
                                                (int64_t)ts_dtype_size(header->dtype);
    return ts_growable_write("tensor", &tensor, sizeof tensor, out);
}

ts_status ts_npy_finish(ts_status status, const ts_part *part, ts_tensor *tensor, ts_npy **file)
{
    if (status == TS_OK)
        status = describe(*file, part, tensor);
    if (status != TS_OK) {
        ts_npy_close(*file);
        *file = NULL;
    }
    return status;
}

ts_status ts_npy_map(ts_npy *file, int fd, int protection)
{
    int64_t size = file->size;
    if (size == 0)
        return TS_OK;
    void *bytes = mmap(NULL, (size_t)size, protection, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED && errno == ENOMEM)
        return ts_fail(TS_ERR_MEMORY, "needs %s of address space to be mapped; raise ulimit -v",
                       ts_bytes_label(size).text);
    if (bytes == MAP_FAILED)
        return ts_fail(TS_ERR_FILE, "cannot be mapped: %s; use a file on a local disk",
                       strerror(errno));
    file->bytes = bytes;
    return TS_OK;
}

static ts_status cannot_read(int error)
{
    return ts_fail(TS_ERR_FILE, "cannot be read: %s; check %s", strerror(error),
                   error == EACCES ? "its permissions" : "the path");
}

static ts_status map_regular(ts_npy *file, int fd)
{
    struct stat info;
    if (fstat(fd, &info) != 0)
        return cannot_read(errno);
    if (S_ISDIR(info.st_mode))
        return ts_fail(TS_ERR_FILE, "is a folder; name a .npy file inside it");
    if (!S_ISREG(info.st_mode))
        return ts_fail(TS_ERR_FILE, "is %s, which cannot be mapped; save the array to a file first",
                       ts_file_kind(info.st_mode));
    file->size = info.st_size;
    return ts_npy_map(file, fd, PROT_READ);
}

static ts_status map_existing(ts_npy *file)
{
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    int fd = open(file->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return cannot_read(errno);
    ts_status status = map_regular(file, fd);
    close(fd);
    return status == TS_OK ? ts_npy_header_parse(file->bytes, file->size, &file->header) : status;
}

ts_status ts_npy_open(const char *path, ts_tensor *tensor, ts_npy **out)
{
    TS_TRY(ts_npy_begin("ts_npy_open", path, tensor, out));
    return ts_npy_finish(ts_npy_name_the_file(path, map_existing(*out)), NULL, tensor, out);
}

static ts_status check_dtype(ts_dtype dtype)
{
    if (dtype == TS_BFLOAT16)
        return ts_fail(TS_ERR_ARGUMENT,
                       "cannot hold bfloat16, which .npy has no type for; use float32 or float16");
    if (ts_dtype_size(dtype) == 0)
        return ts_fail(TS_ERR_ARGUMENT, "cannot have dtype %d; pass a ts_dtype", (int)dtype);
    return TS_OK;
}

static ts_status check_shape(int32_t rank, const int64_t *sizes, ts_shape *out)
{
    if (rank < 0 || rank > TS_MAX_RANK)
        return ts_fail(TS_ERR_ARGUMENT, "cannot have rank %d; pass 0 to %d", rank, TS_MAX_RANK);
    if (rank > 0 && !sizes)
        return ts_fail(TS_ERR_ARGUMENT, "was given a NULL shape; pass %d sizes", rank);
    *out = ts_shape_of(rank, sizes);
    for (int axis = 0; axis < rank; axis++)
        if (sizes[axis] < 0)
            return ts_fail(TS_ERR_ARGUMENT, "cannot have the shape %s; pass no negative size",
                           ts_shape_label(out).text);
    if (ts_shape_is_too_large(out))
        return ts_fail(TS_ERR_ARGUMENT, "cannot have the shape %s; keep within 2^48 elements",
                       ts_shape_label(out).text);
    return TS_OK;
}

ts_status ts_npy_lay_out(ts_npy *file, ts_dtype dtype, int32_t rank, const int64_t *shape)
{
    ts_npy_header *header = &file->header;
    TS_TRY(check_dtype(dtype));
    TS_TRY(check_shape(rank, shape, &header->shape));
    header->dtype = dtype;
    char text[TS_NPY_HEADER_BYTES];
    header->data_offset = (int64_t)ts_npy_header_format(dtype, &header->shape, text);

    int64_t data_bytes = ts_shape_volume(&header->shape) * (int64_t)ts_dtype_size(dtype);
    file->size = header->data_offset + data_bytes;
    return TS_OK;
}

static ts_status map_new(ts_npy *file, ts_dtype dtype, int32_t rank, const int64_t *shape)
{
    TS_TRY(ts_npy_lay_out(file, dtype, rank, shape));
    TS_TRY(ts_draft_open(file->path, file->size, false, &file->draft));
    return ts_npy_map(file, file->draft.fd, PROT_READ | PROT_WRITE);
}

ts_status ts_npy_create(const char *path, ts_dtype dtype, int32_t rank, const int64_t *shape,
                        ts_tensor *tensor, ts_npy **out)
{
    TS_TRY(ts_npy_begin("ts_npy_create", path, tensor, out));
    return ts_npy_finish(ts_npy_name_the_file(path, map_new(*out, dtype, rank, shape)), NULL,
                         tensor, out);
}

ts_status ts_npy_check_draft(const char *function, const ts_npy *file)
{
    if (!file)
        return ts_fail(TS_ERR_ARGUMENT, "%s: file is NULL; pass one from ts_npy_create", function);
    if (file->draft.fd < 0)
        return ts_npy_name_the_file(file->path, ts_fail(TS_ERR_ARGUMENT,
                                                        "has nothing to commit; commit a file from "
                                                        "ts_npy_create, once"));
    return TS_OK;
}

/* The header comes last, so that what a killed process leaves cannot pass for a result. */
ts_status ts_npy_publish(ts_npy *file)
{
    char text[TS_NPY_HEADER_BYTES];
    size_t length = ts_npy_header_format(file->header.dtype, &file->header.shape, text);
    if (file->has_seams)
        TS_TRY(ts_seams_write_start(&file->draft, text, length));
    else
        memcpy(file->bytes, text, length);
    return ts_draft_publish(&file->draft);
}

ts_status ts_npy_commit(ts_npy *file)
{
    TS_TRY(ts_npy_check_draft("ts_npy_commit", file));
    if (file->is_shared)
        return ts_npy_name_the_file(
            file->path, ts_fail(TS_ERR_ARGUMENT,
                                "is written by several ranks; commit it with ts_npy_commit_part"));
    /* There is no second try: after a failed flush, the next one may succeed with pages lost. */
    ts_status status = ts_npy_name_the_file(file->path, ts_npy_publish(file));
    ts_draft_close(&file->draft);
    return status;
}

void ts_npy_abandon(const ts_npy *file)
{
    if (file)
        ts_draft_unlink(&file->draft);
}

void ts_npy_close(ts_npy *file)
{
    if (!file)
        return;
    if (file->bytes)
        munmap(file->bytes, (size_t)file->size);
    ts_draft_close(&file->draft);
    ts_free(file);
}
