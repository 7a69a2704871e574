/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Reductions in a group of two parts, where each part gets the other's result.
 * A tree brings a chunk's result to one rank of the part, its leader, which
 * swaps it with the other leader and hands that one on. The ranks lead in turn.
 */

#include "coll/plan/algorithms.h"

/* The second tree's messages may join the same two ranks as the first's. */
#define HAND_ON_LABELS 64

struct leaders {
	/* Counted within our part. */
	uint32_t ours;
	/* Counted within the group. */
	uint32_t theirs;
	bool is_us;
};

/* The other part's nodes are unknown, so this allows for the fullest. */
static void cut_across(struct gpupipe_plan *plan)
{
	uint32_t largest =
		gpupipe_max(plan->parts->own.ranks, plan->parts->other_ranks);

	plan->chunk_len = gpupipe_tree_slice_max(
		gpupipe_min(largest, GPUPIPE_NODE_RANKS_MAX));
	plan->chunks = gpupipe_chunks_in(plan->len, plan->chunk_len);
	plan->period = plan->parts->own.ranks;
}

/* A tree in our part, whose steps are then renumbered for the group. */
static void build_in_part(const struct gpupipe_plan *plan,
			  enum fi_gpupipe_coll_kind kind, uint32_t leader,
			  struct gpupipe_part mine, struct gpupipe_ref result,
			  struct gpupipe_schedule *schedule)
{
	struct gpupipe_plan in_part = {
		.kind = kind,
		.nodes = &plan->parts->own,
		.rank = plan->rank - plan->parts->own_first,
	};
	size_t first = schedule->count;

	gpupipe_tree_build(&in_part, schedule, leader, mine, result);
	gpupipe_schedule_end_round(schedule);
	for (size_t i = first; i < schedule->count; i++) {
		struct gpupipe_step *step = &schedule->steps[i];

		if (!gpupipe_step_is_message(step))
			continue;
		step->peer += plan->parts->own_first;
		step->label += gpupipe_kind_reduces(kind) ? 0 : HAND_ON_LABELS;
	}
}

/* Gives each rank of our part what the chunk holds of its block. */
static void scatter(const struct gpupipe_plan *plan, struct leaders leaders,
		    size_t offset, struct gpupipe_part result,
		    struct gpupipe_schedule *schedule)
{
	const struct gpupipe_coll_side *input = &plan->sides[GPUPIPE_INPUT];
	uint32_t first = plan->parts->own_first;
	size_t start = 0, end;

	for (uint32_t i = 0; start < offset + result.len; i++, start = end) {
		size_t from = gpupipe_max(start, offset), len;
		struct gpupipe_ref piece, output;

		end = start + gpupipe_side_block(input, i).iov_len;
		if (end <= from)
			continue;
		len = gpupipe_min(end, offset + result.len) - from;
		piece = gpupipe_ref_at(result.ref, from - offset);
		output = gpupipe_plan_part(plan, GPUPIPE_OUTPUT, 0,
					   from - start, len)
				 .ref;
		if (leaders.is_us && i == leaders.ours)
			gpupipe_schedule_copy(schedule, output, piece, len);
		else if (leaders.is_us)
			gpupipe_schedule_send(schedule, first + i,
					      HAND_ON_LABELS, piece, len);
		else if (first + i == plan->rank)
			gpupipe_schedule_receive(schedule, first + leaders.ours,
						 HAND_ON_LABELS, output, len);
	}
}

/* A side's blocks lie end to end, so a chunk of it is one range. */
static struct gpupipe_part chunk_of(const struct gpupipe_plan *plan,
				    enum gpupipe_space space, size_t offset)
{
	return (struct gpupipe_part){
		gpupipe_ref_at(gpupipe_plan_part(plan, space, 0, 0, 0).ref,
			       offset),
		gpupipe_min(plan->len - offset, plan->chunk_len)};
}

static void build_across(const struct gpupipe_plan *plan, size_t chunk,
			 struct gpupipe_schedule *schedule)
{
	const struct gpupipe_parts *parts = plan->parts;
	size_t offset = chunk * plan->chunk_len;
	struct gpupipe_part input = chunk_of(plan, GPUPIPE_INPUT, offset);
	struct gpupipe_part theirs = chunk_of(plan, GPUPIPE_OUTPUT, offset);
	struct gpupipe_ref ours = {0};
	struct leaders leaders = {
		chunk % parts->own.ranks,
		parts->other_first + (chunk % parts->other_ranks),
		parts->own_first + (chunk % parts->own.ranks) == plan->rank};

	if (plan->sides[GPUPIPE_INPUT].count) {
		if (leaders.is_us)
			ours = gpupipe_schedule_alloc(schedule, input.len);
		build_in_part(plan, FI_GPUPIPE_REDUCE, leaders.ours, input,
			      ours, schedule);
		if (leaders.is_us)
			gpupipe_schedule_send(schedule, leaders.theirs, 0, ours,
					      input.len);
	}
	if (!plan->sides[GPUPIPE_OUTPUT].count)
		return;
	if (leaders.is_us && plan->kind == FI_GPUPIPE_REDUCE_SCATTER)
		theirs.ref = gpupipe_schedule_alloc(schedule, theirs.len);
	if (leaders.is_us)
		gpupipe_schedule_receive(schedule, leaders.theirs, 0,
					 theirs.ref, theirs.len);
	gpupipe_schedule_end_round(schedule);
	if (plan->kind == FI_GPUPIPE_REDUCE_SCATTER)
		scatter(plan, leaders, offset, theirs, schedule);
	else
		build_in_part(plan, FI_GPUPIPE_BROADCAST, leaders.ours, theirs,
			      theirs.ref, schedule);
}

const struct gpupipe_algorithm gpupipe_across = {
	.name = "across",
	.cut = cut_across,
	.build = build_across,
};
