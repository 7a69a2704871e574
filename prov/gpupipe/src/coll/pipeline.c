/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "gpu/reduction.h"
#include "coll/pipeline.h"
#include "coll/host_copy.h"

#define CHUNKS_IN_FLIGHT 8

struct chunk {
	struct gpupipe_job job;
	struct gpupipe_list link;
	struct gpupipe_coll_run *run;
	struct gpupipe_coll_scratch scratch;
	struct gpupipe_place places[GPUPIPE_SPACES];
	/* NULL if the CPU does the arithmetic. */
	struct gpupipe_reduce_queue *kernel;
	/* The steps of the round that is under way, and a message for each. */
	size_t first, end;
	struct gpupipe_coll_message *messages;
	struct gpupipe_schedule schedule;
	struct gpupipe_coll_message
		inline_messages[GPUPIPE_SCHEDULE_INLINE_STEPS];
};

void gpupipe_pipeline_init_pool(struct gpupipe_pool *pool)
{
	gpupipe_pool_init(pool, sizeof(struct chunk));
}

static void free_chunk(struct chunk *chunk)
{
	gpupipe_list_remove(&chunk->link);
	if (chunk->scratch.base == chunk->run->held.base)
		chunk->run->held_is_lent = false;
	else
		gpupipe_coll_scratch_put(&chunk->scratch);
	gpupipe_schedule_cleanup(&chunk->schedule);
	if (chunk->messages != chunk->inline_messages)
		free(chunk->messages);
	gpupipe_pool_put(&chunk->run->colls->chunk_pool, chunk);
}

void gpupipe_pipeline_abandon(struct gpupipe_coll_run *run)
{
	struct chunk *chunk;

	gpupipe_list_foreach_safe(&run->chunks, chunk, link)
		free_chunk(chunk);
	gpupipe_coll_scratch_put(&run->held);
}

bool gpupipe_pipeline_in_last_rounds(const struct gpupipe_coll_run *run)
{
	const struct chunk *chunk;

	gpupipe_list_foreach(&run->chunks, chunk, link) {
		if (chunk->end < chunk->schedule.count)
			return false;
	}
	return run->in_flight && run->next_chunk == run->plan.chunks;
}

static char *address_of(const struct chunk *chunk, struct gpupipe_ref ref)
{
	return (char *) (ref.at + (ref.space == GPUPIPE_SCRATCH
					   ? (uintptr_t) chunk->scratch.base
					   : 0));
}

static void post(struct chunk *chunk, const struct gpupipe_step *step,
		 struct gpupipe_coll_message *message)
{
	bool receives = step->kind == GPUPIPE_STEP_RECEIVE;
	struct gpupipe_ref ref = receives ? step->to : step->from;

	*message = (struct gpupipe_coll_message){
		.buf = address_of(chunk, ref),
		.len = step->len,
		.rank = step->peer,
		.label = step->label,
		.receives = receives,
		.on_host = gpupipe_place_on_host(&chunk->places[ref.space]),
		.failure = chunk->run->err,
	};
	gpupipe_job_post(&chunk->job, message);
}

static void reduce(struct chunk *chunk, const struct gpupipe_step *step)
{
	enum gpupipe_reduction reduction = chunk->run->coll->reduction;
	struct gpupipe_operands operands;

	operands.len = step->len;
	operands.sources = step->operands;
	operands.destinations = 1;
	operands.prefixes = false;
	operands.to[0] = address_of(chunk, step->to);
	for (unsigned int i = 0; i < step->operands; i++)
		operands.from[i] =
			address_of(chunk, gpupipe_step_operand(step, i));
	if (!chunk->kernel) {
		gpupipe_reduce_on_host(reduction, &operands);
		return;
	}
	gpupipe_reduce_begin(chunk->kernel, reduction, false);
	gpupipe_reduce_add(chunk->kernel, &operands);
	gpupipe_job_launch(&chunk->job, chunk->kernel);
}

static void start_step(struct chunk *chunk, size_t index)
{
	const struct gpupipe_step *step = &chunk->schedule.steps[index];

	if (step->kind <= GPUPIPE_STEP_RECEIVE)
		post(chunk, step, &chunk->messages[index - chunk->first]);
	else if (chunk->run->err)
		return;
	else if (step->kind == GPUPIPE_STEP_REDUCE)
		reduce(chunk, step);
	else
		gpupipe_job_copy(&chunk->job, address_of(chunk, step->to),
				 chunk->places[step->to.space],
				 address_of(chunk, step->from),
				 chunk->places[step->from.space], step->len);
}

static void check_lengths(struct chunk *chunk)
{
	struct gpupipe_coll_run *run = chunk->run;

	for (size_t i = chunk->first; i < chunk->end && !run->err; i++) {
		const struct gpupipe_step *step = &chunk->schedule.steps[i];
		const struct gpupipe_coll_message *message =
			&chunk->messages[i - chunk->first];

		if (step->kind == GPUPIPE_STEP_RECEIVE &&
		    message->len < step->len &&
		    !(gpupipe_plan_takes_less(&run->coll->plan) &&
		      gpupipe_host_copy_shorten(run, message->buf,
						message->len)))
			run->err = -FI_EMSGSIZE;
	}
}

static size_t round_end(const struct gpupipe_schedule *schedule, size_t first)
{
	while (first < schedule->count && !schedule->steps[first++].ends_round)
		;
	return first;
}

static void fill(struct gpupipe_coll_run *run);

static void next_round(struct gpupipe_job *job)
{
	struct chunk *chunk = gpupipe_container(job, struct chunk, job);
	struct gpupipe_coll_run *run = chunk->run;

	gpupipe_run_absorb(run, job);
	check_lengths(chunk);
	chunk->first = chunk->end;
	if (chunk->first == chunk->schedule.count) {
		free_chunk(chunk);
		run->in_flight--;
		fill(run);
		return;
	}
	chunk->end = round_end(&chunk->schedule, chunk->first);
	for (size_t i = chunk->first; i < chunk->end; i++)
		start_step(chunk, i);
	gpupipe_job_wait(job, next_round);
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
static bool build_chunk(struct chunk *chunk, bool on_device)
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
static bool build_on_host(struct chunk *chunk)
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
	const struct chunk *chunk;

	gpupipe_list_foreach(&run->chunks, chunk, link) {
		if (chunk->scratch.base && chunk->places[GPUPIPE_SCRATCH].gpu)
			return true;
	}
	return false;
}

static bool build_with_scratch(struct chunk *chunk)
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

static bool get_messages(struct chunk *chunk)
{
	const struct gpupipe_schedule *schedule = &chunk->schedule;
	size_t longest = 0;

	for (size_t first = 0, end; first < schedule->count; first = end) {
		end = round_end(schedule, first);
		longest = gpupipe_max(longest, end - first);
	}
	if (longest > GPUPIPE_SCHEDULE_INLINE_STEPS)
		chunk->messages = malloc(longest * sizeof(*chunk->messages));
	return chunk->messages && !schedule->incomplete;
}

static bool start_chunk(struct gpupipe_coll_run *run)
{
	struct chunk *chunk = gpupipe_pool_get(&run->colls->chunk_pool);

	if (!chunk)
		return false;
	chunk->run = run;
	chunk->scratch = (struct gpupipe_coll_scratch){0};
	chunk->places[GPUPIPE_INPUT] = run->places[GPUPIPE_INPUT];
	chunk->places[GPUPIPE_OUTPUT] = run->places[GPUPIPE_OUTPUT];
	chunk->kernel = NULL;
	chunk->first = chunk->end = 0;
	chunk->messages = chunk->inline_messages;
	gpupipe_schedule_init(&chunk->schedule, false, false);
	gpupipe_list_append(&run->chunks, &chunk->link);
	if (!build_with_scratch(chunk) || !get_messages(chunk)) {
		free_chunk(chunk);
		return false;
	}
	gpupipe_run_init_job(run, &chunk->job, run->next_chunk++);
	run->in_flight++;
	gpupipe_job_wait(&chunk->job, next_round);
	return true;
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
		bool alone =
			run->next_chunk >= plan->chunks - plan->serial_chunks;

		if (run->in_flight >= (alone ? 1 : CHUNKS_IN_FLIGHT) ||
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
