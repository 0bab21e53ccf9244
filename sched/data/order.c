#include "data/order.h"

#include "core/integer.h"

/* A Feistel network over fewer bits reaches some orders far more often than others. */
#define FEWEST_HALF_BITS 4

/* The output function of SplitMix64. */
static uint64_t scramble(uint64_t value)
{
    value += 0x9e3779b97f4a7c15U;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
    value = (value ^ value >> 27) * 0x94d049bb133111ebU;
    return value ^ value >> 31;
}

static int64_t visits(const ts_loader_options *options, int64_t windows)
{
    if (options->drop_last)
        return windows / options->ranks / options->batch_size * options->batch_size;
    return ts_ceil_div(windows - (options->uneven ? options->rank : 0), options->ranks);
}

ts_order ts_order_of(const ts_loader_options *options, int64_t windows, int64_t epoch)
{
    ts_order order = { .windows = windows,
                       .rank = options->rank,
                       .ranks = options->ranks,
                       .count = visits(options, windows) };
    if (!options->shuffle)
        return order;
    order.half_bits = FEWEST_HALF_BITS;
    while ((windows - 1) >> (2 * order.half_bits))
        order.half_bits++;
    uint64_t key = scramble(options->seed) ^ (uint64_t)epoch;
    for (int round = 0; round < TS_SHUFFLE_ROUNDS; round++)
        order.keys[round] = key = scramble(key);
    return order;
}

/* A permutation of the numbers that have twice `half_bits` bits. */
static uint64_t permute(const ts_order *order, uint64_t number)
{
    uint64_t mask = ((uint64_t)1 << order->half_bits) - 1;
    uint64_t left = number >> order->half_bits;
    uint64_t right = number & mask;
    for (int round = 0; round < TS_SHUFFLE_ROUNDS; round++) {
        uint64_t mixed = left ^ (scramble(right ^ order->keys[round]) & mask);
        left = right;
        right = mixed;
    }
    return left << order->half_bits | right;
}

int64_t ts_order_window(const ts_order *order, int64_t visit)
{
    int64_t window = (visit * order->ranks + order->rank) % order->windows;
    if (order->half_bits == 0)
        return window;
    /* Following its cycle to the next number in range leaves a permutation of that range. */
    do
        window = (int64_t)permute(order, (uint64_t)window);
    while (window >= order->windows);
    return window;
}
