/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "coll/plan/choose.h"
#include "coll/plan/algorithms.h"

/* Up to here, fewer rounds are worth sending the whole to each peer. */
#define WHOLE_REDUCE_MAX (32 * GPUPIPE_KIB)
#define WHOLE_BROADCAST_MAX (256 * GPUPIPE_KIB)
/* Bruck's algorithms pass each byte on several times. */
#define BRUCK_GATHERED_MAX GPUPIPE_MIB
#define BRUCK_GATHER_BLOCK_MAX (4 * GPUPIPE_KIB)
#define BRUCK_ALLTOALL_BLOCK_MAX 256

static bool is_large_group(const struct gpupipe_plan *plan)
{
	return plan->nodes->ranks > GPUPIPE_NODE_RANKS_MAX;
}

static bool suits_bruck(const struct gpupipe_plan *plan, size_t block_max)
{
	return plan->regular && is_large_group(plan) &&
	       plan->len <= BRUCK_GATHERED_MAX &&
	       plan->len / plan->nodes->ranks <= block_max;
}

/* Trees bring each block to a node only once. */
static const struct gpupipe_algorithm *
for_allgather(const struct gpupipe_plan *plan)
{
	const struct gpupipe_nodes *nodes = plan->nodes;

	if (suits_bruck(plan, BRUCK_GATHER_BLOCK_MAX))
		return &gpupipe_bruck_allgather;
	return nodes->count > 1 && nodes->most > 1 &&
			       plan->len / nodes->ranks > WHOLE_REDUCE_MAX
		       ? &gpupipe_tree_each
		       : &gpupipe_direct;
}

static const struct gpupipe_algorithm *
for_alltoall(const struct gpupipe_plan *plan)
{
	if (suits_bruck(plan, BRUCK_ALLTOALL_BLOCK_MAX))
		return &gpupipe_bruck_alltoall;
	return plan->in_place ? &gpupipe_pairwise_swap : &gpupipe_direct;
}

/* On one node, the order of the operands is that of the fused kernel. */
static const struct gpupipe_algorithm *for_scan(const struct gpupipe_plan *plan)
{
	return plan->nodes->count == 1 ||
			       plan->len / plan->nodes->ranks > WHOLE_REDUCE_MAX
		       ? &gpupipe_scan_chain
		       : &gpupipe_scan_doubling;
}

static const struct gpupipe_algorithm *choose(const struct gpupipe_plan *plan)
{
	if (plan->parts)
		return &gpupipe_across;
	switch (plan->kind) {
	case FI_GPUPIPE_BROADCAST:
		return plan->len > WHOLE_BROADCAST_MAX ? &gpupipe_sliced_tree
						       : &gpupipe_whole_tree;
	case FI_GPUPIPE_GATHER:
	case FI_GPUPIPE_SCATTER:
		return &gpupipe_direct;
	case FI_GPUPIPE_ALLGATHER:
		return for_allgather(plan);
	case FI_GPUPIPE_ALLTOALL:
		return for_alltoall(plan);
	case FI_GPUPIPE_NEIGHBORS:
		return &gpupipe_neighbors;
	case FI_GPUPIPE_REDUCE_SCATTER:
		return plan->len > WHOLE_REDUCE_MAX ? &gpupipe_tree_each
						    : &gpupipe_whole_tree;
	case FI_GPUPIPE_SCAN:
	case FI_GPUPIPE_EXSCAN:
		return for_scan(plan);
	default:
		return plan->len > WHOLE_REDUCE_MAX ? &gpupipe_sliced_tree
						    : &gpupipe_whole_tree;
	}
}

void gpupipe_plan_choose(struct gpupipe_plan *plan)
{
	plan->serial_chunks = 0;
	plan->period = 1;
	plan->algorithm = choose(plan);
	plan->algorithm->cut(plan);
}
