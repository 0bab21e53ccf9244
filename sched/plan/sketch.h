/* A quick estimate of a program's time, for weighing thousands of possible stages. It looks at one
 * tile of each of a few square grids, and asks for no workspace. */
#ifndef TS_PLAN_SKETCH_H
#define TS_PLAN_SKETCH_H

#include "graph/program.h"
#include "plan/request.h"

typedef struct ts_sketch {
    bool fits;
    double seconds;
    int64_t arena_bytes;
} ts_sketch;

/* `resident`: the tensors between stages will be on the device. */
ts_sketch ts_sketch_program(const ts_program *program, const ts_machine *machine, bool resident);

#endif
