/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "gpu/reduce/reduction.h"
#include "coll/round.h"
#include "coll/host_copy.h"
#include "send/announce.h"

bool gpupipe_rounds_prepare(struct gpupipe_coll_chunk *chunk)
{
	const struct gpupipe_schedule *schedule = &chunk->schedule;
	size_t longest = schedule->ahead.first ? schedule->count : 0;

	for (size_t first = 0, end; first < schedule->count; first = end) {
		end = gpupipe_schedule_round_end(schedule, first);
		longest = gpupipe_max(longest, end - first);
	}
	if (longest > GPUPIPE_SCHEDULE_INLINE_STEPS)
		chunk->messages = malloc(longest * sizeof(*chunk->messages));
	if (chunk->kernel)
		gpupipe_mirror_open(&chunk->mirror, chunk->run, schedule);
	return chunk->messages && !schedule->incomplete;
}

void gpupipe_rounds_cleanup(struct gpupipe_coll_chunk *chunk)
{
	if (chunk->is_ahead)
		chunk->run->colls->is_ahead = false;
	gpupipe_coll_scratch_put(&chunk->mirror.scratch);
	if (chunk->messages != chunk->inline_messages)
		free(chunk->messages);
}

static char *address_of(const struct gpupipe_coll_chunk *chunk,
			struct gpupipe_ref ref)
{
	return (char *) (ref.at + (ref.space == GPUPIPE_SCRATCH
					   ? (uintptr_t) chunk->scratch.base
					   : 0));
}

/* Each round reuses the messages of the last, unless one may go ahead. */
static struct gpupipe_coll_message *
message_of(const struct gpupipe_coll_chunk *chunk, size_t index)
{
	return chunk->messages + index -
	       (chunk->schedule.ahead.first ? 0 : chunk->first);
}

/*
 * A round's messages are numbered by their distance, so the two ends of each
 * agree, and no rank has two in one lane.
 */
static struct gpupipe_lane lane_of(const struct gpupipe_coll_chunk *chunk,
				   size_t index, size_t first, size_t end)
{
	const struct gpupipe_step *steps = chunk->schedule.steps;
	const struct gpupipe_plan *plan = &chunk->run->plan;
	uint32_t ranks = plan->nodes->ranks, before = plan->rank + ranks - 1;
	uint32_t distance = (before - steps[index].peer) % ranks;
	size_t nearer = 0, count = 0;

	if (steps[index].len <= GPUPIPE_WIRE_PAYLOAD_MAX)
		return (struct gpupipe_lane){0};
	for (size_t i = first; i < end; i++) {
		if (steps[i].kind != steps[index].kind ||
		    steps[i].len < steps[index].len / 2)
			continue;
		nearer += (before - steps[i].peer) % ranks < distance;
		count++;
	}
	return (struct gpupipe_lane){(uint8_t) (count > 1 ? nearer : distance),
				     (uint8_t) gpupipe_min(count, UINT8_MAX)};
}

/* The message of a step, in the round from first to end. */
static struct gpupipe_coll_message
describe(const struct gpupipe_coll_chunk *chunk, size_t index, size_t first,
	 size_t end)
{
	const struct gpupipe_step *step = &chunk->schedule.steps[index];
	bool receives = step->kind == GPUPIPE_STEP_RECEIVE;
	struct gpupipe_ref ref = receives ? step->to : step->from;
	char *mirror = gpupipe_mirror_of(&chunk->mirror, chunk->run, step);

	return (struct gpupipe_coll_message){
		.buf = mirror ?: address_of(chunk, ref),
		.len = step->len,
		.rank = step->peer,
		.label = step->label,
		.receives = receives,
		.on_host = mirror ||
			   gpupipe_place_on_host(&chunk->places[ref.space]),
		.failure = chunk->run->err,
		.lane = lane_of(chunk, index, first, end),
	};
}

static void post(struct gpupipe_coll_chunk *chunk, size_t index)
{
	struct gpupipe_coll_message *message = message_of(chunk, index);

	*message = describe(chunk, index, chunk->first, chunk->end);
	gpupipe_job_post(&chunk->job, message);
}

static void reduce(struct gpupipe_coll_chunk *chunk,
		   const struct gpupipe_step *step)
{
	enum gpupipe_reduction reduction = chunk->run->coll->reduction;
	struct gpupipe_operands operands;

	operands.len = step->len;
	operands.sources = step->operands;
	operands.prefixes = false;
	operands.to[0] = address_of(chunk, step->to);
	operands.to[1] = gpupipe_mirror_of(&chunk->mirror, chunk->run, step);
	operands.destinations = operands.to[1] ? 2 : 1;
	for (unsigned int i = 0; i < step->operands; i++)
		operands.from[i] =
			address_of(chunk, gpupipe_step_operand(step, i));
	gpupipe_run_stats(chunk->run)->mirrored_results += !!operands.to[1];
	if (!chunk->kernel) {
		gpupipe_reduce_on_host(reduction, &operands);
		return;
	}
	gpupipe_reduce_begin(chunk->kernel, reduction, false);
	gpupipe_reduce_add(chunk->kernel, &operands);
	gpupipe_job_launch(&chunk->job, chunk->kernel);
}

static void work(struct gpupipe_coll_chunk *chunk,
		 const struct gpupipe_step *step)
{
	if (chunk->run->err)
		return;
	if (step->kind == GPUPIPE_STEP_REDUCE)
		reduce(chunk, step);
	else
		gpupipe_job_copy(&chunk->job, address_of(chunk, step->to),
				 chunk->places[step->to.space],
				 address_of(chunk, step->from),
				 chunk->places[step->from.space], step->len);
}

static void check_lengths(struct gpupipe_coll_chunk *chunk)
{
	struct gpupipe_coll_run *run = chunk->run;

	for (size_t i = chunk->first; i < chunk->end && !run->err; i++) {
		const struct gpupipe_step *step = &chunk->schedule.steps[i];
		const struct gpupipe_coll_message *message =
			message_of(chunk, i);

		if (step->kind == GPUPIPE_STEP_RECEIVE &&
		    message->len < step->len &&
		    !(gpupipe_plan_takes_less(&run->coll->plan) &&
		      gpupipe_host_copy_shorten(run, message->buf,
						message->len)))
			run->err = -FI_EMSGSIZE;
	}
}

/* Only a lone chunk has nothing else to overlap a handshake with. */
static bool may_go_ahead(const struct gpupipe_coll_chunk *chunk, size_t first,
			 size_t end)
{
	const struct gpupipe_coll_run *run = chunk->run;
	struct gpupipe_endpoint *endpoint = run->colls->endpoint;
	struct gpupipe_peer *peer;
	size_t received = 0;

	if (run->err || run->plan.chunks > 1 || run->colls->is_ahead)
		return false;
	for (size_t i = first; i < end; i++) {
		const struct gpupipe_step *step = &chunk->schedule.steps[i];

		if (gpupipe_step_is_message(step) &&
		    (gpupipe_peer_get(endpoint,
				      run->coll->team->addrs[step->peer],
				      &peer) ||
		     !gpupipe_announce_suits(peer, step->len)))
			return false;
		received += step->kind == GPUPIPE_STEP_RECEIVE ? step->len : 0;
	}
	return gpupipe_announce_has_room(endpoint, received);
}

static void go_ahead(struct gpupipe_coll_chunk *chunk)
{
	size_t first = chunk->schedule.ahead.first;
	size_t end = gpupipe_schedule_round_end(&chunk->schedule, first);

	if (!may_go_ahead(chunk, first, end))
		return;
	chunk->is_ahead = chunk->run->colls->is_ahead = true;
	gpupipe_run_init_job(chunk->run, &chunk->ahead, 0);
	for (size_t i = first; i < end; i++) {
		struct gpupipe_coll_message *message = message_of(chunk, i);

		*message = (struct gpupipe_coll_message){0};
		if (!gpupipe_step_is_message(&chunk->schedule.steps[i]))
			continue;
		*message = describe(chunk, i, first, end);
		message->announced = !message->receives;
		gpupipe_job_post(&chunk->ahead, message);
	}
}

static void start_round(struct gpupipe_coll_chunk *chunk)
{
	const struct gpupipe_schedule *schedule = &chunk->schedule;
	size_t first = chunk->first;
	bool posted = chunk->is_ahead && first == schedule->ahead.first;

	chunk->end = gpupipe_schedule_round_end(schedule, first);
	if (posted)
		gpupipe_job_adopt(&chunk->job, &chunk->ahead,
				  message_of(chunk, first), chunk->end - first,
				  chunk->run->err);
	else if (schedule->ahead.first && first == schedule->ahead.with)
		go_ahead(chunk);
	for (size_t i = first; i < chunk->end; i++) {
		if (!gpupipe_step_is_message(&schedule->steps[i]))
			work(chunk, &schedule->steps[i]);
		else if (!posted)
			post(chunk, i);
	}
}

bool gpupipe_round_next(struct gpupipe_coll_chunk *chunk)
{
	gpupipe_run_absorb(chunk->run, &chunk->job);
	check_lengths(chunk);
	chunk->first = chunk->end;
	if (chunk->first == chunk->schedule.count)
		return false;
	start_round(chunk);
	return true;
}
