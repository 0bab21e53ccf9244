#include "mpi/support/faults.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#define MOST_REQUESTS 256
#define JUMP_S 60

#define FAULT_NAME(name) "MPI_" #name,

static struct {
    int64_t left;
    bool has_happened;
} faults[CALLS];

/* By where the library keeps them, since Open MPI gives all finished sends one handle. */
static struct {
    const MPI_Request *place;
    bool is_polled, is_duplicate;
} requests[MOST_REQUESTS];

static fault_ledger books = { .duplicate = MPI_REQUEST_NULL };
static _Atomic int64_t allocations, jumped_s;
static bool (*hopeless)(void);
static bool is_repeating;

const char *fault_name(fault_call call)
{
    static const char *const names[] = { FAULT_CALLS(FAULT_NAME) };
    return names[call];
}

bool fault_arm(fault_call call, int64_t nth)
{
    bool has_happened = faults[call].has_happened;
    faults[call].left = nth;
    faults[call].has_happened = is_repeating = false;
    return has_happened;
}

fault_ledger *fault_books(void)
{
    books.allocations = allocations;
    return &books;
}

void fault_hurry_if(bool (*is_hopeless)(void))
{
    hopeless = is_hopeless;
}

static bool fails(fault_call call)
{
    books.calls++;
    bool is_due = faults[call].left > 0 && --faults[call].left == 0;
    faults[call].has_happened |= is_due;
    return is_due;
}

static bool fails_around_a_poll(fault_call call)
{
    return !is_repeating && fails(call);
}

/* As MPI does, so a handler that aborts ends the test. */
static int raise_on(MPI_Comm communicator)
{
    PMPI_Comm_call_errhandler(communicator, FAULT_CODE);
    return FAULT_CODE;
}

static int slot_of(const MPI_Request *place)
{
    for (int slot = 0; slot < MOST_REQUESTS; slot++)
        if (requests[slot].place == place)
            return slot;
    abort();
}

static int opened(int code, MPI_Request *request, bool is_duplicate)
{
    is_repeating = false;
    if (code != MPI_SUCCESS)
        return code;
    /* There is one duplication at a time, and the library may never end it. */
    int slot = is_duplicate ? 0 : 1;
    while (!is_duplicate && requests[slot].place)
        if (++slot == MOST_REQUESTS)
            abort();
    requests[slot].place = request;
    requests[slot].is_polled = false;
    requests[slot].is_duplicate = is_duplicate;
    books.requests += !is_duplicate;
    return code;
}

static void closed(int slot)
{
    is_repeating = false;
    requests[slot].place = NULL;
    if (requests[slot].is_duplicate)
        books.duplicate = MPI_REQUEST_NULL;
    else
        books.requests--;
}

int MPI_Initialized(int *flag)
{
    return fails(CALL_Initialized) ? FAULT_CODE : PMPI_Initialized(flag);
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    return fails(CALL_Init_thread) ? FAULT_CODE : PMPI_Init_thread(argc, argv, required, provided);
}

int MPI_Query_thread(int *provided)
{
    return fails(CALL_Query_thread) ? FAULT_CODE : PMPI_Query_thread(provided);
}

int MPI_Finalized(int *flag)
{
    return fails_around_a_poll(CALL_Finalized) ? FAULT_CODE : PMPI_Finalized(flag);
}

int MPI_Is_thread_main(int *flag)
{
    return fails_around_a_poll(CALL_Is_thread_main) ? FAULT_CODE : PMPI_Is_thread_main(flag);
}

int MPI_Comm_test_inter(MPI_Comm comm, int *flag)
{
    return fails(CALL_Comm_test_inter) ? FAULT_CODE : PMPI_Comm_test_inter(comm, flag);
}

int MPI_Comm_rank(MPI_Comm comm, int *rank)
{
    return fails(CALL_Comm_rank) ? FAULT_CODE : PMPI_Comm_rank(comm, rank);
}

int MPI_Comm_size(MPI_Comm comm, int *size)
{
    return fails(CALL_Comm_size) ? FAULT_CODE : PMPI_Comm_size(comm, size);
}

int MPI_Comm_get_errhandler(MPI_Comm comm, MPI_Errhandler *erhandler)
{
    if (fails_around_a_poll(CALL_Comm_get_errhandler))
        return FAULT_CODE;
    books.handlers++;
    return PMPI_Comm_get_errhandler(comm, erhandler);
}

int MPI_Comm_set_errhandler(MPI_Comm comm, MPI_Errhandler errhandler)
{
    return fails_around_a_poll(CALL_Comm_set_errhandler)
               ? FAULT_CODE
               : PMPI_Comm_set_errhandler(comm, errhandler);
}

/* The three that free something do so even when they fail: the library can do no more than ask. */
int MPI_Errhandler_free(MPI_Errhandler *errhandler)
{
    books.handlers--;
    int code = PMPI_Errhandler_free(errhandler);
    return fails_around_a_poll(CALL_Errhandler_free) ? FAULT_CODE : code;
}

int MPI_Comm_free(MPI_Comm *comm)
{
    books.communicators--;
    int failure = fails(CALL_Comm_free) ? raise_on(*comm) : MPI_SUCCESS;
    int code = PMPI_Comm_free(comm);
    return failure ? failure : code;
}

int MPI_Request_free(MPI_Request *request)
{
    closed(slot_of(request));
    int code = PMPI_Request_free(request);
    return fails(CALL_Request_free) ? FAULT_CODE : code;
}

int MPI_Comm_idup(MPI_Comm comm, MPI_Comm *newcomm, MPI_Request *request)
{
    if (fails(CALL_Comm_idup))
        return raise_on(comm);
    int code = PMPI_Comm_idup(comm, newcomm, request);
    books.communicators++;
    books.duplications++;
    books.duplicate = *request;
    return opened(code, request, true);
}

int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    if (fails(CALL_Isend))
        return raise_on(comm);
    return opened(PMPI_Isend(buf, count, datatype, dest, tag, comm, request), request, false);
}

int MPI_Irecv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    if (fails(CALL_Irecv))
        return raise_on(comm);
    return opened(PMPI_Irecv(buf, count, datatype, source, tag, comm, request), request, false);
}

int MPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    int slot = slot_of(request);
    bool is_duplicate = requests[slot].is_duplicate;
    bool is_first = !requests[slot].is_polled;
    requests[slot].is_polled = true;
    if (is_first && fails(CALL_Test_first))
        return is_duplicate ? raise_on(MPI_COMM_WORLD) : FAULT_CODE;
    int code = PMPI_Test(request, flag, status);
    if (*request != MPI_REQUEST_NULL) {
        is_repeating = true;
        jumped_s += hopeless && hopeless() ? JUMP_S : 0;
        return code;
    }
    closed(slot);
    if (fails(CALL_Test_last))
        return is_duplicate ? raise_on(MPI_COMM_WORLD) : FAULT_CODE;
    return code;
}

int MPI_Get_count(const MPI_Status *status, MPI_Datatype datatype, int *count)
{
    return fails(CALL_Get_count) ? FAULT_CODE : PMPI_Get_count(status, datatype, count);
}

int MPI_Cancel(MPI_Request *request)
{
    return fails(CALL_Cancel) ? FAULT_CODE : PMPI_Cancel(request);
}

int MPI_Error_string(int errorcode, char *string, int *resultlen)
{
    return fails(CALL_Error_string) ? FAULT_CODE : PMPI_Error_string(errorcode, string, resultlen);
}

/* The linker's --wrap sends these here, but not from MPI or another shared library. */
int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size), *__wrap_realloc(void *memory, size_t size);
void __real_free(void *memory), __wrap_free(void *memory);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    int code = __real_clock_gettime(clock, now);
    now->tv_sec += jumped_s;
    return code;
}

void *__wrap_malloc(size_t size)
{
    allocations++;
    return __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    allocations++;
    return __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    allocations += !memory;
    return __real_realloc(memory, size);
}

void __wrap_free(void *memory)
{
    allocations -= memory != NULL;
    __real_free(memory);
}
