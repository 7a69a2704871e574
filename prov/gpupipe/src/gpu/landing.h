/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Data reaches the host 1.5 microseconds before the signal behind it. So a tiny
 * copy goes to memory that is filled with one value, and is there once no byte
 * has that value. Data that holds the value waits for the signal.
 */

#ifndef GPUPIPE_GPU_LANDING_H
#define GPUPIPE_GPU_LANDING_H

#include <string.h>

#include "gpu/context.h"

#define GPUPIPE_LANDING_BYTES 256

struct gpupipe_landing {
	/* Pinned, or NULL if there is no landing. */
	char *bytes;
	size_t len;
	/* Until this is signalled, the bytes stay the driver's. */
	uint32_t ticket;
	char blank;
};

static inline int gpupipe_landing_start(struct gpupipe_landing *landing,
					CUstream stream, const void *from,
					size_t len, uint32_t ticket)
{
	memset(landing->bytes, landing->blank, len);
	landing->len = len;
	landing->ticket = ticket;
	return GPUPIPE_CUDA(cuMemcpyDtoHAsync, landing->bytes,
			    (CUdeviceptr) from, len, stream);
}

static inline bool gpupipe_landing_full(const struct gpupipe_landing *landing)
{
	for (size_t i = 0; i < landing->len; i++) {
		if (__atomic_load_n(&landing->bytes[i], __ATOMIC_ACQUIRE) ==
		    landing->blank)
			return false;
	}
	return true;
}

static inline void gpupipe_landing_take(struct gpupipe_landing *landing,
					void *to)
{
	memcpy(to, landing->bytes, landing->len);
	/* The next message may well hold the same values. */
	if (!gpupipe_landing_full(landing))
		landing->blank = (char) (landing->blank + 1);
}

#endif
