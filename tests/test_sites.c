/* Threads and pages really go to their sites. hwloc is told that two of this machine's CPUs are a
 * NUMA node each. */
#include <dirent.h>
#include <omp.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "api/context.h"
#include "support/check.h"

/* From <linux/mempolicy.h>. */
#define POLICY_DEFAULT 0
#define POLICY_BIND 2
#define POLICY_OF_ADDRESS 2

static cpu_set_t both, single[2];

static int take_two_cpus(void **state)
{
    (void)state;
    cpu_set_t allowed;
    int numbers[2] = { 0 };
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2 ||
        omp_get_proc_bind() != omp_proc_bind_false)
        return 0;
    for (int cpu = 0, found = 0; found < 2; cpu++)
        if (CPU_ISSET(cpu, &allowed)) {
            CPU_SET(cpu, &both);
            CPU_SET(cpu, &single[found]);
            numbers[found++] = cpu;
        }
    char machine[64];
    snprintf(machine, sizeof machine, "numa:2 core:1 pu:1(indexes=%d,%d)", numbers[0], numbers[1]);
    setenv("HWLOC_SYNTHETIC", machine, 1);
    setenv("HWLOC_THISSYSTEM", "1", 1);
    return sched_setaffinity(0, sizeof both, &both);
}

static void need_two_cpus(void)
{
    if (CPU_COUNT(&both) < 2)
        skip();
}

static bool is_on(pid_t thread, const cpu_set_t *cpus)
{
    cpu_set_t own;
    return sched_getaffinity(thread, sizeof own, &own) == 0 && CPU_EQUAL(&own, cpus);
}

static int team_on(int threads, const cpu_set_t *cpus)
{
    int count = 0;
#pragma omp parallel num_threads(threads) reduction(+ : count)
    count += is_on(0, cpus);
    return count;
}

static int threads_on(const cpu_set_t *cpus)
{
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        test_stop("cannot list the threads");
    int count = 0;
    for (const struct dirent *task; (task = readdir(tasks));)
        count += task->d_name[0] != '.' && is_on((pid_t)strtol(task->d_name, NULL, 10), cpus);
    closedir(tasks);
    return count;
}

static ts_status convolve(ts_context *context)
{
    static float x[8 * 64 * 64], w[8 * 8 * 3 * 3], y[8 * 62 * 62];
    ts_tensor input = TS_TENSOR_INIT, weight = TS_TENSOR_INIT, output = TS_TENSOR_INIT;
    assert_ok(ts_tensor_describe(x, TS_FLOAT32, 4, (int64_t[]){ 1, 8, 64, 64 }, TS_CHANNELS_FIRST,
                                 &input));
    assert_ok(ts_tensor_describe(w, TS_FLOAT32, 4, (int64_t[]){ 8, 8, 3, 3 }, TS_CHANNELS_FIRST,
                                 &weight));
    assert_ok(ts_tensor_describe(y, TS_FLOAT32, 4, (int64_t[]){ 1, 8, 62, 62 }, TS_CHANNELS_FIRST,
                                 &output));
    return ts_conv_forward(context, NULL, &input, &weight, NULL, &output);
}

typedef struct lookout {
    const cpu_set_t *cpus;
    int sightings;
    bool cancels;
} lookout;

static int look(void *user, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    lookout *l = user;
    l->sightings += is_on(0, l->cpus);
    return l->cancels;
}

static ts_context *open_context(const char *devices, lookout *l)
{
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.devices = devices;
    options.threads = 2;
    options.device_budget.bytes = 64 << 10;
    options.progress = l ? look : NULL;
    options.user = l;
    ts_context *context;
    assert_ok(ts_context_create(&options, &context));
    return context;
}

static void a_team_follows_its_leader_there_and_back(void **state)
{
    (void)state;
    need_two_cpus();
    ts_site_enter(&(ts_site){ .cpus = single[0], .binds_threads = true }, 4);
    assert_int_equal(team_on(4, &single[0]), 4);
    ts_site_enter(&(ts_site){ .cpus = single[1], .binds_threads = true }, 4);
    /* OpenMP may end the threads that a smaller team leaves over, and then start new ones. */
    assert_int_equal(team_on(2, &single[1]), 2);
    assert_int_equal(team_on(4, &single[1]), 4);

    ts_site_leave();

    assert_int_equal(team_on(4, &both), 4);
}

/* OpenMP then sizes a team by the CPUs that its leader has, which a binding narrows. */
static void a_team_comes_back_whole_under_omp_dynamic(void **state)
{
    (void)state;
    need_two_cpus();
    omp_set_dynamic(1);
    ts_site_enter(&(ts_site){ .cpus = single[0], .binds_threads = true }, 4);
    assert_true(omp_get_dynamic());
    omp_set_dynamic(0);
    assert_int_equal(team_on(4, &single[0]), 4);
    omp_set_dynamic(1);

    ts_site_leave();

    omp_set_dynamic(0);
    assert_int_equal(team_on(4, &both), 4);
}

static void a_refused_binding_changes_nothing(void **state)
{
    (void)state;
    need_two_cpus();
    lookout l = { .cpus = &both };
    ts_context *context = open_context("cpu-staged", &l);
    context->devices.at[0]->site =
        (ts_site){ .node = 999, .binds_threads = true, .binds_memory = true };
    assert_ok(convolve(context));
    assert_true(l.sightings > 0 && is_on(0, &both));
    ts_context_destroy(context);
}

static void the_caller_is_bound_only_during_a_call_however_it_ends(void **state)
{
    (void)state;
    need_two_cpus();
    for (int cancels = 0; cancels < 2; cancels++) {
        lookout l = { .cpus = &single[1], .cancels = cancels };
        ts_context *context = open_context("cpu", &l);
        assert_false(context->devices.at[0]->site.binds_threads);
        context->devices.at[0]->site = (ts_site){ .cpus = single[1], .binds_threads = true };

        assert_int_equal(convolve(context), cancels ? TS_ERR_CANCELLED : TS_OK);

        assert_true(l.sightings > 0);
        assert_int_equal(team_on(2, &both), 2);
        ts_context_destroy(context);
    }
}

static void two_devices_work_on_a_core_each(void **state)
{
    (void)state;
    need_two_cpus();
    lookout l = { .cpus = &single[0] };
    ts_context *context = open_context("cpu:2", &l);

    assert_ok(convolve(context));

    assert_true(l.sightings > 0 || threads_on(&single[0]) > 0);
    assert_true(threads_on(&single[1]) > 0);
    assert_true(is_on(0, &both));
    ts_context_destroy(context);
}

/* The nodes that these pages are to come from, as a mask; 0 for any. */
static unsigned long nodes_of(void *pages)
{
    int policy = POLICY_DEFAULT;
    unsigned long nodes[16] = { 0 };
    if (syscall(SYS_get_mempolicy, &policy, nodes, 8 * sizeof nodes, pages, POLICY_OF_ADDRESS) != 0)
        return ~0UL;
    return policy == POLICY_DEFAULT ? 0 : nodes[0];
}

static void pinned_pages_come_from_their_devices_node(void **state)
{
    (void)state;
    need_two_cpus();
    if (nodes_of(&both) != 0) /* a container may forbid memory policies */
        skip();
    ts_context *context = open_context("cpu-staged:2", NULL);
    assert_ok(convolve(context));
    assert_non_null(context->pinned[0].memory);
    assert_int_equal(nodes_of(context->pinned[0].memory), 1);

    for (int alone = 0; alone < 2; alone++) {
        ts_store store = { 0 };
        ts_store_order order = { .bytes[TS_SHELF_HOST] = 4096,
                                 .device_count = alone ? 1 : 2,
                                 .models = { &context->arenas[0], &context->arenas[1] } };
        assert_ok(ts_store_reserve(&store, &order));
        assert_ok(ts_arena_resize(&store.host, 1 << 20));
        assert_int_equal(nodes_of(store.host.memory + (1 << 19)), alone);
        ts_store_release(&store);
    }
    ts_context_destroy(context);
}

/* As from numactl or srun --mem-bind. A policy of the pages' own would take its place. */
static void the_callers_memory_policy_is_left_in_force(void **state)
{
    (void)state;
    need_two_cpus();
    unsigned long first_node = 1;
    if (nodes_of(&both) != 0 || syscall(SYS_set_mempolicy, POLICY_BIND, &first_node, 64) != 0)
        skip();
    ts_context *context = open_context("cpu-staged:2", NULL);
    ts_status status = convolve(context);
    syscall(SYS_set_mempolicy, POLICY_DEFAULT, NULL, 0);

    assert_ok(status);
    assert_non_null(context->pinned[0].memory);
    assert_int_equal(nodes_of(context->pinned[0].memory), 0);
    ts_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_team_follows_its_leader_there_and_back),
        cmocka_unit_test(a_team_comes_back_whole_under_omp_dynamic),
        cmocka_unit_test(a_refused_binding_changes_nothing),
        cmocka_unit_test(the_caller_is_bound_only_during_a_call_however_it_ends),
        cmocka_unit_test(two_devices_work_on_a_core_each),
        cmocka_unit_test(pinned_pages_come_from_their_devices_node),
        cmocka_unit_test(the_callers_memory_policy_is_left_in_force),
    };
    return cmocka_run_group_tests(tests, take_two_cpus, NULL);
}
