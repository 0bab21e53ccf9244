/* A header is the magic, two version bytes, a little-endian length, and that many bytes of Python:
 *     {'descr': '<f4', 'fortran_order': False, 'shape': (1, 3, 224, 224), }
 * Version 1 has two bytes of length, and versions 2 and 3 have four. */
#include "tensor/npy_header.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/integer.h"
#include "core/view.h"
#include "tensor/npy_dtype.h"
#include "tensor/npy_foreign.h"
#include "tensor/tensor.h"

#define MAGIC "\x93NUMPY"
#define COPY_AGAIN "copy or save it again"

enum {
    MAGIC_BYTES = 6,
    LENGTH_AT = 8,
    ALIGNMENT = 64,
    WORD_BYTES = 32
};

typedef struct cursor {
    const char *file, *at, *end;
} cursor;

static ts_status damaged(const cursor *c, const char *expected)
{
    return ts_fail(TS_ERR_FILE, "has a damaged header: expected %s at byte %td; " COPY_AGAIN,
                   expected, c->at - c->file);
}

static char peek(const cursor *c)
{
    return (char)(c->at < c->end ? *c->at : '\0');
}

static void skip_blanks(cursor *c)
{
    while (peek(c) && strchr(" \t\r\n", peek(c)))
        c->at++;
}

static bool take(cursor *c, const char *token)
{
    skip_blanks(c);
    size_t length = strlen(token);
    if ((size_t)(c->end - c->at) < length || memcmp(c->at, token, length) != 0)
        return false;
    c->at += length;
    return true;
}

static ts_status read_string(cursor *c, char out[WORD_BYTES])
{
    take(c, "u"); /* Python 2 marks its Unicode strings */
    const char *quote = peek(c) == '"' ? "\"" : "'";
    if (!take(c, quote))
        return damaged(c, "a quoted string");
    size_t length = 0;
    while (length < WORD_BYTES - 1 && peek(c) != *quote && peek(c) >= ' ' && peek(c) <= '~')
        out[length++] = *c->at++;
    out[length] = '\0';
    return take(c, quote) ? TS_OK : damaged(c, "a closing quote");
}

static ts_status read_descr(cursor *c, ts_npy_header *header)
{
    if (take(c, "[") || take(c, "("))
        return ts_fail(TS_ERR_FILE, "holds a structured array; save one field, a['name'], or "
                                    "numpy.lib.recfunctions.structured_to_unstructured(a)");
    char descr[WORD_BYTES];
    TS_TRY(read_string(c, descr));
    return ts_npy_dtype_parse(descr, &header->dtype, &header->byte_swapped);
}

static ts_status read_order(cursor *c, ts_npy_header *header)
{
    header->fortran_order = take(c, "True");
    return header->fortran_order || take(c, "False") ? TS_OK : damaged(c, "True or False");
}

static ts_status read_size(cursor *c, int64_t *out)
{
    skip_blanks(c);
    const char *start = c->at;
    for (*out = 0; peek(c) >= '0' && peek(c) <= '9'; c->at++)
        if (__builtin_mul_overflow(*out, 10, out) ||
            __builtin_add_overflow(*out, *c->at - '0', out))
            return damaged(c, "a size below 2^63");
    if (c->at == start)
        return damaged(c, "a size");
    take(c, "L"); /* and its long integers */
    return TS_OK;
}

static ts_status read_shape(cursor *c, ts_npy_header *header)
{
    if (!take(c, "("))
        return damaged(c, "a shape");
    int64_t rank = 0;
    while (!take(c, ")")) {
        int64_t size;
        TS_TRY(read_size(c, &size));
        if (rank < TS_MAX_RANK)
            header->shape.size[rank] = size;
        rank++;
        if (!take(c, ",") && peek(c) != ')')
            return damaged(c, "a comma or the end of the shape");
    }
    if (rank > TS_MAX_RANK)
        return ts_fail(TS_ERR_FILE, "has %" PRId64 " axes; reshape it to at most %d", rank,
                       TS_MAX_RANK);
    header->shape.rank = rank;
    return TS_OK;
}

static const struct {
    const char *key;
    ts_status (*read)(cursor *c, ts_npy_header *header);
} fields[] = { { "descr", read_descr }, { "fortran_order", read_order }, { "shape", read_shape } };

static ts_status read_field(cursor *c, bool seen[], ts_npy_header *header)
{
    skip_blanks(c);
    const cursor start = *c;
    char key[WORD_BYTES];
    TS_TRY(read_string(c, key));
    if (!take(c, ":"))
        return damaged(c, "a colon");
    for (int i = 0; i < TS_COUNT(fields); i++) {
        if (!strcmp(key, fields[i].key)) {
            seen[i] = true;
            return fields[i].read(c, header);
        }
    }
    return damaged(&start, "descr, fortran_order or shape");
}

static ts_status read_dictionary(cursor *c, ts_npy_header *header)
{
    bool seen[TS_COUNT(fields)] = { false };
    if (!take(c, "{"))
        return damaged(c, "an opening brace");
    while (!take(c, "}")) {
        TS_TRY(read_field(c, seen, header));
        if (!take(c, ",") && peek(c) != '}')
            return damaged(c, "a comma or a closing brace");
    }
    for (int i = 0; i < TS_COUNT(fields); i++)
        if (!seen[i])
            return damaged(c, fields[i].key);
    skip_blanks(c);
    return c->at == c->end ? TS_OK : damaged(c, "only padding");
}

static ts_status cut_off_in_header(int64_t size)
{
    return ts_fail(TS_ERR_FILE,
                   "is cut off: it ends inside its header, after %" PRId64 " bytes; " COPY_AGAIN,
                   size);
}

static ts_status find_dictionary(const char *file, int64_t size, cursor *out)
{
    if (size == 0)
        return ts_fail(TS_ERR_FILE, "is empty: it was cut off or never written; " COPY_AGAIN);
    if (memcmp(file, MAGIC, (size_t)ts_min(size, MAGIC_BYTES)) != 0)
        return ts_npy_refuse_foreign(file, size);
    if (size < LENGTH_AT)
        return cut_off_in_header(size);

    const unsigned char *bytes = (const unsigned char *)file;
    int major = bytes[MAGIC_BYTES];
    int minor = bytes[MAGIC_BYTES + 1];
    if (major < 1 || major > 3 || minor != 0)
        return ts_fail(TS_ERR_FILE,
                       "is in .npy version %d.%d, but only 1.0 to 3.0 can be read; write it with "
                       "numpy.lib.format.write_array(file, a, version=(1, 0))",
                       major, minor);

    int64_t start = LENGTH_AT + (major == 1 ? 2 : 4);
    if (size < start)
        return cut_off_in_header(size);
    int64_t length = 0;
    for (int64_t at = start - 1; at >= LENGTH_AT; at--)
        length = length * 256 + bytes[at];
    if (size < start + length)
        return cut_off_in_header(size);
    *out = (cursor){ file, file + start, file + start + length };
    return TS_OK;
}

static ts_status check_data(const ts_npy_header *header, int64_t size)
{
    if (ts_shape_is_too_large(&header->shape))
        return ts_fail(
            TS_ERR_FILE,
            "claims the shape %s, which is past the limit of 2^48 elements, so its header "
            "is damaged; " COPY_AGAIN,
            ts_shape_label(&header->shape).text);

    int64_t volume = ts_shape_volume(&header->shape);
    int64_t element_bytes = (int64_t)ts_dtype_size(header->dtype);
    int64_t needed = header->data_offset + volume * element_bytes;
    if (size < needed)
        return ts_fail(TS_ERR_FILE,
                       "is cut off: it has %" PRId64 " bytes, but its %s %s array needs %" PRId64
                       "; " COPY_AGAIN,
                       size, ts_shape_label(&header->shape).text, ts_dtype_name(header->dtype),
                       needed);
    if (volume > 0 && header->data_offset % element_bytes != 0)
        return ts_fail(TS_ERR_FILE,
                       "cannot be mapped: its data starts at byte %" PRId64 ", which is not "
                       "aligned for %s; load it and write it again with numpy.save",
                       header->data_offset, ts_dtype_name(header->dtype));
    return TS_OK;
}

ts_status ts_npy_header_parse(const char *file, int64_t size, ts_npy_header *out)
{
    *out = (ts_npy_header){ 0 };
    cursor c = { file, file, file };
    TS_TRY(find_dictionary(file, size, &c));
    TS_TRY(read_dictionary(&c, out));
    out->data_offset = c.end - file;
    return check_data(out, size);
}

size_t ts_npy_header_format(ts_dtype dtype, const ts_shape *shape, char out[TS_NPY_HEADER_BYTES])
{
    const size_t start = LENGTH_AT + 2;
    size_t used = start;
    used += (size_t)snprintf(out + used, TS_NPY_HEADER_BYTES - used,
                             "{'descr': '%s', 'fortran_order': False, 'shape': (",
                             ts_npy_dtype_label(dtype).text);
    for (int axis = 0; axis < shape->rank; axis++)
        used += (size_t)snprintf(out + used, TS_NPY_HEADER_BYTES - used, "%s%" PRId64,
                                 axis ? ", " : "", shape->size[axis]);
    used += (size_t)snprintf(out + used, TS_NPY_HEADER_BYTES - used, "%s), }",
                             shape->rank == 1 ? "," : "");

    size_t size = (size_t)ts_round_up((int64_t)used + 1, ALIGNMENT);
    memset(out + used, ' ', size - used);
    out[size - 1] = '\n';
    const unsigned char prefix[] = { 0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, size - start, 0 };
    memcpy(out, prefix, sizeof prefix);
    return size;
}

void ts_npy_header_format_padded(ts_dtype dtype, const ts_shape *shape,
                                 char out[TS_NPY_HEADER_BYTES])
{
    size_t size = ts_npy_header_format(dtype, shape, out);
    memset(out + size - 1, ' ', TS_NPY_HEADER_BYTES - size);
    out[TS_NPY_HEADER_BYTES - 1] = '\n';
    out[LENGTH_AT] = (char)(TS_NPY_HEADER_BYTES - LENGTH_AT - 2);
}
