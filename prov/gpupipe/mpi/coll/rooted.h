/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Calls with a root on an intercommunicator. The other ranks of the root's
 * group are not told its rank, the length, or whether the call is valid. So
 * nothing depends on them: each root has a group of the other group's ranks and
 * itself.
 */

#ifndef GPUPIPE_MPI_COLL_ROOTED_H
#define GPUPIPE_MPI_COLL_ROOTED_H

#include "mpi/endpoint/roster.h"

/* Starts zeroed. */
struct gpupipe_rooted {
	/* By the root's place in the roster. */
	struct gpupipe_root {
		struct fid_mc *group;
		uint64_t joins;
	} * roots;
	int count;
	/* The latest whose group serves only one call. */
	struct gpupipe_root *passing;
};

/*
 * The group for the next call, whose root is MPI_ROOT or a rank. id is the
 * communicator's. NULL after a fault.
 */
struct fid_mc *gpupipe_rooted_group(struct gpupipe_rooted *rooted,
				    const struct gpupipe_roster *roster,
				    uint64_t id, int root);

void gpupipe_rooted_close(struct gpupipe_rooted *rooted);

#endif
