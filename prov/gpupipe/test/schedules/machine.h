/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Plays every rank's schedules on formulas. A send ends only when it meets its
 * receive, which is the case that deadlocks most easily.
 */

#ifndef SCHEDULES_MACHINE_H
#define SCHEDULES_MACHINE_H

#include "coll/plan/plan.h"
#include "memory.h"

struct rank {
	struct gpupipe_plan plan;
	/* The input and the output. */
	struct memory user;
	/* Its plan's scratch, by the buffers that it reaches; 0 until needed.
	 */
	size_t held[4];
};

/* The most at any rank in any chunk, and the most that any node sends others.
 */
struct costs {
	/* Messages, one after another. */
	size_t rounds;
	size_t sends;
	size_t scratch;
	size_t node_bytes;
};

/*
 * Returns NULL, or what went wrong. The seed picks the order of the chunks, and
 * the buffers that each rank's reductions can reach.
 */
const char *machine_run(struct rank *ranks, uint32_t count, uint64_t seed,
			struct costs *costs);

#endif
