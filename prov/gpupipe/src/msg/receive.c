/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "msg/receive.h"
#include "msg/multi_recv.h"
#include "msg/matched.h"
#include "msg/unexpected.h"
#include "request/cq.h"
#include "request/devices.h"
#include "util/log.h"

/* What rxm and shm start with. */
#define MIN_MULTI_RECV (16 * GPUPIPE_KIB)

static uint64_t result_flags(const struct gpupipe_op *op)
{
	return FI_RECV | (op->verb == GPUPIPE_VERB_TAGGED ? FI_TAGGED : FI_MSG);
}

static struct gpupipe_pattern pattern_of(const struct gpupipe_op *op)
{
	if (op->verb == GPUPIPE_VERB_MSG)
		return (struct gpupipe_pattern){.source = op->addr};
	return (struct gpupipe_pattern){op->tag, op->ignore, op->addr};
}

static struct gpupipe_message *
find_message(struct gpupipe_matcher *matcher,
	     const struct gpupipe_pattern *pattern)
{
	struct gpupipe_waiting *waiting =
		gpupipe_matcher_find_waiting(matcher, pattern);
	struct gpupipe_message *message;

	if (!waiting)
		return NULL;
	message = gpupipe_container(waiting, struct gpupipe_message, waiting);
	/* One from a long queue is cold; let its cache misses overlap. */
	for (size_t offset = 0; offset < sizeof(*message) + 64; offset += 64)
		__builtin_prefetch((char *) message + offset, 1);
	return message;
}

/* The sender may be waiting for our answer, and we may not poll for a while. */
static void take(struct gpupipe_message *message,
		 struct gpupipe_request *receive)
{
	struct gpupipe_peer *peer = message->arrival.peer;
	struct gpupipe_copier *copier = receive->domain->copier;
	bool starts = !gpupipe_request_leaves_copies(receive);

	gpupipe_unexpected_take(message, receive);
	if (!gpupipe_list_empty(&peer->conn.txq.control))
		gpupipe_txq_flush(&peer->conn);
	if (starts)
		gpupipe_copier_start(copier, 1);
}

/*
 * An allocation cannot be freed while a receive into it is pending, so the
 * driver need not be asked about it again. Only a poll reports a receive.
 */
static inline bool lies_with_latest(struct gpupipe_buffer *buffer,
				    const struct gpupipe_queue *queue,
				    const struct gpupipe_iov *iov)
{
	const struct gpupipe_request *latest;

	if (iov->count != 1 || queue->latest_poll != queue->domain->polls ||
	    gpupipe_list_empty(&queue->receives))
		return false;
	latest = gpupipe_container(queue->receives.prev, struct gpupipe_request,
				   link);
	return latest == queue->latest &&
	       gpupipe_buffer_add_beside(buffer, iov->iov->iov_base,
					 iov->iov->iov_len, &latest->buffer);
}

GPUPIPE_INLINE int make_receive(struct gpupipe_queue *queue,
				const struct gpupipe_binding *binding,
				const struct gpupipe_op *op,
				struct gpupipe_request **made)
{
	struct gpupipe_request *receive =
		gpupipe_request_get(queue->domain, op->verb, binding);
	int ret = 0;

	if (!receive)
		return -FI_ENOMEM;
	gpupipe_request_adopt(receive, op, result_flags(op));
	receive->result.tag = op->tag;
	receive->receive.queue = queue;
	receive->receive.awaited = NULL;
	if (!(op->flags & FI_DISCARD) &&
	    !lies_with_latest(&receive->buffer, queue, &op->local))
		ret = gpupipe_buffer_from(&receive->buffer, queue->domain,
					  &op->local, op->flags);
	if (!ret)
		ret = gpupipe_devices_sync(queue->domain, &receive->buffer);
	if (ret) {
		gpupipe_request_put(receive);
		return ret;
	}
	if (receive->buffer.has_device)
		gpupipe_request_uses_device(receive);
	*made = receive;
	return 0;
}

static GPUPIPE_RARE int receive_message(struct gpupipe_queue *queue,
					const struct gpupipe_binding *binding,
					const struct gpupipe_op *op,
					struct gpupipe_message *message)
{
	struct gpupipe_request *receive;
	int ret = make_receive(queue, binding, op, &receive);

	if (ret)
		return ret;
	gpupipe_request_posted(receive, message->arrival.peer);
	gpupipe_queue_count_match(queue);
	gpupipe_match_bind(receive, &message->arrival);
	take(message, receive);
	return 0;
}

static int answer_peek(struct gpupipe_queue *queue,
		       const struct gpupipe_binding *binding,
		       const struct gpupipe_op *op,
		       struct gpupipe_message *message)
{
	struct gpupipe_result result = {.context = op->context,
					.flags = result_flags(op),
					.tag = op->tag,
					.source = FI_ADDR_NOTAVAIL};

	if (message && (op->flags & FI_DISCARD))
		return receive_message(queue, binding, op, message);
	if (message)
		gpupipe_match_describe(&result, &message->arrival);
	else
		result.err = FI_ENOMSG;
	if (message && (op->flags & FI_CLAIM)) {
		gpupipe_unexpected_withdraw(message);
		message->claim = op->context;
		gpupipe_list_append(&queue->claimed, &message->waiting.link);
	}
	if (op->done)
		op->done(&result);
	else if (binding->cq)
		gpupipe_cq_push(binding->cq, &result);
	return 0;
}

/*
 * Right after a receive, a plain peek for any source does not see past that
 * receive's message, as if we had stopped reading there. MPICH depends on this
 * in MPI_Dist_graph_create: it takes the size that the peek reports for that of
 * a message to itself, which it only notices after the peek.
 */
bool gpupipe_peek_stops(const struct gpupipe_queue *queue,
			const struct gpupipe_op *op)
{
	return queue->matched_at == queue->domain->application_poll &&
	       op->addr == FI_ADDR_UNSPEC &&
	       !(op->flags & (FI_CLAIM | FI_DISCARD));
}

int gpupipe_peek(struct gpupipe_queue *queue,
		 const struct gpupipe_binding *binding,
		 const struct gpupipe_op *op, bool stops)
{
	struct gpupipe_pattern pattern = pattern_of(op);
	struct gpupipe_message *message =
		find_message(&queue->matchers[op->verb], &pattern);

	if (stops && message && message->matches_before == queue->matches)
		message = NULL;
	/* What one peek has seen, the next must see too. */
	queue->matched_at = 0;
	/* Probing in vain must not keep the progress thread spinning. */
	if (message)
		gpupipe_domain_touch(queue->domain);
	return answer_peek(queue, binding, op, message);
}

static GPUPIPE_RARE int claim(struct gpupipe_queue *queue,
			      const struct gpupipe_binding *binding,
			      const struct gpupipe_op *op)
{
	struct gpupipe_message *message;

	gpupipe_list_foreach(&queue->claimed, message, waiting.link) {
		if (message->claim == op->context)
			return receive_message(queue, binding, op, message);
	}
	GPUPIPE_WARN_ONCE(FI_LOG_EP_DATA,
			  "FI_CLAIM: no message was claimed with this context");
	return -FI_EINVAL;
}

static GPUPIPE_RARE void fill_multi(struct gpupipe_request *multi)
{
	struct gpupipe_matcher *matcher =
		&multi->receive.queue->matchers[multi->verb];
	const struct gpupipe_posted *posted = &multi->receive.posted;
	struct gpupipe_message *message;
	bool room = true;

	while (room && (message = find_message(matcher, &posted->pattern))) {
		struct gpupipe_request *receive =
			gpupipe_match_posted(multi, &message->arrival);

		if (!receive) {
			gpupipe_queue_unpost(multi);
			gpupipe_request_fail(multi, -FI_ENOMEM);
			gpupipe_request_unref(multi);
			return;
		}
		room = posted->mask;
		take(message, receive);
	}
}

static int post(struct gpupipe_queue *queue, struct gpupipe_peer *awaited,
		const struct gpupipe_binding *binding,
		const struct gpupipe_op *op)
{
	struct gpupipe_pattern pattern = pattern_of(op);
	struct gpupipe_message *message;
	struct gpupipe_request *receive;
	int ret;

	if (!(op->flags & FI_MULTI_RECV) &&
	    (message = find_message(&queue->matchers[op->verb], &pattern)))
		return receive_message(queue, binding, op, message);

	ret = make_receive(queue, binding, op, &receive);
	if (ret)
		return ret;
	receive->receive.posted.pattern = pattern;
	receive->receive.awaited = awaited;
	gpupipe_request_posted(receive, awaited);
	ret = gpupipe_queue_post(queue, receive);
	if (ret) {
		gpupipe_request_put(receive);
	} else if (op->flags & FI_MULTI_RECV) {
		gpupipe_multi_begin(receive);
		fill_multi(receive);
	}
	return ret;
}

ssize_t gpupipe_receive_post(struct gpupipe_queue *queue,
			     struct gpupipe_endpoint *endpoint,
			     const struct gpupipe_binding *binding,
			     const struct gpupipe_op *op)
{
	struct gpupipe_peer *awaited = NULL;
	int ret = 0;

	gpupipe_assert_locked(&queue->domain->lock);
	if (op->flags & FI_CLAIM) {
		ret = claim(queue, binding, op);
	} else {
		if (endpoint && endpoint->conns.av &&
		    op->addr != FI_ADDR_UNSPEC)
			ret = gpupipe_peer_get(endpoint, op->addr, &awaited);
		if (!ret)
			ret = post(queue, awaited, binding, op);
	}
	gpupipe_domain_touch(queue->domain);
	return ret;
}

int gpupipe_queue_open(struct gpupipe_domain *domain,
		       struct gpupipe_queue **opened)
{
	struct gpupipe_queue *queue = calloc(1, sizeof(*queue));

	if (!queue)
		return -FI_ENOMEM;
	if (gpupipe_matcher_init(&queue->matchers[0]) ||
	    gpupipe_matcher_init(&queue->matchers[1])) {
		gpupipe_matcher_cleanup(&queue->matchers[0]);
		free(queue);
		return -FI_ENOMEM;
	}
	queue->domain = domain;
	queue->min_multi_recv = MIN_MULTI_RECV;
	gpupipe_list_init(&queue->receives);
	gpupipe_list_init(&queue->claimed);
	gpupipe_list_init(&queue->multis);
	gpupipe_list_append(&domain->queues, &queue->link);
	*opened = queue;
	return 0;
}

void gpupipe_queue_close(struct gpupipe_queue *queue)
{
	struct gpupipe_request *receive;

	gpupipe_list_foreach_safe(&queue->receives, receive, link) {
		receive->binding = NULL;
		gpupipe_queue_end(receive, -FI_ECANCELED);
	}
	gpupipe_multi_detach_all(queue);
	gpupipe_unexpected_park_all(queue);
	gpupipe_matcher_cleanup(&queue->matchers[0]);
	gpupipe_matcher_cleanup(&queue->matchers[1]);
	gpupipe_list_remove(&queue->link);
	free(queue);
}

size_t *gpupipe_queue_min_multi_recv(struct gpupipe_queue *queue)
{
	return &queue->min_multi_recv;
}

int gpupipe_queue_cancel(struct gpupipe_queue *queue, void *context)
{
	struct gpupipe_request *receive;

	gpupipe_list_foreach(&queue->receives, receive, link) {
		if (receive->result.context == context) {
			gpupipe_queue_end(receive, -FI_ECANCELED);
			return 0;
		}
	}
	return -FI_ENOENT;
}
