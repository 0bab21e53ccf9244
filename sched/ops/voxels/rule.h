/* The operations that build voxels and pairs on a device; jobs.h says what each computes. Tensors
 * are int64 unless stated. */
#ifndef TS_OPS_VOXELS_RULE_H
#define TS_OPS_VOXELS_RULE_H

#include "ops/op.h"
#include "ops/voxels/kernels.h"
#include "ops/voxels/layout.h"
#include "ops/voxels/starts.h"

/* Points, and perhaps their batches, to coordinates. */
typedef struct ts_quantise_settings {
    int64_t is_double;
    double size[TS_KEY_AXES], origin[TS_KEY_AXES];
} ts_quantise_settings;
extern const ts_op ts_quantise_op;

/* Coordinates to records. */
typedef struct ts_bounds_settings {
    int64_t is_wide;
    ts_key_bounds allowed;
} ts_bounds_settings;
extern const ts_op ts_bounds_op;

/* Coordinates, or ascending keys, to keys. */
typedef struct ts_encode_settings {
    int64_t source; /* a ts_encode_source */
    int64_t order;  /* a ts_key_order */
    ts_key_bounds bounds;
} ts_encode_settings;
extern const ts_op ts_encode_op;

/* Keys to records. Each tile is sorted by itself, so the result is of use only to a merge. */
typedef struct ts_sort_settings {
    int64_t width, bits;
} ts_sort_settings;
extern const ts_op ts_sort_op;

/* What a reach or a search has been measured to need. Keys are on the host, or NULL in a plan. */
typedef struct ts_join {
    ts_relation relation;
    const int64_t *from, *to;
    ts_starts starts; /* for a second pass */
} ts_join;

/* A plan is made for the contents of `join`, so each of those has a serial number of its own. */
typedef struct ts_join_settings {
    const ts_join *join;
    uint64_t serial;
} ts_join_settings;

extern const ts_op ts_count_reach_op; /* from: counts */
extern const ts_op ts_reach_op;       /* from, starts: keys */
extern const ts_op ts_mark_pairs_op;  /* to, from: marks */
extern const ts_op ts_find_pairs_op;  /* to, from, starts, marks: rows */

/* What their definitions share. */
#define TS_VOXEL_OP(its_name, its_kernels)                                                     \
    .name = (its_name), .constants = ~0U, .streams = true, .backward_reads = ts_reads_nothing, \
    .grain = ts_grain_of_rows, .signature = ts_signature_of_output,                            \
    .kernels = TS_ON_ANY_DEVICE(its_kernels)

static inline const ts_voxel_kernels *ts_voxel_kernels_of(const ts_device *device)
{
    static const ts_voxel_kernels *const kernels[] = TS_BY_DEVICE(ts_voxel_kernels_, );
    return kernels[device->kind];
}

#endif
