#include "core/integer.h"
#include "ops/isa_variants.h"
#include "ops/sparse/cpu.h"
#include "ops/sparse/marks.h"

#define BLOCKS_IN_SHARE 4
#define SHARES_OF_THREAD 64

/* The pairs before a target, as if each block's were spread evenly, and one for each row. */
static int64_t work_before(const ts_table_tile *table, int64_t target)
{
    int64_t row = target + table->skipped;
    int64_t block = ts_min(row / TS_BLOCK_ROWS, table->blocks - 1);
    const int64_t *starts = table->starts + block;
    return row + starts[0] +
           (starts[1] - starts[0]) * (row - block * TS_BLOCK_ROWS) / TS_BLOCK_ROWS;
}

static int64_t share_begin(const ts_table_tile *table, int64_t share, int64_t shares)
{
    if (share == 0 || share == shares)
        return share ? table->targets : 0;
    int64_t first = work_before(table, 0);
    int64_t wanted = first + (work_before(table, table->targets) - first) * share / shares;
    int64_t low = 0;
    for (int64_t high = table->targets; low < high;) {
        int64_t middle = (low + high) / 2;
        if (work_before(table, middle) < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    /* Both sides of a cut inside a block would unpack it, and have shorter lists. */
    if (table->blocks < 2 * shares)
        return low;
    return ts_max((low + table->skipped) / TS_BLOCK_ROWS * TS_BLOCK_ROWS - table->skipped, 0);
}

void ts_table_visit(const ts_table_tile *table, int threads, double work, ts_table_visitor *visit,
                    const void *job)
{
    int64_t pairs = work_before(table, table->targets) - work_before(table, 0);
    int64_t rounds = ts_min(table->blocks / (threads * BLOCKS_IN_SHARE) + 1, SHARES_OF_THREAD);
    int64_t shares = (double)pairs * work < TS_SPARSE_PARALLEL_FROM ? 1 : threads * rounds;
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (shares > 1)
    for (int64_t share = 0; share < shares; share++) {
        int64_t end = share_begin(table, share + 1, shares);
        for (int64_t begin = share_begin(table, share, shares); begin < end;) {
            int64_t next = ts_table_block_end(table, begin, end);
            visit(job, begin, next);
            begin = next;
        }
    }
}

TS_INLINED void skip_offsets(ts_pair_walk *walk)
{
    const uint64_t *marks = ts_table_marks(walk->table, walk->block, 0);
    int64_t pairs = 0;
    for (int64_t word = 0; word < walk->offset * TS_BLOCK_WORDS; word++)
        pairs += __builtin_popcountll(marks[word]);
    walk->pair += pairs;
}

TS_ISA_VARIANTS(skip_offsets, (ts_pair_walk * walk), (walk));

void ts_pair_walk_start(ts_pair_walk *walk, const ts_table_tile *table, int64_t first_target,
                        int64_t end_target, int64_t first_offset, int64_t end_offset)
{
    walk->table = table;
    walk->block = (first_target + table->skipped) / TS_BLOCK_ROWS;
    walk->first_row = (first_target + table->skipped) % TS_BLOCK_ROWS;
    walk->end_row = walk->first_row + end_target - first_target;
    walk->offset = first_offset;
    walk->end_offset = end_offset;
    walk->pair = table->starts[walk->block] - table->starts[0];
    walk->lists = walk->next_list = 0;
    if (first_offset)
        skip_offsets_variants[ts_cpu_isa()](walk);
}

/* Writes eight numbers at a time, some of them past the end: a loop over single bits would end with
 * a branch that cannot be predicted. */
TS_INLINED int unpack_word(uint64_t bits, int64_t first, int64_t *targets)
{
    int count = __builtin_popcountll(bits);
    do {
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++, bits &= bits - 1)
            *targets++ = first + __builtin_ctzll(bits | UINT64_C(1) << 63);
    } while (bits);
    return count;
}

TS_INLINED void look_up(const int64_t *rows, const int64_t *numbers, int64_t count, int64_t *out)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        out[i] = rows[numbers[i]];
}

TS_INLINED void find_places(const ts_table_tile *table, const int64_t *rows, int64_t count,
                            int64_t *places)
{
    const ts_held copy = table->held;
    if (table->source_rows) {
        look_up(table->source_rows, rows, count, places);
        if (!copy.begin && !copy.before && !copy.after)
            return;
        rows = places;
    }
    if (copy.before || copy.after) {
        for (int64_t i = 0; i < count; i++)
            places[i] = ts_held_place(&copy, rows[i]);
        return;
    }
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        places[i] = rows[i] - copy.begin;
}

TS_INLINED bool is_empty(const uint64_t *marks)
{
    uint64_t any = 0;
    for (int word = 0; word < TS_BLOCK_WORDS; word++)
        any |= marks[word];
    return !any;
}

TS_INLINED void unpack(ts_pair_walk *walk)
{
    const ts_table_tile *table = walk->table;
    uint64_t before[TS_BLOCK_WORDS], inside[TS_BLOCK_WORDS];
    for (int word = 0; word < TS_BLOCK_WORDS; word++) {
        before[word] = ts_marks_before(walk->first_row, word);
        inside[word] = ts_marks_before(walk->end_row, word) & ~before[word];
    }

    /* The pairs of a whole block lie end to end, so their places are found together. */
    bool is_whole = walk->first_row == 0 && walk->end_row == TS_BLOCK_ROWS;
    int64_t first_pair = walk->pair, used = 0;
    walk->lists = walk->next_list = 0;
    for (; walk->offset < walk->end_offset && walk->lists < TS_WALK_LISTS &&
           used + TS_BLOCK_ROWS <= TS_WALK_PAIRS;
         walk->offset++) {
        const uint64_t *marks = ts_table_marks(table, walk->block, walk->offset);
        if (is_empty(marks))
            continue;
        int64_t first = walk->pair, count = 0;
        for (int word = 0; word < TS_BLOCK_WORDS; word++) {
            first += __builtin_popcountll(marks[word] & before[word]);
            walk->pair += __builtin_popcountll(marks[word]);
            count += unpack_word(marks[word] & inside[word], 64 * word - walk->first_row,
                                 walk->targets + used + count);
        }
        if (!count)
            continue;
        if (!is_whole)
            find_places(table, table->rows + first, count, walk->places + used);
        walk->list[walk->lists++] =
            (ts_pair_list){ ts_table_kernel_offset(table, walk->offset), count, walk->places + used,
                            walk->targets + used };
        used += count;
    }
    if (is_whole && used)
        find_places(table, table->rows + first_pair, used, walk->places);
    if (table->target_rows)
        look_up(table->target_rows + walk->block * TS_BLOCK_ROWS + walk->first_row, walk->targets,
                used, walk->targets);
    int64_t last = used ? walk->places[used - 1] : 0;
    for (int i = 0; i < TS_WALK_AHEAD; i++)
        walk->places[used + i] = last;
}

TS_ISA_VARIANTS(unpack, (ts_pair_walk * walk), (walk));

const ts_pair_list *ts_pair_walk_next(ts_pair_walk *walk)
{
    if (walk->next_list == walk->lists && walk->offset < walk->end_offset)
        unpack_variants[ts_cpu_isa()](walk);
    return walk->next_list < walk->lists ? &walk->list[walk->next_list++] : NULL;
}
