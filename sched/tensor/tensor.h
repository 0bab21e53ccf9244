/* Checking the caller's tensors. */
#ifndef TS_TENSOR_TENSOR_H
#define TS_TENSOR_TENSOR_H

#include "core/status.h"
#include "core/view.h"

/* Whether it passes TS_MAX_ELEMENTS. An empty axis counts as one, since the others have strides. */
bool ts_shape_is_too_large(const ts_shape *shape);

/* Copies the caller's struct to *out and checks all of it but `data`. `name` is the argument's. */
ts_status ts_tensor_read(const char *name, const ts_tensor *theirs, ts_tensor *out);

/* The same where a part is allowed. */
ts_status ts_tensor_read_part(const char *name, const ts_tensor *theirs, ts_tensor *out);

/* What this rank holds, as a whole tensor. The functions below take that, and not a part. */
ts_tensor ts_tensor_held(const ts_tensor *tensor);

ts_status ts_tensor_check_data(const char *name, const ts_tensor *tensor);

/* Checks that the library can write the tensor. */
ts_status ts_tensor_check_result(const char *name, const ts_tensor *tensor);
/* The same for a tensor of any type. */
ts_status ts_tensor_check_distinct(const char *name, const ts_tensor *tensor);

/* From its first byte to just past its last; empty for an empty tensor. */
ts_span ts_tensor_addresses(const ts_tensor *tensor);

/* False only where the two provably share no byte. */
bool ts_tensors_may_overlap(const ts_tensor *a, const ts_tensor *b);

/* Readies the pages of a host result that has no gaps. */
void ts_tensor_expect_writes(const ts_tensor *tensor);

ts_shape ts_tensor_shape(const ts_tensor *tensor);
ts_view ts_tensor_view(const ts_tensor *tensor);

#endif
