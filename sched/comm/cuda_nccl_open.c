/* Joining GPUs, of this process and of other ranks, in one NCCL communicator. No GPU may be among
 * them twice. */
#include <string.h>

#include "comm/cuda_nccl.h"
#include "core/clock.h"
#include "core/text.h"
#include "device/cuda/stream.h"

static ts_nccl_end *end_of(ts_wire *wire)
{
    return (ts_nccl_end *)wire;
}

static ts_status probe(const ts_device *device, const ts_team *team)
{
    (void)device, (void)team;
    const ts_nccl *nccl;
    return ts_nccl_load(&nccl);
}

/* Wherever NCCL is called, a member's context is current: with none, it would make GPU 0's. */
static ts_status make_id(ts_nccl_end *end, ts_nccl_id *out)
{
    ts_device *device = end->base.device;
    TS_TRY(device->ops->enter(device));
    ts_status status = TS_NCCL_CALL(end, ncclGetUniqueId, out);
    device->ops->leave(device);
    return status;
}

static ts_status begin_to_join(ts_nccl_end *end, const ts_nccl_id *id, int member, int members)
{
    ts_gpu *gpu = ts_gpu_of(end->base.device);
    TS_TRY(TS_DRIVER_CALL(gpu, cuCtxPushCurrent, gpu->context));
    ts_nccl_config config = TS_NCCL_NON_BLOCKING;
    ts_status status =
        TS_NCCL_CALL(end, ncclCommInitRankConfig, &end->comm, members, *id, member, &config);
    ts_gpu_pop(gpu);
    return status;
}

/* It also ends when another rank has given notice of a failure, which the caller then hears. */
static ts_status await_members(const ts_wire_order *order, ts_wire **ends)
{
    const ts_device *device = order->devices[0];
    double timeout_s = device->options.timeout_s;
    for (double start = ts_now();;) {
        double waited_s = ts_now() - start;
        bool all_ready = true;
        for (int i = 0; i < order->device_count; i++) {
            bool ready;
            TS_TRY(ts_nccl_end_poll(end_of(ends[i]), &ready));
            all_ready &= ready;
        }
        if (all_ready || ts_team_has_failed(order->team))
            return TS_OK;
        if (waited_s >= timeout_s)
            return ts_fail(TS_ERR_DEVICE,
                           "%s: NCCL did not join the %d GPUs in %s s. Raise timeout_s, or set "
                           "NCCL_DEBUG=INFO to see what it waits for.",
                           device->name, order->members,
                           ts_decimal_label(timeout_s, timeout_s < 10 ? 3 : 0).text);
        TS_TRY(ts_watch_poll(&device->watch));
        ts_gpu_back_off(waited_s);
    }
}

static ts_status join_in_context(const ts_wire_order *order, const ts_nccl_id *id, ts_wire **ends)
{
    ts_nccl_end *first = end_of(ends[0]);
    TS_TRY(ts_nccl_check(order->devices[0]->name, "ncclGroupStart", first->nccl->ncclGroupStart()));
    ts_status status = TS_OK;
    for (int i = 0; i < order->device_count && status == TS_OK; i++)
        status = begin_to_join(end_of(ends[i]), id, order->first_member + i, order->members);
    TS_TRY(ts_nccl_end_group(first, status));
    return await_members(order, ends);
}

static ts_status join(const ts_wire_order *order, const ts_nccl_id *id, ts_wire **ends)
{
    ts_device *device = order->devices[0];
    TS_TRY(device->ops->enter(device));
    ts_status status = join_in_context(order, id, ends);
    device->ops->leave(device);
    return status;
}

static ts_status open_wire(const ts_wire_order *order, ts_wire **out)
{
    memset(out, 0, (size_t)order->device_count * sizeof(ts_wire *));
    const ts_nccl *nccl;
    TS_TRY(ts_nccl_load(&nccl));
    for (int i = 0; i < order->device_count; i++)
        TS_TRY(ts_nccl_end_create(nccl, order->devices[i], &out[i]));

    ts_nccl_id id = { 0 };
    if (ts_team_own(order->team) == 0)
        TS_TRY(make_id(end_of(out[0]), &id));
    TS_TRY(ts_team_broadcast(order->team, &id, sizeof id));
    TS_TRY(ts_team_listen(order->team));
    return ts_team_hear_all(order->team, join(order, &id, out));
}

const ts_wiring ts_nccl_wiring = { probe, open_wire };
