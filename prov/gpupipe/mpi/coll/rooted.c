/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>
#include <string.h>

#include "mpi/coll/rooted.h"
#include "mpi/util/fault.h"
#include "util/index.h"

void gpupipe_rooted_close(struct gpupipe_rooted *rooted)
{
	if (rooted->group)
		fi_close(&rooted->group->fid);
	rooted->group = NULL;
}

void gpupipe_rooted_count(struct gpupipe_rooted *rooted, int root)
{
	if (root != rooted->root) {
		gpupipe_rooted_close(rooted);
		rooted->root = root;
		rooted->since = rooted->calls;
	}
	rooted->calls++;
}

int gpupipe_rooted_join(struct gpupipe_rooted *rooted,
			const struct gpupipe_roster *roster, uint64_t id)
{
	const struct gpupipe_mpi_endpoint *own = gpupipe_endpoint_get();
	bool is_root = rooted->root == MPI_ROOT;
	int root = is_root ? roster->rank : roster->remote.first + rooted->root;
	struct gpupipe_roster_part others =
		is_root ? roster->remote : roster->local;
	struct fi_gpupipe_member *members;
	int ret;

	members = malloc((others.count + 1) * sizeof(*members));
	if (!members)
		return gpupipe_fault_no_memory();
	memcpy(members, roster->members + others.first,
	       others.count * sizeof(*members));
	members[others.count] = roster->members[root];
	ret = own->coll->join_parts(
		own->ep, members, others.count + 1, others.count,
		is_root ? others.count : roster->rank - others.first,
		gpupipe_hash(gpupipe_hash(~id, rooted->since), root),
		&rooted->group);
	free(members);
	return gpupipe_endpoint_check(ret);
}
