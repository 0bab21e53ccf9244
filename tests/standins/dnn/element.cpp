#include "standins/dnn/element.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

float standin_element_load(const void *data, cudnnDataType_t type, int64_t index)
{
    if (type == CUDNN_DATA_HALF)
        return __half2float(static_cast<const __half *>(data)[index]);
    if (type == CUDNN_DATA_BFLOAT16)
        return __bfloat162float(static_cast<const __nv_bfloat16 *>(data)[index]);
    return static_cast<const float *>(data)[index];
}

void standin_element_store(void *data, cudnnDataType_t type, int64_t index, float value)
{
    if (type == CUDNN_DATA_HALF)
        static_cast<__half *>(data)[index] = __float2half_rn(value);
    else if (type == CUDNN_DATA_BFLOAT16)
        static_cast<__nv_bfloat16 *>(data)[index] = __float2bfloat16_rn(value);
    else
        static_cast<float *>(data)[index] = value;
}
