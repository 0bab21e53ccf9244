/* Just enough of nvcc's fatbin container to know that an image could run. */
#ifndef STANDIN_DRIVER_FATBIN_H
#define STANDIN_DRIVER_FATBIN_H

#include "standins/driver/state.h"

/* An ELF file inside a fatbin. */
typedef struct standin_cubin {
    const char *data;
    size_t bytes;
} standin_cubin;

/* A violation unless the image is a fatbin with machine code for the stand-in's devices. */
CUresult standin_fatbin_select(const void *image, standin_cubin *out);

/* The most threads in a block of this kernel, or 0 if there is none of that name. */
unsigned standin_cubin_most_threads(standin_cubin cubin, const char *name);

#endif
