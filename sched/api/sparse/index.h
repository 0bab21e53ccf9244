/* The insides of voxels and pairs. */
#ifndef TS_API_SPARSE_INDEX_H
#define TS_API_SPARSE_INDEX_H

#include <sys/types.h>

#include <tilespill/sparse.h>

#include "mem/stash.h"
#include "ops/sparse/rule.h"

struct ts_voxels {
    _Atomic int references;
    pid_t process; /* a forked child lacks the pages of the stashes, and of their pairs' */
    int64_t count;
    int64_t extent[TS_MAX_SPARSE_AXES];
    ts_key_bounds bounds;
    ts_stash sorted; /* [2, count]: the spatial keys, and the caller's row for each */
    ts_stash rank;   /* [count]: the spatial row for each of the caller's */

    int64_t points;         /* or -1 */
    ts_stash sorted_points; /* [2, points]: the ascending keys, and the point for each */
    ts_stash segments;      /* [count + 1]: where each of the caller's rows starts among those */
    uint64_t serial;
};

typedef struct ts_own_table {
    ts_table table;
    ts_stash tensors[TS_TABLE_TENSORS];
} ts_own_table;

struct ts_pairs {
    _Atomic int references;
    ts_voxels *inputs, *outputs; /* references */
    ts_shape kernel;
    ts_way forth, back; /* by output, and by input */
    uint64_t serial;
    ts_pairs *original; /* a reference to those that have the tables, or NULL if these do */
    ts_own_table own[2];
};

/* A number that nothing else in the process has. */
uint64_t ts_sparse_serial(void);

static inline ts_voxels *ts_voxels_retain(const ts_voxels *voxels)
{
    ((ts_voxels *)voxels)->references++;
    return (ts_voxels *)voxels;
}

static inline ts_pairs *ts_pairs_retain(const ts_pairs *pairs)
{
    ((ts_pairs *)pairs)->references++;
    return (ts_pairs *)pairs;
}

/* Some of a stash, as the caller's tensors are described. */
ts_tensor ts_words_tensor(const int64_t *words, ts_shape shape);

/* The second row of sorted keys. */
static inline ts_tensor ts_order_tensor(const ts_stash *sorted, int64_t count)
{
    return ts_words_tensor(sorted->words ? sorted->words + count : NULL,
                           (ts_shape){ 1, { count } });
}

static inline ts_tensor ts_vector_tensor(const ts_stash *stash, int64_t count)
{
    return ts_words_tensor(stash->words, (ts_shape){ 1, { count } });
}

/* `which` is one of TS_TABLE_TENSORS. */
ts_tensor ts_table_tensor(const ts_table *table, int which);

/* Fails for NULL, in a forked child, and for voxels that have only been planned unless that is all
 * that is wanted. */
ts_status ts_voxels_check(const ts_voxels *voxels, const char *name, bool plan_only);
/* Also fails for those that were not made from points. */
ts_status ts_voxels_check_points(const ts_voxels *voxels, bool plan_only);

/* Empty voxels with one reference. */
ts_status ts_voxels_new(int64_t axes, const int64_t *extent, ts_voxels **out);

#endif
