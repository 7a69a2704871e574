/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <limits.h>
#include <string.h>
#include <rdma/fi_errno.h>

#include "coll/plan/choose.h"
#include "coll/plan/describe.h"

#define NEIGHBORS_MAX INT32_MAX

/* How many blocks a side has. */
enum shape {
	NONE,
	ONE,
	EACH,
	LISTED,
};

static const struct {
	/* By GPUPIPE_INPUT and GPUPIPE_OUTPUT. The root of an exscan is rank 0.
	 */
	uint8_t at_root[2];
	uint8_t elsewhere[2];
	bool rooted;
} shapes[] = {
	[FI_GPUPIPE_BROADCAST] = {{ONE, NONE}, {NONE, ONE}, true},
	[FI_GPUPIPE_GATHER] = {{ONE, EACH}, {ONE, NONE}, true},
	[FI_GPUPIPE_SCATTER] = {{EACH, ONE}, {NONE, ONE}, true},
	[FI_GPUPIPE_ALLGATHER] = {{ONE, EACH}, {ONE, EACH}, false},
	[FI_GPUPIPE_ALLTOALL] = {{EACH, EACH}, {EACH, EACH}, false},
	[FI_GPUPIPE_NEIGHBORS] = {{LISTED, LISTED}, {LISTED, LISTED}, false},
	[FI_GPUPIPE_REDUCE] = {{ONE, ONE}, {ONE, NONE}, true},
	[FI_GPUPIPE_ALLREDUCE] = {{ONE, ONE}, {ONE, ONE}, false},
	[FI_GPUPIPE_REDUCE_SCATTER] = {{EACH, ONE}, {EACH, ONE}, false},
	[FI_GPUPIPE_SCAN] = {{ONE, ONE}, {ONE, ONE}, false},
	[FI_GPUPIPE_EXSCAN] = {{ONE, NONE}, {ONE, ONE}, false},
};

size_t gpupipe_plan_lists_size(const struct fi_gpupipe_coll_args *args,
			       uint32_t ranks)
{
	size_t entry = sizeof(struct iovec);

	if (args->kind != FI_GPUPIPE_NEIGHBORS)
		return (!!args->send.blocks + !!args->recv.blocks) * entry *
		       ranks;
	if (args->send.count > NEIGHBORS_MAX ||
	    args->recv.count > NEIGHBORS_MAX)
		return SIZE_MAX;
	/* One more keeps the second list of blocks aligned. */
	return (args->send.count + args->recv.count + 1) *
	       (entry + sizeof(uint32_t));
}

static void *keep(char **lists, const void *list, size_t size)
{
	void *copy = *lists;

	if (size)
		memcpy(copy, list, size);
	*lists += gpupipe_round_up(size, sizeof(void *));
	return copy;
}

static const char *check_blocks(const struct gpupipe_coll_side *side,
				size_t unit)
{
	size_t total = 0;

	if (!side->blocks && side->count && side->len > SSIZE_MAX / side->count)
		return "a buffer is too long";
	for (size_t i = 0; i < (side->blocks ? side->count : !!side->count);
	     i++) {
		struct iovec block = gpupipe_side_block(side, i);

		if (block.iov_len > SSIZE_MAX - total)
			return "a buffer is too long";
		if (block.iov_len && !block.iov_base)
			return "a buffer is NULL";
		if (block.iov_len % unit)
			return "a length is not a whole number of elements";
		total += block.iov_len;
	}
	return NULL;
}

static const char *describe_side(struct gpupipe_coll_side *side,
				 enum shape shape,
				 const struct fi_gpupipe_coll_buffer *buffer,
				 uint32_t ranks, char **lists)
{
	size_t counts[] = {[ONE] = 1, [EACH] = ranks, [LISTED] = buffer->count};

	*side = (struct gpupipe_coll_side){.count = counts[shape]};
	if (!side->count)
		return NULL;
	side->base = buffer->buf;
	side->len = buffer->len;
	if (buffer->blocks)
		side->blocks = keep(lists, buffer->blocks,
				    side->count * sizeof(*side->blocks));
	if (shape != LISTED)
		return NULL;
	if (!buffer->ranks)
		return "the neighbors' ranks are missing";
	side->ranks =
		keep(lists, buffer->ranks, side->count * sizeof(*side->ranks));
	for (size_t i = 0; i < side->count; i++) {
		if (side->ranks[i] >= ranks)
			return "a neighbor is not a member";
	}
	return NULL;
}

static bool is_contiguous(const struct gpupipe_coll_side *side)
{
	for (size_t i = 1; side->blocks && i < side->count; i++) {
		if ((uintptr_t) side->blocks[i].iov_base !=
		    (uintptr_t) side->blocks[i - 1].iov_base +
			    side->blocks[i - 1].iov_len)
			return false;
	}
	return true;
}

static const char *check_reduction(const struct gpupipe_plan *plan)
{
	const struct gpupipe_coll_side *input = &plan->sides[GPUPIPE_INPUT];
	const struct gpupipe_coll_side *output = &plan->sides[GPUPIPE_OUTPUT];
	size_t own = plan->rank - (plan->parts ? plan->parts->own_first : 0);

	if (input->count && output->count &&
	    gpupipe_side_total(output) !=
		    gpupipe_side_block(input, input->count > 1 ? own : 0)
			    .iov_len)
		return "the result is not as long as its operands";
	return is_contiguous(input)
		       ? NULL
		       : "the blocks to reduce do not lie end to end";
}

static const char *check_parts(const struct gpupipe_plan *plan)
{
	const struct gpupipe_parts *parts = plan->parts;
	bool is_alone = plan->root == plan->rank
				? parts->own.ranks == 1
				: plan->root == parts->other_first &&
					  parts->other_ranks == 1;
	struct iovec input = gpupipe_side_block(&plan->sides[GPUPIPE_INPUT], 0);
	struct iovec output =
		gpupipe_side_block(&plan->sides[GPUPIPE_OUTPUT], 0);

	if (plan->kind >= FI_GPUPIPE_SCAN)
		return "a group of two parts has no scans";
	if (plan->kind == FI_GPUPIPE_REDUCE && !is_alone)
		return "the root is not alone in its part";
	if (plan->kind == FI_GPUPIPE_REDUCE_SCATTER && output.iov_len &&
	    output.iov_base == input.iov_base)
		return "a reduce-scatter between two parts is never in place";
	return NULL;
}

/* Whether a block for another rank is where that rank's answer goes. */
static bool swaps_blocks(const struct gpupipe_plan *plan)
{
	for (uint32_t i = 0; i < plan->nodes->ranks; i++) {
		struct iovec in =
			gpupipe_side_block(&plan->sides[GPUPIPE_INPUT], i);
		struct iovec out =
			gpupipe_side_block(&plan->sides[GPUPIPE_OUTPUT], i);

		if (in.iov_base != out.iov_base || in.iov_len != out.iov_len)
			return false;
	}
	return true;
}

static void measure(struct gpupipe_plan *plan)
{
	size_t input = gpupipe_side_total(&plan->sides[GPUPIPE_INPUT]);
	size_t output = gpupipe_side_total(&plan->sides[GPUPIPE_OUTPUT]);

	plan->regular = !plan->sides[GPUPIPE_OUTPUT].blocks &&
			(plan->kind == FI_GPUPIPE_ALLGATHER ||
			 !plan->sides[GPUPIPE_INPUT].blocks);
	plan->in_place =
		plan->kind == FI_GPUPIPE_ALLTOALL && swaps_blocks(plan);
	plan->len = 0;
	if (gpupipe_kind_reduces(plan->kind))
		plan->len = gpupipe_max(input, output);
	else if (plan->kind == FI_GPUPIPE_BROADCAST)
		plan->len = input + output;
	else if (plan->kind == FI_GPUPIPE_ALLGATHER ||
		 (plan->kind == FI_GPUPIPE_ALLTOALL && plan->regular))
		plan->len = output;
}

const char *gpupipe_plan_describe(struct gpupipe_plan *plan,
				  const struct fi_gpupipe_coll_args *args,
				  size_t unit, void *lists)
{
	const struct fi_gpupipe_coll_buffer *buffers[] = {&args->send,
							  &args->recv};
	uint32_t ranks = plan->nodes->ranks;
	const char *why = NULL;
	uint8_t shape[2];
	char *next = lists;

	if (args->kind <= FI_GPUPIPE_BARRIER || args->kind > FI_GPUPIPE_EXSCAN)
		return "there is no such kind";
	if (shapes[args->kind].rooted && args->root >= ranks)
		return "the root is not a member";
	plan->kind = args->kind;
	plan->root = shapes[args->kind].rooted ? (uint32_t) args->root : 0;
	memcpy(shape,
	       plan->rank == plan->root ? shapes[args->kind].at_root
					: shapes[args->kind].elsewhere,
	       sizeof(shape));
	if (plan->parts) {
		ranks = plan->parts->own.ranks;
		if (plan->kind == FI_GPUPIPE_REDUCE && plan->rank == plan->root)
			shape[GPUPIPE_INPUT] = NONE;
	}
	for (int i = GPUPIPE_INPUT; !why && i <= GPUPIPE_OUTPUT; i++) {
		why = describe_side(&plan->sides[i], shape[i], buffers[i],
				    ranks, &next);
		why = why ? why : check_blocks(&plan->sides[i], unit);
	}
	if (!why && gpupipe_kind_reduces(plan->kind))
		why = check_reduction(plan);
	if (!why && plan->parts)
		why = check_parts(plan);
	if (why)
		return why;
	measure(plan);
	gpupipe_plan_choose(plan);
	return NULL;
}

int gpupipe_plan_flaw(const struct gpupipe_plan *plan)
{
	size_t from, to;

	for (size_t i = 0; gpupipe_plan_own_blocks(plan, i, &from, &to); i++) {
		size_t sent =
			gpupipe_side_block(&plan->sides[GPUPIPE_INPUT], from)
				.iov_len;
		size_t room =
			gpupipe_side_block(&plan->sides[GPUPIPE_OUTPUT], to)
				.iov_len;

		if (sent > room)
			return -FI_ETRUNC;
		if (sent < room && !gpupipe_plan_takes_less(plan))
			return -FI_EMSGSIZE;
	}
	return 0;
}
