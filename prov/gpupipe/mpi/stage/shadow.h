/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* A host copy of one device buffer, which the MPI gets in its place. */

#ifndef GPUPIPE_MPI_SHADOW_H
#define GPUPIPE_MPI_SHADOW_H

#include "mpi/gpu/context.h"
#include "mpi/gpu/pool.h"
#include "mpi/stage/call.h"
#include "mpi/type/layout.h"

struct gpupipe_piece {
	char *addr;
	size_t count;
	struct gpupipe_layout *layout;
};

struct gpupipe_shadow {
	struct gpupipe_gpu *gpu; /* NULL if there is no shadow */
	struct gpupipe_piece *pieces;
	int piece_count;
	struct gpupipe_host host;
	ptrdiff_t shift; /* from a device address to its place in `host` */
	MPI_Datatype packed_type;
	bool has_type;
	bool packed, mixed, read, written;
};

/* One of the buffer's bytes that is on a device, or NULL. */
const void *gpupipe_shadow_needed(const struct gpupipe_call *call,
				  const struct gpupipe_access *access);

/* Also points the call's arguments at the shadow. */
int gpupipe_shadow_init(struct gpupipe_shadow *shadow,
			struct gpupipe_call *call,
			const struct gpupipe_access *access,
			const void *on_device);
void gpupipe_shadow_cleanup(struct gpupipe_shadow *shadow);

/* Fills it if the MPI will read it. */
int gpupipe_shadow_load(const struct gpupipe_shadow *shadow);

/* Writes back its first `limit` bytes, if the MPI has written it. */
int gpupipe_shadow_store(const struct gpupipe_shadow *shadow, size_t limit);

#endif
