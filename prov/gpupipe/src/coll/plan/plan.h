/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * A collective at one rank, and the algorithm chosen for it. That choice
 * depends only on what all ranks know, and never on where a buffer lies.
 *
 * A collective is cut into chunks with a schedule each. A chunk waits only for
 * the same chunk at other ranks, so a rank may run any number of them at once,
 * as long as it starts them in order.
 */

#ifndef GPUPIPE_COLL_PLAN_PLAN_H
#define GPUPIPE_COLL_PLAN_PLAN_H

#include "coll/plan/nodes.h"
#include "coll/plan/schedule.h"
#include "util/base.h"

/* No chunk's schedule needs more scratch. */
#define GPUPIPE_CHUNK_SCRATCH_MAX (12 * GPUPIPE_MIB)

/* The blocks of the input or the output. There may be none. */
struct gpupipe_coll_side {
	size_t count;
	/* Without a list, blocks of len bytes lie one after another. */
	char *base;
	size_t len;
	struct iovec *blocks;
	/* Of neighbours: each block's rank. */
	uint32_t *ranks;
};

struct gpupipe_plan;

struct gpupipe_algorithm {
	const char *name;
	/* Sets chunks, and chunk_len if it has use for that. */
	void (*cut)(struct gpupipe_plan *plan);
	void (*build)(const struct gpupipe_plan *plan, size_t chunk,
		      struct gpupipe_schedule *schedule);
	/* Its steps are many and small, so it belongs on the host. */
	bool for_host;
	/* Each message is a whole block, received where it belongs. */
	bool sends_blocks;
};

struct gpupipe_plan {
	enum fi_gpupipe_coll_kind kind;
	const struct gpupipe_nodes *nodes;
	/* Of a reduction in a group of two parts. Otherwise NULL. */
	const struct gpupipe_parts *parts;
	uint32_t rank;
	uint32_t root;
	struct gpupipe_coll_side sides[2];
	/*
	 * Bytes that all ranks know: of a reduction's input, of a broadcast, or
	 * of the output of an allgather or a regular alltoall. Otherwise 0.
	 */
	size_t len;
	/* All blocks have one length, and all ranks know that. */
	bool regular;
	/* Of an alltoall: each block is replaced by the one that it fetches. */
	bool in_place;

	const struct gpupipe_algorithm *algorithm;
	size_t chunk_len;
	size_t chunks;
	/* The last so many chunks each run alone, after all earlier ones. */
	size_t serial_chunks;
	/* After so many, the chunks repeat their steps on later data. */
	size_t period;
};

static inline bool gpupipe_kind_reduces(enum fi_gpupipe_coll_kind kind)
{
	return kind >= FI_GPUPIPE_REDUCE;
}

/* A listed block that goes straight to its place may be shorter than that. */
static inline bool gpupipe_plan_takes_less(const struct gpupipe_plan *plan)
{
	return plan->algorithm->sends_blocks &&
	       plan->sides[GPUPIPE_OUTPUT].blocks;
}

static inline struct iovec
gpupipe_side_block(const struct gpupipe_coll_side *side, size_t index)
{
	if (index >= side->count)
		return (struct iovec){0};
	if (side->blocks)
		return side->blocks[index];
	return (struct iovec){
		(void *) ((uintptr_t) side->base + index * side->len),
		side->len};
}

size_t gpupipe_side_total(const struct gpupipe_coll_side *side);
size_t gpupipe_side_longest(const struct gpupipe_coll_side *side);

/* The most scratch that any chunk needs, if reductions reach those buffers. */
size_t gpupipe_plan_scratch(const struct gpupipe_plan *plan, bool reaches_input,
			    bool reaches_output);

/* Finds the nth input block that a rank sends itself, and its output block. */
bool gpupipe_plan_own_blocks(const struct gpupipe_plan *plan, size_t nth,
			     size_t *from, size_t *to);

/* The part of a block from offset on, and no longer than most. */
struct gpupipe_part {
	struct gpupipe_ref ref;
	size_t len;
};

static inline struct gpupipe_part
gpupipe_plan_part(const struct gpupipe_plan *plan, enum gpupipe_space space,
		  size_t index, size_t offset, size_t most)
{
	struct iovec block = gpupipe_side_block(&plan->sides[space], index);

	offset = gpupipe_min(offset, block.iov_len);
	return (struct gpupipe_part){
		{space, (uintptr_t) block.iov_base + offset},
		gpupipe_min(block.iov_len - offset, most)};
}

/* For a collective that only moves data: the blocks that one rank sends
 * another. */
struct gpupipe_edge {
	bool exists;
	uint32_t from_block;
	uint32_t to_block;
};

static inline struct gpupipe_edge
gpupipe_plan_edge(const struct gpupipe_plan *plan, uint32_t from, uint32_t to)
{
	switch (plan->kind) {
	case FI_GPUPIPE_BROADCAST:
		return (struct gpupipe_edge){from == plan->root && to != from,
					     0, 0};
	case FI_GPUPIPE_GATHER:
		return (struct gpupipe_edge){to == plan->root, 0, from};
	case FI_GPUPIPE_SCATTER:
		return (struct gpupipe_edge){from == plan->root, to, 0};
	case FI_GPUPIPE_ALLGATHER:
		return (struct gpupipe_edge){true, 0, from};
	default:
		return (struct gpupipe_edge){true, to, from};
	}
}

#endif
