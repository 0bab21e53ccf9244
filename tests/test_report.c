/* The report's three forms, for outcomes that are made up to be awkward. */
#include <locale.h>
#include <stdio.h>

#include "api/report.h"
#include "core/alloc.h"
#include "core/integer.h"
#include "support/check.h"
#include "support/scratch.h"

#define REPLACED "\xef\xbf\xbd"
#define TIMES " \xc3\x97 "

/* Its outcome has that many stages, each of which is empty. */
static ts_context *context_with(int64_t stages)
{
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.devices = "cpu";
    ts_context *context;
    assert_ok(ts_context_create(&options, &context));

    ts_outcome *outcome = &context->outcome;
    assert_ok(ts_reserve(&outcome->stages.at, &outcome->stages.capacity, stages,
                         sizeof *outcome->stages.at));
    outcome->exists = true;
    outcome->stages.count = stages;
    outcome->totals.device_budget_bytes = 256 * TS_MIB;
    outcome->host_budget_bytes = TS_GIB;
    for (int64_t s = 0; s < stages; s++)
        outcome->stages.at[s] = (ts_stage_summary){ .name = "relu", .fate = TS_FATE_DROPPED };
    return context;
}

static ts_stage_summary *cut(ts_context *context, int64_t index, int64_t side, int64_t parts)
{
    ts_stage_summary *stage = &context->outcome.stages.at[index];
    int64_t tile = ts_ceil_div(side, parts);
    stage->anchor = (ts_shape){ 4, { 1, 8, side, side } };
    stage->tile = (ts_shape){ 4, { 1, 8, tile, tile } };
    stage->grid = (ts_shape){ 4, { 1, 1, parts, parts } };
    stage->tiles = parts * parts;
    stage->seconds = 0.25;
    stage->arena_bytes = 128 * TS_MIB;
    return stage;
}

static const char *report(ts_context *context, ts_format format)
{
    const char *text = "";
    assert_ok(ts_report_format(context, format, &text));
    return text;
}

static int occurrences(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static ts_context *small_network(void)
{
    ts_context *context = context_with(5);
    ts_stage_summary *stages = context->outcome.stages.at;
    for (int s = 0; s < 5; s++)
        cut(context, s, s == 1 || s == 2 ? 16 : 1000, s == 1 || s == 2 ? 1 : 4);
    strcpy(stages[0].name, "conv > relu > conv > relu > add");
    strcpy(stages[0].label, "stem");
    strcpy(stages[1].label, "\xe7\x94\xbb\xe5\x83\x8f"); /* two characters of double width */
    strcpy(stages[4].name, "conv > conv backward");
    stages[0].fate = TS_FATE_RECOMPUTED;
    stages[0].input_elements = 1000;
    stages[0].read_elements = 1125;
    stages[1].fate = TS_FATE_DISK;
    stages[1].shelf_bytes[TS_SHELF_DISK] = 3 * TS_MIB / 2;
    stages[2].pass = stages[4].pass = TS_PASS_BACKWARD;
    stages[3].pass = TS_PASS_RECOMPUTE;
    context->outcome.totals.recomputed_stages = 1;
    return context;
}

static void many_stages_are_an_aligned_table(void **state)
{
    (void)state;
    ts_context *context = small_network();
    const char *text = report(context, TS_FORMAT_TEXT);
    assert_contains(
        text,
        "Forward pass\n"
        "  stage  operations             shape          grid     tiles   halo   device  output\n"
        "  stem   conv x2, relu x2, add  1x8x1000x1000  1x1x4x4     16  12.5%  128 MiB  "
        "recomputed\n"
        "  \xe7\x94\xbb\xe5\x83\x8f   relu                   1x8x16x16      whole        1   0.0%");
    assert_int_equal(occurrences(text, "Backward pass\n"), 1);
    assert_contains(text, "  conv x2  ");
    assert_contains(text, "made again\n");
    assert_contains(text, "kept on disk    1 output; whole tensors there peak at 1.5 MiB\n");
    assert_contains(text,
                    "predicted time  1.25 s (forward 500 ms, recompute 250 ms, backward 500 ms)");
    ts_context_destroy(context);
}

static void names_are_only_ever_text(void **state)
{
    (void)state;
    const char name[] = "<a&\"\\%s\n\x1b\xc2\x9b\xe2\x80\xae\xff\xed\xa0\x80\xc3\xa9\xe7\x94";
#define TAIL REPLACED REPLACED REPLACED REPLACED "\xc3\xa9" REPLACED REPLACED
#define CONTROLS REPLACED REPLACED REPLACED REPLACED
    for (int stages = 1; stages <= 9; stages += 8) {
        ts_context *context = context_with(stages);
        ts_stage_summary *stage = cut(context, 0, 64, 2);
        memcpy(stage->label, name, sizeof name);
        memcpy(stage->name, name, sizeof name);

        assert_int_equal(occurrences(report(context, TS_FORMAT_TEXT), "<a&\"\\%s" CONTROLS TAIL),
                         2);
        assert_int_equal(occurrences(report(context, TS_FORMAT_JSON),
                                     "\"<a&\\\"\\\\%s\\u000a\\u001b\\u009b\\u202e" TAIL "\""),
                         2);
        const char *picture = report(context, TS_FORMAT_SVG);
        assert_contains(picture, ">&#60;a&#38;&#34;\\%s" CONTROLS TAIL "<");
        assert_null(strstr(picture, "<a"));
        ts_context_destroy(context);
    }
}

static void the_picture_has_a_map_for_each_size_of_the_forward_pass(void **state)
{
    (void)state;
    ts_context *context = small_network();
    cut(context, 4, 77, 1);
    const char *picture = report(context, TS_FORMAT_SVG);
    assert_int_equal(occurrences(picture, "class=\"level\""), 2);
    const char *large = strstr(picture, ">1000" TIMES "1000<");
    const char *small = strstr(picture, ">16" TIMES "16<");
    assert_true(large && small && large < small);
    assert_true(strstr(picture, ">4" TIMES "4 tiles<") < small);
    assert_contains(small, ">whole<");
    ts_context_destroy(context);
}

static void the_picture_stays_small_and_keeps_the_shortest_peak(void **state)
{
    (void)state;
    enum {
        STAGES = 20000
    };
    ts_context *context = context_with(STAGES);
    for (int s = 0; s < STAGES; s++) {
        ts_stage_summary *stage = cut(context, s, 512 * (1 + s % 100), 512 >> s % 7);
        stage->pass = (ts_pass)(s % 3);
        stage->arena_bytes = s % 200 * TS_MIB;
    }
    context->outcome.stages.at[777].seconds = 0;
    context->outcome.stages.at[777].shelf_bytes[TS_SHELF_HOST] = 777 * TS_MIB;

    const char *picture = report(context, TS_FORMAT_SVG);
    assert_in_range(strlen(picture), 1, 512 * TS_KIB);
    assert_contains(picture, "and 76 smaller levels");
    assert_contains(picture, "and 3 more grids");
    assert_contains(picture, "whole tensors, up to 777 MiB");
    ts_context_destroy(context);
}

static void empty_stages_and_none_have_every_form(void **state)
{
    (void)state;
    for (int stages = 0; stages < 7; stages++) {
        ts_context *context = context_with(stages);
        for (ts_format format = 0; format <= TS_FORMAT_SVG; format++) {
            const char *text = report(context, format);
            assert_false(strstr(text, "nan") || strstr(text, "inf") || strstr(text, "\"-"));
        }
        assert_contains(report(context, TS_FORMAT_SVG), "</svg>\n");
        ts_context_destroy(context);
    }
}

static void a_failed_allocation_is_an_error_and_never_half_a_report(void **state)
{
    (void)state;
    for (ts_format format = 0; format <= TS_FORMAT_SVG; format++) {
        for (int64_t nth = 1, left = 0; left == 0; nth++) {
            int64_t live = ts_alloc_live();
            ts_context *context = small_network();
            const char *text;
            ts_alloc_fail_at(nth);
            ts_status status = ts_report_format(context, format, &text);
            left = ts_alloc_fail_at(0);
            assert_int_equal(status, left ? TS_OK : TS_ERR_MEMORY);
            assert_int_equal(text != NULL, left != 0);
            ts_context_destroy(context);
            assert_int_equal(ts_alloc_live(), live);
        }
    }
}

static void a_saved_report_is_the_same_text(void **state)
{
    (void)state;
    ts_context *context = small_network();
    static char saved[1 << 16];
    assert_ok(ts_report_save(context, TS_FORMAT_SVG, "report"));
    assert_ok(ts_report_save(context, TS_FORMAT_JSON, "report"));
    FILE *file = fopen("report", "r");
    if (!file)
        test_stop("no file was written");
    assert_true(fread(saved, 1, sizeof saved - 1, file) > 0);
    fclose(file);
    assert_string_equal(saved, report(context, TS_FORMAT_JSON));

    const char *text;
    assert_fails(ts_report_save(context, TS_FORMAT_SVG, "no/a.svg"), TS_ERR_FILE, "\"no/a.svg\"");
    assert_fails(ts_report_save(context, TS_FORMAT_SVG, NULL), TS_ERR_ARGUMENT, "path is NULL");
    assert_fails(ts_report_save(context, (ts_format)3, "b"), TS_ERR_ARGUMENT, "format is 3");
    assert_fails(ts_devices_format(context, TS_FORMAT_SVG, &text), TS_ERR_ARGUMENT, "no picture");
    assert_int_equal(scratch_count("."), 1);
    ts_context_destroy(context);
}

int main(void)
{
    /* Where the user's locale has a decimal comma, the tests show that the report ignores it. */
    setlocale(LC_ALL, "");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_stages_are_an_aligned_table),
        cmocka_unit_test(names_are_only_ever_text),
        cmocka_unit_test(the_picture_has_a_map_for_each_size_of_the_forward_pass),
        cmocka_unit_test(the_picture_stays_small_and_keeps_the_shortest_peak),
        cmocka_unit_test(empty_stages_and_none_have_every_form),
        cmocka_unit_test(a_failed_allocation_is_an_error_and_never_half_a_report),
        scratch_test(a_saved_report_is_the_same_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
