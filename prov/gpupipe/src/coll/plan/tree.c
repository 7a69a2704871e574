/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Broadcasts and reductions. The ranks are split into cells: the nodes, or else
 * runs of a few ranks. Each cell cuts the data into slices, and gives each
 * slice to one of its ranks, which combines the cell's operands for it. The
 * owners of one slice, one from each cell, then do the same among themselves.
 * Last, each owner hands its finished slice to those of its cell who want it.
 *
 * With a slice for each rank this is a reduce-scatter and an allgather, and
 * with one slice it is a tree. Any number of ranks works, on nodes of any
 * sizes.
 */

#include "coll/plan/algorithms.h"

#define EVERYONE UINT32_MAX
#define WHOLE_RADIX 4
/* Up to here, an allreduce costs by its number of messages more than by its
 * hops. */
#define TINY_MAX (4 * GPUPIPE_KIB)
#define SLICED_RADIX 8
#define SLICE_MIN (8 * GPUPIPE_KIB)
/* Smaller ones would gain less by overlapping than their messages cost. */
#define SLICE_MAX GPUPIPE_MIB
/* For a slice's operands, which leaves the rest of the limit to later levels.
 */
#define OPERANDS_SCRATCH (8 * GPUPIPE_MIB)

struct tree {
	const struct gpupipe_nodes *nodes;
	struct gpupipe_schedule *schedule;
	/* Otherwise it is a broadcast. */
	bool reduces;
	bool sliced;
};

/* The ranks that work on one range of the data. */
struct level {
	/* The level at which they own a slice, or NULL for the whole group. */
	const struct level *outer;
	uint32_t depth;
	uint32_t size;
	/* Our index, and the root's or EVERYONE. */
	uint32_t me;
	uint32_t root;
	size_t len;
	/* Our operand, and where the result goes if we want it. */
	struct gpupipe_ref mine;
	struct gpupipe_ref result;

	bool by_nodes;
	uint32_t cells;
	uint32_t slices;
	/* Each slice is the whole, so that its owners need nothing handed back.
	 */
	bool replicated;
	/* The first slice belongs to this place in each cell. */
	uint32_t shift;
	/* Our cell and its ranks, our place among them, and our slice's number.
	 */
	uint32_t cell;
	uint32_t count;
	uint32_t ranks[GPUPIPE_NODE_RANKS_MAX];
	uint32_t place;
	uint32_t slice;
};

struct slice {
	size_t offset;
	size_t len;
};

static uint32_t cell_start(const struct tree *tree, const struct level *level,
			   uint32_t cell)
{
	if (level->by_nodes)
		return tree->nodes->starts[cell];
	return (uint32_t) ((uint64_t) cell * level->size / level->cells);
}

static uint32_t cell_of(const struct tree *tree, const struct level *level,
			uint32_t index)
{
	if (level->by_nodes)
		return gpupipe_node_at(tree->nodes, index);
	return (uint32_t) ((((uint64_t) index + 1) * level->cells - 1) /
			   level->size);
}

static uint32_t rank_of(const struct tree *tree, const struct level *level,
			uint32_t index)
{
	for (level = level->outer; level; level = level->outer) {
		uint32_t start = cell_start(tree, level, index);
		uint32_t count = cell_start(tree, level, index + 1) - start;

		index = start + (level->slice + level->shift) % count;
	}
	return tree->nodes->order[index];
}

static uint32_t owner_of(const struct level *level, uint32_t slice)
{
	return level->ranks[(slice + level->shift) % level->count];
}

static struct slice slice_of(const struct level *level, uint32_t slice)
{
	size_t each, offset;

	if (level->replicated || level->slices == 1)
		return (struct slice){0, level->len};
	each = gpupipe_operand_stride(
		gpupipe_chunks_in(level->len, level->slices));
	offset = gpupipe_min(slice * each, level->len);
	return (struct slice){offset, gpupipe_min(each, level->len - offset)};
}

/* Between nodes, only pairs replicate: larger cells would cost more messages.
 */
static uint32_t radix_of(const struct tree *tree, const struct level *level)
{
	if (tree->sliced)
		return SLICED_RADIX;
	return level->root == EVERYONE &&
			       (level->len > TINY_MAX || level->size == 2)
		       ? 2
		       : WHOLE_RADIX;
}

/* Replicating within a node would send the same data over the network often. */
static void cut_level(const struct tree *tree, struct level *level)
{
	uint32_t radix = radix_of(tree, level), fewest;

	level->by_nodes = !level->outer && tree->nodes->most > 1;
	level->cells = level->by_nodes ? tree->nodes->count
				       : (level->size + radix - 1) / radix;
	fewest = level->by_nodes ? tree->nodes->fewest
				 : level->size / level->cells;
	level->replicated = !tree->sliced && level->root == EVERYONE &&
			    (level->by_nodes ? level->cells == 1 : radix == 2);
	level->slices = level->replicated ? fewest : 1;
	if (tree->sliced)
		level->slices = gpupipe_min(
			fewest, gpupipe_max(level->len / SLICE_MIN, 1));
}

static void find_place(const struct tree *tree, struct level *level)
{
	uint32_t start;

	level->shift = 0;
	if (level->root != EVERYONE)
		level->shift = level->root -
			       cell_start(tree, level,
					  cell_of(tree, level, level->root));
	level->cell = cell_of(tree, level, level->me);
	start = cell_start(tree, level, level->cell);
	level->count = cell_start(tree, level, level->cell + 1) - start;
	level->place = level->me - start;
	level->slice =
		(level->place + level->count - level->shift % level->count) %
		level->count;
	for (uint32_t i = 0; i < level->count; i++)
		level->ranks[i] = rank_of(tree, level, start + i);
}

static bool in_root_cell(const struct tree *tree, const struct level *level)
{
	return level->root != EVERYONE &&
	       cell_of(tree, level, level->root) == level->cell;
}

/* Whether the rank whose slice has this number wants the result. */
static bool wants(const struct tree *tree, const struct level *level,
		  uint32_t slice)
{
	bool is_root = !slice && in_root_cell(tree, level);

	return level->root == EVERYONE || is_root == tree->reduces;
}

static uint32_t label_of(const struct level *level, bool back)
{
	return 2 * level->depth + back;
}

/* Ranks begin at different owners, so that none is everybody's first. */
static void send_to_owners(const struct tree *tree, const struct level *level)
{
	for (uint32_t i = 1; i <= level->slices; i++) {
		uint32_t number = (level->slice + i) % level->slices;
		struct slice slice = slice_of(level, number);

		if (number != level->slice)
			gpupipe_schedule_send(
				tree->schedule, owner_of(level, number),
				label_of(level, false),
				gpupipe_ref_at(level->mine, slice.offset),
				slice.len);
	}
}

/* Returns where the cell's result for our slice is. */
static struct gpupipe_ref combine(const struct tree *tree,
				  const struct level *level, struct slice slice)
{
	struct gpupipe_combination combination = {
		.ranks = level->ranks,
		.count = level->count,
		.own = level->place,
		.label = label_of(level, false),
		.mine = gpupipe_ref_at(level->mine, slice.offset),
		.len = slice.len,
	};

	if (wants(tree, level, level->slice))
		combination.result = gpupipe_schedule_workspace(
			tree->schedule,
			gpupipe_ref_at(level->result, slice.offset), slice.len);
	else if (level->outer)
		combination.result = combination.mine;
	else
		combination.result =
			gpupipe_schedule_alloc(tree->schedule, slice.len);
	gpupipe_schedule_combine(tree->schedule, &combination);
	return combination.result;
}

/* Brings each slice to its owner. Returns where ours is, if we own one. */
static struct gpupipe_ref gather(const struct tree *tree,
				 const struct level *level)
{
	struct slice slice = slice_of(level, level->slice);
	struct gpupipe_ref ours = gpupipe_ref_at(level->result, slice.offset);
	bool owner = level->slice < level->slices;

	if (tree->reduces || level->me == level->root)
		send_to_owners(tree, level);
	else if (owner && in_root_cell(tree, level))
		gpupipe_schedule_receive(tree->schedule, owner_of(level, 0),
					 label_of(level, false), ours,
					 slice.len);
	if (tree->reduces && owner)
		return combine(tree, level, slice);
	/* A root of a broadcast has all the data, and need not wait. */
	if (tree->reduces || level->me != level->root)
		gpupipe_schedule_end_round(tree->schedule);
	return ours;
}

/* Whether one rank gets a slice from its owner. Both go by their slice's
 * number. */
static bool fetches(const struct tree *tree, const struct level *level,
		    uint32_t taker, uint32_t owner)
{
	return taker != owner && owner < level->slices &&
	       wants(tree, level, taker) &&
	       (!level->replicated || taker % level->slices == owner);
}

static void hand_back(const struct tree *tree, const struct level *level,
		      struct gpupipe_ref ours)
{
	struct slice own = slice_of(level, level->slice);

	if (level->slice < level->slices && wants(tree, level, level->slice))
		gpupipe_schedule_copy(tree->schedule,
				      gpupipe_ref_at(level->result, own.offset),
				      ours, own.len);
	for (uint32_t i = 1; i < level->count; i++) {
		uint32_t other = (level->slice + i) % level->count;
		struct slice slice = slice_of(level, other);

		if (fetches(tree, level, level->slice, other))
			gpupipe_schedule_receive(
				tree->schedule, owner_of(level, other),
				label_of(level, true),
				gpupipe_ref_at(level->result, slice.offset),
				slice.len);
		if (fetches(tree, level, other, level->slice))
			gpupipe_schedule_send(
				tree->schedule, owner_of(level, other),
				label_of(level, true), ours, own.len);
	}
	if (tree->reduces || level->me != level->root)
		gpupipe_schedule_end_round(tree->schedule);
}

/* NOLINTNEXTLINE(misc-no-recursion): each level has at most half the ranks. */
static void build_level(const struct tree *tree, struct level *level)
{
	size_t start = tree->schedule->count;
	struct gpupipe_ref ours;
	struct level inner;

	cut_level(tree, level);
	find_place(tree, level);
	ours = gather(tree, level);
	if (level->slice < level->slices && level->cells > 1) {
		inner = (struct level){
			.outer = level,
			.depth = level->depth + 1,
			.size = level->cells,
			.me = level->cell,
			.root = level->root == EVERYONE
					? EVERYONE
					: cell_of(tree, level, level->root),
			.len = slice_of(level, level->slice).len,
			.mine = ours,
			.result = ours,
		};
		build_level(tree, &inner);
	}
	/* No slice can come back before we have sent all of it, even in place.
	 */
	if (tree->sliced && level->root == EVERYONE && level->cells == 1 &&
	    level->len) {
		tree->schedule->ahead.with = start;
		tree->schedule->ahead.first = tree->schedule->count;
	}
	hand_back(tree, level, ours);
}

/* root is a rank, or EVERYONE. */
void gpupipe_tree_build(const struct gpupipe_plan *plan,
			struct gpupipe_schedule *schedule, uint32_t root,
			struct gpupipe_part mine, struct gpupipe_ref result)
{
	const struct gpupipe_nodes *nodes = plan->nodes;
	struct tree tree = {
		.nodes = nodes,
		.schedule = schedule,
		.reduces = gpupipe_kind_reduces(plan->kind),
		.sliced = plan->algorithm == &gpupipe_sliced_tree,
	};
	struct level level = {
		.size = nodes->ranks,
		.me = nodes->places[plan->rank],
		.root = root == EVERYONE ? root : nodes->places[root],
		.len = mine.len,
		.mine = mine.ref,
		.result = result,
	};

	if (nodes->ranks > 1 && mine.len)
		build_level(&tree, &level);
	else
		gpupipe_schedule_copy(schedule, result, mine.ref, mine.len);
}

/* Every rank reduces all of a small input, and keeps its own block. */
static void reduce_and_keep(const struct gpupipe_plan *plan,
			    struct gpupipe_schedule *schedule)
{
	struct gpupipe_ref all = gpupipe_schedule_alloc(schedule, plan->len);
	struct gpupipe_part input =
		gpupipe_plan_part(plan, GPUPIPE_INPUT, 0, 0, SIZE_MAX);
	struct gpupipe_part own =
		gpupipe_plan_part(plan, GPUPIPE_INPUT, plan->rank, 0, SIZE_MAX);

	input.len = plan->len;
	gpupipe_tree_build(plan, schedule, EVERYONE, input, all);
	gpupipe_schedule_end_round(schedule);
	gpupipe_schedule_copy(
		schedule, gpupipe_plan_part(plan, GPUPIPE_OUTPUT, 0, 0, 0).ref,
		gpupipe_ref_at(all, own.ref.at - input.ref.at), own.len);
}

static void build_one(const struct gpupipe_plan *plan, size_t chunk,
		      struct gpupipe_schedule *schedule)
{
	size_t offset = chunk * plan->chunk_len, most = plan->chunk_len;
	struct gpupipe_part input =
		gpupipe_plan_part(plan, GPUPIPE_INPUT, 0, offset, most);
	struct gpupipe_part output =
		gpupipe_plan_part(plan, GPUPIPE_OUTPUT, 0, offset, most);

	if (plan->kind == FI_GPUPIPE_REDUCE_SCATTER) {
		reduce_and_keep(plan, schedule);
	} else if (plan->kind == FI_GPUPIPE_BROADCAST) {
		input = plan->rank == plan->root ? input : output;
		gpupipe_tree_build(plan, schedule, plan->root, input,
				   input.ref);
	} else {
		gpupipe_tree_build(plan, schedule,
				   plan->kind == FI_GPUPIPE_REDUCE ? plan->root
								   : EVERYONE,
				   input, output.ref);
	}
}

size_t gpupipe_tree_slice_max(size_t operands)
{
	return gpupipe_min(OPERANDS_SCRATCH / (operands + 1) & -SLICE_MIN,
			   SLICE_MAX);
}

static size_t slice_max(const struct gpupipe_nodes *nodes, uint32_t radix)
{
	return gpupipe_tree_slice_max(
		gpupipe_max(nodes->most, gpupipe_min(radix, nodes->count)));
}

static void cut_whole(struct gpupipe_plan *plan)
{
	plan->chunk_len = plan->len;
	plan->chunks = plan->len != 0;
}

static void cut_sliced(struct gpupipe_plan *plan)
{
	const struct gpupipe_nodes *nodes = plan->nodes;
	size_t slices =
		nodes->most > 1
			? nodes->fewest
			: nodes->ranks /
				  gpupipe_chunks_in(nodes->ranks, SLICED_RADIX);

	plan->chunk_len = slices * slice_max(nodes, SLICED_RADIX);
	plan->chunks = gpupipe_chunks_in(plan->len, plan->chunk_len);
}

/*
 * In place, a rank's result would overwrite input that is yet to be sent. So it
 * first takes the place of the rank's own block, and moves down at the end.
 */
static bool moves_result(const struct gpupipe_plan *plan)
{
	return plan->kind == FI_GPUPIPE_REDUCE_SCATTER &&
	       gpupipe_side_block(&plan->sides[GPUPIPE_OUTPUT], 0).iov_base ==
		       gpupipe_side_block(&plan->sides[GPUPIPE_INPUT], 0)
			       .iov_base;
}

static void move_result(const struct gpupipe_plan *plan, size_t offset,
			struct gpupipe_schedule *schedule)
{
	struct gpupipe_part from = gpupipe_plan_part(
		plan, GPUPIPE_INPUT, plan->rank, offset, OPERANDS_SCRATCH);
	struct gpupipe_ref to =
		gpupipe_plan_part(plan, GPUPIPE_OUTPUT, 0, offset, 0).ref;
	struct gpupipe_ref via = from.ref;

	if (from.ref.at != to.at && from.ref.at - to.at < from.len)
		via = gpupipe_schedule_alloc(schedule, from.len);
	gpupipe_schedule_copy(schedule, via, from.ref, from.len);
	gpupipe_schedule_end_round(schedule);
	gpupipe_schedule_copy(schedule, to, via, from.len);
}

static void cut_each(struct gpupipe_plan *plan)
{
	enum gpupipe_space blocks = gpupipe_kind_reduces(plan->kind)
					    ? GPUPIPE_INPUT
					    : GPUPIPE_OUTPUT;

	plan->chunk_len = slice_max(plan->nodes, WHOLE_RADIX);
	plan->period = plan->nodes->ranks;
	if (moves_result(plan))
		plan->serial_chunks = gpupipe_chunks_in(
			gpupipe_side_total(&plan->sides[GPUPIPE_OUTPUT]),
			OPERANDS_SCRATCH);
	plan->chunks = plan->nodes->ranks *
			       gpupipe_chunks_in(gpupipe_side_longest(
							 &plan->sides[blocks]),
						 plan->chunk_len) +
		       plan->serial_chunks;
}

static void build_each(const struct gpupipe_plan *plan, size_t chunk,
		       struct gpupipe_schedule *schedule)
{
	size_t trees = plan->chunks - plan->serial_chunks,
	       most = plan->chunk_len;
	size_t offset = chunk / plan->nodes->ranks * most;
	uint32_t root = chunk % plan->nodes->ranks;
	bool reduces = gpupipe_kind_reduces(plan->kind);
	struct gpupipe_part input = gpupipe_plan_part(
		plan, GPUPIPE_INPUT, reduces ? root : 0, offset, most);
	struct gpupipe_part output = gpupipe_plan_part(
		plan, GPUPIPE_OUTPUT, reduces ? 0 : root, offset, most);

	if (chunk >= trees) {
		move_result(plan, (chunk - trees) * OPERANDS_SCRATCH, schedule);
	} else if (reduces) {
		gpupipe_tree_build(plan, schedule, root, input,
				   moves_result(plan) ? input.ref : output.ref);
	} else if (root == plan->rank) {
		gpupipe_schedule_copy(schedule, output.ref, input.ref,
				      input.len);
		gpupipe_tree_build(plan, schedule, root, input, input.ref);
	} else {
		gpupipe_tree_build(plan, schedule, root, output, output.ref);
	}
}

const struct gpupipe_algorithm gpupipe_whole_tree = {
	.name = "whole tree",
	.cut = cut_whole,
	.build = build_one,
	.for_host = true,
};

const struct gpupipe_algorithm gpupipe_sliced_tree = {
	.name = "sliced tree",
	.cut = cut_sliced,
	.build = build_one,
};

const struct gpupipe_algorithm gpupipe_tree_each = {
	.name = "a tree for each block",
	.cut = cut_each,
	.build = build_each,
};
