/* Rearranging and naming a tensor's axes. No element moves. */
#ifndef TS_CLI_AXES_H
#define TS_CLI_AXES_H

#include <tilespill/tensor.h>

/* Returned by value: cli_shape_label(t).text lasts to the end of the statement. */
typedef struct cli_label {
    char text[176];
} cli_label;

/* "1x3x224x224", or "a scalar". */
cli_label cli_shape_label(const ts_tensor *tensor);

/* Puts an axis of size one in front. The rank is below TS_MAX_RANK. */
void cli_add_batch_axis(ts_tensor *tensor);

/* Turns [N, space..., C] into [N, C, space...]. */
void cli_move_channels_first(ts_tensor *tensor);

#endif
