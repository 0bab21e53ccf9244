#include "ops/sparse/rule_table.h"

#include "ops/sparse/marks.h"

static const ts_table *table_of(const ts_node *node)
{
    return ts_table_settings_of(node)->forth.table;
}

void ts_table_infer(ts_node *node, int64_t columns)
{
    node->output = (ts_shape){ 2, { table_of(node)->targets, columns } };
    ts_node_set_types(node, ts_table_inputs(node), TS_INT64);
}

ts_box ts_table_needs(const ts_node *node, int input, const ts_box *output)
{
    const ts_table *table = table_of(node);
    ts_span blocks = ts_blocks_of_rows(output->span[0]);
    switch (input - ts_table_settings_of(node)->first_tensor) {
    case TS_TABLE_MARKS:
        return ts_rows_of_input(node, input, blocks);
    case TS_TABLE_STARTS:
        return ts_rows_of_input(node, input, ts_starts_entries(blocks));
    case TS_TABLE_ROWS:
        return ts_rows_of_input(node, input, ts_starts_items(&table->starts, blocks));
    default:
        break;
    }
    ts_box box = *output;
    if (node->op->listed & TS_INPUT(input))
        box.span[0] =
            ts_estimate_sources(output->span[0], table->targets, table->sources, table->offsets);
    return box;
}

static void list_source(const ts_node *node, int64_t source, ts_row_set *set)
{
    const int64_t *rows = ts_table_settings_of(node)->source_rows;
    ts_row_set_add(set, rows ? rows[source] : source);
}

static void list_part_of_block(const ts_node *node, int64_t block, ts_span targets, ts_row_set *set)
{
    const ts_table *table = table_of(node);
    int64_t words = table->offsets * TS_BLOCK_WORDS;
    int64_t first = block * TS_BLOCK_ROWS;
    const int64_t *row = table->rows + table->starts.at[block];
    for (int64_t word = 0; word < words; word++) {
        int place = (int)(word % TS_BLOCK_WORDS);
        uint64_t bits = table->marks[block * words + word];
        int begin = __builtin_popcountll(bits & ts_marks_before(targets.begin - first, place));
        int end = __builtin_popcountll(bits & ts_marks_before(targets.end - first, place));
        for (int i = begin; i < end; i++)
            list_source(node, row[i], set);
        row += __builtin_popcountll(bits);
    }
}

void ts_table_list(const ts_node *node, const ts_box *output, ts_row_set *set)
{
    const ts_table *table = table_of(node);
    ts_span targets = output->span[0];
    if (!table->marks) {
        ts_row_set_add_span(set, ts_table_needs(node, 0, output).span[0]);
        return;
    }
    ts_span blocks = ts_blocks_of_rows(targets);
    for (int64_t block = blocks.begin; block < blocks.end; block++) {
        if (block * TS_BLOCK_ROWS < targets.begin ||
            ts_min((block + 1) * TS_BLOCK_ROWS, table->targets) > targets.end) {
            list_part_of_block(node, block, targets, set);
            continue;
        }
        const int64_t *end = table->rows + table->starts.at[block + 1];
        for (const int64_t *row = table->rows + table->starts.at[block]; row < end; row++)
            list_source(node, *row, set);
    }
}

int64_t ts_table_grain(const ts_node *node, int axis)
{
    if (ts_table_settings_of(node)->scatters)
        return TS_GRAIN_WHOLE;
    return axis == 0 ? TS_BLOCK_ROWS : 1;
}

ts_status ts_table_check_gradients(const ts_node *node, unsigned gradients)
{
    if (!(gradients & TS_INPUT(0)) || ts_table_settings_of(node)->back.table)
        return TS_OK;
    return ts_fail(TS_ERR_ARGUMENT,
                   "a gradient is wanted for the input of %s, but its pairs have no way back; make "
                   "them without forward_only",
                   node->op->name);
}

double ts_table_pairs(const ts_tile *tile)
{
    const ts_table *table = table_of(tile->node);
    return (double)table->starts.total * (double)ts_span_size(tile->output.span[0]) /
           (double)table->targets;
}

ts_node ts_table_reversed(const ts_node *node)
{
    const ts_table_settings *ours = ts_table_settings_of(node);
    ts_node result = *node;
    result.input_count = ours->first_tensor + TS_TABLE_TENSORS;
    result.inputs[0] = node->output;
    result.output = node->inputs[0];
    *(ts_table_settings *)result.parameters =
        (ts_table_settings){ .forth = ours->back,
                             .back = ours->forth,
                             .serial = ours->serial,
                             .first_tensor = ours->first_tensor,
                             .transposed = true };
    return result;
}

ts_table_tile ts_table_tile_of(const ts_tile_call *call)
{
    const ts_table_settings *settings = ts_table_settings_of(call->tile.node);
    void *const *tensors = call->inputs + settings->first_tensor;
    ts_span targets = call->tile.output.span[0];
    return (ts_table_tile){ .marks = tensors[TS_TABLE_MARKS],
                            .starts = tensors[TS_TABLE_STARTS],
                            .rows = tensors[TS_TABLE_ROWS],
                            .blocks = ts_span_size(ts_blocks_of_rows(targets)),
                            .offsets = settings->forth.table->offsets,
                            .skipped = targets.begin % TS_BLOCK_ROWS,
                            .targets = ts_span_size(targets),
                            .mirrored = settings->forth.mirrored,
                            .held = call->listed[0].held,
                            .source_rows = settings->source_rows,
                            .target_rows = settings->target_rows };
}
