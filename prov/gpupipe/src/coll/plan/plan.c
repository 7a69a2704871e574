/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "coll/plan/plan.h"

size_t gpupipe_side_total(const struct gpupipe_coll_side *side)
{
	size_t total = 0;

	if (!side->blocks)
		return side->count * side->len;
	for (size_t i = 0; i < side->count; i++)
		total += side->blocks[i].iov_len;
	return total;
}

size_t gpupipe_side_longest(const struct gpupipe_coll_side *side)
{
	size_t longest = 0;

	if (!side->blocks)
		return side->count ? side->len : 0;
	for (size_t i = 0; i < side->count; i++)
		longest = gpupipe_max(longest, side->blocks[i].iov_len);
	return longest;
}

/* A short last chunk may be cut into fewer slices, and so into longer ones. */
static size_t next_of_interest(const struct gpupipe_plan *plan, size_t chunk)
{
	size_t serial = plan->chunks - plan->serial_chunks;

	if (chunk >= serial)
		return plan->chunks;
	return chunk + 1 < plan->period ? chunk + 1
					: gpupipe_max(chunk + 1, serial - 1);
}

size_t gpupipe_plan_scratch(const struct gpupipe_plan *plan, bool reaches_input,
			    bool reaches_output)
{
	struct gpupipe_schedule schedule;
	size_t most = 0;

	for (size_t i = 0; i < plan->chunks; i = next_of_interest(plan, i)) {
		gpupipe_schedule_init(&schedule, reaches_input, reaches_output);
		plan->algorithm->build(plan, i, &schedule);
		most = gpupipe_max(most, schedule.scratch);
		gpupipe_schedule_cleanup(&schedule);
	}
	return most;
}

static bool find_own(const struct gpupipe_plan *plan, enum gpupipe_space space,
		     size_t nth, size_t *index)
{
	const struct gpupipe_coll_side *side = &plan->sides[space];

	for (*index = 0; *index < side->count; ++*index) {
		if (side->ranks[*index] == plan->rank && !nth--)
			return true;
	}
	return false;
}

bool gpupipe_plan_own_blocks(const struct gpupipe_plan *plan, size_t nth,
			     size_t *from, size_t *to)
{
	struct gpupipe_edge edge =
		gpupipe_plan_edge(plan, plan->rank, plan->rank);

	if (plan->kind == FI_GPUPIPE_NEIGHBORS)
		return find_own(plan, GPUPIPE_INPUT, nth, from) &&
		       find_own(plan, GPUPIPE_OUTPUT, nth, to);
	*from = edge.from_block;
	*to = edge.to_block;
	return !nth && edge.exists && !gpupipe_kind_reduces(plan->kind);
}
