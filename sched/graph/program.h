/* What one tile goes through in a stage: kernel launches and copies over buffers.
 *
 * Tiles are cut from the stage's *anchor*: its output, or the input of a final reduction. The
 * operations' rules turn a box of the anchor into a *region* for every operand on the way. A value
 * with several uses has a region for each, and one more, their *hull*, in which it is computed. */
#ifndef TS_GRAPH_PROGRAM_H
#define TS_GRAPH_PROGRAM_H

#include "graph/dag.h"

#define TS_MAX_STAGE_NODES 44
#define TS_MAX_STAGE_USES 128 /* the inputs of all its nodes */
#define TS_MAX_HULLS (TS_MAX_STAGE_USES / 2)
#define TS_MAX_REGIONS (1 + TS_MAX_STAGE_USES + TS_MAX_HULLS)
#define TS_MAX_BUFFERS (2 * TS_MAX_REGIONS + TS_MAX_HULLS)
#define TS_MAX_LAUNCHES (2 * (TS_MAX_STAGE_NODES + TS_MAX_STAGE_USES + TS_MAX_HULLS))
#define TS_STAGE_NAME_BYTES 400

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

/* Whether a launch may put the result in slot `written` in the memory of slot `read`. */
bool ts_slot_may_overwrite(const ts_node *node, unsigned gradients, int written, int read);

typedef struct ts_program_node {
    const ts_node *node;
    int output_region;
    int input_regions[TS_MAX_INPUTS];
} ts_program_node;

typedef struct ts_region {
    const ts_shape *whole; /* of the tensor that it is part of */
    int hull;              /* a region, or -1 */
    bool opens;            /* it is the first of its hull's uses to be worked out */
    bool fills;            /* it is all of its hull; tiles may not be cut so that it is less */
} ts_region;

/* A region of a tensor. One that is neither loaded nor stored lives only inside the tile. Where
 * stored regions overlap, they add up. */
typedef struct ts_buffer {
    int64_t tensor;
    int region;
    ts_dtype dtype;
    bool loaded, stored;
    bool is_weight;
    bool roamed;                   /* kernels reach the rest of its tensor too */
    int lister;                    /* the node whose list gives its rows, or -1 */
    bool gathers;                  /* other buffers are added to it */
    bool disjoint_only;            /* tiles may not be cut so that they overlap here */
    int first_launch, last_launch; /* that use it */
} ts_buffer;

/* Whether a buffer counts towards the halo in a report. Weights and tables do not. */
static inline bool ts_buffer_is_data(const ts_buffer *buffer)
{
    return buffer->loaded && !buffer->is_weight &&
           (buffer->lister >= 0 || !ts_dtype_is_integer(buffer->dtype));
}

/* The type in which a stored buffer is added up. */
static inline ts_dtype ts_buffer_sum_dtype(const ts_buffer *buffer)
{
    return ts_dtype_is_result(buffer->dtype) ? TS_FLOAT32 : buffer->dtype;
}

/* A node's kernel; or, with the node -1, a copy of one region from input 0 to the output. */
typedef struct ts_program_launch {
    int16_t node;
    int16_t gradients;
    int16_t mode, region;      /* of a copy */
    int16_t buffers[TS_SLOTS]; /* -1 where unused */
} ts_program_launch;

/* It borrows from its graph, and must not move. Only the counted entries of its arrays are set. */
typedef struct ts_program {
    const char *suffix; /* of its name */
    ts_dtype dtype;
    int anchor;      /* a region */
    bool one_device; /* its tiles cannot be shared out */
    int node_count, region_count, buffer_count, launch_count;
    ts_node adjoint;
    ts_program_node nodes[TS_MAX_STAGE_NODES];
    ts_region regions[TS_MAX_REGIONS];
    ts_buffer buffers[TS_MAX_BUFFERS];
    ts_program_launch launches[TS_MAX_LAUNCHES];
} ts_program;

/* Values in order. Each but the last, its *root*, has only plain uses, all by later ones. If any
 * has several, no operation of the stage rearranges. */
typedef struct ts_stage {
    int count;
    const int32_t *values;
} ts_stage;

static inline int32_t ts_stage_root(ts_stage stage)
{
    return stage.values[stage.count - 1];
}

/* Whether a node can take this input straight from another node's tile. */
bool ts_use_is_plain(const ts_node *node, int input);

void ts_program_forward(const ts_dag *graph, ts_stage stage, ts_dtype dtype, ts_program *out);

typedef struct ts_backward {
    const uint8_t *gradients; /* by value: the inputs whose gradients it gives */
    unsigned except;          /* those that the first node leaves out after all */
    bool loads_root;          /* where that is read, in place of recomputing it */
} ts_backward;

/* Recomputes what the kernels read, and pushes back the tile's share of the output's gradient. */
void ts_program_backward(const ts_dag *graph, ts_stage stage, ts_backward backward, ts_dtype dtype,
                         ts_program *out);

/* The gradient of input 0 of a value whose operation has an adjoint, with no overlap to add. */
void ts_program_adjoint(const ts_dag *graph, int64_t value, ts_dtype dtype, ts_program *out);

/* Loads a tensor and stores it again. */
void ts_program_copy(const ts_dag *graph, int64_t tensor, ts_dtype dtype, ts_program *out);

static inline const ts_shape *ts_program_anchor(const ts_program *program)
{
    return program->regions[program->anchor].whole;
}

/* The regions of the tile that is `anchor`. */
void ts_program_regions(const ts_program *program, const ts_box *anchor, ts_box *out);

/* Whether a region that has a hull is all of it in this tile. */
bool ts_program_fills(const ts_program *program, int region, const ts_box *regions);

/* Whether the program can run on a tile: it keeps to each node's grain, and fills what must be. */
bool ts_program_allows(const ts_program *program, const ts_box *regions);

/* A kernel launch's tile among those regions. With an empty output box it does not run. */
void ts_program_tile(const ts_program *program, int launch, const ts_box *regions, ts_tile *out);

/* "conv > relu backward". */
void ts_program_name(const ts_program *program, char out[TS_STAGE_NAME_BYTES]);

#endif
