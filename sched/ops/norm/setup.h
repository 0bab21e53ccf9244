/* From a tile to a job. Each device says how many slices suit it. */
#ifndef TS_OPS_NORM_SETUP_H
#define TS_OPS_NORM_SETUP_H

#include "ops/norm/job.h"
#include "ops/norm/norm.h"

/* Its slabs, rows and channels follow from the sizes of the tile's boxes. */
ts_norm_layout ts_norm_layout_of(const ts_tile *tile);

int64_t ts_norm_workspace(const ts_tile *tile, int64_t slices);

ts_norm_job ts_norm_job_of(const ts_tile_call *call, int64_t slices);

#endif
