/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "rndv/cached_ipc.h"
#include "mem/import.h"
#include "rndv/layout.h"
#include "rndv/protocols.h"

static void give_back(struct gpupipe_request *request)
{
	struct gpupipe_endpoint *endpoint = request->peer->endpoint;

	if (endpoint->rndv.cached_ipc_receive == request)
		endpoint->rndv.cached_ipc_receive = NULL;
	gpupipe_request_fail(request, request->copy.err);
	gpupipe_import_put(request->mapping,
			   !request->domain->settings.ipc_cache_size);
	request->mapping = NULL;
	gpupipe_request_answer(request);
}

static void copied(struct gpupipe_copy *copy)
{
	struct gpupipe_request *request =
		gpupipe_container(copy, struct gpupipe_request, copy);

	give_back(request);
	gpupipe_request_unref(request);
}

static struct gpupipe_selection
selection_for(const struct gpupipe_request *request,
	      const struct gpupipe_gpu *gpu,
	      const struct gpupipe_arrival *arrival)
{
	const struct gpupipe_wire_rts *rts = arrival->rts;
	struct gpupipe_select_input input = gpupipe_select_input_of(
		request, gpu, (unsigned int) gpupipe_max(rts->batch, 1));

	input.len = request->moved;
	input.sender = rts->memory;
	input.abilities &= rts->abilities & ~request->peer->rndv.barred;
	if (input.forced == GPUPIPE_PROTOCOL_AUTO)
		input.forced = rts->protocol;
	if (arrival->offer->has_layout)
		input.time_slice_ns = 0;
	return gpupipe_select(&input);
}

GPUPIPE_INLINE void copy_from(struct gpupipe_request *request,
			      struct gpupipe_import *import,
			      const struct gpupipe_span *span, bool is_range)
{
	request->mapping = import;
	request->path = GPUPIPE_PATH_IPC;
	request->peer->endpoint->conns.stats.loans++;
	gpupipe_copy_init(&request->copy, copied);
	if (is_range)
		gpupipe_copier_add(request->domain->copier,
				   request->buffer.segments->gpu,
				   &request->copy,
				   request->buffer.segments->base, span, false);
	else
		gpupipe_buffer_copy(&request->buffer, 0, span, false,
				    request->domain->copier, &request->copy);
	if (request->copy.pending)
		gpupipe_request_ref(request);
	else
		give_back(request);
}

GPUPIPE_INLINE void copy_range(struct gpupipe_request *request,
			       struct gpupipe_import *import, size_t offset)
{
	struct gpupipe_span span =
		gpupipe_import_device_span(import, offset, request->moved);
	bool is_range = gpupipe_buffer_is_range(&request->buffer);

	if (is_range)
		request->peer->endpoint->rndv.cached_ipc_receive = request;
	copy_from(request, import, &span, is_range);
}

static bool receive_range(struct gpupipe_request *request,
			  const struct gpupipe_gpu *gpu,
			  const struct gpupipe_wire_offer *offer)
{
	struct gpupipe_import *import = gpupipe_import_find(
		&request->peer->conn.identity, offer->mapping.id, gpu,
		offer->mapping.position, request->moved);

	if (import)
		copy_range(request, import, offer->mapping.position);
	return import;
}

/* A table would need a second mapping, and so takes the full protocol. */
static bool receive_layout(struct gpupipe_request *request,
			   const struct gpupipe_gpu *gpu,
			   const struct gpupipe_wire_offer *offer)
{
	struct gpupipe_wire_layout layout;
	struct gpupipe_import *import;
	struct gpupipe_side side;
	int64_t low, high;

	memcpy(&layout, offer + 1, sizeof(layout));
	gpupipe_layout_read(&layout, &side);
	if (layout.table.size ||
	    !gpupipe_shape_bounds(&side.shape, request->moved, &low, &high))
		return false;
	import = gpupipe_import_find(&request->peer->conn.identity,
				     offer->mapping.id, gpu,
				     offer->mapping.position + low, high - low);
	if (!import)
		return false;
	side.shape.base =
		(char *) ((uintptr_t) import->base + offer->mapping.position);
	copy_from(request, import,
		  &(struct gpupipe_span){NULL, request->moved, true,
					 &import->key.context, &side},
		  false);
	return true;
}

static bool offers_mapping(const struct gpupipe_arrival *arrival)
{
	return arrival->offer &&
	       arrival->offer->proto == gpupipe_proto_ipc.id &&
	       gpupipe_cached_ipc_allowed_by(arrival->rts->protocol);
}

bool gpupipe_cached_ipc_receive(struct gpupipe_request *request,
				struct gpupipe_gpu *gpu,
				const struct gpupipe_arrival *arrival)
{
	const struct gpupipe_wire_offer *offer = arrival->offer;
	struct gpupipe_selection selection;

	if (!gpu || !offers_mapping(arrival) ||
	    !gpupipe_cached_ipc_applies(request) ||
	    (!gpu->kernel &&
	     (offer->has_layout || request->buffer.segments->view)))
		return false;
	selection = selection_for(request, gpu, arrival);
	if (selection.protocol != &gpupipe_proto_ipc ||
	    !(offer->has_layout ? receive_layout(request, gpu, offer)
				: receive_range(request, gpu, offer)))
		return false;
	request->peer->endpoint->conns.stats.path_reason = selection.reason;
	return true;
}

bool gpupipe_cached_ipc_receive_again(struct gpupipe_request *request,
				      const struct gpupipe_arrival *arrival)
{
	const struct gpupipe_request *earlier =
		request->peer->endpoint->rndv.cached_ipc_receive;
	const struct gpupipe_wire_offer *offer = arrival->offer;
	struct gpupipe_import *import;

	if (!gpupipe_cached_ipc_follows(request, earlier) ||
	    !offers_mapping(arrival) || offer->has_layout)
		return false;
	import = earlier->mapping;
	if (offer->mapping.id != import->key.id ||
	    !gpupipe_within(offer->mapping.position, request->moved,
			    import->size))
		return false;
	gpupipe_cached_ipc_prepare_like(request, earlier);
	gpupipe_import_ref(import);
	copy_range(request, import, offer->mapping.position);
	return true;
}
