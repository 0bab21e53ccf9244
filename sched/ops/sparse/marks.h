/* A table's marks: for each block and offset, some words with a bit for each row. */
#ifndef TS_OPS_SPARSE_MARKS_H
#define TS_OPS_SPARSE_MARKS_H

#include <stdint.h>

/* The bits of one of those words that belong to the block's rows before `row`. */
static inline uint64_t ts_marks_before(int64_t row, int word)
{
    int64_t bits = row - 64 * word;
    return bits <= 0 ? 0 : bits >= 64 ? UINT64_MAX : (UINT64_C(1) << bits) - 1;
}

#endif
