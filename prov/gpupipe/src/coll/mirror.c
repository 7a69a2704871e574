/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "coll/mirror.h"

/* The copies of a longer result overlap with sending it. */
#define MIRRORED_MAX (512 * GPUPIPE_KIB)

static bool sends_result(const struct gpupipe_coll_run *run,
			 const struct gpupipe_step *step,
			 const struct gpupipe_step *reduction)
{
	return step->kind == GPUPIPE_STEP_SEND &&
	       step->from.space == reduction->to.space &&
	       step->from.at == reduction->to.at &&
	       step->len == reduction->len &&
	       !gpupipe_nodes_together(run->plan.nodes, run->plan.rank,
				       step->peer);
}

static size_t readers(const struct gpupipe_mirror *mirror,
		      const struct gpupipe_coll_run *run)
{
	size_t count = 0;

	for (const struct gpupipe_step *step = mirror->reduction + 1;
	     step < mirror->end; step++)
		count += sends_result(run, step, mirror->reduction);
	return count;
}

/* Gives the reduction whose result is sent most often, if any is. */
static struct gpupipe_mirror find(const struct gpupipe_coll_run *run,
				  const struct gpupipe_schedule *schedule)
{
	const struct gpupipe_step *steps = schedule->steps;
	struct gpupipe_mirror best = {0}, next = {0};
	size_t most = 0, count;

	for (size_t i = 0; i < schedule->count; i++) {
		if (steps[i].kind != GPUPIPE_STEP_REDUCE ||
		    steps[i].len > MIRRORED_MAX)
			continue;
		next.reduction = &steps[i];
		next.end = steps + gpupipe_schedule_round_end(schedule, i + 1);
		count = readers(&next, run);
		if (count > most) {
			most = count;
			best = next;
		}
	}
	return best;
}

void gpupipe_mirror_open(struct gpupipe_mirror *mirror,
			 const struct gpupipe_coll_run *run,
			 const struct gpupipe_schedule *schedule)
{
	const struct gpupipe_gpu *gpu = run->device->gpu;
	struct gpupipe_mirror found;

	if (!run->colls->endpoint->domain->core->attr.sockets)
		return;
	found = find(run, schedule);
	if (!found.reduction ||
	    !gpupipe_coll_scratch_on_host(&found.scratch, found.reduction->len,
					  gpu))
		return;
	if (gpupipe_gpu_reaches_host(gpu, found.scratch.context))
		*mirror = found;
	else
		gpupipe_coll_scratch_put(&found.scratch);
}

char *gpupipe_mirror_of(const struct gpupipe_mirror *mirror,
			const struct gpupipe_coll_run *run,
			const struct gpupipe_step *step)
{
	if (!mirror->reduction || step < mirror->reduction ||
	    step >= mirror->end)
		return NULL;
	return step == mirror->reduction ||
			       sends_result(run, step, mirror->reduction)
		       ? mirror->scratch.base
		       : NULL;
}
