/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "rndv/sender.h"
#include "rndv/cached_ipc.h"
#include "rndv/chunk.h"
#include "rndv/protocols.h"
#include "rndv/select.h"

/* How long sends stay eager after the receiver has declined to map one. */
#define MAP_BACKOFF (10 * GPUPIPE_MSEC)
/* What the GPU copies in about the time of a handshake. */
#define EARLY_MAX GPUPIPE_MIB
/* On a fast wire, a smaller chunk takes longer to copy than to send. */
#define EARLY_CHUNK_DMA (192 * GPUPIPE_KIB)
/* Starting more copies at once would only delay sending the first. */
#define FILLS_AHEAD 2

static void filled(struct gpupipe_chunk *chunk, int err)
{
	chunk->filled = true;
	if (chunk->stale)
		gpupipe_chunk_put(chunk);
	else if (err)
		gpupipe_chunk_refuse(chunk, err);
}

static int fill(struct gpupipe_chunk *chunk, enum gpupipe_reserve reserve)
{
	struct gpupipe_span span;
	int ret = chunk->slot.slab ? 0 : gpupipe_chunk_stage(chunk, reserve);

	if (ret)
		return ret;
	span = gpupipe_slot_span(&chunk->slot, chunk->len);
	chunk->next = filled;
	ret = gpupipe_chunk_copy(chunk, &span, true);
	chunk->filled = !ret;
	return ret;
}

size_t gpupipe_sender_stage_early(struct gpupipe_rndv *rndv,
				  const struct gpupipe_proto *protocol)
{
	size_t cost = gpupipe_rndv_keeps_lane(rndv) ? 0 : protocol->chunk_cost;
	size_t len = gpupipe_chunk_len(cost, rndv->len, 0,
				       gpupipe_rndv_stripe_len(rndv, protocol),
				       rndv->batch);
	size_t end = protocol->uses_rails && rndv->batch == 1
			     ? gpupipe_min(rndv->len, EARLY_MAX)
			     : 0;
	size_t offset = 0;

	if (end && !rndv->request->domain->core->attr.sockets)
		len = gpupipe_min(len, EARLY_CHUNK_DMA);
	do {
		struct gpupipe_chunk *chunk = gpupipe_chunk_get(
			rndv, offset, gpupipe_min(len, rndv->len - offset));
		int ret;

		if (!chunk)
			break;
		chunk->early = true;
		rndv->early_count++;
		/* The RTS should not wait while the others are started. */
		ret = offset || gpupipe_chunk_joins(chunk)
			      ? gpupipe_chunk_stage(chunk,
						    GPUPIPE_RESERVE_EARLY)
			      : fill(chunk, GPUPIPE_RESERVE_EARLY);
		if (ret && ret != -FI_EINPROGRESS) {
			gpupipe_chunk_put(chunk);
			break;
		}
		offset += len;
	} while (offset < end && rndv->early_count < GPUPIPE_SOCKET_RAILS);
	return rndv->early_count ? len : 0;
}

static bool needs_fill(const struct gpupipe_chunk *chunk)
{
	const struct gpupipe_rndv *rndv = chunk->rndv;

	return !chunk->filled &&
	       (chunk->early || rndv->protocol->flow == GPUPIPE_FLOW_CHUNKS ||
		gpupipe_path_stages_sender(rndv->request->path) ||
		gpupipe_rndv_inlines(rndv, chunk->len));
}

/* Takes an idle chunk through its next stages. */
static int drive(struct gpupipe_chunk *chunk, bool in_turn)
{
	struct gpupipe_rndv *rndv = chunk->rndv;
	const struct gpupipe_proto *protocol = rndv->protocol;
	bool offered = protocol->flow == GPUPIPE_FLOW_CHUNKS;
	int ret = rndv->request->err;

	if (!ret && needs_fill(chunk))
		ret = fill(chunk, protocol->staging);
	if (!ret)
		ret = chunk->early || (offered && !in_turn)
			      ? -FI_EINPROGRESS
			      : protocol->send_chunk(chunk);
	if (ret != -FI_ENOSPC || !offered)
		return ret;
	gpupipe_rndv_decline(rndv, protocol->refusal);
	return -FI_EAGAIN;
}

/* Offers go out in order, so that the receiver can check that they cover all.
 */
static void drive_all(struct gpupipe_rndv *rndv)
{
	size_t fills_left = rndv->protocol->flow == GPUPIPE_FLOW_GRANTS
				    ? FILLS_AHEAD
				    : SIZE_MAX;
	struct gpupipe_chunk *chunk;
	bool in_turn = true;

	if (gpupipe_rndv_is_announced(rndv) && !rndv->request->err)
		return;
	gpupipe_list_foreach_safe(&rndv->chunks, chunk, link) {
		int ret = -FI_EINPROGRESS;

		if (chunk->stale || (!fills_left && needs_fill(chunk)))
			continue;
		if (chunk->state == GPUPIPE_CHUNK_IDLE)
			ret = drive(chunk, in_turn);
		if (ret == -FI_EAGAIN)
			return;
		if (ret != -FI_EINPROGRESS) {
			gpupipe_chunk_refuse(chunk, ret);
			continue;
		}
		in_turn &=
			chunk->early || chunk->state == GPUPIPE_CHUNK_OFFERED;
		fills_left -= chunk->state == GPUPIPE_CHUNK_COPYING &&
			      !gpupipe_chunk_joins(chunk);
	}
}

/* The early chunk at the next offset, or NULL. */
static struct gpupipe_chunk *next_early(const struct gpupipe_rndv *rndv)
{
	struct gpupipe_chunk *chunk;

	if (!rndv->early_count)
		return NULL;
	gpupipe_list_foreach(&rndv->chunks, chunk, link) {
		if (chunk->early && chunk->offset == rndv->issued)
			return chunk;
	}
	return NULL;
}

/* An early chunk stands in for one that is no longer. */
static struct gpupipe_chunk *next_chunk(struct gpupipe_rndv *rndv, size_t len)
{
	struct gpupipe_chunk *chunk = next_early(rndv);

	if (chunk && len <= chunk->len) {
		chunk->early = false;
		chunk->len = len;
		rndv->early_count--;
	} else {
		chunk = gpupipe_chunk_get(rndv, rndv->issued, len);
	}
	rndv->issued += len;
	if (!chunk)
		gpupipe_request_fail(rndv->request, -FI_ENOMEM);
	return chunk;
}

static void cut_chunks(struct gpupipe_rndv *rndv)
{
	struct gpupipe_endpoint *endpoint = rndv->peer->endpoint;
	size_t max = gpupipe_rndv_chunk_max(endpoint, rndv->protocol);
	const struct gpupipe_chunk *early;

	while (rndv->issued < rndv->len && (early = next_early(rndv)))
		next_chunk(rndv,
			   gpupipe_min(early->len, rndv->len - rndv->issued));
	while (rndv->issued < rndv->len && !rndv->request->err &&
	       rndv->chunk_count < gpupipe_settings_of(endpoint)->inflight)
		next_chunk(rndv, gpupipe_chunk_len(rndv->protocol->chunk_cost,
						   rndv->len, rndv->issued, max,
						   rndv->batch));
}

/* The receiver is done with a round. What the GPU or the core has comes later.
 */
static void discard_chunks(struct gpupipe_rndv *rndv, bool keep_early)
{
	struct gpupipe_chunk *chunk;

	gpupipe_rndv_stop_waiting(rndv);
	gpupipe_list_foreach_safe(&rndv->chunks, chunk, link) {
		if (chunk->early && keep_early)
			continue;
		rndv->early_count -= chunk->early;
		chunk->early = false;
		if (!chunk->stale)
			gpupipe_chunk_cancel(chunk);
		chunk->stale = true;
		if (chunk->state != GPUPIPE_CHUNK_COPYING &&
		    chunk->state != GPUPIPE_CHUNK_IN_CORE)
			gpupipe_chunk_put(chunk);
	}
}

static void advance(struct gpupipe_rndv *rndv)
{
	struct gpupipe_request *request = rndv->request;

	if (!rndv->round && rndv->early_count && !rndv->over)
		drive_all(rndv);
	if (rndv->running && !rndv->over) {
		if (rndv->protocol->flow == GPUPIPE_FLOW_CHUNKS)
			cut_chunks(rndv);
		drive_all(rndv);
		/* Pushed data needs nothing more of us once the core is done.
		 */
		rndv->over = rndv->moved == rndv->len && !rndv->wants_fin &&
			     rndv->protocol->flow == GPUPIPE_FLOW_GRANTS;
	}
	if (request->err && rndv->their_id && !rndv->over && !rndv->aborted) {
		rndv->aborted = true;
		gpupipe_rndv_tell_error(rndv->peer, GPUPIPE_RECORD_ABORT,
					rndv->their_id, request->err);
	}
	if (!rndv->over)
		return;
	discard_chunks(rndv, false);
	if (!rndv->chunk_count)
		gpupipe_rndv_close(rndv);
}

struct gpupipe_rndv *gpupipe_sender_open(struct gpupipe_request *request,
					 struct gpupipe_gpu *gpu,
					 unsigned int batch)
{
	struct gpupipe_rndv *rndv = gpupipe_rndv_open(request, advance, gpu);

	if (rndv) {
		rndv->len = request->buffer.len;
		rndv->batch = (unsigned int) gpupipe_min(batch, UINT8_MAX);
	}
	return rndv;
}

static struct gpupipe_rndv *sender_of(const struct gpupipe_request *request)
{
	struct gpupipe_rndv *rndv = request ? request->rndv : NULL;

	return rndv && rndv->advance == advance && !rndv->over ? rndv : NULL;
}

static struct gpupipe_rndv *find(struct gpupipe_peer *peer, uint64_t id)
{
	return sender_of(gpupipe_request_find(peer, id));
}

static struct gpupipe_request *find_cached_ipc(struct gpupipe_peer *peer,
					       uint64_t id)
{
	struct gpupipe_request *request = gpupipe_request_find(peer, id);

	return request && request->cached_ipc && request->awaits_answer
		       ? request
		       : NULL;
}

/* The receiver did not use the mapping, so the send needs a full transfer. */
static struct gpupipe_rndv *open_cached_ipc(struct gpupipe_request *request)
{
	struct gpupipe_rndv *rndv =
		gpupipe_sender_open(request, request->buffer.segments[0].gpu,
				    request->peer->tx.batch);

	if (rndv) {
		rndv->abilities = GPUPIPE_CACHED_IPC_ABILITIES;
		rndv->has_offer = rndv->wants_fin = true;
	} else {
		gpupipe_request_fail(request, -FI_ENOMEM);
	}
	gpupipe_request_answered(request);
	return rndv;
}

/* The receiver may ask only for abilities that the RTS listed. */
static bool acceptable(const struct gpupipe_rndv *rndv,
		       const struct gpupipe_wire_cts *cts)
{
	const struct gpupipe_proto *protocol = gpupipe_proto_by_id(cts->proto);
	unsigned int able =
		rndv->abilities &
		gpupipe_select_input_of(rndv->request, rndv->gpu, 1).abilities;

	if (!protocol || cts->path >= GPUPIPE_PATHS || !cts->len ||
	    cts->len > rndv->len || !cts->receiver_id ||
	    cts->offset >= cts->len ||
	    (cts->offset && protocol->flow != GPUPIPE_FLOW_GRANTS) ||
	    (rndv->running && rndv->protocol->flow == GPUPIPE_FLOW_GRANTS &&
	     !rndv->failover))
		return false;
	return !(gpupipe_selection_needs(protocol, cts->path) & ~able);
}

static void start_protocol(struct gpupipe_rndv *rndv)
{
	const struct gpupipe_proto *protocol = rndv->protocol;
	struct gpupipe_wire_offered body = {0};
	int ret = 0;

	if (protocol->send_start)
		ret = protocol->send_start(rndv);
	else if (protocol->offer &&
		 !(ret = gpupipe_sender_offer(rndv, protocol, &body.offer)))
		gpupipe_rndv_send_offer(rndv, &body);
	if (ret)
		gpupipe_rndv_decline(rndv, protocol->refusal);
}

int gpupipe_sender_cts(struct gpupipe_peer *peer,
		       const struct gpupipe_wire_cts *cts)
{
	struct gpupipe_request *cached = find_cached_ipc(peer, cts->sender_id);
	struct gpupipe_rndv *rndv =
		cached ? open_cached_ipc(cached) : find(peer, cts->sender_id);

	if (!rndv) {
		gpupipe_rndv_tell_error(peer, GPUPIPE_RECORD_ABORT,
					cts->receiver_id, -FI_ECONNRESET);
		return 0;
	}
	if (!acceptable(rndv, cts))
		return -FI_EINVAL;

	rndv->protocol = gpupipe_proto_by_id(cts->proto);
	discard_chunks(rndv, rndv->protocol->flow != GPUPIPE_FLOW_BUFFER &&
				     gpupipe_path_stages_sender(cts->path));
	rndv->their_id = cts->receiver_id;
	rndv->round = cts->round;
	rndv->request->moved = cts->len;
	rndv->request->path = cts->path;
	rndv->issued = rndv->moved = cts->offset;
	rndv->failover = cts->failover;
	rndv->wants_fin |= rndv->failover;
	rndv->len = cts->len;
	rndv->running = true;
	if (!rndv->request->err)
		start_protocol(rndv);
	advance(rndv);
	return 0;
}

static bool grant_fits(const struct gpupipe_rndv *rndv,
		       const struct gpupipe_wire_grant *grant)
{
	const struct gpupipe_staging *staging =
		&rndv->peer->endpoint->rndv.staging[GPUPIPE_RESERVE_SEND];

	return rndv->running && rndv->protocol->flow == GPUPIPE_FLOW_GRANTS &&
	       grant->offset == rndv->issued && grant->len &&
	       grant->len <= rndv->len - rndv->issued &&
	       grant->len <= staging->slab_size &&
	       rndv->chunk_count <= 16 * GPUPIPE_WIRE_CHUNKS_MAX &&
	       grant->index < GPUPIPE_RAIL_INDEXES;
}

int gpupipe_sender_grant(struct gpupipe_peer *peer,
			 const struct gpupipe_wire_grant *grant)
{
	struct gpupipe_rndv *rndv = find(peer, grant->sender_id);
	struct gpupipe_chunk *chunk = NULL;

	if (rndv && !rndv->request->err) {
		if (!grant_fits(rndv, grant))
			return -FI_EINVAL;
		chunk = next_chunk(rndv, grant->len);
	}
	if (chunk) {
		chunk->their_rail = grant->index;
		chunk->move.kind =
			grant->tagged ? GPUPIPE_MOVE_SEND : GPUPIPE_MOVE_WRITE;
		chunk->move.addr = grant->addr;
		chunk->move.key = grant->key;
		chunk->move.label = grant->label;
	} else {
		gpupipe_rndv_tell_error(
			peer, GPUPIPE_RECORD_REFUSE, grant->label,
			rndv ? rndv->request->err : -FI_ECONNRESET);
	}
	if (rndv)
		advance(rndv);
	return 0;
}

int gpupipe_sender_release(struct gpupipe_peer *peer,
			   const struct gpupipe_wire_notice *notice)
{
	struct gpupipe_rndv *rndv = find(peer, notice->id);
	struct gpupipe_chunk *chunk;

	if (!rndv || notice->round != rndv->round)
		return 0;
	gpupipe_list_foreach(&rndv->chunks, chunk, link) {
		if (chunk->state == GPUPIPE_CHUNK_OFFERED &&
		    chunk->offset == notice->value) {
			gpupipe_chunk_put(chunk);
			advance(rndv);
			return 0;
		}
	}
	return -FI_EINVAL;
}

static void learn_outcome(struct gpupipe_request *request,
			  const struct gpupipe_wire_notice *notice)
{
	const struct gpupipe_rndv *rndv = request->rndv;

	if ((!rndv || (rndv->has_offer && rndv->gpu)) &&
	    notice->path != GPUPIPE_PATH_IPC)
		request->peer->rndv.map_again_at =
			request->domain->now + MAP_BACKOFF;
	if (!rndv || !rndv->running ||
	    rndv->protocol->flow != GPUPIPE_FLOW_GRANTS)
		request->path = notice->path;
	request->moved = notice->value;
}

int gpupipe_sender_fin(struct gpupipe_peer *peer,
		       const struct gpupipe_wire_notice *notice)
{
	struct gpupipe_request *request =
		gpupipe_request_find(peer, notice->id);
	struct gpupipe_rndv *rndv = sender_of(request);

	if (!rndv && !(request && request->awaits_answer))
		return 0;
	if (rndv || request->cached_ipc) {
		if (notice->path >= GPUPIPE_PATHS ||
		    notice->value > request->buffer.len)
			return -FI_EINVAL;
		learn_outcome(request, notice);
	}
	gpupipe_request_fail(request, gpupipe_wire_error(notice->err));
	if (rndv) {
		rndv->over = true;
		advance(rndv);
	} else {
		gpupipe_request_answered(request);
	}
	return 0;
}
