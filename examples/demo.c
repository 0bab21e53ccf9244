/* A convolution and its gradients in a budget of about a hundredth of their size, checked against
 * sums taken straight from the definition. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <tilespill/tilespill.h>

enum {
    SIDE = 1024,
    IN = 32,
    OUT = 64,
    SAMPLES = 2000
};

#define BUDGET_BYTES (4 << 20)
#define LARGEST_ERROR 1e-5

static void require(ts_status status)
{
    if (status != TS_OK) {
        fprintf(stderr, "demo: %s\n", ts_error_message());
        exit(EXIT_FAILURE);
    }
}

static uint32_t next_random(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 40);
}

static int64_t pick(int64_t count)
{
    return next_random() % count;
}

static ts_tensor random_tensor(int64_t outer, int64_t channels, int64_t side)
{
    size_t count = (size_t)(outer * channels * side * side);
    float *data = malloc(count * sizeof *data);
    if (!data) {
        perror("demo");
        exit(EXIT_FAILURE);
    }
    for (size_t i = 0; i < count; i++)
        data[i] = (float)next_random() / (1 << 23) - 1;

    ts_tensor tensor = TS_TENSOR_INIT;
    require(ts_tensor_describe(data, TS_FLOAT32, 4, (int64_t[]){ outer, channels, side, side },
                               TS_CHANNELS_FIRST, &tensor));
    return tensor;
}

/* An element, or the padding's zero. */
static double at(const ts_tensor *t, int64_t outer, int64_t channel, int64_t y, int64_t x)
{
    if (y < 0 || y >= t->shape[2] || x < 0 || x >= t->shape[3])
        return 0;
    return ((const float *)t->data)[outer * t->strides[0] + channel * t->strides[1] +
                                    y * t->strides[2] + x * t->strides[3]];
}

typedef struct layer {
    ts_tensor x, w, y, dy, dx, dw;
} layer;

/* Each of these picks an element of one result, and returns what it should be. */
static double sample_output(const layer *l, double *found)
{
    int64_t k = pick(OUT), y = pick(SIDE), x = pick(SIDE);
    double sum = 0;
    for (int64_t c = 0; c < IN; c++)
        for (int64_t tap = 0; tap < 9; tap++)
            sum += at(&l->x, 0, c, y + tap / 3 - 1, x + tap % 3 - 1) *
                   at(&l->w, k, c, tap / 3, tap % 3);
    *found = at(&l->y, 0, k, y, x);
    return sum;
}

static double sample_input_gradient(const layer *l, double *found)
{
    int64_t c = pick(IN), y = pick(SIDE), x = pick(SIDE);
    double sum = 0;
    for (int64_t k = 0; k < OUT; k++)
        for (int64_t tap = 0; tap < 9; tap++)
            sum += at(&l->dy, 0, k, y - tap / 3 + 1, x - tap % 3 + 1) *
                   at(&l->w, k, c, tap / 3, tap % 3);
    *found = at(&l->dx, 0, c, y, x);
    return sum;
}

static double sample_weight_gradient(const layer *l, double *found)
{
    int64_t k = pick(OUT), c = pick(IN), tap = pick(9);
    double sum = 0;
    for (int64_t y = 0; y < SIDE; y++)
        for (int64_t x = 0; x < SIDE; x++)
            sum += at(&l->dy, 0, k, y, x) * at(&l->x, 0, c, y + tap / 3 - 1, x + tap % 3 - 1);
    *found = at(&l->dw, k, c, tap / 3, tap % 3);
    return sum;
}

static int check(const char *name, const layer *l, double (*sample)(const layer *, double *),
                 int count)
{
    double error = 0;
    double size = 0;
    for (int i = 0; i < count; i++) {
        double found;
        double expected = sample(l, &found);
        error += (found - expected) * (found - expected);
        size += expected * expected;
    }
    double relative = sqrt(error / size);
    printf("  %-16s%.1e over %d random elements\n", name, relative, count);
    return relative <= LARGEST_ERROR;
}

static void print_report(ts_context *context, const char *title)
{
    const char *text;
    ts_report report = TS_REPORT_INIT;
    require(ts_report_format(context, TS_FORMAT_TEXT, &text));
    require(ts_report_get(context, &report));
    printf("\n== %s: %.0f times the budget\n%s", title,
           (double)report.operand_bytes / (double)report.device_budget_bytes, text);
}

int main(void)
{
    printf("A 3x3 convolution from %d to %d channels over %d x %d, in %d MiB of device memory.\n",
           IN, OUT, SIDE, SIDE, BUDGET_BYTES >> 20);
    layer l = { random_tensor(1, IN, SIDE),  random_tensor(OUT, IN, 3),
                random_tensor(1, OUT, SIDE), random_tensor(1, OUT, SIDE),
                random_tensor(1, IN, SIDE),  random_tensor(OUT, IN, 3) };

    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.device_budget.bytes = BUDGET_BYTES;
    ts_context *context;
    require(ts_context_create(&options, &context));

    ts_conv_options conv = TS_CONV_OPTIONS_INIT;
    for (int axis = 0; axis < 2; axis++)
        conv.padding_before[axis] = conv.padding_after[axis] = 1;
    require(ts_conv_forward(context, &conv, &l.x, &l.w, NULL, &l.y));
    print_report(context, "Forward");
    require(ts_conv_backward(context, &conv, &l.x, &l.w, &l.dy, &l.dx, &l.dw, NULL));
    print_report(context, "Backward");
    ts_context_destroy(context);

    printf("\n== Relative error against untiled sums in float64\n");
    int right = check("output", &l, sample_output, SAMPLES);
    right &= check("input gradient", &l, sample_input_gradient, SAMPLES);
    right &= check("weight gradient", &l, sample_weight_gradient, SAMPLES / 50);
    printf("%s %g.\n", right ? "All are within" : "FAILED: an error is above", LARGEST_ERROR);

    void *data[] = { l.x.data, l.w.data, l.y.data, l.dy.data, l.dx.data, l.dw.data };
    for (size_t i = 0; i < sizeof data / sizeof *data; i++)
        free(data[i]);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
