/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <sched.h>

#include "proto/linger.h"
#include "proto/outbox.h"

/* For what the consumer or a peer was told is done. */
#define OWED_TIME (2 * GPUPIPE_SEC)
/* For the rest, which only saves the peer some trouble. */
#define COURTESY_TIME (200 * GPUPIPE_MSEC)

enum debt {
	DEBT_NONE,
	DEBT_COURTESY,
	DEBT_OWED,
};

static bool any_owed(struct gpupipe_list *packets)
{
	struct gpupipe_packet *packet;

	gpupipe_list_foreach(packets, packet, link) {
		if (packet->owed)
			return true;
	}
	return false;
}

/* The goodbye is last, and its completion shows that the injects have left. */
static void say_goodbye(struct gpupipe_peer *peer)
{
	struct gpupipe_packet *packet;

	if (peer->said_goodbye || !gpupipe_outbox_empty(peer))
		return;
	peer->said_goodbye = true;
	packet =
		gpupipe_outbox_control(peer, GPUPIPE_RECORD_BYE, NULL, 0, NULL);
	if (packet) {
		packet->greets = true;
		packet->owed = peer->unreported_injects;
	}
}

/*
 * An answer to our hello that met a closed socket would reset the connection,
 * and the peer would lose what it had not read yet.
 */
static enum debt debt_to(struct gpupipe_peer *peer)
{
	if (peer->dead || peer->suspect ||
	    (!peer->reached && gpupipe_outbox_empty(peer)))
		return DEBT_NONE;
	say_goodbye(peer);
	if (any_owed(&peer->control) || any_owed(&peer->data) ||
	    any_owed(&peer->sent))
		return DEBT_OWED;
	if (!gpupipe_outbox_empty(peer) || !gpupipe_list_empty(&peer->sent) ||
	    !peer->their_epoch)
		return DEBT_COURTESY;
	return DEBT_NONE;
}

void gpupipe_linger(struct gpupipe_transport *transport)
{
	static const uint64_t patience[] = {0, COURTESY_TIME, OWED_TIME};
	uint64_t start = gpupipe_now();

	for (;;) {
		enum debt most = DEBT_NONE;

		if (gpupipe_domain_progress(transport->domain))
			sched_yield();
		for (size_t i = 0; i < transport->stats.peers; i++)
			most = (enum debt) gpupipe_max(
				most, debt_to(transport->peers[i]));
		if (gpupipe_now() - start >= patience[most])
			return;
	}
}
