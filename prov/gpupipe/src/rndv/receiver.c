/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "rndv/receiver.h"
#include "conn/rails.h"
#include "rndv/chunk.h"
#include "rndv/flush.h"
#include "rndv/protocols.h"
#include "rndv/select.h"
#include "util/log.h"

static void weigh_abilities(struct gpupipe_rndv *rndv)
{
	const struct gpupipe_wire_rts *rts = &rndv->rts;

	rndv->batch = (unsigned int) gpupipe_max(rts->batch, 1);
	rndv->abilities = rts->abilities & ~GPUPIPE_CAN_REACH_RECEIVER;
	if (gpupipe_rndv_reachable(rndv))
		rndv->abilities |= GPUPIPE_CAN_REACH_RECEIVER;
	if (!rndv->gpu)
		rndv->abilities &= ~(GPUPIPE_CAN_MAP | GPUPIPE_CAN_RING);
	else if (rndv->peer->conn.ipc && rts->memory == GPUPIPE_MEMORY_DEVICE &&
		 !(rts->abilities & GPUPIPE_CAN_MAP))
		gpupipe_fell_back(rndv->peer->endpoint,
				  GPUPIPE_FALLBACK_IPC_EXPORT);
}

static struct gpupipe_selection select_for(const struct gpupipe_rndv *rndv,
					   enum gpupipe_protocol forced)
{
	struct gpupipe_select_input input =
		gpupipe_select_input_of(rndv->request, rndv->gpu, rndv->batch);

	input.len = rndv->len;
	input.sender = rndv->rts.memory;
	input.abilities &= rndv->abilities & ~rndv->peer->rndv.barred;
	input.forced = forced;
	if (rndv->has_offer && rndv->offer.has_layout)
		input.time_slice_ns = 0;
	input.striped = rndv->striped;
	return gpupipe_select(&input);
}

static bool try_selection(struct gpupipe_rndv *rndv,
			  struct gpupipe_selection selection)
{
	gpupipe_rndv_withdraw(rndv);
	rndv->protocol = selection.protocol;
	rndv->request->path = selection.path;
	return !selection.protocol->recv_start ||
	       selection.protocol->recv_start(rndv);
}

static void choose_protocol(struct gpupipe_rndv *rndv)
{
	struct gpupipe_endpoint *endpoint = rndv->peer->endpoint;
	enum gpupipe_protocol forced = gpupipe_settings_of(endpoint)->protocol;
	struct gpupipe_selection selection;

	if (forced == GPUPIPE_PROTOCOL_AUTO)
		forced = rndv->rts.protocol;
	do
		selection = select_for(rndv, forced);
	while (!try_selection(rndv, selection));
	endpoint->conns.stats.path_reason = selection.reason;

	if (gpupipe_selection_obeys(selection, forced))
		return;
	gpupipe_fell_back(endpoint, GPUPIPE_FALLBACK_FORCED);
	GPUPIPE_WARN_ONCE(FI_LOG_EP_DATA,
			  "the path that FI_OFI_GPUPIPE_PROTOCOL forces cannot "
			  "be had; taking %s, since %s",
			  gpupipe_path_name(selection.path), selection.reason);
}

static void send_cts(struct gpupipe_rndv *rndv)
{
	struct gpupipe_wire_cts cts = {
		.sender_id = rndv->their_id,
		.receiver_id = gpupipe_pool_id(rndv->request),
		.len = rndv->len,
		.offset = rndv->issued,
		.failover = rndv->failover,
		.proto = rndv->protocol->id,
		.path = rndv->request->path,
		.round = ++rndv->round,
	};

	rndv->has_offer = false;
	gpupipe_rails_tell(&rndv->peer->conn);
	gpupipe_txq_control(&rndv->peer->conn, GPUPIPE_RECORD_CTS, &cts,
			    sizeof(cts));
}

static void start_round(struct gpupipe_rndv *rndv)
{
	gpupipe_rndv_stop_waiting(rndv);
	rndv->reselect = false;
	choose_protocol(rndv);
	if (rndv->protocol->flow != GPUPIPE_FLOW_GRANTS)
		rndv->resume_at = 0;
	rndv->issued = rndv->moved = rndv->resume_at;
	rndv->started = rndv->protocol->uses_rails ? gpupipe_now() : 0;
	if (rndv->len && !gpupipe_rndv_is_offered(rndv))
		send_cts(rndv);
}

static void issue(struct gpupipe_rndv *rndv)
{
	enum gpupipe_flow flow = rndv->protocol->flow;

	if (rndv->issued < rndv->len &&
	    (flow == GPUPIPE_FLOW_GRANTS ||
	     (flow == GPUPIPE_FLOW_BUFFER && rndv->has_offer)))
		rndv->protocol->recv_progress(rndv, &rndv->offer, rndv->len);
}

static void finish(struct gpupipe_rndv *rndv)
{
	struct gpupipe_request *request = rndv->request;
	bool pushed = rndv->protocol->flow == GPUPIPE_FLOW_GRANTS && rndv->len;

	if (!pushed || rndv->wants_fin || rndv->failover || request->err)
		gpupipe_request_answer(request);
	gpupipe_rndv_close(rndv);
}

/* A sender that waits only in case a rail fails need not wait for our GPU. */
static void release_sender(struct gpupipe_rndv *rndv)
{
	struct gpupipe_request *request = rndv->request;

	if (!rndv->failover || rndv->wants_fin || request->err ||
	    !request->answer_id || !gpupipe_receiver_has_all(rndv))
		return;
	gpupipe_request_answer(request);
	request->answer_id = 0;
}

static void advance(struct gpupipe_rndv *rndv)
{
	struct gpupipe_request *request = rndv->request;

	while (!request->err && (!rndv->reselect || !rndv->chunk_count)) {
		if (rndv->reselect)
			start_round(rndv);
		issue(rndv);
		if (!rndv->reselect)
			break;
	}
	if (rndv->chunk_count)
		release_sender(rndv);
	if (rndv->chunk_count || (!request->err && rndv->moved < rndv->len))
		return;
	if (!request->err && rndv->registration && !rndv->flushed &&
	    !rndv->flushing)
		gpupipe_flush_request(rndv);
	if (!rndv->flushing)
		finish(rndv);
}

/* A sender that expects to stripe does not let us read. */
static bool is_among_others(const struct gpupipe_rndv *rndv)
{
	return rndv->rts.memory == GPUPIPE_MEMORY_HOST &&
	       (!(rndv->rts.abilities & GPUPIPE_CAN_READ) ||
		gpupipe_rndv_has_others(rndv));
}

int gpupipe_receiver_start(struct gpupipe_request *request,
			   struct gpupipe_gpu *gpu, bool wants_fin,
			   const struct gpupipe_wire_rts *rts,
			   const struct gpupipe_wire_offer *offer)
{
	struct gpupipe_rndv *rndv = gpupipe_rndv_open(request, advance, gpu);

	if (!rndv)
		return -FI_ENOMEM;
	rndv->their_id = request->answer_id;
	rndv->len = request->moved;
	rndv->wants_fin = wants_fin;
	rndv->rts = *rts;
	rndv->has_offer = offer;
	if (offer)
		rndv->offer = *offer;
	if (offer && offer->has_layout)
		memcpy(&rndv->layout, offer + 1, sizeof(rndv->layout));
	rndv->reselect = true;
	weigh_abilities(rndv);
	if (rndv->peer->conn.route.theirs & GPUPIPE_SOCKET_MASK)
		gpupipe_rndv_stripe(rndv, is_among_others(rndv));
	advance(rndv);
	return 0;
}

bool gpupipe_receiver_has_all(const struct gpupipe_rndv *rndv)
{
	const struct gpupipe_chunk *chunk;

	if (rndv->advance != advance || rndv->issued < rndv->len ||
	    rndv->reselect || !rndv->protocol->uses_rails)
		return false;
	gpupipe_list_foreach(&rndv->chunks, chunk, link) {
		if (chunk->state != GPUPIPE_CHUNK_COPYING)
			return false;
	}
	return true;
}

static struct gpupipe_rndv *find(struct gpupipe_peer *peer, uint64_t id)
{
	struct gpupipe_request *request = gpupipe_request_find(peer, id);
	struct gpupipe_rndv *rndv = request ? request->rndv : NULL;

	return rndv && rndv->advance == advance && !rndv->over ? rndv : NULL;
}

static struct gpupipe_rndv *find_in_round(struct gpupipe_peer *peer,
					  uint64_t id, uint8_t round)
{
	struct gpupipe_rndv *rndv = find(peer, id);

	return rndv && rndv->round == round && !rndv->reselect &&
			       !rndv->request->err
		       ? rndv
		       : NULL;
}

/* The rails that we registered for may not be those that it offers. */
static int take_whole(struct gpupipe_rndv *rndv,
		      const struct gpupipe_wire_offer *offer)
{
	if (rndv->has_offer || !gpupipe_offer_covers(offer, rndv->len))
		return -FI_EINVAL;
	rndv->offer = *offer;
	rndv->has_offer = true;
	rndv->reselect = rndv->protocol->uses_rails;
	return 0;
}

static int take_chunk(struct gpupipe_rndv *rndv,
		      const struct gpupipe_wire_offer *offer)
{
	if (offer->offset != rndv->issued || !offer->len ||
	    offer->len > rndv->len - rndv->issued ||
	    rndv->chunk_count > GPUPIPE_WIRE_CHUNKS_MAX)
		return -FI_EINVAL;
	rndv->protocol->recv_progress(rndv, offer, offer->len);
	return 0;
}

int gpupipe_receiver_offered(struct gpupipe_peer *peer,
			     const struct gpupipe_wire_offered *offered)
{
	struct gpupipe_rndv *rndv =
		find_in_round(peer, offered->receiver_id, offered->round);
	int ret;

	if (!rndv)
		return 0;
	if (offered->offer.proto != rndv->protocol->id ||
	    offered->offer.has_layout)
		return -FI_EINVAL;
	ret = (rndv->protocol->flow == GPUPIPE_FLOW_CHUNKS
		       ? take_chunk
		       : take_whole)(rndv, &offered->offer);
	advance(rndv);
	return ret;
}

int gpupipe_receiver_declined(struct gpupipe_peer *peer,
			      const struct gpupipe_wire_notice *notice)
{
	struct gpupipe_rndv *rndv =
		find_in_round(peer, notice->id, notice->round);

	if (!rndv)
		return 0;
	if (rndv->protocol->flow == GPUPIPE_FLOW_GRANTS ||
	    notice->value >= GPUPIPE_FALLBACKS || rndv->flushing)
		return -FI_EINVAL;
	gpupipe_rndv_fall_back(rndv, (enum gpupipe_fallback) notice->value,
			       rndv->protocol->needs);
	advance(rndv);
	return 0;
}

static int error_of(const struct gpupipe_wire_notice *notice)
{
	return notice->err ? gpupipe_wire_error(notice->err) : -FI_EREMOTEIO;
}

int gpupipe_receiver_refused(struct gpupipe_peer *peer,
			     const struct gpupipe_wire_notice *notice)
{
	struct gpupipe_chunk *chunk =
		gpupipe_chunk_find(peer->endpoint, (uint32_t) notice->id);

	if (!chunk || chunk->peer != peer || !chunk->granted ||
	    chunk->state == GPUPIPE_CHUNK_COPYING)
		return 0;
	if (chunk->rndv && !(notice->value && chunk->rndv->failover))
		gpupipe_request_fail(chunk->rndv->request, error_of(notice));
	if (chunk->state == GPUPIPE_CHUNK_GRANTED)
		gpupipe_chunk_step(chunk, error_of(notice));
	else if (chunk->rndv)
		gpupipe_chunk_cancel(chunk);
	return 0;
}

int gpupipe_receiver_aborted(struct gpupipe_peer *peer,
			     const struct gpupipe_wire_notice *notice)
{
	struct gpupipe_rndv *rndv = find(peer, notice->id);

	if (rndv)
		gpupipe_rndv_abort(rndv, error_of(notice));
	return 0;
}

void gpupipe_receiver_written(struct gpupipe_rail *rail, uint32_t label)
{
	struct gpupipe_chunk *chunk = gpupipe_chunk_find(
		gpupipe_container(rail->owner, struct gpupipe_endpoint, conns),
		label & ~GPUPIPE_LABEL_SENT);
	bool lost = label & GPUPIPE_LABEL_SENT;

	if (!chunk || chunk->state != GPUPIPE_CHUNK_GRANTED ||
	    chunk->rail != rail)
		return;
	if (!lost)
		rail->bytes += chunk->len;
	gpupipe_chunk_step(chunk, lost ? -FI_ECONNRESET : 0);
}
