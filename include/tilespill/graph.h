/** @file
 *  Networks: described once, without shapes, and run forward and backward on inputs of any size.
 *
 *  A function that adds to a graph returns the new value, or TS_VALUE_FAILED with the reason in
 *  ts_error_message(). Given TS_VALUE_FAILED, it fails again for the same reason, so it is enough
 *  to check the ts_graph_bind() of each output. A failure leaves the graph as it was.
 *
 *  Shapes are checked when the graph is planned or run. Axes count from zero, or from the end if
 *  negative. Use a graph from one thread at a time. */
#ifndef TILESPILL_GRAPH_H
#define TILESPILL_GRAPH_H

#include <tilespill/context.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TS_MAX_SPATIAL_AXES 3
#define TS_MAX_GRAPH_VALUES 16384
#define TS_MAX_NAME_BYTES 48 /**< With the terminating zero. */

/** A network's layers, and the memory that is bound to its values. */
typedef struct ts_graph ts_graph;

/** What a forward pass has saved for its backward pass. */
typedef struct ts_tape ts_tape;

/** A tensor of one graph. */
typedef int32_t ts_value;
#define TS_VALUE_NONE 0 /**< For an optional operand that is left out. */
#define TS_VALUE_FAILED (-1)

/** Makes an empty graph, which belongs to no context.
 *  Ownership: release *out with ts_graph_destroy(). */
TS_API ts_status ts_graph_create(ts_graph **out);

/** Frees the graph, but none of the memory that is bound to it. Accepts NULL. */
TS_API void ts_graph_destroy(ts_graph *graph);

/** A value that the caller supplies with ts_graph_bind(). `name` may be NULL. */
TS_API ts_value ts_graph_input(ts_graph *graph, const char *name);

/** An input that is bound at once. It is trained, or with a NULL `gradient` frozen. */
TS_API ts_value ts_graph_parameter(ts_graph *graph, const char *name, const ts_tensor *tensor,
                                   const ts_tensor *gradient);

/** Names a value for messages and reports, and returns it. */
TS_API ts_value ts_graph_name(ts_graph *graph, ts_value value, const char *name);

/** Gives a value its memory, in place of any that it had. Either tensor may be NULL.
 *
 *  An input is read from `tensor`, and the backward pass overwrites `gradient`. Any other value
 *  becomes an output: the forward pass overwrites `tensor`, and the backward pass reads `gradient`.
 *  Ownership: the descriptions are copied, and the memory stays the caller's. A gradient's `data`
 *  is not used before the backward pass, so it may be NULL until then. */
TS_API ts_status ts_graph_bind(ts_graph *graph, ts_value value, const ts_tensor *tensor,
                               const ts_tensor *gradient);

/** A value's shape for the inputs that are bound now. `out_shape` has TS_MAX_RANK entries. */
TS_API ts_status ts_graph_shape(ts_graph *graph, ts_value value, int32_t *out_rank,
                                int64_t *out_shape);

/** How one forward pass, and its backward pass, are run. */
typedef struct ts_pass_options {
    uint64_t struct_size;
    /** Non-zero: dropout is on, and batch normalisation that is not frozen uses the batch's
     *  statistics and updates its running ones. */
    int32_t training;
    /** The ts_dtype of tiles and saved tensors: float32, float16 or bfloat16. Sums are float32. */
    int32_t precision;
    uint64_t seed; /**< Of dropout's masks. Change it at every step. */
    /** In place of `seed`, one for each dropout layer of the graph, in the order that they were
     *  added. Layers with equal seeds, probabilities and shapes have equal masks, in any graph.
     *  A tape keeps a copy. */
    const uint64_t *dropout_seeds;
    int64_t dropout_seed_count; /**< 0: masks follow `seed`. */
} ts_pass_options;

#define TS_PASS_OPTIONS_INIT TS_STRUCT_INIT_(ts_pass_options)

/** Plans the forward pass, and the backward pass if gradients are bound, for ts_report_format().
 *  It touches no `data`, which may be NULL. NULL options mean defaults. */
TS_API ts_status ts_graph_plan(ts_context *context, ts_graph *graph,
                               const ts_pass_options *options);

/** Runs the forward pass, and writes the outputs. With a NULL `out_tape` it saves nothing, as for
 *  inference. Otherwise it saves what the gradients that are bound now will need.
 *  Ownership: release *out_tape with ts_tape_destroy(). Until then it counts against the context's
 *  budgets, and the memory of the inputs must stay as it is; outputs may be changed or freed.
 *  Failure: *out_tape is NULL, and running statistics are unchanged, unless the status is
 *  TS_ERR_RANK: contact may be lost just after they are updated. */
TS_API ts_status ts_graph_forward(ts_context *context, ts_graph *graph,
                                  const ts_pass_options *options, ts_tape **out_tape);

/** Writes the gradients that are bound now, for the inputs that the forward pass had. It uses up
 *  what the tape has saved; a second call gives the same results by computing that again. */
TS_API ts_status ts_graph_backward(ts_context *context, ts_graph *graph, ts_tape *tape);

/** Lets go of what a pass has saved; the context's next call, or ts_context_trim(), gets the memory
 *  back. It may come after the graph and the context have been destroyed. Accepts NULL.
 *  Threads: call from any, even while the context is in use. */
TS_API void ts_tape_destroy(ts_tape *tape);

#ifdef __cplusplus
}
#endif

#endif
