#include "api/share.h"

#include <stdio.h>
#include <string.h>

#include "api/context.h"
#include "api/roll.h"
#include "core/alloc.h"
#include "core/integer.h"
#include "host/placement.h"

static ts_card card_of(const ts_context *context)
{
    const ts_context_options *options = &context->settings.options;
    return (ts_card){ .cpus = context->share.allowed,
                      .sharing = (int32_t)options->sharing,
                      .deterministic = options->deterministic != 0,
                      .plan_only = options->plan_only != 0 };
}

static bool is_near(const ts_share *share, int64_t bus_id)
{
    cpu_set_t near = ts_topology_near(ts_topology_get(), bus_id);
    return ts_cpus_overlap(&near, &share->allowed) > 0;
}

/* Ranks compare their GPUs before any opens one, since an open GPU holds memory. */
static ts_status deal_gpus(ts_context *context, ts_roll *roll, uint64_t *out_skipped)
{
    const ts_settings *settings = &context->settings;
    ts_gpu_offer offer;
    TS_TRY(ts_device_list_offer(settings->devices_origin, settings->options.devices, &offer));
    ts_card card = card_of(context);
    card.gpus = offer.count;
    card.names_gpus = offer.are_named;
    ts_gpu_card gpus[TS_MAX_DEVICES] = { 0 };
    bool is_numa = offer.count > 0 && ts_topology_may_be_numa();
    for (int i = 0; i < offer.count; i++) {
        gpus[i].identity = offer.identities[i];
        gpus[i].is_near = is_numa && is_near(&context->share, gpus[i].identity.bus_id);
    }

    uint64_t kept = 0;
    TS_TRY(ts_roll_call(context->team, card, gpus, roll));
    TS_TRY(ts_roll_check(roll));
    TS_TRY(ts_roll_deal_gpus(roll, &kept));
    for (int i = 0; i < offer.count; i++)
        if (!(kept >> i & 1))
            *out_skipped |= (uint64_t)1 << offer.ordinals[i];
    return TS_OK;
}

static ts_status open_devices(ts_context *context, uint64_t skipped_gpus)
{
    const ts_context_options *options = &context->settings.options;
    ts_device_options device_options = { .threads = options->threads,
                                         .allow_tf32 = options->allow_tf32,
                                         .deterministic = options->deterministic,
                                         .timeout_s = options->timeout_s,
                                         .skipped_gpus = skipped_gpus };
    return ts_device_list_open(context->settings.devices_origin, options->devices, &device_options,
                               &context->devices);
}

static ts_status compare_devices(ts_context *context, ts_roll *roll)
{
    const ts_device_list *devices = &context->devices;
    ts_card card = card_of(context);
    card.devices = devices->count;
    card.gpus = devices->at[0]->kind == TS_DEVICE_CUDA ? devices->count : 0;
    snprintf(card.family, sizeof card.family, "%s", devices->at[0]->family);
    ts_gpu_card gpus[TS_MAX_DEVICES] = { 0 };
    for (int i = 0; i < card.gpus; i++)
        TS_TRY(ts_cuda_identify(devices->at[i]->ordinal, &gpus[i].identity));
    TS_TRY(ts_roll_call(context->team, card, gpus, roll));
    return ts_roll_check(roll);
}

/* A rank that simulates has a node to itself. */
static bool is_neighbour(const ts_roll *roll, int rank)
{
    if (strcmp(roll->cards[rank].family, "sim") == 0)
        return rank == roll->own;
    return roll->cards[rank].node == roll->cards[roll->own].node;
}

static int count_users(const ts_roll *roll, int rank, int gpu)
{
    int users = 0;
    for (int other = 0; other < roll->count; other++)
        users += ts_roll_find(roll, other, ts_roll_gpus(roll, rank)[gpu].identity.uuid) >= 0;
    return users;
}

static ts_status count_sharers(ts_context *context, const ts_roll *roll)
{
    ts_share *share = &context->share;
    context->rank_devices = ts_calloc((size_t)roll->count, sizeof(int));
    if (!context->rank_devices)
        return TS_ERR_MEMORY;
    for (int rank = 0; rank < roll->count; rank++) {
        context->rank_devices[rank] = roll->cards[rank].devices;
        share->node_ranks += is_neighbour(roll, rank);
        for (int gpu = 0; gpu < roll->cards[rank].gpus; gpu++)
            context->shares_a_gpu |= count_users(roll, rank, gpu) > 1;
    }
    for (int i = 0; i < context->devices.count; i++)
        share->device_ranks[i] =
            roll->cards[roll->own].gpus ? count_users(roll, roll->own, i) : share->node_ranks;
    return TS_OK;
}

/* Of the neighbours before rank `end`. */
static int count_claims(const ts_roll *roll, int end)
{
    int count = 0;
    for (int rank = 0; rank < end; rank++)
        count += is_neighbour(roll, rank) ? roll->cards[rank].devices : 0;
    return count;
}

static void write_claims(const ts_roll *roll, ts_claim *claims)
{
    for (int rank = 0; rank < roll->count; rank++) {
        const ts_card *card = &roll->cards[rank];
        for (int i = 0; is_neighbour(roll, rank) && i < card->devices; i++)
            *claims++ = (ts_claim){
                .allowed = card->cpus,
                .bus_id = card->gpus ? ts_roll_gpus(roll, rank)[i].identity.bus_id : TS_NO_BUS_ID,
            };
    }
}

/* A worker starts with its creator's affinity, so if one device binds its threads, all do. */
static void move_in(ts_context *context, const ts_claim *claims)
{
    ts_device_list *devices = &context->devices;
    bool binds_threads = false;
    for (int i = 0; i < devices->count && !ts_context_simulates(context); i++)
        binds_threads |= claims[i].site.binds_threads;
    for (int i = 0; i < devices->count; i++) {
        ts_device *device = devices->at[i];
        device->site = claims[i].site;
        device->site.binds_threads = binds_threads;
        context->share.bus_ids[i] = claims[i].bus_id;
        if (!context->settings.states_threads && CPU_COUNT(&claims[i].allowed) > 0)
            ts_device_limit_threads(device, (int)ts_max(claims[i].own_cpus, 1));
    }
}

static ts_status place_devices(ts_context *context, const ts_roll *roll)
{
    int count = count_claims(roll, roll->count);
    ts_claim *claims = ts_calloc((size_t)count, sizeof *claims);
    if (!claims)
        return TS_ERR_MEMORY;
    write_claims(roll, claims);
    ts_claim *own = claims + count_claims(roll, roll->own);
    for (int i = 0; context->settings.states_threads && i < context->devices.count; i++)
        own[i].threads = context->devices.at[i]->options.threads;
    ts_status status = ts_place_claims(claims, count);
    if (status == TS_OK)
        move_in(context, own);
    ts_free(claims);
    return status;
}

static ts_status take(ts_context *context, ts_roll *roll)
{
    uint64_t skipped_gpus = 0;
    context->share.allowed = ts_topology_allowed_cpus();
    if (context->team)
        TS_TRY(deal_gpus(context, roll, &skipped_gpus));
    ts_roll_release(roll);
    TS_TRY(open_devices(context, skipped_gpus));
    TS_TRY(compare_devices(context, roll));
    TS_TRY(count_sharers(context, roll));
    return place_devices(context, roll);
}

ts_status ts_share_take(ts_context *context)
{
    ts_roll roll = { 0 };
    ts_status status = take(context, &roll);
    ts_roll_release(&roll);
    return status;
}
