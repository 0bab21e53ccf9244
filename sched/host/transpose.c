#include "host/transpose.h"

#include "host/cpu.h"

#ifdef __x86_64__
#include <immintrin.h>

/* Four rows of eight columns. Each load fills half a register, which saves a round of shuffles. */
__attribute__((target("avx2"))) static inline void
transpose_4x8(const float *from, int64_t from_stride, int64_t to_stride, float *to)
{
    __m256 in[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        in[i] = _mm256_set_m128(_mm_loadu_ps(from + (i + 4) * from_stride),
                                _mm_loadu_ps(from + i * from_stride));
    __m256 low01 = _mm256_unpacklo_ps(in[0], in[1]);
    __m256 high01 = _mm256_unpackhi_ps(in[0], in[1]);
    __m256 low23 = _mm256_unpacklo_ps(in[2], in[3]);
    __m256 high23 = _mm256_unpackhi_ps(in[2], in[3]);
    _mm256_storeu_ps(to, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps(to + to_stride, _mm256_shuffle_ps(low01, low23, 0xee));
    _mm256_storeu_ps(to + 2 * to_stride, _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps(to + 3 * to_stride, _mm256_shuffle_ps(high01, high23, 0xee));
}

/* Both sizes are multiples of 8. */
__attribute__((target("avx2"))) static void transpose_avx2(const float *from, int64_t from_stride,
                                                           int64_t rows, int64_t columns,
                                                           int64_t to_stride, float *to)
{
    for (int64_t r = 0; r < rows; r += 4)
        for (int64_t c = 0; c < columns; c += 8)
            transpose_4x8(from + c * from_stride + r, from_stride, to_stride,
                          to + r * to_stride + c);
}
#endif

void ts_transpose(const float *from, int64_t from_stride, int64_t rows, int64_t columns,
                  int64_t to_stride, float *to)
{
    int64_t rows_done = 0;
    int64_t columns_done = 0;
#ifdef __x86_64__
    if (ts_cpu_isa() >= TS_ISA_AVX2) {
        rows_done = rows / 8 * 8;
        columns_done = columns / 8 * 8;
        transpose_avx2(from, from_stride, rows_done, columns_done, to_stride, to);
    }
#endif
    for (int64_t c = columns_done; c < columns; c++)
        for (int64_t r = 0; r < rows_done; r++)
            to[r * to_stride + c] = from[c * from_stride + r];
    for (int64_t r = rows_done; r < rows; r++)
        for (int64_t c = 0; c < columns; c++)
            to[r * to_stride + c] = from[c * from_stride + r];
}
