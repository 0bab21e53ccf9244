#include "graph/program.h"

#include <stdio.h>
#include <string.h>

/* A program, and what it takes to add buffers to it. */
typedef struct lowering {
    ts_program *program;
    int64_t tensors[TS_MAX_REGIONS]; /* the one that the forward pass has in each region */
    bool computed[TS_MAX_REGIONS];   /* by a node of the stage */
    bool is_weight[TS_MAX_REGIONS];  /* its gradient is a float32 sum */
    int buffers[2][TS_MAX_REGIONS];  /* values and gradients; index + 1, or 0 */
    bool reduced;                    /* region 0 is a float32 sum */
} lowering;

static void append_name(ts_program *program, const char *text)
{
    size_t used = strlen(program->name);
    snprintf(program->name + used, sizeof program->name - used, "%s", text);
}

static void start(lowering *l, const ts_shape *output, int64_t tensor, ts_dtype dtype,
                  ts_program *program)
{
    *program = (ts_program){ .dtype = dtype, .region_count = 1, .shapes = { *output } };
    *l = (lowering){ .program = program, .tensors = { tensor } };
}

/* Nodes come last to first, so that each finds the region that its user has made for it. */
static void place_node(lowering *l, int index, const ts_node *node, int64_t output,
                       const int64_t *inputs)
{
    ts_program *program = l->program;
    ts_program_node *placed = &program->nodes[index];
    *placed = (ts_program_node){ .node = *node };
    while (l->tensors[placed->output_region] != output)
        placed->output_region++;
    l->computed[placed->output_region] = true;

    for (int i = 0; i < node->input_count; i++) {
        int region = placed->input_regions[i] = program->region_count++;
        program->shapes[region] = node->inputs[i];
        l->tensors[region] = inputs[i];
        l->is_weight[region] = node->op->weights & TS_INPUT(i);
    }
    if (node->op->gives) {
        program->anchor = placed->input_regions[0];
        l->reduced = true;
    }
    program->node_count++;
}

static void place_stage(lowering *l, const ts_dag *graph, const ts_stage *stage, ts_dtype dtype,
                        ts_program *program)
{
    int64_t root = stage->values[stage->count - 1];
    start(l, &graph->vertices[root].node.output, ts_value_tensor(root), dtype, program);
    for (int n = stage->count - 1; n >= 0; n--) {
        const ts_vertex *vertex = &graph->vertices[stage->values[n]];
        int64_t inputs[TS_MAX_INPUTS];
        for (int i = 0; i < TS_MAX_INPUTS; i++)
            inputs[i] = ts_value_tensor(vertex->inputs[i]);
        place_node(l, n, &vertex->node, ts_value_tensor(stage->values[n]), inputs);
    }
    for (int n = 0; n < stage->count; n++) {
        append_name(program, n ? " > " : "");
        append_name(program, program->nodes[n].node.op->name);
    }
}

/* The buffer of a region's value or gradient, noted as used by the launch being added. */
static int use(lowering *l, int region, bool gradient)
{
    ts_program *program = l->program;
    int *known = &l->buffers[gradient][region];
    if (!*known) {
        bool sum = (region == 0 && l->reduced) || (gradient && l->is_weight[region]);
        program->buffers[program->buffer_count] = (ts_buffer){
            .tensor = l->tensors[region] + gradient,
            .region = region,
            .dtype = sum ? TS_FLOAT32 : program->dtype,
            .loaded = gradient ? region == 0 : !l->computed[region],
            .stored = gradient && !l->computed[region],
            .is_weight = l->is_weight[region],
            .first_launch = program->launch_count,
        };
        *known = ++program->buffer_count;
    }
    program->buffers[*known - 1].last_launch = program->launch_count;
    return *known - 1;
}

static unsigned operands_used(const ts_node *node, unsigned gradients)
{
    return gradients ? node->op->backward_reads(node, gradients) : ~0U;
}

static void add_launch(lowering *l, int index, unsigned gradients)
{
    const ts_program_node *placed = &l->program->nodes[index];
    unsigned used = operands_used(&placed->node, gradients);
    ts_program_launch launch = { .node = index, .gradients = gradients };
    for (int slot = 0; slot < TS_SLOTS; slot++)
        launch.buffers[slot] = -1;

    for (int i = 0; i < placed->node.input_count; i++) {
        if (used & TS_INPUT(i))
            launch.buffers[TS_SLOT_INPUTS + i] = use(l, placed->input_regions[i], false);
        if (gradients & TS_INPUT(i))
            launch.buffers[TS_SLOT_INPUT_GRADIENTS + i] = use(l, placed->input_regions[i], true);
    }
    if (used & TS_OUTPUT)
        launch.buffers[TS_SLOT_OUTPUT] = use(l, placed->output_region, false);
    if (gradients)
        launch.buffers[TS_SLOT_OUTPUT_GRADIENT] = use(l, placed->output_region, true);
    l->program->launches[l->program->launch_count++] = launch;
}

static void add_forward_pass(lowering *l)
{
    for (int n = 0; n < l->program->node_count; n++)
        add_launch(l, n, 0);
    l->program->buffers[l->buffers[0][0] - 1].stored = true;
}

void ts_program_forward(const ts_dag *graph, const ts_stage *stage, ts_dtype dtype, ts_program *out)
{
    lowering l;
    place_stage(&l, graph, stage, dtype, out);
    add_forward_pass(&l);
}

void ts_program_backward(const ts_dag *graph, const ts_stage *stage, const bool *wanted,
                         unsigned except, ts_dtype dtype, ts_program *out)
{
    lowering l;
    place_stage(&l, graph, stage, dtype, out);
    append_name(out, except ? " weight gradients" : " backward");

    unsigned gradients[TS_MAX_STAGE_NODES] = { 0 };
    bool read[TS_MAX_REGIONS] = { false };
    for (int n = stage->count - 1; n >= 0; n--) {
        const ts_program_node *placed = &out->nodes[n];
        for (int i = 0; i < placed->node.input_count; i++)
            if (wanted[graph->vertices[stage->values[n]].inputs[i]])
                gradients[n] |= TS_INPUT(i) & ~(n == 0 ? except : 0);

        unsigned used = gradients[n] ? operands_used(&placed->node, gradients[n]) : 0;
        read[placed->output_region] |= (used & TS_OUTPUT) != 0;
        for (int i = 0; i < placed->node.input_count; i++)
            read[placed->input_regions[i]] = read[placed->output_region] || used & TS_INPUT(i);
    }

    for (int n = 0; n < stage->count; n++)
        if (read[out->nodes[n].output_region])
            add_launch(&l, n, 0);
    for (int n = stage->count - 1; n >= 0; n--)
        if (gradients[n])
            add_launch(&l, n, gradients[n]);
}

void ts_program_adjoint(const ts_dag *graph, int64_t value, ts_dtype dtype, ts_program *out)
{
    const ts_vertex *vertex = &graph->vertices[value];
    ts_node adjoint = vertex->node.op->adjoint(&vertex->node);
    int64_t output = ts_gradient_tensor(vertex->inputs[0]);
    int64_t inputs[TS_MAX_INPUTS] = { ts_gradient_tensor(value) };
    for (int i = 1; i < TS_MAX_INPUTS; i++)
        inputs[i] = ts_value_tensor(vertex->inputs[i]);

    lowering l;
    start(&l, &adjoint.output, output, dtype, out);
    place_node(&l, 0, &adjoint, output, inputs);
    append_name(out, vertex->node.op->name);
    append_name(out, " input gradient");
    add_forward_pass(&l);
}

void ts_program_copy(const ts_dag *graph, int64_t tensor, ts_program *out)
{
    lowering l;
    start(&l, &ts_dag_vertex_of(graph, tensor)->node.output, tensor, TS_FLOAT32, out);
    append_name(out, "copy");
    out->buffers[use(&l, 0, false)].stored = true;
}

void ts_program_regions(const ts_program *program, const ts_box *anchor, ts_box *out)
{
    out[0] = ts_box_whole(&program->shapes[0]);
    out[program->anchor] = *anchor;
    for (int n = program->node_count - 1; n >= 0; n--) {
        const ts_program_node *placed = &program->nodes[n];
        const ts_node *node = &placed->node;
        for (int i = 0; i < node->input_count && !node->op->gives; i++)
            out[placed->input_regions[i]] = node->op->needs(node, i, &out[placed->output_region]);
    }
}

ts_tile ts_program_tile(const ts_program *program, int launch, const ts_box *regions)
{
    const ts_program_node *placed = &program->nodes[program->launches[launch].node];
    ts_tile tile = { .node = &placed->node,
                     .gradients = program->launches[launch].gradients,
                     .dtype = program->dtype,
                     .output = regions[placed->output_region] };
    for (int i = 0; i < placed->node.input_count; i++)
        tile.inputs[i] = regions[placed->input_regions[i]];
    return tile;
}
