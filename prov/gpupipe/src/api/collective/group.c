/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "api/collective/group.h"
#include "api/completion/eq.h"
#include "api/resource/av_set.h"
#include "api/transfer/post.h"
#include "coll/colls.h"
#include "coll/dispute.h"
#include "coll/run.h"

/* A join learns each member's node by an allgather, as if each had its own. */
struct gpupipe_joining {
	size_t count;
	size_t rank;
	uint64_t id;
	uint64_t *nodes;
	struct fi_gpupipe_member members[];
};

/* How often an endpoint has joined one list of members. */
struct gpupipe_membership {
	struct gpupipe_membership *next;
	uint64_t names;
	uint64_t joins;
};

static void free_group(struct gpupipe_api_group *group)
{
	if (group->team)
		gpupipe_team_put(group->team);
	gpupipe_list_remove(&group->link);
	free(group->joining);
	free(group);
}

static int group_close(struct fid *fid)
{
	struct gpupipe_api_group *group = (struct gpupipe_api_group *) fid;
	struct gpupipe_ep *ep = group->ep;

	gpupipe_api_lock(ep->domain);
	ep->users--;
	group->closed = true;
	if (group->team)
		gpupipe_disputes_forget(group->team);
	if (!group->joining)
		free_group(group);
	gpupipe_api_unlock(ep->domain);
	return 0;
}

static struct fi_ops group_fid_ops =
	GPUPIPE_FID_OPS(group_close, GPUPIPE_NO_BIND, GPUPIPE_NO_CONTROL);

static int check_ep(struct fid_ep *fid, const void *out)
{
	const struct gpupipe_ep *ep = gpupipe_ep_check((struct fid *) fid);

	if (!ep || !out)
		return GPUPIPE_FAIL(FI_EINVAL,
				    "a join needs an endpoint of ours, and a "
				    "place for the group");
	if (gpupipe_ep_class(ep) != FI_CLASS_EP ||
	    (ep->enabled && ep->owner != ep))
		return GPUPIPE_FAIL(FI_EOPNOTSUPP,
				    "collectives need an endpoint with an "
				    "address of its own");
	if (ep->domain->engine->settings.no_cuda)
		return GPUPIPE_FAIL(FI_EOPNOTSUPP,
				    "collectives take CUDA calls, which are "
				    "forbidden in this domain");
	return ep->enabled && ep->transmits ? 0 : gpupipe_bad_state(ep);
}

static int new_group(struct fid_ep *fid, void *context,
		     struct gpupipe_api_group **made)
{
	struct gpupipe_ep *ep = gpupipe_ep_of(&fid->fid);
	int ret = ep->colls ? 0
			    : gpupipe_colls_open(ep->endpoint, ep, &ep->colls);
	struct gpupipe_api_group *group =
		ret ? NULL : calloc(1, sizeof(*group));

	if (!group)
		return -FI_ENOMEM;
	group->fid = (struct fid_mc){{FI_CLASS_MC, context, &group_fid_ops},
				     (uintptr_t) group};
	group->ep = ep;
	group->tx_flags = gpupipe_handle_of(fid)->tx_flags & FI_COMPLETION;
	gpupipe_list_append(&ep->groups, &group->link);
	*made = group;
	return 0;
}

static int end_join(struct gpupipe_api_group *group, int ret,
		    struct fid_mc **mc)
{
	if (!ret) {
		group->ep->users++;
		*mc = &group->fid;
	} else if (group) {
		free_group(group);
	}
	return ret;
}

static int check_members(const struct gpupipe_ep *ep,
			 const struct fi_gpupipe_member *members, size_t count,
			 size_t rank)
{
	if (!members || rank >= count || count > INT32_MAX)
		return GPUPIPE_FAIL(
			FI_EINVAL,
			"a group needs members, and a rank among them");
	for (size_t i = 0; i < count; i++) {
		if (i != rank &&
		    !gpupipe_av_uses(&ep->enabled_av->table, members[i].addr))
			return GPUPIPE_FAIL(FI_EINVAL,
					    "member %zu is not in the AV", i);
	}
	return 0;
}

static int join(struct fid_ep *fid, const struct fi_gpupipe_member *members,
		size_t count, size_t first, size_t rank, uint64_t id,
		struct fid_mc **mc)
{
	struct gpupipe_api_group *group = NULL;
	struct gpupipe_ep *ep;
	int ret = check_ep(fid, mc);

	if (ret)
		return ret;
	ep = gpupipe_ep_of(&fid->fid);
	gpupipe_api_lock(ep->domain);
	ret = check_members(ep, members, count, rank);
	if (!ret)
		ret = new_group(fid, NULL, &group);
	if (!ret)
		ret = gpupipe_team_open(ep->colls, members, count, first, rank,
					id, &group->team);
	ret = end_join(group, ret, mc);
	gpupipe_api_unlock(ep->domain);
	return ret;
}

int gpupipe_group_join(struct fid_ep *fid,
		       const struct fi_gpupipe_member *members, size_t count,
		       size_t rank, uint64_t id, struct fid_mc **mc)
{
	return join(fid, members, count, 0, rank, id, mc);
}

int gpupipe_group_join_parts(struct fid_ep *fid,
			     const struct fi_gpupipe_member *members,
			     size_t count, size_t first, size_t rank,
			     uint64_t id, struct fid_mc **mc)
{
	if (!first || first >= count)
		return GPUPIPE_FAIL(FI_EINVAL, "each part needs a member");
	return join(fid, members, count, first, rank, id, mc);
}

static void joined(void *owner, void *context, int err)
{
	struct gpupipe_api_group *group = owner;
	struct gpupipe_joining *joining = group->joining;
	struct fi_eq_entry entry = {&group->fid.fid, context, 0};

	if (group->closed) {
		free_group(group);
		return;
	}
	for (size_t i = 0; i < joining->count; i++)
		joining->members[i].node = joining->nodes[i];
	if (!err)
		err = gpupipe_team_open(group->ep->colls, joining->members,
					joining->count, 0, joining->rank,
					joining->id, &group->team);
	group->joining = NULL;
	free(joining);
	gpupipe_eq_push(group->ep->eq, FI_JOIN_COMPLETE, &entry, sizeof(entry),
			-err);
}

static struct gpupipe_membership *membership_of(struct gpupipe_ep *ep,
						uint64_t names)
{
	struct gpupipe_membership *membership = ep->memberships;

	while (membership && membership->names != names)
		membership = membership->next;
	if (!membership && (membership = malloc(sizeof(*membership)))) {
		*membership =
			(struct gpupipe_membership){ep->memberships, names, 0};
		ep->memberships = membership;
	}
	return membership;
}

/* Addresses differ between members, and names do not. */
static int list_members(struct gpupipe_joining *joining,
			const struct gpupipe_ep *ep,
			const struct gpupipe_av_set *set)
{
	const struct gpupipe_conn_table *conns = &ep->endpoint->conns;
	fi_addr_t own =
		gpupipe_av_find(conns->av, conns->name, conns->name_len);

	joining->rank = joining->count = set->count;
	joining->nodes = (void *) &joining->members[set->count];
	for (size_t i = 0; i < set->count; i++) {
		size_t len;
		const char *name =
			gpupipe_av_lookup(conns->av, set->addrs[i], &len);

		if (!name)
			return GPUPIPE_FAIL(FI_EINVAL,
					    "member %zu is not in the AV", i);
		joining->members[i] =
			(struct fi_gpupipe_member){set->addrs[i], i};
		joining->id = gpupipe_hash_bytes(joining->id, name, len);
		if (set->addrs[i] == own)
			joining->rank = i;
	}
	if (joining->rank == set->count)
		return GPUPIPE_FAIL(FI_EINVAL,
				    "the set lacks the endpoint's own address");
	joining->nodes[joining->rank] = gpupipe_colls_node(ep->endpoint);
	return 0;
}

static int gather_nodes(struct gpupipe_api_group *group, void *context)
{
	struct gpupipe_joining *joining = group->joining;
	struct fi_gpupipe_coll_args args = {
		.kind = FI_GPUPIPE_ALLGATHER,
		.send = {.buf = &joining->nodes[joining->rank],
			 .len = sizeof(uint64_t)},
		.recv = {.buf = joining->nodes, .len = sizeof(uint64_t)},
	};
	struct gpupipe_team *team;
	int ret = gpupipe_team_open(group->ep->colls, joining->members,
				    joining->count, 0, joining->rank,
				    ~joining->id, &team);

	if (ret)
		return ret;
	ret = gpupipe_coll_start_once(
		team, &args,
		&(struct gpupipe_coll_start){
			.done = joined, .owner = group, .context = context});
	gpupipe_team_put(team);
	return ret;
}

static int begin_join(struct gpupipe_api_group *group,
		      const struct gpupipe_av_set *set, void *context)
{
	struct gpupipe_membership *membership;
	struct gpupipe_joining *joining = calloc(
		1, sizeof(*joining) + set->count * (sizeof(*joining->members) +
						    sizeof(*joining->nodes)));
	int ret = joining ? list_members(joining, group->ep, set) : -FI_ENOMEM;

	group->joining = joining;
	if (ret)
		return ret;
	membership = membership_of(group->ep, joining->id);
	if (!membership)
		return -FI_ENOMEM;
	joining->id += membership->joins;
	ret = gather_nodes(group, context);
	membership->joins += !ret;
	return ret;
}

int gpupipe_group_join_set(struct fid_ep *fid, const void *addr, uint64_t flags,
			   struct fid_mc **mc, void *context)
{
	const struct fi_collective_addr *named = addr;
	const struct gpupipe_av_set *set;
	struct gpupipe_api_group *group = NULL;
	struct gpupipe_ep *ep = gpupipe_ep_of(&fid->fid);
	int ret = flags & FI_COLLECTIVE ? check_ep(fid, mc) : -FI_ENOSYS;

	if (ret)
		return ret;
	if (flags & ~(FI_COLLECTIVE | FI_SEND | FI_RECV))
		return gpupipe_bad_flags(flags);
	set = named ? (const void *) named->set : NULL;
	if (!set || !gpupipe_fid_is(set, FI_CLASS_AV_SET) ||
	    set->av != ep->enabled_av)
		return GPUPIPE_FAIL(FI_EINVAL,
				    "a join needs a set of the endpoint's AV");
	if (!ep->eq)
		return GPUPIPE_FAIL(FI_ENOEQ,
				    "bind an event queue before joining");
	gpupipe_api_lock(ep->domain);
	ret = new_group(fid, context, &group);
	if (!ret)
		ret = begin_join(group, set, context);
	ret = end_join(group, ret, mc);
	gpupipe_api_unlock(ep->domain);
	return ret;
}

static struct gpupipe_api_group *if_ready(struct gpupipe_api_group *group)
{
	if (group && group->team)
		return group;
	GPUPIPE_WARN_ONCE(FI_LOG_EP_DATA,
			  "a collective needs a group whose join is complete");
	return NULL;
}

struct gpupipe_api_group *gpupipe_group_find(struct gpupipe_ep *ep,
					     fi_addr_t coll_addr)
{
	struct gpupipe_api_group *group;

	gpupipe_list_foreach(&ep->groups, group, link) {
		if (group->fid.fi_addr == coll_addr)
			return if_ready(group);
	}
	return if_ready(NULL);
}

void gpupipe_groups_stop(struct gpupipe_ep *ep)
{
	if (ep->colls)
		gpupipe_colls_stop(ep->colls);
}

void gpupipe_groups_free(struct gpupipe_ep *ep)
{
	struct gpupipe_membership *membership;
	struct gpupipe_api_group *group;

	if (ep->colls)
		gpupipe_colls_close(ep->colls);
	gpupipe_list_foreach_safe(&ep->groups, group, link)
		free_group(group);
	while ((membership = ep->memberships)) {
		ep->memberships = membership->next;
		free(membership);
	}
}
