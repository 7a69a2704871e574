/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "request/request.h"
#include "mem/region.h"

int gpupipe_buffer_from_list(struct gpupipe_buffer *buffer,
			     const struct gpupipe_domain *domain,
			     const struct gpupipe_iov *iov, uint64_t flags)
{
	static const struct gpupipe_memory host = {GPUPIPE_MEMORY_HOST};
	int ret = 0;

	gpupipe_buffer_init(buffer);
	for (size_t i = 0; !ret && i < iov->count; i++) {
		const struct iovec *range = &iov->iov[i];
		const struct gpupipe_memory *known = NULL;

		if (domain->settings.no_cuda &&
		    gpupipe_is_view(range->iov_base))
			return -FI_EINVAL;
		if (flags & GPUPIPE_OP_HOST)
			known = &host;
		else if (iov->desc && iov->desc[i])
			known = gpupipe_region_describe(
				domain->regions, iov->desc[i], range->iov_base,
				range->iov_len);
		if (!known && domain->settings.no_cuda)
			known = gpupipe_regions_find_device(domain->regions,
							    range->iov_base,
							    range->iov_len)
					?: &host;
		ret = gpupipe_buffer_add(buffer, range->iov_base,
					 range->iov_len, known);
	}
	return ret;
}

struct gpupipe_request *gpupipe_request_find(struct gpupipe_peer *peer,
					     uint64_t id)
{
	struct gpupipe_request *request =
		gpupipe_pool_find(&peer->endpoint->domain->requests, id);

	return request && request->peer == peer ? request : NULL;
}

void gpupipe_request_answered(struct gpupipe_request *request)
{
	if (!request->awaits_answer)
		return;
	request->awaits_answer = false;
	gpupipe_request_unref(request);
}

void gpupipe_request_report(struct gpupipe_request *request)
{
	struct gpupipe_result *result = &request->result;
	bool closing = request->peer && request->peer->endpoint->conns.closing;

	if (request->err) {
		result->err = -request->err;
		result->len = result->olen = 0;
	} else if (result->olen) {
		result->err = FI_ETRUNC;
	}
	if (request->done)
		request->done(result);
	else if (request->binding && !closing)
		gpupipe_binding_report(request->binding, request->cntr, result,
				       request->flags);
}

inline void gpupipe_request_put(struct gpupipe_request *request)
{
	struct gpupipe_peer *peer = request->peer;

	if (peer) {
		gpupipe_list_remove(&request->peer_link);
		peer->tx.device_sends -= request->device_send;
		peer->ops.served -= request->serves;
		if (peer->endpoint->rndv.cached_ipc_send == request)
			peer->endpoint->rndv.cached_ipc_send = NULL;
		if (request->class < GPUPIPE_CLASSES &&
		    !--peer->ops.active[request->class] &&
		    !gpupipe_list_empty(&peer->ops.backlog))
			gpupipe_conn_ready(&peer->conn);
	}
	if (request->device_op) {
		if (request->fills_view)
			gpupipe_view_counts.receiving--;
		if (!--request->domain->device_requests)
			gpupipe_device_op_end();
	}
	if (request->heap)
		free(request->heap);
	gpupipe_pool_put(&request->domain->requests, request);
}

void gpupipe_request_end(struct gpupipe_request *request)
{
	if (request->traffic && !request->err) {
		struct gpupipe_traffic *traffic =
			&request->traffic[request->path];

		traffic->messages++;
		traffic->bytes += request->moved;
		if (request->buffer.has_device)
			traffic->device_bytes +=
				gpupipe_buffer_is_range(&request->buffer)
					? request->moved
					: gpupipe_buffer_device_bytes(
						  &request->buffer,
						  request->moved);
	}
	if (request->finish)
		request->finish(request);
	else
		gpupipe_request_report(request);
	gpupipe_request_put(request);
}

/* The application may stop polling once its own operation has ended. */
static void send_fin(struct gpupipe_request *request)
{
	struct gpupipe_wire_notice notice = {
		.id = request->answer_id,
		.value = request->moved,
		.err = (uint32_t) -request->err,
		.path = request->path,
	};
	bool wait = !request->serves &&
		    !gpupipe_conn_dead(&request->peer->conn) &&
		    gpupipe_list_empty(&request->link);
	struct gpupipe_packet *packet =
		gpupipe_txq_control(&request->peer->conn, GPUPIPE_RECORD_FIN,
				    &notice, sizeof(notice));

	if (packet && wait)
		gpupipe_packet_ref(packet, request);
}

void gpupipe_request_answer(struct gpupipe_request *request)
{
	if (request->answer_id)
		send_fin(request);
}
