/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Which device buffers the MPI may have as they are. */

#ifndef GPUPIPE_MPI_PASS_H
#define GPUPIPE_MPI_PASS_H

#include "mpi/stage/job.h"

/* Whether the buffer reaches libfabric untouched, wherever it lies. */
bool gpupipe_pass_as_is(const struct gpupipe_call *call,
			const struct gpupipe_access *access);

/* The same for a message's buffer, from its arguments alone. */
bool gpupipe_pass_message(MPI_Comm comm, int peer, MPI_Datatype type);

/* Whether it would as a mapped layout. If so, gives the mapping's flags. */
bool gpupipe_pass_as_view(const struct gpupipe_call *call,
			  const struct gpupipe_access *access,
			  unsigned int *flags);

/* Whether the call is a message to the rank that makes it. */
bool gpupipe_sends_to_self(const struct gpupipe_call *call);

/*
 * For a buffer that passes: one of its bytes on a device, if the call must
 * follow the default stream. A message or a one-sided call need not.
 */
const void *gpupipe_pass_must_follow(const struct gpupipe_call *call,
				     const struct gpupipe_access *access);

/* Notes the source of a message that a probe has matched. */
void gpupipe_pass_note_probe(MPI_Comm comm, int source);

/*
 * These surround a call that may post mapped buffers, so that the provider asks
 * less often about the default stream. The second takes what the first gave.
 */
const struct gpupipe_view_hooks *gpupipe_pass_begin(void);

static inline void gpupipe_pass_end(const struct gpupipe_view_hooks *views)
{
	if (views)
		views->posts_end();
}

#endif
