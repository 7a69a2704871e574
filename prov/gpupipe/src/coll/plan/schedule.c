/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>
#include <string.h>

#include "coll/plan/schedule.h"
#include "util/base.h"

void gpupipe_schedule_init(struct gpupipe_schedule *schedule,
			   bool reaches_input, bool reaches_output)
{
	schedule->steps = schedule->inline_steps;
	schedule->capacity = GPUPIPE_SCHEDULE_INLINE_STEPS;
	schedule->count = schedule->top = schedule->scratch = 0;
	schedule->ahead.with = schedule->ahead.first = 0;
	schedule->incomplete = false;
	schedule->reachable[GPUPIPE_INPUT] = reaches_input;
	schedule->reachable[GPUPIPE_OUTPUT] = reaches_output;
	schedule->reachable[GPUPIPE_SCRATCH] = true;
}

void gpupipe_schedule_cleanup(struct gpupipe_schedule *schedule)
{
	if (schedule->steps != schedule->inline_steps)
		free(schedule->steps);
	schedule->steps = schedule->inline_steps;
}

static bool grow(struct gpupipe_schedule *schedule)
{
	struct gpupipe_step *steps =
		malloc(4 * schedule->capacity * sizeof(*steps));

	if (!steps)
		return false;
	memcpy(steps, schedule->steps, schedule->count * sizeof(*steps));
	gpupipe_schedule_cleanup(schedule);
	schedule->steps = steps;
	schedule->capacity *= 4;
	return true;
}

static void add(struct gpupipe_schedule *schedule,
		const struct gpupipe_step *step)
{
	if (!step->len)
		return;
	if (schedule->count < schedule->capacity || grow(schedule))
		schedule->steps[schedule->count++] = *step;
	else
		schedule->incomplete = true;
}

struct gpupipe_ref gpupipe_schedule_alloc(struct gpupipe_schedule *schedule,
					  size_t len)
{
	struct gpupipe_ref ref = {GPUPIPE_SCRATCH, schedule->top};

	schedule->top += gpupipe_operand_stride(len);
	schedule->scratch = gpupipe_max(schedule->scratch, schedule->top);
	return ref;
}

struct gpupipe_ref gpupipe_schedule_workspace(struct gpupipe_schedule *schedule,
					      struct gpupipe_ref ref,
					      size_t len)
{
	return schedule->reachable[ref.space]
		       ? ref
		       : gpupipe_schedule_alloc(schedule, len);
}

void gpupipe_schedule_send(struct gpupipe_schedule *schedule, uint32_t peer,
			   uint32_t label, struct gpupipe_ref from, size_t len)
{
	add(schedule, &(struct gpupipe_step){.kind = GPUPIPE_STEP_SEND,
					     .len = len,
					     .from = from,
					     .peer = peer,
					     .label = label});
}

void gpupipe_schedule_receive(struct gpupipe_schedule *schedule, uint32_t peer,
			      uint32_t label, struct gpupipe_ref to, size_t len)
{
	add(schedule, &(struct gpupipe_step){.kind = GPUPIPE_STEP_RECEIVE,
					     .len = len,
					     .to = to,
					     .peer = peer,
					     .label = label});
}

void gpupipe_schedule_copy(struct gpupipe_schedule *schedule,
			   struct gpupipe_ref to, struct gpupipe_ref from,
			   size_t len)
{
	if (to.at != from.at ||
	    (to.space == GPUPIPE_SCRATCH) != (from.space == GPUPIPE_SCRATCH))
		add(schedule, &(struct gpupipe_step){.kind = GPUPIPE_STEP_COPY,
						     .len = len,
						     .from = from,
						     .to = to});
}

void gpupipe_schedule_end_round(struct gpupipe_schedule *schedule)
{
	if (schedule->count)
		schedule->steps[schedule->count - 1].ends_round = true;
}

struct gpupipe_ref
gpupipe_schedule_combine(struct gpupipe_schedule *schedule,
			 const struct gpupipe_combination *combination)
{
	size_t len = combination->len, top = schedule->top;
	struct gpupipe_step step = {
		.kind = GPUPIPE_STEP_REDUCE,
		.ends_round = true,
		.len = len,
		.from = gpupipe_schedule_workspace(schedule, combination->mine,
						   len),
		.to = combination->result,
		.operands = (uint16_t) combination->count,
		.own = (uint16_t) combination->own,
	};

	step.others = (uint32_t) gpupipe_schedule_alloc(
			      schedule, (combination->count - 1) *
						gpupipe_operand_stride(len))
			      .at;
	gpupipe_schedule_copy(schedule, step.from, combination->mine, len);
	for (unsigned int i = 0; i < combination->count; i++) {
		if (i != combination->own)
			gpupipe_schedule_receive(
				schedule, combination->ranks[i],
				combination->label,
				gpupipe_step_operand(&step, i), len);
	}
	gpupipe_schedule_end_round(schedule);
	add(schedule, &step);
	schedule->top = top;
	return (struct gpupipe_ref){GPUPIPE_SCRATCH, step.others};
}
