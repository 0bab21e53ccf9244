/* What a long job does to the library: less free memory, many threads, forks and many contexts. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/context.h"
#include "core/alloc.h"
#include "core/integer.h"
#include "support/check.h"
#include "support/devices.h"
#include "support/random.h"
#include "support/scratch.h"
#include "support/sparse_random.h"
#include "support/trial.h"
#include "support/usage.h"

#define HANG_SECONDS 60

/* A device that another process starts to fill once so many tiles are done. */
typedef struct squeeze {
    int64_t tiles_left;
    int64_t room, lent;
} squeeze;

static int count_tile(void *user, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    squeeze *s = user;
    if (--s->tiles_left == 0 && test_standins())
        test_standins()->set_free_memory(-1, s->room);
    return 0;
}

static void *lend(void *user, int32_t device, uint64_t bytes)
{
    (void)device;
    squeeze *s = user;
    void *memory = NULL;
    if (s->tiles_left > 0 || s->lent + (int64_t)bytes <= s->room)
        assert_ok(test_device()->ops->allocate(test_device(), (int64_t)bytes, &memory));
    s->lent += memory ? (int64_t)bytes : 0;
    return memory;
}

static void take_back(void *user, int32_t device, void *memory, uint64_t bytes)
{
    (void)device;
    ((squeeze *)user)->lent -= (int64_t)bytes;
    test_device()->ops->release(test_device(), memory, (int64_t)bytes);
}

/* Returns whether the step had that many tiles. */
static bool squeeze_after(trial *t, int64_t tiles)
{
    squeeze s = { tiles, (int64_t)t->device_bytes, 0 };
    ts_context_options options = { .device_budget.bytes = 8 * t->device_bytes,
                                   .progress = count_tile,
                                   .allocate = test_standins() ? NULL : lend,
                                   .release = test_standins() ? NULL : take_back,
                                   .user = &s };
    ts_context *context = test_context_with(options, 1);
    trial_check(t, context);
    bool was_squeezed = s.tiles_left <= 0;

    assert_ok(ts_context_trim(context, TS_TRIM_DEVICE));
    if (test_standins() && was_squeezed)
        test_standins()->set_free_memory(-1, s.room);
    trial_check(t, context);
    assert_true(!was_squeezed || ts_context_device_bytes(context, 0) <= s.room);
    ts_context_destroy(context);
    assert_int_equal(s.lent, 0);
    if (test_standins())
        test_standins()->restore();
    return was_squeezed;
}

static void free_device_memory_may_shrink_at_any_tile(void **state)
{
    (void)state;
    test_device();
    for (trial_kind kind = 0; kind < TRIAL_KINDS; kind++) {
        trial *t = trial_create(kind, false);
        int64_t tiles = 1;
        while (squeeze_after(t, tiles))
            tiles += test_standins() ? 1 + 2 * tiles : 1;
        assert_true(tiles > 2);
        trial_destroy(t);
    }
}

enum {
    THREADS = 6,
    STEPS = 4,
};

/* Threads must not assert, so each only notes what it meets. */
typedef struct caller {
    trial *t;
    ts_context *shared; /* NULL: each step has a new one */
    const char *devices;
    int right_steps, wrong_steps;
} caller;

static ts_status step_in_a_new_context(caller *c)
{
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.devices = c->devices;
    options.device_budget.bytes = c->t->device_bytes;
    ts_context *context;
    ts_status status = ts_context_create(&options, &context);
    if (status == TS_OK)
        status = trial_run(c->t, context);
    ts_context_destroy(context);
    return status;
}

static void *take_steps(void *argument)
{
    caller *c = argument;
    while (c->right_steps < (test_standins() ? 1 : STEPS) && !c->wrong_steps) {
        ts_status status = c->shared ? trial_run(c->t, c->shared) : step_in_a_new_context(c);
        bool was_busy = c->shared && status == TS_ERR_ARGUMENT &&
                        strstr(ts_error_message(), "in the middle of another call");
        c->right_steps += status == TS_OK;
        c->wrong_steps += status != TS_OK && !was_busy;
        if (was_busy)
            usleep(200);
    }
    return NULL;
}

static void call_from_threads(ts_context *shared)
{
    caller callers[THREADS];
    pthread_t threads[THREADS];
    const char *devices = test_device_list((int)ts_min(test_most_devices(), 2));
    for (int i = 0; i < THREADS; i++)
        callers[i] = (caller){ trial_create(shared ? TRIAL_CONVOLUTION : i % TRIAL_KINDS, false),
                               shared, .devices = devices };
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, take_steps, &callers[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(callers[i].wrong_steps, 0);
        trial_expect_results(callers[i].t);
        trial_destroy(callers[i].t);
    }
}

static void threads_with_contexts_of_their_own_do_not_meet(void **state)
{
    (void)state;
    call_from_threads(NULL);
}

static void threads_that_share_a_context_are_served_or_told_that_it_is_busy(void **state)
{
    (void)state;
    ts_context *context = test_context(1, 24 * TS_KIB);
    call_from_threads(context);
    ts_context_destroy(context);
}

/* The child aborts at a failed assertion, or it would go on to the other tests. */
static void in_a_forked_child(void (*work)(void *), void *argument)
{
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        alarm(HANG_SECONDS);
        work(argument);
        _exit(0);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static ts_context *cpu_context(void)
{
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.devices = "cpu";
    options.threads = 2;
    ts_context *context;
    assert_ok(ts_context_create(&options, &context));
    return context;
}

static void check_in_a_new_context(void *t)
{
    ts_context *context = cpu_context();
    trial_check(t, context);
    ts_context_destroy(context);
}

static void a_forked_child_can_make_a_context_of_its_own(void **state)
{
    (void)state;
    if (!test_in_place())
        skip();
    for (trial_kind kind = 0; kind < TRIAL_KINDS; kind++) {
        trial *t = trial_create(kind, true);
        check_in_a_new_context(t);
        in_a_forked_child(check_in_a_new_context, t);
        check_in_a_new_context(t);
        trial_destroy(t);
    }
}

typedef struct heirloom {
    sparse_step step;
    ts_voxels *voxels;
    ts_pairs *pairs;
} heirloom;

static void use_and_destroy_inherited_pairs(void *argument)
{
    heirloom *h = argument;
    ts_context *context = cpu_context();
    ts_pairs *more;
    ts_tensor *coordinates = &h->step.coordinates.tensor;
    assert_fails(ts_voxels_coordinates(context, h->voxels, coordinates), TS_ERR_ARGUMENT, "forked");
    assert_fails(ts_pairs_create(context, NULL, h->voxels, &more), TS_ERR_ARGUMENT, "forked");
    assert_fails(ts_pairs_export(context, h->pairs, NULL, NULL), TS_ERR_ARGUMENT, "forked");
    assert_fails(model_run(&h->step.m, context, NULL), TS_ERR_ARGUMENT, "forked");
    int64_t live = ts_alloc_live();
    assert_ok(ts_graph_bind_pairs(h->step.m.graph, h->step.link, NULL));
    ts_pairs_destroy(h->pairs);
    ts_voxels_destroy(h->voxels);
    assert_int_equal(ts_alloc_live(), live);
    assert_ok(sparse_step_run(&h->step, context));
    model_expect(&h->step.m, 0);
}

/* They are large enough for pages of their own, which a child does not get. */
static void a_forked_child_is_refused_its_parents_voxels_and_pairs(void **state)
{
    (void)state;
    if (!test_in_place())
        skip();
    test_seed(1);
    heirloom h = { .step = sparse_step_create(sparse_surface(9000), 1, sparse_submanifold(3)) };
    model_evaluate(&h.step.m);
    ts_context *context = cpu_context();
    assert_ok(ts_voxels_create(context, &h.step.options, &h.step.coordinates.tensor, &h.voxels));
    assert_ok(ts_pairs_create(context, &h.step.pairs.options, h.voxels, &h.pairs));
    assert_ok(ts_graph_bind_pairs(h.step.m.graph, h.step.link, h.pairs));

    in_a_forked_child(use_and_destroy_inherited_pairs, &h);

    assert_ok(model_run(&h.step.m, context, NULL));
    model_expect(&h.step.m, 0);
    ts_pairs_destroy(h.pairs);
    ts_voxels_destroy(h.voxels);
    sparse_step_destroy(&h.step);
    ts_context_destroy(context);
}

typedef struct holdings {
    int64_t allocations, files, threads, bytes;
} holdings;

/* A thread that has ended may stay in the list for a moment. */
static holdings use_contexts(trial *const *trials, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        trial *t = trials[i % TRIAL_KINDS];
        int devices = 1 + (int)((i + i / TRIAL_KINDS) % test_most_devices());
        ts_context *context = test_context(devices, t->device_bytes);
        trial_check(t, context);
        ts_context_destroy(context);
    }
    usleep(100000);
    return (holdings){ ts_alloc_live(), scratch_count("/proc/self/fd"),
                       scratch_count("/proc/self/task"), test_anonymous_bytes() };
}

static void a_thousand_contexts_leave_nothing_behind(void **state)
{
    (void)state;
    trial *trials[TRIAL_KINDS];
    for (trial_kind kind = 0; kind < TRIAL_KINDS; kind++)
        trials[kind] = trial_create(kind, false);
    holdings before = use_contexts(trials, test_on_cuda() ? 3 : 60);

    holdings after = use_contexts(trials, ts_min(test_cases(test_on_cuda() ? 6 : 1000), 1000));

    assert_int_equal(after.allocations, before.allocations);
    assert_int_equal(after.files, before.files);
    assert_in_range(after.threads, 1, before.threads);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    assert_true(test_on_cuda() || after.bytes <= before.bytes + 4 * TS_MIB);
#endif
    for (trial_kind kind = 0; kind < TRIAL_KINDS; kind++)
        trial_destroy(trials[kind]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(free_device_memory_may_shrink_at_any_tile),
        cmocka_unit_test(threads_with_contexts_of_their_own_do_not_meet),
        cmocka_unit_test(threads_that_share_a_context_are_served_or_told_that_it_is_busy),
        cmocka_unit_test(a_forked_child_can_make_a_context_of_its_own),
        cmocka_unit_test(a_forked_child_is_refused_its_parents_voxels_and_pairs),
        cmocka_unit_test(a_thousand_contexts_leave_nothing_behind),
    };
    return cmocka_run_group_tests(tests, NULL, test_close_device);
}
