/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "proto/outbox.h"
#include "proto/xfer/loan.h"
#include "proto/xfer/offer.h"

static bool allows_ipc(enum gpupipe_protocol forced)
{
	return forced == GPUPIPE_PROTOCOL_AUTO ||
	       forced == GPUPIPE_PROTOCOL_IPC;
}

/* Regions are closed under RMA through its transfers, so it must have one. */
static bool may_go_short(const struct gpupipe_request *request)
{
	return request->verb <= GPUPIPE_VERB_TAGGED && request->peer->local &&
	       allows_ipc(request->domain->settings.protocol) &&
	       !gpupipe_peer_same_process(request->peer);
}

bool gpupipe_loan_make(struct gpupipe_request *request, unsigned int burst,
		       struct gpupipe_announcement *body)
{
	if (!may_go_short(request) ||
	    !gpupipe_offer_again(request, &body->offer))
		return false;
	body->announce = (struct gpupipe_wire_announce){
		.len = request->buffer.len,
		.chunk_max =
			gpupipe_announced_chunk_max(request->peer->transport),
		.memory = GPUPIPE_MEMORY_DEVICE,
		.abilities = GPUPIPE_LOAN_ABILITIES,
		.protocol = request->domain->settings.protocol,
		.burst = (uint8_t) gpupipe_min(burst, UINT8_MAX),
	};
	request->lends = true;
	gpupipe_request_await(request);
	return true;
}

static void give_back(struct gpupipe_request *request)
{
	gpupipe_request_fail(request, request->copy.err);
	gpupipe_import_put(request->borrowed,
			   !request->domain->settings.ipc_cache_size);
	request->borrowed = NULL;
	gpupipe_outbox_answer(request);
}

static void copied(struct gpupipe_copy *copy)
{
	struct gpupipe_request *request =
		gpupipe_container(copy, struct gpupipe_request, copy);

	give_back(request);
	gpupipe_request_release(request);
}

static struct gpupipe_plan
plan_for(const struct gpupipe_request *request, const struct gpupipe_gpu *gpu,
	 const struct gpupipe_wire_announce *announce)
{
	struct gpupipe_situation situation = gpupipe_situation_of(
		request, gpu, (unsigned int) gpupipe_max(announce->burst, 1));

	situation.len = request->moved;
	situation.source = announce->memory;
	situation.abilities &= announce->abilities & ~request->peer->barred;
	if (situation.forced == GPUPIPE_PROTOCOL_AUTO)
		situation.forced = announce->protocol;
	return gpupipe_select(&situation);
}

bool gpupipe_loan_take(struct gpupipe_request *request, struct gpupipe_gpu *gpu,
		       const struct gpupipe_arrival *arrival)
{
	const struct gpupipe_wire_offer *offer = arrival->offer;
	struct gpupipe_peer *peer = request->peer;
	struct gpupipe_plan plan;
	struct gpupipe_span span;

	if (!gpu || !offer || offer->route != GPUPIPE_ROUTE_MAP ||
	    !allows_ipc(arrival->announce->protocol) || !may_go_short(request))
		return false;
	plan = plan_for(request, gpu, arrival->announce);
	if (plan.route != GPUPIPE_ROUTE_MAP)
		return false;
	request->borrowed =
		gpupipe_import_find(&peer->identity, offer->mapping.id, gpu,
				    offer->mapping.position, request->moved);
	if (!request->borrowed)
		return false;

	request->path = plan.path;
	peer->transport->stats.path_reason = plan.reason;
	span = gpupipe_import_span(request->borrowed, offer->mapping.position,
				   request->moved);
	gpupipe_copy_init(&request->copy, copied);
	gpupipe_buffer_copy(&request->buffer, 0, &span, false,
			    request->domain->copier, &request->copy);
	if (request->copy.pending)
		gpupipe_request_hold(request);
	else
		give_back(request);
	return true;
}
