/* What the rules of the operations over a table share. */
#ifndef TS_OPS_SPARSE_RULE_TABLE_H
#define TS_OPS_SPARSE_RULE_TABLE_H

#include "ops/rules.h"
#include "ops/sparse/rule.h"

static inline const ts_table_settings *ts_table_settings_of(const ts_node *node)
{
    return (const ts_table_settings *)node->parameters;
}

/* The node's inputs that are the table. */
static inline unsigned ts_table_inputs(const ts_node *node)
{
    return (TS_INPUT(TS_TABLE_TENSORS) - 1) << ts_table_settings_of(node)->first_tensor;
}

/* Gives the node a row for each target. */
void ts_table_infer(ts_node *node, int64_t columns);

/* For the table's tensors, and for matrices that have the output's columns. */
ts_box ts_table_needs(const ts_node *node, int input, const ts_box *output);

void ts_table_list(const ts_node *node, const ts_box *output, ts_row_set *set);
int64_t ts_table_grain(const ts_node *node, int axis);
ts_status ts_table_check_gradients(const ts_node *node, unsigned gradients);

/* About how many pairs a tile has. */
double ts_table_pairs(const ts_tile *tile);

/* The same node over the way back, from the gradient of its output to that of input 0. */
ts_node ts_table_reversed(const ts_node *node);

ts_table_tile ts_table_tile_of(const ts_tile_call *call);

#define TS_TABLE_OP(its_name, its_kernels)                                               \
    .name = (its_name), .streams = true, .list = ts_table_list, .grain = ts_table_grain, \
    .signature = ts_signature_of_output, .check_gradients = ts_table_check_gradients,    \
    .kernels = TS_ON_ANY_DEVICE(its_kernels)

#endif
