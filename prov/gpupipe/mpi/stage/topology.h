/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#ifndef GPUPIPE_MPI_TOPOLOGY_H
#define GPUPIPE_MPI_TOPOLOGY_H

#include "mpi/util/real.h"

/* False if the communicator has no topology. */
bool gpupipe_topology_degrees(MPI_Comm comm, int *in, int *out);

/* Whether this rank is its own neighbour; true when in doubt. */
bool gpupipe_topology_loops(MPI_Comm comm);

#endif
