/* The windows that one rank visits in an epoch. Each is computed, so no list is ever held. */
#ifndef TS_DATA_ORDER_H
#define TS_DATA_ORDER_H

#include <tilespill/data.h>

#define TS_SHUFFLE_ROUNDS 8

typedef struct ts_order {
    int64_t windows, rank, ranks;
    int64_t count; /* of this rank's visits */
    int half_bits; /* 0: in order */
    uint64_t keys[TS_SHUFFLE_ROUNDS];
} ts_order;

/* The options have their defaults filled in, and there is at least one window. */
ts_order ts_order_of(const ts_loader_options *options, int64_t windows, int64_t epoch);

int64_t ts_order_window(const ts_order *order, int64_t visit);

#endif
