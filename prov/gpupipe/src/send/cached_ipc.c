/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "send/cached_ipc.h"
#include "conn/route.h"
#include "rndv/cached_ipc.h"
#include "rndv/ipc.h"
#include "rndv/layout.h"
#include "send/batch.h"
#include "send/rts.h"
#include "send/send.h"

struct cached_ipc_record {
	struct gpupipe_wire_record record;
	struct gpupipe_wire_envelope envelope;
	struct gpupipe_wire_rts rts;
	struct gpupipe_wire_offer offer;
	/* Only a view has this. */
	struct gpupipe_wire_layout layout;
};

GPUPIPE_INLINE void write_record(struct cached_ipc_record *cached,
				 const struct gpupipe_request *request,
				 const struct gpupipe_send_head *send_head,
				 unsigned int batch)
{
	cached->record = send_head->record;
	cached->record.type = GPUPIPE_RECORD_RTS;
	/* If it is pushed after all, we still count on a FIN. */
	cached->record.flags |= GPUPIPE_RECORD_ACK;
	gpupipe_rts_prefetchable(request, &cached->record);
	cached->envelope = send_head->envelope;
	cached->envelope.id = gpupipe_pool_id(request);
	cached->rts = (struct gpupipe_wire_rts){
		.len = request->buffer.len,
		.chunk_max = gpupipe_rts_chunk_max(request->peer->endpoint),
		.memory = GPUPIPE_MEMORY_DEVICE,
		.abilities = GPUPIPE_CACHED_IPC_ABILITIES,
		.protocol = request->domain->settings.protocol,
		.batch = (uint8_t) gpupipe_min(batch, UINT8_MAX),
	};
}

GPUPIPE_INLINE bool send_cached(struct gpupipe_request *request,
				const struct gpupipe_send_head *send_head,
				unsigned int batch, bool is_view)
{
	struct gpupipe_segment *segment = &request->buffer.segments[0];
	struct gpupipe_peer *peer = request->peer;
	const struct gpupipe_export *export = gpupipe_exports_find(
		&peer->endpoint->rndv.exports, segment, peer);
	size_t size = is_view ? sizeof(struct cached_ipc_record)
			      : offsetof(struct cached_ipc_record, layout);
	struct gpupipe_packet *packet;
	struct cached_ipc_record *cached;

	if (!export || !(packet = gpupipe_txq_reserve(
				 &peer->conn, size, peer->tx.device_sends > 1)))
		return false;
	cached = (void *) gpupipe_packet_next(packet);
	write_record(cached, request, send_head, batch);
	gpupipe_offer_export(&cached->offer, export, segment);
	cached->record.size = (uint32_t) size;
	if (is_view) {
		cached->offer.has_layout = true;
		cached->offer.mapping.position =
			(uintptr_t) gpupipe_layout_describe(segment,
							    &cached->layout) -
			export->base;
	} else {
		peer->endpoint->rndv.cached_ipc_send = request;
		peer->endpoint->rndv.cached_ipc_poll = request->domain->polls;
	}
	gpupipe_packet_commit(packet, size);
	request->cached_ipc = true;
	gpupipe_request_await(request);
	peer->endpoint->conns.stats.loans++;
	return true;
}

static bool has_table(const struct gpupipe_segment *segment)
{
	return segment->view && segment->view->layout.table;
}

int gpupipe_send_cached_ipc(struct gpupipe_send *send)
{
	return send->maps && gpupipe_cached_ipc_applies(send->request) &&
			       !has_table(send->request->buffer.segments) &&
			       send_cached(send->request, send->send_head,
					   send->batch,
					   send->request->buffer.segments->view)
		       ? 0
		       : GPUPIPE_NEXT;
}

/*
 * The receiver sends FIN before it reports the receive. So until FIN arrives,
 * the application cannot know that it may free the allocation.
 */
bool gpupipe_cached_ipc_covers(struct gpupipe_request *request,
			       const struct gpupipe_iov *iov)
{
	const struct gpupipe_peer *peer = request->peer;
	const struct gpupipe_request *earlier =
		peer->endpoint->rndv.cached_ipc_send;

	return earlier && earlier->peer == peer && iov->count == 1 &&
	       peer->endpoint->rndv.cached_ipc_poll == request->domain->polls &&
	       gpupipe_route_silent(&peer->conn) &&
	       gpupipe_buffer_add_beside(&request->buffer, iov->iov->iov_base,
					 iov->iov->iov_len, &earlier->buffer);
}

/* What was decided for the send before it holds for this one too. */
int gpupipe_send_cached_ipc_again(struct gpupipe_send *send)
{
	struct gpupipe_request *request = send->request;
	struct gpupipe_peer *peer = request->peer;
	const struct gpupipe_request *earlier =
		peer->endpoint->rndv.cached_ipc_send;
	unsigned int batch;

	request->moved = request->buffer.len;
	if (!gpupipe_cached_ipc_follows(request, earlier) ||
	    !earlier->awaits_answer || (request->flags & FI_INJECT) ||
	    request->domain->now < peer->rndv.map_again_at)
		return GPUPIPE_NEXT;
	gpupipe_cached_ipc_prepare_like(request, earlier);
	batch = gpupipe_batch_count(request);
	if (!send_cached(request, send->send_head, batch, false))
		return GPUPIPE_NEXT;
	gpupipe_batch_flush(request, request->moved, batch);
	return 0;
}
