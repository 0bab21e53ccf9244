/** @file
 *  Descriptions of the caller's arrays. */
#ifndef TILESPILL_TENSOR_H
#define TILESPILL_TENSOR_H

#include <tilespill/status.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TS_MAX_RANK 8

/** The types of elements. Results have one of the first three. Inputs may have any, and are
 *  converted tile by tile. */
typedef enum ts_dtype {
    TS_FLOAT32 = 0,
    TS_FLOAT16 = 1,
    TS_BFLOAT16 = 2,
    TS_FLOAT64 = 3,
    TS_INT8 = 4,
    TS_UINT8 = 5,
    TS_INT16 = 6,
    TS_UINT16 = 7,
    TS_INT32 = 8,
    TS_UINT32 = 9,
    TS_INT64 = 10,
    TS_UINT64 = 11
} ts_dtype;

/** The order of a dense array's elements in memory. */
typedef enum ts_layout {
    TS_CHANNELS_FIRST = 0, /**< Row-major. */
    TS_CHANNELS_LAST = 1   /**< Row-major, except that axis 1 varies fastest. */
} ts_layout;

/** Where a tensor lies. */
typedef enum ts_memory {
    TS_MEMORY_HOST = 0, /**< Anything the CPU can address, mapped files included. */
    TS_MEMORY_CUDA = 1  /**< Memory of the GPU `ordinal`, in its primary context. */
} ts_memory;

/** What one rank holds of a tensor: a range of one axis. The ranks' ranges follow one another in
 *  their order, and together are the whole axis. They may be uneven, and empty. */
typedef struct ts_part {
    int32_t is_part; /**< 0: the tensor is whole, and the other fields are ignored. */
    int32_t axis;
    int64_t begin, end;
} ts_part;

/** A view of memory that the caller owns. Axes are in PyTorch's order (batch, channels, space)
 *  whatever the strides. An input may have any strides, zero and negative ones too; the elements
 *  of a result may not share memory with each other or with another tensor of the call. */
typedef struct ts_tensor {
    uint64_t struct_size;
    void *data;    /**< The element at index zero, aligned to its type. May be NULL if empty. */
    int32_t dtype; /**< A ts_dtype. */
    int32_t rank;
    int64_t shape[TS_MAX_RANK];
    int64_t strides[TS_MAX_RANK]; /**< In elements. */
    int32_t memory;               /**< A ts_memory. */
    int32_t ordinal;              /**< Which GPU, for TS_MEMORY_CUDA. */
    uint64_t byte_swapped;        /**< Non-zero: a host input in the other byte order. */
    /** For a part, `shape` is still that of the whole, and `data` is the part's first element. */
    ts_part part;
} ts_tensor;

#ifdef __cplusplus
#define TS_STRUCT_INIT_(type)       \
    ([] {                           \
        type s_{};                  \
        s_.struct_size = sizeof s_; \
        return s_;                  \
    }())
#else
#define TS_STRUCT_INIT_(type)       \
    {                               \
        .struct_size = sizeof(type) \
    }
#endif

#define TS_TENSOR_INIT TS_STRUCT_INIT_(ts_tensor)

/** Describes a dense host array. *out must start as TS_TENSOR_INIT; `data` may be set later. */
TS_API ts_status ts_tensor_describe(void *data, ts_dtype dtype, int32_t rank, const int64_t *shape,
                                    ts_layout layout, ts_tensor *out);

/** The bytes in one element, or 0 for an unknown type. */
TS_API uint64_t ts_dtype_size(ts_dtype dtype);

#ifdef __cplusplus
}
#endif

#endif
