#include "graph/program.h"

#include <stdio.h>
#include <string.h>

#include "graph/draft.h"

enum {
    VALUE,
    GRADIENT
};

static void place_stage(ts_draft *d, const ts_dag *graph, ts_stage stage, ts_dtype dtype,
                        ts_program *program)
{
    ts_draft_node nodes[TS_MAX_STAGE_NODES];
    for (int n = 0; n < stage.count; n++) {
        const ts_vertex *vertex = &graph->vertices[stage.values[n]];
        nodes[n].node = &vertex->node;
        nodes[n].output = ts_value_tensor(stage.values[n]);
        for (int i = 0; i < TS_MAX_INPUTS; i++)
            nodes[n].inputs[i] = ts_value_tensor(vertex->inputs[i]);
    }
    ts_draft_place(d, nodes, stage.count, dtype, program);
}

static ts_buffer *add_buffer(ts_draft *d, int region, int kind)
{
    ts_holding *holding = &d->holdings[region];
    holding->buffers[kind] = d->program->buffer_count++;
    ts_buffer *buffer = &d->program->buffers[holding->buffers[kind]];
    *buffer = (ts_buffer){ .tensor = holding->tensor + kind,
                           .region = region,
                           .dtype = holding->dtypes[kind],
                           .is_weight = holding->is_weight,
                           .roamed = holding->roamed,
                           .lister = kind == VALUE ? holding->lister : -1,
                           .first_launch = -1 };
    return buffer;
}

static ts_program_launch new_launch(int node, unsigned gradients)
{
    ts_program_launch launch = { .node = (int16_t)node, .gradients = (int16_t)gradients };
    memset(launch.buffers, -1, sizeof launch.buffers);
    return launch;
}

static void push(ts_program *program, const ts_program_launch *launch)
{
    for (int slot = 0; slot < TS_SLOTS; slot++) {
        if (launch->buffers[slot] < 0)
            continue;
        ts_buffer *buffer = &program->buffers[launch->buffers[slot]];
        buffer->last_launch = program->launch_count;
        if (buffer->first_launch < 0)
            buffer->first_launch = program->launch_count;
    }
    program->launches[program->launch_count++] = *launch;
}

static void add_copy(ts_draft *d, ts_copy_mode mode, int to, int from, int region)
{
    ts_program_launch launch = new_launch(-1, 0);
    launch.mode = (int16_t)mode;
    launch.region = (int16_t)region;
    launch.buffers[TS_SLOT_OUTPUT] = (int16_t)to;
    launch.buffers[TS_SLOT_INPUTS] = (int16_t)from;
    push(d->program, &launch);
}

/* The buffer of a region's value. A use that is only part of its hull is copied out of it. */
static int value_of(ts_draft *d, int index)
{
    const ts_region *region = &d->program->regions[index];
    const ts_holding *holding = &d->holdings[index];
    if (region->fills)
        return value_of(d, region->hull);
    if (holding->buffers[VALUE] < 0) {
        int hull = region->hull < 0 ? -1 : value_of(d, region->hull);
        add_buffer(d, index, VALUE)->loaded = hull < 0 && !holding->computed;
        if (hull >= 0)
            add_copy(d, TS_COPY_SET, holding->buffers[VALUE], hull, index);
    }
    return holding->buffers[VALUE];
}

static int gradient_of(ts_draft *d, int index)
{
    int hull = d->program->regions[index].hull;
    const ts_holding *holding = &d->holdings[index];
    if (hull >= 0 && d->holdings[hull].base == index)
        return gradient_of(d, hull);
    if (holding->buffers[GRADIENT] < 0) {
        ts_buffer *buffer = add_buffer(d, index, GRADIENT);
        buffer->loaded = index == 0;
        buffer->stored = index != 0 && hull < 0 && !holding->computed;
        d->program->one_device |= buffer->roamed; /* far additions have no owner */
    }
    return holding->buffers[GRADIENT];
}

/* Adds up the gradients of a hull's uses, in float32. */
static void gather(ts_draft *d, int hull)
{
    ts_holding *holding = &d->holdings[hull];
    ts_dtype wanted = holding->dtypes[GRADIENT];
    holding->dtypes[GRADIENT] = TS_FLOAT32;
    int sum = gradient_of(d, hull);
    d->program->buffers[sum].gathers = true;
    if (holding->base < 0)
        add_copy(d, TS_COPY_ZERO, sum, -1, hull);
    for (int r = 0; r < d->program->region_count; r++)
        if (d->program->regions[r].hull == hull && d->holdings[r].has_gradient &&
            r != holding->base)
            add_copy(d, TS_COPY_ADD, sum, gradient_of(d, r), r);
    if (holding->computed && wanted != TS_FLOAT32) {
        add_buffer(d, hull, GRADIENT)->dtype = wanted;
        add_copy(d, TS_COPY_SET, holding->buffers[GRADIENT], sum, hull);
    }
}

static unsigned operands_used(const ts_node *node, unsigned gradients)
{
    return gradients ? node->op->backward_reads(node, gradients) : ~0U;
}

static void add_launch(ts_draft *d, int index, unsigned gradients)
{
    const ts_program_node *placed = &d->program->nodes[index];
    unsigned used = operands_used(placed->node, gradients);
    ts_program_launch launch = new_launch(index, gradients);
    if (gradients && d->holdings[placed->output_region].is_hull)
        gather(d, placed->output_region);

    for (int i = 0; i < placed->node->input_count; i++)
        if (used & TS_INPUT(i))
            launch.buffers[TS_SLOT_INPUTS + i] = (int16_t)value_of(d, placed->input_regions[i]);
    if (used & TS_OUTPUT)
        launch.buffers[TS_SLOT_OUTPUT] = (int16_t)value_of(d, placed->output_region);
    if (gradients)
        launch.buffers[TS_SLOT_OUTPUT_GRADIENT] = (int16_t)gradient_of(d, placed->output_region);
    for (int i = 0; i < placed->node->input_count; i++)
        if (gradients & TS_INPUT(i))
            launch.buffers[TS_SLOT_INPUT_GRADIENTS + i] =
                (int16_t)gradient_of(d, placed->input_regions[i]);
    push(d->program, &launch);
}

static void add_forward_pass(ts_draft *d)
{
    for (int n = 0; n < d->program->node_count; n++)
        add_launch(d, n, 0);
    d->program->buffers[value_of(d, 0)].stored = true;
}

void ts_program_forward(const ts_dag *graph, ts_stage stage, ts_dtype dtype, ts_program *out)
{
    ts_draft d;
    place_stage(&d, graph, stage, dtype, out);
    add_forward_pass(&d);
}

static bool is_recomputed(const ts_draft *d, int node)
{
    const ts_holding *output = &d->holdings[d->program->nodes[node].output_region];
    return output->read && output->computed;
}

/* Marks what a node's backward kernel reads and gives, and what recomputing the node reads. */
static void mark_operands(ts_draft *d, int index, unsigned gradients)
{
    const ts_program_node *placed = &d->program->nodes[index];
    unsigned used = gradients ? operands_used(placed->node, gradients) : 0;
    d->holdings[placed->output_region].read |= (used & TS_OUTPUT) != 0;
    for (int i = 0; i < placed->node->input_count; i++) {
        int r = placed->input_regions[i];
        const ts_region *region = &d->program->regions[r];
        ts_holding *holder = &d->holdings[region->hull < 0 ? r : region->hull];
        holder->read |= is_recomputed(d, index) || used & TS_INPUT(i);
        if (!(gradients & TS_INPUT(i)))
            continue;
        holder->has_gradient = d->holdings[r].has_gradient = true;
        if (region->fills && holder->base < 0 && d->program->dtype == TS_FLOAT32)
            holder->base = r;
    }
}

void ts_program_backward(const ts_dag *graph, ts_stage stage, ts_backward backward, ts_dtype dtype,
                         ts_program *out)
{
    ts_draft d;
    place_stage(&d, graph, stage, dtype, out);
    out->suffix = backward.except ? " weight gradients" : " backward";
    d.holdings[0].computed = !backward.loads_root && out->anchor == 0;

    unsigned gradients[TS_MAX_STAGE_NODES] = { 0 };
    for (int n = stage.count - 1; n >= 0; n--) {
        gradients[n] = backward.gradients[stage.values[n]] & ~(n == 0 ? backward.except : 0);
        mark_operands(&d, n, gradients[n]);
    }
    for (int n = 0; n < stage.count; n++)
        if (is_recomputed(&d, n))
            add_launch(&d, n, 0);
    for (int n = stage.count - 1; n >= 0; n--)
        if (gradients[n])
            add_launch(&d, n, gradients[n]);
    for (int r = 0; r < out->region_count; r++)
        if (d.holdings[r].is_hull && d.holdings[r].has_gradient && !d.holdings[r].computed)
            gather(&d, r);
}

void ts_program_adjoint(const ts_dag *graph, int64_t value, ts_dtype dtype, ts_program *out)
{
    const ts_vertex *vertex = &graph->vertices[value];
    out->adjoint = vertex->node.op->adjoint(&vertex->node);
    ts_draft_node node = { &out->adjoint,
                           ts_gradient_tensor(vertex->inputs[0]),
                           { ts_gradient_tensor(value) } };
    for (int i = 1; i < out->adjoint.input_count; i++) {
        node.inputs[i] = ts_value_tensor(vertex->adjoint_inputs[i]);
        out->adjoint.inputs[i] = graph->vertices[vertex->adjoint_inputs[i]].node.output;
    }

    ts_draft d;
    ts_draft_place(&d, &node, 1, dtype, out);
    out->suffix = " input gradient";
    add_forward_pass(&d);
}

void ts_program_copy(const ts_dag *graph, int64_t tensor, ts_dtype dtype, ts_program *out)
{
    ts_draft d;
    ts_draft_start(&d, &ts_dag_vertex_of(graph, tensor)->node.output, tensor, dtype, out);
    out->suffix = "copy";
    out->buffers[value_of(&d, 0)].stored = true;
}

bool ts_slot_may_overwrite(const ts_node *node, unsigned gradients, int written, int read)
{
    int input = gradients ? written - TS_SLOT_INPUT_GRADIENTS : read - TS_SLOT_INPUTS;
    return node->op->pointwise && input >= 0 && input < node->input_count &&
           (gradients ? read == TS_SLOT_OUTPUT_GRADIENT : written == TS_SLOT_OUTPUT) &&
           !(node->weights & TS_INPUT(input)) &&
           ts_shape_equal(&node->inputs[input], &node->output);
}

void ts_program_name(const ts_program *program, char out[TS_STAGE_NAME_BYTES])
{
    int room = TS_STAGE_NAME_BYTES - (int)strlen(program->suffix) - (int)sizeof " > ...";
    int used = 0;
    for (int n = 0; n < program->node_count && used < room; n++) {
        const char *name = ts_node_name(program->nodes[n].node);
        bool fits = used + (int)strlen(name) + 3 < room;
        used += sprintf(out + used, "%s%s", n ? " > " : "", fits ? name : "...");
        room = fits ? room : 0;
    }
    snprintf(out + used, (size_t)(TS_STAGE_NAME_BYTES - used), "%s", program->suffix);
}
