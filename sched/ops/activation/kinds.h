/* The functions that the activation operation computes. */
#ifndef TS_OPS_ACTIVATION_KINDS_H
#define TS_OPS_ACTIVATION_KINDS_H

typedef enum ts_activation_kind {
    TS_ACTIVATION_RELU,
    TS_ACTIVATION_LEAKY_RELU,
    TS_ACTIVATION_CLAMP,
    TS_ACTIVATION_HARDTANH,
    TS_ACTIVATION_SCALE,
    TS_ACTIVATION_SQUARE,
    TS_ACTIVATION_SIGMOID,
    TS_ACTIVATION_TANH,
    TS_ACTIVATION_SILU,
    TS_ACTIVATION_GELU,
    TS_ACTIVATION_GELU_TANH,
} ts_activation_kind;

/* Expands action(constant) for the kind, so that no loop has to choose for each element. */
/* clang-format off */
#define TS_FOR_ACTIVATION(kind, action)                                     \
    switch (kind) {                                                         \
    case TS_ACTIVATION_RELU:       action(TS_ACTIVATION_RELU); break;       \
    case TS_ACTIVATION_LEAKY_RELU: action(TS_ACTIVATION_LEAKY_RELU); break; \
    case TS_ACTIVATION_CLAMP:      action(TS_ACTIVATION_CLAMP); break;      \
    case TS_ACTIVATION_HARDTANH:   action(TS_ACTIVATION_HARDTANH); break;   \
    case TS_ACTIVATION_SCALE:      action(TS_ACTIVATION_SCALE); break;      \
    case TS_ACTIVATION_SQUARE:     action(TS_ACTIVATION_SQUARE); break;     \
    case TS_ACTIVATION_SIGMOID:    action(TS_ACTIVATION_SIGMOID); break;    \
    case TS_ACTIVATION_TANH:       action(TS_ACTIVATION_TANH); break;       \
    case TS_ACTIVATION_SILU:       action(TS_ACTIVATION_SILU); break;       \
    case TS_ACTIVATION_GELU:       action(TS_ACTIVATION_GELU); break;       \
    case TS_ACTIVATION_GELU_TANH:  action(TS_ACTIVATION_GELU_TANH); break;  \
    }
/* clang-format on */

#endif
