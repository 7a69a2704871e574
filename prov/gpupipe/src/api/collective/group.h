/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The groups that an endpoint has joined for collectives. */

#ifndef GPUPIPE_API_COLLECTIVE_GROUP_H
#define GPUPIPE_API_COLLECTIVE_GROUP_H

#include "api/base/object.h"
#include "coll/team.h"

struct gpupipe_api_group {
	struct fid_mc fid;
	struct gpupipe_ep *ep;
	struct gpupipe_list link;
	/* The flags that the endpoint had when it joined. */
	uint64_t tx_flags;
	/* NULL until the join is complete, and if it has failed. */
	struct gpupipe_team *team;
	/* While fi_join_collective() is under way, which outlasts a close. */
	struct gpupipe_joining *joining;
	bool closed;
};

/* The extension's joins, and that of fi_cm(3). */
int gpupipe_group_join(struct fid_ep *fid,
		       const struct fi_gpupipe_member *members, size_t count,
		       size_t rank, uint64_t id, struct fid_mc **mc);
int gpupipe_group_join_parts(struct fid_ep *fid,
			     const struct fi_gpupipe_member *members,
			     size_t count, size_t first, size_t rank,
			     uint64_t id, struct fid_mc **mc);
int gpupipe_group_join_set(struct fid_ep *fid, const void *addr, uint64_t flags,
			   struct fid_mc **mc, void *context);

/* The rest is called locked. NULL, logged, unless it is ready for use. */
struct gpupipe_api_group *gpupipe_group_find(struct gpupipe_ep *ep,
					     fi_addr_t coll_addr);

/* These go before and after the close of the engine's endpoint. */
void gpupipe_groups_stop(struct gpupipe_ep *ep);
void gpupipe_groups_free(struct gpupipe_ep *ep);

#endif
