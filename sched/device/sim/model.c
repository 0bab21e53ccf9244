#include "device/sim/model.h"

#include <locale.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tilespill/context.h>

#include "core/ascii.h"
#include "core/integer.h"

#define SEPARATORS ", \t\r\n"
#define GIB 0x1p30
#define UNLIMITED_BYTES 0x1p50

/* What all GPUs have in common, for want of figures for each. */
#define ANY_GPU                                                                            \
    .flops_share = 0.44, .tensor_share = 0.56, .sparse_share = 0.1, .memory_share = 0.8,   \
    .launch_s = 3e-6, .issue_s = 8e-6, .event_s = 1e-6, .wake_s = 20e-6, .disk_rate = 1e9, \
    .wire_s = 10e-6, .network_s = 4e-6

static const ts_sim_model models[] = {
    { "h100", "NVIDIA H100 SXM", 8, ANY_GPU, .flops = 66.9e12, .tf32_flops = 494.7e12,
      .half_flops = 989.4e12, .memory = 80 * GIB, .memory_rate = 3.35e12, .host_memory = 2048 * GIB,
      .host_rate = 20e9, .link_rate = 40e9, .link_sharers = 1, .peer_rate = 370e9, .peer_s = 1.9e-6,
      .network_rate = 45e9 },
    { "t4", "NVIDIA T4", 4, ANY_GPU, .flops = 8.14e12, .half_flops = 65.1e12, .memory = 16 * GIB,
      .memory_rate = 320e9, .host_memory = 192 * GIB, .host_rate = 10e9, .link_rate = 12e9,
      .link_sharers = 2, .peer_s = 2.5e-6, .network_rate = 1.5e9 },
    { "rtx4090", "NVIDIA GeForce RTX 4090", 2, ANY_GPU, .flops = 82.6e12, .tf32_flops = 82.6e12,
      .half_flops = 165.2e12, .memory = 24 * GIB, .memory_rate = 1008e9, .host_memory = 128 * GIB,
      .host_rate = 10e9, .link_rate = 24e9, .link_sharers = 1, .peer_s = 2.5e-6,
      .network_rate = 0.6e9 },
    { "cpu",
      "staged CPU core",
      1,
      .is_cpu = true,
      .flops = 80e9,
      .flops_share = 1,
      .tensor_share = 1,
      .sparse_share = 0.6,
      .memory = 4 * GIB,
      .memory_rate = 16e9,
      .memory_share = 1,
      .launch_s = 5e-6,
      .wake_s = 20e-6,
      .host_memory = 16 * GIB,
      .host_rate = 8e9,
      .disk_rate = 1e9,
      .link_rate = 8e9,
      .link_sharers = 1,
      .peer_rate = 8e9,
      .network_rate = 8e9,
      .wire_s = 20e-6 },
};

typedef enum unit {
    RATE,
    OPTIONAL_RATE,
    SHARE,
    SECONDS,
    BYTES,
    DEVICES,
} unit;

static const struct {
    double least, most;
    const char *advice;
} units[] = {
    [RATE] = { 1, 1e30, "a rate of 1 or more a second, such as 25e9" },
    [OPTIONAL_RATE] = { 1, 1e30, "a rate of 1 or more a second, such as 25e9, or 0 for none" },
    [SHARE] = { 1e-3, 1, "a share from 0.001 to 1" },
    [SECONDS] = { 0, 1e3, "from 0 to 1000 seconds, such as 5e-6" },
    [BYTES] = { 1, UNLIMITED_BYTES, "a size such as 40GiB, or unlimited" },
    [DEVICES] = { 1, TS_MAX_DEVICES, "a whole number from 1 to 64" },
};

#define FIGURE(name, unit)                          \
    {                                               \
#name, offsetof(ts_sim_model, name), (unit) \
    }

static const struct figure {
    const char *name;
    size_t offset;
    unit unit;
} figures[] = {
    FIGURE(flops, RATE),
    FIGURE(tf32_flops, OPTIONAL_RATE),
    FIGURE(half_flops, OPTIONAL_RATE),
    FIGURE(flops_share, SHARE),
    FIGURE(tensor_share, SHARE),
    FIGURE(sparse_share, SHARE),
    FIGURE(memory, BYTES),
    FIGURE(memory_rate, RATE),
    FIGURE(memory_share, SHARE),
    FIGURE(launch_s, SECONDS),
    FIGURE(issue_s, SECONDS),
    FIGURE(event_s, SECONDS),
    FIGURE(wake_s, SECONDS),
    FIGURE(host_memory, BYTES),
    FIGURE(host_rate, RATE),
    FIGURE(disk_rate, RATE),
    FIGURE(link_rate, RATE),
    FIGURE(link_sharers, DEVICES),
    FIGURE(peer_rate, OPTIONAL_RATE),
    FIGURE(network_rate, RATE),
    FIGURE(wire_s, SECONDS),
    FIGURE(peer_s, SECONDS),
    FIGURE(network_s, SECONDS),
};

/* These give NAN for text that is no value. */
static double read_number(const char *text)
{
    if (strpbrk(text, "xX")) /* strtod would take "t4x0x8" for eight, in hexadecimal */
        return NAN;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return NAN;
    char *end;
    double value = strtod_l(text, &end, plain);
    freelocale(plain);
    return end == text || *end ? NAN : value;
}

static double read_bytes(const char *text)
{
    ts_budget size;
    if (ts_ascii_is(text, "unlimited"))
        return UNLIMITED_BYTES;
    return ts_budget_parse(text, &size) == TS_OK ? (double)size.bytes : NAN;
}

static ts_status read_value(const char *name, const char *text, unit kind, double *out)
{
    *out = kind == BYTES ? read_bytes(text) : read_number(text);
    bool is_valid = *out >= units[kind].least && *out <= units[kind].most &&
                    (kind != DEVICES || *out == floor(*out));
    if (is_valid || (kind == OPTIONAL_RATE && *out == 0))
        return TS_OK;
    return ts_fail(TS_ERR_ARGUMENT, "%s is \"%s\"; give %s", name, text, units[kind].advice);
}

static ts_status read_figure(char *word, ts_sim_model *model)
{
    char *value = strchr(word, '=');
    if (!value)
        return ts_fail(TS_ERR_ARGUMENT, "\"%s\" has no value; write a figure as link_rate=25e9",
                       word);
    *value++ = '\0';
    char names[384] = "";
    for (const struct figure *f = figures; f < figures + TS_COUNT(figures); f++) {
        if (ts_ascii_is(word, f->name))
            return read_value(f->name, value, f->unit, (double *)((char *)model + f->offset));
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "", f->name);
    }
    return ts_fail(TS_ERR_ARGUMENT, "there is no figure \"%s\"; use %s", word, names);
}

static ts_status read_name(const char *word, ts_sim_model *out)
{
    for (const ts_sim_model *model = models; model < models + TS_COUNT(models); model++) {
        const char *rest = ts_ascii_after(word, model->name);
        if (!rest || !strchr("xX", *rest))
            continue;
        *out = *model;
        double count = model->count;
        if (*rest)
            TS_TRY(read_value("the count", rest + 1, DEVICES, &count));
        out->count = (int)count;
        return TS_OK;
    }
    return ts_fail(TS_ERR_ARGUMENT,
                   "there is no model \"%s\"; use h100, t4, rtx4090 or cpu, as in \"sim:h100x8\"",
                   word);
}

static ts_status take_word(const char **text, char *word, size_t room)
{
    size_t length = strcspn(*text, SEPARATORS);
    if (length >= room)
        return ts_fail(TS_ERR_ARGUMENT, "\"%.20s...\" is too long; part figures with commas",
                       *text);
    memcpy(word, *text, length);
    word[length] = '\0';
    *text += length + strspn(*text + length, SEPARATORS);
    return TS_OK;
}

ts_status ts_sim_model_parse(const char *text, ts_sim_model *out)
{
    char word[64];
    TS_TRY(take_word(&text, word, sizeof word));
    TS_TRY(read_name(word, out));
    while (*text) {
        TS_TRY(take_word(&text, word, sizeof word));
        TS_TRY(read_figure(word, out));
    }
    return TS_OK;
}

double ts_sim_flops_per_s(const ts_sim_model *model, bool allow_tf32, bool half_tiles)
{
    double tensor = half_tiles ? model->half_flops : allow_tf32 ? model->tf32_flops : 0;
    return fmax(model->flops * model->flops_share, tensor * model->tensor_share);
}
