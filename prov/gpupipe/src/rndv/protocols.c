/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "rndv/protocols.h"

/* The first that applies is taken. */
static const struct gpupipe_proto *const protocols[] = {
	&gpupipe_proto_cma,	   &gpupipe_proto_ipc,
	&gpupipe_proto_ipc_staged, &gpupipe_proto_shm_staged,
	&gpupipe_proto_get,	   &gpupipe_proto_put,
};

#define PROTOCOLS (sizeof(protocols) / sizeof(void *))

struct gpupipe_selection
gpupipe_select(const struct gpupipe_select_input *input)
{
	struct gpupipe_selection selection = {NULL};

	for (size_t i = 0; !selection.protocol && i < PROTOCOLS; i++) {
		if (protocols[i]->select(input, &selection))
			selection.protocol = protocols[i];
	}
	return selection;
}

const struct gpupipe_proto *gpupipe_proto_by_id(unsigned int id)
{
#pragma GCC unroll 16
	for (size_t i = 0; i < PROTOCOLS; i++) {
		if (protocols[i]->id == id)
			return protocols[i];
	}
	return NULL;
}

bool gpupipe_offer_covers(const struct gpupipe_wire_offer *offer, size_t len)
{
	const struct gpupipe_proto *protocol =
		gpupipe_proto_by_id(offer->proto);

	if (offer->offset || offer->len < len || !protocol ||
	    protocol->flow != GPUPIPE_FLOW_BUFFER)
		return false;
	return !protocol->uses_rails ||
	       (offer->rails &&
		offer->rails < GPUPIPE_RAIL_BIT(GPUPIPE_CORE_RAILS) &&
		__builtin_popcount(offer->rails) <= GPUPIPE_RAIL_MAX);
}
