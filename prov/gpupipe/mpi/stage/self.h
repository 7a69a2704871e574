/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Predicts which receive takes a message to this rank, for MPIs that copy those
 * with the CPU. If both ends are on a device, the GPU copies the data, and the
 * MPI matches an empty message in its place.
 *
 * Tags and order alone decide that match, so we keep the same two queues as the
 * MPI. After a call whose effect we cannot tell, such as a receive from any
 * source, we predict nothing more for its communicator.
 */

#ifndef GPUPIPE_MPI_SELF_H
#define GPUPIPE_MPI_SELF_H

#include "mpi/stage/job.h"

/* For every communicator: after a cancel, or a message before CUDA began. */
extern atomic_bool gpupipe_self_stopped;

static inline void gpupipe_self_stop(void)
{
	atomic_store_explicit(&gpupipe_self_stopped, true,
			      memory_order_relaxed);
}

static inline bool gpupipe_form_is_message(const struct gpupipe_form *form)
{
	return form->use[GPUPIPE_SEND].packs || form->use[GPUPIPE_RECV].packs;
}

/*
 * Notes a call that the MPI is about to get. `receiver` is its job, if it
 * receives into device memory. Returns the receiver that will take its message,
 * or NULL.
 */
struct gpupipe_job *gpupipe_self_post(const struct gpupipe_call *call,
				      struct gpupipe_job *receiver);

/* After a call that has failed, or has taken a message by a probe. */
void gpupipe_self_give_up(MPI_Comm comm);

#endif
