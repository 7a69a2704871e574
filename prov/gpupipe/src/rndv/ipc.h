/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The ipc protocol: the receiver maps the sender's device memory, and copies.
 */

#ifndef GPUPIPE_RNDV_IPC_H
#define GPUPIPE_RNDV_IPC_H

#include "rndv/protocols.h"
#include "rndv/rndv.h"

/* Offers the whole of a segment that lies in an exported allocation. */
static inline void gpupipe_offer_export(struct gpupipe_wire_offer *offer,
					const struct gpupipe_export *export,
					const struct gpupipe_segment *segment)
{
	offer->offset = 0;
	offer->len = segment->len;
	offer->mapping.id = export->id;
	offer->mapping.size = segment->memory.size;
	offer->mapping.position = (uintptr_t) segment->base - export->base;
	memcpy(offer->mapping.handle, export->handle, sizeof(export->handle));
	offer->fd = offer->has_layout = offer->reserved = offer->rails = 0;
	offer->proto = gpupipe_proto_ipc.id;
}

/* Copies the next len bytes out of device memory that the sender offers. */
void gpupipe_ipc_copy(struct gpupipe_rndv *rndv,
		      const struct gpupipe_wire_offer *offer, size_t len);

#endif
