/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <limits.h>
#include <stdlib.h>

#include "rma/target.h"
#include "request/cntr.h"
#include "request/cq.h"
#include "request/source.h"
#include "rma/atomic.h"
#include "rma/atomic_op.h"
#include "rndv/deliver.h"
#include "rndv/flush.h"
#include "send/protocols.h"

/* What we keep of a batch: see rma/batch.h. */
struct batch {
	struct gpupipe_scatter scatter;
	unsigned int count;
	struct gpupipe_region *regions[GPUPIPE_WIRE_BLOCKS_MAX];
	uint64_t data[GPUPIPE_WIRE_BLOCKS_MAX];
};

static bool is_batch(const struct gpupipe_arrival *arrival)
{
	return arrival->record.flags & GPUPIPE_RECORD_BATCH;
}

static struct batch *batch_of(const struct gpupipe_request *request)
{
	struct gpupipe_scatter *scatter = request->buffer.scatter;

	return scatter ? gpupipe_container(scatter, struct batch, scatter)
		       : NULL;
}

static const struct gpupipe_wire_block *
blocks_of(const struct gpupipe_arrival *arrival)
{
	return (const void *) (arrival->target + 1);
}

static const struct gpupipe_wire_range *
range_at(const struct gpupipe_arrival *arrival, unsigned int index)
{
	const struct gpupipe_wire_range *ranges =
		(const void *) (arrival->target + 1);

	return is_batch(arrival) ? &blocks_of(arrival)[index].range
				 : &ranges[index];
}

/* The region of each range. Any may be NULL. */
static struct gpupipe_region **regions_of(struct gpupipe_request *request,
					  unsigned int *count)
{
	struct batch *batch = batch_of(request);

	*count = batch ? batch->count : GPUPIPE_OP_IOV_MAX;
	return batch ? batch->regions : request->target.regions;
}

/* With `counts`, a region's counter learns how the operation has ended. */
static void release_regions(struct gpupipe_request *request, bool counts)
{
	const struct gpupipe_region *counted = NULL;
	unsigned int count;
	struct gpupipe_region **regions = regions_of(request, &count);

	for (unsigned int i = 0; i < count; i++) {
		struct gpupipe_region *region = regions[i];

		if (region && counts && region->cntr && region != counted)
			gpupipe_cntr_add(region->cntr, request->err);
		if (region)
			region->users--;
		/* One operation counts once, but a batch is many. */
		counted = batch_of(request) ? NULL : region;
		regions[i] = NULL;
	}
}

static void report(const struct gpupipe_request *request)
{
	const struct gpupipe_binding *binding = request->binding;
	uint64_t flags = request->result.flags;
	struct gpupipe_cntr *cntr;

	if (!binding || request->peer->endpoint->conns.closing)
		return;
	if ((flags & FI_REMOTE_CQ_DATA) && binding->cq)
		gpupipe_cq_push(binding->cq, &request->result);
	cntr = flags & FI_REMOTE_READ ? binding->read_cntr
				      : binding->write_cntr;
	if (cntr)
		gpupipe_cntr_add(cntr, false);
}

static void finish_batch(struct gpupipe_request *request, struct batch *batch)
{
	for (unsigned int i = 0; !request->err && i < batch->count; i++) {
		request->result.len =
			gpupipe_buffer_segment(&request->buffer, i)->len;
		request->result.data = batch->data[i];
		report(request);
	}
	if (!request->err)
		request->traffic[request->path].messages += batch->count - 1;
	request->peer->ops.served -= batch->count - 1;
	request->buffer.scatter = NULL;
	free(batch);
}

/* Only the initiator sees a failure, unless it has asked for no answer. */
static void finish(struct gpupipe_request *request)
{
	struct batch *batch = batch_of(request);
	bool counts = !request->err || (request->flags & FI_GPUPIPE_UNANSWERED);

	release_regions(request, counts && request->target.modifies);
	if (batch)
		finish_batch(request, batch);
	else if (!request->err)
		report(request);
}

static int open_batch(struct gpupipe_request *request,
		      const struct gpupipe_arrival *arrival)
{
	const struct gpupipe_wire_block *blocks = blocks_of(arrival);
	struct batch *batch = malloc(sizeof(*batch));

	if (!batch)
		return -FI_ENOMEM;
	batch->count = arrival->target->count;
	for (unsigned int i = 0; i < batch->count; i++) {
		batch->regions[i] = NULL;
		batch->data[i] = blocks[i].data;
		batch->scatter.distances[i] = blocks[i].distance;
	}
	request->buffer.scatter = &batch->scatter;
	request->peer->ops.served += batch->count - 1;
	return 0;
}

/* An empty range touches nothing, so any key will do for it. */
static int resolve(struct gpupipe_request *request,
		   const struct gpupipe_arrival *arrival, uint64_t access)
{
	unsigned int count;
	struct gpupipe_region **regions = regions_of(request, &count);

	for (unsigned int i = 0; i < arrival->target->count; i++) {
		const struct gpupipe_wire_range *range = range_at(arrival, i);
		struct gpupipe_region *region = NULL;
		int ret = gpupipe_region_resolve(
			request->domain->regions, range->key, range->addr,
			range->len, access, &request->buffer, &region);

		if (region)
			region->users++;
		regions[i] = region;
		if (ret && range->len)
			return ret;
	}
	/* The initiator then sends each block alone. */
	return request->buffer.scatter && request->buffer.mapped ? -FI_EINVAL
								 : 0;
}

static void refuse(struct gpupipe_request *request, int err)
{
	gpupipe_request_fail(request, err);
	request->answer_id = request->target.initiator_id;
	gpupipe_request_answer(request);
}

/* A reply that fails before it has left would otherwise leave the reader
 * waiting. */
static void finish_reply(struct gpupipe_request *request)
{
	if (request->err)
		refuse(request, request->err);
	finish(request);
}

static void reply(struct gpupipe_request *request)
{
	struct gpupipe_send_head send_head;

	send_head.record =
		(struct gpupipe_wire_record){.verb = GPUPIPE_VERB_REPLY};
	send_head.envelope = (struct gpupipe_wire_envelope){
		.tag = request->target.initiator_id};
	send_head.target_len = 0;
	request->finish = finish_reply;
	if (!request->err)
		gpupipe_request_fail(request,
				     gpupipe_send(request, &send_head));
}

static void atomic_applied(struct gpupipe_request *request)
{
	size_t len = request->buffer.len;

	if (request->peer->endpoint->conns.closing)
		return;
	if (request->target.atomic.form == GPUPIPE_ATOMIC_WRITE) {
		refuse(request, 0);
		return;
	}
	gpupipe_buffer_init(&request->buffer);
	gpupipe_buffer_add_host(&request->buffer, request->heap, len);
	reply(request);
}

static uint64_t access_for(const struct gpupipe_arrival *arrival)
{
	const struct gpupipe_wire_target *target = arrival->target;

	if (arrival->record.verb == GPUPIPE_VERB_READ)
		return FI_REMOTE_READ;
	if (arrival->record.verb == GPUPIPE_VERB_WRITE ||
	    target->form == GPUPIPE_ATOMIC_WRITE)
		return FI_REMOTE_WRITE;
	return target->op == FI_ATOMIC_READ ? FI_REMOTE_READ
					    : FI_REMOTE_READ | FI_REMOTE_WRITE;
}

static bool well_formed(const struct gpupipe_arrival *arrival)
{
	size_t total = 0;

	for (unsigned int i = 0; i < arrival->target->count; i++) {
		uint64_t len = range_at(arrival, i)->len;

		if (len > SSIZE_MAX - total || (!len && is_batch(arrival)))
			return false;
		total += len;
	}
	if (is_batch(arrival) &&
	    (!total || arrival->record.verb == GPUPIPE_VERB_ATOMIC))
		return false;
	if (arrival->record.verb == GPUPIPE_VERB_WRITE)
		return arrival->len == total;
	if (arrival->rts)
		return false;
	return arrival->record.verb == GPUPIPE_VERB_READ
		       ? !arrival->len
		       : gpupipe_atomic_well_formed(arrival->target, total,
						    arrival->len);
}

static struct gpupipe_request *
open_request(const struct gpupipe_arrival *arrival, uint64_t access)
{
	struct gpupipe_peer *peer = arrival->peer;
	struct gpupipe_endpoint *endpoint = peer->endpoint;
	struct gpupipe_request *request = gpupipe_request_get(
		endpoint->domain, arrival->record.verb,
		endpoint->rx.contexts[arrival->record.rx_index].binding);

	if (!request)
		return NULL;
	gpupipe_request_bind(request, peer);
	request->serves = true;
	if (!(arrival->record.flags & GPUPIPE_RECORD_ACK))
		request->flags |= FI_GPUPIPE_UNANSWERED;
	peer->ops.served++;
	request->finish = finish;
	memset(request->target.regions, 0, sizeof(request->target.regions));
	request->target.initiator_id = arrival->envelope.id;
	request->target.modifies = access & FI_REMOTE_WRITE;
	request->result.flags =
		(request->verb == GPUPIPE_VERB_ATOMIC ? FI_ATOMIC : FI_RMA) |
		(access & FI_REMOTE_READ ? FI_REMOTE_READ : FI_REMOTE_WRITE);
	if (arrival->record.flags & GPUPIPE_RECORD_CQ_DATA) {
		request->result.flags |= FI_REMOTE_CQ_DATA;
		request->result.data = arrival->envelope.data;
		gpupipe_source_set(&request->result, peer,
				   arrival->record.rx_index);
	}
	return request;
}

static void carry_out(struct gpupipe_request *request,
		      const struct gpupipe_arrival *arrival)
{
	struct gpupipe_endpoint *endpoint = request->peer->endpoint;

	request->result.len = request->buffer.len;
	if (request->verb == GPUPIPE_VERB_WRITE) {
		request->traffic = endpoint->conns.stats.received;
		request->moved = arrival->len;
		gpupipe_deliver(request, arrival);
	} else if (request->verb == GPUPIPE_VERB_ATOMIC) {
		request->traffic = endpoint->conns.stats.received;
		request->moved = request->buffer.len;
		gpupipe_atomic_start(request, arrival, atomic_applied);
	} else {
		/* An empty read of one's own endpoint is how NCCL asks for a
		 * flush. */
		if (!request->buffer.len &&
		    request->peer->conn.instance == endpoint->conns.instance)
			gpupipe_request_fail(request,
					     gpupipe_flush_all(endpoint));
		request->traffic = endpoint->conns.stats.sent;
		reply(request);
	}
}

int gpupipe_target_serve(const struct gpupipe_arrival *arrival)
{
	const struct gpupipe_peer *peer = arrival->peer;
	uint64_t access = access_for(arrival);
	struct gpupipe_request *request;
	int ret;

	if (!well_formed(arrival) ||
	    peer->ops.served + peer->conn.txq.data_count >= GPUPIPE_SERVED_MAX)
		return -FI_EINVAL;
	if (arrival->err)
		return 0;
	request = open_request(arrival, access);
	if (!request)
		return -FI_ENOMEM;
	if (is_batch(arrival) && open_batch(request, arrival)) {
		gpupipe_request_put(request);
		return -FI_ENOMEM;
	}
	ret = resolve(request, arrival, access);
	if (ret)
		refuse(request, ret);
	else
		carry_out(request, arrival);
	gpupipe_request_unref(request);
	return 0;
}

static bool uses(struct gpupipe_request *request,
		 const struct gpupipe_region *region)
{
	unsigned int count = 0;
	struct gpupipe_region **regions =
		request->serves ? regions_of(request, &count) : NULL;

	for (unsigned int i = 0; i < count; i++) {
		if (regions[i] == region)
			return true;
	}
	return false;
}

static void each_user(struct gpupipe_domain *domain,
		      const struct gpupipe_region *region,
		      void (*act)(struct gpupipe_request *))
{
	for (uint32_t i = 0; region->users && i < domain->requests.count; i++) {
		struct gpupipe_request *request =
			gpupipe_pool_at(&domain->requests, i);

		if (request && uses(request, region))
			act(request);
	}
}

/* A reader that holds an offer does not need us, so it must be told. */
static void stop(struct gpupipe_request *request)
{
	if (!request->rndv)
		return;
	if (request->verb == GPUPIPE_VERB_READ)
		gpupipe_txq_notice(&request->peer->conn, GPUPIPE_RECORD_ABORT,
				   (struct gpupipe_wire_notice){
					   .id = request->target.initiator_id,
					   .err = FI_ENOKEY});
	gpupipe_rndv_abort(request->rndv, -FI_ENOKEY);
}

static void cut_off(struct gpupipe_request *request)
{
	release_regions(request, false);
	if (!request->rndv)
		return;
	if (request->verb == GPUPIPE_VERB_WRITE)
		refuse(request, -FI_ENOKEY);
	gpupipe_rndv_withdraw(request->rndv);
	gpupipe_rndv_abandon(request->rndv, -FI_ENOKEY);
}

void gpupipe_target_stop(struct gpupipe_domain *domain,
			 struct gpupipe_region *region)
{
	each_user(domain, region, stop);
}

void gpupipe_target_cut_off(struct gpupipe_domain *domain,
			    struct gpupipe_region *region)
{
	gpupipe_copier_wait(domain->copier, NULL);
	each_user(domain, region, cut_off);
}
