/* The arguments of the activation kernels of every device. */
#ifndef TS_OPS_ACTIVATION_ARGS_H
#define TS_OPS_ACTIVATION_ARGS_H

#include <stdint.h>

typedef struct ts_activation_args {
    void *result;
    const void *values;   /* the input; backward, the operand that the rule names */
    const void *gradient; /* the output's, or NULL in the forward pass */
    int64_t dtype, count;
    int64_t kind;
    float slope, low, high;
} ts_activation_args;

#endif
