/* Host memory under control groups and SLURM, with /proc and /sys made up in a folder. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

#include <cmocka.h>

#include "core/integer.h"
#include "host/limits.h"
#include "host/sysfile.h"
#include "host/usage.h"
#include "support/scratch.h"

#define V1 "sys/fs/cgroup/memory"
#define V2 "sys/fs/cgroup"

#define assert_memory_mib(free_mib, total_mib)                \
    do {                                                      \
        int64_t free_bytes;                                   \
        int64_t total_bytes;                                  \
        ts_host_memory_under(".", &free_bytes, &total_bytes); \
        assert_int_equal(free_bytes, TS_MIB *(free_mib));     \
        assert_int_equal(total_bytes, TS_MIB *(total_mib));   \
    } while (0)

static void put(const char *path, const char *text)
{
    scratch_write(path, text, strlen(text));
}

static void put_mib(const char *path, int mib)
{
    char text[32];
    snprintf(text, sizeof text, "%lld\n", (long long)mib << 20);
    put(path, text);
}

/* 8000 MiB, of which 6000 are available, outside any SLURM job. */
static int enter_machine(void **state)
{
    static const char *const names[] = { "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU",
                                         "SLURM_MEM_PER_GPU",  "SLURM_CPUS_ON_NODE",
                                         "SLURM_GPUS_ON_NODE", "SLURM_CPUS_PER_TASK" };
    for (int i = 0; i < TS_COUNT(names); i++)
        unsetenv(names[i]);
    if (scratch_enter(state))
        return -1;
    put("proc/meminfo", "MemTotal:        8192000 kB\nMemFree:          102400 kB\n"
                        "MemAvailable:    6144000 kB\n");
    return 0;
}

static void with_no_limit_it_is_what_the_machine_has_available(void **state)
{
    (void)state;
    assert_memory_mib(6000, 8000);
    put("proc/self/cgroup", "0::/user.slice\n");
    put(V2 "/user.slice/memory.max", "max\n");
    put(V2 "/user.slice/memory.high", "max\n");
    put_mib(V2 "/user.slice/memory.current", 1000);
    assert_memory_mib(6000, 8000);
}

static void a_kernel_without_memavailable_gives_memfree(void **state)
{
    (void)state;
    put("proc/meminfo", "MemTotal: 8192000 kB\nMemFree: 102400 kB\n");
    assert_memory_mib(100, 8000);
}

static void without_proc_the_kernel_is_asked(void **state)
{
    (void)state;
    struct sysinfo info;
    assert_int_equal(sysinfo(&info), 0);
    int64_t free_bytes;
    int64_t total_bytes;
    ts_host_memory_under("nowhere", &free_bytes, &total_bytes);
    assert_int_equal(total_bytes, info.totalram * info.mem_unit);
    assert_in_range(free_bytes, 1, total_bytes);
}

static void this_machine_has_some_memory(void **state)
{
    (void)state;
    int64_t free_bytes;
    int64_t total_bytes;
    ts_host_memory(&free_bytes, &total_bytes);
    assert_in_range(free_bytes, TS_MIB, total_bytes);
}

static void v2_counts_page_cache_as_free_but_not_shared_memory(void **state)
{
    (void)state;
    put("proc/self/cgroup", "0::/job\n");
    put_mib(V2 "/job/memory.max", 1000);
    put_mib(V2 "/job/memory.current", 900);
    /* 100 MiB anonymous, and 800 of files: 200 shared, 500 inactive and 100 active. */
    put(V2 "/job/memory.stat", "anon 104857600\nfile 838860800\nshmem 209715200\n"
                               "inactive_file 524288000\nactive_file 104857600\n");
    assert_memory_mib(700, 1000);
}

static void v2_stops_where_throttling_starts(void **state)
{
    (void)state;
    put("proc/self/cgroup", "0::/job\n");
    put_mib(V2 "/job/memory.max", 1000);
    put_mib(V2 "/job/memory.high", 800);
    put_mib(V2 "/job/memory.current", 100);
    assert_memory_mib(700, 800);
    put_mib(V2 "/job/memory.current", 850);
    assert_memory_mib(0, 800);
}

static void v2_takes_the_least_room_of_any_ancestor(void **state)
{
    (void)state;
    put("proc/self/cgroup", "0::/pod/step/task\n");
    put_mib(V2 "/pod/step/task/memory.max", 1000);
    put_mib(V2 "/pod/step/task/memory.current", 100);
    put(V2 "/pod/step/memory.max", "max\n");
    put_mib(V2 "/pod/memory.max", 4000);
    put_mib(V2 "/pod/memory.current", 3700);
    assert_memory_mib(300, 1000);
}

static void a_roomy_group_does_not_raise_what_the_machine_has(void **state)
{
    (void)state;
    put("proc/self/cgroup", "0::/\n");
    put_mib(V2 "/memory.max", 7000);
    assert_memory_mib(6000, 7000);
}

static void a_container_finds_its_group_without_the_hosts_path(void **state)
{
    (void)state;
    put_mib(V2 "/memory.max", 2000);
    put_mib(V2 "/worker/memory.max", 500);
    put("proc/self/cgroup", "0::/docker/3f2a\n");
    assert_memory_mib(2000, 2000);
    put("proc/self/cgroup", "0::/docker/3f2a/worker\n");
    assert_memory_mib(500, 500);
    put("proc/self/cgroup", "0::/../worker\n");
    assert_memory_mib(2000, 2000);
}

static void only_a_whole_step_of_two_dots_leaves_the_mount(void **state)
{
    (void)state;
    put_mib(V2 "/..job/memory.max", 500);
    put_mib("sys/fs/memory.max", 100);
    put("proc/self/cgroup", "0::/..job\n");
    assert_memory_mib(500, 500);
    put("proc/self/cgroup", "0::/./..\n");
    assert_memory_mib(6000, 8000);
}

static void v1_sees_the_limit_of_a_hidden_ancestor(void **state)
{
    (void)state;
    put("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:hugetlb,memory:/docker/3f2a\n0::/\n");
    put(V1 "/memory.limit_in_bytes", "9223372036854771712\n");
    put_mib(V1 "/memory.usage_in_bytes", 900);
    put(V1 "/memory.stat", "inactive_file 1\nhierarchical_memory_limit 1048576000\n"
                           "total_inactive_file 524288000\ntotal_active_file 104857600\n");
    assert_memory_mib(700, 1000);
}

static void v1_counts_what_siblings_use_of_a_shared_limit(void **state)
{
    (void)state;
    put("proc/self/cgroup", "4:memory:/job/task\n");
    put(V1 "/job/task/memory.stat", "hierarchical_memory_limit 1048576000\n");
    put_mib(V1 "/job/task/memory.usage_in_bytes", 100);
    put(V1 "/job/memory.stat", "hierarchical_memory_limit 1048576000\n");
    put_mib(V1 "/job/memory.usage_in_bytes", 600);
    assert_memory_mib(400, 1000);
}

static void v1_takes_nearly_two_to_the_63_as_no_limit(void **state)
{
    (void)state;
    put("proc/self/cgroup", "4:memory:/\n");
    put(V1 "/memory.stat", "hierarchical_memory_limit 9223372036854771712\n");
    put_mib(V1 "/memory.usage_in_bytes", 7000);
    assert_memory_mib(6000, 8000);
    put(V1 "/memory.stat", "hierarchical_memory_limit 18446744073709551615\n");
    assert_memory_mib(6000, 8000);
}

static void v1_without_statistics_still_has_its_limit(void **state)
{
    (void)state;
    put("proc/self/cgroup", "4:memory:/job/task\n");
    put_mib(V1 "/job/task/memory.usage_in_bytes", 100);
    put_mib(V1 "/job/memory.limit_in_bytes", 1000);
    put_mib(V1 "/job/memory.usage_in_bytes", 100);
    assert_memory_mib(900, 1000);
}

static void v2_beside_v1_is_found_at_its_own_mount(void **state)
{
    (void)state;
    put("proc/self/cgroup", "1:cpu:/\n0::/job\n");
    put_mib(V2 "/unified/job/memory.max", 1000);
    assert_memory_mib(1000, 1000);
}

static void malformed_files_set_no_limit(void **state)
{
    (void)state;
    put("proc/self/cgroup", "nonsense\n:\n\n0::/job");
    put(V2 "/job/memory.max", "-5\n");
    put(V2 "/job/memory.high", "");
    assert_memory_mib(6000, 8000);
}

static void slurm_gives_memory_per_node_cpu_or_gpu(void **state)
{
    (void)state;
    put("proc/self/status", "Name:\tpython\nVmRSS:\t  921600 kB\nRssAnon:\t  102400 kB\n");
    setenv("SLURM_MEM_PER_NODE", "4000", 1);
    assert_memory_mib(3900, 4000);
    setenv("SLURM_MEM_PER_CPU", "500", 1);
    setenv("SLURM_CPUS_ON_NODE", "6", 1);
    assert_memory_mib(2900, 3000);
    setenv("SLURM_MEM_PER_GPU", "1G", 1);
    setenv("SLURM_GPUS_ON_NODE", "2", 1);
    assert_memory_mib(1948, 2048);
    setenv("SLURM_MEM_PER_NODE", "2000MB", 1);
    assert_memory_mib(1900, 2000);
}

/* Each count puts the end of the reader's buffer somewhere else. */
static void a_user_in_many_groups_still_has_a_usage(void **state)
{
    (void)state;
    setenv("SLURM_MEM_PER_NODE", "4000", 1);
    for (int groups = 700; groups < 800; groups++) {
        char status[16384] = "Name:\tpython\nGroups:\t";
        char *end = status + strlen(status);
        for (int i = 0; i < groups; i++)
            end = stpcpy(end, "1234567890 ");
        stpcpy(end, "\nRssAnon:\t  102400 kB\nVmSwap:\t    1024 kB\n");
        put("proc/self/status", status);
        assert_memory_mib(3900, 4000);
        assert_int_equal(ts_host_private_bytes("."), 101 * TS_MIB);
    }
}

static void a_number_is_read_whole_or_not_at_all(void **state)
{
    (void)state;
    char text[sizeof(ts_sysfile) + 16];
    memset(text, '\n', sizeof text);
    stpcpy(text + sizeof(ts_sysfile) - 8, "key 123456789\n");
    put("long", text);
    ts_sysfile file;
    ts_sysfile_read(".", "long", &file);
    assert_int_equal(ts_sysfile_field(&file, "key", -1), -1);

    assert_int_equal(ts_sysfile_number("9223372036854775806", 0, NULL), INT64_MAX - 1);
    assert_int_equal(ts_sysfile_number("9223372036854775808", 0, NULL), INT64_MAX);
}

static void a_usage_past_all_memory_does_not_wrap(void **state)
{
    (void)state;
    put("proc/self/status", "RssAnon: 9223372036854775807 kB\nVmSwap: 9223372036854775807 kB\n");
    assert_in_range(ts_host_private_bytes("."), 1024 * TS_GIB, INT64_MAX / 2);
}

static void slurm_values_that_give_no_size_set_no_limit(void **state)
{
    (void)state;
    static const char *const values[] = { "0",   "",     "lots",    "-1",
                                          "12Q", "12 K", "12Kilos", "99999999999999999999T" };
    for (int i = 0; i < TS_COUNT(values); i++) {
        setenv("SLURM_MEM_PER_NODE", values[i], 1);
        assert_memory_mib(6000, 8000);
    }
    setenv("SLURM_MEM_PER_GPU", "100", 1); /* of an unknown number of GPUs */
    assert_memory_mib(6000, 8000);
}

/* Takes a reading at 1 s, gives the group 1000 MiB more to hold, and asks again. */
static int64_t free_mib_after(double seconds, int64_t taken_mib, const char *slurm_mib)
{
    ts_host_reading reading = { 0 };
    unsetenv("SLURM_MEM_PER_NODE");
    put_mib(V2 "/job/memory.current", 1000);
    ts_host_reading_refresh(".", 1, TS_GIB, &reading);
    put_mib(V2 "/job/memory.current", 2000);
    if (slurm_mib)
        setenv("SLURM_MEM_PER_NODE", slurm_mib, 1);
    ts_host_reading_refresh(".", 1 + seconds, TS_GIB - taken_mib * TS_MIB, &reading);
    return reading.free_bytes / TS_MIB;
}

static void a_reading_serves_again_only_while_it_is_young_and_nothing_has_moved(void **state)
{
    (void)state;
    put("proc/self/cgroup", "0::/job\n");
    put_mib(V2 "/job/memory.max", 4000);
    assert_int_equal(free_mib_after(0.004, 4, NULL), 3000);
    assert_int_equal(free_mib_after(0.006, 0, NULL), 2000);
    assert_int_equal(free_mib_after(0, 5, NULL), 2000);
    assert_int_equal(free_mib_after(0, -5, NULL), 2000);
    assert_int_equal(free_mib_after(0, 0, "500"), 500);
}

#define machine_test(test) cmocka_unit_test_setup_teardown(test, enter_machine, scratch_leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        machine_test(with_no_limit_it_is_what_the_machine_has_available),
        machine_test(a_kernel_without_memavailable_gives_memfree),
        machine_test(without_proc_the_kernel_is_asked),
        machine_test(this_machine_has_some_memory),
        machine_test(v2_counts_page_cache_as_free_but_not_shared_memory),
        machine_test(v2_stops_where_throttling_starts),
        machine_test(v2_takes_the_least_room_of_any_ancestor),
        machine_test(a_roomy_group_does_not_raise_what_the_machine_has),
        machine_test(a_container_finds_its_group_without_the_hosts_path),
        machine_test(only_a_whole_step_of_two_dots_leaves_the_mount),
        machine_test(v1_sees_the_limit_of_a_hidden_ancestor),
        machine_test(v1_counts_what_siblings_use_of_a_shared_limit),
        machine_test(v1_takes_nearly_two_to_the_63_as_no_limit),
        machine_test(v1_without_statistics_still_has_its_limit),
        machine_test(v2_beside_v1_is_found_at_its_own_mount),
        machine_test(malformed_files_set_no_limit),
        machine_test(slurm_gives_memory_per_node_cpu_or_gpu),
        machine_test(a_user_in_many_groups_still_has_a_usage),
        machine_test(a_number_is_read_whole_or_not_at_all),
        machine_test(a_usage_past_all_memory_does_not_wrap),
        machine_test(slurm_values_that_give_no_size_set_no_limit),
        machine_test(a_reading_serves_again_only_while_it_is_young_and_nothing_has_moved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
