/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "coll/host_copy.h"
#include "coll/plan/choose.h"

/* Where ranks take turns, even the copy of a rank's own block would cost one.
 */
#define STAGED_IN_TURNS_MAX (2 * GPUPIPE_MIB)
/* An allreduce has no such copy, and gains by overlapping with the wire. */
#define REDUCED_IN_TURNS_MAX (512 * GPUPIPE_KIB)

static void pack(struct gpupipe_coll_side *side, char *base,
		 struct iovec *blocks)
{
	for (size_t i = 0; blocks && i < side->count; i++) {
		blocks[i] = (struct iovec){base,
					   gpupipe_side_block(side, i).iov_len};
		base += blocks[i].iov_len;
	}
	side->base = base;
	side->blocks = blocks;
}

int gpupipe_host_copy_repoint(struct gpupipe_coll_run *run, char *input,
			      char *output)
{
	struct gpupipe_coll_side *in = &run->plan.sides[GPUPIPE_INPUT];
	struct gpupipe_coll_side *out = &run->plan.sides[GPUPIPE_OUTPUT];
	struct iovec *blocks = NULL;

	if (in->blocks || out->blocks) {
		blocks = malloc((in->count + out->count + 1) * sizeof(*blocks));
		if (!blocks)
			return -FI_ENOMEM;
	}
	pack(in, input, blocks);
	pack(out, output, blocks ? blocks + in->count : NULL);
	run->packed_blocks = blocks;
	run->is_packed = true;
	run->places[GPUPIPE_INPUT] = run->places[GPUPIPE_OUTPUT] =
		gpupipe_place_of_scratch(&run->staging, NULL);
	gpupipe_plan_choose(&run->plan);
	return 0;
}

/* Copies between a side and its packed twin, adjacent blocks together. */
static void copy_side(struct gpupipe_coll_run *run, enum gpupipe_space space,
		      struct gpupipe_place place)
{
	const struct gpupipe_coll_side *side = &run->coll->plan.sides[space];
	const struct gpupipe_coll_side *twin = &run->plan.sides[space];

	for (size_t i = 0; i < side->count;) {
		char *user = gpupipe_side_block(side, i).iov_base;
		char *host = gpupipe_side_block(twin, i).iov_base;
		size_t len = 0;

		do
			len += gpupipe_side_block(twin, i++).iov_len;
		while (i < side->count && len &&
		       gpupipe_side_block(side, i).iov_base == user + len &&
		       gpupipe_side_block(twin, i).iov_base == host + len);
		if (len && space == GPUPIPE_INPUT)
			gpupipe_job_copy(&run->job, host, run->places[space],
					 user, place, len);
		else if (len)
			gpupipe_job_copy(&run->job, user, place, host,
					 run->places[space], len);
	}
}

/* On a node with kernels to spare, neighbours' blocks are best copied directly.
 */
static bool worth_staging(const struct gpupipe_coll_run *run)
{
	const struct gpupipe_plan *plan = &run->plan;
	size_t bytes = gpupipe_run_bytes(run);

	if (!run->device || run->err)
		return false;
	if (gpupipe_gpu_takes_turns(run->device->gpu))
		return bytes <=
		       (plan->nodes->count > 1 &&
					plan->kind == FI_GPUPIPE_ALLREDUCE
				? REDUCED_IN_TURNS_MAX
				: STAGED_IN_TURNS_MAX);
	return bytes <= GPUPIPE_STAGED_MAX &&
	       (plan->nodes->count > 1 ||
		(plan->nodes->ranks > 1 && gpupipe_kind_reduces(plan->kind)));
}

/* The block that a rank sends itself may be shorter than its place, too. */
static void shorten_own_blocks(struct gpupipe_coll_run *run)
{
	const struct gpupipe_plan *plan = &run->plan;
	size_t from, to;

	for (size_t i = 0; gpupipe_plan_own_blocks(plan, i, &from, &to); i++) {
		size_t *len = &plan->sides[GPUPIPE_OUTPUT].blocks[to].iov_len;

		*len = gpupipe_min(
			*len, plan->sides[GPUPIPE_INPUT].blocks[from].iov_len);
	}
}

void gpupipe_host_copy_load(struct gpupipe_coll_run *run)
{
	const struct gpupipe_coll_side *sides = run->plan.sides;
	struct gpupipe_place input = run->places[GPUPIPE_INPUT];
	size_t split, len;

	if (!worth_staging(run))
		return;
	split = gpupipe_operand_stride(
		gpupipe_side_total(&sides[GPUPIPE_INPUT]));
	len = split + gpupipe_side_total(&sides[GPUPIPE_OUTPUT]);
	run->staged_output = run->places[GPUPIPE_OUTPUT];
	if (!gpupipe_coll_scratch_on_host(&run->staging, len, run->device->gpu))
		return;
	if (gpupipe_host_copy_repoint(run, run->staging.base,
				      run->staging.base + split)) {
		gpupipe_coll_scratch_put(&run->staging);
		return;
	}
	if (gpupipe_plan_takes_less(&run->coll->plan))
		shorten_own_blocks(run);
	copy_side(run, GPUPIPE_INPUT, input);
}

void gpupipe_host_copy_store(struct gpupipe_coll_run *run)
{
	if (run->staging.base && !run->err)
		copy_side(run, GPUPIPE_OUTPUT, run->staged_output);
}

/* A stream writes back all of its host copy. */
bool gpupipe_host_copy_shorten(struct gpupipe_coll_run *run, const void *block,
			       size_t len)
{
	const struct gpupipe_coll_side *output =
		&run->plan.sides[GPUPIPE_OUTPUT];

	if (!run->staging.base)
		return !run->is_packed;
	for (size_t i = 0; i < output->count; i++) {
		if (output->blocks[i].iov_base == block &&
		    output->blocks[i].iov_len > len)
			output->blocks[i].iov_len = len;
	}
	return true;
}

void gpupipe_host_copy_cleanup(struct gpupipe_coll_run *run)
{
	gpupipe_coll_scratch_put(&run->staging);
	free(run->packed_blocks);
}
