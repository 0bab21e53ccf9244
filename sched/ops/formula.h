/* Arithmetic that is written once, for the CPU's vector loops and for CUDA kernels. */
#ifndef TS_OPS_FORMULA_H
#define TS_OPS_FORMULA_H

#ifdef __cplusplus
#define TS_FORMULA static __device__ __forceinline__
#else
#define TS_FORMULA static inline __attribute__((always_inline))
#endif

#endif
