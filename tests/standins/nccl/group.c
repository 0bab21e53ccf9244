/* The calls that can be grouped. One outside a group is a group of its own. */
#include "standins/driver/stream.h"
#include "standins/nccl/meeting.h"

#define MOST_COMMUNICATORS 64

/* nccl.h declares these with empty parentheses, which in C is no prototype. */
ncclResult_t ncclGroupStart(void); /* NOLINT(readability-redundant-declaration) */
ncclResult_t ncclGroupEnd(void);   /* NOLINT(readability-redundant-declaration) */

static _Thread_local struct {
    int depth;
    bool joins; /* its communicators are new */
    int count;
    ncclComm_t comms[MOST_COMMUNICATORS];
} group;

static ncclResult_t check_kind(bool joins)
{
    if (group.count > 0 && group.joins != joins)
        return STANDIN_REFUSE(ncclInvalidUsage, "a group mixes joining with communication");
    group.joins = joins;
    return ncclSuccess;
}

static ncclResult_t close_group(void)
{
    ncclResult_t result = ncclSuccess;
    for (int i = 0; i < group.count; i++) {
        ncclComm_t comm = group.comms[i];
        comm->grouper = NULL;
        comm->ender = standin_nccl_thread();
        if (group.joins) {
            standin_communicator_join(comm);
        } else {
            standin_meeting_close_draft(comm);
            standin_meeting_try_to_queue(comm);
        }
        if (group.joins || comm->pending || comm->error != ncclSuccess)
            result = ncclInProgress;
    }
    group.count = 0;
    return result;
}

static ncclResult_t add_to_group(ncclComm_t comm)
{
    if (!comm->grouper) {
        if (group.count == MOST_COMMUNICATORS)
            standin_fatal("a group has more than %d communicators", MOST_COMMUNICATORS);
        group.comms[group.count++] = comm;
        comm->grouper = standin_nccl_thread();
    }
    return group.depth > 0 ? ncclSuccess : close_group();
}

ncclResult_t ncclGroupStart(void)
{
    group.depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    STANDIN_LOCK();
    if (group.depth == 0)
        return STANDIN_REFUSE(ncclInvalidUsage, "this thread has no open group");
    return --group.depth > 0 ? ncclSuccess : close_group();
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config)
{
    STANDIN_LOCK();
    *comm = NULL;
    const ncclConfig_t initial = NCCL_CONFIG_INITIALIZER;
    if (config &&
        (config->magic != initial.magic || config->size < offsetof(ncclConfig_t, netName)))
        return STANDIN_REFUSE(ncclInvalidArgument, "the configuration has not been initialised");
    if (!config || config->blocking != 0)
        return STANDIN_REFUSE(ncclInvalidUsage, "a blocking communicator waits with no deadline");
    STANDIN_NCCL_TRY(check_kind(true));
    STANDIN_NCCL_TRY(standin_communicator_create(&commId, nranks, rank, group.depth > 0, comm));
    return add_to_group(*comm);
}

static ncclResult_t call(ncclComm_t comm, CUstream handle, standin_request request)
{
    STANDIN_NCCL_TRY(check_kind(false));
    STANDIN_NCCL_TRY(standin_communicator_use(comm));
    CUstream stream;
    if (standin_context_expect(comm->context, "communicator") != CUDA_SUCCESS ||
        standin_stream_resolve(handle, &stream) != CUDA_SUCCESS)
        return ncclUnhandledCudaError;
    STANDIN_NCCL_TRY(standin_meeting_draft(comm, stream, request));
    return add_to_group(comm);
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    STANDIN_LOCK();
    return call(comm, stream,
                (standin_request){ STANDIN_SEND, peer, .source = (uintptr_t)sendbuff,
                                   .count = count, .type = datatype });
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    STANDIN_LOCK();
    return call(comm, stream,
                (standin_request){ STANDIN_RECEIVE, peer, .target = (uintptr_t)recvbuff,
                                   .count = count, .type = datatype });
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream)
{
    STANDIN_LOCK();
    if (op != ncclSum)
        return STANDIN_REFUSE(ncclInvalidArgument, "reduction %d is not modelled", op);
    return call(comm, stream,
                (standin_request){ STANDIN_SUM, .source = (uintptr_t)sendbuff,
                                   .target = (uintptr_t)recvbuff, .count = count,
                                   .type = datatype });
}
