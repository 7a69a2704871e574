/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <assert.h>
#include <stdlib.h>

#include "engine/transmit.h"
#include "conn/reset.h"
#include "engine/progress.h"
#include "engine/reclaim.h"
#include "request/describe.h"
#include "request/devices.h"
#include "request/order.h"
#include "rma/batch.h"
#include "rndv/deliver.h"
#include "send/batch.h"
#include "send/follow.h"
#include "send/protocols.h"

/* Operations under way with one peer, past which a post gets -FI_EAGAIN. */
#define SERVED_MAX (GPUPIPE_SERVED_MAX / 4)

static int start(struct gpupipe_request *request,
		 struct gpupipe_send_head *send_head)
{
	int ret = gpupipe_send(request, send_head);

	if (!ret) {
		request->class = gpupipe_class_of(request->verb);
		request->peer->ops.active[request->class]++;
	}
	return ret;
}

static inline bool must_wait(const struct gpupipe_request *request)
{
	if (request->buffer.held && gpupipe_send_is_held(request))
		return true;
	if (gpupipe_order_only_sends(request->peer) &&
	    !(request->flags & FI_FENCE))
		return false;
	return gpupipe_order_blocks(request->peer,
				    gpupipe_class_of(request->verb),
				    request->order, request->flags);
}

void gpupipe_transmit_resume(struct gpupipe_peer *peer)
{
	while (!gpupipe_list_empty(&peer->ops.backlog)) {
		struct gpupipe_request *request = gpupipe_list_first(
			&peer->ops.backlog, struct gpupipe_request, link);
		int ret;

		if (must_wait(request) || (request == peer->rma.open_batch &&
					   !gpupipe_rma_batch_is_due(peer)))
			return;
		gpupipe_list_remove(&request->link);
		assert(request->heap);
		ret = start(request, request->heap);
		if (ret == -FI_EAGAIN) {
			gpupipe_list_prepend(&peer->ops.backlog,
					     &request->link);
			gpupipe_conn_ready(&peer->conn);
			return;
		}
		peer->ops.backlog_count--;
		/* A message may have its payload there. */
		if (request->verb > GPUPIPE_VERB_TAGGED) {
			free(request->heap);
			request->heap = NULL;
		}
		gpupipe_request_fail(request, ret);
		gpupipe_request_unref(request);
	}
}

static int admit(struct gpupipe_peer *peer, const struct gpupipe_op *op)
{
	const unsigned int *active = peer->ops.active;
	int ret = gpupipe_conn_prepare(&peer->conn);

	if (ret)
		return ret;
	if (peer->conn.txq.data_count >= GPUPIPE_TXQ_MAX)
		return -FI_EAGAIN;
	if (op->verb > GPUPIPE_VERB_TAGGED &&
	    active[GPUPIPE_CLASS_WRITE] + active[GPUPIPE_CLASS_READ] +
			    active[GPUPIPE_CLASS_ATOMIC] +
			    peer->ops.backlog_count + peer->rma.batched >=
		    SERVED_MAX)
		return -FI_EAGAIN;
	return 0;
}

static int transmit(const struct gpupipe_send *send)
{
	const struct gpupipe_binding *binding = send->binding;
	const struct gpupipe_op *op = send->op;
	struct gpupipe_peer *peer = send->peer;
	struct gpupipe_request *request =
		gpupipe_request_get(peer->endpoint->domain, op->verb, binding);
	struct gpupipe_send_head send_head;
	int ret;

	if (!request)
		return -FI_ENOMEM;
	gpupipe_request_adopt(request, op, gpupipe_describe_result(op));
	gpupipe_request_bind(request, peer);
	request->order = binding->order;
	ret = gpupipe_send_describe(send, request, &send_head);
	/* Results land later, behind kernels that may be waiting for them. */
	if (!ret && (request->result.flags & FI_READ))
		ret = gpupipe_devices_sync(request->domain, &request->buffer);
	if (!ret && request->buffer.has_device &&
	    gpupipe_batch_retry_inject(peer, op, true))
		ret = GPUPIPE_RETRY_INJECT;
	if (!ret && request->buffer.follows)
		ret = gpupipe_send_follow(request);
	if (!ret)
		ret = gpupipe_list_empty(&peer->ops.backlog) &&
				      !must_wait(request)
			      ? start(request, &send_head)
			      : gpupipe_send_later(request, &send_head);
	if (!ret) {
		gpupipe_request_posted(request);
		gpupipe_request_unref(request);
		return 0;
	}
	gpupipe_send_unfollow(request);
	gpupipe_request_put(request);
	return ret;
}

/* Polling lets the earlier batches move while the application goes on posting.
 */
static GPUPIPE_RARE bool join_batch(struct gpupipe_peer *peer,
				    const struct gpupipe_binding *binding,
				    const struct gpupipe_op *op)
{
	struct gpupipe_domain *domain = peer->endpoint->domain;
	bool joined = gpupipe_rma_batch_join(peer, binding, op);

	if (!peer->rma.open_batch)
		gpupipe_transmit_resume(peer);
	if (joined && !peer->rma.open_batch)
		gpupipe_domain_poll(domain, false);
	if (joined)
		gpupipe_domain_touch(domain);
	return joined;
}

ssize_t gpupipe_post_transmit(struct gpupipe_endpoint *endpoint,
			      const struct gpupipe_binding *binding,
			      const struct gpupipe_op *op)
{
	struct gpupipe_buffer buffer;
	struct gpupipe_send send;
	struct gpupipe_peer *peer;
	int ret = gpupipe_peer_get(endpoint, op->addr, &peer);

	gpupipe_assert_locked(&endpoint->domain->lock);
	if (ret)
		return ret;
	if (peer->rma.open_batch && join_batch(peer, binding, op))
		return 0;
	if (gpupipe_reclaim_holds(peer, op))
		return -FI_EAGAIN;
	if (gpupipe_batch_retry_inject(peer, op, false))
		return GPUPIPE_RETRY_INJECT;
	send.peer = peer;
	send.binding = binding;
	send.op = op;
	send.classified = &buffer;
	send.is_classified = false;
	ret = gpupipe_send_posted(&send);
	if (ret == GPUPIPE_NEXT && !(ret = admit(peer, op)) &&
	    (op->verb <= GPUPIPE_VERB_TAGGED ||
	     !gpupipe_rma_batch_open(peer, binding, op)))
		ret = transmit(&send);
	if (!ret)
		gpupipe_batch_note(peer, op);
	/* The core may refuse a dead peer's packets for ever. */
	else if (ret == -FI_EAGAIN && gpupipe_conn_dead(&peer->conn) &&
		 peer->conn.health.refused_ticks)
		ret = -FI_EHOSTUNREACH;
	gpupipe_domain_touch(endpoint->domain);
	return ret;
}

int gpupipe_transmit_reply(const struct gpupipe_arrival *arrival)
{
	struct gpupipe_request *request =
		gpupipe_request_find(arrival->peer, arrival->envelope.tag);

	if (!request || !request->awaits_answer) {
		if (arrival->rts && !arrival->err)
			gpupipe_txq_notice(&arrival->peer->conn,
					   GPUPIPE_RECORD_FIN,
					   (struct gpupipe_wire_notice){
						   .id = arrival->envelope.id,
						   .err = FI_ECONNRESET});
		return 0;
	}
	if (!(request->result.flags & FI_READ) || request->copy.pending ||
	    arrival->len != request->buffer.len)
		return -FI_EINVAL;
	request->moved = arrival->len;
	gpupipe_deliver(request, arrival);
	gpupipe_request_answered(request);
	return 0;
}
