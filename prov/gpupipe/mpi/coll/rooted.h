/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * A call with a root on an intercommunicator. The other ranks of the root's
 * group are not told its rank or the length, so it runs on a group without
 * them: the other group's ranks, and then the root. That is kept for as long as
 * the root stays the same.
 */

#ifndef GPUPIPE_MPI_COLL_ROOTED_H
#define GPUPIPE_MPI_COLL_ROOTED_H

#include "mpi/endpoint/roster.h"

/* For the calls whose root is in one of the two groups. Starts zeroed. */
struct gpupipe_rooted {
	/* How many there have been, and the first with the latest root. */
	uint64_t calls, since;
	/* As the call gave it. */
	int root;
	struct fid_mc *group;
};

/* Every rank counts each call, even one that is left to the MPI. */
void gpupipe_rooted_count(struct gpupipe_rooted *rooted, int root);

/* Makes the latest call's group. id is the communicator's. */
int gpupipe_rooted_join(struct gpupipe_rooted *rooted,
			const struct gpupipe_roster *roster, uint64_t id);

void gpupipe_rooted_close(struct gpupipe_rooted *rooted);

#endif
