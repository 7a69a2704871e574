/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * A passive target often waits in MPI_Barrier. Its progress thread would then
 * compete for cores with that spinning thread and with the I/O threads, so the
 * barrier serves the endpoint itself.
 */

#ifndef GPUPIPE_MPI_WINDOW_BARRIER_H
#define GPUPIPE_MPI_WINDOW_BARRIER_H

#include "mpi/util/real.h"

/* At every rank of a communicator that has made a window across nodes. */
void gpupipe_barrier_mark(MPI_Comm comm);

/* MPI_Barrier, which polls the endpoint if the communicator is marked. */
int gpupipe_barrier_serve(MPI_Comm comm);

#endif
