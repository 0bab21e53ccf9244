#include "plan/crew.h"

#include "core/integer.h"

/* With this many samples for each member, an uneven deal of them costs less than halos would. */
#define AMPLE_SAMPLES 8

/* The batch needs no halo, and the first axis of space has its halos in the fewest runs of memory.
 * The choice is alike for the tensors of one network, so its stages find them where they need them.
 */
int ts_crew_axis(const ts_machine *machine, const ts_shape *shape)
{
    const ts_crew *crew = &machine->crew;
    int64_t members = ts_crew_members(machine);
    const int64_t *size = shape->size;
    if (crew->marks && crew->axis < shape->rank && size[crew->axis] > 1)
        return crew->axis;
    if (shape->rank < 3 || size[0] >= AMPLE_SAMPLES * members ||
        (size[0] % members == 0 && !crew->is_uneven))
        return 0;
    int longest = 0;
    for (int axis = TS_CHANNEL_AXIS + 1; axis < shape->rank; axis++)
        if (size[axis] >= AMPLE_SAMPLES * members)
            return axis;
        else if (size[axis] > size[longest])
            longest = axis;
    return longest;
}

static int64_t scale(int64_t extent, int64_t part, int64_t whole)
{
    return (int64_t)(((__int128)extent * part + whole / 2) / whole);
}

static int64_t rank_cut(const ts_machine *machine, int64_t extent, int rank)
{
    const int64_t *marks = machine->crew.marks;
    return marks ? scale(extent, marks[rank], marks[ts_crew_ranks(machine)])
                 : scale(extent, ts_crew_first(machine, rank), ts_crew_members(machine));
}

ts_span ts_crew_rank_span(const ts_machine *machine, const int64_t *cuts, int64_t extent, int rank)
{
    if (cuts)
        return (ts_span){ cuts[rank], cuts[rank + 1] };
    return (ts_span){ rank_cut(machine, extent, rank), rank_cut(machine, extent, rank + 1) };
}

static int64_t weight_of(const ts_machine *machine, int first, int end)
{
    int64_t sum = 0;
    for (int member = first; member < end; member++)
        sum += machine->crew.weights ? machine->crew.weights[member] : 1;
    return sum;
}

ts_span ts_crew_member_span(const ts_machine *machine, ts_span run, int rank, int member)
{
    int first = ts_crew_first(machine, rank);
    int64_t all = ts_max(weight_of(machine, first, ts_crew_first(machine, rank + 1)), 1);
    int64_t size = ts_span_size(run);
    return (ts_span){ run.begin + scale(size, weight_of(machine, first, member), all),
                      run.begin + scale(size, weight_of(machine, first, member + 1), all) };
}

int ts_spread_holders(const ts_machine *machine, const ts_spread *spread)
{
    return spread->by_member ? ts_crew_members(machine) : ts_crew_ranks(machine);
}

int ts_spread_own_holder(const ts_machine *machine, const ts_spread *spread, int device)
{
    return spread->by_member ? ts_crew_own_member(machine, device) : ts_crew_own_rank(machine);
}

ts_span ts_spread_users(const ts_machine *machine, const ts_spread *spread, int holder)
{
    if (spread->by_member)
        return (ts_span){ holder, holder + 1 };
    return (ts_span){ ts_crew_first(machine, holder), ts_crew_first(machine, holder + 1) };
}

static int rank_of(const ts_machine *machine, int member)
{
    int low = 0;
    for (int high = ts_crew_ranks(machine); high - low > 1;) {
        int middle = (low + high) / 2;
        *(ts_crew_first(machine, middle) <= member ? &low : &high) = middle;
    }
    return low;
}

ts_box ts_spread_piece(const ts_machine *machine, const ts_spread *spread, const ts_shape *shape,
                       int holder)
{
    ts_box box = ts_box_whole(shape);
    if (!spread->is_cut)
        return box;
    int rank = spread->by_member ? rank_of(machine, holder) : holder;
    ts_span run = ts_crew_rank_span(machine, spread->cuts, shape->size[spread->axis], rank);
    box.span[spread->axis] =
        spread->by_member ? ts_crew_member_span(machine, run, rank, holder) : run;
    return box;
}

int64_t ts_spread_largest(const ts_machine *machine, const ts_spread *spread, const ts_shape *shape)
{
    int64_t largest = 0;
    for (int holder = 0; holder < (spread->is_cut ? ts_spread_holders(machine, spread) : 1);
         holder++) {
        ts_box piece = ts_spread_piece(machine, spread, shape, holder);
        largest = ts_max(largest, ts_box_volume(&piece));
    }
    return largest;
}
