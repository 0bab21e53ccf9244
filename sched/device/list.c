#include "device/list.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "core/ascii.h"
#include "core/integer.h"
#include "device/cpu/cpu.h"
#include "device/sim/sim.h"

typedef enum family {
    AUTO,
    CUDA,
    CPU,
    CPU_STAGED,
    SIM,
} family;

typedef struct selection {
    family family;
    int count; /* 0: as many as there are */
    bool names_gpus;
    int ordinals[TS_MAX_DEVICES];
    ts_sim_model model;
} selection;

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

static bool take_word(const char **text, const char *word)
{
    const char *rest = ts_ascii_after(skip_spaces(*text), word);
    if (rest)
        *text = skip_spaces(rest);
    return rest != NULL;
}

static bool take_number(const char **text, int *out)
{
    const char *digit = *text;
    for (*out = 0; isdigit((unsigned char)*digit) && *out < 10000; digit++)
        *out = *out * 10 + (*digit - '0');
    bool found = digit != *text;
    *text = skip_spaces(digit);
    return found;
}

/* "0,cuda:2" and "0,2", after the first "cuda:". */
static bool take_ordinals(const char **text, selection *out)
{
    do {
        take_word(text, "cuda:");
        if (out->count == TS_MAX_DEVICES || !take_number(text, &out->ordinals[out->count++]))
            return false;
    } while (take_word(text, ","));
    return true;
}

static bool parse(const char *text, selection *out)
{
    bool valid = true;
    if (take_word(&text, "cuda")) {
        out->family = CUDA;
        valid = !take_word(&text, ":") || take_ordinals(&text, out);
    } else if (take_word(&text, "cpu")) {
        out->family = take_word(&text, "-staged") ? CPU_STAGED : CPU;
        out->count = 1;
        if (take_word(&text, ":"))
            valid =
                take_number(&text, &out->count) && out->count >= 1 && out->count <= TS_MAX_DEVICES;
    } else {
        take_word(&text, "auto");
    }
    return valid && *skip_spaces(text) == '\0';
}

static ts_status find_gpus(selection *chosen, uint64_t skipped)
{
    int present;
    TS_TRY(ts_cuda_count(&present));
    for (int i = 0; i < chosen->count; i++) {
        if (chosen->ordinals[i] >= present)
            return ts_fail(TS_ERR_DEVICE, "there is no cuda:%d among the %d visible GPUs",
                           chosen->ordinals[i], present);
        for (int j = 0; j < i; j++)
            if (chosen->ordinals[j] == chosen->ordinals[i])
                return ts_fail(TS_ERR_ARGUMENT, "cuda:%d is named twice", chosen->ordinals[i]);
    }
    bool takes_all = chosen->count == 0;
    for (int ordinal = 0; takes_all && ordinal < ts_min(present, TS_MAX_DEVICES); ordinal++)
        if (!(skipped >> ordinal & 1))
            chosen->ordinals[chosen->count++] = ordinal;
    return TS_OK;
}

static ts_status open_one(const selection *chosen, int index, const ts_device_options *options,
                          ts_device_list *out)
{
    ts_device_options share = *options;
    share.threads = (int)ts_max(options->threads / chosen->count, 1);
    ts_device **device = &out->at[out->count];
    if (chosen->family == CUDA)
        TS_TRY(ts_cuda_open(chosen->ordinals[index], &share, device));
    else if (chosen->family == SIM)
        TS_TRY(ts_sim_open(index, &chosen->model, &share, device));
    else
        TS_TRY(ts_cpu_open(index, chosen->family == CPU_STAGED, &share, device));
    out->count++;
    return TS_OK;
}

/* A GPU that is full, or that another process has to itself, does not stop the others. */
static ts_status open_what_there_is(const ts_device_options *options, ts_device_list *out)
{
    selection gpus = { .family = CUDA };
    snprintf(out->reason, sizeof out->reason, "%s",
             options->skipped_gpus ? "this rank's share of the visible GPUs" : "every visible GPU");
    if (find_gpus(&gpus, options->skipped_gpus) == TS_OK)
        for (int i = 0; i < gpus.count; i++)
            if (open_one(&gpus, i, options, out) != TS_OK)
                snprintf(out->reason, sizeof out->reason, "every GPU that opens; %s",
                         ts_error_message());
    if (out->count > 0)
        return TS_OK;
    snprintf(out->reason, sizeof out->reason, "the CPU, because %s", ts_error_message());
    return open_one(&(selection){ .family = CPU, .count = 1 }, 0, options, out);
}

static ts_status choose(const char *origin, const char *text, uint64_t skipped, selection *out)
{
    *out = (selection){ .family = AUTO };
    const char *model = text;
    if (take_word(&model, "sim:")) {
        if (ts_sim_model_parse(model, &out->model) != TS_OK)
            return ts_fail(TS_ERR_ARGUMENT, "%s is \"%.100s\", but %s", origin, text,
                           ts_error_message());
        out->family = SIM;
        out->count = out->model.count;
        return TS_OK;
    }
    if (!parse(text, out))
        return ts_fail(TS_ERR_ARGUMENT,
                       "%s is \"%.100s\"; use \"auto\", \"cuda\", up to %d GPUs such as "
                       "\"cuda:0,cuda:2\", \"cpu\" or \"cpu-staged\" with a count from 1 to %d, "
                       "such as \"cpu:2\", or a simulation such as \"sim:h100x8\"",
                       origin, text, TS_MAX_DEVICES, TS_MAX_DEVICES);
    out->names_gpus = out->family == CUDA && out->count > 0;
    ts_status status = out->family == CUDA ? find_gpus(out, skipped) : TS_OK;
    if (status != TS_OK)
        return ts_fail(status, "%s is \"%.100s\", but %s; \"auto\" takes what there is", origin,
                       text, ts_error_message());
    return TS_OK;
}

ts_status ts_device_list_open(const char *origin, const char *text,
                              const ts_device_options *options, ts_device_list *out)
{
    out->count = 0;
    selection chosen;
    TS_TRY(choose(origin, text, options->skipped_gpus, &chosen));
    if (chosen.family == AUTO)
        return open_what_there_is(options, out);

    snprintf(out->reason, sizeof out->reason, "as %s asks%s", origin,
             options->skipped_gpus ? ", less the GPUs of other ranks" : "");
    for (int i = 0; i < chosen.count; i++)
        TS_TRY(open_one(&chosen, i, options, out));
    return TS_OK;
}

ts_status ts_device_list_offer(const char *origin, const char *text, ts_gpu_offer *out)
{
    selection chosen;
    TS_TRY(choose(origin, text, 0, &chosen));
    *out = (ts_gpu_offer){ .are_named = chosen.names_gpus };
    if (chosen.family == AUTO ? find_gpus(&chosen, 0) != TS_OK : chosen.family != CUDA)
        return TS_OK;
    for (; out->count < chosen.count; out->count++) {
        out->ordinals[out->count] = chosen.ordinals[out->count];
        TS_TRY(ts_cuda_identify(chosen.ordinals[out->count], &out->identities[out->count]));
    }
    return TS_OK;
}

void ts_device_limit_threads(ts_device *device, int most)
{
    if (device->options.threads <= most)
        return;
    device->options.threads = most;
    if (device->kind == TS_DEVICE_CPU)
        device->traits = ts_cpu_traits(!device->traits.in_place, most);
}

void ts_device_list_close(ts_device_list *list)
{
    for (; list->count > 0; list->count--)
        list->at[list->count - 1]->ops->destroy(list->at[list->count - 1]);
}
