/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * One rank's steps for one chunk of a collective. They come in rounds: the
 * steps of a round run together, once all of the previous round have ended.
 * Building a schedule touches no buffer, and sends nothing.
 */

#ifndef GPUPIPE_COLL_PLAN_SCHEDULE_H
#define GPUPIPE_COLL_PLAN_SCHEDULE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum gpupipe_space {
	GPUPIPE_INPUT,
	GPUPIPE_OUTPUT,
	GPUPIPE_SCRATCH,
	GPUPIPE_SPACES,
};

/* An address; in scratch, an offset. */
struct gpupipe_ref {
	enum gpupipe_space space;
	uintptr_t at;
};

enum gpupipe_step_kind {
	GPUPIPE_STEP_SEND,
	GPUPIPE_STEP_RECEIVE,
	GPUPIPE_STEP_COPY,
	GPUPIPE_STEP_REDUCE,
};

struct gpupipe_step {
	enum gpupipe_step_kind kind;
	bool ends_round;
	size_t len;
	struct gpupipe_ref from;
	struct gpupipe_ref to;
	union {
		/* Two ranks use a label once in each direction in a chunk. */
		struct {
			uint32_t peer;
			uint32_t label;
		};
		/*
		 * Of so many operands, number `own` is `from`. The others lie
		 * in scratch, one after another from `others`.
		 */
		struct {
			uint16_t operands;
			uint16_t own;
			uint32_t others;
		};
	};
};

static inline bool gpupipe_step_is_message(const struct gpupipe_step *step)
{
	return step->kind <= GPUPIPE_STEP_RECEIVE;
}

#define GPUPIPE_SCHEDULE_INLINE_STEPS 20
#define GPUPIPE_SCRATCH_ALIGN 256

struct gpupipe_schedule {
	struct gpupipe_step *steps;
	size_t count;
	size_t capacity;
	/* Some step was lost for lack of memory. */
	bool incomplete;
	/*
	 * If ahead.first is not 0, the messages of the round that begins there
	 * may be posted with the round at ahead.with, as long as the sends read
	 * nothing until their own round.
	 */
	struct {
		size_t with;
		size_t first;
	} ahead;
	/* Scratch is a stack: its top, and the most that was ever in use. */
	size_t top;
	size_t scratch;
	/* The spaces that a reduction may use directly. */
	bool reachable[GPUPIPE_SPACES];
	struct gpupipe_step inline_steps[GPUPIPE_SCHEDULE_INLINE_STEPS];
};

static inline struct gpupipe_ref gpupipe_ref_at(struct gpupipe_ref ref,
						size_t offset)
{
	return (struct gpupipe_ref){ref.space, ref.at + offset};
}

/* The distance between operands in scratch. */
static inline size_t gpupipe_operand_stride(size_t len)
{
	return (len + GPUPIPE_SCRATCH_ALIGN - 1) & -GPUPIPE_SCRATCH_ALIGN;
}

/* Where a reduction finds one of its operands. */
static inline struct gpupipe_ref
gpupipe_step_operand(const struct gpupipe_step *step, unsigned int index)
{
	size_t slot = index - (index > step->own);

	if (index == step->own)
		return step->from;
	return (struct gpupipe_ref){
		GPUPIPE_SCRATCH,
		step->others + slot * gpupipe_operand_stride(step->len)};
}

static inline size_t
gpupipe_schedule_round_end(const struct gpupipe_schedule *schedule,
			   size_t first)
{
	while (first < schedule->count && !schedule->steps[first++].ends_round)
		;
	return first;
}

void gpupipe_schedule_init(struct gpupipe_schedule *schedule,
			   bool reaches_input, bool reaches_output);
void gpupipe_schedule_cleanup(struct gpupipe_schedule *schedule);

struct gpupipe_ref gpupipe_schedule_alloc(struct gpupipe_schedule *schedule,
					  size_t len);

/* Each does nothing if len is 0, nor does a copy to the same place. */
void gpupipe_schedule_send(struct gpupipe_schedule *schedule, uint32_t peer,
			   uint32_t label, struct gpupipe_ref from, size_t len);
void gpupipe_schedule_receive(struct gpupipe_schedule *schedule, uint32_t peer,
			      uint32_t label, struct gpupipe_ref to,
			      size_t len);
void gpupipe_schedule_copy(struct gpupipe_schedule *schedule,
			   struct gpupipe_ref to, struct gpupipe_ref from,
			   size_t len);
void gpupipe_schedule_end_round(struct gpupipe_schedule *schedule);

/*
 * Receives an operand from each of the ranks but number `own`, whose operand is
 * `mine`, and ends the round. The next round combines them in order, into a
 * place that is reachable. Returns where the first of the received ones lies,
 * in scratch that is free again.
 */
struct gpupipe_combination {
	const uint32_t *ranks;
	unsigned int count;
	unsigned int own;
	uint32_t label;
	struct gpupipe_ref mine;
	struct gpupipe_ref result;
	size_t len;
};

struct gpupipe_ref
gpupipe_schedule_combine(struct gpupipe_schedule *schedule,
			 const struct gpupipe_combination *combination);

/* ref itself if it is reachable, and otherwise new scratch. */
struct gpupipe_ref gpupipe_schedule_workspace(struct gpupipe_schedule *schedule,
					      struct gpupipe_ref ref,
					      size_t len);

#endif
