/* The matrix product of cpu_vectors.inc. Its sums fill the registers: TS_BLOCK_ROWS rows of
 * BLOCK_VECTORS vectors. */
/* clang-format off */

/* `rows` and `vectors` are constants. It fetches `lines` cache lines from `next`, one a step. */
TARGET TS_INLINED void NAME(multiply_corner)(const ts_conv_block *block, int64_t row, int64_t column,
                                             int rows, int vectors, const float *next, int64_t lines)
{
    VECTOR total[TS_BLOCK_ROWS][BLOCK_VECTORS];
    const float *left[TS_BLOCK_ROWS];
    UNROLL for (int r = 0; r < rows; r++) {
        left[r] = block->left + (row + r) * block->left_row_step;
        UNROLL for (int v = 0; v < vectors; v++)
            total[r][v] = (VECTOR){ 0 };
    }

    const float *right = block->right + column;
    int64_t left_step = block->left_depth_step, right_step = block->right_step;
    int64_t end = block->depth * left_step;
    int64_t pace = ts_min(lines * 64 / block->depth, 64); /* bytes */
    const char *ahead = (const char *)next;
    for (int64_t at = 0; at < end; at += left_step, right += right_step, ahead += pace) {
        __builtin_prefetch(ahead, 0, 2);
        VECTOR factors[BLOCK_VECTORS];
        UNROLL for (int v = 0; v < vectors; v++)
            factors[v] = ((const VECTOR *)right)[v];
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < vectors; v++)
                total[r][v] += left[r][at] * factors[v];
    }

    float *sums = block->sums + row * block->sum_step + column;
    int64_t sum_step = block->sum_step;
    if (block->adds) {
        UNROLL for (int r = 0; r < rows; r++)
            UNROLL for (int v = 0; v < vectors; v++)
                total[r][v] += ((VECTOR *)(sums + r * sum_step))[v];
    }
    UNROLL for (int r = 0; r < rows; r++)
        UNROLL for (int v = 0; v < vectors; v++)
            ((VECTOR *)(sums + r * sum_step))[v] = total[r][v];
}

TARGET TS_INLINED void NAME(multiply_columns)(const ts_conv_block *block, int64_t column, int vectors,
                                              const float *next, int64_t lines)
{
    int64_t row = 0;
    for (; row + TS_BLOCK_ROWS <= block->rows; row += TS_BLOCK_ROWS, next += lines * 16)
        NAME(multiply_corner)(block, row, column, TS_BLOCK_ROWS, vectors, next, lines);
    for (; row + 2 <= block->rows; row += 2)
        NAME(multiply_corner)(block, row, column, 2, vectors, block->right, 0);
    if (row < block->rows)
        NAME(multiply_corner)(block, row, column, 1, vectors, block->right, 0);
}

TARGET static void NAME(multiply_block)(const ts_conv_block *block)
{
    enum { WIDTH = BLOCK_VECTORS * LANES };
    int64_t corners = block->rows / TS_BLOCK_ROWS;
    int64_t lines = block->next_floats / 16 / ts_max(corners * ts_ceil_div(block->columns, WIDTH), 1);
    const float *next = block->next ? block->next : block->right;
    for (int64_t column = 0; column < block->columns; column += WIDTH, next += corners * lines * 16) {
        int64_t vectors = (block->columns - column) / LANES;
        if (vectors >= BLOCK_VECTORS)
            NAME(multiply_columns)(block, column, BLOCK_VECTORS, next, lines);
        else if (vectors == 1)
            NAME(multiply_columns)(block, column, 1, next, lines);
#if BLOCK_VECTORS > 2
        else if (vectors == 2)
            NAME(multiply_columns)(block, column, 2, next, lines);
        else
            NAME(multiply_columns)(block, column, 3, next, lines);
#endif
    }
}
