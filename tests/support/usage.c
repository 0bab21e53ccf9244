#include "support/usage.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "core/integer.h"
#include "support/check.h"
#include "support/conv_case.h"
#include "support/devices.h"

static int64_t read_kib_field(const char *path, const char *key)
{
    FILE *file = fopen(path, "re");
    char line[128];
    int64_t bytes = -1;
    while (file && bytes < 0 && fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0)
            bytes = strtoll(line + strlen(key), NULL, 10) * TS_KIB;
    if (file)
        fclose(file);
    return bytes;
}

int64_t test_anonymous_bytes(void)
{
    return read_kib_field("/proc/self/status", "RssAnon:");
}

int64_t test_exact_anonymous_bytes(void)
{
    int64_t bytes = read_kib_field("/proc/self/smaps_rollup", "Anonymous:");
    assert_true(bytes > 0);
    return bytes;
}

typedef struct sampler {
    _Atomic bool stop;
    int64_t peak;
} sampler;

/* Sampling catches what a kernel takes from the heap and gives back before the call ends. */
static void *sample(void *argument)
{
    sampler *s = argument;
    for (bool last = false; !last; usleep(500)) {
        last = s->stop;
        s->peak = ts_max(s->peak, test_anonymous_bytes());
    }
    return NULL;
}

int64_t test_peak_anonymous_bytes(void (*work)(void *), void *argument)
{
    sampler s = { 0 };
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, sample, &s), 0);
    work(argument);
    s.stop = true;
    pthread_join(thread, NULL);
    return s.peak;
}

static ts_tensor touched(const ts_shape *shape)
{
    int64_t count = ts_shape_volume(shape);
    float *data = test_allocate(count, sizeof *data);
    for (int64_t i = 0; i < count; i++)
        data[i] = 1;
    ts_tensor tensor = TS_TENSOR_INIT;
    assert_ok(ts_tensor_describe(data, TS_FLOAT32, (int32_t)shape->rank, shape->size,
                                 TS_CHANNELS_FIRST, &tensor));
    return tensor;
}

/* One small call starts the threads and loads oneDNN's code. */
static void warm_up(ts_context *context)
{
    conv_case c = conv_case_create(
        conv_plain((ts_shape){ 4, { 1, 8, 96, 96 } }, (ts_shape){ 4, { 8, 8, 3, 3 } }, 1, 1), NULL);
    conv_case_check(&c, context);
    conv_case_destroy(&c);
    assert_ok(ts_context_trim(context, TS_TRIM_ALL));
    malloc_trim(0);
}

static int64_t ledger_peak(const ts_report *report, int64_t budget_bytes)
{
    assert_in_range(report->peak_device_bytes, 1, budget_bytes);
    return (int64_t)(report->peak_device_bytes + report->peak_host_bytes);
}

typedef struct passes {
    ts_context *context;
    const ts_conv_options *options;
    const ts_tensor *t;
    ts_report forward;
    ts_status status;
} passes;

static void run_passes(void *argument)
{
    passes *p = argument;
    const ts_tensor *t = p->t;
    p->status = ts_conv_forward(p->context, p->options, &t[0], &t[1], NULL, &t[2]);
    p->forward = test_report(p->context);
    if (p->status == TS_OK)
        p->status =
            ts_conv_backward(p->context, p->options, &t[0], &t[1], &t[2], &t[3], &t[4], NULL);
}

void test_expect_real_memory(ts_shape input, ts_shape weight, int64_t stride, int64_t padding,
                             int64_t budget_bytes)
{
#ifdef __SANITIZE_ADDRESS__
    skip();
#endif
    if (test_on_cuda())
        skip();
    reference_conv conv = conv_plain(input, weight, stride, padding);
    ts_tensor tensors[] = { touched(&input), touched(&weight), touched(&conv.output),
                            touched(&input), touched(&weight) };
    ts_context *context = test_context(1, (uint64_t)budget_bytes);
    warm_up(context);

    int64_t idle = test_anonymous_bytes();
    assert_true(idle > 0);
    passes p = { .context = context, .options = &conv.options, .t = tensors };
    int64_t real = test_peak_anonymous_bytes(run_passes, &p) - idle;
    assert_ok(p.status);

    ts_report backward = test_report(context);
    int64_t ledger =
        ts_max(ledger_peak(&p.forward, budget_bytes), ledger_peak(&backward, budget_bytes));
    print_message("ledger %.1f MiB, real %.1f MiB\n", (double)ledger / TS_MIB,
                  (double)real / TS_MIB);
    assert_true(llabs(real - ledger) <= ledger / 10 + 8 * TS_MIB);
    ts_context_destroy(context);
    for (int i = 0; i < TS_COUNT(tensors); i++)
        free(tensors[i].data);
}
