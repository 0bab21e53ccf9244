/* The geometry of one tile of a program. */
#include "core/integer.h"
#include "graph/program.h"

/* Axis by axis, so that each axis of a hull still follows one axis of the anchor. */
static void widen(ts_box *hull, const ts_box *box)
{
    for (int axis = 0; axis < box->rank; axis++) {
        ts_span *ours = &hull->span[axis];
        ts_span theirs = box->span[axis];
        if (ts_span_size(*ours) == 0)
            *ours = theirs;
        else if (ts_span_size(theirs) > 0)
            *ours = (ts_span){ ts_min(ours->begin, theirs.begin), ts_max(ours->end, theirs.end) };
    }
}

void ts_program_regions(const ts_program *program, const ts_box *anchor, ts_box *out)
{
    out[program->anchor] = *anchor;
    for (int n = program->node_count - 1; n >= 0; n--) {
        const ts_program_node *placed = &program->nodes[n];
        const ts_node *node = placed->node;
        if (node->op->gives) {
            out[placed->output_region] = node->op->gives(node, anchor);
            continue;
        }
        for (int i = 0; i < node->input_count; i++) {
            const ts_region *region = &program->regions[placed->input_regions[i]];
            ts_box *box = &out[placed->input_regions[i]];
            *box = node->op->on_host ? ts_box_whole(&node->inputs[i])
                                     : node->op->needs(node, i, &out[placed->output_region]);
            if (region->opens)
                out[region->hull] = *box;
            else if (region->hull >= 0)
                widen(&out[region->hull], box);
        }
    }
}

bool ts_program_fills(const ts_program *program, int region, const ts_box *regions)
{
    const ts_box *hull = &regions[program->regions[region].hull];
    for (int axis = 0; axis < hull->rank; axis++)
        if (ts_span_size(regions[region].span[axis]) != ts_span_size(hull->span[axis]))
            return false;
    return true;
}

static bool keeps_to_grain(const ts_node *node, const ts_box *output)
{
    for (int axis = 0; node->op->grain && axis < output->rank; axis++) {
        ts_span span = output->span[axis];
        if (ts_span_size(span) == 0 || ts_span_size(span) == node->output.size[axis])
            continue;
        int64_t grain = node->op->grain(node, axis);
        if (grain == TS_GRAIN_WHOLE)
            return false;
        if (axis == TS_CHANNEL_AXIS && span.begin / grain != (span.end - 1) / grain &&
            (span.begin % grain || span.end % grain))
            return false;
    }
    return true;
}

bool ts_program_allows(const ts_program *program, const ts_box *regions)
{
    for (int n = 0; n < program->node_count; n++)
        if (!keeps_to_grain(program->nodes[n].node, &regions[program->nodes[n].output_region]))
            return false;
    for (int r = 0; r < program->region_count; r++)
        if (program->regions[r].fills && !ts_program_fills(program, r, regions))
            return false;
    return true;
}

void ts_program_tile(const ts_program *program, int launch, const ts_box *regions, ts_tile *out)
{
    const ts_program_node *placed = &program->nodes[program->launches[launch].node];
    out->node = placed->node;
    out->gradients = (unsigned)program->launches[launch].gradients;
    out->dtype = program->dtype;
    out->output = regions[placed->output_region];
    for (int i = 0; i < placed->node->input_count; i++)
        out->inputs[i] = regions[placed->input_regions[i]];
}
