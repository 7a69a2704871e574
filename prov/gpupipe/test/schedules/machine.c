/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "common.h"
#include "machine.h"
#include "util/index.h"

/* Scratch lies here, since a range cannot begin at 0. */
#define SCRATCH_BASE 4096

/* One rank in one chunk. */
struct player {
	struct rank *rank;
	struct memory scratch;
	/* The first step of the next round, and whether there is none. */
	size_t next;
	bool done;
	/* The messages of this round that have not met their partners. */
	struct gpupipe_step *waiting;
	size_t waiting_count;
	/* The rounds of messages that lead to this round, and to the next. */
	size_t depth, next_depth;
	size_t sends;
};

struct access {
	uintptr_t start, end;
	bool writes;
};

struct machine {
	struct player *players;
	uint32_t count;
	uint64_t seed;
	size_t chunk;
	/* The ranks that can go on. */
	uint32_t *ready, ready_count;
	size_t *node_bytes;
	struct costs *costs;
	const char *fault;
};

static struct memory *memory_of(struct player *player, struct gpupipe_ref ref)
{
	return ref.space == GPUPIPE_SCRATCH ? &player->scratch
					    : &player->rank->user;
}

static uintptr_t address_of(struct gpupipe_ref ref)
{
	return ref.at + (ref.space == GPUPIPE_SCRATCH ? SCRATCH_BASE : 0);
}

/* Reads a value as it would be at range's start, and shortens range to it. */
static struct value load(struct machine *machine, struct player *player,
			 struct gpupipe_ref from, struct range *range)
{
	uintptr_t at = address_of(from);
	const struct range *found = memory_at(memory_of(player, from), at);

	if (!found) {
		machine->fault = "a step reads bytes that nothing has written";
		return (struct value){0};
	}
	range->end = gpupipe_min(range->end, range->start + (found->end - at));
	return value_moved(found->value, at, range->start);
}

static void copy(struct machine *machine, struct player *writer,
		 struct gpupipe_ref to, struct player *reader,
		 struct gpupipe_ref from, size_t len)
{
	for (size_t done = 0; done < len;) {
		struct range range = {
			address_of(to) + done, address_of(to) + len, {0}};

		range.value = load(machine, reader, gpupipe_ref_at(from, done),
				   &range);
		memory_write(memory_of(writer, to), range);
		done += range.end - range.start;
	}
}

static void reduce(struct machine *machine, struct player *player,
		   const struct gpupipe_step *step)
{
	uintptr_t to = address_of(step->to);

	for (size_t done = 0; done < step->len;) {
		struct range range = {to + done, to + step->len, {0}};

		for (unsigned int i = 0; i < step->operands; i++) {
			struct value value = load(
				machine, player,
				gpupipe_ref_at(gpupipe_step_operand(step, i),
					       done),
				&range);

			range.value.base += value.base;
			range.value.slope += value.slope;
			range.value.order =
				i ? gpupipe_hash(3 * range.value.order,
						 value.order)
				  : value.order;
		}
		memory_write(memory_of(player, step->to), range);
		done += range.end - range.start;
	}
}

static uint32_t node_of(const struct player *player)
{
	const struct gpupipe_plan *plan = &player->rank->plan;

	return gpupipe_node_at(plan->nodes, plan->nodes->places[plan->rank]);
}

static void deliver(struct machine *machine, struct player *sender,
		    const struct gpupipe_step *send, struct player *receiver,
		    const struct gpupipe_step *receive)
{
	if (send->len != receive->len)
		machine->fault = "a message is not as long as its receive";
	copy(machine, receiver, receive->to, sender, send->from, send->len);
	receiver->next_depth =
		gpupipe_max(receiver->next_depth, sender->depth + 1);
	sender->sends++;
	if (node_of(sender) != node_of(receiver))
		machine->node_bytes[node_of(sender)] += send->len;
}

static void post(struct machine *machine, struct player *player,
		 const struct gpupipe_step *step)
{
	struct player *peer = &machine->players[step->peer];

	for (size_t i = 0; i < peer->waiting_count; i++) {
		struct gpupipe_step *other = &peer->waiting[i];

		if (other->peer != player->rank->plan.rank ||
		    other->label != step->label || other->kind == step->kind)
			continue;
		if (step->kind == GPUPIPE_STEP_SEND)
			deliver(machine, player, step, peer, other);
		else
			deliver(machine, peer, other, player, step);
		*other = peer->waiting[--peer->waiting_count];
		if (!peer->waiting_count)
			machine->ready[machine->ready_count++] = step->peer;
		return;
	}
	player->waiting[player->waiting_count++] = *step;
}

static struct access access_to(struct machine *machine,
			       const struct gpupipe_schedule *schedule,
			       const struct gpupipe_step *step,
			       struct gpupipe_ref ref, bool writes)
{
	if (ref.space == GPUPIPE_SCRATCH &&
	    ref.at + step->len > schedule->scratch)
		machine->fault = "a step goes past the end of scratch";
	if (step->kind == GPUPIPE_STEP_REDUCE &&
	    !schedule->reachable[ref.space])
		machine->fault =
			"a reduction uses a buffer that it cannot reach";
	return (struct access){address_of(ref), address_of(ref) + step->len,
			       writes};
}

/* A reduction may write over its own operand. */
static size_t list_accesses(struct machine *machine,
			    const struct gpupipe_schedule *schedule,
			    const struct gpupipe_step *step,
			    struct access *list)
{
	bool reduces = step->kind == GPUPIPE_STEP_REDUCE;
	size_t count = 0;

	if (step->kind != GPUPIPE_STEP_SEND)
		list[count++] =
			access_to(machine, schedule, step, step->to, true);
	if (step->kind != GPUPIPE_STEP_RECEIVE && !reduces)
		list[count++] =
			access_to(machine, schedule, step, step->from, false);
	for (unsigned int i = 0; reduces && i < step->operands; i++) {
		list[count] = access_to(machine, schedule, step,
					gpupipe_step_operand(step, i), false);
		count += list[count].start != list[0].start;
	}
	return count;
}

static int by_start(const void *left, const void *right)
{
	const struct access *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

/* The steps of a round run in any order, so none may write what another uses.
 */
static void check_round(struct machine *machine,
			const struct gpupipe_schedule *schedule, size_t first,
			size_t end)
{
	struct access *list = array_of(
		2 * (end - first) + GPUPIPE_NODE_RANKS_MAX, sizeof(*list));
	uintptr_t used = 0, written = 0;
	size_t count = 0, reductions = 0;

	for (size_t i = first; i < end; i++) {
		reductions += schedule->steps[i].kind == GPUPIPE_STEP_REDUCE;
		if (reductions > 1)
			machine->fault = "a round has two reductions";
		else
			count += list_accesses(machine, schedule,
					       &schedule->steps[i],
					       list + count);
	}
	qsort(list, count, sizeof(*list), by_start);
	for (size_t i = 0; i < count; i++) {
		if (list[i].start < (list[i].writes ? used : written))
			machine->fault = "steps of one round overlap";
		used = gpupipe_max(used, list[i].end);
		if (list[i].writes)
			written = gpupipe_max(written, list[i].end);
	}
	free(list);
}

/* A receive that goes ahead may overlap only what its peer is sent first. */
static void check_ahead(struct machine *machine,
			const struct gpupipe_schedule *schedule,
			const struct gpupipe_step *ahead)
{
	struct access list[GPUPIPE_NODE_RANKS_MAX + 1];
	uintptr_t start = address_of(ahead->to);

	for (size_t i = schedule->ahead.with;
	     ahead->kind == GPUPIPE_STEP_RECEIVE && i < schedule->ahead.first;
	     i++) {
		const struct gpupipe_step *step = &schedule->steps[i];
		size_t count = list_accesses(machine, schedule, step, list);

		if (step->kind == GPUPIPE_STEP_SEND &&
		    step->peer == ahead->peer)
			continue;
		while (count--) {
			if (list[count].start < start + ahead->len &&
			    start < list[count].end)
				machine->fault = "a receive cannot go ahead";
		}
	}
}

static void play_round(struct machine *machine, struct player *player,
		       const struct gpupipe_schedule *schedule)
{
	size_t first = player->next;

	player->next = gpupipe_schedule_round_end(schedule, first);
	check_round(machine, schedule, first, player->next);
	for (size_t i = first;
	     first == schedule->ahead.first && i < player->next; i++)
		check_ahead(machine, schedule, &schedule->steps[i]);
	free(player->waiting);
	player->waiting =
		array_of(player->next - first, sizeof(*player->waiting));
	for (size_t i = first; i < player->next && !machine->fault; i++) {
		const struct gpupipe_step *step = &schedule->steps[i];

		if (step->kind == GPUPIPE_STEP_REDUCE)
			reduce(machine, player, step);
		else if (step->kind == GPUPIPE_STEP_COPY)
			copy(machine, player, step->to, player, step->from,
			     step->len);
		else
			post(machine, player, step);
	}
}

static size_t scratch_held(struct rank *rank, unsigned int reach)
{
	if (!rank->held[reach])
		rank->held[reach] =
			gpupipe_plan_scratch(&rank->plan, reach & 1, reach & 2);
	return rank->held[reach];
}

/* Schedules are built again each time, as all of them would not fit in memory.
 */
static void advance(struct machine *machine, struct player *player)
{
	const struct gpupipe_plan *plan = &player->rank->plan;
	uint64_t reach = gpupipe_hash(gpupipe_hash(machine->seed, plan->rank),
				      machine->chunk);
	struct gpupipe_schedule schedule;

	gpupipe_schedule_init(&schedule, reach & 1, reach & 2);
	if (machine->chunk < plan->chunks)
		plan->algorithm->build(plan, machine->chunk, &schedule);
	while (!player->waiting_count && !player->done && !machine->fault) {
		player->depth = player->next_depth;
		player->done = player->next == schedule.count;
		if (!player->done)
			play_round(machine, player, &schedule);
	}
	if (schedule.scratch &&
	    schedule.scratch > scratch_held(player->rank, reach % 4))
		machine->fault = "a chunk needs more scratch than is held";
	machine->costs->scratch =
		gpupipe_max(machine->costs->scratch, schedule.scratch);
	gpupipe_schedule_cleanup(&schedule);
}

static void play_chunk(struct machine *machine, size_t chunk)
{
	struct costs *costs = machine->costs;

	machine->chunk = chunk;
	for (uint32_t i = 0; i < machine->count; i++)
		machine->ready[machine->ready_count++] = i;
	while (machine->ready_count)
		advance(machine,
			&machine->players
				 [machine->ready[--machine->ready_count]]);
	for (uint32_t i = 0; i < machine->count; i++) {
		struct player *player = &machine->players[i];

		if (!player->done && !machine->fault)
			machine->fault = "a rank waits for ever";
		costs->rounds = gpupipe_max(costs->rounds, player->depth);
		costs->sends = gpupipe_max(costs->sends, player->sends);
		free(player->waiting);
		memory_free(&player->scratch);
		*player = (struct player){.rank = player->rank};
	}
}

/* Chunks that may run together give the same result backwards. */
static void play_chunks(struct machine *machine)
{
	size_t chunks = 0, together = 0;

	for (uint32_t i = 0; i < machine->count; i++) {
		const struct gpupipe_plan *plan =
			&machine->players[i].rank->plan;

		chunks = gpupipe_max(chunks, plan->chunks);
		together = gpupipe_max(together,
				       plan->chunks - plan->serial_chunks);
	}
	for (size_t i = 0; i < chunks && !machine->fault; i++)
		play_chunk(machine, i < together && machine->seed % 2
					    ? together - 1 - i
					    : i);
}

const char *machine_run(struct rank *ranks, uint32_t count, uint64_t seed,
			struct costs *costs)
{
	struct machine machine = {
		.players = array_of(count, sizeof(*machine.players)),
		.count = count,
		.seed = seed,
		.ready = array_of(count, sizeof(*machine.ready)),
		.node_bytes = array_of(count, sizeof(*machine.node_bytes)),
		.costs = costs,
	};

	*costs = (struct costs){0};
	for (uint32_t i = 0; i < count; i++)
		machine.players[i].rank = &ranks[i];
	play_chunks(&machine);
	for (uint32_t i = 0; i < count; i++)
		costs->node_bytes =
			gpupipe_max(costs->node_bytes, machine.node_bytes[i]);
	free(machine.players);
	free(machine.ready);
	free(machine.node_bytes);
	return machine.fault;
}
