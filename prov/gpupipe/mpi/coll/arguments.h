/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* An MPI collective's arguments, as those of fi_gpupipe_coll(3). */

#ifndef GPUPIPE_MPI_ARGUMENTS_H
#define GPUPIPE_MPI_ARGUMENTS_H

#include <rdma/fi_ext_gpupipe.h>

#include "mpi/stage/call.h"

struct gpupipe_arguments {
	struct fi_gpupipe_coll_args args;
	/* Where the first of the call's peers stands among the members. */
	int first_peer;
	/* One of the call's bytes that is on a device, or NULL. */
	const void *on_device;
	/* Lists of blocks and mapped layouts, by GPUPIPE_SEND and _RECV. */
	void *lists[2];
	struct gpupipe_mapped {
		void **addresses;
		int count;
	} mapped[2];
	/* Why a layout could not be mapped, so that each run must fail. */
	int failure;
};

/* False for a prepared call that the MPI will refuse at this rank. */
bool gpupipe_arguments_valid(const struct gpupipe_call *call);

/*
 * Whether the provider can run a valid call. It cannot if it lacks the
 * reduction, as all ranks then know.
 */
bool gpupipe_arguments_fit(const struct gpupipe_call *call,
			   struct gpupipe_arguments *arguments);

/*
 * For a call that fits, once first_peer is set. They need a cleanup even after
 * a fault.
 */
int gpupipe_arguments_make(const struct gpupipe_call *call,
			   struct gpupipe_arguments *arguments);
/*
 * Before a run of a persistent call, whose memory may have been allocated anew.
 * Gives 0, or why that run must fail.
 */
int gpupipe_arguments_renew(const struct gpupipe_arguments *arguments);
/* Makes no MPI call. */
void gpupipe_arguments_cleanup(struct gpupipe_arguments *arguments);

#endif
