/* One ts_conv_vectors. The including file defines NAME(), TARGET, LANES, ROWS and
 * BLOCK_VECTORS. */
/* clang-format off */

typedef float NAME(vector)
    __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));
#define VECTOR NAME(vector)

#include "ops/conv/cpu_vectors_block.inc"
#include "ops/conv/cpu_vectors_winograd.inc"

TARGET static void NAME(multiply_panel)(int64_t depth, const float *rows, const float *columns,
                                        float *sums)
{
    VECTOR total[ROWS][TS_PANEL_VECTORS];
    UNROLL for (int r = 0; r < ROWS; r++)
        UNROLL for (int v = 0; v < TS_PANEL_VECTORS; v++)
            total[r][v] = (VECTOR){ 0 };

    const VECTOR *column = (const VECTOR *)columns;
    for (int64_t i = 0; i < depth; i++, rows += ROWS, column += TS_PANEL_VECTORS)
        UNROLL for (int r = 0; r < ROWS; r++)
            UNROLL for (int v = 0; v < TS_PANEL_VECTORS; v++)
                total[r][v] += rows[r] * column[v];

    UNROLL for (int r = 0; r < ROWS; r++)
        UNROLL for (int v = 0; v < TS_PANEL_VECTORS; v++)
            ((VECTOR *)sums)[r * TS_PANEL_VECTORS + v] += total[r][v];
}

TARGET static void NAME(pack_columns)(const float *from, int64_t step, int64_t count, float *to)
{
    for (int64_t i = 0; i < count; i++)
        ((VECTOR *)to)[i * TS_PANEL_VECTORS] = *(const VECTOR *)(from + i * step);
}

TARGET static void NAME(pack_rows)(const float *from, int64_t step, int64_t count, float *to)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * ROWS, from + i * step, ROWS * sizeof *to);
}

TARGET static void NAME(multiply_channels)(const float *a, int64_t a_step, const float *b,
                                           int64_t count, int64_t channels, float *sums)
{
    enum { CHAINS = 4 }; /* independent sums, to cover the latency of a multiply-add */
    int64_t c = 0;
    for (; c + LANES <= channels; c += LANES) {
        VECTOR total[CHAINS] = { { 0 } };
        int64_t i = 0;
        for (; i + CHAINS <= count; i += CHAINS)
            UNROLL for (int j = 0; j < CHAINS; j++)
                total[j] += *(const VECTOR *)(a + (i + j) * a_step + c) *
                            *(const VECTOR *)(b + (i + j) * channels + c);
        for (; i < count; i++)
            total[0] +=
                *(const VECTOR *)(a + i * a_step + c) * *(const VECTOR *)(b + i * channels + c);
        *(VECTOR *)(sums + c) += (total[0] + total[1]) + (total[2] + total[3]);
    }
    for (; c < channels; c++) {
        float total = 0;
        for (int64_t i = 0; i < count; i++)
            total += a[i * a_step + c] * b[i * channels + c];
        sums[c] += total;
    }
}

/* One vector of one group's result channels, from `first`. */
TARGET static inline void NAME(add_taps_to_vector)(const ts_conv_tap *taps, int count,
                                                   const ts_conv_channels *channels,
                                                   const ts_conv_pixels *results, int64_t group,
                                                   int64_t first)
{
    VECTOR total[TS_TAP_PIXELS];
    UNROLL for (int i = 0; i < TS_TAP_PIXELS; i++)
        total[i] = (VECTOR){ 0 };
    for (const ts_conv_tap *tap = taps; tap < taps + count; tap++)
        for (int64_t c = group * channels->source; c < (group + 1) * channels->source; c++) {
            VECTOR weights = *(const VECTOR *)(tap->weights + c * channels->padded + first);
            UNROLL for (int i = 0; i < TS_TAP_PIXELS; i++)
                total[i] += tap->sources[i][c] * weights;
        }

    int64_t left = channels->result - first;
    UNROLL for (int i = 0; i < TS_TAP_PIXELS; i++) {
        if (i == results->count)
            break;
        float *to = results->first + i * results->step + group * channels->result + first;
        VECTOR sum = total[i];
        if (left >= LANES)
            *(VECTOR *)to += sum;
        else
            for (int lane = 0; lane < left; lane++)
                to[lane] += sum[lane];
    }
}

TARGET static void NAME(add_taps)(const ts_conv_tap *taps, int count,
                                  const ts_conv_channels *channels, const ts_conv_pixels *results)
{
    for (int64_t group = 0; group < channels->groups; group++)
        for (int64_t first = 0; first < channels->result; first += LANES)
            NAME(add_taps_to_vector)(taps, count, channels, results, group, first);
}

static const ts_conv_vectors NAME(vectors) = {
    LANES, ROWS, (int64_t)BLOCK_VECTORS * LANES,
    NAME(multiply_panel), NAME(pack_columns), NAME(pack_rows), NAME(multiply_channels),
    NAME(add_taps), NAME(multiply_block), NAME(spread_window), NAME(spread_quad),
    NAME(spread_filter), NAME(gather_quad), NAME(gather_filter),
};

#undef VECTOR
#undef NAME
#undef TARGET
#undef LANES
#undef ROWS
#undef BLOCK_VECTORS
