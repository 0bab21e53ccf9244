#include "standins/nccl/communicator.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "standins/driver/object.h"
#include "standins/nccl/meeting.h"

#define ID_MAGIC 0x6c63636e

typedef struct id_fields {
    int64_t magic, process, serial;
} id_fields;

static standin_clique *cliques;

const void *standin_nccl_thread(void)
{
    static uintptr_t last;
    static _Thread_local uintptr_t own;
    own = own ? own : ++last;
    return (const void *)own;
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    static const char *const texts[] = {
        "no error",         "unhandled cuda error", "unhandled system error", "internal error",
        "invalid argument", "invalid usage",        "remote error",           "in progress",
    };
    return result < sizeof texts / sizeof *texts ? texts[result] : "unknown result code";
}

const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    return "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    STANDIN_LOCK();
    STANDIN_MAY_LACK_MEMORY(ncclSystemError);
    static int64_t last_serial;
    id_fields fields = { ID_MAGIC, getpid(), ++last_serial };
    /* They are at the end, so that an id that is passed on in part is not known. */
    *uniqueId = (ncclUniqueId){ 0 };
    memcpy(uniqueId->internal + sizeof *uniqueId - sizeof fields, &fields, sizeof fields);
    return ncclSuccess;
}

static ncclResult_t check_id(const ncclUniqueId *id)
{
    id_fields fields;
    memcpy(&fields, id->internal + sizeof *id - sizeof fields, sizeof fields);
    if (fields.magic != ID_MAGIC)
        return STANDIN_REFUSE(ncclInvalidArgument, "the id is not from ncclGetUniqueId");
    /* It is no mistake to try: this is a network with no route to other processes. */
    return fields.process == getpid() ? ncclSuccess : ncclSystemError;
}

static standin_clique *find_clique(const ncclUniqueId *id)
{
    standin_clique *clique = cliques;
    while (clique && memcmp(&clique->id, id, sizeof *id) != 0)
        clique = clique->next;
    return clique;
}

static ncclResult_t check_newcomer(const standin_clique *clique, int size, int rank, int device,
                                   bool grouped)
{
    if (size != clique->size)
        return STANDIN_REFUSE(ncclInvalidArgument, "members disagree on their number: %d and %d",
                              clique->size, size);
    if (clique->claimed & 1U << rank)
        return STANDIN_REFUSE(ncclInvalidArgument, "rank %d joins twice", rank);
    if (clique->devices & 1U << device)
        return STANDIN_REFUSE(ncclInvalidUsage, "device %d is in one communicator twice", device);
    for (int i = 0; i < size; i++) {
        const struct ncclComm *other = clique->members[i];
        if (other && other->creator == standin_nccl_thread() && !(grouped && other->grouper))
            return STANDIN_REFUSE(ncclInvalidUsage, "one thread's members must join in one group");
    }
    return ncclSuccess;
}

ncclResult_t standin_communicator_create(const ncclUniqueId *id, int size, int rank, bool grouped,
                                         ncclComm_t *out)
{
    CUcontext context;
    if (standin_context_healthy(&context) != CUDA_SUCCESS)
        return ncclUnhandledCudaError;
    if (size > STANDIN_MAX_DEVICES || rank < 0 || rank >= size)
        return STANDIN_REFUSE(ncclInvalidArgument, "there is no rank %d of %d", rank, size);
    STANDIN_NCCL_TRY(check_id(id));
    STANDIN_MAY_LACK_MEMORY(ncclUnhandledCudaError);
    standin_clique *clique = find_clique(id);
    if (clique) {
        STANDIN_NCCL_TRY(check_newcomer(clique, size, rank, context->ordinal, grouped));
    } else {
        clique = standin_calloc(sizeof *clique);
        *clique = (standin_clique){ .next = cliques, .id = *id, .size = size };
        cliques = clique;
    }
    ncclComm_t comm = standin_object_create(STANDIN_NCCL_COMMUNICATOR, sizeof *comm);
    *comm = (struct ncclComm){
        .clique = clique, .rank = rank, .context = context, .creator = standin_nccl_thread()
    };
    context->objects++;
    clique->members[rank] = comm;
    clique->claimed |= 1U << rank;
    clique->devices |= 1U << context->ordinal;
    *out = comm;
    return ncclSuccess;
}

void standin_communicator_join(ncclComm_t comm)
{
    if (standin_injection_fires(&standin.nccl_injection, comm->context->ordinal))
        comm->error = ncclSystemError;
    else
        comm->clique->joined |= 1U << comm->rank;
}

ncclResult_t standin_communicator_check(ncclComm_t comm)
{
    if (standin_object_check(STANDIN_NCCL_COMMUNICATOR, comm) != CUDA_SUCCESS)
        return ncclInvalidArgument;
    if (comm->grouper && comm->grouper != standin_nccl_thread())
        return STANDIN_REFUSE(ncclInvalidUsage, "two threads use one communicator at once");
    return ncclSuccess;
}

ncclResult_t standin_communicator_use(ncclComm_t comm)
{
    STANDIN_NCCL_TRY(standin_communicator_check(comm));
    STANDIN_NCCL_TRY(comm->error);
    if (!comm->has_joined || comm->pending)
        return STANDIN_REFUSE(ncclInvalidUsage,
                              "the communicator's last call is still in progress");
    if (comm->ender && comm->ender != standin_nccl_thread())
        return STANDIN_REFUSE(ncclInvalidUsage, "it would clear another thread's group");
    comm->ender = NULL;
    return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *count)
{
    STANDIN_LOCK();
    STANDIN_NCCL_TRY(standin_communicator_use(comm));
    *count = comm->clique->size;
    return ncclSuccess;
}

/* What NCCL does in the background gets done here, and at times only on a later call. */
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    STANDIN_LOCK();
    STANDIN_NCCL_TRY(standin_communicator_check(comm));
    if (!comm->has_joined && comm->clique->joined == (1U << comm->clique->size) - 1)
        comm->has_joined = standin_random(2) == 0;
    if (comm->pending && comm->error == ncclSuccess)
        standin_meeting_try_to_queue(comm);
    bool in_progress = !comm->has_joined || comm->pending;
    *asyncError = comm->error == ncclSuccess && in_progress ? ncclInProgress : comm->error;
    return ncclSuccess;
}

static void leave_clique(ncclComm_t comm)
{
    standin_clique *clique = comm->clique;
    clique->members[comm->rank] = NULL;
    for (int i = 0; i < clique->size; i++)
        if (clique->members[i])
            return;
    standin_clique **link = &cliques;
    while (*link != clique)
        link = &(*link)->next;
    *link = clique->next;
    free(clique);
}

/* The other members are not told, as is the way between the GPUs of one host. */
ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    STANDIN_LOCK();
    STANDIN_NCCL_TRY(standin_communicator_check(comm));
    if (comm->grouper)
        return STANDIN_REFUSE(ncclInvalidUsage, "the communicator is in an open group");
    CUcontext context = comm->context;
    if (standin_context_expect(context, "communicator") != CUDA_SUCCESS)
        return ncclInvalidUsage;
    standin_meeting_abort_all(comm);
    leave_clique(comm);
    /* Freeing its buffers waits for the device. */
    while (standin_queue_is_stuck(context))
        standin_pause();
    standin_object_destroy(STANDIN_NCCL_COMMUNICATOR, comm);
    context->objects--;
    return ncclSuccess;
}
