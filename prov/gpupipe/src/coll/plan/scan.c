/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Prefix reductions. */

#include "coll/plan/algorithms.h"

#define CHUNKS_WANTED 8
#define CHUNK_MIN (128 * GPUPIPE_KIB)
#define CHUNK_MAX (2 * GPUPIPE_MIB)

static void cut(struct gpupipe_plan *plan)
{
	size_t len = gpupipe_operand_stride(plan->len / CHUNKS_WANTED);

	plan->chunk_len = gpupipe_min(gpupipe_max(len, CHUNK_MIN), CHUNK_MAX);
	plan->chunks = gpupipe_chunks_in(plan->len, plan->chunk_len);
}

static struct gpupipe_part part_of(const struct gpupipe_plan *plan,
				   enum gpupipe_space space, size_t chunk)
{
	return gpupipe_plan_part(plan, space, 0, chunk * plan->chunk_len,
				 plan->chunk_len);
}

/*
 * Sets result to what a lower rank sends, combined with mine. Returns where the
 * received operand stays until the next use of scratch.
 */
static struct gpupipe_ref extend(struct gpupipe_schedule *schedule,
				 uint32_t from, struct gpupipe_part mine,
				 struct gpupipe_ref result)
{
	struct gpupipe_combination combination = {
		.ranks = &from,
		.count = 2,
		.own = 1,
		.mine = mine.ref,
		.result = result,
		.len = mine.len,
	};

	return gpupipe_schedule_combine(schedule, &combination);
}

/* Each rank passes its prefix on to the next. Chunks keep all of them busy. */
static void build_chain(const struct gpupipe_plan *plan, size_t chunk,
			struct gpupipe_schedule *schedule)
{
	struct gpupipe_part mine = part_of(plan, GPUPIPE_INPUT, chunk);
	struct gpupipe_ref output = part_of(plan, GPUPIPE_OUTPUT, chunk).ref;
	struct gpupipe_ref prefix = mine.ref, before = mine.ref;
	bool inclusive = plan->kind == FI_GPUPIPE_SCAN;
	bool last = plan->rank + 1 == plan->nodes->ranks;

	if (plan->rank && last && !inclusive) {
		gpupipe_schedule_receive(schedule, plan->rank - 1, 0, output,
					 mine.len);
		return;
	}
	if (plan->rank) {
		prefix = inclusive ? gpupipe_schedule_workspace(
					     schedule, output, mine.len)
				   : gpupipe_schedule_alloc(schedule, mine.len);
		before = extend(schedule, plan->rank - 1, mine, prefix);
	}
	if (!last)
		gpupipe_schedule_send(schedule, plan->rank + 1, 0, prefix,
				      mine.len);
	if (inclusive || plan->rank)
		gpupipe_schedule_copy(schedule, output,
				      inclusive ? prefix : before, mine.len);
}

/* The ranks that a prefix covers double in each round. An exscan shifts first.
 */
static void build_doubling(const struct gpupipe_plan *plan, size_t chunk,
			   struct gpupipe_schedule *schedule)
{
	struct gpupipe_part prefix = part_of(plan, GPUPIPE_INPUT, chunk);
	struct gpupipe_ref work = gpupipe_schedule_alloc(schedule, prefix.len);
	uint32_t ranks = plan->nodes->ranks, rank = plan->rank;
	uint32_t first = plan->kind == FI_GPUPIPE_EXSCAN;

	if (first && rank + 1 < ranks)
		gpupipe_schedule_send(schedule, rank + 1, 1, prefix.ref,
				      prefix.len);
	if (rank < first)
		return;
	if (first)
		gpupipe_schedule_receive(schedule, rank - 1, 1, work,
					 prefix.len);
	else
		gpupipe_schedule_copy(schedule, work, prefix.ref, prefix.len);
	gpupipe_schedule_end_round(schedule);
	prefix.ref = work;
	for (uint32_t distance = 1; distance < ranks; distance *= 2) {
		if (distance < ranks - rank)
			gpupipe_schedule_send(schedule, rank + distance, 0,
					      work, prefix.len);
		if (rank >= first + distance)
			extend(schedule, rank - distance, prefix, work);
	}
	gpupipe_schedule_copy(schedule,
			      part_of(plan, GPUPIPE_OUTPUT, chunk).ref, work,
			      prefix.len);
}

const struct gpupipe_algorithm gpupipe_scan_chain = {
	.name = "chain",
	.cut = cut,
	.build = build_chain,
};

const struct gpupipe_algorithm gpupipe_scan_doubling = {
	.name = "doubling",
	.cut = cut,
	.build = build_doubling,
};
