/* Dropout's mask. The element at row-major position i gets number i of a SplitMix64 sequence
 * (Steele, Lea and Flood), whose state is a counter, so any tile can start anywhere in it. */
#ifndef TS_OPS_DROPOUT_MASK_H
#define TS_OPS_DROPOUT_MASK_H

#include <stdint.h>

#include "ops/formula.h"

/* What the state gains from one position to the next. */
#define TS_MASK_STEP UINT64_C(0x9e3779b97f4a7c15)

/* A draw is below 2^53, so that a probability in double precision is a whole threshold. */
#define TS_MASK_BITS 53

TS_FORMULA uint64_t ts_mask_mix(uint64_t state)
{
    state = (state ^ state >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    state = (state ^ state >> 27) * UINT64_C(0x94d049bb133111eb);
    return state ^ state >> 31;
}

TS_FORMULA int64_t ts_mask_draw(uint64_t state)
{
    return (int64_t)(ts_mask_mix(state) >> (64 - TS_MASK_BITS));
}

#endif
