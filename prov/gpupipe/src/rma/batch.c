/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "conn/rails.h"
#include "mem/region.h"
#include "request/describe.h"
#include "request/devices.h"
#include "request/order.h"
#include "rma/batch.h"
#include "send/direct_rma.h"
#include "send/protocols.h"

/* With so many operations under way, the next can afford to wait for others. */
#define RUN_MIN 4
#define BYTES_MAX (8 * GPUPIPE_MIB)
/* A batch is staged or mapped. These blocks would be too if each went alone. */
#define DEVICE_BLOCK_MAX (256 * GPUPIPE_KIB)
#define HOST_BLOCK_MAX (16 * GPUPIPE_KIB)
/* Over tcp, two more copies cost less than a system call for each. */
#define SOCKET_BLOCK_MAX (64 * GPUPIPE_KIB)

_Static_assert(GPUPIPE_SCATTER_MAX == GPUPIPE_WIRE_BLOCKS_MAX,
	       "a buffer has a segment for each block");

struct batch {
	struct gpupipe_scatter scatter;
	/* The flags and receive context that all its operations have. */
	uint64_t flags;
	unsigned int rx_index;
	unsigned int capacity;
	size_t block_max;
	/* The poll after which it last grew. */
	uint32_t grown_at;
	/* The latest block, and the range that is known to be like it. */
	struct gpupipe_buffer latest;
	uintptr_t alike_base;
	size_t alike_len;
	void *contexts[GPUPIPE_WIRE_BLOCKS_MAX];
	/* As they go on the wire. */
	struct gpupipe_wire_target target;
	struct gpupipe_wire_block blocks[GPUPIPE_WIRE_BLOCKS_MAX];
};

static struct batch *batch_of(const struct gpupipe_request *request)
{
	return gpupipe_container(request->buffer.scatter, struct batch,
				 scatter);
}

/* Puts one operation first in the backlog, to go alone. */
static int retry_alone(const struct gpupipe_request *whole, unsigned int index)
{
	const struct batch *batch = batch_of(whole);
	const struct gpupipe_wire_block *block = &batch->blocks[index];
	struct iovec local = {
		gpupipe_buffer_segment(&whole->buffer, index)->base,
		block->range.len};
	struct fi_rma_iov remote = {block->range.addr, block->range.len,
				    block->range.key};
	struct gpupipe_op op = {
		.verb = whole->verb,
		.local = {&local, NULL, 1},
		.rx_index = batch->rx_index,
		.data = block->data,
		.flags = batch->flags,
		.context = batch->contexts[index],
		.remote = &remote,
		.remote_count = 1,
	};
	struct gpupipe_request *request =
		gpupipe_request_get(whole->domain, op.verb, whole->binding);
	struct gpupipe_send_head send_head;
	int ret;

	if (!request)
		return -FI_ENOMEM;
	gpupipe_request_adopt(request, &op, whole->result.flags);
	gpupipe_request_bind(request, whole->peer);
	request->order = whole->order;
	ret = gpupipe_send_describe(&(struct gpupipe_send){.op = &op}, request,
				    &send_head);
	if (ret || (ret = gpupipe_send_later(request, &send_head))) {
		gpupipe_request_put(request);
		return ret;
	}
	gpupipe_list_remove(&request->link);
	gpupipe_list_prepend(&whole->peer->ops.backlog, &request->link);
	gpupipe_conn_ready(&whole->peer->conn);
	gpupipe_request_unref(request);
	return 0;
}

/* The target refuses a batch whole, for what may be one block's fault. */
static bool was_refused(const struct gpupipe_request *request)
{
	return !request->peer->endpoint->conns.closing &&
	       (request->err == -FI_ENOKEY || request->err == -FI_EACCES ||
		request->err == -FI_EINVAL);
}

static void finish(struct gpupipe_request *request)
{
	struct gpupipe_peer *peer = request->peer;
	struct batch *batch = batch_of(request);
	unsigned int count = request->buffer.count;
	bool retry = was_refused(request);

	for (unsigned int i = 0; i < count; i++) {
		if (retry && !retry_alone(request, count - 1 - i))
			continue;
		request->result.context =
			batch->contexts[retry ? count - 1 - i : i];
		gpupipe_request_report(request);
	}
	if (!request->err) {
		request->traffic[request->path].messages += count - 1;
		peer->endpoint->conns.stats.batched_rma += count;
	}
	if (peer->rma.open_batch == request)
		peer->rma.open_batch = NULL;
	peer->rma.batched -= count;
	free(batch);
}

static bool is_plain(const struct gpupipe_op *op)
{
	return (op->verb == GPUPIPE_VERB_WRITE ||
		op->verb == GPUPIPE_VERB_READ) &&
	       op->local.count == 1 && op->remote_count == 1 &&
	       op->remote->len && op->remote->len <= DEVICE_BLOCK_MAX &&
	       !gpupipe_is_view(op->local.iov->iov_base) &&
	       !(op->flags & (FI_INJECT | FI_FENCE | FI_GPUPIPE_UNANSWERED)) &&
	       !op->done && !op->cntr;
}

/* A NIC moves a long block sooner than we can stage it. */
static size_t block_max_for(const struct gpupipe_peer *peer,
			    const struct gpupipe_buffer *block)
{
	const struct gpupipe_conn *conn = &peer->conn;
	const struct gpupipe_rails *rails = &conn->table->rails;

	if (!block->has_device)
		return conn->route.attr->sockets ? SOCKET_BLOCK_MAX
						 : HOST_BLOCK_MAX;
	if (!conn->local && gpupipe_conn_core(conn)->does_dma &&
	    conn->table->settings->gpu_direct != GPUPIPE_GPU_DIRECT_OFF &&
	    (!rails->weighed_gpu || rails->gpu_direct))
		return HOST_BLOCK_MAX;
	return DEVICE_BLOCK_MAX;
}

/* Whether the block is better off alone. */
static bool stays_out(const struct gpupipe_peer *peer, size_t block_max,
		      const struct gpupipe_buffer *block,
		      const struct gpupipe_op *op)
{
	return block->len > block_max ||
	       (!block->has_device && !(op->flags & FI_REMOTE_CQ_DATA) &&
		gpupipe_bypass_allows(peer, op->remote->key));
}

/* Inlined, gcc would take it for cold code and copy the segment slowly. */
static __attribute__((noinline)) void append(struct gpupipe_request *request,
					     const struct gpupipe_buffer *block,
					     const struct gpupipe_op *op)
{
	struct gpupipe_buffer *buffer = &request->buffer;
	struct gpupipe_send_head *send_head = request->heap;
	struct batch *batch = batch_of(request);
	struct gpupipe_wire_block *wire = &batch->blocks[buffer->count];
	unsigned int index = buffer->count++;

	*gpupipe_buffer_segment(buffer, index) = block->segments[0];
	buffer->len += block->len;
	wire->range = (struct gpupipe_wire_range){op->remote->addr, block->len,
						  op->remote->key};
	wire->data = op->flags & FI_REMOTE_CQ_DATA ? op->data : 0;
	wire->distance = op->verb == GPUPIPE_VERB_READ
				 ? wire->range.addr - batch->blocks->range.addr
				 : (uintptr_t) block->segments[0].base -
					   (uintptr_t) buffer->segments[0].base;
	batch->scatter.distances[index] = wire->distance;
	batch->contexts[index] = op->context;
	batch->target.count++;
	batch->grown_at = request->domain->polls;
	send_head->target_len += sizeof(*wire);
	request->peer->rma.batched++;
}

/* Results land later, behind kernels that may be waiting for them. */
static int order_results(const struct gpupipe_domain *domain,
			 struct gpupipe_buffer *block,
			 const struct gpupipe_op *op)
{
	return op->verb == GPUPIPE_VERB_READ
		       ? gpupipe_devices_sync(domain, block)
		       : 0;
}

/* A region or an allocation lasts while a block in it waits to be moved. */
static void note_alike(struct batch *batch, const struct gpupipe_domain *domain,
		       const struct gpupipe_op *op)
{
	const struct gpupipe_segment *block = batch->latest.segments;
	const struct gpupipe_region *region =
		op->local.desc ? *op->local.desc : NULL;

	batch->alike_base = block->memory.base;
	batch->alike_len = 0;
	if (!block->remembered) {
		/* For VMM memory the range holds several mappings. */
		if (batch->latest.has_device && block->memory.context)
			batch->alike_len = block->memory.size;
	} else if (region && gpupipe_region_describe(domain->regions, region,
						     block->base, block->len)) {
		batch->alike_base = (uintptr_t) region->base;
		batch->alike_len = region->len;
	}
}

static GPUPIPE_RARE bool look_up(struct gpupipe_request *request,
				 const struct gpupipe_op *op)
{
	struct batch *batch = batch_of(request);
	const struct gpupipe_memory *first = &request->buffer.segments->memory;
	const struct gpupipe_memory *memory = &batch->latest.segments->memory;

	if (gpupipe_buffer_from(&batch->latest, request->domain, &op->local,
				op->flags))
		return false;
	note_alike(batch, request->domain, op);
	return memory->kind == first->kind &&
	       (!batch->latest.has_device || memory->device == first->device);
}

/* Makes it the latest block. Returns whether its memory is like the first's. */
static bool classify(struct gpupipe_request *request,
		     const struct gpupipe_op *op)
{
	struct batch *batch = batch_of(request);
	const struct iovec *range = op->local.iov;

	if (!gpupipe_within((uintptr_t) range->iov_base - batch->alike_base,
			    range->iov_len, batch->alike_len))
		return look_up(request, op);
	batch->latest.segments->base = range->iov_base;
	batch->latest.segments->len = batch->latest.len = range->iov_len;
	return true;
}

/* Flattened, as thousands of blocks pass through here. */
__attribute__((flatten)) bool
gpupipe_rma_batch_join(struct gpupipe_peer *peer,
		       const struct gpupipe_binding *binding,
		       const struct gpupipe_op *op)
{
	struct gpupipe_request *request = peer->rma.open_batch;
	struct batch *batch = batch_of(request);
	struct gpupipe_buffer *block = &batch->latest;
	bool joins = is_plain(op) && op->verb == request->verb &&
		     binding == request->binding &&
		     (op->flags & ~FI_MORE) == batch->flags &&
		     op->rx_index == batch->rx_index && classify(request, op) &&
		     !stays_out(peer, batch->block_max, block, op) &&
		     !order_results(request->domain, block, op);

	if (joins)
		append(request, block, op);
	if (!joins || request->buffer.count == batch->capacity ||
	    request->buffer.len >= BYTES_MAX)
		peer->rma.open_batch = NULL;
	return joins;
}

/* Its blocks take at most half of the longest record. */
static unsigned int capacity_for(const struct gpupipe_peer *peer)
{
	const struct gpupipe_rail_attr *attr = gpupipe_conn_core(&peer->conn);
	size_t room = gpupipe_min(attr->eager_max,
				  attr->max_msg_size - GPUPIPE_WIRE_SLACK);

	return (unsigned int) gpupipe_min(
		room / 2 / sizeof(struct gpupipe_wire_block),
		GPUPIPE_WIRE_BLOCKS_MAX);
}

/* Operations that were promised an order among themselves never get this far.
 */
static bool follows_a_run(const struct gpupipe_peer *peer,
			  const struct gpupipe_binding *binding,
			  const struct gpupipe_op *op)
{
	enum gpupipe_class class = gpupipe_class_of(op->verb);
	unsigned int active = peer->ops.active[class];

	return active && active + peer->rma.batched >= RUN_MIN &&
	       gpupipe_list_empty(&peer->ops.backlog) &&
	       !gpupipe_order_blocks(peer, class, binding->order, op->flags);
}

static int start(struct gpupipe_request *request, struct batch *batch,
		 const struct gpupipe_op *op)
{
	struct gpupipe_peer *peer = request->peer;
	struct gpupipe_stats *stats = &peer->endpoint->conns.stats;
	struct gpupipe_send_head send_head;

	batch->flags = op->flags & ~FI_MORE;
	batch->rx_index = op->rx_index;
	batch->capacity = capacity_for(peer);
	batch->target = (struct gpupipe_wire_target){0};
	gpupipe_request_adopt(request, op, gpupipe_describe_result(op));
	request->flags = batch->flags;
	request->order = request->binding->order;
	request->traffic =
		op->verb == GPUPIPE_VERB_READ ? stats->received : stats->sent;
	request->buffer.scatter = &batch->scatter;
	request->finish = finish;

	gpupipe_describe_head(&send_head.record, &send_head.envelope, op);
	send_head.record.flags |= GPUPIPE_RECORD_BATCH;
	send_head.batch = &batch->target;
	send_head.target_len = sizeof(batch->target);
	return gpupipe_send_later(request, &send_head);
}

static bool open_with(struct gpupipe_peer *peer,
		      const struct gpupipe_binding *binding,
		      const struct gpupipe_buffer *block,
		      const struct gpupipe_op *op)
{
	struct gpupipe_request *request =
		gpupipe_request_get(peer->endpoint->domain, op->verb, binding);
	struct batch *batch = request ? malloc(sizeof(*batch)) : NULL;

	if (batch)
		gpupipe_request_bind(request, peer);
	if (!batch || start(request, batch, op)) {
		free(batch);
		if (request)
			gpupipe_request_put(request);
		return false;
	}
	batch->block_max = block_max_for(peer, block);
	gpupipe_buffer_init(&batch->latest);
	gpupipe_buffer_assign(&batch->latest, block);
	note_alike(batch, request->domain, op);
	request->buffer.has_device = block->has_device;
	append(request, block, op);
	peer->rma.open_batch = request;
	gpupipe_conn_ready(&peer->conn);
	gpupipe_request_unref(request);
	return true;
}

bool gpupipe_rma_batch_open(struct gpupipe_peer *peer,
			    const struct gpupipe_binding *binding,
			    const struct gpupipe_op *op)
{
	const struct gpupipe_domain *domain = peer->endpoint->domain;
	struct gpupipe_buffer block;

	return is_plain(op) && follows_a_run(peer, binding, op) &&
	       capacity_for(peer) >= RUN_MIN &&
	       !gpupipe_buffer_from(&block, domain, &op->local, op->flags) &&
	       !stays_out(peer, block_max_for(peer, &block), &block, op) &&
	       !order_results(domain, &block, op) &&
	       open_with(peer, binding, &block, op);
}

/* Some applications poll between posts. Waiting is free while others move. */
bool gpupipe_rma_batch_is_due(struct gpupipe_peer *peer)
{
	const struct gpupipe_request *request = peer->rma.open_batch;

	if (request->domain->polls - batch_of(request)->grown_at <= 1 &&
	    peer->ops.active[gpupipe_class_of(request->verb)]) {
		gpupipe_conn_ready(&peer->conn);
		return false;
	}
	peer->rma.open_batch = NULL;
	return true;
}
