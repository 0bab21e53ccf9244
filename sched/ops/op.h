/* What an operation supplies: a rule, which is pure geometry, and kernels for one tile. */
#ifndef TS_OPS_OP_H
#define TS_OPS_OP_H

#include "core/row_set.h"
#include "device/device.h"
#include "ops/far.h"
#include "ops/held.h"

#define TS_MAX_INPUTS 6
#define TS_MAX_LISTED 2 /* only the first so many inputs can be listed */
#define TS_PARAMETER_WORDS 24

/* Sets of a node's operands: bit i is input i. */
#define TS_INPUT(i) (1U << (i))
#define TS_OUTPUT (1U << TS_MAX_INPUTS)

typedef struct ts_op ts_op;

/* An operation with its shapes and settings. It has no padding, so it can be part of a key. */
typedef struct ts_node {
    const ts_op *op;
    int64_t input_count;
    ts_shape inputs[TS_MAX_INPUTS];
    ts_shape output;
    int64_t weights;                        /* starts as the operation's; inference may change it */
    int64_t types;                          /* see ts_node_set_type() */
    int64_t parameters[TS_PARAMETER_WORDS]; /* the operation's own struct of int64_t */
} ts_node;

/* A node's work on one tile, in global coordinates. The output box is never empty. An input box is
 * empty where the tile sees only padding, and unset past the node's inputs. */
typedef struct ts_tile {
    const ts_node *node;
    unsigned gradients; /* the inputs whose gradients are wanted; none in the forward pass */
    ts_dtype dtype;
    ts_box output;
    ts_box inputs[TS_MAX_INPUTS];
} ts_tile;

/* A listed input, in place of its box. */
typedef struct ts_listed {
    ts_matrix matrix;
    ts_held held;
    bool is_whole; /* the kernel reads the tensor itself, and nothing has been gathered */
} ts_listed;

/* A tile with its memory. Each operand is its box, dense and channels-last, of the tile's type.
 * The exceptions are those of ts_operand_dtype(). Operands that are empty, or that the pass does
 * not use, are NULL. A kernel overwrites the whole of each result, and nothing else but the
 * workspace. */
typedef struct ts_tile_call {
    ts_tile tile;
    void *inputs[TS_MAX_INPUTS];
    void *output;
    void *output_gradient;
    void *input_gradients[TS_MAX_INPUTS];
    void *workspace; /* aligned to TS_SLOT_ALIGNMENT */
    int64_t workspace_bytes;
    uint64_t seed;                 /* the pass's */
    const uint64_t *dropout_seeds; /* likewise; may be NULL */
    ts_far *far;                   /* for an operation that roams */
    ts_listed listed[TS_MAX_LISTED];
} ts_tile_call;

/* A workspace that no budget holds, for a tile that a kernel could only run very slowly. The
 * planner then cuts smaller ones. */
#define TS_WORKSPACE_REFUSED ((int64_t)1 << 60)

/* The grain of an axis that every tile must hold all of. */
#define TS_GRAIN_WHOLE INT64_MAX

typedef struct ts_kernels {
    /* The bytes that run() needs: the same for tiles of the same signature. It takes no device
     * memory, and is called on an entered device. NULL means none. */
    ts_status (*workspace)(ts_device *device, const ts_tile *tile, int64_t *bytes);
    ts_status (*run)(ts_stream *stream, const ts_tile_call *call);
} ts_kernels;

struct ts_op {
    const char *name;
    /* The inputs that many tiles share. They are never computed inside the stage that uses them. */
    unsigned weights;
    unsigned constants; /* the inputs that get no gradient */
    /* The operands whose values have these types whatever the tiles have. A reduction's output is
     * float32 unless it is among the second. */
    unsigned float32, float64;
    /* It moves elements to other axes or far along one, so that a box round its needs and another
     * operation's would be of no use. */
    bool rearranges;
    /* Its kernels may reach past input 0's box, through ts_tile_call.far. That input is never
     * computed inside the stage. */
    bool roams;
    bool on_caller; /* its kernels run on the calling thread */
    /* Its parameters hold addresses, and so differ between ranks. That goes without saying if it is
     * on the caller, or has listed inputs. */
    bool has_addresses;
    /* Its kernels take a tile in pieces of their own, so a smaller one gains nothing from a cache.
     */
    bool streams;
    /* On a device that `overwrites`, its output may lie where an input of the same shape does, and
     * the gradient of such an input where the output's does. */
    bool pointwise;
    /* The inputs, of one or two axes, of which a tile needs a list of rows. For them, axis 0 of
     * `needs` is only an estimate of how many. They are never computed inside the stage, and get a
     * gradient only through `adjoint`. */
    unsigned listed;
    /* Tiles with fewer rows of its output would repeat their work, and save next to no memory. */
    int64_t fewest_rows;

    /* Checks the input shapes and parameters, and fills in the output shape. */
    ts_status (*infer)(ts_node *node);
    /* The part of an input that a part of the output depends on. Each axis of the answer follows
     * at most one axis of `output`, whose spans may be empty, and does not shrink as that grows. */
    ts_box (*needs)(const ts_node *node, int input, const ts_box *output);
    /* A reduction has this in place of `needs`, under the same terms. Tiles are cut from its only
     * input, and each gives a partial result for this part of the output; the partials add up. */
    ts_box (*gives)(const ts_node *node, const ts_box *input);
    /* The operands that the backward kernel reads, beside the output's gradient. */
    unsigned (*backward_reads)(const ts_node *node, unsigned gradients);
    /* The arithmetic in a tile, lanes left idle by a thin tile included. */
    double (*flops)(const ts_tile *tile);

    /* The rest may be NULL. */

    /* Along an output axis, tiles do best inside one run of this length, or on whole runs. Along
     * the channels they must. */
    int64_t (*grain)(const ts_node *node, int axis);
    /* Equal for tiles that are the same problem to a kernel. The default hashes the box sizes. */
    uint64_t (*signature)(const ts_tile *tile);
    /* The node whose forward pass gives the gradient of input 0. Its inputs are the output's
     * gradient, then the first of this node's other inputs, or what ts_dag_redirect() has put
     * there. */
    ts_node (*adjoint)(const ts_node *node);
    /* Adds the rows that a part of the output needs of the listed inputs. Without this, the list is
     * the tile of input 1, which is int64, and rows are gathered in its order. */
    void (*list)(const ts_node *node, const ts_box *output, ts_row_set *rows);
    /* Without `list`: all of input 1, on the host; or NULL if it has only been planned. */
    const int64_t *(*order)(const ts_node *node);
    /* In place of kernels, `needs` and tiles: one step of the host over the whole operands, which
     * are all dense tensors of the call in the host's memory. It gives no gradients. */
    ts_status (*on_host)(const ts_tile_call *call, int threads);
    /* Refuses gradients that this node cannot give. */
    ts_status (*check_gradients)(const ts_node *node, unsigned gradients);
    /* The device memory that a tile's kernels take outside the arena. */
    int64_t (*outside_bytes)(const ts_tile *tile);
    /* The name of one node, where that is not the operation's. */
    const char *(*label)(const ts_node *node);

    /* A plan for a device whose entry is NULL is refused. */
    const ts_kernels *kernels[TS_DEVICE_KINDS];
};

/* For the CUDA entry of a table, which a build without CUDA leaves out. */
#ifdef TS_WITH_CUDA
#define TS_IF_CUDA(kernels) (kernels)
#else
#define TS_IF_CUDA(kernels) NULL
#endif

/* A table by ts_device_kind, of what is named `before`, then the kind's word, then `after`. A new
 * kind is listed here, and the compiler then names each kernel that it lacks. */
#define TS_BY_DEVICE(before, after)                                                                \
    {                                                                                              \
        [TS_DEVICE_CPU] = &before##cpu##after, [TS_DEVICE_CUDA] = TS_IF_CUDA(&before##cuda##after) \
    }

/* The table for kernels that serve every kind, through its copies or another table. */
#define TS_ON_ANY_DEVICE(kernels)                \
    {                                            \
        [0 ... TS_DEVICE_KINDS - 1] = &(kernels) \
    }

/* For inference: gives an operand (one TS_INPUT(), or TS_OUTPUT) a type of its own, such as an
 * integer one. It has no gradient, and inside a stage its producer and its users must agree. */
static inline void ts_node_set_type(ts_node *node, unsigned operand, ts_dtype dtype)
{
    node->types |= (int64_t)(dtype + 1) << 8 * __builtin_ctz(operand);
}

/* The type of an operand (one TS_INPUT(), or TS_OUTPUT) or its gradient, among tiles of `dtype`.
 * Gradients are float32 for weights and for operands with a type of their own. */
static inline ts_dtype ts_operand_dtype(const ts_node *node, unsigned operand, bool gradient,
                                        ts_dtype dtype)
{
    int64_t own = node->types >> 8 * __builtin_ctz(operand) & 0xff;
    if (own)
        return (ts_dtype)(own - 1);
    unsigned float32 = node->op->float32 | (node->op->gives ? TS_OUTPUT : 0);
    if (gradient)
        return operand & (float32 | node->op->float64 | node->weights) ? TS_FLOAT32 : dtype;
    return operand & node->op->float64 ? TS_FLOAT64 : operand & float32 ? TS_FLOAT32 : dtype;
}

static inline const char *ts_node_name(const ts_node *node)
{
    return node->op->label ? node->op->label(node) : node->op->name;
}

/* All of a node's forward work, as one tile. */
static inline ts_tile ts_tile_whole(const ts_node *node)
{
    ts_tile whole = { .node = node, .output = ts_box_whole(&node->output) };
    for (int i = 0; i < node->input_count; i++)
        whole.inputs[i] = ts_box_whole(&node->inputs[i]);
    return whole;
}

/* An operand of a tile as a view. */
static inline ts_view ts_tile_view(void *data, ts_dtype dtype, const ts_box *box)
{
    ts_shape shape = ts_box_shape(box);
    return ts_view_dense(data, dtype, &shape, TS_CHANNELS_LAST);
}

#endif
