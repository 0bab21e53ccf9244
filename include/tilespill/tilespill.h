/** @file
 *  The whole public API, for C and C++, but for <tilespill/mpi.h>.
 *
 *  Start every struct that has a `struct_size` from its INIT macro; a field that is left at zero
 *  takes its default. A function that can fail returns a ts_status, and ts_error_message() then
 *  says what was wrong and what to do. The library never prints, aborts or exits. */
#ifndef TILESPILL_TILESPILL_H
#define TILESPILL_TILESPILL_H

#include <tilespill/arrange.h>
#include <tilespill/context.h>
#include <tilespill/conv.h>
#include <tilespill/custom.h>
#include <tilespill/data.h>
#include <tilespill/deform.h>
#include <tilespill/graph.h>
#include <tilespill/linear.h>
#include <tilespill/norm.h>
#include <tilespill/npy.h>
#include <tilespill/pointwise.h>
#include <tilespill/pool.h>
#include <tilespill/ranks.h>
#include <tilespill/reduce.h>
#include <tilespill/report.h>
#include <tilespill/resize.h>
#include <tilespill/sparse.h>
#include <tilespill/status.h>
#include <tilespill/tensor.h>
#include <tilespill/watch.h>

#endif
