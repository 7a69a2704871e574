/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>
#include <string.h>

#include "mpi/coll/rooted.h"
#include "mpi/util/fault.h"
#include "util/index.h"

/* Groups for all roots would take memory by the square of the ranks. */
#define ROOTS_KEPT 8

static void close_group(struct gpupipe_root *root)
{
	if (root && root->group) {
		fi_close(&root->group->fid);
		root->group = NULL;
	}
}

void gpupipe_rooted_close(struct gpupipe_rooted *rooted)
{
	for (int i = 0; i < rooted->count; i++)
		close_group(&rooted->roots[i]);
	free(rooted->roots);
	*rooted = (struct gpupipe_rooted){0};
}

/* The root comes last, and is a part of its own. */
static int join(const struct gpupipe_roster *roster, int root, uint64_t id,
		struct fid_mc **group)
{
	const struct gpupipe_mpi_endpoint *own =
		gpupipe_endpoint_get(GPUPIPE_COLLECTIVES);
	bool is_root = root == roster->rank;
	struct gpupipe_roster_part others =
		is_root ? roster->remote : roster->local;
	struct fi_gpupipe_member *members =
		malloc((others.count + 1) * sizeof(*members));
	int ret;

	if (!members)
		return -FI_ENOMEM;
	memcpy(members, roster->members + others.first,
	       others.count * sizeof(*members));
	members[others.count] = roster->members[root];
	ret = own->coll->join_parts(
		own->ep, members, others.count + 1, others.count,
		is_root ? others.count : roster->rank - others.first, id,
		group);
	free(members);
	return ret;
}

struct fid_mc *gpupipe_rooted_group(struct gpupipe_rooted *rooted,
				    const struct gpupipe_roster *roster,
				    uint64_t id, int root)
{
	int first =
		root == MPI_ROOT ? roster->local.first : roster->remote.first;
	int member = root == MPI_ROOT ? roster->rank : first + root;
	struct gpupipe_root *entry;

	if (!rooted->roots &&
	    !(rooted->roots = calloc(roster->size, sizeof(*rooted->roots)))) {
		gpupipe_endpoint_check(FI_ENOMEM);
		return NULL;
	}
	rooted->count = roster->size;
	entry = &rooted->roots[member];
	if (member - first >= ROOTS_KEPT) {
		close_group(rooted->passing);
		rooted->passing = entry;
	}
	if (!entry->group)
		gpupipe_endpoint_check(join(
			roster, member,
			gpupipe_hash(gpupipe_hash(~id, entry->joins++), member),
			&entry->group));
	return entry->group;
}
