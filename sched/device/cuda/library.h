/* Filling a table of functions from a shared library. */
#ifndef TS_DEVICE_CUDA_LIBRARY_H
#define TS_DEVICE_CUDA_LIBRARY_H

#include <stddef.h>

#include "core/status.h"

typedef struct ts_symbol {
    const char *name;
    size_t offset; /* of its pointer in the table */
} ts_symbol;

/* An element of an array of ts_symbol. A name that is a macro is expanded first. */
#define TS_SYMBOL(table, name) TS_SYMBOL_EXPANDED(table, name)
#define TS_SYMBOL_EXPANDED(table, name) { #name, offsetof(table, name) },

typedef struct ts_library {
    const char *title;    /* "NVIDIA driver" */
    const char *soname;   /* finds the copy that the process has loaded, if it has one */
    const char *variable; /* may hold a path to use instead */
    const ts_symbol *symbols;
    int symbol_count;
} ts_library;

/* On success the library stays loaded for the life of the process. */
ts_status ts_library_load(const ts_library *library, void *table);

#endif
