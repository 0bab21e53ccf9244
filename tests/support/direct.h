/* Graphs run on plain float32 arrays, for values and checks that a model cannot hold. */
#ifndef TEST_SUPPORT_DIRECT_H
#define TEST_SUPPORT_DIRECT_H

#include <tilespill/tilespill.h>

#include "core/region.h"

/* Binds dense row-major arrays. `gradient` may be NULL. */
void test_bind_floats(ts_graph *graph, ts_value value, ts_shape shape, float *values,
                      float *gradient);

/* An input that has a shape but no memory. */
ts_value test_shaped_input(ts_graph *graph, ts_shape shape);

void test_run_both_passes(ts_context *context, ts_graph *graph, const ts_pass_options *options);

/* For a layer that is refused when it is added, and one that is refused for its shapes. */
void test_expect_no_layer(ts_value value, const char *message);
void test_expect_no_shape(ts_graph *graph, ts_value value, const char *message);

#endif
