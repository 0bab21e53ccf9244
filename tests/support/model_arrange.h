/* The layers of tilespill/arrange.h in a model. Axes may count from the end. */
#ifndef TEST_SUPPORT_MODEL_ARRANGE_H
#define TEST_SUPPORT_MODEL_ARRANGE_H

#include "support/model.h"

#define MODEL_MOST_PARTS 64

/* `shape` may hold 0 and -1. */
model_node *model_reshape(model *m, model_node *x, ts_shape shape);
model_node *model_permute(model *m, model_node *x, const int32_t *axes);
model_node *model_slice(model *m, model_node *x, int axis, int64_t begin, int64_t end,
                        int64_t step);
/* Up to MODEL_MOST_PARTS, of which at most MODEL_OPERANDS are different. */
model_node *model_concatenate(model *m, model_node *const *parts, int count, int axis);
model_node *model_pad(model *m, model_node *x, ts_pad_options options);

/* A random shape of this rank, with `volume` elements. */
ts_shape model_random_shape_of(int64_t volume, int rank);

/* All of these layers are both exact and smooth. */
model_node *model_random_arrange(model *m, model_node *x, bool exact);

#endif
