/* What a broadcast does with each pair of elements. */
#ifndef TS_OPS_BROADCAST_COMBINE_H
#define TS_OPS_BROADCAST_COMBINE_H

typedef enum ts_combine {
    TS_COMBINE_SCALE, /* the first operand times a constant; there is no second */
    TS_COMBINE_ADD,
    TS_COMBINE_MULTIPLY,
} ts_combine;

#endif
