/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>
#include <rdma/fi_domain.h>

#include "gpu/reduce/reduction.h"
#include "coll/base/run.h"
#include "coll/plan/describe.h"
#include "coll/team.h"
#include "util/index.h"
#include "util/log.h"

int gpupipe_team_open(struct gpupipe_colls *colls,
		      const struct fi_gpupipe_member *members, size_t count,
		      size_t first, size_t rank, uint64_t id,
		      struct gpupipe_team **opened)
{
	struct gpupipe_team *team =
		calloc(1, sizeof(*team) + count * sizeof(*team->addrs));

	if (!team)
		return -FI_ENOMEM;
	team->refs = 1;
	if (gpupipe_nodes_init(&team->nodes, members, (uint32_t) count) ||
	    (first &&
	     gpupipe_parts_init(&team->parts, members, (uint32_t) count,
				(uint32_t) first, (uint32_t) rank))) {
		gpupipe_team_put(team);
		return -FI_ENOMEM;
	}
	team->colls = colls;
	team->rank = (uint32_t) rank;
	team->id = gpupipe_hash(0, id);
	for (size_t i = 0; i < count; i++)
		team->addrs[i] = members[i].addr;
	*opened = team;
	return 0;
}

void gpupipe_team_put(struct gpupipe_team *team)
{
	if (--team->refs)
		return;
	gpupipe_nodes_cleanup(&team->nodes);
	gpupipe_nodes_cleanup(&team->parts.own);
	free(team);
}

static int refuse(int err, const char *why)
{
	GPUPIPE_WARN(FI_LOG_EP_DATA, "bad arguments for a collective: %s", why);
	return err;
}

static int describe(struct gpupipe_coll *coll,
		    const struct fi_gpupipe_coll_args *args)
{
	size_t unit = 1;
	const char *why;

	coll->reduction = GPUPIPE_REPLACE_bits;
	if (gpupipe_kind_reduces(args->kind) &&
	    args->kind <= FI_GPUPIPE_EXSCAN) {
		unit = gpupipe_element_size(args->datatype);
		coll->reduction =
			gpupipe_reduction_of(args->datatype, args->op);
	}
	if (!coll->reduction)
		return refuse(-FI_EOPNOTSUPP,
			      "that operation does not apply to that datatype");
	why = gpupipe_plan_describe(&coll->plan, args, unit, coll + 1);
	return why ? refuse(-FI_EINVAL, why) : 0;
}

static int describe_barrier(struct gpupipe_coll *coll)
{
	struct fi_gpupipe_coll_buffer token = {.buf = &coll->token, .len = 1};

	coll->is_barrier = true;
	return describe(coll, &(struct fi_gpupipe_coll_args){
				      .kind = FI_GPUPIPE_ALLREDUCE,
				      .send = token,
				      .recv = token,
				      .datatype = FI_UINT8,
				      .op = FI_BOR,
			      });
}

static bool may_fuse(const struct gpupipe_coll *coll,
		     enum fi_gpupipe_coll_kind kind)
{
	const struct gpupipe_nodes *nodes = coll->plan.nodes;

	return nodes->count == 1 && nodes->ranks > 1 && !coll->plan.parts &&
	       kind != FI_GPUPIPE_BARRIER && kind != FI_GPUPIPE_NEIGHBORS &&
	       gpupipe_kernel_does(coll->reduction);
}

/*
 * The same at all members. One with nothing to swap cannot tell from its blocks
 * whether the others work in place, but can from its lists.
 */
static bool needs_admission(const struct gpupipe_plan *plan,
			    const struct fi_gpupipe_coll_args *args)
{
	if (plan->nodes->ranks == 1 || plan->kind == FI_GPUPIPE_BROADCAST)
		return false;
	if (plan->kind == FI_GPUPIPE_ALLTOALL && !plan->regular)
		return args->send.blocks == args->recv.blocks;
	return plan->len > GPUPIPE_STAGED_MAX &&
	       (gpupipe_kind_reduces(plan->kind) || plan->in_place ||
		plan->algorithm->for_host);
}

/*
 * Messages of different operations never match. Those of different lengths do,
 * which tells a short one from a long one.
 */
static void sign(struct gpupipe_coll *coll)
{
	const struct gpupipe_plan *plan = &coll->plan;
	size_t len = plan->algorithm->sends_blocks ? 0 : plan->len;

	coll->operation = gpupipe_hash((uint64_t) plan->root << 32,
				       coll->reduction << 16 | plan->kind);
	coll->signature =
		gpupipe_hash(coll->operation, 2 * len + coll->needs_admission) |
		1;
}

int gpupipe_coll_open(struct gpupipe_team *team,
		      const struct fi_gpupipe_coll_args *args,
		      struct gpupipe_coll **opened)
{
	size_t lists = gpupipe_plan_lists_size(args, team->nodes.ranks);
	struct gpupipe_coll *coll;
	int ret;

	if (lists == SIZE_MAX)
		return refuse(-FI_EINVAL, "there are too many neighbors");
	coll = malloc(sizeof(*coll) + lists);
	if (!coll)
		return -FI_ENOMEM;
	*coll = (struct gpupipe_coll){
		.team = team,
		.refs = 1,
		.plan = {.nodes = &team->nodes, .rank = team->rank},
	};
	if (team->parts.other_ranks && gpupipe_kind_reduces(args->kind))
		coll->plan.parts = &team->parts;
	ret = args->kind == FI_GPUPIPE_BARRIER ? describe_barrier(coll)
					       : describe(coll, args);
	if (ret) {
		free(coll);
		return ret;
	}
	coll->id = gpupipe_hash(team->id, team->inits++);
	coll->may_fuse = may_fuse(coll, args->kind);
	coll->flaw = gpupipe_plan_flaw(&coll->plan);
	coll->needs_admission = needs_admission(&coll->plan, args);
	sign(coll);
	team->refs++;
	*opened = coll;
	return 0;
}

void gpupipe_coll_put(struct gpupipe_coll *coll)
{
	if (--coll->refs)
		return;
	gpupipe_team_put(coll->team);
	free(coll);
}
