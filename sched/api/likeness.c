#include "api/likeness.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/integer.h"
#include "core/text.h"
#include "tensor/tensor.h"

/* What must be alike of one argument. */
typedef struct outline {
    ts_shape shape;
    int64_t tensor, dtype, memory;
    int64_t axis; /* -1 if it is whole */
} outline;

typedef struct call {
    ts_digest graph, arguments;
    int64_t count, precision, seed, kind;
    uint64_t dropout_seeds; /* a hash */
} call;

static outline outline_of(const ts_argument *argument)
{
    const ts_tensor *memory = &argument->memory;
    return (outline){ ts_tensor_shape(memory), argument->tensor, memory->dtype, memory->memory,
                      memory->part.is_part ? memory->part.axis : -1 };
}

/* The graph's own digest has addresses in it, as have the parameters of some operations. */
static ts_digest graph_digest(const ts_dag *graph)
{
    ts_digest digest = { 0 };
    for (const ts_vertex *v = graph->vertices; v < graph->vertices + graph->count; v++) {
        const ts_op *op = v->node.op;
        ts_digest_add(&digest, &v->node.output, sizeof v->node.output);
        if (!op)
            continue;
        ts_digest_word(&digest, ts_hash(0, op->name, strlen(op->name)));
        ts_digest_add(&digest, v->inputs, (size_t)v->node.input_count * sizeof *v->inputs);
        if (!op->listed && !op->on_caller && !op->has_addresses)
            ts_digest_add(&digest, v->node.parameters, sizeof v->node.parameters);
    }
    return digest;
}

static call call_of(const ts_binding *b)
{
    const ts_errand *errand = b->errand;
    call c = { .graph = graph_digest(errand->graph),
               .count = errand->count,
               .precision = errand->precision * 2 + b->machine.traits.half_tiles,
               .seed = (int64_t)errand->seed,
               .kind = errand->defers + 2 * errand->plan_only + 4 * errand->sums };
    if (errand->dropout_seeds)
        c.dropout_seeds = ts_hash(0, errand->dropout_seeds,
                                  (size_t)errand->dropout_seed_count * sizeof(uint64_t));
    for (int i = 0; i < errand->count; i++) {
        outline o = outline_of(&errand->arguments[i]);
        ts_digest_add(&c.arguments, &o, sizeof o);
    }
    return c;
}

/* The first rank whose speech is not that of rank 0; or 0. */
static int dissenter(const ts_team *team, size_t bytes)
{
    for (int rank = 1; rank < ts_team_count(team); rank++)
        if (memcmp(ts_team_speech(team, rank), ts_team_speech(team, 0), bytes) != 0)
            return rank;
    return 0;
}

static ts_label describe(const outline *o)
{
    ts_label label = ts_shape_label(&o->shape);
    size_t used = strlen(label.text);
    used += (size_t)snprintf(label.text + used, sizeof label.text - used, " %s%s",
                             ts_dtype_name((ts_dtype)o->dtype),
                             o->memory == TS_MEMORY_HOST ? "" : " on a GPU");
    if (o->axis >= 0 && used < sizeof label.text)
        snprintf(label.text + used, sizeof label.text - used, " in parts along axis %d",
                 (int)o->axis);
    return label;
}

static ts_status name_unlike_argument(const ts_binding *b)
{
    for (const ts_argument *a = b->errand->arguments; a < b->errand->arguments + b->errand->count;
         a++) {
        outline own = outline_of(a);
        own.tensor = 0;
        TS_TRY(ts_team_meet(b->team, &own, sizeof own));
        int rank = dissenter(b->team, sizeof own);
        if (rank)
            return ts_fail(TS_ERR_ARGUMENT,
                           "the ranks disagree on %s: it is %s on rank 0, and %s on rank %d; %s",
                           a->name, describe(ts_team_speech(b->team, 0)).text,
                           describe(ts_team_speech(b->team, rank)).text, rank,
                           b->errand->sums ? "give every rank the same parameters"
                                           : "give each the shape of the whole tensor");
    }
    return TS_OK;
}

static ts_status check_call(const ts_binding *b)
{
    call own = call_of(b);
    TS_TRY(ts_team_meet(b->team, &own, sizeof own));
    int rank = dissenter(b->team, sizeof own);
    if (!rank)
        return TS_OK;
    call first = *(const call *)ts_team_speech(b->team, 0);
    call other = *(const call *)ts_team_speech(b->team, rank);
    bool counts_agree = true;
    for (int r = 0; r < ts_team_count(b->team); r++)
        counts_agree &= ((const call *)ts_team_speech(b->team, r))->count == first.count;
    if (counts_agree)
        TS_TRY(name_unlike_argument(b));
    const char *what = first.count != other.count           ? "the number of tensors"
                       : first.kind != other.kind           ? "which call this is"
                       : first.precision != other.precision ? "the precision"
                       : first.seed != other.seed           ? "the seed"
                       : first.dropout_seeds != other.dropout_seeds
                           ? "dropout_seeds"
                           : "the layers, or their options";
    return ts_fail(TS_ERR_ARGUMENT, "ranks 0 and %d disagree on %s; make the same call on each",
                   rank, what);
}

static ts_status gather_cuts(const ts_binding *b, const ts_argument *argument, int64_t *cuts)
{
    const ts_part *part = &argument->memory.part;
    ts_team *team = b->machine.crew.team;
    ts_span own = { part->begin, part->end };
    int64_t extent = argument->memory.shape[part->axis];
    TS_TRY(ts_team_meet(team, &own, sizeof own));
    cuts[0] = 0;
    for (int rank = 0; rank < ts_team_count(team); rank++) {
        ts_span theirs = team ? *(const ts_span *)ts_team_speech(team, rank) : own;
        if (theirs.begin != cuts[rank] || (rank == ts_team_count(team) - 1 && theirs.end != extent))
            return ts_fail(TS_ERR_ARGUMENT,
                           "rank %d has %" PRId64 " to %" PRId64
                           " of axis %d of %s; %s from 0 to %" PRId64,
                           rank, theirs.begin, theirs.end, part->axis, argument->name,
                           team ? "the ranks' parts must follow one another"
                                : "without ranks that share a sample, a part must go",
                           extent);
        cuts[rank + 1] = theirs.end;
    }
    return TS_OK;
}

/* The work is shared out as the largest input is. Both passes of a step have the same inputs. */
static ts_status gather_parts(ts_binding *b)
{
    ts_crew *crew = &b->machine.crew;
    int64_t row = ts_team_count(crew->team) + 1;
    int64_t parts = 0;
    for (int i = 0; i < b->errand->count; i++)
        parts += b->errand->arguments[i].memory.part.is_part != 0;
    TS_TRY(TS_RESERVE(b->cuts, parts * row));
    b->request.cuts = b->cuts.at;

    int64_t largest = 0;
    for (int i = 0; i < b->errand->count; i++) {
        const ts_argument *a = &b->errand->arguments[i];
        if (!a->memory.part.is_part)
            continue;
        int64_t *cuts = b->cuts.at + b->cuts.count;
        TS_TRY(gather_cuts(b, a, cuts));
        if (!crew->team)
            continue;
        b->cuts.count += row;
        b->operands[i].part = b->cuts.count / row;
        b->operands[i].axis = a->memory.part.axis;
        ts_shape shape = ts_tensor_shape(&a->memory);
        if (!a->is_result && !ts_is_gradient(a->tensor) && ts_shape_volume(&shape) > largest) {
            largest = ts_shape_volume(&shape);
            crew->marks = cuts;
            crew->axis = a->memory.part.axis;
        }
    }
    return TS_OK;
}

ts_status ts_likeness_check(ts_binding *binding)
{
    if (binding->machine.crew.team)
        TS_TRY(check_call(binding));
    return gather_parts(binding);
}
