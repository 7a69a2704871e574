/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The allocations whose IPC handles we have given out, and to whom. */

#ifndef GPUPIPE_MEM_EXPORT_H
#define GPUPIPE_MEM_EXPORT_H

#include "gpu/memory.h"
#include "mem/buffer.h"
#include "util/hash.h"

#define GPUPIPE_EXPORT_MAX 1024

struct gpupipe_export {
	uint64_t id;
	CUdeviceptr base;
	uint8_t handle[GPUPIPE_IPC_HANDLE_BYTES];
	void **holders;
	size_t holder_count;
	UT_hash_handle hh;
};

struct gpupipe_exports {
	struct gpupipe_export *table;
	/* What was last found, or NULL. */
	const struct gpupipe_export *latest;
	/* Tells a holder to close its mapping. */
	void (*revoke)(void *holder, uint64_t id);
};

/* The entry is good until the next call. */
int gpupipe_exports_get(struct gpupipe_exports *exports,
			struct gpupipe_segment *segment, void *holder,
			const struct gpupipe_export **found);

/* The same if the holder has been given the allocation before; else NULL. */
const struct gpupipe_export *
gpupipe_exports_find(struct gpupipe_exports *exports,
		     struct gpupipe_segment *segment, const void *holder);

/* Revokes what the consumer has freed: a mapping would keep it allocated. */
void gpupipe_exports_sweep(struct gpupipe_exports *exports);

/* Revokes everything. */
void gpupipe_exports_cleanup(struct gpupipe_exports *exports);

#endif
