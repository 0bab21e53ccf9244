/* What one tile goes through in a stage: kernel launches over buffers.
 *
 * Tiles are cut from the stage's *anchor*: its output, or the input of a final reduction. The
 * operations' rules turn a box of the anchor into a *region* for every operand on the way. */
#ifndef TS_GRAPH_PROGRAM_H
#define TS_GRAPH_PROGRAM_H

#include "graph/dag.h"

#define TS_MAX_STAGE_NODES 12
#define TS_MAX_REGIONS (1 + TS_MAX_INPUTS * TS_MAX_STAGE_NODES)
#define TS_MAX_BUFFERS (2 * TS_MAX_REGIONS)
#define TS_MAX_LAUNCHES (2 * TS_MAX_STAGE_NODES)
#define TS_STAGE_NAME_BYTES 160

/* The operands of a launch. Those from TS_SLOT_INPUT_GRADIENTS on, or the output in the forward
 * pass, are written. */
enum {
    TS_SLOT_INPUTS = 0,
    TS_SLOT_OUTPUT = TS_MAX_INPUTS,
    TS_SLOT_OUTPUT_GRADIENT,
    TS_SLOT_INPUT_GRADIENTS,
    TS_SLOTS = TS_SLOT_INPUT_GRADIENTS + TS_MAX_INPUTS,
};

static inline bool ts_slot_is_written(int slot, unsigned gradients)
{
    return gradients ? slot >= TS_SLOT_INPUT_GRADIENTS : slot == TS_SLOT_OUTPUT;
}

typedef struct ts_program_node {
    ts_node node;
    int output_region;
    int input_regions[TS_MAX_INPUTS];
} ts_program_node;

/* A region of a tensor. One that is neither loaded nor stored lives only inside the tile. Where
 * stored regions overlap, they add up. */
typedef struct ts_buffer {
    int64_t tensor;
    int region;
    ts_dtype dtype;
    bool loaded, stored;
    bool is_weight;
    bool disjoint_only;            /* tiles may not be cut so that they overlap here */
    int first_launch, last_launch; /* that use it */
} ts_buffer;

typedef struct ts_program_launch {
    int node;
    unsigned gradients;
    int buffers[TS_SLOTS]; /* -1 where unused */
} ts_program_launch;

typedef struct ts_program {
    char name[TS_STAGE_NAME_BYTES];
    ts_dtype dtype;
    int anchor; /* a region */
    int node_count, region_count, buffer_count, launch_count;
    ts_program_node nodes[TS_MAX_STAGE_NODES];
    ts_shape shapes[TS_MAX_REGIONS]; /* of the tensor that each region is part of */
    ts_buffer buffers[TS_MAX_BUFFERS];
    ts_program_launch launches[TS_MAX_LAUNCHES];
} ts_program;

/* Values in order. Each but the last has one use, by a later one, and is not used as a weight. */
typedef struct ts_stage {
    int count;
    int64_t values[TS_MAX_STAGE_NODES];
} ts_stage;

void ts_program_forward(const ts_dag *graph, const ts_stage *stage, ts_dtype dtype,
                        ts_program *out);

/* Recomputes what the kernels read, and pushes back the tile's share of the output's gradient.
 * `wanted` says by value whether its gradient is needed. The first node does not give the
 * gradients of the inputs in `except`. */
void ts_program_backward(const ts_dag *graph, const ts_stage *stage, const bool *wanted,
                         unsigned except, ts_dtype dtype, ts_program *out);

/* The gradient of input 0 of a value whose operation has an adjoint, with no overlap to add. */
void ts_program_adjoint(const ts_dag *graph, int64_t value, ts_dtype dtype, ts_program *out);

/* Loads a tensor and stores it again as float32 tiles. */
void ts_program_copy(const ts_dag *graph, int64_t tensor, ts_program *out);

/* The regions of the tile that is `anchor`. */
void ts_program_regions(const ts_program *program, const ts_box *anchor, ts_box *out);

/* A launch's tile among those regions. Its output box may be empty, and then it does not run. */
ts_tile ts_program_tile(const ts_program *program, int launch, const ts_box *regions);

#endif
