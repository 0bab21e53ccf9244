/* Duplicating the caller's communicator, with a deadline, and unheard by the caller's error
 * handlers, which by default abort. */
#include "core/clock.h"
#include "mpi/transport.h"

#define TIMEOUT_S 600
#define QUOTE(x) #x
#define TEXT_OF(x) QUOTE(x)

static int silence(MPI_Comm communicator, MPI_Errhandler *out_handler)
{
    *out_handler = MPI_ERRHANDLER_NULL;
    int code = MPI_Comm_get_errhandler(communicator, out_handler);
    return code == MPI_SUCCESS ? MPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN) : code;
}

/* Passes on `code`, the outcome so far. */
static int restore(MPI_Comm communicator, MPI_Errhandler handler, int code)
{
    if (handler == MPI_ERRHANDLER_NULL)
        return code;
    int restored = MPI_Comm_set_errhandler(communicator, handler);
    MPI_Errhandler_free(&handler);
    return code == MPI_SUCCESS ? restored : code;
}

/* The duplicate inherits the handler that its parent has now. */
static int start(MPI_Comm theirs, MPI_Comm *out, MPI_Request *out_request)
{
    MPI_Errhandler handler;
    int code = silence(theirs, &handler);
    if (code == MPI_SUCCESS)
        code = MPI_Comm_idup(theirs, out, out_request);
    return restore(theirs, handler, code);
}

/* Open MPI gives the failure of this kind of request to the world's handler. */
static int ask(MPI_Request *request, int *out_done)
{
    MPI_Errhandler handler;
    int code = silence(MPI_COMM_WORLD, &handler);
    if (code == MPI_SUCCESS)
        code = MPI_Test(request, out_done, MPI_STATUS_IGNORE);
    return restore(MPI_COMM_WORLD, handler, code);
}

const char *ts_mpi_duplicate(MPI_Comm theirs, ts_mpi_ranks *ranks, bool *out_pending)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int code = start(theirs, &ranks->communicator, &request);
    int is_done = 0;
    for (double began = ts_now(); code == MPI_SUCCESS;) {
        /* The clock is read first, so that a process that was suspended asks once more. */
        double waited_s = ts_now() - began;
        code = ask(&request, &is_done);
        if (is_done || waited_s >= TIMEOUT_S)
            break;
        ts_mpi_pause(waited_s);
    }
    /* A collective's request can be neither cancelled nor freed. */
    *out_pending = request != MPI_REQUEST_NULL;
    if (code != MPI_SUCCESS)
        return ts_mpi_explain(code);
    return is_done ? NULL : "not every member has made its ranks within " TEXT_OF(TIMEOUT_S) " s";
}
