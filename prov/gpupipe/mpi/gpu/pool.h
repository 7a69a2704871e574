/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Host memory to stage in: pinned while the bounded pool lasts. */

#ifndef GPUPIPE_MPI_POOL_H
#define GPUPIPE_MPI_POOL_H

#include <stdbool.h>
#include <stddef.h>

#define GPUPIPE_HOST_ALIGN 64

struct gpupipe_host {
	char *addr;
	size_t size;
	bool pinned;
};

/*
 * Needs a current context. Of `sparse` memory only the pages that are used
 * will exist.
 */
int gpupipe_host_get(struct gpupipe_host *host, size_t size, bool sparse);
void gpupipe_host_put(struct gpupipe_host *host);

/* Memory outside the pool, never freed; pinned if it can be. NULL if none. */
char *gpupipe_host_reserve(size_t size, bool *pinned);

#endif
