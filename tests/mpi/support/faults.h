/* Stands between libtilespill-mpi and MPI, through the profiling interface: fails one call, and
 * keeps count of what is held. A test's own calls go straight to PMPI_. It serves one thread. */
#ifndef TEST_MPI_SUPPORT_FAULTS_H
#define TEST_MPI_SUPPORT_FAULTS_H

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

/* What every failed call returns. */
#define FAULT_CODE MPI_ERR_INTERN

/* How often a wait polls is a matter of timing, so MPI_Test() is counted by request: Test_first
 * fails its first poll and leaves it active, and Test_last ends it in an error. Nor do the calls
 * count that are repeated around a fruitless poll. */
/* clang-format off */
#define FAULT_CALLS(X)                                                                         \
    X(Initialized) X(Init_thread) X(Query_thread) X(Comm_test_inter) X(Comm_rank) X(Comm_size) \
    X(Comm_get_errhandler) X(Comm_set_errhandler) X(Errhandler_free) X(Comm_idup) X(Comm_free) \
    X(Finalized) X(Is_thread_main) X(Isend) X(Irecv) X(Test_first) X(Test_last) X(Get_count)   \
    X(Cancel) X(Request_free) X(Error_string)
/* clang-format on */

#define FAULT_CONSTANT(name) CALL_##name,
typedef enum fault_call {
    FAULT_CALLS(FAULT_CONSTANT) CALLS
} fault_call;

const char *fault_name(fault_call call);

/* Makes the nth such call from now fail, once. Zero disarms. Returns whether the one before has
 * happened. */
bool fault_arm(fault_call call, int64_t nth);

typedef struct fault_ledger {
    int64_t calls;
    int64_t allocations; /* of all that is linked statically */
    int requests;        /* of letters */
    int communicators;
    int handlers;
    int duplications;      /* that have been started */
    MPI_Request duplicate; /* the latest of those, unless it has ended */
} fault_ledger;

fault_ledger *fault_books(void);

/* Called after each fruitless poll. If it returns true, the library's clock jumps a minute, so a
 * wait that nothing can end reaches its deadline at once, and no other does. */
void fault_hurry_if(bool (*is_hopeless)(void));

#endif
