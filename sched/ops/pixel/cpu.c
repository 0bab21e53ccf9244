#include "ops/pixel/cpu.h"

#include "core/integer.h"

enum {
    PIECE = 1 << 13, /* elements read in one piece of work */
    PARALLEL_FROM = 1 << 15,
};

void ts_pixel_visit(const ts_pixel_grid *grid, double taps, ts_pixel_visitor *visit,
                    const void *job)
{
    int64_t pixels = (int64_t)grid->batch * grid->depth * grid->height * grid->width;
    double reads = grid->channels * (taps > 1 ? taps : 1);
    int64_t piece = (int64_t)(PIECE / reads) + 1;

#pragma omp parallel for schedule(static) if ((double)pixels * reads >= PARALLEL_FROM)
    for (int64_t begin = 0; begin < pixels; begin += piece) {
        int64_t end = ts_min(begin + piece, pixels);
        for (int64_t index = begin; index < end;) {
            ts_pixel first = ts_pixel_at(grid, (uint32_t)index);
            int64_t count = ts_min(end - index, grid->width - first.x);
            visit(job, first, (size_t)index, (uint32_t)count);
            index += count;
        }
    }
}
