/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * A result that goes on to other nodes through sockets would be copied off the
 * GPU for each of them. So its kernel also writes it to a mirror in pinned host
 * memory, and it is sent from there.
 */

#ifndef GPUPIPE_COLL_MIRROR_H
#define GPUPIPE_COLL_MIRROR_H

#include "coll/base/run.h"

/* Zeroed, it mirrors nothing. */
struct gpupipe_mirror {
	struct gpupipe_coll_scratch scratch;
	/* The reduction, and the end of the round after it. */
	const struct gpupipe_step *reduction;
	const struct gpupipe_step *end;
};

/* For a schedule that reduces on the run's GPU. Without room it makes none. */
void gpupipe_mirror_open(struct gpupipe_mirror *mirror,
			 const struct gpupipe_coll_run *run,
			 const struct gpupipe_schedule *schedule);

/* The mirror, if this step writes or sends it. Otherwise NULL. */
char *gpupipe_mirror_of(const struct gpupipe_mirror *mirror,
			const struct gpupipe_coll_run *run,
			const struct gpupipe_step *step);

#endif
