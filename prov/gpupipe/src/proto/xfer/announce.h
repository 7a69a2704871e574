/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* What a source says of its message before it knows where that will land. */

#ifndef GPUPIPE_PROTO_XFER_ANNOUNCE_H
#define GPUPIPE_PROTO_XFER_ANNOUNCE_H

#include "proto/xfer/xfer.h"

/*
 * Writes the announcement, and after it an offer if we can guess the route.
 * Returns the bytes written.
 */
size_t gpupipe_announce(struct gpupipe_xfer *xfer,
			struct gpupipe_wire_announce *announce);

/* Whether a small device message is better mapped than sent eagerly. */
bool gpupipe_announce_pays(const struct gpupipe_request *request,
			   const struct gpupipe_gpu *gpu, unsigned int burst);

/* What to count when a route's offer cannot be made. */
static inline enum gpupipe_fallback
gpupipe_offer_fallback(enum gpupipe_route route)
{
	return route == GPUPIPE_ROUTE_MAP ? GPUPIPE_FALLBACK_IPC_EXPORT
					  : GPUPIPE_FALLBACK_REGISTRATION;
}

#endif
