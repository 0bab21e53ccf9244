/* Reports for programs. docs/reports.md lists the keys. */
#include <inttypes.h>

#include "api/report.h"
#include "api/report_topology.h"

/* Starts a member of an object, or with no key an element of an array. */
static void next(ts_text *out, const char *key)
{
    bool first =
        out->status != TS_OK || out->data[out->size - 1] == '{' || out->data[out->size - 1] == '[';
    ts_text_add(out, "%s", first ? "" : ", ");
    if (key)
        ts_text_add(out, "\"%s\": ", key);
}

static void add_raw(ts_text *out, const char *key, const char *json)
{
    next(out, key);
    ts_text_add(out, "%s", json);
}

static void add_integer(ts_text *out, const char *key, int64_t value)
{
    next(out, key);
    ts_text_add(out, "%" PRId64, value);
}

static void add_decimal(ts_text *out, const char *key, double value)
{
    add_raw(out, key, ts_decimal_label(value, 6).text);
}

/* A small stage takes a few microseconds. */
static void add_prediction(ts_text *out, double seconds)
{
    add_raw(out, "predicted_seconds", ts_decimal_label(seconds, 9).text);
}

static void add_string(ts_text *out, const char *key, const char *value)
{
    add_raw(out, key, "\"");
    ts_words_add(out, TS_FORMAT_JSON, value);
    ts_text_add(out, "\"");
}

static void add_shape(ts_text *out, const char *key, const ts_shape *shape)
{
    add_raw(out, key, "[");
    for (int axis = 0; axis < shape->rank; axis++)
        add_integer(out, NULL, shape->size[axis]);
    ts_text_add(out, "]");
}

static void add_peak(ts_text *out, const ts_ledger *ledger)
{
    add_integer(out, "peak_bytes", ledger->peak_total);
    add_raw(out, "peak_bytes_by_tag", "{");
    for (ts_tag tag = 0; tag < TS_TAGS; tag++)
        if (ledger->peak[tag])
            add_integer(out, ts_tag_name(tag), ledger->peak[tag]);
    ts_text_add(out, "}");
}

static void open_device(ts_text *out, const ts_device *device)
{
    add_raw(out, NULL, "{");
    add_string(out, "name", device->name);
    add_string(out, "kind", device->family);
    if (ts_device_is_gpu(device))
        add_integer(out, "ordinal", device->ordinal);
    add_string(out, "model", device->model);
    add_integer(out, "threads", device->options.threads);
}

static void add_stage(ts_text *out, const ts_stage_summary *stage)
{
    add_raw(out, NULL, "{");
    add_string(out, "name", stage->name);
    add_string(out, "label", stage->label);
    add_string(out, "pass", ts_pass_name(stage->pass));
    add_string(out, "fate", ts_fate_name(stage->fate));
    add_shape(out, "shape", &stage->anchor);
    add_shape(out, "slab", &stage->first_slab);
    add_shape(out, "tile", &stage->tile);
    add_shape(out, "grid", &stage->grid);
    add_integer(out, "tiles", stage->tiles);
    add_integer(out, "devices", stage->devices);
    add_decimal(out, "halo_overhead",
                ts_halo_overhead(stage->read_elements, stage->input_elements));
    add_integer(out, "bytes_to_device", stage->bytes_to_device);
    add_integer(out, "bytes_from_device", stage->bytes_from_device);
    add_integer(out, "bytes_sent", stage->bytes_sent);
    add_integer(out, "device_bytes", stage->arena_bytes);
    add_prediction(out, stage->seconds);
    add_raw(out, "tensor_bytes", "{");
    for (ts_shelf shelf = 0; shelf < TS_SHELVES; shelf++)
        add_integer(out, ts_shelf_name(shelf), stage->shelf_bytes[shelf]);
    ts_text_add(out, "}}");
}

static void add_totals(ts_text *out, const ts_report *totals)
{
    add_integer(out, "tiles", (int64_t)totals->tiles);
    add_integer(out, "replans", (int64_t)totals->replans);
    add_integer(out, "operand_bytes", (int64_t)totals->operand_bytes);
    add_integer(out, "device_budget_bytes", (int64_t)totals->device_budget_bytes);
    add_integer(out, "peak_device_bytes", (int64_t)totals->peak_device_bytes);
    add_integer(out, "peak_host_bytes", (int64_t)totals->peak_host_bytes);
    add_integer(out, "peak_disk_bytes", (int64_t)totals->peak_disk_bytes);
    add_integer(out, "saved_bytes", (int64_t)totals->saved_bytes);
    add_integer(out, "recomputed_stages", (int64_t)totals->recomputed_stages);
    add_integer(out, "bytes_to_device", (int64_t)totals->bytes_to_device);
    add_integer(out, "bytes_from_device", (int64_t)totals->bytes_from_device);
    add_integer(out, "bytes_sent", (int64_t)totals->bytes_sent);
    add_decimal(out, "halo_overhead", totals->halo_overhead);
    add_decimal(out, "plan_seconds", totals->plan_seconds);
    add_decimal(out, "run_seconds", totals->run_seconds);
}

static void write_outcome(const ts_context *context, ts_text *out)
{
    const ts_outcome *outcome = &context->outcome;
    ts_text_add(out, "{");
    add_raw(out, "ran", outcome->ran ? "true" : "false");
    add_raw(out, "simulated", ts_context_simulates(context) ? "true" : "false");
    add_totals(out, &outcome->totals);
    add_prediction(out, ts_stage_totals_of(outcome).seconds);
    add_string(out, "reason", context->devices.reason);
    if (outcome->wire[0])
        add_string(out, "wire", outcome->wire);
    if (outcome->left_out[0])
        add_string(out, "left_out", outcome->left_out);

    add_raw(out, "devices", "[");
    for (uint64_t i = 0; i < outcome->totals.devices_used; i++) {
        const ts_device_use *use = &outcome->devices[i];
        open_device(out, context->devices.at[use->device]);
        add_integer(out, "budget_bytes", use->budget_bytes);
        add_peak(out, &use->arena);
        add_integer(out, "staging_bytes", use->pinned.peak_total);
        add_raw(out, "pinning_refused", use->pin_refused ? "true" : "false");
        ts_text_add(out, "}");
    }
    ts_text_add(out, "]");

    add_raw(out, "host", "{");
    add_integer(out, "budget_bytes", outcome->host_budget_bytes);
    add_peak(out, &outcome->host);
    ts_text_add(out, "}");

    add_raw(out, "stages", "[");
    for (int64_t s = 0; s < outcome->stages.count; s++)
        add_stage(out, &outcome->stages.at[s]);
    ts_text_add(out, "]}");
}

static void close_with_state(ts_text *out, const ts_memory_state *memory)
{
    add_integer(out, "free_bytes", memory->free_bytes);
    add_integer(out, "total_bytes", memory->total_bytes);
    add_integer(out, "budget_bytes", memory->budget_bytes);
    ts_text_add(out, "}");
}

static void add_cpus(ts_text *out, const char *key, const cpu_set_t *cpus)
{
    add_raw(out, key, "[");
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus))
            add_integer(out, NULL, cpu);
    ts_text_add(out, "]");
}

static void add_domain(ts_text *out, const char *key, const ts_domain *domain)
{
    if (domain)
        add_integer(out, key, domain->number);
    else
        add_raw(out, key, "null");
}

static void add_site(ts_text *out, const ts_context *context, int device)
{
    const ts_site *site = &context->devices.at[device]->site;
    if (context->share.bus_ids[device] != TS_NO_BUS_ID)
        add_string(out, "bus_id", ts_bus_id_label(context->share.bus_ids[device]).text);
    add_cpus(out, "cpus", &site->cpus);
    add_raw(out, "bound", site->binds_threads ? "true" : "false");
    add_domain(out, "memory_node",
               site->binds_memory ? &(ts_domain){ .number = site->node } : NULL);
    add_integer(out, "ranks", context->share.device_ranks[device]);
}

static void open_domain(ts_text *out, const ts_domain *domain)
{
    add_raw(out, NULL, "{");
    add_domain(out, "number", domain);
    add_cpus(out, "cpus", &domain->cpus);
}

static void add_machine(ts_text *out, const ts_share *share)
{
    const ts_topology *t = ts_topology_get();
    add_raw(out, "machine", "{");
    add_raw(out, "described", t->is_described ? "true" : "false");
    add_integer(out, "ranks", share->node_ranks);
    add_cpus(out, "allowed_cpus", &share->allowed);
    add_raw(out, "packages", "[");
    for (const ts_domain *package = t->packages; package < t->packages + t->package_count;
         package++) {
        open_domain(out, package);
        add_integer(out, "cores", ts_topology_count_cores(t, &package->cpus));
        ts_text_add(out, "}");
    }
    ts_text_add(out, "]");
    add_raw(out, "nodes", "[");
    for (const ts_domain *node = t->nodes; node < t->nodes + t->node_count; node++) {
        open_domain(out, node);
        add_domain(out, "package", ts_package_around(t, &node->cpus));
        add_integer(out, "memory_bytes", node->memory_bytes);
        add_raw(out, "allowed", node->is_allowed ? "true" : "false");
        ts_text_add(out, "}");
    }
    ts_text_add(out, "]");
    add_raw(out, "gpus", "[");
    for (int i = 0; i < t->gpu_count; i++) {
        add_raw(out, NULL, "{");
        add_string(out, "bus_id", ts_bus_id_label(t->gpu_bus_ids[i]).text);
        add_domain(out, "node", ts_node_of_gpu(t, t->gpu_bus_ids[i]));
        ts_text_add(out, "}");
    }
    ts_text_add(out, "]}");
}

static void write_devices(const ts_context *context, const ts_memory_state *memory,
                          const ts_memory_state *host, ts_text *out)
{
    ts_text_add(out, "{");
    add_string(out, "reason", context->devices.reason);
    add_raw(out, "devices", "[");
    for (int i = 0; i < context->devices.count; i++) {
        open_device(out, context->devices.at[i]);
        add_site(out, context, i);
        close_with_state(out, &memory[i]);
    }
    ts_text_add(out, "]");
    add_raw(out, "host", "{");
    close_with_state(out, host);
    add_machine(out, &context->share);
    ts_text_add(out, "}");
}

const ts_report_style ts_report_json_style = { write_outcome, write_devices };
