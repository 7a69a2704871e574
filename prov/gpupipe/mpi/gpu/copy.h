/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Moves the bytes of a layout, and no others, between device and host. */

#ifndef GPUPIPE_MPI_COPY_H
#define GPUPIPE_MPI_COPY_H

#include "mpi/gpu/context.h"
#include "mpi/type/layout.h"

struct gpupipe_copy {
	const struct gpupipe_layout *layout;
	size_t count;
	size_t len; /* how many of its bytes, in packed order */
	char *device, *host;
	bool to_device;
	bool packed; /* on the host; else laid out as on the device */
	bool pinned; /* the host side */
	bool mixed;  /* some rows of `device` may be host memory */
};

/* Needs the GPU entered. The copy is complete once the GPU is left. */
int gpupipe_copy_start(struct gpupipe_gpu *gpu,
		       const struct gpupipe_copy *copy);

/* Copies one range, as gpupipe_copy_start() does. */
int gpupipe_copy_bytes(struct gpupipe_gpu *gpu, void *device, void *host,
		       size_t len, bool to_device);

#endif
