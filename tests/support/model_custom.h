/* The caller's own operations, from naive loops. The reference runs a loop on whole tensors, and
 * the callbacks run it on tiles, which they fetch from a GPU as a caller would. */
#ifndef TEST_SUPPORT_MODEL_CUSTOM_H
#define TEST_SUPPORT_MODEL_CUSTOM_H

#include <pthread.h>

#include "support/model.h"

/* A box of an operand, in row-major order. */
typedef struct custom_piece {
    ts_box box;
    double *values, *gradient;
} custom_piece;

typedef struct custom_case custom_case;

/* Adds the terms of one output element to *value, and their gradients to the inputs'. */
typedef void (*custom_loop)(custom_case *c, const custom_piece *inputs, const int64_t *at,
                            double gradient, double *value);

struct custom_case {
    custom_loop loop;
    ts_custom_rule rule;
    int count;
    uint64_t parameters;
    bool no_backward;
    int64_t
        fails_at[2]; /* the forward and the backward call, from 1, that returns CUSTOM_FAILURE */

    ts_shape shapes[TS_MAX_CUSTOM_INPUTS];
    uint64_t seed;
    pthread_t caller;
    const char *fault; /* the first promise that the library broke */
    int64_t calls[2], largest_tile;
    unsigned gradients; /* the inputs that were ever asked for one */
    unsigned gpus;      /* bit i: a tile lay on GPU i */
};

#define CUSTOM_FAILURE 42

/* An operation to this shape, whose inputs are needed whole. */
custom_case custom_case_of(custom_loop loop, ts_shape output);

/* Where a position of the whole tensor lies in a piece. Outside it, that is a fault, and 0. */
int64_t custom_place(custom_case *c, const custom_piece *piece, const int64_t *at);

/* Steps through a box that is not empty, and returns false after its last position. */
bool custom_next(const ts_box *box, int64_t *at);

/* The case must outlive the model. It is named "blend". */
model_node *model_custom(model *m, custom_case *c, model_node *const *inputs, int count);

/* Frees what the callbacks have sent to a GPU without waiting. Call it between passes. */
void custom_release_uploads(void);

#endif
