/* Reading .npy files. tests/python/test_cli_files.py does the same with NumPy's own output. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>
#include <tilespill/npy.h>

#include "core/alloc.h"
#include "core/integer.h"
#include "support/scratch.h"
#include "tensor/npy_header.h"

#define DICTIONARY(descr, shape) \
    "{'descr': " descr ", 'fortran_order': False, 'shape': " shape ", }"

enum {
    DATA_AT = 256
};

static const float values[6] = { 1, 2, 3, 4, 5, 6 };

typedef struct sample {
    char bytes[DATA_AT + sizeof values];
} sample;

static sample sample_of(int version, const char *dictionary)
{
    sample file = { "\x93NUMPY" };
    int start = version == 1 ? 10 : 12;
    file.bytes[6] = (char)version;
    file.bytes[8] = (char)(DATA_AT - start);
    snprintf(file.bytes + start, sizeof file.bytes - (size_t)start, "%-*s\n", DATA_AT - start - 1,
             dictionary);
    memcpy(file.bytes + DATA_AT, values, sizeof values);
    return file;
}

static void put(int version, const char *dictionary)
{
    sample file = sample_of(version, dictionary);
    scratch_write("a.npy", file.bytes, sizeof file.bytes);
}

static ts_npy *opened;

/* Valid until the next call or the end of the test. */
static ts_tensor load(void)
{
    ts_npy_close(opened);
    ts_tensor tensor = TS_TENSOR_INIT;
    if (ts_npy_open("a.npy", &tensor, &opened) != TS_OK)
        fail_msg("%s", ts_error_message());
    return tensor;
}

static int leave(void **state)
{
    ts_npy_close(opened);
    opened = NULL;
    return scratch_leave(state) || ts_alloc_live() != 0;
}

static void assert_refused(const char *path, const char *cause, const char *way_out)
{
    ts_tensor tensor = TS_TENSOR_INIT;
    ts_npy *file;
    assert_int_equal(ts_npy_open(path, &tensor, &file), TS_ERR_FILE);
    assert_null(file);
    const char *message = ts_error_message();
    if (!strstr(message, path) || !strstr(message, cause) || !strstr(message, way_out))
        fail_msg("expected \"%s\" and \"%s\" in: %s", cause, way_out, message);
}

static void assert_row_major_2x3(ts_tensor tensor)
{
    assert_int_equal(tensor.dtype, TS_FLOAT32);
    assert_int_equal(tensor.rank, 2);
    assert_memory_equal(tensor.shape, ((int64_t[]){ 2, 3 }), 2 * sizeof(int64_t));
    assert_memory_equal(tensor.strides, ((int64_t[]){ 3, 1 }), 2 * sizeof(int64_t));
    assert_memory_equal(tensor.data, values, sizeof values);
}

static void versions_one_to_three_are_read(void **state)
{
    (void)state;
    for (int version = 1; version <= 3; version++) {
        put(version, DICTIONARY("'<f4'", "(2, 3)"));
        assert_row_major_2x3(load());
    }
    put(4, DICTIONARY("'<f4'", "(2, 3)"));
    assert_refused("a.npy", "version 4.0", "version=(1, 0)");
}

static void a_header_may_be_spelled_as_python_allows(void **state)
{
    (void)state;
    static const char *const spellings[] = {
        DICTIONARY("'<f4'", "(2L, 3L)"),
        "{u'descr': u'<f4', u'fortran_order': False, u'shape': (2, 3)}",
        "{\"shape\":(2,3,),\"descr\":\"=f4\",\"fortran_order\":False}",
        " { 'fortran_order' : False ,\n'descr' : 'f4' , 'shape' : ( 2 , 3 ) }",
    };
    for (int i = 0; i < TS_COUNT(spellings); i++) {
        put(1, spellings[i]);
        assert_row_major_2x3(load());
    }
}

static void fortran_order_becomes_strides(void **state)
{
    (void)state;
    put(1, "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3, 4), }");
    ts_tensor tensor = load();
    assert_memory_equal(tensor.shape, ((int64_t[]){ 2, 3, 4 }), 3 * sizeof(int64_t));
    assert_memory_equal(tensor.strides, ((int64_t[]){ 1, 2, 6 }), 3 * sizeof(int64_t));
}

static void every_real_type_is_read_in_either_byte_order(void **state)
{
    (void)state;
    static const struct {
        const char *code;
        ts_dtype dtype;
    } types[] = {
        { "f2", TS_FLOAT16 }, { "f4", TS_FLOAT32 }, { "f8", TS_FLOAT64 }, { "b1", TS_UINT8 },
        { "i1", TS_INT8 },    { "i2", TS_INT16 },   { "i4", TS_INT32 },   { "i8", TS_INT64 },
        { "u1", TS_UINT8 },   { "u2", TS_UINT16 },  { "u4", TS_UINT32 },  { "u8", TS_UINT64 },
    };
    const int big_machine = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
    for (int i = 0; i < TS_COUNT(types); i++) {
        for (int big = 0; big < 2; big++) {
            char dictionary[100];
            snprintf(dictionary, sizeof dictionary, DICTIONARY("'%c%s'", "(3,)"), "<>"[big],
                     types[i].code);
            put(1, dictionary);
            ts_tensor tensor = load();
            assert_int_equal(tensor.dtype, types[i].dtype);
            assert_int_equal(tensor.byte_swapped, big != big_machine && types[i].code[1] != '1');
        }
    }
}

static void a_scalar_has_one_element_and_an_empty_array_none(void **state)
{
    (void)state;
    put(1, DICTIONARY("'<f4'", "()"));
    ts_tensor tensor = load();
    assert_int_equal(tensor.rank, 0);
    assert_memory_equal(tensor.data, values, sizeof *values);

    put(1, DICTIONARY("'<f4'", "(0, 3)"));
    assert_int_equal(truncate("a.npy", DATA_AT), 0);
    tensor = load();
    assert_memory_equal(tensor.shape, ((int64_t[]){ 0, 3 }), 2 * sizeof(int64_t));
}

static void a_file_larger_than_memory_is_mapped(void **state)
{
    (void)state;
    const int64_t elements = (int64_t)1 << 36;
    put(1, DICTIONARY("'<f4'", "(2, 34359738368)"));
    assert_int_equal(truncate("a.npy", DATA_AT + elements * 4), 0); /* a hole: it takes no disk */
    ts_tensor tensor = load();
    assert_int_equal(tensor.strides[0], elements / 2);
    assert_memory_equal(tensor.data, values, sizeof values);
    assert_true(((const float *)tensor.data)[elements - 1] == 0);
}

static void a_file_cut_off_anywhere_says_so(void **state)
{
    (void)state;
    for (int version = 1; version <= 2; version++) {
        put(version, DICTIONARY("'<f4'", "(2, 3)"));
        assert_int_equal(truncate("a.npy", sizeof(sample) - 1), 0);
        assert_refused("a.npy", "has 279 bytes, but its 2x3 float32 array needs 280", "again");
        for (off_t size = sizeof(sample) - 1; size >= 0; size--) {
            assert_int_equal(truncate("a.npy", size), 0);
            assert_refused("a.npy", "cut off", "again");
        }
    }
}

static void a_header_that_cannot_be_used_says_why(void **state)
{
    (void)state;
    static const struct {
        const char *dictionary, *cause, *way_out;
    } cases[] = {
        { DICTIONARY("'|O'", "(1,)"), "Python objects", "array of numbers" },
        { DICTIONARY("'<c8'", "(1,)"), "complex", "a.real" },
        { DICTIONARY("'<U3'", "(1,)"), "strings", "astype" },
        { DICTIONARY("'|S3'", "(1,)"), "strings", "astype" },
        { DICTIONARY("'<M8[ns]'", "(1,)"), "dates", "astype" },
        { DICTIONARY("'<f16'", "(1,)"), "'<f16'", "astype" },
        { DICTIONARY("'<V2'", "(1,)"), "bfloat16", "astype" },
        { DICTIONARY("''", "(1,)"), "unknown type", "astype" },
        { DICTIONARY("[('x', '<f4')]", "(1,)"), "structured", "one field" },
        { DICTIONARY("'<f4'", "(1, 1, 1, 1, 1, 1, 1, 1, 1)"), "9 axes", "at most 8" },
        { DICTIONARY("'<f4'", "(4294967296, 4294967296)"), "2^48", "again" },
        { DICTIONARY("'<f4'", "(4611686018427387904, 0)"), "2^48", "again" },
        { DICTIONARY("'<f4'", "(18446744073709551617,)"), "below 2^63", "again" },
        { DICTIONARY("'<f4'", "(-1,)"), "expected a size at byte 61", "again" },
        { DICTIONARY("'<f4'", "(2 3)"), "expected a comma", "again" },
        { DICTIONARY("'<f4'", "(1,)") " x", "only padding", "again" },
        { "{'descr': '<f4', 'shape': (1,)}", "expected fortran_order", "again" },
        { "{'descr': '<f4', 'fortran_order': 0, 'shape': (1,)}", "True or False", "again" },
        { "{'descr': '<f4', 'order': 'F'}", "damaged", "again" },
    };
    for (int i = 0; i < TS_COUNT(cases); i++) {
        put(1, cases[i].dictionary);
        assert_refused("a.npy", cases[i].cause, cases[i].way_out);
    }
}

static void data_that_is_not_aligned_is_refused(void **state)
{
    (void)state;
    sample file = sample_of(1, DICTIONARY("'<f4'", "(2, 3)"));
    file.bytes[8]--;
    scratch_write("a.npy", file.bytes, sizeof file.bytes);
    assert_refused("a.npy", "byte 255, which is not aligned", "numpy.save");
}

static void other_formats_are_named(void **state)
{
    (void)state;
    static const struct {
        const char *start, *cause, *way_out;
    } cases[] = {
        { "PK\x03\x04", ".npz", "unzip" },
        { "\x80\x04\x95", "pickle", "numpy.save" },
        { "\x89PNG\r\n", "PNG image", "PIL" },
        { "\x1f\x8b\x08", "gzip", "decompress" },
        { "1.0,2.0\n", "not a .npy file", "numpy.save" },
        { "P", "not a .npy file", "numpy.save" },
    };
    for (int i = 0; i < TS_COUNT(cases); i++) {
        scratch_write("a.npy", cases[i].start, strlen(cases[i].start));
        assert_refused("a.npy", cases[i].cause, cases[i].way_out);
    }
}

static void what_is_not_a_regular_file_is_named(void **state)
{
    (void)state;
    assert_refused("absent.npy", "No such file", "check the path");
    assert_int_equal(mkdir("arrays", 0777), 0);
    assert_refused("arrays", "is a folder", "inside it");
    assert_int_equal(mkfifo("stream", 0666), 0);
    assert_refused("stream", "is a pipe", "to a file");
}

/* The copy ends where the file does, so that AddressSanitizer sees any read past it. */
static void no_changed_byte_makes_the_array_pass_the_end_of_the_file(void **state)
{
    (void)state;
    const sample original = sample_of(2, DICTIONARY("'<f4'", "(2, 3)"));
    sample *file = malloc(sizeof *file);
    assert_non_null(file);
    for (int at = 0; file && at < 80; at++) {
        for (int value = 0; value < 256; value++) {
            *file = original;
            file->bytes[at] = (char)value;
            ts_npy_header header;
            if (ts_npy_header_parse(file->bytes, sizeof *file, &header) != TS_OK)
                continue;
            int64_t bytes = ts_shape_volume(&header.shape) * (int64_t)ts_dtype_size(header.dtype);
            assert_in_range(header.data_offset + bytes, 0, sizeof *file);
        }
    }
    free(file);
}

static void bad_arguments_and_refused_memory_leave_nothing(void **state)
{
    (void)state;
    put(1, DICTIONARY("'<f4'", "(2, 3)"));
    ts_tensor tensor = TS_TENSOR_INIT;
    ts_tensor unset = { 0 };
    ts_npy *file;
    assert_int_equal(ts_npy_open(NULL, &tensor, &file), TS_ERR_ARGUMENT);
    assert_int_equal(ts_npy_open("a.npy", NULL, &file), TS_ERR_ARGUMENT);
    assert_int_equal(ts_npy_open("a.npy", &unset, &file), TS_ERR_ARGUMENT);
    assert_int_equal(ts_npy_open("a.npy", &tensor, NULL), TS_ERR_ARGUMENT);
    ts_alloc_fail_at(1);
    assert_int_equal(ts_npy_open("a.npy", &tensor, &file), TS_ERR_MEMORY);
    assert_null(file);

    load();
    assert_int_equal(ts_npy_commit(opened), TS_ERR_ARGUMENT);
    assert_int_equal(ts_npy_commit(NULL), TS_ERR_ARGUMENT);
}

#define file_test(test) cmocka_unit_test_setup_teardown(test, scratch_enter, leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        file_test(versions_one_to_three_are_read),
        file_test(a_header_may_be_spelled_as_python_allows),
        file_test(fortran_order_becomes_strides),
        file_test(every_real_type_is_read_in_either_byte_order),
        file_test(a_scalar_has_one_element_and_an_empty_array_none),
        file_test(a_file_larger_than_memory_is_mapped),
        file_test(a_file_cut_off_anywhere_says_so),
        file_test(a_header_that_cannot_be_used_says_why),
        file_test(data_that_is_not_aligned_is_refused),
        file_test(other_formats_are_named),
        file_test(what_is_not_a_regular_file_is_named),
        file_test(no_changed_byte_makes_the_array_pass_the_end_of_the_file),
        file_test(bad_arguments_and_refused_memory_leave_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
