/* Device lists, with the figures of a simulation. The openers here stand in for the real ones, and
 * only note what they are asked for. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/alloc.h"
#include "device/cpu/cpu.h"
#include "device/list.h"
#include "device/sim/sim.h"
#include "fuzz/harness.h"

#define ORIGIN "the list"
#define BLANKS " \t\r\n"

typedef struct noted {
    ts_device base;
    bool staged;
    ts_sim_model model;
} noted;

static int gpus;

static void destroy(ts_device *device)
{
    ts_free(device);
}

static ts_status note(noted device, const ts_device_options *options, ts_device **out)
{
    static const ts_device_ops ops = { .destroy = destroy };
    noted *copy = ts_malloc(sizeof *copy);
    fuzz_check(copy && options->threads >= 1);
    *copy = device;
    copy->base.ops = &ops;
    *out = &copy->base;
    return TS_OK;
}

ts_status ts_cuda_count(int *out)
{
    *out = gpus;
    return gpus ? TS_OK : ts_fail(TS_ERR_DEVICE, "there is no GPU");
}

ts_status ts_cuda_identify(int ordinal, ts_gpu_identity *out)
{
    fuzz_check(ordinal >= 0 && ordinal < gpus);
    *out = (ts_gpu_identity){ 0 };
    return TS_OK;
}

ts_status ts_cuda_open(int ordinal, const ts_device_options *options, ts_device **out)
{
    fuzz_check(ordinal >= 0 && ordinal < gpus);
    return note((noted){ .base = { .kind = TS_DEVICE_CUDA, .ordinal = ordinal } }, options, out);
}

ts_status ts_cpu_open(int ordinal, bool staged, const ts_device_options *options, ts_device **out)
{
    return note((noted){ .base = { .kind = TS_DEVICE_CPU, .ordinal = ordinal }, .staged = staged },
                options, out);
}

ts_status ts_sim_open(int ordinal, const ts_sim_model *model, const ts_device_options *options,
                      ts_device **out)
{
    return note((noted){ .base = { .kind = TS_DEVICE_SIM, .ordinal = ordinal }, .model = *model },
                options, out);
}

ts_device_traits ts_cpu_traits(bool staged, int threads)
{
    (void)threads;
    return (ts_device_traits){ .in_place = !staged };
}

static bool starts_with(const char *text, const char *word)
{
    return !strncasecmp(text, word, strlen(word));
}

/* The simulation divides by these, and adds those up. */
static void check_figures(const ts_sim_model *m)
{
    const double divisors[] = { ts_sim_flops_per_s(m, false, false),
                                ts_sim_flops_per_s(m, true, false),
                                ts_sim_flops_per_s(m, true, true),
                                m->flops * m->sparse_share,
                                m->memory_rate * m->memory_share,
                                m->host_rate,
                                m->disk_rate,
                                m->link_rate,
                                m->network_rate };
    for (size_t i = 0; i < sizeof divisors / sizeof *divisors; i++)
        fuzz_check(divisors[i] >= 1e-3 && isfinite(divisors[i]));
    const double times[] = { m->launch_s, m->issue_s, m->event_s,  m->wake_s,
                             m->wire_s,   m->peer_s,  m->network_s };
    for (size_t i = 0; i < sizeof times / sizeof *times; i++)
        fuzz_check(times[i] >= 0 && times[i] <= 1000);
    fuzz_check(m->peer_rate == 0 || (m->peer_rate >= 1 && isfinite(m->peer_rate)));
    fuzz_check(m->memory >= 1 && m->memory <= 0x1p50);
    fuzz_check(m->host_memory >= 1 && m->host_memory <= 0x1p50);
    fuzz_check(m->link_sharers >= 1 && m->link_sharers == floor(m->link_sharers));
}

static void check_simulation(const char *text, const ts_device_list *list)
{
    const ts_sim_model *model = &((const noted *)list->at[0])->model;
    fuzz_check(list->at[0]->kind == TS_DEVICE_SIM && list->count == model->count);
    text += strspn(text, BLANKS);
    fuzz_check(starts_with(text, model->name));
    text += strlen(model->name);
    fuzz_check(!starts_with(text, "x") || strtod(text + 1, NULL) == list->count);
    check_figures(model);

    double rate = model->link_rate;
    for (const char *at = text; (at = strcasestr(at, "link_rate=")); at++)
        rate = strtod(strchr(at, '=') + 1, NULL);
    fuzz_check(model->link_rate == rate);
}

static void check_gpus(const char *text, const ts_device_list *list)
{
    fuzz_check(list->at[0]->kind == TS_DEVICE_CUDA);
    int count = 0;
    for (char *at = (char *)text; (at = strpbrk(at, "0123456789")); count++)
        fuzz_check(count < list->count && list->at[count]->ordinal == strtol(at, &at, 10));
    fuzz_check(list->count == (count ? count : gpus < TS_MAX_DEVICES ? gpus : TS_MAX_DEVICES));
}

static void check_list(const char *text, const ts_device_list *list)
{
    fuzz_check(list->count >= 1 && list->count <= TS_MAX_DEVICES && list->reason[0]);
    for (int i = 0; i < list->count; i++)
        for (int j = 0; j < i; j++)
            fuzz_check(list->at[i]->kind == list->at[j]->kind &&
                       list->at[i]->ordinal != list->at[j]->ordinal);

    text += strspn(text, BLANKS);
    bool is_auto = !*text || starts_with(text, "auto");
    if (starts_with(text, "sim:")) {
        check_simulation(text + 4, list);
    } else if (starts_with(text, "cuda") || (is_auto && gpus)) {
        check_gpus(text, list);
    } else {
        const char *colon = strchr(text, ':');
        fuzz_check((is_auto || starts_with(text, "cpu")) && list->at[0]->kind == TS_DEVICE_CPU);
        fuzz_check(list->count == (colon ? strtol(colon + 1, NULL, 10) : 1));
        fuzz_check(((const noted *)list->at[0])->staged == (strcasestr(text, "staged") != NULL));
    }
}

/* Ranks deal out the GPUs of the offer, so they must be those that are opened. */
static void check_offer(const ts_gpu_offer *offer, const ts_device_list *list)
{
    fuzz_check(offer->count == (list->at[0]->kind == TS_DEVICE_CUDA ? list->count : 0));
    for (int i = 0; i < offer->count; i++)
        fuzz_check(offer->ordinals[i] == list->at[i]->ordinal);
}

static void try_list(const char *text)
{
    ts_gpu_offer offer;
    ts_status offered = ts_device_list_offer(ORIGIN, text, &offer);
    ts_device_list list;
    ts_status status =
        ts_device_list_open(ORIGIN, text, &(ts_device_options){ .threads = 4 }, &list);
    fuzz_check(status == offered);
    if (status == TS_OK) {
        check_list(text, &list);
        check_offer(&offer, &list);
    } else {
        fuzz_check(list.count == 0 && (status == TS_ERR_ARGUMENT || status == TS_ERR_DEVICE));
        fuzz_check_refusal(ts_error_message(), ORIGIN);
    }
    ts_device_list_close(&list);
}

void fuzz_one(const char *bytes, size_t size)
{
    (void)size;
    static const int machines[] = { 0, 4, TS_MAX_DEVICES + 8 };
    for (size_t i = 0; i < sizeof machines / sizeof *machines; i++) {
        gpus = machines[i];
        try_list(bytes);
    }
}

void fuzz_start(void)
{
    static const char *const seeds[] = {
        "auto",
        "cuda",
        "cuda:0,cuda:2, 3",
        " CPU : 3 ",
        "cpu-staged:64",
        "sim:h100x8",
        "sim:t4,link_sharers=4 memory=40GiB,link_rate=25e9",
        "sim:rtx4090x2,peer_rate=0,host_memory=unlimited,wire_s=5e-6,flops_share=.5",
    };
    for (size_t i = 0; i < sizeof seeds / sizeof *seeds; i++)
        fuzz_seed_text(seeds[i]);
    char text[512] = "cuda:0";
    for (int i = 1; i < TS_MAX_DEVICES; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), ",%d", i);
    fuzz_seed_text(text);
}
