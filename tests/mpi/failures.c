/* On two ranks: fails the Nth call of each MPI function, on each rank in turn, from the making of
 * the ranks to their end. With "every" it takes every N; otherwise a share of the frequent calls.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <tilespill/mpi.h>

#include "api/context.h"
#include "core/alloc.h"
#include "core/integer.h"
#include "mpi/support/faults.h"
#include "mpi/support/workloads.h"
#include "support/check.h"

#define HANG_S 60
#define QUICK_STRIDE 23

typedef struct trial {
    const workload *work;
    fault_call call;
    int64_t nth;
    int culprit;
} trial;

static int own;
static MPI_Comm copy_of_world;
static char doing[128];
static int64_t trials_with_strays;

/* Each rank tells the other how its work has ended, apart from the ranks under test. */
static MPI_Request news;
static int other_status;

static bool other_has_failed(void)
{
    int has_come;
    PMPI_Test(&news, &has_come, MPI_STATUS_IGNORE);
    return has_come && other_status != TS_OK;
}

static void trade_news(int status)
{
    PMPI_Send(&status, 1, MPI_INT, 1 - own, 0, MPI_COMM_WORLD);
    PMPI_Wait(&news, MPI_STATUS_IGNORE);
}

static int on_either(int value)
{
    PMPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return value;
}

static void say_where(int number)
{
    (void)!write(STDERR_FILENO, doing, strlen(doing));
    _exit(128 + number);
}

/* These are called only after another call has failed. */
static bool needs_a_cause(fault_call call)
{
    return call == CALL_Cancel || call == CALL_Error_string;
}

static bool is_harmless(fault_call call)
{
    return call == CALL_Finalized || call == CALL_Is_thread_main || call == CALL_Errhandler_free ||
           call == CALL_Comm_free;
}

static void expect_lost(const ts_context_options *options, ts_context *context, const trial *t)
{
    int64_t calls = fault_books()->calls;
    if (context)
        assert_fails(ts_context_agree(context, TS_OK, NULL), TS_ERR_RANK, "lost earlier");
    if (context)
        assert_fails(t->work->run(context, own), TS_ERR_RANK, "lost earlier");
    ts_context *another;
    assert_fails(ts_context_create(options, &another), TS_ERR_RANK, "lost earlier");
    assert_int_equal(fault_books()->calls, calls);
}

/* A duplication that one rank has begun would be matched with the next, so the other joins it. */
static void finish_duplication(MPI_Comm parent, int begun)
{
    MPI_Comm kept;
    fault_ledger *books = fault_books();
    if (on_either(begun) > begun)
        PMPI_Comm_idup(parent, &kept, &books->duplicate);
    PMPI_Wait(&books->duplicate, MPI_STATUS_IGNORE);
}

static void expect_fatal_handler(MPI_Comm communicator, const trial *t)
{
    MPI_Errhandler handler;
    PMPI_Comm_get_errhandler(communicator, &handler);
    assert_true(handler == MPI_ERRORS_ARE_FATAL || t->call == CALL_Comm_set_errhandler);
    PMPI_Errhandler_free(&handler);
    PMPI_Comm_set_errhandler(communicator, MPI_ERRORS_ARE_FATAL);
}

static ts_status do_work(const trial *t, MPI_Comm parent, ts_context_options *options,
                         ts_context **context)
{
    *context = NULL;
    ts_status status = parent == MPI_COMM_WORLD ? ts_mpi_ranks_create_world(&options->ranks)
                                                : ts_mpi_ranks_create(parent, &options->ranks);
    assert_true((status == TS_OK) == (options->ranks != NULL));
    if (status != TS_OK)
        return ts_fail(status, "%s", ts_mpi_error_message());
    TS_TRY(ts_context_create(options, context));
    return t->work->run(*context, own);
}

static void expect_the_cause(const trial *t, bool has_ranks)
{
    if (own != t->culprit)
        assert_contains(ts_error_message(), has_ranks ? "has not answered" : "within 600 s");
    else if (t->call == CALL_Initialized)
        assert_contains(ts_error_message(), "MPI error");
    else if (!needs_a_cause(t->call))
        assert_contains(ts_error_message(), "MPI_ERR_INTERN");
    assert_contains(ts_error_message(), "end the job");
}

/* Returns whether there was an Nth call. All of a trial up to that call shows that fresh ranks work
 * after the trial before. */
static bool run_trial(const trial *t)
{
    snprintf(doing, sizeof doing, "\nFAILED  on rank %d, in %s with %s number %lld of rank %d\n",
             own, t->work->name, fault_name(t->call), (long long)t->nth, t->culprit);
    alarm(HANG_S);
    const fault_ledger before = *fault_books();
    int64_t live = ts_alloc_live();
    PMPI_Irecv(&other_status, 1, MPI_INT, 1 - own, 0, MPI_COMM_WORLD, &news);
    fault_arm(t->call, own == t->culprit ? t->nth : 0);
    if (needs_a_cause(t->call))
        fault_arm(CALL_Isend, own == t->culprit ? 9 : 0);

    MPI_Comm parent = t->work == workloads ? MPI_COMM_WORLD : copy_of_world;
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.devices = t->work->devices;
    options.sharing = t->work->sharing;
    options.threads = 1;
    options.device_budget.bytes = options.host_budget.bytes = 4 * TS_MIB;
    ts_context *context;
    ts_status status = do_work(t, parent, &options, &context);
    trade_news(status);
    /* A rank that has all its letters may be through before the other fails. */
    if (status == TS_OK && other_status != TS_OK)
        status = ts_context_agree(context, TS_OK, NULL);
    assert_int_equal(status, status == TS_OK && other_status == TS_OK ? TS_OK : TS_ERR_RANK);
    if (status != TS_OK)
        expect_the_cause(t, options.ranks != NULL);
    if (status != TS_OK && options.ranks)
        expect_lost(&options, context, t);

    bool is_duplicating = fault_books()->duplicate != MPI_REQUEST_NULL;
    bool has_strays = !context && fault_books()->requests > 0;
    int duplications = fault_books()->duplications - before.duplications;
    finish_duplication(parent, duplications);
    /* Halos travel from the host's shelf. */
    void *shelf = context && fault_books()->requests == 0 ? context->store.host.memory : NULL;
    ts_context_destroy(context);
    assert_true(!shelf || msync(shelf, 1, MS_ASYNC) != 0);
    has_strays |= fault_books()->requests > 0;
    ts_ranks_destroy(options.ranks);
    bool has_happened = on_either(fault_arm(t->call, 0));
    if (!needs_a_cause(t->call))
        assert_int_equal(status != TS_OK, has_happened && !is_harmless(t->call));

    /* Only what MPI may still use is kept: a team's three blocks, and the place of a duplicate. */
    const fault_ledger *after = fault_books();
    assert_int_equal(ts_alloc_live() - live, 3 * has_strays);
    assert_int_equal(after->allocations - before.allocations, 3 * has_strays + is_duplicating);
    assert_int_equal(after->requests, 0);
    assert_int_equal(after->handlers, 0);
    assert_int_equal(after->communicators - before.communicators, status ? duplications : 0);
    expect_fatal_handler(parent, t);
    expect_fatal_handler(MPI_COMM_WORLD, t);
    trials_with_strays += has_strays;
    return has_happened;
}

static bool is_frequent(fault_call call)
{
    return call >= CALL_Finalized && call <= CALL_Get_count;
}

/* The last trial of each kind has no failure, and so runs to the end. */
static void sweep(const workload *work, bool takes_every)
{
    int64_t failed[CALLS] = { 0 };
    int64_t total = 0;
    for (fault_call call = 0; call < CALLS; call++) {
        if (call == CALL_Init_thread || call == CALL_Request_free ||
            (!takes_every && !is_frequent(call) && work > workloads + 1))
            continue;
        int stride = takes_every || !is_frequent(call) ? 1 : QUICK_STRIDE;
        stride *= !takes_every && is_frequent(call) && is_harmless(call) ? 8 : 1;
        for (int culprit = 0; culprit < 2; culprit++)
            for (trial t = { work, call, 1 + culprit * stride / 2, culprit }; run_trial(&t);
                 t.nth += stride)
                failed[call]++;
        assert_true(failed[call] > 0);
        total += failed[call];
    }
    if (own == 0)
        printf("ok      %s, with %lld failures\n", work->name, (long long)total);
}

/* A letter that is too large to leave at once is read from the team's memory when it is taken. */
static void memory_is_kept_just_while_a_letter_may_leave(bool is_taken, int64_t failing_free)
{
    static float terms[16384];
    snprintf(doing, sizeof doing, "\nFAILED  on rank %d, with a stray letter\n", own);
    int64_t live = ts_alloc_live();
    ts_ranks *ranks;
    ts_team *team;
    assert_ok(ts_mpi_ranks_create(copy_of_world, &ranks));
    assert_ok(ts_team_create(ranks, own == 1 ? 0.01 : HANG_S, &team));
    if (own == 1)
        assert_fails(ts_team_sum(team, terms, TS_FLOAT32, TS_COUNT(terms)), TS_ERR_RANK, "rank 0");
    assert_int_equal(ts_team_has_strays(team), own == 1);
    PMPI_Barrier(MPI_COMM_WORLD);
    if (own == 0 && is_taken) {
        assert_ok(ts_team_post(team, false, 1, terms, sizeof terms));
        assert_ok(ts_team_await(team));
    }
    while (is_taken && ts_team_has_strays(team))
        usleep(100);
    PMPI_Barrier(MPI_COMM_WORLD);

    ranks->lost = true;
    fault_arm(CALL_Request_free, failing_free);
    ts_team_destroy(team);
    ts_ranks_destroy(ranks);
    bool is_stray = own == 1 && !is_taken;
    assert_int_equal(fault_arm(CALL_Request_free, 0), is_stray && failing_free);
    assert_int_equal(ts_alloc_live() - live, 3 * is_stray);
    assert_int_equal(fault_books()->requests, 0);
}

static void a_failed_start_is_reported(fault_call call, const char *words)
{
    ts_ranks *ranks;
    fault_arm(call, 1);
    assert_int_equal(ts_mpi_ranks_create_world(&ranks), TS_ERR_RANK);
    assert_contains(ts_mpi_error_message(), words);
    assert_true(fault_arm(call, 0) && !ranks);
}

int main(int argc, char **argv)
{
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    setenv("TILESPILL_CHECK_PLANS", "1", 1);
    a_failed_start_is_reported(CALL_Initialized, "MPI_Initialized() has failed");
    a_failed_start_is_reported(CALL_Init_thread, "cannot be initialised");

    int level, count;
    PMPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    PMPI_Comm_rank(MPI_COMM_WORLD, &own);
    PMPI_Comm_size(MPI_COMM_WORLD, &count);
    assert_int_equal(count, 2);
    PMPI_Comm_dup(MPI_COMM_WORLD, &copy_of_world);
    signal(SIGABRT, say_where);
    signal(SIGALRM, say_where);

    alarm(HANG_S);
    memory_is_kept_just_while_a_letter_may_leave(true, 0);
    memory_is_kept_just_while_a_letter_may_leave(false, 0);
    memory_is_kept_just_while_a_letter_may_leave(false, 1);
    fault_hurry_if(other_has_failed);
    for (int i = 0; i < WORKLOADS; i++)
        sweep(&workloads[i], argc > 1 && !strcmp(argv[1], "every"));
    printf("        rank %d kept its team for a stray letter %lld times\n", own,
           (long long)trials_with_strays);
    PMPI_Finalize();
    return EXIT_SUCCESS;
}
