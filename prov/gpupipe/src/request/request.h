/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * An operation under way. Each thing that it waits for has a reference to it.
 * It completes exactly once, when the last reference goes.
 */

#ifndef GPUPIPE_REQUEST_REQUEST_H
#define GPUPIPE_REQUEST_REQUEST_H

#include "conn/txq.h"
#include "gpu/copier.h"
#include "mem/buffer.h"
#include "request/binding.h"
#include "request/match.h"
#include "request/peer.h"

struct gpupipe_request {
	/* On one of: a packet's waiters, a queue, the device atomics. */
	struct gpupipe_list link;
	struct gpupipe_list peer_link;
	struct gpupipe_domain *domain;
	/* NULL until a receive is matched. */
	struct gpupipe_peer *peer;
	unsigned int refs;
	/* One reference is for the peer's FIN or reply. */
	bool awaits_answer;
	/* A peer asked for it, not the application. */
	bool serves;
	/* It was sent by the fast path of rndv/cached_ipc.h. */
	bool cached_ipc;
	bool device_op;
	bool device_send;
	/* It is counted in gpupipe_view_counts.receiving. */
	bool fills_view;
	uint8_t verb;
	/* Its enum gpupipe_class, or GPUPIPE_CLASSES for none. */
	uint8_t class;
	int err;

	/* If set, runs at completion in place of reporting. */
	void (*finish)(struct gpupipe_request *request);
	const struct gpupipe_binding *binding;
	struct gpupipe_cntr *cntr;
	gpupipe_done_fn done;
	uint64_t flags;
	struct gpupipe_result result;

	/* Where it is counted, or NULL. */
	struct gpupipe_traffic *traffic;
	uint8_t path;
	struct gpupipe_lane lane;
	size_t moved;

	/* The peer's id for it, if the peer wants an answer; else 0. */
	uint64_t answer_id;
	struct gpupipe_rndv *rndv;
	/* The mapping that it is copying from, if it has no transfer. */
	struct gpupipe_import *mapping;
	/* Freed at the end. */
	void *heap;

	/* An eager payload that is on its way to or from the GPU. */
	struct gpupipe_copy copy;
	struct gpupipe_packet *packet;
	struct gpupipe_wire_record *record;
	struct gpupipe_rx_buf *rx_buf;

	union {
		struct {
			struct gpupipe_posted posted;
			struct gpupipe_queue *queue;
			/* The one peer that it waits for, or NULL. */
			struct gpupipe_peer *awaited;
			/* Of a multi-receive buffer, and of a message in one.
			 */
			size_t used;
			struct gpupipe_request *parent;
		} receive;
		struct {
			struct gpupipe_region *regions[GPUPIPE_OP_IOV_MAX];
			uint64_t initiator_id;
			bool modifies;
			struct gpupipe_wire_target atomic;
			void (*applied)(struct gpupipe_request *request);
		} target;
		/* Of a transmit: the FI_ORDER_* bits that it was promised. */
		uint64_t order;
		struct gpupipe_message *prefetched;
	};

	struct gpupipe_buffer buffer;
};

/* Starts with one reference, the caller's. binding may be NULL. */
GPUPIPE_INLINE struct gpupipe_request *
gpupipe_request_get(struct gpupipe_domain *domain, enum gpupipe_verb verb,
		    const struct gpupipe_binding *binding)
{
	struct gpupipe_request *request = gpupipe_pool_get(&domain->requests);

	if (!request)
		return NULL;
	gpupipe_list_init(&request->link);
	gpupipe_list_init(&request->peer_link);
	request->domain = domain;
	request->peer = NULL;
	request->refs = 1;
	request->awaits_answer = request->serves = request->cached_ipc = false;
	request->device_op = request->device_send = request->fills_view = false;
	request->verb = verb;
	request->class = GPUPIPE_CLASSES;
	request->err = 0;
	request->finish = NULL;
	request->binding = binding;
	request->cntr = NULL;
	request->done = NULL;
	request->flags = 0;
	request->result = (struct gpupipe_result){.source = FI_ADDR_NOTAVAIL};
	request->traffic = NULL;
	request->path = GPUPIPE_PATH_EAGER;
	request->lane = (struct gpupipe_lane){0};
	request->moved = 0;
	request->answer_id = 0;
	request->rndv = NULL;
	request->mapping = NULL;
	request->heap = NULL;
	gpupipe_copy_init(&request->copy, NULL);
	gpupipe_buffer_init(&request->buffer);
	return request;
}

/* Copies from an operation how its completion is to be reported. */
static inline void gpupipe_request_adopt(struct gpupipe_request *request,
					 const struct gpupipe_op *op,
					 uint64_t result_flags)
{
	request->cntr = op->cntr;
	request->done = op->done;
	request->flags = op->flags;
	request->lane = op->lane;
	request->result.context = op->context;
	request->result.flags = result_flags;
}

int gpupipe_buffer_from_list(struct gpupipe_buffer *buffer,
			     const struct gpupipe_domain *domain,
			     const struct gpupipe_iov *iov, uint64_t flags);

/* Classifies the application's buffers. */
static inline int gpupipe_buffer_from(struct gpupipe_buffer *buffer,
				      const struct gpupipe_domain *domain,
				      const struct gpupipe_iov *iov,
				      uint64_t flags)
{
	if (iov->count != 1 || (flags & GPUPIPE_OP_HOST) ||
	    (iov->desc && *iov->desc) || domain->settings.no_cuda)
		return gpupipe_buffer_from_list(buffer, domain, iov, flags);
	return gpupipe_buffer_set(buffer, iov->iov->iov_base,
				  iov->iov->iov_len);
}

/* Until it ends, driver calls that wait for kernels are put off. */
static inline void gpupipe_request_uses_device(struct gpupipe_request *request)
{
	if (!request->device_op && !request->domain->device_requests++)
		gpupipe_device_op_begin();
	request->device_op = true;
}

/* From now on it fails if the peer does. */
static inline void gpupipe_request_bind(struct gpupipe_request *request,
					struct gpupipe_peer *peer)
{
	request->peer = peer;
	gpupipe_list_enlist(&peer->ops.requests, &request->peer_link);
	gpupipe_conn_watch(&peer->conn);
}

/* The peer's request of an id off the wire, or NULL. */
struct gpupipe_request *gpupipe_request_find(struct gpupipe_peer *peer,
					     uint64_t id);

/* The first error is the one reported. */
static inline void gpupipe_request_fail(struct gpupipe_request *request,
					int err)
{
	if (!request->err)
		request->err = err;
}

static inline void gpupipe_request_ref(struct gpupipe_request *request)
{
	request->refs++;
}

void gpupipe_request_end(struct gpupipe_request *request);

static inline void gpupipe_request_unref(struct gpupipe_request *request)
{
	if (!--request->refs)
		gpupipe_request_end(request);
}

static inline void gpupipe_request_await(struct gpupipe_request *request)
{
	request->awaits_answer = true;
	request->refs++;
}

/* Drops the reference of gpupipe_request_await(), if it is still there. */
void gpupipe_request_answered(struct gpupipe_request *request);

/* Frees one for which nothing has happened, and reports nothing. */
void gpupipe_request_put(struct gpupipe_request *request);

/* Reports its completion; the default when finish is not set. */
void gpupipe_request_report(struct gpupipe_request *request);

/* The packet keeps a reference to the request until it has left. */
static inline void gpupipe_packet_ref(struct gpupipe_packet *packet,
				      struct gpupipe_request *waiter)
{
	gpupipe_request_ref(waiter);
	gpupipe_list_append(&packet->waiters, &waiter->link);
}

/* Sends FIN for a request that has an answer_id. */
void gpupipe_request_answer(struct gpupipe_request *request);

/*
 * Whether its post should leave queued copies to the next poll. Starting them
 * would delay the kernel that the application may be about to launch.
 */
static inline bool
gpupipe_request_leaves_copies(const struct gpupipe_request *request)
{
	return request->buffer.len >= GPUPIPE_BACKGROUND_LONG &&
	       request->domain->background.watching;
}

/* Tells the progress thread what may be worth overlapping. peer may be NULL. */
static inline void gpupipe_request_posted(const struct gpupipe_request *request,
					  const struct gpupipe_peer *peer)
{
	size_t len = request->buffer.len;

	if (len >= GPUPIPE_BACKGROUND_LONG && request->buffer.has_device &&
	    (len >= GPUPIPE_BACKGROUND_LONG_LOCAL ||
	     (peer && !peer->conn.local)))
		atomic_store_explicit(&request->domain->background.long_post,
				      gpupipe_now(), memory_order_relaxed);
}

#endif
