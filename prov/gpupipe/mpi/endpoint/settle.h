/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Freed device memory is back after an MPI_Barrier, though that never passes
 * through our endpoints. So each runs a barrier of this process alone first.
 */

#ifndef GPUPIPE_MPI_ENDPOINT_SETTLE_H
#define GPUPIPE_MPI_ENDPOINT_SETTLE_H

#include "mpi/endpoint/endpoint.h"

/* From now on, peers may map our memory through this open endpoint. */
void gpupipe_settle_prepare(enum gpupipe_service service);

/* Gives peers time to unmap device memory that the program has freed. */
void gpupipe_settle(MPI_Comm comm);

/* At the end of the job, before the endpoints close. */
void gpupipe_settle_close(void);

#endif
