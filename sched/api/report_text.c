/* Reports for people. */
#include <inttypes.h>

#include "api/report.h"
#include "api/report_topology.h"

#define BYTES(n) ts_bytes_label((int64_t)(n)).text

/* More stages than this are given as a table. */
#define MOST_STAGES_IN_FULL 4

static void add_device(const ts_device *device, ts_text *out)
{
    ts_text_add(out, "%s: %s", device->name, device->model);
    if (device->draws_on_host)
        ts_text_add(out, ", %d thread%s, %s", device->options.threads,
                    ts_plural(device->options.threads),
                    device->traits.in_place ? "in place" : "staged");
}

static void add_peak(const char *place, const ts_ledger *ledger, ts_text *out)
{
    ts_text_add(out, "  %-16s%s", place, BYTES(ledger->peak_total));
    int count = 0;
    for (ts_tag tag = 0; tag < TS_TAGS; tag++)
        if (ledger->peak[tag])
            ts_text_add(out, "%s%s %s", count++ ? ", " : " (", ts_tag_name(tag),
                        BYTES(ledger->peak[tag]));
    ts_text_add(out, "%s", count ? ")" : "");
}

static void add_stage(int64_t number, const ts_stage_summary *stage, ts_text *out)
{
    ts_text_add(out, "Stage %" PRId64 "%s", number, stage->label[0] ? " (" : "");
    ts_words_add(out, TS_FORMAT_TEXT, stage->label);
    ts_text_add(out, "%s: ", stage->label[0] ? ")" : "");
    ts_words_add(out, TS_FORMAT_TEXT, stage->name);
    ts_text_add(out, "%s, over %s\n", stage->pass == TS_PASS_RECOMPUTE ? " again" : "",
                ts_shape_label(&stage->anchor).text);
    if (stage->tiles == 0) {
        ts_text_add(out, "  tiles           none, since %s\n",
                    ts_shape_volume(&stage->anchor) ? "the host does it" : "it is empty");
        return;
    }
    ts_text_add(out,
                "  tiles           %" PRId64 " of %s, in a grid of %s, on %" PRId64 " device%s\n",
                stage->tiles, ts_shape_label(&stage->tile).text, ts_shape_label(&stage->grid).text,
                stage->devices, ts_plural(stage->devices));
    double halo = ts_halo_overhead(stage->read_elements, stage->input_elements);
    ts_text_add(out, "  halo overhead   %s%%\n", ts_decimal_label(100 * halo, 1).text);
    ts_text_add(out, "  bytes moved     %s in, %s out\n", BYTES(stage->bytes_to_device),
                BYTES(stage->bytes_from_device));
    if (stage->fate != TS_FATE_DROPPED)
        ts_text_add(out, "  output          %s%s for the backward pass\n",
                    stage->fate == TS_FATE_RECOMPUTED ? "" : "kept on ", ts_fate_name(stage->fate));
}

static void add_stages(const ts_outcome *outcome, ts_text *out)
{
    if (outcome->stages.count > MOST_STAGES_IN_FULL) {
        ts_report_add_table(outcome, out);
        return;
    }
    for (int64_t s = 0; s < outcome->stages.count; s++)
        add_stage(s + 1, &outcome->stages.at[s], out);
}

static void add_memory(const ts_context *context, ts_text *out)
{
    const ts_outcome *outcome = &context->outcome;
    ts_text_add(out, "Peak memory, for %s of operands\n", BYTES(outcome->totals.operand_bytes));
    ts_ledger host = outcome->host;
    for (uint64_t i = 0; i < outcome->totals.devices_used; i++) {
        const ts_device_use *use = &outcome->devices[i];
        add_peak(context->devices.at[use->device]->name, &use->arena, out);
        ts_text_add(out, " of a budget of %s\n", BYTES(use->budget_bytes));
        for (ts_tag tag = 0; tag < TS_TAGS; tag++)
            ts_ledger_add(&host, tag, use->pinned.peak[tag]);
        if (use->pin_refused)
            ts_text_add(out,
                        "  %-16sthe system refused to pin its staging memory, so copies were "
                        "slower\n",
                        "");
    }
    add_peak("host", &host, out);
    ts_text_add(out, " of a budget of %s\n", BYTES(outcome->host_budget_bytes));
    if (outcome->totals.peak_disk_bytes)
        ts_text_add(out, "  %-16s%s\n", "disk", BYTES(outcome->totals.peak_disk_bytes));
}

static void write_outcome(const ts_context *context, ts_text *out)
{
    const ts_outcome *outcome = &context->outcome;
    const ts_report *totals = &outcome->totals;
    ts_text_add(out, "Devices: %s\n", context->devices.reason);
    for (uint64_t i = 0; i < totals->devices_used; i++) {
        ts_text_add(out, "  ");
        add_device(context->devices.at[outcome->devices[i].device], out);
        ts_text_add(out, "\n");
    }
    if (outcome->wire[0])
        ts_text_add(out, "  devices exchange through %s\n", outcome->wire);
    if (outcome->left_out[0])
        ts_text_add(out, "  %s\n", outcome->left_out);
    add_stages(outcome, out);
    add_memory(context, out);

    ts_text_add(out, "Planned in %s ms", ts_decimal_label(1e3 * totals->plan_seconds, 1).text);
    if (totals->replans)
        ts_text_add(out, " (%d more time%s, since memory was refused)", (int)totals->replans,
                    ts_plural((int64_t)totals->replans));
    if (outcome->ran)
        ts_text_add(out, ", and ran in %s s\n", ts_decimal_label(totals->run_seconds, 3).text);
    else if (ts_context_simulates(context))
        ts_text_add(out, ", and simulated: it would run in %s s\n",
                    ts_decimal_label(totals->run_seconds, 6).text);
    else
        ts_text_add(out, ", and not run\n");
}

static void add_state(const ts_memory_state *memory, ts_text *out)
{
    ts_text_add(out, "\n    %s free of %s; the budget is %s\n", BYTES(memory->free_bytes),
                BYTES(memory->total_bytes), BYTES(memory->budget_bytes));
}

static void write_devices(const ts_context *context, const ts_memory_state *memory,
                          const ts_memory_state *host, ts_text *out)
{
    ts_text_add(out, "Devices: %s\n", context->devices.reason);
    for (int i = 0; i < context->devices.count; i++) {
        ts_text_add(out, "  ");
        add_device(context->devices.at[i], out);
        add_state(&memory[i], out);
    }
    ts_text_add(out, "Host memory");
    add_state(host, out);
    ts_report_add_topology(context, out);
}

const ts_report_style ts_report_text_style = { write_outcome, write_devices };
