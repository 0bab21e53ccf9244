#include "tensor/npy_dtype.h"

#include <stdio.h>
#include <string.h>

#include "core/integer.h"

#define NATIVE_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>')
#define FOREIGN_ORDER (NATIVE_ORDER == '<' ? '>' : '<')

static const struct {
    const char *code;
    ts_dtype dtype;
} types[] = {
    { "f2", TS_FLOAT16 }, { "f4", TS_FLOAT32 }, { "f8", TS_FLOAT64 }, { "i1", TS_INT8 },
    { "u1", TS_UINT8 },   { "i2", TS_INT16 },   { "u2", TS_UINT16 },  { "i4", TS_INT32 },
    { "u4", TS_UINT32 },  { "i8", TS_INT64 },   { "u8", TS_UINT64 },  { "b1", TS_UINT8 },
};

static ts_status refuse(const char *descr, char kind)
{
    const char *what = "an unknown type";
    const char *remedy = "save a.astype(numpy.float32)";
    switch (kind) {
    case 'O':
        what = "pickled Python objects";
        remedy = "save one rectangular array of numbers, not a dict or a ragged list";
        break;
    case 'c':
        what = "complex numbers";
        remedy = "save a.real and a.imag apart, or stacked as channels";
        break;
    case 'S':
    case 'U':
        what = "strings";
        break;
    case 'M':
    case 'm':
        what = "dates or durations";
        break;
    case 'V':
        what = "untyped bytes, which is how NumPy stores bfloat16";
        break;
    case 'f':
        what = "floats that are not 16, 32 or 64 bits wide";
        break;
    default:
        break;
    }
    return ts_fail(TS_ERR_FILE, "holds %s (dtype '%s'); %s", what, descr, remedy);
}

ts_status ts_npy_dtype_parse(const char *descr, ts_dtype *dtype, bool *byte_swapped)
{
    const char *code = descr + (*descr && strchr("<>=|", *descr));
    for (int i = 0; i < TS_COUNT(types); i++) {
        if (!strcmp(code, types[i].code)) {
            *dtype = types[i].dtype;
            *byte_swapped = *descr == FOREIGN_ORDER && ts_dtype_size(*dtype) > 1;
            return TS_OK;
        }
    }
    return refuse(descr, *code);
}

ts_label ts_npy_dtype_label(ts_dtype dtype)
{
    ts_label label = { "" };
    for (int i = 0; i < TS_COUNT(types) && !*label.text; i++)
        if (types[i].dtype == dtype)
            snprintf(label.text, sizeof label.text, "%c%s",
                     ts_dtype_size(dtype) > 1 ? NATIVE_ORDER : '|', types[i].code);
    return label;
}
