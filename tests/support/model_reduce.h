/* Sums, means and global average pooling, with their references. */
#ifndef TEST_SUPPORT_MODEL_REDUCE_H
#define TEST_SUPPORT_MODEL_REDUCE_H

#include "support/model.h"

model_node *model_sum(model *m, model_node *x, const int32_t *axes, int count, bool keep_axes);
model_node *model_mean(model *m, model_node *x, const int32_t *axes, int count, bool keep_axes);

/* These give a scalar. */
model_node *model_sum_all(model *m, model_node *x);
model_node *model_mean_all(model *m, model_node *x);

model_node *model_global_average_pool(model *m, model_node *x);

/* Draws up to `most` different axes, in any order and from either end. Returns how many, which is
 * zero only for a rank of zero. */
int model_random_axes(int64_t rank, int64_t most, int32_t axes[TS_MAX_RANK]);

/* A layer whose result has the rank of x. */
model_node *model_random_reduce(model *m, model_node *x, bool exact);

#endif
