/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Each block goes straight from the rank that has it to each that wants it. */

#include "coll/plan/algorithms.h"

#define PEERS_PER_CHUNK 32
#define SWAPS_PER_CHUNK 8
#define SWAP_MAX GPUPIPE_MIB

static struct gpupipe_part block_of(const struct gpupipe_plan *plan,
				    enum gpupipe_space space, size_t index)
{
	return gpupipe_plan_part(plan, space, index, 0, SIZE_MAX);
}

static void copy_block(const struct gpupipe_plan *plan,
		       struct gpupipe_schedule *schedule, size_t to_block,
		       size_t from_block)
{
	struct gpupipe_part from = block_of(plan, GPUPIPE_INPUT, from_block);
	struct gpupipe_part to = block_of(plan, GPUPIPE_OUTPUT, to_block);

	gpupipe_schedule_copy(schedule, to.ref, from.ref,
			      gpupipe_min(from.len, to.len));
}

/* Receives from the rank so far before us, and sends as far on. */
static void exchange(const struct gpupipe_plan *plan, uint32_t distance,
		     struct gpupipe_schedule *schedule)
{
	uint32_t ranks = plan->nodes->ranks;
	uint32_t from = (plan->rank + ranks - distance) % ranks;
	uint32_t to = (plan->rank + distance) % ranks;
	struct gpupipe_edge in = gpupipe_plan_edge(plan, from, plan->rank);
	struct gpupipe_edge out = gpupipe_plan_edge(plan, plan->rank, to);
	struct gpupipe_part part;

	if (out.exists && !distance) {
		copy_block(plan, schedule, out.to_block, out.from_block);
	} else if (out.exists) {
		part = block_of(plan, GPUPIPE_INPUT, out.from_block);
		gpupipe_schedule_send(schedule, to, 0, part.ref, part.len);
	}
	if (in.exists && distance) {
		part = block_of(plan, GPUPIPE_OUTPUT, in.to_block);
		gpupipe_schedule_receive(schedule, from, 0, part.ref, part.len);
	}
}

static void cut_direct(struct gpupipe_plan *plan)
{
	plan->chunks = gpupipe_chunks_in(plan->nodes->ranks, PEERS_PER_CHUNK);
}

/* The rank's own block comes last, since nobody waits for it. */
static void build_direct(const struct gpupipe_plan *plan, size_t chunk,
			 struct gpupipe_schedule *schedule)
{
	uint32_t ranks = plan->nodes->ranks;
	size_t end = gpupipe_min((chunk + 1) * PEERS_PER_CHUNK, ranks);

	for (size_t i = chunk * PEERS_PER_CHUNK; i < end; i++)
		exchange(plan, (uint32_t) (i + 1) % ranks, schedule);
}

static size_t swap_groups(const struct gpupipe_plan *plan)
{
	return gpupipe_chunks_in(plan->nodes->ranks, SWAPS_PER_CHUNK);
}

/* Only two partners need agree on their block, so ranks may differ in chunks.
 */
static void cut_swaps(struct gpupipe_plan *plan)
{
	size_t longest = gpupipe_side_longest(&plan->sides[GPUPIPE_INPUT]);

	plan->chunk_len = SWAP_MAX;
	plan->period = swap_groups(plan);
	plan->chunks =
		swap_groups(plan) * gpupipe_chunks_in(longest, plan->chunk_len);
}

/* At stage s, the ranks whose sum is s swap. A block is sent from a copy. */
static void build_swaps(const struct gpupipe_plan *plan, size_t chunk,
			struct gpupipe_schedule *schedule)
{
	uint32_t ranks = plan->nodes->ranks, peers[SWAPS_PER_CHUNK], count = 0;
	size_t offset = chunk / swap_groups(plan) * plan->chunk_len;
	size_t first = chunk % swap_groups(plan) * SWAPS_PER_CHUNK;
	size_t end = gpupipe_min(first + SWAPS_PER_CHUNK, ranks);
	struct gpupipe_ref saved[SWAPS_PER_CHUNK];
	struct gpupipe_part part;

	for (size_t stage = first; stage < end; stage++) {
		peers[count] = (stage + ranks - plan->rank) % ranks;
		part = gpupipe_plan_part(plan, GPUPIPE_INPUT, peers[count],
					 offset, plan->chunk_len);
		if (peers[count] == plan->rank) {
			gpupipe_schedule_copy(
				schedule,
				gpupipe_plan_part(plan, GPUPIPE_OUTPUT,
						  plan->rank, offset, 0)
					.ref,
				part.ref, part.len);
			continue;
		}
		saved[count] = gpupipe_schedule_alloc(schedule, part.len);
		gpupipe_schedule_copy(schedule, saved[count++], part.ref,
				      part.len);
	}
	gpupipe_schedule_end_round(schedule);
	for (uint32_t i = 0; i < count; i++) {
		part = gpupipe_plan_part(plan, GPUPIPE_OUTPUT, peers[i], offset,
					 plan->chunk_len);
		gpupipe_schedule_send(schedule, peers[i], 0, saved[i],
				      part.len);
		gpupipe_schedule_receive(schedule, peers[i], 0, part.ref,
					 part.len);
	}
}

/* How many earlier blocks are for the same rank. */
static uint32_t ordinal_of(const struct gpupipe_coll_side *side, size_t index)
{
	uint32_t ordinal = 0;

	for (size_t i = 0; i < index; i++)
		ordinal += side->ranks[i] == side->ranks[index];
	return ordinal;
}

static void cut_neighbors(struct gpupipe_plan *plan)
{
	plan->chunks = 1;
}

/* The blocks between two ranks pair up in order. */
static void build_neighbors(const struct gpupipe_plan *plan, size_t chunk,
			    struct gpupipe_schedule *schedule)
{
	const struct gpupipe_coll_side *input = &plan->sides[GPUPIPE_INPUT];
	const struct gpupipe_coll_side *output = &plan->sides[GPUPIPE_OUTPUT];
	struct gpupipe_part part;
	size_t from, to;

	for (size_t i = 0; i < input->count; i++) {
		part = block_of(plan, GPUPIPE_INPUT, i);
		if (input->ranks[i] != plan->rank)
			gpupipe_schedule_send(schedule, input->ranks[i],
					      ordinal_of(input, i), part.ref,
					      part.len);
	}
	for (size_t i = 0; gpupipe_plan_own_blocks(plan, i, &from, &to); i++)
		copy_block(plan, schedule, to, from);
	for (size_t i = 0; i < output->count; i++) {
		part = block_of(plan, GPUPIPE_OUTPUT, i);
		if (output->ranks[i] != plan->rank)
			gpupipe_schedule_receive(schedule, output->ranks[i],
						 ordinal_of(output, i),
						 part.ref, part.len);
	}
}

const struct gpupipe_algorithm gpupipe_direct = {
	.name = "direct",
	.cut = cut_direct,
	.build = build_direct,
	.sends_blocks = true,
};

const struct gpupipe_algorithm gpupipe_pairwise_swap = {
	.name = "pairwise swap",
	.cut = cut_swaps,
	.build = build_swaps,
};

const struct gpupipe_algorithm gpupipe_neighbors = {
	.name = "neighbors",
	.cut = cut_neighbors,
	.build = build_neighbors,
	.sends_blocks = true,
};
