/** @file
 *  The whole public API. */
#ifndef TILESPILL_TILESPILL_H
#define TILESPILL_TILESPILL_H

#include <tilespill/context.h>
#include <tilespill/conv.h>
#include <tilespill/npy.h>
#include <tilespill/report.h>
#include <tilespill/status.h>
#include <tilespill/tensor.h>

#endif
