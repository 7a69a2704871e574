/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The eager protocols: the payload travels in the record. */

#include "request/devices.h"
#include "send/rts.h"
#include "send/send.h"

/* Below this, copying a payload beats handing the core a second buffer. */
#define TAIL_MIN (2 * GPUPIPE_KIB)

/* The record keeps its place in the packet, as a NOTHING record. */
static void cancel_record(struct gpupipe_request *request)
{
	request->record->type = GPUPIPE_RECORD_NOTHING;
	gpupipe_request_fail(request, request->copy.err);
	gpupipe_request_answered(request);
}

static void filled(struct gpupipe_copy *copy)
{
	struct gpupipe_request *request =
		gpupipe_container(copy, struct gpupipe_request, copy);

	if (copy->err)
		cancel_record(request);
	gpupipe_packet_filled(request->packet);
	gpupipe_request_unref(request);
}

static void fill(const struct gpupipe_send *send, struct gpupipe_packet *packet,
		 char *at, void (*done)(struct gpupipe_copy *))
{
	struct gpupipe_request *request = send->request;
	struct gpupipe_span span = {.base = at};

	if (send->gpu)
		span.mapped_in = gpupipe_devices_pin(request->peer->endpoint,
						     packet->block, send->gpu);
	gpupipe_copy_init(&request->copy, done);
	for (unsigned int i = 0; i < send->buffer_count; i++) {
		span.len = send->buffers[i].len;
		gpupipe_buffer_copy(&send->buffers[i], 0, &span, true,
				    request->domain->copier, &request->copy);
		span.base = (char *) span.base + span.len;
	}
}

/* The application may never poll again, so the core must take it here and now.
 */
int gpupipe_send_inject(struct gpupipe_send *send)
{
	struct gpupipe_request *request = send->request;
	struct gpupipe_peer *peer = request->peer;
	size_t size = send->head_len + send->len;
	struct gpupipe_wire_record *record;
	struct gpupipe_packet *packet;
	int ret;

	if (!gpupipe_txq_empty(&peer->conn))
		gpupipe_txq_flush(&peer->conn);
	if (!gpupipe_txq_empty(&peer->conn) || peer->conn.seq.error)
		return -FI_EAGAIN;
	packet = gpupipe_packet_get(&peer->endpoint->conns.packets, size);
	if (!packet)
		return -FI_ENOMEM;

	record = gpupipe_send_write_head(send, packet, GPUPIPE_RECORD_EAGER);
	record->size = (uint32_t) size;
	fill(send, packet, (char *) record + send->head_len, NULL);
	if (request->copy.pending)
		gpupipe_copier_wait(request->domain->copier, &request->copy);
	if (request->copy.err) {
		gpupipe_packet_put(&peer->endpoint->conns.packets, packet);
		return request->copy.err;
	}
	gpupipe_packet_commit(packet, size);
	packet->owed = true;
	ret = gpupipe_conn_post_or_free(&peer->conn, packet);
	if (!ret && gpupipe_send_wants_answer(send))
		gpupipe_request_await(request);
	return ret;
}

/*
 * After a time-out the core may yet send a tail, from a buffer that has been
 * reused, and the peer would take it for the message.
 */
static bool goes_as_tail(const struct gpupipe_send *send)
{
	const struct gpupipe_peer *peer = send->request->peer;

	return send->len >= TAIL_MIN && !send->gpu &&
	       send->buffers == &send->request->buffer &&
	       gpupipe_buffer_is_range(send->buffers) &&
	       !send->request->serves && !peer->conn.txq.data_count &&
	       send->request->domain->settings.peer_timeout == 0 &&
	       peer->conn.route.attr->gathers;
}

static void await_send(const struct gpupipe_send *send,
		       struct gpupipe_packet *packet)
{
	struct gpupipe_request *request = send->request;

	if (gpupipe_send_wants_answer(send))
		gpupipe_request_await(request);
	if (request->serves)
		packet->owed = true;
	else if (!gpupipe_send_wants_answer(send) || packet->tail.iov_len)
		gpupipe_packet_ref(packet, request);
}

static int send_eagerly(const struct gpupipe_send *send)
{
	struct gpupipe_request *request = send->request;
	bool tail = goes_as_tail(send);
	size_t size = send->head_len + (tail ? 0 : send->len);
	struct gpupipe_packet *packet = gpupipe_txq_reserve(
		&request->peer->conn, size, request->peer->tx.device_sends > 1);

	if (!packet)
		return -FI_EAGAIN;
	if (request->flags & FI_GPUPIPE_UNANSWERED)
		send->send_head->record.flags &= ~GPUPIPE_RECORD_ACK;
	request->packet = packet;
	request->record =
		gpupipe_send_write_head(send, packet, GPUPIPE_RECORD_EAGER);
	request->record->size = (uint32_t) (send->head_len + send->len);
	gpupipe_packet_commit(packet, size);
	if (tail)
		packet->tail = (struct iovec){send->buffers->segments[0].base,
					      send->len};
	else
		fill(send, packet, (char *) request->record + send->head_len,
		     filled);

	await_send(send, packet);
	if (request->copy.pending) {
		gpupipe_request_ref(request);
		packet->filling++;
	} else if (request->copy.err) {
		cancel_record(request);
	}
	return 0;
}

static size_t eager_limit(const struct gpupipe_send *send)
{
	const struct gpupipe_rail_attr *attr =
		send->request->peer->conn.route.attr;
	size_t limit = send->request->domain->settings.eager_size;
	size_t target_len = send->send_head->target_len;
	size_t most = gpupipe_min(attr->eager_max,
				  attr->max_msg_size - GPUPIPE_WIRE_SLACK);

	if (limit == GPUPIPE_SIZE_AUTO) {
		limit = send->gpu ? attr->eager_device : attr->eager_host;
		limit -= gpupipe_min(limit, target_len);
	}
	/* The slack covers a few ranges, but not a batch's blocks. */
	if (send->send_head->record.flags & GPUPIPE_RECORD_BATCH)
		most -= gpupipe_min(most, target_len);
	return gpupipe_min(limit, most);
}

static bool goes_eagerly(const struct gpupipe_send *send)
{
	struct gpupipe_request *request = send->request;

	if (send->len > GPUPIPE_OP_INJECT_MAX) {
		if (send->len > eager_limit(send))
			return false;
		if (request->peer->tx.throttles &&
		    send->send_head->record.verb <= GPUPIPE_VERB_TAGGED) {
			gpupipe_fell_back(request->peer->endpoint,
					  GPUPIPE_FALLBACK_UNEXPECTED);
			return false;
		}
	}
	return !send->maps ||
	       request->domain->settings.eager_size != GPUPIPE_SIZE_AUTO ||
	       !gpupipe_rts_pays(request, send->gpu, send->batch);
}

/* The operands of an atomic, and a read's header, have no other way. */
int gpupipe_send_eager(struct gpupipe_send *send)
{
	if (send->buffers != &send->request->buffer)
		return send_eagerly(send);
	if (!goes_eagerly(send))
		return GPUPIPE_NEXT;
	if (!send_eagerly(send))
		return 0;
	gpupipe_fell_back(send->request->peer->endpoint,
			  GPUPIPE_FALLBACK_PACKETS);
	return GPUPIPE_NEXT;
}
