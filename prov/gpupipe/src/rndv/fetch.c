/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "conn/sockets.h"
#include "rndv/fetch.h"
#include "conn/route.h"
#include "mem/import.h"
#include "rndv/select.h"

#define ROUNDS_MAX 16
#define ENOUGH_THREADS 3
/* With so much queued, an I/O thread can bear a pause in the control traffic.
 */
#define BACKLOG (3 * GPUPIPE_MIB)
/* A shorter stretch measures its start-up more than the wire. */
#define RATE_SAMPLE_MIN (512 * GPUPIPE_KIB)

static void learn_rate(const struct gpupipe_rndv *rndv)
{
	struct gpupipe_endpoint *endpoint = rndv->peer->endpoint;
	double seconds =
		(double) (gpupipe_now() - rndv->started + 1) / GPUPIPE_SEC;
	uint64_t rate =
		(uint64_t) ((double) (rndv->moved - rndv->resume_at) / seconds);

	/* A transfer that shared the wire says little, so the figure decays
	 * slowly. */
	if (rndv->moved == rndv->len)
		endpoint->rndv.wire_rate -= endpoint->rndv.wire_rate / 64;
	endpoint->rndv.wire_rate = gpupipe_max(rate, endpoint->rndv.wire_rate);
}

static void drained(struct gpupipe_chunk *chunk, int err)
{
	struct gpupipe_rndv *rndv = chunk->rndv;

	gpupipe_request_fail(rndv->request, err);
	rndv->moved += chunk->len;
	if (rndv->started && !rndv->reselect &&
	    rndv->moved >= rndv->resume_at + RATE_SAMPLE_MIN)
		learn_rate(rndv);
	/* FIN releases the last one. */
	if (rndv->protocol->flow == GPUPIPE_FLOW_CHUNKS &&
	    rndv->moved < rndv->len && !rndv->over)
		gpupipe_txq_notice(
			&rndv->peer->conn, GPUPIPE_RECORD_RELEASE,
			(struct gpupipe_wire_notice){.id = rndv->their_id,
						     .value = chunk->offset,
						     .round = rndv->round});
	gpupipe_chunk_put(chunk);
}

static void drain(struct gpupipe_chunk *chunk, const struct gpupipe_span *span)
{
	int ret;

	chunk->next = drained;
	ret = gpupipe_chunk_copy(chunk, span, false);
	if (ret != -FI_EINPROGRESS)
		drained(chunk, ret);
}

/* A socket rail reconnects by itself. A NIC is not tried again with this peer.
 */
static void fail_over(struct gpupipe_chunk *chunk)
{
	struct gpupipe_rndv *rndv = chunk->rndv;
	unsigned int index = chunk->rail->index;

	if (index && index < GPUPIPE_RAIL_DEVICE)
		chunk->peer->conn.route.theirs &= ~GPUPIPE_RAIL_BIT(index);
	if (!rndv->reselect || chunk->offset < rndv->resume_at)
		rndv->resume_at = chunk->offset;
	chunk->peer->endpoint->conns.stats.rail_failovers += !rndv->reselect;
	rndv->reselect = true;
	/* Rails that keep failing must not keep the message from arriving. */
	rndv->striped &= rndv->round < ROUNDS_MAX / 2;
}

/* A chunk that cannot be read can be pushed, and one that is lost, pushed
 * again. */
static void drop(struct gpupipe_chunk *chunk, int err)
{
	struct gpupipe_rndv *rndv = chunk->rndv;

	if (!rndv->request->err && rndv->protocol->flow == GPUPIPE_FLOW_BUFFER)
		gpupipe_rndv_fall_back(rndv, GPUPIPE_FALLBACK_READ,
				       GPUPIPE_CAN_READ);
	else if (!rndv->request->err && rndv->failover && chunk->rail &&
		 rndv->round < ROUNDS_MAX)
		fail_over(chunk);
	else
		gpupipe_request_fail(rndv->request, err);
	gpupipe_chunk_put(chunk);
}

static void landed(struct gpupipe_chunk *chunk, int err)
{
	struct gpupipe_span span;

	if (!err)
		err = chunk->rndv->request->err;
	if (err) {
		drop(chunk, err);
		return;
	}
	chunk->peer->conn.health.silent_ticks = 0;
	if (!chunk->slot.slab) {
		drained(chunk, 0);
		return;
	}
	chunk->rail->load -= chunk->len;
	chunk->rail = NULL;
	span = gpupipe_slot_span(&chunk->slot, chunk->len);
	drain(chunk, &span);
}

static unsigned int least_loaded(const struct gpupipe_rndv *rndv,
				 unsigned int mask)
{
	struct gpupipe_rail *const *rails =
		rndv->peer->endpoint->conns.rails.at;
	unsigned int best = (unsigned int) __builtin_ctz(mask);

	gpupipe_rails_foreach(mask, index)
	{
		if (rails[index]->load < rails[best]->load)
			best = index;
	}
	return best;
}

/* The caller's thread moves one chunk at a time while all lanes are behind. */
static bool caller_helps(const struct gpupipe_rndv *rndv,
			 const struct gpupipe_rail *least_busy)
{
	const struct gpupipe_rails *rails = &rndv->peer->endpoint->conns.rails;

	return least_busy->load >= BACKLOG && !rails->at[0]->load &&
	       !rails->socket_nics && rndv->rails == GPUPIPE_RAIL_BIT(0) &&
	       gpupipe_rndv_keeps_lane(rndv);
}

/* A transfer that keeps its lane leaves it only once that is a chunk behind. */
static unsigned int rail_for(const struct gpupipe_chunk *chunk,
			     unsigned int mask)
{
	const struct gpupipe_rndv *rndv = chunk->rndv;
	struct gpupipe_rail *const *rails =
		rndv->peer->endpoint->conns.rails.at;
	struct gpupipe_lane lane = rndv->request->lane;
	size_t slack = gpupipe_rndv_keeps_lane(rndv) ? chunk->len : 0;
	unsigned int best = least_loaded(rndv, mask), own;

	if (!lane.count)
		return best;
	if (caller_helps(rndv, rails[best]))
		return 0;
	for (int i = lane.index % __builtin_popcount(mask); i; i--)
		mask &= mask - 1;
	own = (unsigned int) __builtin_ctz(mask);
	return rails[own]->load <= rails[best]->load + slack ? own : best;
}

/* The caller's thread joins in only while the I/O threads are few. */
static unsigned int rails_now(const struct gpupipe_rndv *rndv)
{
	struct gpupipe_conn *conn = &rndv->peer->conn;
	unsigned int sockets;

	if (!rndv->striped || rndv->protocol->flow != GPUPIPE_FLOW_GRANTS)
		return rndv->rails;
	sockets = gpupipe_sockets_ready(
		conn, gpupipe_sockets_width(
			      conn, rndv->peer->endpoint->rndv.wire_rate,
			      rndv->peer->endpoint->rndv.transfers.in_use));
	if (__builtin_popcount(sockets) >=
	    (conn->table->rails.socket_nics ? 1 : (int) ENOUGH_THREADS))
		return sockets;
	return sockets | rndv->rails;
}

static bool next_is_early(const struct gpupipe_rndv *rndv)
{
	return rndv->issued <
	       (size_t) rndv->rts.early_len * rndv->rts.early_count;
}

static size_t next_len(const struct gpupipe_rndv *rndv)
{
	const struct gpupipe_endpoint *endpoint = rndv->peer->endpoint;
	size_t limit =
		gpupipe_min(gpupipe_rndv_chunk_max(endpoint, rndv->protocol),
			    rndv->rts.chunk_max);
	size_t max = gpupipe_rndv_stripe_len(rndv, rndv->protocol);
	size_t left = rndv->len - rndv->issued;
	bool pushed = rndv->protocol->flow == GPUPIPE_FLOW_GRANTS;

	if (pushed)
		max = gpupipe_min(max, limit);
	if (pushed && next_is_early(rndv))
		return gpupipe_min(gpupipe_min(rndv->rts.early_len, limit),
				   left);
	if (rndv->request->path != GPUPIPE_PATH_DIRECT &&
	    !gpupipe_rndv_keeps_lane(rndv))
		return gpupipe_chunk_len(rndv->protocol->chunk_cost, rndv->len,
					 rndv->issued, max, rndv->batch);
	/* With no copy to overlap and one rail, cutting gains nothing. */
	if (!pushed && __builtin_popcount(rndv->rails) == 1)
		max = endpoint->domain->core->attr.max_msg_size;
	return gpupipe_min(max, left);
}

static int issue_one(struct gpupipe_rndv *rndv, unsigned int rails,
		     gpupipe_fetch_fn *start)
{
	struct gpupipe_chunk *chunk =
		gpupipe_chunk_get(rndv, rndv->issued, next_len(rndv));
	int ret = 0;

	if (!chunk)
		return -FI_ENOMEM;
	if (gpupipe_path_stages_receiver(rndv->request->path) ||
	    gpupipe_rndv_inlines(rndv, chunk->len))
		ret = gpupipe_chunk_stage(chunk, GPUPIPE_RESERVE_RECEIVE);
	if (ret) {
		gpupipe_chunk_put(chunk);
		return ret;
	}
	rndv->issued += chunk->len;
	chunk->next = landed;
	ret = start(chunk, rail_for(chunk, rails));
	if (ret != -FI_EINPROGRESS)
		drop(chunk, ret);
	return 0;
}

void gpupipe_fetch_issue(struct gpupipe_rndv *rndv, gpupipe_fetch_fn *start)
{
	size_t inflight = gpupipe_settings_of(rndv->peer->endpoint)->inflight;
	unsigned int rails = rails_now(rndv);
	size_t window =
		gpupipe_min(inflight * (size_t) __builtin_popcount(rails),
			    GPUPIPE_WIRE_CHUNKS_MAX);
	int ret = 0;

	/* The sender has staged these already. */
	if (next_is_early(rndv))
		window = gpupipe_max(window, gpupipe_min(rndv->rts.early_count,
							 GPUPIPE_SOCKET_RAILS));
	while (!ret && rndv->issued < rndv->len && rndv->chunk_count < window &&
	       !rndv->reselect && !rndv->request->err)
		ret = issue_one(rndv, rails, start);
	if (ret != -FI_EAGAIN)
		gpupipe_request_fail(rndv->request, ret);
}

int gpupipe_fetch_mapped(struct gpupipe_rndv *rndv,
			 struct gpupipe_import *import,
			 const struct gpupipe_wire_offer *offer,
			 struct gpupipe_span *span)
{
	struct gpupipe_chunk *chunk =
		gpupipe_chunk_get(rndv, rndv->issued, span->len);

	if (!chunk) {
		if (import)
			gpupipe_import_put(import, false);
		gpupipe_request_fail(rndv->request, -FI_ENOMEM);
		return 0;
	}
	chunk->import = import;
	if (import && !gpupipe_rndv_fits(rndv, offer->mapping.position,
					 chunk->len, import->size)) {
		gpupipe_chunk_put(chunk);
		return -FI_EACCES;
	}
	if (import)
		*span = gpupipe_import_span(import, offer->mapping.position,
					    chunk->len);
	rndv->issued += chunk->len;
	drain(chunk, span);
	return 0;
}

unsigned int gpupipe_fetch_rails(const struct gpupipe_rndv *rndv)
{
	return rndv->gpu && !gpupipe_path_stages_receiver(rndv->request->path)
		       ? GPUPIPE_RAIL_BIT(GPUPIPE_RAIL_DEVICE)
		       : gpupipe_route_stripes(&rndv->peer->conn);
}

bool gpupipe_fetch_register(struct gpupipe_rndv *rndv, uint64_t access)
{
	if (!rndv->len || gpupipe_path_stages_receiver(rndv->request->path) ||
	    !gpupipe_rndv_register(rndv, rndv->rails, access))
		return true;
	gpupipe_fell_back(rndv->peer->endpoint, GPUPIPE_FALLBACK_REGISTRATION);
	rndv->abilities &= ~GPUPIPE_CAN_REACH_RECEIVER;
	return false;
}
