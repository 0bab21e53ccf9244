#include "plan/cost.h"

#include <math.h>
#include <stdlib.h>

#include "core/integer.h"

/* Starting a run of contiguous memory costs about as much as moving this much of it. */
#define RUN_START_BYTES 256.0
#define DISK_RUN_START_BYTES 16384.0

/* How much faster the cache is than memory. */
#define CACHE_SPEEDUP 4.0

/* The share of overlapped work that is charged anyway. The rates are estimates, so a plan must not
 * waste the side that they say has time to spare. */
#define UNHIDDEN 0.25

/* Waking a second device, and merging what it has summed, in launches. */
#define DEVICE_LAUNCHES 8

/* Work is cut only for a clear gain, and into very many tiles, whose plan is slow to make and large
 * to keep, only for a clearer one: the second share is added each time that they double. */
#define CUT_PENALTY 0.03
#define CROWD_PENALTY 0.1
#define CROWD 1024

/* Among plans that are about as fast, the smaller wins: filling the budget costs this share. */
#define MEMORY_PENALTY 0.01

/* The bytes of a tile that lie side by side in the whole tensor. */
static double run_bytes(const ts_shape *whole, const ts_storage *storage, const double *mean)
{
    double run = 1;
    int64_t stride = 1;
    for (int axis = 0; axis < whole->rank; axis++) {
        if (whole->size[axis] <= 1 || llabs(storage->strides[axis]) != stride)
            continue;
        run *= mean[axis];
        if (mean[axis] < (double)whole->size[axis])
            break;
        stride *= whole->size[axis];
        axis = -1;
    }
    return fmax(run, 1) * (double)ts_dtype_size((ts_dtype)storage->dtype);
}

static double mean_bytes(const ts_stage_problem *problem, const ts_tiling *tiling, int buffer)
{
    return tiling->placements[buffer].mean_elements *
           (double)ts_dtype_size(problem->program.buffers[buffer].dtype);
}

static double rate_of(const ts_device_traits *traits, const ts_storage *storage)
{
    if (storage->on_disk)
        return TS_DISK_BYTES_PER_S;
    if (storage->on_device)
        return traits->memory_bytes_per_s / 2;
    return storage->pinned || traits->pack_bytes_per_s == 0
               ? traits->link_bytes_per_s
               : fmin(traits->link_bytes_per_s, traits->pack_bytes_per_s);
}

/* All of a buffer's trips to or from its tensor. */
static double travel_seconds(const ts_stage_problem *problem, const ts_tiling *tiling, int buffer,
                             bool stores)
{
    const ts_storage *storage = stores ? problem->sinks[buffer] : problem->sources[buffer];
    const ts_device_traits *traits = &problem->machine->traits;
    const ts_placement *placement = &tiling->placements[buffer];
    const ts_shape *whole = problem->program.regions[problem->program.buffers[buffer].region].whole;
    double bytes = mean_bytes(problem, tiling, buffer);
    /* Only a cache is fed any differently from the arena. */
    if (placement->direct && !(stores && placement->sums.count))
        return traits->cache_bytes ? placement->visits * bytes / traits->memory_bytes_per_s : 0;

    double start = storage->on_disk ? DISK_RUN_START_BYTES : RUN_START_BYTES;
    bytes *= 1 + start / run_bytes(whole, storage, placement->mean);
    return placement->visits * (bytes / rate_of(traits, storage) + traits->launch_s);
}

double ts_cost_tile_seconds(const ts_program *program, const ts_device_traits *traits,
                            const ts_box *regions, const ts_tile_load *load, double share)
{
    double flops = 0;
    double bytes = 3 * load->summed_bytes;
    for (int l = 0; l < program->launch_count; l++) {
        const ts_program_launch *launch = &program->launches[l];
        double operands = 0;
        for (int slot = 0; slot < TS_SLOTS; slot++)
            operands += launch->buffers[slot] >= 0 ? load->bytes[launch->buffers[slot]] : 0;
        /* What one launch has written is in the cache for the next, if there is room for both. */
        double cached = fmin((double)traits->cache_bytes / (2 * operands + 1), 1);
        if (load->is_direct ||
            (launch->node >= 0 && program->nodes[launch->node].node->op->streams))
            cached = 0;
        bytes += operands * (1 - cached + cached / CACHE_SPEEDUP);
        if (launch->node < 0)
            continue;
        ts_tile tile;
        ts_program_tile(program, l, regions, &tile);
        flops += ts_box_volume(&tile.output) > 0 ? tile.node->op->flops(&tile) : 0;
    }
    bool faster = program->dtype != TS_FLOAT32 && traits->half_flops_per_s > 0;
    return share * flops / (faster ? traits->half_flops_per_s : traits->flops_per_s) +
           program->launch_count * traits->launch_s + bytes / traits->memory_bytes_per_s;
}

double ts_cost_overlap(const ts_device_traits *traits, double compute_seconds,
                       double travel_seconds, int64_t tiles)
{
    /* One worker packs and unpacks, so the two directions add up. Where they overlap computing,
     * the shorter of the two still shows for the first and last tile. */
    double turns = (double)tiles;
    double seconds = (compute_seconds + travel_seconds) * turns;
    if (traits->overlaps)
        seconds = fmax(compute_seconds, travel_seconds) * turns +
                  fmin(compute_seconds, travel_seconds) * (1 + UNHIDDEN * (turns - 1));
    seconds *=
        tiles == 1 ? 1 : 1 + CUT_PENALTY + CROWD_PENALTY * fmax(log2((double)tiles / CROWD), 0);
    return seconds / (double)tiles;
}

double ts_cost_waking_seconds(const ts_machine *machine)
{
    return machine->device_count * DEVICE_LAUNCHES * machine->traits.launch_s;
}

/* The launches of a tile in the middle of the grid. */
static double tile_seconds(const ts_stage_problem *problem, const ts_tiling *tiling)
{
    const ts_program *program = &problem->program;
    ts_box anchor = tiling->slab;
    for (int axis = 0; axis < anchor.rank; axis++)
        anchor.span[axis] = ts_cut_span(tiling->tile.size[axis], (tiling->grid.size[axis] - 1) / 2,
                                        anchor.span[axis]);
    ts_box regions[TS_MAX_REGIONS];
    ts_program_regions(program, &anchor, regions);

    ts_tile_load load;
    load.summed_bytes = 0;
    load.is_direct = true;
    for (int b = 0; b < program->buffer_count; b++) {
        load.is_direct &= tiling->placements[b].direct || program->buffers[b].is_weight;
        load.bytes[b] = mean_bytes(problem, tiling, b);
        load.summed_bytes += tiling->placements[b].sums.count ? load.bytes[b] : 0;
    }
    /* The tiles at the far edges are smaller than this one. */
    double share =
        (double)ts_box_volume(&tiling->slab) / (double)(ts_box_volume(&anchor) * tiling->tiles);
    return ts_cost_tile_seconds(program, &problem->machine->traits, regions, &load, share);
}

/* Tiles that reach into patches cannot be used where they lie, and are at the slab's two ends. */
static double patching_seconds(const ts_stage_problem *problem, const ts_tiling *tiling)
{
    double bytes = 0;
    for (int b = 0; b < problem->program.buffer_count; b++)
        if (problem->is_patched[b] && tiling->placements[b].direct)
            bytes += fmin(tiling->placements[b].visits, 2) * mean_bytes(problem, tiling, b);
    return 2 * bytes / problem->machine->traits.memory_bytes_per_s;
}

double ts_cost_seconds(const ts_stage_problem *problem, const ts_tiling *tiling)
{
    double compute = (double)tiling->tiles * tile_seconds(problem, tiling);
    double travel = 0;
    for (int b = 0; b < problem->program.buffer_count; b++) {
        if (problem->program.buffers[b].loaded)
            travel += travel_seconds(problem, tiling, b, false);
        const ts_placement *placement = &tiling->placements[b];
        if (problem->program.buffers[b].stored)
            travel += travel_seconds(problem, tiling, b, true) *
                      (placement->adds && !placement->sweeps ? 2 : 1);
    }
    /* On the host, inner tiles also run while the patches travel, which is clear enough a gain. */
    const ts_device_traits *traits = &problem->machine->traits;
    double patching = patching_seconds(problem, tiling);
    bool stalls = patching > 0 && traits->in_place && tiling->tiles == 1;
    return ts_cost_overlap(traits, compute + patching, travel, tiling->tiles) *
           (stalls ? 1 + CUT_PENALTY : 1);
}

double ts_cost_rank(double seconds, int64_t arena_bytes, int64_t budget_bytes)
{
    return seconds * (1 + MEMORY_PENALTY * (double)arena_bytes / (double)(budget_bytes + 1));
}
