#ifndef STANDIN_DNN_HANDLE_H
#define STANDIN_DNN_HANDLE_H

#include <cudnn_graph.h>

#include "standins/driver/state.h"

struct cudnnContext {
    CUcontext context;
    CUstream stream;
    bool in_use;
};

/* Starts a call that uses the handle. False, after a violation, unless the handle is live, its
 * context is current and no other thread is inside such a call. Call both without the lock: threads
 * can only be seen to overlap outside it. */
bool standin_handle_enter(cudnnHandle_t handle, const char *call);
void standin_handle_leave(cudnnHandle_t handle);

#endif
