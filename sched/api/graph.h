/* A public graph's insides. */
#ifndef TS_API_GRAPH_H
#define TS_API_GRAPH_H

#include "api/layer.h"
#include "core/array.h"

/* Index 0 of each pair is for the value, and 1 for its gradient. */
typedef struct ts_layer {
    const ts_layer_kind *kind; /* NULL for an input */
    void *settings;            /* owned, with the operands after them */
    const ts_value *inputs;
    int input_count;
    char name[TS_MAX_NAME_BYTES];
    char titles[2][TS_MAX_NAME_BYTES + 64]; /* for messages */
    bool bound[2];
    ts_tensor tensors[2];
    bool judged; /* `judgement` has been measured */
    int64_t judgement;
    bool is_parameter;
    int64_t pooled_count; /* over all ranks, as it last was; 0 if it is not known */
    ts_pairs *pairs;      /* of an input, in place of tensors; a reference */
    int row_operands;     /* the first so many are taken row by row, if they are matrices */
    bool is_sparse;       /* its operands are features, and then pairs */
} ts_layer;

struct ts_graph {
    uint64_t serial;
    TS_ARRAY(ts_layer) layers; /* value v is entry v - 1 */
    int64_t dropouts;          /* how many of them are dropout */
    int retreats;          /* times that every judgement is halved, since the plan did not fit */
    bool pools;            /* its passes are data parallel */
    int64_t fold_elements; /* of a tile, if the latest pass may fold; see api/sparse/order.h */
    ts_lowering *lowering; /* the latest, while it still holds */
    /* Why the latest TS_VALUE_FAILED was given. */
    ts_status failure_status;
    char failure[TS_MESSAGE_BYTES];
};

static inline ts_layer *ts_graph_layer(const ts_graph *graph, ts_value value)
{
    return &graph->layers.at[value - 1];
}

static inline bool ts_layer_is_output(const ts_layer *layer)
{
    return layer->kind && (layer->bound[0] || layer->bound[1]);
}

ts_status ts_graph_check(const ts_graph *graph);

/* Fails unless the graph has returned this value. */
ts_status ts_graph_check_value(const ts_graph *graph, const char *what, ts_value value);

/* After a change that the lowering depends on. */
void ts_graph_forget_lowering(ts_graph *graph);

#endif
