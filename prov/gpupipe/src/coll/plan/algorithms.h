/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The algorithms, which docs/collectives.md describes with their costs. */

#ifndef GPUPIPE_COLL_PLAN_ALGORITHMS_H
#define GPUPIPE_COLL_PLAN_ALGORITHMS_H

#include "coll/plan/plan.h"

/* tree.c: broadcasts and reductions, first within each node. */
extern const struct gpupipe_algorithm gpupipe_whole_tree;
extern const struct gpupipe_algorithm gpupipe_sliced_tree;
/* One tree for each block of an allgather or a reduce-scatter. */
extern const struct gpupipe_algorithm gpupipe_tree_each;

/* Adds the steps of one tree, for a plan that broadcasts or reduces. */
void gpupipe_tree_build(const struct gpupipe_plan *plan,
			struct gpupipe_schedule *schedule, uint32_t root,
			struct gpupipe_part mine, struct gpupipe_ref result);
/* The longest slice for which so many operands fit in a chunk's scratch. */
size_t gpupipe_tree_slice_max(size_t operands);

/* across.c: reductions from one part of a group to the other. */
extern const struct gpupipe_algorithm gpupipe_across;

/* direct.c: each block goes straight to where it is wanted. */
extern const struct gpupipe_algorithm gpupipe_direct;
extern const struct gpupipe_algorithm gpupipe_pairwise_swap;
extern const struct gpupipe_algorithm gpupipe_neighbors;

/* bruck.c: small blocks among many ranks. */
extern const struct gpupipe_algorithm gpupipe_bruck_allgather;
extern const struct gpupipe_algorithm gpupipe_bruck_alltoall;

/* scan.c */
extern const struct gpupipe_algorithm gpupipe_scan_chain;
extern const struct gpupipe_algorithm gpupipe_scan_doubling;

static inline size_t gpupipe_chunks_in(size_t len, size_t chunk_len)
{
	return len / chunk_len + (len % chunk_len != 0);
}

#endif
