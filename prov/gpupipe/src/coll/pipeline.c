/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "gpu/reduce/reduction.h"
#include "coll/pipeline.h"
#include "coll/round.h"

#define CHUNKS_IN_FLIGHT 8
/* More of these would hold up the first ones' later rounds, and leave the
 * cache. */
#define LONG_CHUNKS_IN_FLIGHT 4
#define LONG_CHUNK (4 * GPUPIPE_MIB)

void gpupipe_pipeline_init_pool(struct gpupipe_pool *pool)
{
	gpupipe_pool_init(pool, sizeof(struct gpupipe_coll_chunk));
}

static void free_chunk(struct gpupipe_coll_chunk *chunk)
{
	gpupipe_list_remove(&chunk->link);
	if (chunk->scratch.base == chunk->run->held.base)
		chunk->run->held_is_lent = false;
	else
		gpupipe_coll_scratch_put(&chunk->scratch);
	gpupipe_schedule_cleanup(&chunk->schedule);
	gpupipe_rounds_cleanup(chunk);
	gpupipe_pool_put(&chunk->run->colls->chunk_pool, chunk);
}

void gpupipe_pipeline_abandon(struct gpupipe_coll_run *run)
{
	struct gpupipe_coll_chunk *chunk;

	gpupipe_list_foreach_safe(&run->chunks, chunk, link)
		free_chunk(chunk);
	gpupipe_coll_scratch_put(&run->held);
}

bool gpupipe_pipeline_in_last_rounds(const struct gpupipe_coll_run *run)
{
	const struct gpupipe_coll_chunk *chunk;

	gpupipe_list_foreach(&run->chunks, chunk, link) {
		if (chunk->end < chunk->schedule.count)
			return false;
	}
	return run->in_flight && run->next_chunk == run->plan.chunks;
}

static void fill(struct gpupipe_coll_run *run);

static void next_round(struct gpupipe_job *job)
{
	struct gpupipe_coll_chunk *chunk =
		gpupipe_container(job, struct gpupipe_coll_chunk, job);
	struct gpupipe_coll_run *run = chunk->run;

	if (gpupipe_round_next(chunk)) {
		gpupipe_job_wait(job, next_round);
		return;
	}
	free_chunk(chunk);
	run->in_flight--;
	fill(run);
}

static bool reaches(const struct gpupipe_coll_run *run,
		    enum gpupipe_space space, bool on_device)
{
	const struct gpupipe_place *place = &run->places[space];

	return on_device ? place->mapped_in == &run->device->gpu->context
			 : gpupipe_place_on_host(place);
}

/*
 * Where ranks take turns on the GPU, each kernel would cost a turn. A copy that
 * only the network reads may as well be on the host, unless the NIC reads the
 * GPU's memory.
 */
static bool works_on_device(const struct gpupipe_coll_run *run)
{
	const struct gpupipe_plan *plan = &run->plan;

	if (run->err || plan->algorithm->for_host || !run->device ||
	    gpupipe_gpu_takes_turns(run->device->gpu))
		return false;
	for (int space = GPUPIPE_INPUT; space <= GPUPIPE_OUTPUT; space++) {
		if (plan->sides[space].count && !run->places[space].gpu)
			return false;
	}
	if (!gpupipe_kind_reduces(plan->kind))
		return plan->nodes->most > 1 ||
		       run->colls->endpoint->conns.rails.gpu_direct;
	return gpupipe_kernel_does(run->coll->reduction) &&
	       gpupipe_coll_gpu_kernel(run->device);
}

static size_t most_scratch(const struct gpupipe_coll_run *run, bool on_device)
{
	if (run->err)
		return 0;
	return gpupipe_plan_scratch(&run->plan,
				    reaches(run, GPUPIPE_INPUT, on_device),
				    reaches(run, GPUPIPE_OUTPUT, on_device));
}

static bool take_from_pool(const struct gpupipe_coll_run *run,
			   struct gpupipe_coll_scratch *scratch, size_t len,
			   bool on_device)
{
	const struct gpupipe_gpu *gpu = run->device ? run->device->gpu : NULL;

	if (!len)
		return true;
	return on_device ? gpupipe_coll_scratch_on_device(scratch, len, gpu)
			 : gpupipe_coll_scratch_on_host(scratch, len, gpu);
}

static int take_from_heap(const struct gpupipe_coll_run *run,
			  struct gpupipe_coll_scratch *scratch, size_t len)
{
	gpupipe_run_stats(run)->collective_overflows++;
	return gpupipe_coll_scratch_on_heap(scratch, len) ? 0 : -FI_ENOMEM;
}

bool gpupipe_pipeline_hold_from_pool(struct gpupipe_coll_run *run)
{
	run->held_on_device =
		works_on_device(run) &&
		take_from_pool(run, &run->held, most_scratch(run, true), true);
	return run->held_on_device ||
	       take_from_pool(run, &run->held, most_scratch(run, false), false);
}

int gpupipe_pipeline_hold_from_heap(struct gpupipe_coll_run *run)
{
	return take_from_heap(run, &run->held, most_scratch(run, false));
}

/* Builds the next chunk's schedule. False if there is no scratch for it. */
static bool build_chunk(struct gpupipe_coll_chunk *chunk, bool on_device)
{
	struct gpupipe_coll_run *run = chunk->run;

	gpupipe_schedule_cleanup(&chunk->schedule);
	gpupipe_schedule_init(&chunk->schedule,
			      reaches(run, GPUPIPE_INPUT, on_device),
			      reaches(run, GPUPIPE_OUTPUT, on_device));
	run->plan.algorithm->build(&run->plan, run->next_chunk,
				   &chunk->schedule);
	if (run->err || !chunk->schedule.scratch)
		return true;
	if (!run->held.base || run->held_is_lent ||
	    run->held_on_device != on_device)
		return take_from_pool(run, &chunk->scratch,
				      chunk->schedule.scratch, on_device);
	chunk->scratch = run->held;
	run->held_is_lent = true;
	return true;
}

/* Returns false if it should wait for the scratch of an earlier chunk. */
static bool build_on_host(struct gpupipe_coll_chunk *chunk)
{
	struct gpupipe_coll_run *run = chunk->run;
	struct gpupipe_coll_scratch *scratch = &chunk->scratch;

	if (!build_chunk(chunk, false)) {
		if (run->in_flight)
			return false;
		run->err =
			take_from_heap(run, scratch, chunk->schedule.scratch);
	}
	chunk->places[GPUPIPE_SCRATCH] =
		gpupipe_place_of_scratch(scratch, NULL);
	return true;
}

/* Whether another chunk will give back scratch on the device. */
static bool holds_device_scratch(const struct gpupipe_coll_run *run)
{
	const struct gpupipe_coll_chunk *chunk;

	gpupipe_list_foreach(&run->chunks, chunk, link) {
		if (chunk->scratch.base && chunk->places[GPUPIPE_SCRATCH].gpu)
			return true;
	}
	return false;
}

static bool build_with_scratch(struct gpupipe_coll_chunk *chunk)
{
	const struct gpupipe_coll_run *run = chunk->run;
	struct gpupipe_gpu *gpu;

	if (!works_on_device(run))
		return build_on_host(chunk);
	if (!build_chunk(chunk, true))
		return !holds_device_scratch(run) && build_on_host(chunk);
	gpu = run->device->gpu;
	chunk->kernel = run->device->kernel;
	chunk->places[GPUPIPE_SCRATCH] =
		(struct gpupipe_place){.gpu = gpu, .mapped_in = &gpu->context};
	return true;
}

static bool start_chunk(struct gpupipe_coll_run *run)
{
	struct gpupipe_coll_chunk *chunk =
		gpupipe_pool_get(&run->colls->chunk_pool);

	if (!chunk)
		return false;
	chunk->run = run;
	chunk->scratch = (struct gpupipe_coll_scratch){0};
	chunk->places[GPUPIPE_INPUT] = run->places[GPUPIPE_INPUT];
	chunk->places[GPUPIPE_OUTPUT] = run->places[GPUPIPE_OUTPUT];
	chunk->kernel = NULL;
	chunk->mirror = (struct gpupipe_mirror){0};
	chunk->is_ahead = false;
	chunk->first = chunk->end = 0;
	chunk->messages = chunk->inline_messages;
	gpupipe_schedule_init(&chunk->schedule, false, false);
	gpupipe_list_append(&run->chunks, &chunk->link);
	if (!build_with_scratch(chunk) || !gpupipe_rounds_prepare(chunk)) {
		free_chunk(chunk);
		return false;
	}
	gpupipe_run_init_job(run, &chunk->job, run->next_chunk++);
	run->in_flight++;
	gpupipe_job_wait(&chunk->job, next_round);
	return true;
}

static unsigned int most_in_flight(const struct gpupipe_plan *plan, size_t next)
{
	if (next >= plan->chunks - plan->serial_chunks)
		return 1;
	return plan->chunk_len >= LONG_CHUNK ? LONG_CHUNKS_IN_FLIGHT
					     : CHUNKS_IN_FLIGHT;
}

static void fill_again(struct gpupipe_job *job)
{
	fill(gpupipe_container(job, struct gpupipe_coll_run, job));
}

/* Without memory for a schedule we cannot even fail, so we try again. */
static void fill(struct gpupipe_coll_run *run)
{
	const struct gpupipe_plan *plan = &run->plan;

	if (run->err && run->terms.signature == GPUPIPE_DISPUTED)
		run->next_chunk = plan->chunks;
	while (run->next_chunk < plan->chunks) {
		if (run->in_flight >= most_in_flight(plan, run->next_chunk) ||
		    !start_chunk(run))
			break;
	}
	if (run->in_flight)
		return;
	if (run->next_chunk < plan->chunks) {
		gpupipe_job_defer(&run->job, fill_again);
		return;
	}
	gpupipe_coll_scratch_put(&run->held);
	run->piped(run);
}

void gpupipe_pipeline_start(struct gpupipe_coll_run *run,
			    void (*ended)(struct gpupipe_coll_run *run))
{
	run->piped = ended;
	fill(run);
}
