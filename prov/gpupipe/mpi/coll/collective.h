/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Large blocking collectives, built from device point-to-point. */

#ifndef GPUPIPE_MPI_COLLECTIVE_H
#define GPUPIPE_MPI_COLLECTIVE_H

#include "mpi/stage/call.h"

/*
 * Carries out the call on the GPU if it is large and every rank can, and then
 * sets its error code. Otherwise returns false, at every rank.
 */
bool gpupipe_collective_try(const struct gpupipe_call *call, int *error);

#endif
