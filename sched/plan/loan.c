#include "plan/loan.h"

#include "core/integer.h"
#include "plan/gather.h"

/* Rows that go to another rank. */
typedef struct delivery {
    int rank;
    ts_ref block, list;
} delivery;

typedef struct lender {
    ts_builder *builder;
    const ts_loan_order *order;
    ts_loan *loan;
    ts_row_set set;
    TS_ARRAY(delivery) deliveries;
    int64_t top;
} lender;

static void list_rows(lender *l, int rank)
{
    const ts_program_node *placed = &l->order->program->nodes[l->order->buffer->lister];
    const ts_node *node = placed->node;
    ts_row_set_clear(&l->set);
    ts_box output;
    if (!ts_division_hull(l->order->division,
                          ts_spread_users(l->order->machine, &l->order->source->spread, rank),
                          placed->output_region, &output))
        return;
    if (ts_span_size(output.span[0]) == node->output.size[0]) {
        ts_row_set_add_span(&l->set, (ts_span){ 0, l->set.rows });
    } else if (node->op->list) {
        node->op->list(node, &output, &l->set);
    } else {
        const int64_t *order = node->op->order(node);
        for (int64_t row = output.span[0].begin; row < output.span[0].end; row++)
            ts_row_set_add(&l->set, order ? order[row] : row);
    }
}

static ts_span rows_of_rank(const lender *l, int rank)
{
    const ts_home *source = l->order->source;
    return ts_spread_piece(l->order->machine, &source->spread, source->shape, rank).span[0];
}

/* The first run of listed rows from `row` on that lies before `end`. */
static ts_span next_run(const lender *l, int64_t row, int64_t end)
{
    ts_span run = ts_row_set_next(&l->set, row);
    return (ts_span){ ts_min(run.begin, end), ts_min(run.end, end) };
}

/* Appends the listed rows that lie in `within` to the plan's lists, counted from its start. */
static ts_status record_rows(lender *l, ts_span within)
{
    for (ts_span run = next_run(l, within.begin, within.end); ts_span_size(run) > 0;
         run = next_run(l, run.end, within.end))
        for (int64_t row = run.begin; row < run.end; row++)
            TS_TRY_PUSH(l->builder->plan->halos, row - within.begin);
    return TS_OK;
}

/* The plan's lists from `first` on. */
static ts_ref list_since(ts_builder *builder, int64_t first)
{
    ts_block block = { .offset = first * (int64_t)sizeof(int64_t),
                       .device = -1,
                       .tensor = -1,
                       .space = TS_SPACE_HALOS,
                       .dtype = TS_INT64,
                       .is_constant = true };
    return ts_builder_kept_block(builder, block,
                                 &(ts_box){ 1, { { 0, builder->plan->halos.count - first } } });
}

static ts_box box_of_rows(const lender *l, ts_span rows)
{
    ts_box box = ts_box_whole(l->order->source->shape);
    box.span[0] = rows;
    return box;
}

static ts_ref add_block(lender *l, int64_t rows)
{
    ts_box box = box_of_rows(l, (ts_span){ 0, rows });
    ts_block block = { .offset = l->top,
                       .device = -1,
                       .tensor = (int32_t)l->order->source->tensor,
                       .space = TS_SPACE_SHELF + TS_SHELF_HOST,
                       .dtype = (uint8_t)l->order->buffer->dtype };
    l->top += ts_round_up(ts_box_bytes(&box, block.dtype), TS_SLOT_ALIGNMENT);
    return ts_builder_kept_block(l->builder, block, &box);
}

static int64_t place_of(const ts_loan *loan, int64_t row)
{
    int64_t first = 0;
    for (int64_t end = loan->rows.count; first < end;) {
        int64_t middle = first + (end - first) / 2;
        if (loan->rows.at[middle] < row)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* The part of the loan's block that comes from a rank. The block is -1 if there is none. */
static ts_ref part_from(const lender *l, int rank)
{
    ts_span theirs = rows_of_rank(l, rank);
    ts_box box =
        box_of_rows(l, (ts_span){ place_of(l->loan, theirs.begin), place_of(l->loan, theirs.end) });
    return ts_box_volume(&box) > 0 ? (ts_ref){ l->loan->block, ts_builder_box(l->builder, &box) }
                                   : (ts_ref){ -1, -1 };
}

static ts_status borrow_rows(lender *l, ts_span within)
{
    for (ts_span run = next_run(l, within.begin, within.end); ts_span_size(run) > 0;
         run = next_run(l, run.end, within.end))
        for (int64_t row = run.begin; row < run.end; row++)
            TS_TRY_PUSH(l->loan->rows, row);
    return TS_OK;
}

static ts_status open_loan(lender *l)
{
    ts_loan *loan = l->loan;
    TS_TRY(borrow_rows(l, (ts_span){ 0, loan->own.begin }));
    TS_TRY(borrow_rows(l, (ts_span){ loan->own.end, l->set.rows }));
    loan->block = add_block(l, loan->rows.count).block;
    return TS_OK;
}

/* Notes what another rank lists of our piece. */
static ts_status lend(lender *l, int rank)
{
    ts_builder *builder = l->builder;
    int64_t first = builder->plan->halos.count;
    TS_TRY(record_rows(l, l->loan->own));
    int64_t count = builder->plan->halos.count - first;
    if (count == 0)
        return TS_OK;
    ts_box sent = box_of_rows(l, (ts_span){ 0, count });
    l->loan->bytes_sent += ts_box_bytes(&sent, l->order->buffer->dtype);
    TS_TRY_PUSH(l->deliveries, (delivery){ rank, add_block(l, count), list_since(builder, first) });
    return TS_OK;
}

static ts_status take(lender *l)
{
    ts_builder *builder = l->builder;
    const ts_machine *machine = l->order->machine;
    int ranks = ts_crew_ranks(machine);
    l->loan->own = rows_of_rank(l, ts_crew_own_rank(machine));
    TS_TRY(ts_row_set_create(l->order->source->shape->size[0], &l->set));
    for (int rank = 0; rank < ranks; rank++) {
        list_rows(l, rank);
        TS_TRY(rank == ts_crew_own_rank(machine) ? open_loan(l) : lend(l, rank));
    }
    TS_TRY(builder->status);
    for (int device = 0; device < machine->device_count; device++) {
        ts_builder_begin_strand(builder, device);
        for (const delivery *d = l->deliveries.at; d < l->deliveries.at + l->deliveries.count; d++)
            ts_gather_share(builder, machine, device, d->block,
                            ts_home_ref(builder, l->order->source, 0), d->list);
        ts_builder_end_strand(builder);
    }
    ts_builder_end_phase(builder);

    ts_builder_begin_strand(builder, 0);
    for (int rank = 0; rank < ranks; rank++) {
        ts_ref part = part_from(l, rank);
        if (rank != ts_crew_own_rank(l->order->machine) && part.block >= 0)
            ts_builder_post(builder, TS_STEP_RECEIVE, TS_LANE_HOST, rank, part);
    }
    for (int64_t i = 0; i < l->deliveries.count; i++)
        ts_builder_post(builder, TS_STEP_SEND, TS_LANE_HOST, l->deliveries.at[i].rank,
                        l->deliveries.at[i].block);
    ts_builder_await(builder, TS_LANE_HOST);
    ts_builder_end_strand(builder);
    ts_builder_end_phase(builder);
    return builder->status;
}

void ts_loan_take(ts_builder *builder, const ts_loan_order *order, int64_t *host_top, ts_loan *out)
{
    if (builder->status != TS_OK || ts_shape_volume(order->source->shape) == 0)
        return;
    lender l = { builder, order, out, .top = *host_top };
    builder->status = take(&l);
    *host_top = l.top;
    ts_row_set_release(&l.set);
    ts_free(l.deliveries.at);
}

ts_ref ts_loan_list(ts_builder *builder, const ts_loan *loan, ts_held held, int64_t listed,
                    const int64_t *order, ts_span places)
{
    ts_plan *plan = builder->plan;
    int64_t first = plan->halos.count;
    if (builder->status == TS_OK)
        builder->status = TS_RESERVE(plan->halos, first + ts_span_size(places));
    if (builder->status != TS_OK)
        return (ts_ref){ -1, -1 };
    held.halo = plan->halos.at + listed;
    for (int64_t place = places.begin; place < places.end; place++) {
        int64_t row = order ? order[ts_held_row(&held, place)] : ts_held_row(&held, place);
        bool is_own = row >= loan->own.begin && row < loan->own.end;
        plan->halos.at[plan->halos.count++] = is_own ? row - loan->own.begin : ~place_of(loan, row);
    }
    return list_since(builder, first);
}
