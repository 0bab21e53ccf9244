/* Trains a small ResNet with a feature pyramid to find blobs in noise. Every step has images of a
 * new size, and the device's budget is a small part of their activations. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <tilespill/tilespill.h>

enum {
    STEPS = 30,
    STEPS_PER_LINE = 5,
    BATCH = 2,
    BLOBS = 8,
    LEVELS = 3,
    WIDTH = 16, /* channels of the stem, the pyramid and the head */
    MAX_PARAMETERS = 64
};

#define BUDGET_BYTES (1 << 20)
#define LEARNING_RATE 0.05f
#define MOMENTUM 0.8f
#define MIB(bytes) ((double)(bytes) / (1 << 20))

typedef struct parameter {
    ts_tensor value, gradient, velocity;
} parameter;

typedef struct model {
    ts_graph *graph;
    ts_value image, heat[LEVELS];
    parameter parameters[MAX_PARAMETERS];
    int parameter_count;
} model;

typedef struct scene {
    float x[BLOBS], y[BLOBS]; /* the blobs' centres, as shares of the image's sides */
} scene;

static void require(int holds, const char *problem)
{
    if (!holds) {
        fprintf(stderr, "train_fpn: %s\n", problem);
        exit(EXIT_FAILURE);
    }
}

static void check(ts_status status)
{
    require(status == TS_OK, ts_error_message());
}

static float uniform(float low, float high)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return low + (high - low) * (float)(state >> 40) / (1 << 24);
}

static int64_t elements(const ts_tensor *t)
{
    return t->shape[0] * t->strides[0];
}

static ts_tensor zeros(int32_t rank, const int64_t *shape)
{
    ts_tensor t = TS_TENSOR_INIT;
    check(ts_tensor_describe(NULL, TS_FLOAT32, rank, shape, TS_CHANNELS_FIRST, &t));
    t.data = calloc((size_t)elements(&t), sizeof(float));
    require(t.data != NULL, "out of memory");
    return t;
}

/* The library reads a parameter's memory at every pass, so the optimiser just changes it. */
static ts_value add_parameter(model *m, int32_t rank, const int64_t *shape, float low, float high,
                              int trained)
{
    require(m->parameter_count < MAX_PARAMETERS, "raise MAX_PARAMETERS");
    parameter *p = &m->parameters[m->parameter_count++];
    *p = (parameter){ .value = zeros(rank, shape) };
    for (int64_t i = 0; i < elements(&p->value); i++)
        ((float *)p->value.data)[i] = uniform(low, high);
    if (trained) {
        p->gradient = zeros(rank, shape);
        p->velocity = zeros(rank, shape);
    }
    return ts_graph_parameter(m->graph, NULL, &p->value, trained ? &p->gradient : NULL);
}

/* A convolution's parameters are apart from its use, so that levels can share them. */
typedef struct filter {
    ts_value weight, bias;
    int64_t kernel;
} filter;

static filter new_filter(model *m, int64_t in, int64_t out, int64_t kernel, int has_bias)
{
    float bound = 1 / sqrtf((float)(in * kernel * kernel));
    ts_value weight = add_parameter(m, 4, (int64_t[]){ out, in, kernel, kernel }, -bound, bound, 1);
    return (filter){ weight, has_bias ? add_parameter(m, 1, &out, 0, 0, 1) : TS_VALUE_NONE,
                     kernel };
}

static ts_value conv(model *m, ts_value x, filter f, int64_t stride)
{
    ts_conv_options options = TS_CONV_OPTIONS_INIT;
    for (int axis = 0; axis < 2; axis++) {
        options.stride[axis] = stride;
        options.padding_before[axis] = options.padding_after[axis] = f.kernel / 2;
    }
    return ts_graph_conv(m->graph, x, f.weight, f.bias, &options);
}

static ts_value conv_norm(model *m, ts_value x, int64_t in, int64_t out, int64_t kernel,
                          int64_t stride)
{
    x = conv(m, x, new_filter(m, in, out, kernel, 0), stride);
    ts_value weight = add_parameter(m, 1, &out, 1, 1, 1);
    ts_value bias = add_parameter(m, 1, &out, 0, 0, 1);
    ts_value running_mean = add_parameter(m, 1, &out, 0, 0, 0);
    ts_value running_variance = add_parameter(m, 1, &out, 1, 1, 0);
    return ts_graph_batch_norm(m->graph, x, weight, bias, running_mean, running_variance, NULL);
}

/* A residual block that halves the map. */
static ts_value block(model *m, ts_value x, int64_t in, int64_t out)
{
    ts_value y = ts_graph_relu(m->graph, conv_norm(m, x, in, out, 3, 2));
    y = conv_norm(m, y, out, out, 3, 1);
    return ts_graph_relu(m->graph, ts_graph_add(m->graph, y, conv_norm(m, x, in, out, 1, 2)));
}

static void build(model *m)
{
    check(ts_graph_create(&m->graph));
    m->image = ts_graph_input(m->graph, "image");
    ts_value x = ts_graph_relu(m->graph, conv_norm(m, m->image, 3, WIDTH, 3, 2));
    ts_value levels[LEVELS];
    for (int i = 0; i < LEVELS; i++) {
        x = block(m, x, WIDTH * (i + 1), WIDTH * (i + 2));
        levels[i] = conv(m, x, new_filter(m, WIDTH * (i + 2), WIDTH, 1, 1), 1);
    }

    /* Odd sizes do not double evenly, so each level is resized to be like the one below it. */
    const ts_resize_options nearest = TS_RESIZE_OPTIONS_INIT;
    for (int i = LEVELS - 2; i >= 0; i--)
        levels[i] = ts_graph_add(m->graph, levels[i],
                                 ts_graph_resize(m->graph, levels[i + 1], levels[i], &nearest));

    const filter hidden = new_filter(m, WIDTH, WIDTH, 3, 1);
    const filter last = new_filter(m, WIDTH, 1, 1, 1);
    for (int i = 0; i < LEVELS; i++) {
        m->heat[i] = conv(m, ts_graph_relu(m->graph, conv(m, levels[i], hidden, 1)), last, 1);
        /* A failure travels along the values, so only the last ones need a check. */
        require(m->heat[i] != TS_VALUE_FAILED, ts_error_message());
    }
}

/* What element `i` of an image or a heat map shows: 1 at a blob's centre, and 0 far from all. */
static float heat_at(const scene *scenes, const ts_tensor *map, int64_t i)
{
    const scene *s = &scenes[i / map->strides[0]];
    int64_t row = i / map->shape[3] % map->shape[2], column = i % map->shape[3];
    float y = (float)row / (float)map->shape[2], x = (float)column / (float)map->shape[3];
    float heat = 0;
    for (int b = 0; b < BLOBS; b++) {
        float here = 1 - 150 * ((x - s->x[b]) * (x - s->x[b]) + (y - s->y[b]) * (y - s->y[b]));
        heat = here > heat ? here : heat;
    }
    return heat;
}

static ts_tensor draw_images(scene scenes[BATCH])
{
    for (int i = 0; i < BATCH * BLOBS; i++) {
        scenes[i / BLOBS].x[i % BLOBS] = uniform(0, 1);
        scenes[i / BLOBS].y[i % BLOBS] = uniform(0, 1);
    }
    int64_t height = (int64_t)uniform(256, 384);
    int64_t width = (int64_t)uniform(256, 384);
    ts_tensor images = zeros(4, (int64_t[]){ BATCH, 3, height, width });
    for (int64_t i = 0; i < elements(&images); i++)
        ((float *)images.data)[i] = heat_at(scenes, &images, i) + uniform(-1, 1);
    return images;
}

/* The loss is plain C: it reads an output, and writes that output's gradient. */
static double squared_error(const scene *scenes, const ts_tensor *heat, const ts_tensor *gradient)
{
    int64_t count = LEVELS * elements(heat);
    double sum = 0;
    for (int64_t i = 0; i < elements(heat); i++) {
        float error = ((const float *)heat->data)[i] - heat_at(scenes, heat, i);
        ((float *)gradient->data)[i] = 2 * error / (float)count;
        sum += error * error;
    }
    return sum / (double)count;
}

static void descend(const parameter *p)
{
    float *value = p->value.data, *gradient = p->gradient.data, *velocity = p->velocity.data;
    for (int64_t i = 0; gradient && i < elements(&p->value); i++) {
        velocity[i] = MOMENTUM * velocity[i] + gradient[i];
        value[i] -= LEARNING_RATE * velocity[i];
    }
}

/* Keeps the highest figures of all passes. */
static void note_peaks(ts_context *context, ts_report *peaks)
{
    ts_report pass = TS_REPORT_INIT;
    check(ts_report_get(context, &pass));
    if (pass.peak_device_bytes > peaks->peak_device_bytes)
        peaks->peak_device_bytes = pass.peak_device_bytes;
    if (pass.peak_host_bytes > peaks->peak_host_bytes)
        peaks->peak_host_bytes = pass.peak_host_bytes;
}

static double train_step(ts_context *context, model *m, const scene *scenes,
                         const ts_tensor *images, ts_report *peaks)
{
    check(ts_graph_bind(m->graph, m->image, images, NULL));
    ts_tensor heat[LEVELS], gradients[LEVELS];
    for (int i = 0; i < LEVELS; i++) {
        int32_t rank;
        int64_t shape[TS_MAX_RANK];
        check(ts_graph_shape(m->graph, m->heat[i], &rank, shape));
        heat[i] = zeros(rank, shape);
        gradients[i] = zeros(rank, shape);
        check(ts_graph_bind(m->graph, m->heat[i], &heat[i], &gradients[i]));
    }

    ts_pass_options options = TS_PASS_OPTIONS_INIT;
    options.training = 1;
    ts_tape *tape;
    check(ts_graph_forward(context, m->graph, &options, &tape));
    note_peaks(context, peaks);
    double loss = 0;
    for (int i = 0; i < LEVELS; i++)
        loss += squared_error(scenes, &heat[i], &gradients[i]);
    check(ts_graph_backward(context, m->graph, tape));
    note_peaks(context, peaks);
    ts_tape_destroy(tape);

    for (int i = 0; i < m->parameter_count; i++)
        descend(&m->parameters[i]);
    for (int i = 0; i < LEVELS; i++) {
        free(heat[i].data);
        free(gradients[i].data);
    }
    return loss;
}

int main(void)
{
    static model m;
    build(&m);
    ts_context_options options = TS_CONTEXT_OPTIONS_INIT;
    options.device_budget.bytes = BUDGET_BYTES;
    ts_context *context;
    check(ts_context_create(&options, &context));

    ts_report peaks = TS_REPORT_INIT;
    double losses[STEPS / STEPS_PER_LINE] = { 0 };
    printf("steps  latest size  mean loss\n");
    for (int step = 1; step <= STEPS; step++) {
        scene scenes[BATCH];
        ts_tensor images = draw_images(scenes);
        double *loss = &losses[(step - 1) / STEPS_PER_LINE];
        *loss += train_step(context, &m, scenes, &images, &peaks) / STEPS_PER_LINE;
        if (step % STEPS_PER_LINE == 0)
            printf("%5d    %d x %d  %9.5f\n", step, (int)images.shape[2], (int)images.shape[3],
                   *loss);
        free(images.data);
    }
    printf("Peak memory: %.2f MiB on the device, of a budget of %.2f MiB; %.2f MiB on the host.\n",
           MIB(peaks.peak_device_bytes), MIB(BUDGET_BYTES), MIB(peaks.peak_host_bytes));

    ts_context_destroy(context);
    ts_graph_destroy(m.graph);
    for (int i = 0; i < m.parameter_count; i++) {
        free(m.parameters[i].value.data);
        free(m.parameters[i].gradient.data);
        free(m.parameters[i].velocity.data);
    }
    require(losses[STEPS / STEPS_PER_LINE - 1] < losses[0] / 4, "the loss has not fallen");
    return EXIT_SUCCESS;
}
