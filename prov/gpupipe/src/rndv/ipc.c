/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "rndv/ipc.h"
#include "mem/import.h"
#include "rndv/fetch.h"
#include "rndv/layout.h"
#include "rndv/mapping.h"
#include "rndv/select.h"

/* Beyond this, staging cannot win, however long a time slice has seemed. */
#define STAGING_WINS_MAX (2 * GPUPIPE_MIB)

_Static_assert(sizeof(((struct gpupipe_wire_offer *) NULL)->mapping.handle) ==
		       GPUPIPE_IPC_HANDLE_BYTES,
	       "an offer holds an IPC handle");

static bool applies(const struct gpupipe_select_input *input,
		    struct gpupipe_selection *selection)
{
	selection->path = GPUPIPE_PATH_IPC;
	selection->reason = "the receiver can map the sender's memory";
	return gpupipe_can(input, GPUPIPE_CAN_MAP) &&
	       gpupipe_select_on_device(input, 1, STAGING_WINS_MAX);
}

static int offer_mapping(struct gpupipe_rndv *rndv,
			 struct gpupipe_wire_offer *offer)
{
	struct gpupipe_segment *segment = &rndv->request->buffer.segments[0];
	struct gpupipe_peer *peer = rndv->peer;
	const struct gpupipe_export *export;
	int ret;

	if (segment->view)
		return gpupipe_layout_offer(rndv, offer);
	if (gpupipe_conn_same_process(&peer->conn)) {
		ret = gpupipe_segment_refresh(segment);
		offer->mapping.id = segment->memory.id;
		offer->mapping.position = (uintptr_t) segment->base;
		return ret;
	}
	ret = gpupipe_exports_get(&peer->endpoint->rndv.exports, segment, peer,
				  &export);
	if (!ret)
		gpupipe_offer_export(offer, export, segment);
	offer->len = rndv->request->buffer.len;
	return ret;
}

static int copy_range(struct gpupipe_rndv *rndv,
		      const struct gpupipe_wire_offer *offer,
		      struct gpupipe_span *span)
{
	struct gpupipe_import *import;
	int ret = gpupipe_mapping_open(rndv, &offer->mapping, 0, span, &import);

	return ret ? ret : gpupipe_fetch_mapped(rndv, import, offer, span);
}

void gpupipe_ipc_copy(struct gpupipe_rndv *rndv,
		      const struct gpupipe_wire_offer *offer, size_t len)
{
	struct gpupipe_span span = {.len = len};
	struct gpupipe_side side;
	int ret;

	if (!gpupipe_layout_can_copy(rndv, offer)) {
		gpupipe_rndv_fall_back(rndv, GPUPIPE_FALLBACK_LAYOUT_KERNEL,
				       GPUPIPE_CAN_MAP | GPUPIPE_CAN_RING);
		return;
	}
	if (!offer->has_layout)
		ret = copy_range(rndv, offer, &span);
	else if (rndv->request->buffer.scatter)
		ret = -FI_EINVAL;
	else if (!(ret = gpupipe_layout_map_offer(rndv, &span, &side)))
		ret = gpupipe_fetch_mapped(rndv, NULL, offer, &span);
	if (ret)
		gpupipe_rndv_fall_back(rndv,
				       ret == -FI_ENOSPC
					       ? GPUPIPE_FALLBACK_IPC_CACHE
					       : GPUPIPE_FALLBACK_IPC_OPEN,
				       rndv->protocol->needs);
}

const struct gpupipe_proto gpupipe_proto_ipc = {
	.id = 2,
	.flow = GPUPIPE_FLOW_BUFFER,
	.select = applies,
	.needs = GPUPIPE_CAN_MAP,
	.refusal = GPUPIPE_FALLBACK_IPC_EXPORT,
	.offer = offer_mapping,
	.recv_progress = gpupipe_ipc_copy,
};
