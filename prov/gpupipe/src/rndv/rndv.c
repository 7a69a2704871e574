/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "conn/sockets.h"
#include "rndv/rndv.h"
#include "conn/rails.h"
#include "mem/import.h"
#include "mem/layout.h"
#include "rndv/chunk.h"
#include "rndv/select.h"

/* Handing a chunk to a thread costs a few us, which a smaller one cannot win
 * back. */
#define STRIPE_MIN (128 * GPUPIPE_KIB)
/* Every rail's window of chunks must fit in a peer's share of staging. */
#define STRIPE_MAX (768 * GPUPIPE_KIB)

/* With the default STAGING_SIZE. */
#define STAGING_UNIT (64 * GPUPIPE_KIB)

/* Until a protocol is agreed, the peer has no access to the buffer. */
static const struct gpupipe_proto undecided = {.flow = GPUPIPE_FLOW_GRANTS};

struct gpupipe_rndv *gpupipe_rndv_open(struct gpupipe_request *request,
				       void (*advance)(struct gpupipe_rndv *),
				       struct gpupipe_gpu *gpu)
{
	struct gpupipe_peer *peer = request->peer;
	struct gpupipe_rndv *rndv =
		gpupipe_pool_get(&peer->endpoint->rndv.transfers);

	if (!rndv)
		return NULL;
	memset(rndv, 0, offsetof(struct gpupipe_rndv, mrs));
	rndv->request = request;
	rndv->peer = peer;
	rndv->advance = advance;
	rndv->gpu = gpu;
	rndv->batch = 1;
	rndv->protocol = &undecided;
	gpupipe_list_init(&rndv->chunks);
	gpupipe_list_init(&rndv->wait_link);
	request->rndv = rndv;
	gpupipe_request_ref(request);
	gpupipe_rails_open_stripes(&peer->endpoint->conns);
	return rndv;
}

void gpupipe_rndv_close(struct gpupipe_rndv *rndv)
{
	struct gpupipe_request *request = rndv->request;

	gpupipe_rndv_withdraw(rndv);
	gpupipe_rndv_stop_waiting(rndv);
	for (int i = 0; i < 2; i++) {
		if (rndv->imports[i])
			gpupipe_import_put(
				rndv->imports[i],
				!request->domain->settings.ipc_cache_size);
	}
	gpupipe_pool_put(&rndv->peer->endpoint->rndv.transfers, rndv);
	request->rndv = NULL;
	gpupipe_request_unref(request);
}

/* On one host, a NIC is used for device memory only if it is asked for. */
bool gpupipe_rndv_reachable(struct gpupipe_rndv *rndv)
{
	const struct gpupipe_buffer *buffer = &rndv->request->buffer;
	struct gpupipe_endpoint *endpoint = rndv->peer->endpoint;

	if (!gpupipe_buffer_is_range(buffer) ||
	    !gpupipe_may_use_buffers(endpoint))
		return false;
	if (!rndv->gpu)
		return true;
	if (gpupipe_rndv_inlines(rndv, rndv->len))
		return false;
	if (rndv->peer->conn.local &&
	    gpupipe_settings_of(endpoint)->protocol == GPUPIPE_PROTOCOL_AUTO)
		return false;
	return buffer->segments[0].memory.kind == GPUPIPE_MEMORY_DEVICE &&
	       !gpupipe_buffer_fenced(buffer, endpoint->domain->copier) &&
	       gpupipe_rails_reach(&endpoint->conns, rndv->gpu);
}

/* A cached key would let a late write land after the buffer is handed back. */
static int register_host(struct gpupipe_rndv *rndv, unsigned int index,
			 uint64_t access)
{
	struct gpupipe_rail *rail = rndv->peer->endpoint->conns.rails.at[index];
	struct gpupipe_mr_request request = {
		.base = rndv->request->buffer.segments[0].base,
		.len = rndv->len,
		.access = access,
		.exact = access & FI_REMOTE_WRITE,
	};
	bool remote = access & (FI_REMOTE_READ | FI_REMOTE_WRITE);
	int ret;

	if ((rndv->mr_rails & GPUPIPE_RAIL_BIT(index)) ||
	    (!remote && !rail->attr->needs_local_mr))
		return 0;
	ret = rail->ops->register_memory(rail, &request, &rndv->mrs[index]);
	if (!ret)
		rndv->mr_rails |= GPUPIPE_RAIL_BIT(index);
	return ret;
}

/* One entry serves every protocol in a direction. A flush needs read access. */
static int register_device(struct gpupipe_rndv *rndv, uint64_t access)
{
	struct gpupipe_endpoint *endpoint = rndv->peer->endpoint;
	struct gpupipe_rail *rail =
		endpoint->conns.rails.at[GPUPIPE_RAIL_DEVICE];
	const uint64_t inbound = FI_READ | FI_RECV | FI_REMOTE_WRITE;
	int ret;

	if (rndv->registration)
		return 0;
	if (access == FI_RECV && !rail->receives_on_device)
		return -FI_EOPNOTSUPP;
	access = FI_REMOTE_READ |
		 (access & inbound ? inbound : FI_SEND | FI_WRITE);
	if (!rail->attr->reports_writes)
		access &= ~FI_REMOTE_WRITE;

	endpoint->conns.rails.context = rndv->gpu->context;
	ret = gpupipe_regcache_get(&endpoint->rndv.regcache, rail,
				   &rndv->request->buffer.segments[0], access,
				   &rndv->mrs[GPUPIPE_RAIL_DEVICE],
				   &rndv->registration);
	if (!ret && !rndv->registration->mr.fid)
		rndv->mr_rails |= GPUPIPE_RAIL_BIT(GPUPIPE_RAIL_DEVICE);
	return ret;
}

int gpupipe_rndv_register(struct gpupipe_rndv *rndv, unsigned int rails,
			  uint64_t access)
{
	int ret = 0;

	if (rndv->gpu)
		return register_device(rndv, access);
	gpupipe_rails_foreach(rails, index)
	{
		if (!ret)
			ret = register_host(rndv, index, access);
	}
	return ret;
}

/* After a failure the peer may not know that the transfer is over. */
void gpupipe_rndv_withdraw(struct gpupipe_rndv *rndv)
{
	const struct gpupipe_segment *segment = rndv->request->buffer.segments;

	gpupipe_rails_foreach(rndv->mr_rails, index)
		gpupipe_core_mr_close(&rndv->mrs[index]);
	rndv->mr_rails = 0;
	if (rndv->cookie)
		atomic_store(&rndv->cookie, 0);
	if (!rndv->registration)
		return;
	gpupipe_regcache_put(rndv->registration);
	rndv->registration = NULL;
	if (rndv->request->err)
		gpupipe_regcache_revoke(&rndv->peer->endpoint->rndv.regcache,
					segment->base, segment->len);
}

const struct gpupipe_core_mr *gpupipe_rndv_mr(const struct gpupipe_rndv *rndv,
					      unsigned int index)
{
	if (rndv->mr_rails & GPUPIPE_RAIL_BIT(index))
		return &rndv->mrs[index];
	return rndv->registration ? &rndv->registration->mr : NULL;
}

size_t gpupipe_rndv_chunk_max(const struct gpupipe_endpoint *endpoint,
			      const struct gpupipe_proto *protocol)
{
	size_t max = gpupipe_settings_of(endpoint)->chunk_size;

	if (protocol->staging == GPUPIPE_RESERVE_RING)
		return gpupipe_min(max, protocol->chunk_max);
	if (max == GPUPIPE_SIZE_AUTO)
		max = protocol->chunk_max
			      ? protocol->chunk_max
			      : gpupipe_chunk_max(endpoint->rndv.wire_rate);
	if (protocol->uses_rails)
		max = gpupipe_min(max,
				  endpoint->domain->core->attr.max_msg_size);
	return gpupipe_min(
		max, endpoint->rndv.staging[GPUPIPE_RESERVE_SEND].slab_size);
}

void gpupipe_rndv_stripe(struct gpupipe_rndv *rndv, bool among_others)
{
	struct gpupipe_conn *conn = &rndv->peer->conn;
	size_t stripes = among_others ? 1 : 2;

	rndv->striped = !conn->local &&
			rndv->len >= stripes * STRIPE_MIN / rndv->batch &&
			gpupipe_sockets_open(conn->table);
}

bool gpupipe_rndv_keeps_lane(const struct gpupipe_rndv *rndv)
{
	int rails =
		__builtin_popcount(gpupipe_sockets_shared(&rndv->peer->conn));

	return rndv->striped && rails > 1 && rndv->request->lane.count >= rails;
}

size_t gpupipe_rndv_stripe_len(const struct gpupipe_rndv *rndv,
			       const struct gpupipe_proto *protocol)
{
	const struct gpupipe_peer *peer = rndv->peer;
	size_t max = gpupipe_rndv_chunk_max(peer->endpoint, protocol), share;
	unsigned int width =
		rndv->striped
			? gpupipe_sockets_width(&peer->conn,
						peer->endpoint->rndv.wire_rate,
						1)
			: 0;

	if (width < 2 || !protocol->uses_rails || gpupipe_rndv_keeps_lane(rndv))
		return max;
	share = gpupipe_min(rndv->len, GPUPIPE_SOCKET_RAILS * STRIPE_MAX) *
		rndv->batch / width;
	/* Stripes of whole units lie end to end in staging. */
	share = gpupipe_max(gpupipe_round_up(share, STAGING_UNIT), STRIPE_MIN);
	return gpupipe_min(gpupipe_min(share, STRIPE_MAX), max);
}

struct gpupipe_select_input
gpupipe_select_input_of(const struct gpupipe_request *request,
			const struct gpupipe_gpu *gpu, unsigned int batch)
{
	const struct gpupipe_peer *peer = request->peer;
	enum gpupipe_memory_kind kind = gpupipe_buffer_kind(&request->buffer);
	struct gpupipe_select_input input = {
		.len = request->buffer.len,
		.sender = kind,
		.receiver = kind,
		.abilities =
			GPUPIPE_CAN_REACH_SENDER | GPUPIPE_CAN_REACH_RECEIVER,
		.forced = request->domain->settings.protocol,
		.batch = batch,
	};

	if (request->domain->core->attr.reads)
		input.abilities |= GPUPIPE_CAN_READ;
	if (peer->conn.ipc)
		input.abilities |= GPUPIPE_CAN_MAP | GPUPIPE_CAN_RING;
	if (peer->conn.local)
		input.abilities |= GPUPIPE_CAN_SHARE | GPUPIPE_CAN_CMA;
	if (gpu && gpupipe_gpu_takes_turns(gpu) &&
	    !gpupipe_conn_same_process(&peer->conn) &&
	    !gpupipe_buffer_needs_kernel(&request->buffer))
		input.time_slice_ns = gpu->lone_copy_ns;
	return input;
}

void gpupipe_rndv_abort(struct gpupipe_rndv *rndv, int err)
{
	gpupipe_request_fail(rndv->request, err);
	rndv->advance(rndv);
}

void gpupipe_rndv_abandon(struct gpupipe_rndv *rndv, int err)
{
	struct gpupipe_chunk *chunk;

	rndv->over = true;
	rndv->request->answer_id = 0;
	gpupipe_list_foreach_safe(&rndv->chunks, chunk, link)
		gpupipe_chunk_abandon(chunk);
	gpupipe_rndv_abort(rndv, err);
}

void gpupipe_rndv_decline(struct gpupipe_rndv *rndv,
			  enum gpupipe_fallback reason)
{
	rndv->running = false;
	gpupipe_fell_back(rndv->peer->endpoint, reason);
	gpupipe_txq_notice(&rndv->peer->conn, GPUPIPE_RECORD_DECLINE,
			   (struct gpupipe_wire_notice){.id = rndv->their_id,
							.value = reason,
							.round = rndv->round});
}

void gpupipe_rndv_send_offer(struct gpupipe_rndv *rndv,
			     struct gpupipe_wire_offered *body)
{
	body->receiver_id = rndv->their_id;
	body->round = rndv->round;
	gpupipe_txq_control(&rndv->peer->conn, GPUPIPE_RECORD_OFFER, body,
			    sizeof(*body));
}

void gpupipe_rndv_tell_error(struct gpupipe_peer *peer,
			     enum gpupipe_record_type type, uint64_t id,
			     int err)
{
	gpupipe_txq_notice(
		&peer->conn, type,
		(struct gpupipe_wire_notice){.id = id, .err = (uint32_t) -err});
}

void gpupipe_rndv_fall_back(struct gpupipe_rndv *rndv,
			    enum gpupipe_fallback reason, unsigned int lost)
{
	if (rndv->reselect)
		return;
	rndv->reselect = true;
	gpupipe_fell_back(rndv->peer->endpoint, reason);
	rndv->abilities &= ~lost;
	/* These would fail again for the next message. */
	if (reason == GPUPIPE_FALLBACK_IPC_OPEN)
		rndv->peer->rndv.barred |= GPUPIPE_CAN_MAP | GPUPIPE_CAN_RING;
	else if (reason == GPUPIPE_FALLBACK_SHARED ||
		 reason == GPUPIPE_FALLBACK_CMA)
		rndv->peer->rndv.barred |= lost;
}
