/* The operations on sparse features, which are [rows, columns]; jobs.h says what each computes. */
#ifndef TS_OPS_SPARSE_RULE_H
#define TS_OPS_SPARSE_RULE_H

#include "ops/op.h"
#include "ops/sparse/kernels.h"
#include "ops/voxels/starts.h"

/* A table of pairs as the host sees it. In a plan it has no memory. */
typedef struct ts_table {
    int64_t offsets, targets, sources;
    const uint64_t *marks;
    ts_starts starts;
    const int64_t *rows;
} ts_table;

/* A table's tensors, as inputs of an operation. */
enum {
    TS_TABLE_MARKS,
    TS_TABLE_STARTS,
    TS_TABLE_ROWS,
    TS_TABLE_TENSORS,
};

typedef struct ts_way {
    const ts_table *table; /* NULL if there is none */
    int64_t mirrored;
} ts_way;

/* A plan is made for the contents of the tables, so those have a serial number of their own. The
 * adjoint is given the tensors of `back` in place of those of `forth`. */
typedef struct ts_table_settings {
    ts_way forth, back;
    uint64_t serial;
    int64_t first_tensor;                     /* the input that is the marks */
    int64_t transposed;                       /* it is a convolution's adjoint */
    const int64_t *source_rows, *target_rows; /* as in ts_table_tile; a plan may have neither */
    int64_t scatters; /* it has target_rows when it runs, so it is one tile */
} ts_table_settings;

extern const ts_op ts_sparse_conv_op;   /* features, weight, a table, and perhaps a bias */
extern const ts_op ts_sparse_sum_op;    /* features, a table */
extern const ts_op ts_sparse_share_op;  /* a table */
extern const ts_op ts_sparse_winner_op; /* features, a table */
extern const ts_op ts_sparse_select_op; /* features, winners, a table */

/* Features, and a permutation of their rows. The adjoint is given its inverse. */
typedef struct ts_take_settings {
    const int64_t *forth, *back; /* those two, for ranks that share the rows */
} ts_take_settings;
extern const ts_op ts_take_op;

/* Features, and the starts of their segments. */
typedef struct ts_segment_settings {
    ts_starts starts;
    uint64_t serial;
    int64_t takes_first;
} ts_segment_settings;
extern const ts_op ts_segment_op;

static inline const ts_sparse_kernels *ts_sparse_kernels_of(const ts_device *device)
{
    static const ts_sparse_kernels *const kernels[] = TS_BY_DEVICE(ts_sparse_kernels_, );
    return kernels[device->kind];
}

#endif
