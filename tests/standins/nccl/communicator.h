/* Communicators. The members that have joined with one id are a clique. */
#ifndef STANDIN_NCCL_COMMUNICATOR_H
#define STANDIN_NCCL_COMMUNICATOR_H

#include <nccl.h>

#include "standins/driver/queue.h"

#define STANDIN_NCCL_TRY(call)         \
    do {                               \
        ncclResult_t outcome = (call); \
        if (outcome != ncclSuccess)    \
            return outcome;            \
    } while (0)

typedef enum standin_verb {
    STANDIN_SEND,
    STANDIN_RECEIVE,
    STANDIN_SUM,
    STANDIN_VERBS,
} standin_verb;

typedef struct standin_meeting standin_meeting;

/* Sets of ranks are masks. */
typedef struct standin_clique standin_clique;
struct standin_clique {
    standin_clique *next;
    ncclUniqueId id;
    int size;
    ncclComm_t members[STANDIN_MAX_DEVICES]; /* NULL before it comes, and after it aborts */
    unsigned claimed, joined;
    unsigned devices;
    /* The peers to which each rank has begun to connect. */
    unsigned dialled[STANDIN_MAX_DEVICES][STANDIN_VERBS];
};

struct ncclComm {
    standin_clique *clique;
    int rank;
    CUcontext context;
    const void *creator; /* a thread */
    bool has_joined;     /* and its owner has been told */
    ncclResult_t error;  /* sticky */

    const void *grouper; /* the thread whose open group it is in */
    /* The thread whose latest group has yet to be cleared, as the next use after its end does. */
    const void *ender;
    /* A group's calls are drafted, then pending until the peers have connected, and then queued. */
    standin_meeting *draft, *pending, *queued;
    standin_mark *latest; /* follows the last that was queued */
    int64_t calls[STANDIN_VERBS][STANDIN_MAX_DEVICES];
};

/* Tells this thread from every other. */
const void *standin_nccl_thread(void);

/* A violation unless the communicator is live and in no other thread's group. */
ncclResult_t standin_communicator_check(ncclComm_t comm);

/* The same for a call that clears the latest group, which must have been carried out. Before 2.27
 * that group lies in its thread's own storage, so it is a violation for another to do so. */
ncclResult_t standin_communicator_use(ncclComm_t comm);

/* A member of the id's clique, on the current device, that has yet to join it. */
ncclResult_t standin_communicator_create(const ncclUniqueId *id, int size, int rank, bool grouped,
                                         ncclComm_t *out);
void standin_communicator_join(ncclComm_t comm);

#endif
