/* Making ranks from a communicator. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/clock.h"
#include "core/integer.h"
#include "mpi/transport.h"

#define CHUNK_BYTES TS_GIB
#define JOIN_TIMEOUT_S 600

#define refuse(status, ...) (record(__VA_ARGS__), (status))

static _Thread_local char message[1024];

__attribute__((format(printf, 1, 2))) static void record(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
}

const char *ts_mpi_error_message(void)
{
    return message;
}

static ts_status check_out(ts_ranks **out)
{
    if (!out)
        return refuse(TS_ERR_ARGUMENT, "out is NULL; pass the address of a ts_ranks pointer");
    *out = NULL;
    return TS_OK;
}

static ts_status check_mpi(bool *out_funneled)
{
    int is_initialised = 0;
    MPI_Initialized(&is_initialised);
    if (!is_initialised)
        return refuse(TS_ERR_ARGUMENT,
                      "MPI is not initialised; call MPI_Init_thread() with MPI_THREAD_FUNNELED "
                      "first, or use ts_mpi_ranks_create_world()");
    int level = MPI_THREAD_SINGLE;
    if (!ts_mpi_obstacle(false))
        MPI_Query_thread(&level);
    *out_funneled = level == MPI_THREAD_FUNNELED;
    const char *obstacle = ts_mpi_obstacle(*out_funneled);
    if (obstacle)
        return refuse(TS_ERR_ARGUMENT, "%s", obstacle);
    if (level == MPI_THREAD_SINGLE)
        return refuse(TS_ERR_ARGUMENT,
                      "MPI provides MPI_THREAD_SINGLE, but tilespill has threads; call "
                      "MPI_Init_thread() with MPI_THREAD_FUNNELED in place of MPI_Init()");
    return TS_OK;
}

static ts_status check_communicator(MPI_Comm communicator, int *out_own, int *out_count)
{
    if (communicator == MPI_COMM_NULL)
        return refuse(TS_ERR_ARGUMENT,
                      "communicator is MPI_COMM_NULL; pass one that this process belongs to");
    int joins_groups = 0;
    MPI_Comm_test_inter(communicator, &joins_groups);
    if (joins_groups)
        return refuse(TS_ERR_ARGUMENT, "communicator is an intercommunicator; make one group of "
                                       "it with MPI_Intercomm_merge()");
    MPI_Comm_rank(communicator, out_own);
    MPI_Comm_size(communicator, out_count);
    if (*out_count > TS_MAX_RANKS)
        return refuse(TS_ERR_ARGUMENT, "communicator has %d ranks; use at most %d", *out_count,
                      TS_MAX_RANKS);
    return TS_OK;
}

static ts_status duplicate(MPI_Comm theirs, double timeout_s, MPI_Comm *out)
{
    MPI_Request request;
    int is_done = 0;
    int code = MPI_Comm_idup(theirs, out, &request);
    for (double start = ts_now(); code == MPI_SUCCESS && !is_done;) {
        double waited_s = ts_now() - start;
        code = MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        if (code == MPI_SUCCESS && !is_done && waited_s >= timeout_s)
            return refuse(TS_ERR_RANK,
                          "not every member of the communicator has made its ranks within %g s; "
                          "end the job",
                          timeout_s);
        if (!is_done)
            ts_mpi_pause(waited_s);
    }
    if (code != MPI_SUCCESS)
        return refuse(TS_ERR_RANK, "the communicator cannot be duplicated: %s; end the job",
                      ts_mpi_explain(code));
    MPI_Comm_set_errhandler(*out, MPI_ERRORS_RETURN);
    return TS_OK;
}

/* The caller's handler, which by default aborts, would hear of a failure to duplicate. */
static ts_status duplicate_quietly(MPI_Comm theirs, double timeout_s, MPI_Comm *out)
{
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(theirs, &handler);
    MPI_Comm_set_errhandler(theirs, MPI_ERRORS_RETURN);
    ts_status status = duplicate(theirs, timeout_s, out);
    MPI_Comm_set_errhandler(theirs, handler);
    MPI_Errhandler_free(&handler);
    return status;
}

/* Both calls may wait for every rank. */
static void destroy(ts_ranks *ranks)
{
    ts_mpi_ranks *m = (ts_mpi_ranks *)ranks;
    if (!ranks->lost && !ts_mpi_obstacle(m->is_funneled)) {
        MPI_Comm_free(&m->communicator);
        if (m->finalises)
            MPI_Finalize();
    }
    free(m);
}

ts_status ts_mpi_ranks_open(MPI_Comm communicator, double timeout_s, ts_ranks **out)
{
    bool is_funneled = false;
    int own = 0;
    int count = 0;
    ts_status status = check_out(out);
    if (status == TS_OK)
        status = check_mpi(&is_funneled);
    if (status == TS_OK)
        status = check_communicator(communicator, &own, &count);
    if (status != TS_OK)
        return status;

    ts_mpi_ranks *m = malloc(sizeof *m);
    if (!m)
        return refuse(TS_ERR_MEMORY, "cannot allocate %zu host bytes", sizeof *m);
    *m = (ts_mpi_ranks){
        .base = { .version = TS_RANKS_VERSION,
                  .own = own,
                  .count = count,
                  .post = ts_mpi_post,
                  .wait = ts_mpi_wait,
                  .forsake = ts_mpi_forsake,
                  .destroy = destroy },
        .chunk_bytes = CHUNK_BYTES,
        .is_funneled = is_funneled,
    };
    status = duplicate_quietly(communicator, timeout_s, &m->communicator);
    /* After a failure `m` is left to MPI, which may yet write the duplicate there. */
    if (status == TS_OK)
        *out = &m->base;
    return status;
}

ts_status ts_mpi_ranks_create(MPI_Comm communicator, ts_ranks **out)
{
    return ts_mpi_ranks_open(communicator, JOIN_TIMEOUT_S, out);
}

ts_status ts_mpi_ranks_create_fortran(MPI_Fint communicator, ts_ranks **out)
{
    /* Converting a handle aborts unless MPI is running. */
    bool is_funneled = false;
    ts_status status = check_out(out);
    if (status == TS_OK)
        status = check_mpi(&is_funneled);
    if (status != TS_OK)
        return status;
    MPI_Comm converted = MPI_Comm_f2c(communicator);
    if (!converted)
        return refuse(TS_ERR_ARGUMENT,
                      "communicator is %d, which MPI does not know; pass MPI_Comm_c2f() of one "
                      "that has not been freed",
                      (int)communicator);
    return ts_mpi_ranks_create(converted, out);
}

ts_status ts_mpi_ranks_create_world(ts_ranks **out)
{
    if (check_out(out) != TS_OK)
        return TS_ERR_ARGUMENT;
    int was_initialised = 0;
    int level;
    MPI_Initialized(&was_initialised);
    if (!was_initialised &&
        MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level) != MPI_SUCCESS)
        return refuse(TS_ERR_RANK, "MPI cannot be initialised; start the program with mpirun");
    ts_status status = ts_mpi_ranks_create(MPI_COMM_WORLD, out);
    if (status == TS_OK)
        ((ts_mpi_ranks *)*out)->finalises = !was_initialised;
    return status;
}
