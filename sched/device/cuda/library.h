/* Filling a table of functions from a shared library. */
#ifndef TS_DEVICE_CUDA_LIBRARY_H
#define TS_DEVICE_CUDA_LIBRARY_H

#include <stddef.h>
#include <sys/types.h>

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
    void *table;
    ts_status (*start)(void); /* checks the library, once the table is filled */
    /* The process that has loaded it, negated while it is doing so; at first 0. A mutex would stay
     * locked in a child that was forked meanwhile. */
    _Atomic pid_t owner;
} ts_library;

/* Fills the table and starts the library, unless that has been done. Any thread may call it. After
 * a success the table never changes, and the library stays loaded. */
ts_status ts_library_load(ts_library *library);

#endif
