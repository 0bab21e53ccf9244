/* Far samples are taken in batches. Each gets a *patch* of the workspace, for its corners or for
 * their gradient. */
#ifndef TS_OPS_DEFORM_PATCHES_H
#define TS_OPS_DEFORM_PATCHES_H

#include "ops/deform/deform.h"

#define TS_DEFORM_LARGEST_BATCH 256

typedef struct ts_deform_batch {
    int count;
    ts_deform_patch patches[TS_DEFORM_LARGEST_BATCH];
} ts_deform_batch;

/* The samples in a full batch: none for a tile that has its images whole. */
int ts_deform_batch_size(const ts_deform_geometry *g);

/* A multiple of TS_SLOT_ALIGNMENT. */
int64_t ts_deform_batch_bytes(const ts_deform_geometry *g);

ts_status ts_deform_fetch(const ts_tile_call *call, const ts_deform_batch *batch, float *memory);
ts_status ts_deform_add(const ts_tile_call *call, const ts_deform_batch *batch, float *memory);

#endif
