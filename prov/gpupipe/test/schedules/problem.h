/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* A collective's arguments at every rank, and the result that it must give. */

#ifndef SCHEDULES_PROBLEM_H
#define SCHEDULES_PROBLEM_H

#include "machine.h"

struct problem {
	enum fi_gpupipe_coll_kind kind;
	uint32_t ranks, root;
	/* If not 0, a reduction is between so many ranks and the rest. */
	uint32_t first_part;
	/* Ranks on each node, or 0 for nodes of any sizes, in any order. */
	uint32_t per_node;
	/* Bytes in a block. If they vary, that is their mean. */
	size_t block;
	bool varies, in_place;
	uint64_t seed;
};

/* What rank 0 chose, and what it cost. */
struct solution {
	const struct gpupipe_algorithm *algorithm;
	uint32_t nodes, most_on_a_node;
	struct costs costs;
};

/* Returns NULL, or what went wrong. */
const char *problem_solve(const struct problem *problem,
			  struct solution *solution);

#endif
