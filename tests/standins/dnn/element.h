/* Elements of float32, float16 and bfloat16, through CUDA's own conversions. */
#ifndef STANDIN_DNN_ELEMENT_H
#define STANDIN_DNN_ELEMENT_H

#include <cudnn_graph.h>

#ifdef __cplusplus
extern "C" {
#endif

float standin_element_load(const void *data, cudnnDataType_t type, int64_t index);
void standin_element_store(void *data, cudnnDataType_t type, int64_t index, float value);

#ifdef __cplusplus
}
#endif

#endif
