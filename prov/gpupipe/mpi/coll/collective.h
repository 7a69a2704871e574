/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Collectives on the companion's endpoint, in all three forms. */

#ifndef GPUPIPE_MPI_COLLECTIVE_H
#define GPUPIPE_MPI_COLLECTIVE_H

#include "mpi/stage/call.h"

/*
 * Carries out the call, and sets its error code. Returns false, at every rank,
 * if the MPI is to do it instead. dispatch is given any parts that are left to
 * the MPI.
 */
bool gpupipe_collective_try(struct gpupipe_call *call,
			    int (*dispatch)(struct gpupipe_call *call),
			    int *error);

/*
 * Only sets up a reduction, on a team that has joined. coll is left as it is if
 * the MPI must do it.
 */
int gpupipe_collective_init(struct gpupipe_call *call,
			    struct fi_gpupipe_coll **coll);

#endif
