/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "rndv/chunk.h"
#include "conn/route.h"
#include "mem/import.h"
#include "util/log.h"

#define LABEL_INDEX_BITS 20
#define LABEL_INDEX_MASK ((1U << LABEL_INDEX_BITS) - 1)
#define STALLED_TICKS 8
#define DEMOTING_THREADS 6
#define DEMOTED_LANE_MAX (512 * GPUPIPE_KIB)
/* Enough to keep any wire busy, and little enough to stay in cache. */
#define SHARE_MIN (4 * GPUPIPE_MIB)

struct gpupipe_chunk *gpupipe_chunk_get(struct gpupipe_rndv *rndv,
					size_t offset, size_t len)
{
	struct gpupipe_pool *pool = &rndv->peer->endpoint->rndv.chunks;
	struct gpupipe_chunk *chunk;

	if (pool->in_use > LABEL_INDEX_MASK ||
	    !(chunk = gpupipe_pool_get(pool)))
		return NULL;
	memset(chunk, 0, offsetof(struct gpupipe_chunk, copy));
	chunk->rndv = rndv;
	chunk->peer = rndv->peer;
	chunk->offset = offset;
	chunk->len = len;
	gpupipe_list_init(&chunk->wait_link);
	gpupipe_list_append(&rndv->chunks, &chunk->link);
	rndv->chunk_count++;
	return chunk;
}

static void detach(struct gpupipe_chunk *chunk)
{
	struct gpupipe_rndv *rndv = chunk->rndv;

	if (!rndv)
		return;
	gpupipe_list_remove(&chunk->link);
	rndv->chunk_count--;
	rndv->early_count -= chunk->early;
	chunk->rndv = NULL;
	if (chunk->rail)
		chunk->rail->load -= chunk->len;
}

static void unstage(struct gpupipe_chunk *chunk)
{
	enum gpupipe_reserve reserve = chunk->slot.slab->pool->reserve;
	struct gpupipe_peer *peer = chunk->peer;

	peer->rndv.staged[reserve] -= chunk->slot.size;
	if (reserve != GPUPIPE_RESERVE_RING)
		peer->endpoint->conns.stats.staging_bytes -= chunk->slot.size;
	peer->endpoint->rndv.staging_freed = true;
	gpupipe_staging_put(&chunk->slot);
	if (!gpupipe_list_empty(&peer->rndv.starved[reserve]))
		gpupipe_conn_ready(&peer->conn);
}

void gpupipe_chunk_put(struct gpupipe_chunk *chunk)
{
	struct gpupipe_endpoint *endpoint = chunk->peer->endpoint;

	gpupipe_trace(&chunk->range, NULL);
	detach(chunk);
	gpupipe_list_remove(&chunk->wait_link);
	if (chunk->slot.slab)
		unstage(chunk);
	if (chunk->import)
		gpupipe_import_put(
			chunk->import,
			!gpupipe_settings_of(endpoint)->ipc_cache_size);
	chunk->granted = false;
	if (!chunk->label_spent)
		gpupipe_pool_put(&endpoint->rndv.chunks, chunk);
}

uint32_t gpupipe_chunk_label(const struct gpupipe_chunk *chunk)
{
	uint64_t id = gpupipe_pool_id(chunk);

	return ((uint32_t) (id >> 33 << LABEL_INDEX_BITS) &
		~GPUPIPE_LABEL_SENT) |
	       ((uint32_t) id & LABEL_INDEX_MASK);
}

struct gpupipe_chunk *gpupipe_chunk_find(struct gpupipe_endpoint *endpoint,
					 uint32_t label)
{
	struct gpupipe_chunk *chunk = gpupipe_pool_at(&endpoint->rndv.chunks,
						      label & LABEL_INDEX_MASK);

	return chunk && gpupipe_chunk_label(chunk) == label ? chunk : NULL;
}

/* No peer gets all of a reserve, so one that stalls cannot starve the rest. */
static size_t share_of(const struct gpupipe_rndv *rndv,
		       enum gpupipe_reserve reserve)
{
	const struct gpupipe_endpoint *endpoint = rndv->peer->endpoint;
	size_t capacity =
		gpupipe_staging_capacity(&endpoint->rndv.staging[reserve]);
	size_t window = gpupipe_settings_of(endpoint)->inflight *
			gpupipe_rndv_chunk_max(endpoint, rndv->protocol);

	if (reserve == GPUPIPE_RESERVE_RING || rndv->striped)
		return capacity / 4 * 3;
	return gpupipe_min(capacity / 2, gpupipe_max(window, SHARE_MIN));
}

size_t gpupipe_chunks_least_share(const struct gpupipe_endpoint *endpoint)
{
	size_t capacity = gpupipe_staging_capacity(
		&endpoint->rndv.staging[GPUPIPE_RESERVE_RECEIVE]);

	return gpupipe_min(capacity / 2, SHARE_MIN);
}

static int wait_on(struct gpupipe_rndv *rndv, struct gpupipe_list *list)
{
	struct gpupipe_endpoint *endpoint = rndv->peer->endpoint;

	if (endpoint->rndv.waking == rndv) {
		gpupipe_list_prepend(list, &rndv->wait_link);
		endpoint->rndv.stalled = list;
	} else {
		gpupipe_list_append(list, &rndv->wait_link);
	}
	return -FI_EAGAIN;
}

/* The next waiter may need less staging, so it gets a try. */
void gpupipe_rndv_stop_waiting(struct gpupipe_rndv *rndv)
{
	if (gpupipe_list_empty(&rndv->wait_link))
		return;
	gpupipe_list_remove(&rndv->wait_link);
	rndv->peer->endpoint->rndv.staging_freed = true;
	gpupipe_conn_ready(&rndv->peer->conn);
}

static int take_slot(struct gpupipe_chunk *chunk, enum gpupipe_reserve reserve)
{
	struct gpupipe_endpoint *endpoint = chunk->peer->endpoint;
	struct gpupipe_stats *stats = &endpoint->conns.stats;
	int ret = gpupipe_staging_get(&endpoint->rndv.staging[reserve],
				      chunk->len, &chunk->slot);

	if (ret)
		return ret;
	chunk->peer->rndv.staged[reserve] += chunk->slot.size;
	if (reserve != GPUPIPE_RESERVE_RING)
		stats->staging_bytes += chunk->slot.size;
	stats->staging_bytes_peak =
		gpupipe_max(stats->staging_bytes_peak, stats->staging_bytes);
	if (chunk->rndv->gpu && !gpupipe_settings_of(endpoint)->no_cuda &&
	    !gpupipe_slot_pin(&chunk->slot, chunk->rndv->gpu))
		gpupipe_fell_back(endpoint, GPUPIPE_FALLBACK_PIN);
	return 0;
}

int gpupipe_chunk_stage(struct gpupipe_chunk *chunk,
			enum gpupipe_reserve reserve)
{
	struct gpupipe_rndv *rndv = chunk->rndv;
	struct gpupipe_peer *peer = chunk->peer;
	struct gpupipe_endpoint *endpoint = peer->endpoint;
	struct gpupipe_list *starved = &endpoint->rndv.starved[reserve];
	size_t held = peer->rndv.staged[reserve];
	int ret;

	if (reserve == GPUPIPE_RESERVE_EARLY)
		return take_slot(chunk, reserve);
	if (!gpupipe_list_empty(&rndv->wait_link))
		return -FI_EAGAIN;
	if (held && held + chunk->len > share_of(rndv, reserve))
		return wait_on(rndv, &peer->rndv.starved[reserve]);
	if (!gpupipe_list_empty(starved) && endpoint->rndv.waking != rndv)
		return wait_on(rndv, starved);

	ret = take_slot(chunk, reserve);
	if (ret == -FI_EAGAIN && reserve == GPUPIPE_RESERVE_RING &&
	    endpoint->rndv.staging[reserve].stalled_ticks >= STALLED_TICKS)
		ret = -FI_ENOSPC;
	if (ret == -FI_EAGAIN)
		return wait_on(rndv, starved);
	endpoint->rndv.waking = NULL;
	return ret;
}

void gpupipe_chunks_relieve(struct gpupipe_endpoint *endpoint)
{
	for (int i = 0; i < GPUPIPE_RESERVES; i++) {
		struct gpupipe_staging *pool = &endpoint->rndv.staging[i];

		if (gpupipe_list_empty(&endpoint->rndv.starved[i]) ||
		    ++pool->stalled_ticks < STALLED_TICKS)
			continue;
		pool->overdraft = i != GPUPIPE_RESERVE_RING;
		endpoint->rndv.staging_freed = true;
	}
}

/* Each gets one chunk and then goes to the back, until the first gets none. */
void gpupipe_chunks_wake(struct gpupipe_endpoint *endpoint,
			 struct gpupipe_list starved[GPUPIPE_RESERVES])
{
	for (int i = 0; i < GPUPIPE_RESERVES; i++) {
		endpoint->rndv.stalled = NULL;
		while (!gpupipe_list_empty(&starved[i]) &&
		       endpoint->rndv.stalled != &starved[i]) {
			struct gpupipe_rndv *rndv = gpupipe_list_pop(
				&starved[i], struct gpupipe_rndv, wait_link);

			endpoint->rndv.waking = rndv;
			rndv->advance(rndv);
			endpoint->rndv.waking = NULL;
		}
	}
}

void gpupipe_chunk_step(struct gpupipe_chunk *chunk, int err)
{
	struct gpupipe_rndv *rndv = chunk->rndv;

	chunk->state = GPUPIPE_CHUNK_IDLE;
	chunk->peer->conn.table->last_traffic = chunk->peer->conn.table->now;
	gpupipe_trace(&chunk->range, NULL);
	gpupipe_list_remove(&chunk->wait_link);
	if (!rndv) {
		gpupipe_chunk_put(chunk);
		return;
	}
	chunk->next(chunk, err);
	rndv->advance(rndv);
}

static void copied(struct gpupipe_copy *copy)
{
	gpupipe_chunk_step(gpupipe_container(copy, struct gpupipe_chunk, copy),
			   copy->err);
}

int gpupipe_chunk_copy(struct gpupipe_chunk *chunk,
		       const struct gpupipe_span *span, bool into_span)
{
	struct gpupipe_request *request = chunk->rndv->request;

	gpupipe_trace(&chunk->range,
		      into_span ? "gpupipe fill" : "gpupipe drain");
	gpupipe_copy_init(&chunk->copy, copied);
	if (gpupipe_chunk_joins(chunk))
		chunk->copy.series = chunk->rndv;
	if (!into_span && gpupipe_rndv_maps_blocks(chunk->rndv))
		gpupipe_scatter_fetch(&request->buffer, span,
				      request->domain->copier, &chunk->copy);
	else
		gpupipe_buffer_copy(&request->buffer, chunk->offset, span,
				    into_span, request->domain->copier,
				    &chunk->copy);
	if (!chunk->copy.pending)
		return chunk->copy.err;
	chunk->state = GPUPIPE_CHUNK_COPYING;
	return -FI_EINPROGRESS;
}

/*
 * Demoting takes an I/O thread a third longer. That pays only if the copy
 * engine is the limit: with many threads, unless a long exchange keeps them all
 * busy; or if a short message of a collective comes as one chunk, so that
 * nothing overlaps its copy.
 */
static bool demotes(const struct gpupipe_chunk *chunk)
{
	const struct gpupipe_peer *peer = chunk->peer;

	if (!chunk->rndv->gpu)
		return false;
	if (!chunk->pushing && chunk->rndv->len <= DEMOTED_LANE_MAX &&
	    gpupipe_rndv_keeps_lane(chunk->rndv))
		return true;
	return peer->endpoint->conns.stats.io_threads >= DEMOTING_THREADS &&
	       !(peer->rndv.staged[GPUPIPE_RESERVE_SEND] &&
		 peer->rndv.staged[GPUPIPE_RESERVE_RECEIVE]);
}

int gpupipe_chunk_route(struct gpupipe_chunk *chunk, unsigned int our_rail,
			unsigned int their_rail)
{
	struct gpupipe_rail *rail =
		chunk->peer->endpoint->conns.rails.at[our_rail];
	struct gpupipe_core_move *move = &chunk->move;
	const struct gpupipe_core_mr *mr;
	int ret = 0;

	if (their_rail != GPUPIPE_NO_RAIL)
		ret = gpupipe_route_address(&chunk->peer->conn, our_rail,
					    their_rail, &move->peer);
	if (ret)
		return ret;
	chunk->rail = rail;
	chunk->their_rail = (uint8_t) their_rail;
	rail->load += chunk->len;
	move->len = chunk->len;
	if (chunk->slot.slab) {
		move->base = chunk->slot.base;
		move->demotes = demotes(chunk);
		return gpupipe_block_desc(&chunk->slot.slab->block, rail,
					  &move->desc);
	}
	mr = gpupipe_rndv_mr(chunk->rndv, our_rail);
	move->base =
		chunk->rndv->request->buffer.segments[0].base + chunk->offset;
	move->desc = mr ? mr->desc : NULL;
	return 0;
}

static bool is_receive(const struct gpupipe_chunk *chunk)
{
	return chunk->move.kind == GPUPIPE_MOVE_RECEIVE;
}

static void moved(struct gpupipe_core_op *op, int err, size_t len)
{
	struct gpupipe_chunk *chunk =
		gpupipe_container(op, struct gpupipe_chunk, op);

	if (is_receive(chunk)) {
		chunk->rail->chunk_receives--;
		if (!err && len != chunk->len)
			err = -FI_EIO;
		chunk->label_spent = err && !chunk->rail->attr->threaded;
	} else {
		chunk->rail->chunk_transmits--;
	}
	if (!err)
		chunk->rail->bytes += chunk->move.len;
	gpupipe_chunk_step(chunk, err);
}

/* Half of the core's receive queue is left for packets. */
static int post(struct gpupipe_chunk *chunk)
{
	struct gpupipe_rail *rail = chunk->rail;
	int ret;

	if (is_receive(chunk) &&
	    rail->chunk_receives >= rail->attr->rx_size / 2)
		return -FI_EAGAIN;
	chunk->op.done = moved;
	gpupipe_trace(&chunk->range, "gpupipe move");
	ret = rail->ops->move(rail, &chunk->move, &chunk->op);
	if (ret)
		return ret;
	rail->chunk_receives += is_receive(chunk);
	rail->chunk_transmits += !is_receive(chunk);
	chunk->state = GPUPIPE_CHUNK_IN_CORE;
	gpupipe_list_remove(&chunk->wait_link);
	if (chunk->posted)
		chunk->posted(chunk);
	return 0;
}

/*
 * Receives have their own queue, so that they cannot block the sends that would
 * complete them.
 */
int gpupipe_chunk_move(struct gpupipe_chunk *chunk)
{
	struct gpupipe_list *blocked =
		&chunk->peer->rndv.blocked[!is_receive(chunk)];
	int ret = gpupipe_list_empty(blocked) ? post(chunk) : -FI_EAGAIN;

	if (ret != -FI_EAGAIN)
		return ret ? ret : -FI_EINPROGRESS;
	chunk->state = GPUPIPE_CHUNK_BLOCKED;
	gpupipe_trace(&chunk->range, "gpupipe wait for the core");
	gpupipe_list_append(blocked, &chunk->wait_link);
	gpupipe_conn_ready(&chunk->peer->conn);
	return -FI_EINPROGRESS;
}

void gpupipe_chunks_retry(struct gpupipe_peer *peer)
{
	for (int i = 0; i < 2; i++) {
		while (!gpupipe_list_empty(&peer->rndv.blocked[i])) {
			struct gpupipe_chunk *chunk = gpupipe_list_first(
				&peer->rndv.blocked[i], struct gpupipe_chunk,
				wait_link);
			int ret = chunk->rndv->request->err;

			if (!ret)
				ret = post(chunk);
			if (ret == -FI_EAGAIN) {
				gpupipe_conn_ready(&peer->conn);
				break;
			}
			peer->rndv.blocked_ticks = 0;
			if (ret)
				gpupipe_chunk_step(chunk, ret);
		}
	}
}

void gpupipe_chunks_give_up(struct gpupipe_peer *peer)
{
	while (!gpupipe_list_empty(&peer->rndv.blocked[1])) {
		struct gpupipe_chunk *chunk =
			gpupipe_list_first(&peer->rndv.blocked[1],
					   struct gpupipe_chunk, wait_link);

		if (!chunk->rail->index && !chunk->their_rail)
			break;
		GPUPIPE_WARN_ONCE(FI_LOG_EP_DATA,
				  "a peer cannot be reached over %s; see "
				  "FI_OFI_GPUPIPE_RAILS",
				  chunk->rail->name);
		if (chunk->their_rail)
			peer->conn.route.theirs &=
				~GPUPIPE_RAIL_BIT(chunk->their_rail);
		gpupipe_chunk_step(chunk, -FI_EHOSTUNREACH);
	}
}

void gpupipe_chunk_cancel(struct gpupipe_chunk *chunk)
{
	if (chunk->state == GPUPIPE_CHUNK_IN_CORE &&
	    (is_receive(chunk) || chunk->rail->attr->threaded))
		chunk->rail->ops->cancel(chunk->rail, &chunk->op);
}

/*
 * Staging that the core or peer may still touch is quarantined. The
 * application's memory cannot be, so its operation waits while the peer lives.
 */
void gpupipe_chunk_abandon(struct gpupipe_chunk *chunk)
{
	if (chunk->state == GPUPIPE_CHUNK_COPYING)
		return;
	if (chunk->state == GPUPIPE_CHUNK_IDLE ||
	    chunk->state == GPUPIPE_CHUNK_BLOCKED) {
		gpupipe_chunk_put(chunk);
		return;
	}
	if (!gpupipe_list_empty(&chunk->wait_link))
		return;
	gpupipe_list_append(&chunk->peer->endpoint->rndv.quarantine,
			    &chunk->wait_link);
	chunk->releases = chunk->peer->conn.health.releases;
	if (chunk->slot.slab)
		detach(chunk);
	gpupipe_chunk_cancel(chunk);
}

static bool may_reuse(const struct gpupipe_chunk *chunk)
{
	const struct gpupipe_peer *peer = chunk->peer;

	if (chunk->state == GPUPIPE_CHUNK_IN_CORE)
		return false;
	return chunk->releases != peer->conn.health.releases ||
	       (peer->conn.local &&
		gpupipe_process_gone(peer->conn.identity.pid));
}

void gpupipe_chunks_expire(struct gpupipe_endpoint *endpoint, bool all)
{
	struct gpupipe_chunk *chunk;

	gpupipe_list_foreach_safe(&endpoint->rndv.quarantine, chunk,
				  wait_link) {
		struct gpupipe_rndv *rndv = chunk->rndv;

		if (!all &&
		    ++chunk->quarantine_ticks <= GPUPIPE_QUARANTINE_TICKS)
			continue;
		/* The peer may copy it before it reads our BYE. */
		if (all && chunk->state == GPUPIPE_CHUNK_OFFERED)
			gpupipe_slot_abandon(&chunk->slot);
		if (all || may_reuse(chunk))
			gpupipe_chunk_put(chunk);
		else if (gpupipe_conn_dead(&chunk->peer->conn))
			detach(chunk);
		if (rndv)
			rndv->advance(rndv);
	}
}

/* Every grant is answered: by its data, or by a refusal. */
void gpupipe_chunk_refuse(struct gpupipe_chunk *chunk, int err)
{
	struct gpupipe_rndv *rndv = chunk->rndv;
	bool goes_on = rndv->failover && chunk->pushing && !rndv->request->err;
	struct gpupipe_wire_notice notice = {.id = chunk->move.label,
					     .value = goes_on,
					     .err = (uint32_t) -err};

	/* Nobody waits for an early chunk, or for one of an earlier round. */
	if (!chunk->early && !chunk->stale && !rndv->over) {
		if (!goes_on)
			gpupipe_request_fail(rndv->request, err);
		if (rndv->protocol->flow == GPUPIPE_FLOW_GRANTS)
			gpupipe_txq_notice(&rndv->peer->conn,
					   GPUPIPE_RECORD_REFUSE, notice);
	}
	gpupipe_chunk_put(chunk);
}

int gpupipe_chunk_offer(struct gpupipe_chunk *chunk,
			struct gpupipe_wire_offered *body)
{
	const struct gpupipe_block *block = &chunk->slot.slab->block;

	body->offer.offset = chunk->offset;
	body->offer.len = chunk->len;
	body->offer.proto = chunk->rndv->protocol->id;
	body->offer.mapping.size = block->size;
	body->offer.mapping.position =
		(uint64_t) (chunk->slot.base - block->base);
	gpupipe_rndv_send_offer(chunk->rndv, body);
	chunk->state = GPUPIPE_CHUNK_OFFERED;
	gpupipe_trace(&chunk->range, "gpupipe wait for the receiver");
	return -FI_EINPROGRESS;
}
