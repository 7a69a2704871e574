/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* What a domain shares with its progress thread, which is in engine/thread.c.
 */

#ifndef GPUPIPE_REQUEST_BACKGROUND_H
#define GPUPIPE_REQUEST_BACKGROUND_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/eventfd.h>

#include "util/base.h"
#include "util/cache.h"

/* For so long after it was of use, the thread watches without sleeping. */
#define GPUPIPE_BACKGROUND_HOT (2 * GPUPIPE_MSEC)

/* Beside a transfer of this length, reading the clock costs nothing. */
#define GPUPIPE_BACKGROUND_LONG (256 * GPUPIPE_KIB)
#define GPUPIPE_BACKGROUND_LONG_LOCAL (4 * GPUPIPE_MIB)

struct gpupipe_background {
	/* The application's calls. Only a holder of the lock changes them. */
	_Atomic uint32_t polls;
	_Atomic uint32_t posts;
	/* These are under the lock. The thread is the caller. */
	bool polling;
	/* FI_PROGRESS_AUTO: it polls even with nothing posted. */
	bool automatic;
	uint64_t poll_count;
	/* When, and how much later again, a missed chance may rouse it. */
	uint64_t next_trial;
	uint64_t trial_backoff;
	/* When the application last came out of hooks, or a collective's start.
	 */
	uint64_t returned_at;

	/* When the application last posted a long device transfer. The thread
	 * spins on this line. */
	char before_line[GPUPIPE_CACHE_LINE];
	_Atomic uint64_t long_post;
	char after_line[GPUPIPE_CACHE_LINE];

	/* When it last found work, or might have. */
	_Atomic uint64_t useful_at;
	/* How many streams have work. */
	atomic_uint streams;
	/* It will take over within microseconds of the application's leaving.
	 */
	atomic_bool watching;
	atomic_bool asleep;
	atomic_bool woken;
	atomic_bool stopping;
	int wake_fd;
	/* The process that it runs in, or 0. */
	pid_t owner;
	pthread_t thread;
};

static inline void gpupipe_background_count(_Atomic uint32_t *calls)
{
	atomic_store_explicit(
		calls, atomic_load_explicit(calls, memory_order_relaxed) + 1,
		memory_order_relaxed);
}

/* These two need no lock. */
static inline void
gpupipe_background_wake(struct gpupipe_background *background)
{
	background->woken = true;
	if (background->asleep)
		eventfd_write(background->wake_fd, 1);
}

/* Has it take over as soon as the application stops polling. */
static inline void
gpupipe_background_rouse(struct gpupipe_background *background, uint64_t now)
{
	background->useful_at = now;
	gpupipe_background_wake(background);
}

#endif
