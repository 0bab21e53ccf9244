/* .npy files. Each input is tried as a whole file, and as the dictionary of a sound one. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <tilespill/npy.h>

#include "fuzz/harness.h"
#include "tensor/npy_header.h"
#include "tensor/tensor.h"

#define MAGIC "\x93NUMPY"

enum {
    MAGIC_BYTES = 6,
    DATA_BYTES = 1024
};

/* A file in memory. */
static int fd;
static char path[64];

static const char *after_last(const char *text, const char *word)
{
    const char *last = NULL;
    for (const char *at = strstr(text, word); at; at = strstr(at + 1, word))
        last = at + strlen(word);
    fuzz_check(last);
    return last;
}

static void compare_dtype(const char *dictionary, const ts_npy_header *header)
{
    static const char kinds[] = {
        [TS_FLOAT32] = 'f', [TS_FLOAT16] = 'f', [TS_FLOAT64] = 'f', [TS_INT8] = 'i',
        [TS_UINT8] = 'u',   [TS_INT16] = 'i',   [TS_UINT16] = 'u',  [TS_INT32] = 'i',
        [TS_UINT32] = 'u',  [TS_INT64] = 'i',   [TS_UINT64] = 'u',
    };
    const char *bytes = strpbrk(after_last(dictionary, "descr"), "0123456789");
    fuzz_check(bytes && ts_dtype_size(header->dtype) == strtoul(bytes, NULL, 10));
    fuzz_check(kinds[header->dtype] == (bytes[-1] == 'b' ? 'u' : bytes[-1]));
    char foreign = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '>' : '<';
    fuzz_check(header->byte_swapped == (bytes[-2] == foreign && *bytes != '1'));
}

/* A dictionary that was accepted has no other words, so searching it is a second reading. */
static void compare_dictionary(const char *dictionary, const ts_npy_header *header)
{
    compare_dtype(dictionary, header);
    const char *order = strpbrk(after_last(dictionary, "fortran_order"), "TF");
    fuzz_check(order && header->fortran_order == (*order == 'T'));

    int rank = 0;
    char *at = (char *)after_last(dictionary, "shape");
    while ((at = strpbrk(at, "0123456789)")) && *at != ')') {
        errno = 0;
        fuzz_check(rank < header->shape.rank);
        fuzz_check(header->shape.size[rank++] == strtoll(at, &at, 10) && errno == 0);
    }
    fuzz_check(rank == header->shape.rank);
}

static void check_written_again(const ts_npy_header *header, int64_t data_bytes)
{
    char text[TS_NPY_HEADER_BYTES];
    int64_t length = (int64_t)ts_npy_header_format(header->dtype, &header->shape, text);
    ts_npy_header again;
    fuzz_check(ts_npy_header_parse(text, length + data_bytes, &again) == TS_OK);
    fuzz_check(again.dtype == header->dtype && ts_shape_equal(&again.shape, &header->shape));
    fuzz_check(again.data_offset == length && length % 64 == 0);
}

static void check_header(const char *file, int64_t size, const ts_npy_header *header)
{
    fuzz_check(size >= 12);
    const unsigned char *length = (const unsigned char *)file + 8;
    int64_t start = file[MAGIC_BYTES] == 1 ? 10 : 12;
    int64_t end = start + length[0] + 0x100 * length[1];
    if (start == 12)
        end += 0x10000 * length[2] + 0x1000000LL * length[3];
    fuzz_check(!memcmp(file, MAGIC, MAGIC_BYTES) && header->data_offset == end && end <= size);
    char *dictionary = strndup(file + start, (size_t)(end - start));
    fuzz_check(dictionary && strlen(dictionary) == (size_t)(end - start));
    compare_dictionary(dictionary, header);
    free(dictionary);

    double data_bytes = (double)ts_dtype_size(header->dtype);
    for (int axis = 0; axis < header->shape.rank; axis++)
        data_bytes *= (double)header->shape.size[axis];
    fuzz_check((double)end + data_bytes <= (double)size);
    ts_npy_header cut;
    fuzz_check(ts_npy_header_parse(file, end + (int64_t)data_bytes - 1, &cut) == TS_ERR_FILE);
    fuzz_check(strstr(ts_error_message(), "cut off"));
    check_written_again(header, (int64_t)data_bytes);
}

/* The rest of the library must take the tensor, and it must span just the file's array. */
static void check_tensor(const ts_tensor *tensor, const char *file, const ts_npy_header *header)
{
    ts_tensor read;
    fuzz_check(ts_tensor_read("it", tensor, &read) == TS_OK);
    fuzz_check(ts_tensor_check_data("it", &read) == TS_OK);
    fuzz_check(ts_tensor_check_distinct("it", &read) == TS_OK);
    ts_shape shape = ts_tensor_shape(tensor);
    fuzz_check(ts_shape_equal(&shape, &header->shape) && tensor->dtype == (int32_t)header->dtype);

    int64_t bytes = ts_shape_volume(&shape) * (int64_t)ts_dtype_size(header->dtype);
    fuzz_check(ts_span_size(ts_tensor_addresses(&read)) == bytes);
    fuzz_check(bytes == 0 || !memcmp(tensor->data, file + header->data_offset, (size_t)bytes));
    fuzz_check(shape.rank == 0 || tensor->strides[header->fortran_order ? 0 : shape.rank - 1] == 1);
}

static void open_as_file(const char *file, size_t size, const ts_npy_header *expected)
{
    fuzz_check(ftruncate(fd, (off_t)size) == 0 && pwrite(fd, file, size, 0) == (ssize_t)size);
    ts_tensor tensor = TS_TENSOR_INIT;
    ts_npy *opened;
    fuzz_check(ts_npy_open(path, &tensor, &opened) == (expected ? TS_OK : TS_ERR_FILE));
    fuzz_check(!opened == !expected);
    if (expected)
        check_tensor(&tensor, file, expected);
    else
        fuzz_check_refusal(ts_error_message(), path);
    ts_npy_close(opened);
}

/* The copy ends where the file does, so that AddressSanitizer sees any read past it. */
static void try_file(const char *bytes, size_t size)
{
    char *file = malloc(size ? size : 1);
    fuzz_check(file);
    memcpy(file, bytes, size);
    ts_npy_header header;
    bool is_accepted = ts_npy_header_parse(file, (int64_t)size, &header) == TS_OK;
    if (is_accepted) {
        check_header(file, (int64_t)size, &header);
    } else {
        bool is_foreign = memcmp(file, MAGIC, size < MAGIC_BYTES ? size : MAGIC_BYTES) != 0;
        fuzz_check(is_foreign == !strncmp(ts_error_message(), "is not a .npy file: ", 20));
    }
    open_as_file(file, size, is_accepted ? &header : NULL);
    free(file);
}

/* Free the result. */
static char *file_around(const char *dictionary, size_t length, int version, size_t *out_size)
{
    size_t start = version == 1 ? 10 : 12;
    size_t end = (start + length + 63) / 64 * 64;
    *out_size = end + DATA_BYTES;
    char *file = malloc(*out_size);
    fuzz_check(file);
    memset(file, ' ', end);
    const unsigned char prefix[] = { 0x93, 'N', 'U', 'M', 'P', 'Y', version, 0 };
    memcpy(file, prefix, sizeof prefix);
    for (size_t at = sizeof prefix; at < start; at++)
        file[at] = (char)((end - start) >> 8 * (at - sizeof prefix));
    memcpy(file + start, dictionary, length);
    for (size_t at = end; at < *out_size; at++)
        file[at] = (char)(at % 251);
    return file;
}

void fuzz_one(const char *bytes, size_t size)
{
    try_file(bytes, size);
    char *file = file_around(bytes, size, 2, &size);
    try_file(file, size);
    free(file);
}

void fuzz_start(void)
{
    fd = memfd_create("fuzz.npy", MFD_CLOEXEC);
    fuzz_check(fd >= 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);

    static const char *const dictionaries[] = {
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }",
        "{u'shape':(2L,1,1,4,1,1,1,3,),\"descr\":\">i8\",'fortran_order':True}",
        "{'descr': '|b1', 'fortran_order': False, 'shape': (0, 281474976710656), }",
        "{'descr': 'f2', 'fortran_order': True, 'shape': ()}",
        "{'descr': [('x', '<f4')], 'fortran_order': False, 'shape': (1,), }",
    };
    for (size_t i = 0; i < sizeof dictionaries / sizeof *dictionaries; i++) {
        size_t size;
        char *file = file_around(dictionaries[i], strlen(dictionaries[i]), 1 + (int)i % 3, &size);
        fuzz_seed(file, size);
        fuzz_seed_text(dictionaries[i]);
        free(file);
    }
}
