/* libtilespill-mpi, under mpirun. MPI starts once in a process, so an argument picks the cases that
 * need another start: "single", "world" or "lost". "huge" sends over 2 GiB, and "full" uses
 * up MPI's communicators. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "comm/team.h"
#include "core/clock.h"
#include "core/integer.h"
#include "mpi/transport.h"
#include "support/team_cases.h"

/* The wrong sizes of the team's cases are multiples of it. */
#define SMALL_CHUNK_BYTES 1000

static int own, count;

static void barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

static void report(const char *name, const char *fault)
{
    if (fault) {
        fprintf(stderr, "FAILED  %s, on rank %d: %s\n%s\n", name, own, fault,
                ts_mpi_error_message());
        exit(EXIT_FAILURE);
    }
    if (own == 0)
        printf("ok      %s\n", name);
}

#define check(function) report(#function, (function)())

static bool is_refused(MPI_Comm communicator, const char *words)
{
    ts_ranks *ranks = &(ts_ranks){ 0 };
    return ts_mpi_ranks_create(communicator, &ranks) == TS_ERR_ARGUMENT && !ranks &&
           strstr(ts_mpi_error_message(), words);
}

static const char *mpi_must_have_started(void)
{
    expect(is_refused(MPI_COMM_WORLD, "not initialised"));
    return NULL;
}

static const char *mpi_must_not_have_ended(void)
{
    expect(is_refused(MPI_COMM_WORLD, "finalised"));
    ts_ranks *ranks;
    expect(ts_mpi_ranks_create_world(&ranks) == TS_ERR_ARGUMENT);
    return NULL;
}

static const char *mpi_must_allow_threads(void)
{
    expect(is_refused(MPI_COMM_WORLD, "MPI_THREAD_SINGLE"));
    return NULL;
}

static const char *bad_arguments_are_refused(void)
{
    expect(is_refused(MPI_COMM_NULL, "MPI_COMM_NULL"));
    expect(ts_mpi_ranks_create(MPI_COMM_WORLD, NULL) == TS_ERR_ARGUMENT);
    expect(ts_mpi_ranks_create_world(NULL) == TS_ERR_ARGUMENT);
    ts_ranks *unmade;
    expect(ts_mpi_ranks_create_fortran(12345, &unmade) == TS_ERR_ARGUMENT);
    expect(strstr(ts_mpi_error_message(), "communicator is 12345"));
    if (count > 1 && own < 2) {
        MPI_Comm bridge;
        MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, 1 - own, 0, &bridge);
        expect(is_refused(bridge, "intercommunicator"));
        MPI_Comm_free(&bridge);
    }
    return NULL;
}

static void *call_from_a_thread(void *made)
{
    ts_ranks *ranks = made;
    const char *why = ranks->post(ranks, &(ts_letter){ .sends = true });
    return why && strstr(why, "FUNNELED") && is_refused(MPI_COMM_WORLD, "FUNNELED") ? made : NULL;
}

static const char *funneled_mpi_admits_one_thread(void)
{
    ts_ranks *ranks;
    pthread_t thread;
    void *refused;
    expect(ts_mpi_ranks_create(MPI_COMM_WORLD, &ranks) == TS_OK);
    expect(!pthread_create(&thread, NULL, call_from_a_thread, ranks));
    expect(!pthread_join(thread, &refused) && refused);
    ts_ranks_destroy(ranks);
    return NULL;
}

static const char *an_error_of_mpi_returns_and_the_callers_handler_stays(void)
{
    ts_ranks *ranks;
    expect(ts_mpi_ranks_create(MPI_COMM_WORLD, &ranks) == TS_OK);
    const char *why = ranks->post(ranks, &(ts_letter){ .sends = true, .peer = count });
    expect(why && strstr(why, "MPI_ERR_RANK"));
    ts_ranks_destroy(ranks);
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    expect(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
    return NULL;
}

/* The caller listens for anything on its communicator meanwhile, and must hear nothing. */
static const char *a_part_of_the_world_works_apart(void)
{
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, own % 2, -own, &half);
    ts_ranks *ranks;
    ts_team *team;
    expect(ts_mpi_ranks_create(half, &ranks) == TS_OK);
    expect(ts_ranks_own(ranks) == (count - 1 - own) / 2);
    expect(ts_team_create(ranks, 60, &team) == TS_OK);

    static char overheard[1024];
    MPI_Request listening;
    MPI_Irecv(overheard, sizeof overheard, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, half, &listening);
    float total = (float)own;
    ts_status status = ts_team_sum(team, &total, TS_FLOAT32, 1);
    MPI_Status heard;
    int is_cancelled;
    MPI_Cancel(&listening);
    MPI_Wait(&listening, &heard);
    MPI_Test_cancelled(&heard, &is_cancelled);
    for (int rank = own % 2; rank < count; rank += 2)
        total -= (float)rank;
    expect(status == TS_OK && total == 0 && is_cancelled);
    ts_team_destroy(team);
    ts_ranks_destroy(ranks);
    MPI_Comm_free(&half);
    return NULL;
}

static double processor_s(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

static const char *a_long_wait_gives_up_the_core(void)
{
    ts_ranks *ranks;
    expect(ts_mpi_ranks_create(MPI_COMM_WORLD, &ranks) == TS_OK);
    ts_letter letter = { .peer = (own + 1) % count };
    expect(!ranks->post(ranks, &letter));
    double start = ts_now();
    double used = processor_s();
    for (int slice = 0; slice < 10; slice++) {
        bool done;
        expect(!ranks->wait(ranks, &letter, 0.01, &done) && !done);
    }
    expect(processor_s() - used < (ts_now() - start) / 2);
    ranks->forsake(ranks, &letter);
    ts_ranks_destroy(ranks);
    return NULL;
}

static const char *team_case_in_chunks(const team_case *c, int64_t chunk_bytes)
{
    ts_ranks *ranks;
    expect(ts_mpi_ranks_create(MPI_COMM_WORLD, &ranks) == TS_OK);
    expect(ts_ranks_own(ranks) == own && ts_ranks_count(ranks) == count);
    if (chunk_bytes)
        ((ts_mpi_ranks *)ranks)->chunk_bytes = chunk_bytes;
    const char *fault = c->run(ranks, barrier);
    /* Letters that nobody took would reach the next duplicate that got this one's number. */
    int lost = ranks->lost;
    if (!fault)
        MPI_Allreduce(MPI_IN_PLACE, &lost, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    ranks->lost = lost;
    ts_ranks_destroy(ranks);
    return fault;
}

static const char *ranks_that_outlive_mpi_say_so(void)
{
    ts_ranks *ranks;
    expect(ts_mpi_ranks_create_world(&ranks) == TS_OK);
    MPI_Finalize();
    const char *why = ranks->post(ranks, &(ts_letter){ .sends = true });
    expect(why && strstr(why, "finalised"));
    ts_ranks_destroy(ranks);
    return NULL;
}

static bool has_ended(void)
{
    int is_finalised;
    return MPI_Finalized(&is_finalised) == MPI_SUCCESS && is_finalised;
}

static _Atomic bool counts_pollers, pollers_have_met;

int MPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    static _Atomic int pollers;
    if (counts_pollers) {
        pollers_have_met |= ++pollers > 1;
        usleep(1000);
        pollers--;
    }
    return PMPI_Test(request, flag, status);
}

static void *wait_in_vain(void *made)
{
    ts_ranks *ranks = made;
    ts_letter letter = { .peer = 1 - ranks->own };
    bool done;
    if (ranks->post(ranks, &letter) || ranks->wait(ranks, &letter, 0.05, &done) || done)
        return NULL;
    ranks->forsake(ranks, &letter);
    return made;
}

static const char *two_threads_call_mpi_in_turn(ts_ranks *first, ts_ranks *second)
{
    pthread_t thread;
    void *waited;
    counts_pollers = true;
    expect(!pthread_create(&thread, NULL, wait_in_vain, second));
    expect(wait_in_vain(first));
    expect(!pthread_join(thread, &waited) && waited);
    counts_pollers = false;
    expect(!pollers_have_met);
    return NULL;
}

static const char *a_forked_child_leaves_mpi_alone(ts_ranks *ranks)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        alarm(20);
        const char *why = ranks->post(ranks, &(ts_letter){ .peer = 1 - own });
        bool is_turned_away = why && strstr(why, "forked") && is_refused(MPI_COMM_WORLD, "forked");
        ts_ranks_destroy(ranks);
        _exit(!is_turned_away || has_ended());
    }
    int outcome;
    expect(waitpid(child, &outcome, 0) == child && outcome == 0);
    return NULL;
}

static const char *the_world_starts_mpi_and_the_last_ranks_end_it(void)
{
    ts_ranks *first, *second;
    expect(ts_mpi_ranks_create_world(&first) == TS_OK);
    own = ts_ranks_own(first);
    expect(ts_mpi_ranks_create_world(&second) == TS_OK);
    report("two_threads_call_mpi_in_turn", two_threads_call_mpi_in_turn(first, second));
    ts_ranks_destroy(first);
    expect(!has_ended());
    report("a_forked_child_leaves_mpi_alone", a_forked_child_leaves_mpi_alone(second));
    ts_ranks_destroy(second);
    expect(has_ended());
    return NULL;
}

static const char *a_loss_on_any_ranks_leaves_mpi_running(void)
{
    ts_ranks *first, *second;
    expect(ts_mpi_ranks_create_world(&first) == TS_OK);
    own = ts_ranks_own(first);
    expect(ts_mpi_ranks_create_world(&second) == TS_OK);
    second->lost = true;
    ts_ranks_destroy(second);
    ts_ranks_destroy(first);
    expect(!has_ended());
    MPI_Finalize();
    return NULL;
}

static const char *carry(uint64_t *words, int64_t length)
{
    ts_ranks *ranks;
    ts_team *team;
    expect(count == 2 && ts_mpi_ranks_create(MPI_COMM_WORLD, &ranks) == TS_OK);
    expect(ts_team_create(ranks, 240, &team) == TS_OK);
    for (int64_t i = 0; i < length; i++)
        words[i] = own == 0 ? ~(uint64_t)i : 0;
    barrier();
    double start = ts_now();
    expect(ts_team_post(team, own == 0, 1 - own, words, length * 8) == TS_OK);
    expect(ts_team_await(team) == TS_OK);
    if (own == 1)
        printf("%lld bytes took %.2f s\n", (long long)length * 8, ts_now() - start);
    for (int64_t i = 0; i < length; i++)
        expect(words[i] == ~(uint64_t)i);
    ts_team_destroy(team);
    ts_ranks_destroy(ranks);
    return NULL;
}

static const char *a_letter_may_have_over_2_gib(void)
{
    const int64_t length = (2 * TS_GIB + 5 * TS_MIB) / 8 + 1;
    uint64_t *words = malloc((size_t)length * 8);
    expect(words);
    const char *fault = carry(words, length);
    free(words);
    return fault;
}

static const char *a_lack_of_communicators_is_no_abort(void)
{
    MPI_Comm parent, spare;
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (int made = 0; MPI_Comm_dup(MPI_COMM_SELF, &spare) == MPI_SUCCESS; made++)
        expect(made < 1 << 17);
    ts_ranks *ranks;
    expect(ts_mpi_ranks_create(parent, &ranks) == TS_ERR_RANK && !ranks);
    expect(strstr(ts_mpi_error_message(), "cannot be duplicated: MPI_ERR_"));
    return NULL;
}

static void start_mpi(int level)
{
    const char *early = mpi_must_have_started();
    MPI_Init_thread(NULL, NULL, level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &own);
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    report("mpi_must_have_started", early);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (!strcmp(mode, "world")) {
        check(the_world_starts_mpi_and_the_last_ranks_end_it);
    } else if (!strcmp(mode, "lost")) {
        check(a_loss_on_any_ranks_leaves_mpi_running);
    } else if (!strcmp(mode, "single")) {
        start_mpi(MPI_THREAD_SINGLE);
        check(mpi_must_allow_threads);
        MPI_Finalize();
    } else if (!strcmp(mode, "full")) {
        start_mpi(MPI_THREAD_FUNNELED);
        check(a_lack_of_communicators_is_no_abort);
        MPI_Finalize();
    } else if (!strcmp(mode, "huge")) {
        start_mpi(MPI_THREAD_FUNNELED);
        check(a_letter_may_have_over_2_gib);
        MPI_Finalize();
    } else {
        start_mpi(MPI_THREAD_FUNNELED);
        check(bad_arguments_are_refused);
        check(funneled_mpi_admits_one_thread);
        check(an_error_of_mpi_returns_and_the_callers_handler_stays);
        check(a_part_of_the_world_works_apart);
        check(a_long_wait_gives_up_the_core);
        for (const team_case *c = team_cases; c < team_cases + TEAM_CASES; c++) {
            const char *fault = team_case_in_chunks(c, 0);
            report(c->name, fault ? fault : team_case_in_chunks(c, SMALL_CHUNK_BYTES));
        }
        check(ranks_that_outlive_mpi_say_so);
    }
    check(mpi_must_not_have_ended);
    return EXIT_SUCCESS;
}
