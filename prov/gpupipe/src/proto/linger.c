/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <sched.h>

#include "proto/linger.h"
#include "proto/outbox.h"

/* For what the consumer or a peer was told is done. */
#define OWED_TIME (2 * GPUPIPE_SEC)
/* For the rest, which only saves the peer some trouble. */
#define COURTESY_TIME (200 * GPUPIPE_MSEC)
#define ASK_AGAIN_TIME (100 * GPUPIPE_MSEC)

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

static bool has_sent(const struct gpupipe_transport *transport)
{
	for (int path = 0; path < GPUPIPE_PATHS; path++) {
		if (transport->stats.sent[path].messages)
			return true;
	}
	return false;
}

/*
 * Any packet that meets our closed socket resets the connection, and the peer's
 * core then drops what it has not read. A peer in this process may be unable to
 * read until we return.
 */
static bool may_lose_unread(const struct gpupipe_peer *peer)
{
	return gpupipe_peer_channel(peer)->rail.nic->is_tcp &&
	       !gpupipe_peer_same_process(peer) && has_sent(peer->transport);
}

/* Like the goodbye, a probe that greets is not injected. */
static void ask_for_ack(struct gpupipe_peer *peer)
{
	struct gpupipe_packet *packet = gpupipe_outbox_control(
		peer, GPUPIPE_RECORD_PROBE, NULL, 0, NULL);

	if (packet)
		packet->greets = true;
	peer->asked_at = peer->transport->domain->now;
}

static bool has_acked(const struct gpupipe_peer *peer, uint32_t seq)
{
	return peer->their_ack - seq <= peer->tx_seq - seq;
}

/* The core's refusal of a repeated probe shows that the connection is gone. */
static bool awaits_reader(struct gpupipe_peer *peer)
{
	bool all_left =
		gpupipe_list_empty(&peer->sent) && !peer->unreported_injects;

	if (peer->said_goodbye || !peer->reached || !may_lose_unread(peer) ||
	    (peer->refused && all_left))
		return false;
	if (!gpupipe_outbox_empty(peer))
		return true;
	if (!peer->asked_at)
		peer->awaited_ack = peer->tx_seq;
	if (has_acked(peer, peer->awaited_ack))
		return false;
	if (!peer->asked_at ||
	    (all_left &&
	     peer->transport->domain->now - peer->asked_at > ASK_AGAIN_TIME))
		ask_for_ack(peer);
	return true;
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
		packet->owed = peer->unreported_injects || peer->asked_at;
	}
}

static enum debt debt_to(struct gpupipe_peer *peer, bool last_call)
{
	if (peer->dead || peer->suspect ||
	    (!peer->reached && gpupipe_outbox_empty(peer)))
		return DEBT_NONE;
	if (!last_call && awaits_reader(peer))
		return DEBT_OWED;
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
		bool last_call =
			gpupipe_now() - start >= OWED_TIME - COURTESY_TIME;
		enum debt most = DEBT_NONE;

		if (gpupipe_domain_progress(transport->domain))
			sched_yield();
		for (size_t i = 0; i < transport->stats.peers; i++)
			most = (enum debt) gpupipe_max(
				most, debt_to(transport->peers[i], last_call));
		if (gpupipe_now() - start >= patience[most])
			return;
	}
}
