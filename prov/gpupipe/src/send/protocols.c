/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <limits.h>
#include <stdlib.h>

#include "rndv/rndv.h"
#include "send/protocols.h"
#include "request/describe.h"
#include "request/devices.h"
#include "send/batch.h"
#include "send/cached_ipc.h"
#include "send/follow.h"
#include "send/rts.h"

static inline bool has_empty_queue(const struct gpupipe_send *send)
{
	return gpupipe_txq_empty(&send->peer->conn);
}

static bool has_target(const struct gpupipe_send *send)
{
	return send->send_head->target_len;
}

static bool follows_cached_ipc(const struct gpupipe_send *send)
{
	return send->request->peer->endpoint->rndv.cached_ipc_send;
}

static bool is_inject(const struct gpupipe_send *send)
{
	return send->request->flags & FI_INJECT;
}

static const struct {
	enum gpupipe_send_stage stage;
	gpupipe_send_fn *start;
	/* If set, it is tried only when this holds. */
	bool (*applies)(const struct gpupipe_send *send);
} protocols[] = {
	{GPUPIPE_SEND_POSTED, gpupipe_send_inline, has_empty_queue},
	{GPUPIPE_SEND_ADMITTED, gpupipe_send_direct_rma, has_target},
	{GPUPIPE_SEND_ADMITTED, gpupipe_send_cached_ipc_again,
	 follows_cached_ipc},
	{GPUPIPE_SEND_PREPARED, gpupipe_send_inject, is_inject},
	{GPUPIPE_SEND_PREPARED, gpupipe_send_eager, NULL},
	{GPUPIPE_SEND_PREPARED, gpupipe_send_cached_ipc, NULL},
	{GPUPIPE_SEND_PREPARED, gpupipe_send_rts, NULL},
};

/* Unrolled, the walk is a few direct calls. */
GPUPIPE_INLINE int walk(struct gpupipe_send *send,
			enum gpupipe_send_stage stage)
{
	int ret = GPUPIPE_NEXT;

#pragma GCC unroll 16
	for (size_t i = 0; i < sizeof(protocols) / sizeof(*protocols); i++) {
		if (ret == GPUPIPE_NEXT && protocols[i].stage == stage &&
		    (!protocols[i].applies || protocols[i].applies(send)))
			ret = protocols[i].start(send);
	}
	return ret;
}

int gpupipe_send_posted(struct gpupipe_send *send)
{
	return walk(send, GPUPIPE_SEND_POSTED);
}

static void describe_target(struct gpupipe_send_head *send_head,
			    const struct gpupipe_op *op)
{
	struct gpupipe_wire_target *head = &send_head->target.head;

	*head = (struct gpupipe_wire_target){
		.count = (uint8_t) op->remote_count};
	if (op->verb == GPUPIPE_VERB_ATOMIC) {
		head->form = op->atomic->form;
		head->datatype = op->atomic->datatype;
		head->op = op->atomic->op;
	}
	for (size_t i = 0; i < op->remote_count; i++)
		send_head->target.ranges[i] = (struct gpupipe_wire_range){
			op->remote[i].addr, op->remote[i].len,
			op->remote[i].key};
	send_head->target_len =
		sizeof(*head) +
		op->remote_count * sizeof(*send_head->target.ranges);
}

/* An atomic's own buffer is the one that its results go to. */
static int classify_atomic(struct gpupipe_request *request,
			   struct gpupipe_send_head *send_head,
			   const struct gpupipe_op *op)
{
	const struct gpupipe_domain *domain = request->domain;
	int ret = gpupipe_buffer_from(&send_head->operands[0], domain,
				      &op->local, op->flags);

	if (!ret)
		ret = gpupipe_buffer_from(&send_head->operands[1], domain,
					  &op->atomic->compare, op->flags);
	return ret ? ret
		   : gpupipe_buffer_from(&request->buffer, domain,
					 &op->atomic->result, op->flags);
}

int gpupipe_send_describe(const struct gpupipe_send *send,
			  struct gpupipe_request *request,
			  struct gpupipe_send_head *send_head)
{
	const struct gpupipe_op *op = send->op;
	struct gpupipe_stats *stats = &request->peer->endpoint->conns.stats;

	gpupipe_describe_head(&send_head->record, &send_head->envelope, op);
	send_head->target_len = 0;
	if (op->verb > GPUPIPE_VERB_TAGGED)
		describe_target(send_head, op);
	request->traffic =
		op->verb == GPUPIPE_VERB_READ ? stats->received : stats->sent;
	if (op->verb == GPUPIPE_VERB_ATOMIC)
		return classify_atomic(request, send_head, op);
	if (send->is_classified)
		gpupipe_buffer_assign(&request->buffer, send->classified);
	else if (!gpupipe_cached_ipc_covers(request, &op->local))
		return gpupipe_buffer_from(&request->buffer, request->domain,
					   &op->local, op->flags);
	return 0;
}

static int prepare(struct gpupipe_send *send)
{
	struct gpupipe_request *request = send->request;
	bool atomic = send->send_head->record.verb == GPUPIPE_VERB_ATOMIC;
	bool read = send->send_head->record.verb == GPUPIPE_VERB_READ;

	send->buffers =
		atomic || read ? send->send_head->operands : &request->buffer;
	send->buffer_count = atomic ? 2 : !read;
	send->head_len = sizeof(send->send_head->record) +
			 sizeof(send->send_head->envelope) +
			 send->send_head->target_len;
	send->gpu = NULL;
	send->len = 0;
	for (unsigned int i = 0; i < send->buffer_count; i++) {
		struct gpupipe_buffer *buffer = &send->buffers[i];
		int ret;

		send->len += buffer->len;
		if (buffer->has_device &&
		    (ret = gpupipe_devices_prepare(request, buffer,
						   &send->gpu)))
			return ret;
	}
	send->batch = send->gpu ? gpupipe_batch_count(request) : 1;
	send->maps = send->gpu && !atomic && !(request->flags & FI_INJECT) &&
		     gpupipe_rts_maps(request, send->gpu, send->batch);
	request->moved = read ? 0 : send->buffers->len;
	return 0;
}

int gpupipe_send(struct gpupipe_request *request,
		 struct gpupipe_send_head *send_head)
{
	struct gpupipe_send send;
	int ret;

	send.request = request;
	send.send_head = send_head;
	ret = walk(&send, GPUPIPE_SEND_ADMITTED);
	if (ret != GPUPIPE_NEXT || (ret = prepare(&send)) ||
	    (ret = walk(&send, GPUPIPE_SEND_PREPARED)) ||
	    (request->flags & FI_INJECT))
		return ret;
	if (send.gpu && !gpupipe_request_leaves_copies(request))
		gpupipe_copier_start(request->domain->copier, 1);
	if (request->serves)
		gpupipe_conn_ready(&request->peer->conn);
	else
		gpupipe_batch_flush(request, send.len, send.batch);
	/* The other early chunks are filled while the RTS is on its way. */
	if (request->rndv && request->rndv->early_count) {
		request->rndv->advance(request->rndv);
		gpupipe_copier_start(request->domain->copier, UINT_MAX);
	}
	return 0;
}

int gpupipe_send_later(struct gpupipe_request *request,
		       const struct gpupipe_send_head *send_head)
{
	bool inject = request->flags & FI_INJECT;
	int ret;

	if (inject && !gpupipe_inject_is_behind(request))
		return -FI_EAGAIN;
	request->heap =
		malloc(sizeof(*send_head) + (inject ? request->buffer.len : 0));
	if (!request->heap)
		return -FI_ENOMEM;
	if (inject &&
	    (ret = gpupipe_inject_keep(request, (char *) request->heap +
							sizeof(*send_head))))
		return ret;
	memcpy(request->heap, send_head, sizeof(*send_head));
	gpupipe_request_ref(request);
	gpupipe_list_append(&request->peer->ops.backlog, &request->link);
	request->peer->ops.backlog_count++;
	return 0;
}
