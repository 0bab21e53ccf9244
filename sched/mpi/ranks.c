/* Making ranks from a communicator. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/integer.h"
#include "core/status.h"
#include "mpi/transport.h"

#define CHUNK_BYTES TS_GIB

#define refuse(status, ...) (record(__VA_ARGS__), (status))
#define ASK(function, ...) check_call(#function, function(__VA_ARGS__))

static _Thread_local char message[TS_MESSAGE_BYTES];

/* Under the lock. */
static struct {
    int open_ranks;
    bool has_started_mpi, has_lost_a_rank;
} process;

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

static ts_status check_call(const char *function, int code)
{
    if (code == MPI_SUCCESS)
        return TS_OK;
    return refuse(TS_ERR_RANK, "%s() has failed: %s; end the job", function, ts_mpi_explain(code));
}

/* MPI cannot put a code into words before it has started. */
static ts_status ask_if_initialised(int *out)
{
    int code = MPI_Initialized(out);
    if (code != MPI_SUCCESS)
        return refuse(TS_ERR_RANK, "MPI_Initialized() has failed: MPI error %d; end the job", code);
    return TS_OK;
}

static ts_status check_obstacle(bool is_funneled)
{
    const char *obstacle = ts_mpi_obstacle(is_funneled);
    return obstacle ? refuse(TS_ERR_ARGUMENT, "%s", obstacle) : TS_OK;
}

static ts_status check_mpi(bool starts, bool *out_funneled)
{
    int is_initialised;
    int level;
    TS_TRY(check_obstacle(false));
    TS_TRY(ask_if_initialised(&is_initialised));
    if (!is_initialised && !starts)
        return refuse(TS_ERR_ARGUMENT,
                      "MPI is not initialised; call MPI_Init_thread() with MPI_THREAD_FUNNELED "
                      "first, or use ts_mpi_ranks_create_world()");
    if (!is_initialised &&
        MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level) != MPI_SUCCESS)
        return refuse(TS_ERR_RANK, "MPI cannot be initialised; start the program with mpirun");
    process.has_started_mpi |= !is_initialised;

    TS_TRY(ASK(MPI_Query_thread, &level));
    if (level == MPI_THREAD_SINGLE)
        return refuse(TS_ERR_ARGUMENT,
                      "MPI provides MPI_THREAD_SINGLE, but tilespill has threads; call "
                      "MPI_Init_thread() with MPI_THREAD_FUNNELED in place of MPI_Init()");
    *out_funneled = level == MPI_THREAD_FUNNELED;
    return check_obstacle(*out_funneled);
}

static ts_status check_communicator(MPI_Comm communicator, ts_ranks *out)
{
    if (communicator == MPI_COMM_NULL)
        return refuse(TS_ERR_ARGUMENT,
                      "communicator is MPI_COMM_NULL; pass one that this process belongs to");
    int joins_groups;
    TS_TRY(ASK(MPI_Comm_test_inter, communicator, &joins_groups));
    if (joins_groups)
        return refuse(TS_ERR_ARGUMENT, "communicator is an intercommunicator; make one group of "
                                       "it with MPI_Intercomm_merge()");
    TS_TRY(ASK(MPI_Comm_rank, communicator, &out->own));
    TS_TRY(ASK(MPI_Comm_size, communicator, &out->count));
    if (out->count > TS_MAX_RANKS)
        return refuse(TS_ERR_ARGUMENT, "communicator has %d ranks; use at most %d", out->count,
                      TS_MAX_RANKS);
    return TS_OK;
}

/* Freeing a communicator and finalising may both wait for every rank. And if the duplicate of lost
 * ranks were freed, the next to get its number would get the letters that nobody has taken. */
static void destroy(ts_ranks *ranks)
{
    ts_mpi_ranks *m = (ts_mpi_ranks *)ranks;
    ts_mpi_lock();
    bool may_call = !ts_mpi_obstacle(m->is_funneled);
    ts_mpi_drop_strays(m, may_call);
    if (may_call && !ranks->lost)
        MPI_Comm_free(&m->communicator);
    process.has_lost_a_rank |= ranks->lost;
    if (--process.open_ranks == 0 && may_call && process.has_started_mpi &&
        !process.has_lost_a_rank)
        MPI_Finalize();
    ts_mpi_unlock();
    free(m);
}

typedef struct order {
    MPI_Comm communicator;
    const MPI_Fint *fortran_handle; /* in place of that, unless it is NULL */
    bool starts_mpi;
} order;

static ts_status join(order o, ts_ranks **out)
{
    ts_mpi_ranks model = { .base = { .version = TS_RANKS_VERSION,
                                     .post = ts_mpi_post,
                                     .wait = ts_mpi_wait,
                                     .forsake = ts_mpi_forsake,
                                     .has_strays = ts_mpi_has_strays,
                                     .destroy = destroy },
                           .chunk_bytes = CHUNK_BYTES };
    TS_TRY(check_mpi(o.starts_mpi, &model.is_funneled));
    /* Converting a handle aborts unless MPI is running. */
    MPI_Comm theirs = o.fortran_handle ? MPI_Comm_f2c(*o.fortran_handle) : o.communicator;
    if (!theirs)
        return refuse(TS_ERR_ARGUMENT,
                      "communicator is %d, which MPI does not know; pass one that has been made "
                      "and not yet freed",
                      o.fortran_handle ? (int)*o.fortran_handle : 0);
    TS_TRY(check_communicator(theirs, &model.base));

    ts_mpi_ranks *m = malloc(sizeof *m);
    if (!m)
        return refuse(TS_ERR_MEMORY, "cannot allocate %zu host bytes", sizeof *m);
    *m = model;
    bool is_pending;
    const char *why = ts_mpi_duplicate(theirs, m, &is_pending);
    if (why && !is_pending)
        free(m);
    if (why)
        return refuse(TS_ERR_RANK, "the communicator cannot be duplicated: %s; end the job", why);
    *out = &m->base;
    return TS_OK;
}

static ts_status create(order o, ts_ranks **out)
{
    if (!out)
        return refuse(TS_ERR_ARGUMENT, "out is NULL; pass the address of a ts_ranks pointer");
    *out = NULL;
    ts_mpi_lock();
    ts_status status = join(o, out);
    process.open_ranks += status == TS_OK;
    process.has_lost_a_rank |= status == TS_ERR_RANK;
    ts_mpi_unlock();
    return status;
}

ts_status ts_mpi_ranks_create(MPI_Comm communicator, ts_ranks **out)
{
    return create((order){ .communicator = communicator }, out);
}

ts_status ts_mpi_ranks_create_fortran(MPI_Fint communicator, ts_ranks **out)
{
    return create((order){ .fortran_handle = &communicator }, out);
}

ts_status ts_mpi_ranks_create_world(ts_ranks **out)
{
    return create((order){ .communicator = MPI_COMM_WORLD, .starts_mpi = true }, out);
}
