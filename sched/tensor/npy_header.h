/* The bytes that start a .npy file. No file is touched here. */
#ifndef TS_TENSOR_NPY_HEADER_H
#define TS_TENSOR_NPY_HEADER_H

#include <stddef.h>

#include "core/region.h"
#include "core/status.h"

/* Enough for any header that ts_npy_header_format() writes. */
#define TS_NPY_HEADER_BYTES 256

typedef struct ts_npy_header {
    ts_dtype dtype;
    bool byte_swapped;
    bool fortran_order;
    ts_shape shape;
    int64_t data_offset;
} ts_npy_header;

/* Reads the header of a whole file of `size` bytes, and checks that its data is all there. The
 * message of a failure is the rest of a sentence that starts with the file's name. */
ts_status ts_npy_header_parse(const char *file, int64_t size, ts_npy_header *out);

/* Writes the header of a row-major array in this machine's byte order, and returns its length.
 * `dtype` is any but TS_BFLOAT16. */
size_t ts_npy_header_format(ts_dtype dtype, const ts_shape *shape, char out[TS_NPY_HEADER_BYTES]);

/* The same, but filling `out`, for data that was written before its shape was known. */
void ts_npy_header_format_padded(ts_dtype dtype, const ts_shape *shape,
                                 char out[TS_NPY_HEADER_BYTES]);

#endif
