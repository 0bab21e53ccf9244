/* The arguments of the kernels in copy.cu. */
#ifndef TS_DEVICE_CUDA_COPY_ARGS_H
#define TS_DEVICE_CUDA_COPY_ARGS_H

#include <tilespill/tensor.h>

/* The transposing kernel moves squares of this side, in blocks of this many rows of threads. */
#define TS_TRANSPOSE_SIDE 32
#define TS_TRANSPOSE_ROWS 8

/* Pairs of places in two strided arrays, numbered with the last axis fastest. */
typedef struct ts_copy_walk {
    int64_t rank, count;
    int64_t size[TS_MAX_RANK];
    int64_t to_stride[TS_MAX_RANK], from_stride[TS_MAX_RANK];
} ts_copy_walk;

typedef struct ts_copy_ends {
    void *to;
    const void *from;
    int32_t to_dtype, from_dtype;
    int32_t from_bytes, byte_swapped;
    int64_t add;
} ts_copy_ends;

/* Moves words of 2, 4, 8 or 16 bytes as they are. The walk counts words. */
typedef struct ts_copy_words_args {
    void *to;
    const void *from; /* NULL writes zeros */
    int64_t word_bytes;
    ts_copy_walk walk;
} ts_copy_words_args;

typedef struct ts_copy_convert_args {
    ts_copy_ends ends;
    ts_copy_walk walk;
} ts_copy_convert_args;

typedef struct ts_copy_axis {
    int64_t size, to_stride, from_stride;
} ts_copy_axis;

typedef struct ts_copy_transpose_args {
    ts_copy_ends ends;
    ts_copy_axis read, written; /* the fastest axes of the source and of the destination */
    ts_copy_walk planes;        /* the other axes */
} ts_copy_transpose_args;

#endif
