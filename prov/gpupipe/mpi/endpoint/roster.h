/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Where a communicator's ranks are, on one of the companion's endpoints. */

#ifndef GPUPIPE_MPI_ENDPOINT_ROSTER_H
#define GPUPIPE_MPI_ENDPOINT_ROSTER_H

#include "mpi/endpoint/endpoint.h"

struct gpupipe_roster {
	atomic_int refs;
	enum gpupipe_service service;
	int rank, size;
	/* The members in our group, and in an intercommunicator's other one. */
	struct gpupipe_roster_part {
		int first, count;
	} local, remote;
	/* The same at every rank, and different for each roster. */
	uint64_t id;
	struct fi_gpupipe_member members[];
};

/*
 * Opens the endpoint, and exchanges addresses. It is a blocking collective. If
 * any rank is not `willing`, has no endpoint or cannot be reached, every rank
 * gets NULL.
 */
struct gpupipe_roster *
gpupipe_roster_open(MPI_Comm comm, enum gpupipe_service service, bool willing);

/* Opens a group of all the members. Returns 0 or -FI_E*. */
int gpupipe_roster_join(const struct gpupipe_roster *roster, uint64_t id,
			struct fid_mc **group);

/* Takes NULL too. */
void gpupipe_roster_put(struct gpupipe_roster *roster);

#endif
