/* A context's options and variables, and structs that can grow. */
#include "api/context.h"
#include "support/check.h"

static void older_and_newer_structs_are_read_as_far_as_they_are_known(void **state)
{
    (void)state;
    struct {
        ts_context_options known;
        uint64_t unknown;
    } newer = { { .struct_size = sizeof newer, .devices = "cpu", .threads = 3 }, 0 };
    ts_context *context;
    assert_ok(ts_context_create(&newer.known, &context));
    assert_int_equal(context->devices.at[0]->options.threads, 3);
    ts_context_destroy(context);

    newer.unknown = 1;
    assert_fails(ts_context_create(&newer.known, &context), TS_ERR_ARGUMENT, "does not know");

    newer.known.struct_size = offsetof(ts_context_options, threads);
    newer.known.threads = -1;
    assert_ok(ts_context_create(&newer.known, &context));
    ts_report report = { .struct_size = offsetof(ts_report, tiles), .stages = 7, .tiles = 7 };
    assert_ok(ts_report_get(context, &report));
    assert_true(report.stages == 0 && report.tiles == 7);
    ts_context_destroy(context);

    newer.known.struct_size = 0;
    assert_fails(ts_context_create(&newer.known, &context), TS_ERR_ARGUMENT, "_INIT");
}

static ts_status try_options(ts_context_options options, int *device_count)
{
    ts_context *context;
    options.struct_size = sizeof options;
    ts_status status = ts_context_create(&options, &context);
    assert_int_equal(context == NULL, status != TS_OK);
    *device_count = context ? context->devices.count : 0;
    ts_context_destroy(context);
    return status;
}

static void device_lists_read_as_people_type_them(void **state)
{
    (void)state;
    int count;
    assert_ok(try_options((ts_context_options){ .devices = " CPU : 3 " }, &count));
    assert_int_equal(count, 3);
    assert_ok(try_options((ts_context_options){ .devices = "cpu-staged" }, &count));
    assert_int_equal(count, 1);

    static const char *const wrong[] = { "gpu",        "cpu:0",          "cpu:65",  "cpu:",
                                         "cpu,cuda",   "cuda:",          "cuda:-1", "cuda:0,x",
                                         "cuda:0,cpu", "cpu:99999999999" };
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        assert_fails(try_options((ts_context_options){ .devices = wrong[i] }, &count),
                     TS_ERR_ARGUMENT, wrong[i]);
        assert_contains(ts_error_message(), "such as");
    }
    assert_int_not_equal(try_options((ts_context_options){ .devices = "cuda:63" }, &count), TS_OK);
    assert_int_not_equal(try_options((ts_context_options){ .devices = "cuda:0,0" }, &count), TS_OK);
}

static void wrong_options_are_named(void **state)
{
    (void)state;
    static const struct {
        ts_context_options options;
        const char *named;
    } cases[] = {
        { { .device_budget.fraction = 1.5 }, "device_budget.fraction is 1.5" },
        { { .host_budget = { 1, 0.5 } }, "host_budget has both" },
        { { .threads = -2 }, "threads is -2" },
        { { .timeout_s = -1 }, "timeout_s is -1" },
    };
    int count;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_fails(try_options(cases[i].options, &count), TS_ERR_ARGUMENT, cases[i].named);
    assert_fails(try_options((ts_context_options){ .devices = "cpu", .trace_path = "/" }, &count),
                 TS_ERR_FILE, "cannot write the trace \"/\"");
}

static void variables_fill_in_what_the_options_leave_out(void **state)
{
    (void)state;
    setenv("TILESPILL_DEVICES", "cpu:2", 1);
    setenv("TILESPILL_DEVICE_MEMORY", "1.5 gb", 1);
    setenv("TILESPILL_HOST_MEMORY", "80%", 1);
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.host_budget.bytes = 12345;
    ts_context *context;
    const char *json;

    assert_ok(ts_context_create(&options, &context));

    assert_ok(ts_devices_format(context, TS_FORMAT_JSON, &json));
    assert_contains(json, "\"cpu1\"");
    assert_contains(json, "\"budget_bytes\": 1500000000}");
    assert_contains(json, "\"budget_bytes\": 12345}");
    ts_context_destroy(context);

    setenv("TILESPILL_DEVICE_MEMORY", "lots", 1);
    assert_fails(ts_context_create(NULL, &context), TS_ERR_ARGUMENT, "TILESPILL_DEVICE_MEMORY");
    unsetenv("TILESPILL_DEVICES");
    unsetenv("TILESPILL_DEVICE_MEMORY");
    unsetenv("TILESPILL_HOST_MEMORY");
}

static ts_status read_settings(const ts_context_options *options, ts_settings *out)
{
    TS_TRY(ts_settings_take(options, out));
    return ts_settings_complete(out);
}

static void the_spill_directory_is_copied_from_the_option_or_the_variable(void **state)
{
    (void)state;
    char path[PATH_MAX + 1] = "/from/option";
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    ts_settings settings;
    setenv("TILESPILL_SPILL_DIR", "/from/variable", 1);
    assert_ok(read_settings(&options, &settings));
    assert_string_equal(settings.spill_directory, "/from/variable");

    options.spill_directory = path;
    assert_ok(read_settings(&options, &settings));
    memset(path, 'x', PATH_MAX);
    assert_string_equal(settings.spill_directory, "/from/option");
    assert_fails(read_settings(&options, &settings), TS_ERR_ARGUMENT, "spill_directory has");

    unsetenv("TILESPILL_SPILL_DIR");
    assert_ok(read_settings(NULL, &settings));
    assert_string_equal(settings.spill_directory, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(older_and_newer_structs_are_read_as_far_as_they_are_known),
        cmocka_unit_test(device_lists_read_as_people_type_them),
        cmocka_unit_test(wrong_options_are_named),
        cmocka_unit_test(variables_fill_in_what_the_options_leave_out),
        cmocka_unit_test(the_spill_directory_is_copied_from_the_option_or_the_variable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
