/** @file
 *  The whole public API, but for <tilespill/mpi.h>. */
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
