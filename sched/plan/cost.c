#include "plan/cost.h"

#include <math.h>
#include <stdlib.h>

#include "core/integer.h"

/* Starting a run of contiguous memory costs about as much as moving this much of it. */
#define RUN_START_BYTES 256.0

/* How much faster the cache is than memory. */
#define CACHE_SPEEDUP 4.0

/* The share of overlapped work that is charged anyway. The rates are estimates, so a plan must not
 * waste the side that they say has time to spare. */
#define UNHIDDEN 0.25

/* Waking a second device, and merging what it has summed, in launches. */
#define DEVICE_LAUNCHES 8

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

/* All of a buffer's trips to or from its tensor. */
static double travel_seconds(const ts_stage_problem *problem, const ts_tiling *tiling, int buffer,
                             const ts_storage *storage)
{
    const ts_device_traits *traits = &problem->machine->traits;
    const ts_placement *placement = &tiling->placements[buffer];
    const ts_shape *whole = &problem->program.shapes[problem->program.buffers[buffer].region];
    double bytes = mean_bytes(problem, tiling, buffer);
    if (placement->direct) /* only a cache is fed any differently from the arena */
        return traits->cache_bytes ? placement->visits * bytes / traits->memory_bytes_per_s : 0;

    double rate = storage->on_device ? traits->memory_bytes_per_s / 2 : traits->link_bytes_per_s;
    bytes *= 1 + RUN_START_BYTES / run_bytes(whole, storage, placement->mean);
    return placement->visits * (bytes / rate + traits->launch_s);
}

/* The launches of a tile in the middle of the grid. */
static double tile_seconds(const ts_stage_problem *problem, const ts_tiling *tiling)
{
    const ts_program *program = &problem->program;
    const ts_device_traits *traits = &problem->machine->traits;
    ts_box anchor = { .rank = tiling->tile.rank };
    for (int axis = 0; axis < anchor.rank; axis++)
        anchor.span[axis] = ts_cut_span(tiling->tile.size[axis], (tiling->grid.size[axis] - 1) / 2,
                                        program->shapes[program->anchor].size[axis]);
    ts_box regions[TS_MAX_REGIONS];
    ts_program_regions(program, &anchor, regions);

    double flops = 0;
    double bytes = 0;
    for (int launch = 0; launch < program->launch_count; launch++) {
        ts_tile tile = ts_program_tile(program, launch, regions);
        flops += ts_box_volume(&tile.output) > 0 ? tile.node->op->flops(&tile) : 0;
        for (int slot = 0; slot < TS_SLOTS; slot++)
            if (program->launches[launch].buffers[slot] >= 0)
                bytes += mean_bytes(problem, tiling, program->launches[launch].buffers[slot]);
    }
    for (int b = 0; b < program->buffer_count; b++)
        bytes += tiling->placements[b].sums.count ? 3 * mean_bytes(problem, tiling, b) : 0;

    /* The tiles at the far edges are smaller than this one. */
    flops *= (double)ts_shape_volume(&program->shapes[program->anchor]) /
             (double)(ts_box_volume(&anchor) * tiling->tiles);
    double cached = fmin((double)traits->cache_bytes / (double)(tiling->footprint_bytes + 1), 1);
    return flops / traits->flops_per_s + program->launch_count * traits->launch_s +
           bytes * (1 - cached + cached / CACHE_SPEEDUP) / traits->memory_bytes_per_s;
}

double ts_cost_seconds(const ts_stage_problem *problem, const ts_tiling *tiling)
{
    const ts_machine *machine = problem->machine;
    double tiles = (double)tiling->tiles;
    double compute = tiles * tile_seconds(problem, tiling);
    double travel = 0;
    for (int b = 0; b < problem->program.buffer_count; b++) {
        if (problem->program.buffers[b].loaded)
            travel += travel_seconds(problem, tiling, b, &problem->sources[b]);
        if (problem->program.buffers[b].stored)
            travel += travel_seconds(problem, tiling, b, &problem->sinks[b]) *
                      (tiling->placements[b].adds ? 2 : 1);
    }

    /* One worker packs and unpacks, so the two directions add up. Where they overlap computing,
     * the shorter of the two still shows for the first and last tile. */
    double turns = (double)ts_ceil_div(tiling->tiles, tiling->devices);
    double seconds = (compute + travel) / tiles * turns;
    if (!machine->traits.in_place)
        seconds =
            (fmax(compute, travel) * turns + fmin(compute, travel) * (1 + UNHIDDEN * (turns - 1))) /
            tiles;

    return seconds + (tiling->devices - 1) * DEVICE_LAUNCHES * machine->traits.launch_s;
}

double ts_cost_rank(double seconds, int64_t arena_bytes, int64_t budget_bytes)
{
    return seconds * (1 + MEMORY_PENALTY * (double)arena_bytes / (double)(budget_bytes + 1));
}
