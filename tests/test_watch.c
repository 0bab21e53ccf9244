/* The watch over a process and its job, with /proc and /sys made up in a folder. */
#include <math.h>
#include <stdio.h>

#include "api/watch.h"
#include "core/alloc.h"
#include "core/integer.h"
#include "support/check.h"
#include "support/scratch.h"

static void put(const char *path, const char *key, int64_t number)
{
    char text[64];
    scratch_write(path, text,
                  (size_t)snprintf(text, sizeof text, "%s%lld\n", key, (long long)number));
}

static int64_t holes_mib, heap_walks;

static int64_t holes(void)
{
    heap_walks++;
    return holes_mib * TS_MIB;
}

/* In a control group of 10,000 MiB. */
static ts_watcher *open_watcher(ts_watcher_options options)
{
    clearenv();
    put("proc/meminfo", "MemAvailable: 60000000\nMemTotal: ", 64000000);
    put("proc/self/cgroup", "0::/job_", 7);
    put("sys/fs/cgroup/job_7/memory.max", "", 10000 * TS_MIB);
    options.struct_size = sizeof options;
    ts_watcher *watcher;
    assert_ok(ts_watcher_create(&options, &watcher));
    watcher->heap.ask = holes;
    holes_mib = heap_walks = 0;
    return watcher;
}

/* The step's one finding, or one with no name. */
static ts_finding step(ts_watcher *watcher, int64_t process_mib, int64_t job_mib)
{
    put("proc/self/status", "RssAnon: ", process_mib * 1024);
    put("sys/fs/cgroup/job_7/memory.current", "", job_mib * TS_MIB);
    ts_finding finding = { .struct_size = sizeof finding, .message = "" };
    int32_t count = ts_watcher_step_under(".", watcher);
    assert_in_range(count, 0, 1);
    if (count)
        assert_ok(ts_watcher_finding(watcher, 0, &finding));
    return finding;
}

static void a_growing_process_is_reported_and_again_when_it_has_doubled(void **state)
{
    (void)state;
    ts_watcher *watcher = open_watcher((ts_watcher_options){ 0 });
    for (int i = 1; i < 12; i++)
        assert_null(step(watcher, 100 + 10 * i, 1000 + 10 * i).name);
    ts_finding finding = step(watcher, 220, 1120);
    assert_int_equal(finding.kind, TS_FINDING_GROWTH);
    assert_string_equal(finding.name, "process");
    assert_int_equal(finding.bytes, 220 * TS_MIB);
    assert_true(finding.bytes_per_step == 10.0 * TS_MIB);
    assert_int_equal(finding.steps_left, 888);
    assert_contains(finding.message, "110 MiB in 11 steps");
    assert_contains(finding.message, "about 888 steps");

    for (int mib = 230; mib <= 900; mib += 10)
        assert_int_equal(step(watcher, mib, 900 + mib).name != NULL, mib == 440 || mib == 880);
    ts_watcher_destroy(watcher);
}

static void holes_in_the_heap_are_not_growth_and_a_steady_heap_is_not_walked(void **state)
{
    (void)state;
    ts_watcher *watcher = open_watcher((ts_watcher_options){ 0 });
    for (holes_mib = 10; holes_mib <= 500; holes_mib += 10)
        assert_null(step(watcher, 100 + holes_mib, 1000).name);
    heap_walks = 0;
    for (int i = 0; i < 20; i++)
        assert_null(step(watcher, 600 - i % 2 * 30, 1000).name);
    assert_int_equal(heap_walks, 0);
    ts_watcher_destroy(watcher);
}

static void the_limit_is_announced_at_its_fraction_and_as_what_is_left_halves(void **state)
{
    (void)state;
    ts_watcher *watcher = open_watcher((ts_watcher_options){ .limit_fraction = 0.75 });
    assert_null(step(watcher, 100, 7499).name);
    ts_finding finding = step(watcher, 100, 7500);
    assert_int_equal(finding.kind, TS_FINDING_LIMIT);
    assert_string_equal(finding.name, "job");
    assert_int_equal(finding.steps_left, -1);
    assert_contains(finding.message, "limit of 9.77 GiB");
    assert_contains(finding.message, "2.44 GiB is left");

    assert_null(step(watcher, 100, 8749).name);
    assert_non_null(step(watcher, 100, 8750).name);
    assert_non_null(step(watcher, 100, 10000).name);
    assert_null(step(watcher, 100, 10000).name);
    ts_watcher_destroy(watcher);
}

static void page_cache_does_not_bring_the_limit_nearer(void **state)
{
    (void)state;
    ts_watcher *watcher = open_watcher((ts_watcher_options){ 0 });
    put("sys/fs/cgroup/job_7/memory.stat", "inactive_file ", 1001 * TS_MIB);
    assert_null(step(watcher, 100, 10000).name);
    put("sys/fs/cgroup/job_7/memory.stat", "inactive_file ", 1000 * TS_MIB);
    assert_non_null(step(watcher, 100, 10000).name);
    ts_watcher_destroy(watcher);
}

static void growth_in_the_jobs_other_processes_is_foretold_long_before_the_kill(void **state)
{
    (void)state;
    ts_watcher *watcher = open_watcher((ts_watcher_options){ 0 });
    ts_finding finding = { 0 };
    int64_t mib = 1000;
    while (!finding.name && mib < 10000)
        finding = step(watcher, 100, mib += 50);
    assert_int_equal(finding.kind, TS_FINDING_LIMIT);
    assert_in_range(mib, 2000, 5000);
    assert_int_equal(finding.steps_left, (10000 - mib) / 50);
    ts_watcher_destroy(watcher);
}

static void the_callers_bytes_add_up_under_their_name(void **state)
{
    (void)state;
    ts_watcher *watcher = open_watcher((ts_watcher_options){ .growth_bytes = 20 });
    ts_finding finding = { 0 };
    for (uint64_t i = 1; i <= 12; i++) {
        assert_null(finding.name);
        assert_ok(ts_watcher_add_bytes(watcher, "replay buffer", i, 100));
        assert_ok(ts_watcher_add_bytes(watcher, "replay buffer", i, 100));
        assert_ok(ts_watcher_add_bytes(watcher, "huge", UINT64_MAX, UINT64_MAX));
        assert_ok(ts_watcher_add_bytes(watcher, "huge", i, UINT64_MAX));
        finding = step(watcher, 100, 1000);
    }
    assert_string_equal(finding.name, "replay buffer");
    assert_int_equal(finding.bytes, 24);
    assert_int_equal(finding.steps_left, 38);
    ts_watcher_destroy(watcher);
}

static void bad_options_are_named(void **state)
{
    (void)state;
    assert_int_equal(offsetof(ts_watcher_options, limit_fraction), 24);
    assert_int_equal(offsetof(ts_finding, steps_left), 48);
    ts_watcher *watcher;
    ts_watcher_options options = { .struct_size = sizeof options, .steps = 11 };
    assert_fails(ts_watcher_create(&options, &watcher), TS_ERR_ARGUMENT, "steps is 11");
    assert_null(watcher);
    options.steps = 0;
    options.limit_fraction = 90;
    assert_fails(ts_watcher_create(&options, &watcher), TS_ERR_ARGUMENT, "limit_fraction is 90");
    options.limit_fraction = NAN;
    assert_fails(ts_watcher_create(&options, &watcher), TS_ERR_ARGUMENT, "limit_fraction");
    assert_fails(ts_watcher_create(NULL, NULL), TS_ERR_ARGUMENT, "out is NULL");
    ts_alloc_fail_at(1);
    assert_int_equal(ts_watcher_create(NULL, &watcher), TS_ERR_MEMORY);
    ts_watcher_destroy(watcher);
}

static void bad_calls_are_named(void **state)
{
    (void)state;
    ts_watcher *watcher = open_watcher((ts_watcher_options){ 0 });
    ts_finding finding = TS_FINDING_INIT;
    assert_fails(ts_watcher_step(NULL, &(int32_t){ 0 }), TS_ERR_ARGUMENT, "watcher is NULL");
    assert_fails(ts_watcher_step(watcher, NULL), TS_ERR_ARGUMENT, "out_findings");
    assert_fails(ts_watcher_add_context(watcher, NULL), TS_ERR_ARGUMENT, "context is NULL");
    assert_fails(ts_watcher_finding(watcher, 0, &finding), TS_ERR_ARGUMENT, "has 0 findings");
    assert_fails(ts_watcher_add_bytes(watcher, NULL, 1, 0), TS_ERR_ARGUMENT, "name has 0");
    assert_fails(ts_watcher_add_bytes(watcher, "process", 1, 0), TS_ERR_ARGUMENT, "another");

    char name[TS_MAX_NAME_BYTES + 1] = "";
    memset(name, 'x', TS_MAX_NAME_BYTES);
    assert_fails(ts_watcher_add_bytes(watcher, name, 1, 0), TS_ERR_ARGUMENT, "name has 48");
    for (int i = 0; i <= TS_MAX_WATCH_GAUGES; i++) {
        snprintf(name, sizeof name, "list %d", i);
        assert_int_equal(ts_watcher_add_bytes(watcher, name, 1, 0) == TS_OK,
                         i < TS_MAX_WATCH_GAUGES);
    }
    assert_contains(ts_error_message(), "64 names already");
    ts_watcher_destroy(watcher);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_growing_process_is_reported_and_again_when_it_has_doubled),
        scratch_test(holes_in_the_heap_are_not_growth_and_a_steady_heap_is_not_walked),
        scratch_test(the_limit_is_announced_at_its_fraction_and_as_what_is_left_halves),
        scratch_test(page_cache_does_not_bring_the_limit_nearer),
        scratch_test(growth_in_the_jobs_other_processes_is_foretold_long_before_the_kill),
        scratch_test(the_callers_bytes_add_up_under_their_name),
        cmocka_unit_test(bad_options_are_named),
        scratch_test(bad_calls_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
