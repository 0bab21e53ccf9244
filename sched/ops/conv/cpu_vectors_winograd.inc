/* Winograd's sums and differences, for cpu_vectors.inc. Each is one transform along the rows, and
 * the same along the columns. */
/* clang-format off */

#define AT(pointer) (*(VECTOR *)(pointer))
#define PLANE(planes, i, j) AT((planes).first + (4 * (i) + (j)) * (planes).step + c)
#define EACH(i, count) UNROLL for (int64_t i = 0; (i) < (count); (i)++)

#define WINDOW_TO_PLANES(a, b, c, d) { (a) - (c), (b) + (c), (c) - (b), (b) - (d) }
#define QUAD_TO_PLANES(a, b) { (a), (a) + (b), (a) - (b), -(b) }
#define TAPS_TO_PLANES(a, b, c) { (a), 0.5F * ((a) + (c) + (b)), 0.5F * ((a) + (c) - (b)), (c) }
#define PLANES_TO_QUAD(a, b, c, d) { (a) + ((b) + (c)), ((b) - (c)) - (d) }
#define PLANES_TO_TAPS(a, b, c, d) \
    { (a) + 0.5F * ((b) + (c)), 0.5F * ((b) - (c)), (d) + 0.5F * ((b) + (c)) }

#define ROW_OF_WINDOW(i) WINDOW_TO_PLANES(AT(pixels[4 * (i)] + c), AT(pixels[4 * (i) + 1] + c), \
                                          AT(pixels[4 * (i) + 2] + c), AT(pixels[4 * (i) + 3] + c))
#define ROW_OF_QUAD(i) QUAD_TO_PLANES(AT(pixels[2 * (i)] + c), AT(pixels[2 * (i) + 1] + c))
#define ROW_OF_TAPS(i) TAPS_TO_PLANES(AT(taps + step * 3 * (i) + c), \
                                      AT(taps + step * (3 * (i) + 1) + c), \
                                      AT(taps + step * (3 * (i) + 2) + c))
#define ROW_OF_PLANES(transform, i) \
    transform(PLANE(from, i, 0), PLANE(from, i, 1), PLANE(from, i, 2), PLANE(from, i, 3))

TARGET static void NAME(spread_window)(float *const pixels[TS_PLANES], int64_t channels,
                                       ts_planes to)
{
    for (int64_t c = 0; c < channels; c += LANES) {
        VECTOR rows[4][4] = { ROW_OF_WINDOW(0), ROW_OF_WINDOW(1), ROW_OF_WINDOW(2),
                              ROW_OF_WINDOW(3) };
        EACH(j, 4) {
            VECTOR column[] = WINDOW_TO_PLANES(rows[0][j], rows[1][j], rows[2][j], rows[3][j]);
            EACH(i, 4) PLANE(to, i, j) = column[i];
        }
    }
}

TARGET static void NAME(spread_quad)(float *const pixels[4], int64_t channels, ts_planes to)
{
    for (int64_t c = 0; c < channels; c += LANES) {
        VECTOR rows[2][4] = { ROW_OF_QUAD(0), ROW_OF_QUAD(1) };
        EACH(j, 4) {
            VECTOR column[] = QUAD_TO_PLANES(rows[0][j], rows[1][j]);
            EACH(i, 4) PLANE(to, i, j) = column[i];
        }
    }
}

TARGET static void NAME(spread_filter)(const float *taps, int64_t step, int64_t channels,
                                       ts_planes to)
{
    for (int64_t c = 0; c < channels; c += LANES) {
        VECTOR rows[3][4] = { ROW_OF_TAPS(0), ROW_OF_TAPS(1), ROW_OF_TAPS(2) };
        EACH(j, 4) {
            VECTOR column[] = TAPS_TO_PLANES(rows[0][j], rows[1][j], rows[2][j]);
            EACH(i, 4) PLANE(to, i, j) = column[i];
        }
    }
}

TARGET static void NAME(gather_quad)(ts_planes from, const float *bias, int64_t channels,
                                     float *const pixels[4])
{
    for (int64_t c = 0; c < channels; c += LANES) {
        VECTOR rows[4][2] = { ROW_OF_PLANES(PLANES_TO_QUAD, 0), ROW_OF_PLANES(PLANES_TO_QUAD, 1),
                              ROW_OF_PLANES(PLANES_TO_QUAD, 2), ROW_OF_PLANES(PLANES_TO_QUAD, 3) };
        VECTOR shift = bias ? AT(bias + c) : (VECTOR){ 0 };
        EACH(j, 2) {
            VECTOR column[] = PLANES_TO_QUAD(rows[0][j], rows[1][j], rows[2][j], rows[3][j]);
            EACH(i, 2) AT(pixels[2 * i + j] + c) = column[i] + shift;
        }
    }
}

TARGET static void NAME(gather_filter)(ts_planes from, int64_t channels, float *taps, int64_t step)
{
    for (int64_t c = 0; c < channels; c += LANES) {
        VECTOR rows[4][3] = { ROW_OF_PLANES(PLANES_TO_TAPS, 0), ROW_OF_PLANES(PLANES_TO_TAPS, 1),
                              ROW_OF_PLANES(PLANES_TO_TAPS, 2), ROW_OF_PLANES(PLANES_TO_TAPS, 3) };
        EACH(j, 3) {
            VECTOR column[] = PLANES_TO_TAPS(rows[0][j], rows[1][j], rows[2][j], rows[3][j]);
            EACH(i, 3) AT(taps + (3 * i + j) * step + c) = column[i];
        }
    }
}
