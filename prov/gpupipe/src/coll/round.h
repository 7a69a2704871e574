/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Running one chunk's schedule, round by round. */

#ifndef GPUPIPE_COLL_ROUND_H
#define GPUPIPE_COLL_ROUND_H

#include "coll/mirror.h"

struct gpupipe_coll_chunk {
	struct gpupipe_job job;
	struct gpupipe_list link;
	struct gpupipe_coll_run *run;
	struct gpupipe_coll_scratch scratch;
	struct gpupipe_place places[GPUPIPE_SPACES];
	/* NULL if the CPU does the arithmetic. */
	struct gpupipe_reduce_queue *kernel;
	struct gpupipe_mirror mirror;
	/* The steps of the round that is under way, and a message for each. */
	size_t first, end;
	struct gpupipe_coll_message *messages;
	/* If it has posted a later round's messages, this job has them. */
	bool is_ahead;
	struct gpupipe_job ahead;
	struct gpupipe_schedule schedule;
	struct gpupipe_coll_message
		inline_messages[GPUPIPE_SCHEDULE_INLINE_STEPS];
};

/* Once its schedule is built. Returns false without memory. */
bool gpupipe_rounds_prepare(struct gpupipe_coll_chunk *chunk);
void gpupipe_rounds_cleanup(struct gpupipe_coll_chunk *chunk);

/*
 * Takes the outcome of the last round, and starts the next on the chunk's job.
 * Returns false if there is none.
 */
bool gpupipe_round_next(struct gpupipe_coll_chunk *chunk);

#endif
