/* A public graph is a list of layers, which have no shapes. For the inputs of one pass, each layer
 * is lowered to operations with shapes. */
#ifndef TS_API_LAYER_H
#define TS_API_LAYER_H

#include <tilespill/sparse.h>

#include "graph/dag.h"

/* An operand that was TS_VALUE_NONE, as a layer's lowering sees it. */
#define TS_ABSENT (-1)

typedef struct ts_lowering ts_lowering;

/* One layer at the time that it is lowered. Values are those of `dag`. */
typedef struct ts_layer_call {
    ts_lowering *lowering;
    ts_dag *dag;
    ts_value value; /* the layer's own, which is the same for every shape */
    bool training;
    const void *settings; /* the graph's copy, which does not move */
    const int64_t *inputs;
    int input_count;
    const ts_pairs *pairs; /* of a sparse layer */
} ts_layer_call;

typedef struct ts_layer_kind {
    const char *name;
    unsigned optional; /* bit i: operand i may be TS_VALUE_NONE */
    /* *out may be one of the inputs. The caller adds the layer's name to a failure's message. */
    ts_status (*lower)(const ts_layer_call *call, int64_t *out);
} ts_layer_kind;

/* Checks the graph and the operands, and copies the settings. `checked` is the outcome of checking
 * the layer's other arguments, whose message stands unless an operand has already failed. */
ts_value ts_graph_add_layer(ts_graph *graph, const ts_layer_kind *kind, ts_status checked,
                            const ts_value *inputs, int input_count, const void *settings,
                            size_t settings_bytes);

/* Says of a new layer, and returns it, that where its first so many operands are matrices, it gives
 * the same rows whatever their order. Sparse features then pass through it as they are. */
ts_value ts_graph_by_rows(ts_graph *graph, ts_value value, int operands);

/* A copy, since adding to the graph moves its vertices. */
static inline ts_shape ts_layer_shape(const ts_layer_call *call, int64_t value)
{
    return call->dag->vertices[value].node.output;
}

/* Turns an axis that may count from the end into one that does not. */
ts_status ts_layer_axis(int64_t axis, int64_t rank, int *out);

/* The value that holds the latest contents of a graph input: itself, or its last update. */
int64_t ts_layer_latest(const ts_layer_call *call, int64_t input);

/* Once a forward pass has succeeded, the input's memory gets `value`. Fails for any other target.
 */
ts_status ts_layer_update(const ts_layer_call *call, int64_t input, int64_t value);

/* A copy that lives, and does not move, as long as the lowered graph. */
ts_status ts_layer_keep(const ts_layer_call *call, const void *bytes, size_t size,
                        const void **out);

/* Gives the sum of `own` over data-parallel ranks, or 0 where there are none. A first lowering gets
 * a guess, and is made again before it is used. */
ts_status ts_layer_tally(const ts_layer_call *call, int64_t own, int64_t *out);

/* Turns the elements of a measured value, in row-major order, into a setting. */
typedef int64_t (*ts_judge_fn)(const float *elements, int64_t count);

/* For a setting that should follow the data, and on which the results do not depend. `value` has
 * few elements. *setting holds a default, and gets the judgement of the value: for this pass if it
 * comes straight from inputs, and otherwise for the latest pass that has run. A lower one must need
 * less memory: where no plan fits, it is halved, down to zero. */
ts_status ts_layer_measure(const ts_layer_call *call, int64_t value, ts_judge_fn judge,
                           int64_t *setting);

#endif
