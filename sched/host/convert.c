#include "host/convert.h"

#include "core/half.h"

/* The unit-stride loop stands apart so that it is vectorised. */
#define FOR_EACH(statement)                                             \
    do {                                                                \
        if (stride == 1) {                                              \
            _Pragma("omp simd") for (int64_t i = 0; i < count; i++)     \
            {                                                           \
                int64_t at = i;                                         \
                statement;                                              \
            }                                                           \
        } else {                                                        \
            for (int64_t i = 0, at = 0; i < count; i++, at += stride) { \
                statement;                                              \
            }                                                           \
        }                                                               \
    } while (0)

#define LOAD(type, widen) FOR_EACH(to[i] = widen(((const type *)from)[at]))
#define CAST(value) (float)(value)

static void load_native(const void *from, ts_dtype dtype, int64_t stride, int64_t count, float *to)
{
    /* clang-format off */
    switch (dtype) {
    case TS_FLOAT32:  LOAD(float, CAST); break;
    case TS_FLOAT16:  LOAD(uint16_t, ts_float16_widen); break;
    case TS_BFLOAT16: LOAD(uint16_t, ts_bfloat16_widen); break;
    case TS_FLOAT64:  LOAD(double, CAST); break;
    case TS_INT8:     LOAD(int8_t, CAST); break;
    case TS_UINT8:    LOAD(uint8_t, CAST); break;
    case TS_INT16:    LOAD(int16_t, CAST); break;
    case TS_UINT16:   LOAD(uint16_t, CAST); break;
    case TS_INT32:    LOAD(int32_t, CAST); break;
    case TS_UINT32:   LOAD(uint32_t, CAST); break;
    case TS_INT64:    LOAD(int64_t, CAST); break;
    case TS_UINT64:   LOAD(uint64_t, CAST); break;
    }
    /* clang-format on */
}

void ts_convert_load(const void *from, ts_dtype dtype, bool byte_swapped, int64_t stride,
                     int64_t count, float *to)
{
    if (!byte_swapped) {
        load_native(from, dtype, stride, count, to);
        return;
    }
    int64_t size = (int64_t)ts_dtype_size(dtype);
    for (int64_t i = 0; i < count; i++) {
        const unsigned char *element = (const unsigned char *)from + i * stride * size;
        _Alignas(double) unsigned char native[sizeof(double)] = { 0 };
        for (int64_t byte = 0; byte < size; byte++)
            native[byte] = element[size - 1 - byte];
        load_native(native, dtype, 0, 1, &to[i]);
    }
}

void ts_convert_store(const float *from, int64_t count, bool add, ts_dtype dtype, int64_t stride,
                      void *to)
{
    if (add)
        FOR_EACH(((float *)to)[at] += from[i]);
    else if (dtype == TS_FLOAT16)
        FOR_EACH(((uint16_t *)to)[at] = ts_float16_narrow(from[i]));
    else if (dtype == TS_BFLOAT16)
        FOR_EACH(((uint16_t *)to)[at] = ts_bfloat16_narrow(from[i]));
    else if (stride == 1)
        memcpy(to, from, (size_t)count * sizeof *from);
    else
        FOR_EACH(((float *)to)[at] = from[i]);
}
