/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "proto/msg/multi.h"
#include "proto/msg/queue.h"

void gpupipe_multi_trim(struct gpupipe_queue *queue)
{
	gpupipe_lent_trim(&queue->pins, queue->domain->regions,
			  queue->domain->settings.pin_multi_recv);
}

/* The unpin would wait for a stream, and keep the lock from its helper. */
static bool streams_forbid_pins(const struct gpupipe_domain *domain)
{
	return domain->copier->launcher &&
	       domain->settings.pin_multi_recv != GPUPIPE_PIN_KEEP;
}

void gpupipe_multi_yield_to_streams(struct gpupipe_queue *queue)
{
	if (streams_forbid_pins(queue->domain))
		gpupipe_lent_cleanup(&queue->pins);
}

static void pin(struct gpupipe_request *multi)
{
	struct gpupipe_queue *queue = multi->receive.queue;
	const struct gpupipe_buffer *buffer = &multi->buffer;

	if (buffer->count && !buffer->has_device && !multi->receive.lent &&
	    !streams_forbid_pins(queue->domain))
		multi->receive.lent =
			gpupipe_lent_pin(&queue->pins, &queue->gpu->context,
					 buffer->segments[0].base, buffer->len);
}

/* The consumer may free the buffer as soon as it sees the completion. */
static void hand_back(struct gpupipe_request *multi)
{
	gpupipe_list_remove(&multi->peer_link);
	if (!multi->receive.lent)
		return;
	multi->receive.lent->posted--;
	multi->receive.lent = NULL;
	gpupipe_multi_trim(multi->receive.queue);
}

/* Unless it was cancelled, its last message has reported for it. */
static void finish_buffer(struct gpupipe_request *multi)
{
	hand_back(multi);
	multi->result.flags |= FI_MULTI_RECV;
	if (multi->err)
		gpupipe_request_report(multi);
}

static void finish_message(struct gpupipe_request *request)
{
	struct gpupipe_request *multi = request->receive.parent;

	if (multi->holds == 1 && !multi->err) {
		hand_back(multi);
		request->result.flags |= FI_MULTI_RECV;
	}
	gpupipe_request_report(request);
	gpupipe_request_release(multi);
}

/* It has no peer, so peer_link is free to list it on its queue. */
void gpupipe_multi_begin(struct gpupipe_request *multi)
{
	struct gpupipe_queue *queue = multi->receive.queue;

	multi->finish = finish_buffer;
	multi->receive.used = 0;
	multi->receive.lent = NULL;
	gpupipe_list_append(&queue->multis, &multi->peer_link);
	if (queue->gpu)
		pin(multi);
}

struct gpupipe_request *gpupipe_multi_carve(struct gpupipe_request *multi,
					    size_t len)
{
	struct gpupipe_request *request =
		gpupipe_request_get(multi->domain, multi->verb, multi->port);
	const struct gpupipe_segment *whole = &multi->buffer.segments[0];

	if (!request)
		return NULL;
	request->cntr = multi->cntr;
	request->flags = multi->flags;
	request->result = multi->result;
	request->finish = finish_message;
	request->receive.parent = multi;
	gpupipe_request_hold(multi);
	if (!multi->buffer.count)
		return request;

	len = gpupipe_min(len, whole->len - multi->receive.used);
	request->result.buf = whole->base + multi->receive.used;
	gpupipe_buffer_add(&request->buffer, request->result.buf, len,
			   &whole->memory);
	multi->receive.used += len;
	return request;
}

bool gpupipe_multi_is_full(const struct gpupipe_request *multi)
{
	size_t left = multi->buffer.len - multi->receive.used;

	return !left || left < multi->receive.queue->min_multi_recv;
}

void gpupipe_multi_pin_all(struct gpupipe_queue *queue,
			   const struct gpupipe_gpu *gpu)
{
	struct gpupipe_request *multi;

	if (queue->gpu ||
	    queue->domain->settings.pin_multi_recv == GPUPIPE_PIN_OFF)
		return;
	queue->gpu = gpu;
	gpupipe_list_foreach(&queue->multis, multi, peer_link)
		pin(multi);
}

void gpupipe_multi_detach_all(struct gpupipe_queue *queue)
{
	while (!gpupipe_list_empty(&queue->multis))
		gpupipe_list_pop(&queue->multis, struct gpupipe_request,
				 peer_link)
			->receive.lent = NULL;
	gpupipe_lent_cleanup(&queue->pins);
}
