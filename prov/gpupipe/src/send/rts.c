/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "conn/sockets.h"
#include "send/rts.h"
#include "conn/rails.h"
#include "rndv/protocols.h"
#include "rndv/sender.h"
#include "send/send.h"

/* On a time-sliced GPU, a smaller batch of tiny messages is faster eagerly. */
#define BATCH_MIN 8
/* A peer that has just written to us is polling, and will answer at once. */
#define POLLING_TIME (500 * GPUPIPE_USEC)

static bool mappable(const struct gpupipe_request *request)
{
	const struct gpupipe_buffer *buffer = &request->buffer;
	const struct gpupipe_memory *memory = &buffer->segments[0].memory;
	const struct gpupipe_view *view = buffer->segments[0].view;

	return memory->kind == GPUPIPE_MEMORY_DEVICE &&
	       (buffer->scatter ? gpupipe_scatter_mappable(buffer)
				: buffer->count == 1) &&
	       (!view || (view->uniform && view->allocation_count == 1)) &&
	       (memory->exportable ||
		gpupipe_conn_same_process(&request->peer->conn)) &&
	       !gpupipe_buffer_fenced(buffer, request->domain->copier);
}

bool gpupipe_rts_maps(const struct gpupipe_request *request,
		      const struct gpupipe_gpu *gpu, unsigned int batch)
{
	struct gpupipe_select_input input;

	if (!request->peer->conn.ipc || !mappable(request))
		return false;
	input = gpupipe_select_input_of(request, gpu, batch);
	return gpupipe_select(&input).protocol == &gpupipe_proto_ipc;
}

bool gpupipe_rts_pays(const struct gpupipe_request *request,
		      const struct gpupipe_gpu *gpu, unsigned int batch)
{
	struct gpupipe_peer *peer = request->peer;

	if (batch < BATCH_MIN && request->buffer.len <= GPUPIPE_OP_INJECT_MAX &&
	    (!peer->gpu.known || gpupipe_gpu_takes_turns(gpu)))
		return false;
	/* Unlike an eager send, it cannot end without the peer. */
	if (peer->tx.device_sends < BATCH_MIN &&
	    gpupipe_now() - peer->conn.health.last_heard > POLLING_TIME)
		return false;
	return request->domain->now >= peer->rndv.map_again_at;
}

static unsigned int own_abilities(struct gpupipe_rndv *rndv)
{
	unsigned int abilities = GPUPIPE_CAN_READ | GPUPIPE_CAN_SHARE;

	if (gpupipe_rndv_reachable(rndv))
		abilities |=
			GPUPIPE_CAN_REACH_SENDER | GPUPIPE_CAN_REACH_RECEIVER;
	if (!rndv->gpu && gpupipe_rndv_reachable(rndv))
		abilities |= GPUPIPE_CAN_CMA;
	if (mappable(rndv->request))
		abilities |= GPUPIPE_CAN_MAP;
	if (gpupipe_buffer_kind(&rndv->request->buffer) ==
		    GPUPIPE_MEMORY_DEVICE &&
	    !gpupipe_conn_same_process(&rndv->peer->conn))
		abilities |= GPUPIPE_CAN_RING;
	if (gpupipe_rndv_is_announced(rndv))
		abilities &=
			GPUPIPE_CAN_REACH_SENDER | GPUPIPE_CAN_REACH_RECEIVER;
	return abilities;
}

/* Guesses that the receiver's buffer is like ours, and prepares for that. */
static struct gpupipe_selection guess(struct gpupipe_rndv *rndv,
				      struct gpupipe_wire_offer *offer)
{
	struct gpupipe_select_input input =
		gpupipe_select_input_of(rndv->request, rndv->gpu, rndv->batch);

	input.striped =
		rndv->striped && gpupipe_sockets_shared(&rndv->peer->conn);
	if (input.striped)
		rndv->abilities &= ~GPUPIPE_CAN_READ;
	for (;;) {
		struct gpupipe_selection selection;

		input.abilities &= rndv->abilities;
		selection = gpupipe_select(&input);
		rndv->has_offer = selection.protocol->offer;
		if (!rndv->has_offer ||
		    !gpupipe_sender_offer(rndv, selection.protocol, offer))
			return selection;
		gpupipe_fell_back(rndv->peer->endpoint,
				  selection.protocol->refusal);
		rndv->abilities &= ~gpupipe_selection_needs(selection.protocol,
							    selection.path);
	}
}

static size_t describe(struct gpupipe_rndv *rndv, struct gpupipe_rts_body *body)
{
	struct gpupipe_endpoint *endpoint = rndv->peer->endpoint;
	const struct gpupipe_settings *settings = gpupipe_settings_of(endpoint);
	struct gpupipe_selection selection;
	uint32_t early_len = 0;

	rndv->abilities = own_abilities(rndv);
	gpupipe_rndv_stripe(rndv, !rndv->gpu && gpupipe_rndv_has_others(rndv));
	selection = guess(rndv, &body->offer);
	gpupipe_rails_tell(&rndv->peer->conn);
	if (rndv->gpu && gpupipe_path_stages_sender(selection.path) &&
	    !gpupipe_rndv_is_announced(rndv))
		early_len = (uint32_t) gpupipe_sender_stage_early(
			rndv, selection.protocol);

	body->rts = (struct gpupipe_wire_rts){
		.len = rndv->len,
		.chunk_max = gpupipe_rts_chunk_max(endpoint),
		.early_len = early_len,
		.early_count = (uint8_t) rndv->early_count,
		.memory = gpupipe_buffer_kind(&rndv->request->buffer),
		.abilities = (uint8_t) rndv->abilities,
		.protocol = settings->protocol,
		.batch = (uint8_t) rndv->batch,
	};
	if (!rndv->has_offer)
		return sizeof(body->rts);
	if (body->offer.has_layout)
		body->layout = rndv->layout;
	return sizeof(body->rts) + gpupipe_wire_offer_size(&body->offer);
}

/* describe() may queue control records, so the packet is reserved after it. */
int gpupipe_send_rts(struct gpupipe_send *send)
{
	struct gpupipe_request *request = send->request;
	struct gpupipe_rndv *rndv = NULL;
	struct gpupipe_rts_body body;
	struct gpupipe_wire_record *record;
	struct gpupipe_packet *packet;
	size_t len;

	/* A batch's record needs one of the larger packets, which run out. */
	if ((send->send_head->record.flags & GPUPIPE_RECORD_BATCH) &&
	    !gpupipe_txq_reserve(&request->peer->conn,
				 send->head_len + sizeof(body), true))
		return -FI_EAGAIN;
	if (send->len)
		rndv = gpupipe_sender_open(request, send->gpu, send->batch);
	if (!rndv)
		return -FI_ENOMEM;
	rndv->wants_fin = gpupipe_send_wants_answer(send);
	len = describe(rndv, &body);
	packet = gpupipe_txq_reserve(&request->peer->conn, send->head_len + len,
				     request->peer->tx.device_sends > 1);
	if (!packet) {
		gpupipe_rndv_abandon(rndv, -FI_ENOMEM);
		return 0;
	}
	record = gpupipe_send_write_head(send, packet, GPUPIPE_RECORD_RTS);
	record->size = (uint32_t) (send->head_len + len);
	gpupipe_rts_prefetchable(request, record);
	memcpy((char *) record + send->head_len, &body, len);
	gpupipe_packet_commit(packet, record->size);
	return 0;
}
