/* A copy, for where one tensor has to be two values. */
#ifndef TS_OPS_IDENTITY_IDENTITY_H
#define TS_OPS_IDENTITY_IDENTITY_H

#include "ops/op.h"

/* Its settings are none, or one word: an integer type for its tiles, which are then exact. */
extern const ts_op ts_identity_op;

/* The same, but no gradient passes. */
extern const ts_op ts_detach_op;

#endif
