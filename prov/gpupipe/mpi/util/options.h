/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The FI_OFI_GPUPIPE_MPI_* variables, read once. */

#ifndef GPUPIPE_MPI_OPTIONS_H
#define GPUPIPE_MPI_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

struct gpupipe_options {
	/* The MPI's messages reach the provider, which takes device memory. */
	bool passthrough;
	/* It has the ABI of MPICH, but touches more buffers. */
	bool intel_mpi;
	/* Our work on a GPU follows that of its default stream. */
	bool follow_default;
	size_t staging_size;
	/* From this many bytes for each peer, collectives stay on the GPU. */
	size_t device_block;
	const char *stats;
};

/* A bad value leaves its default in place. */
const struct gpupipe_options *gpupipe_options(void);

/* A fault if any value was bad. */
int gpupipe_options_check(void);

#endif
