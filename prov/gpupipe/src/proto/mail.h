/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Mailboxes, which carry a busy neighbour's packets in place of the shm
 * provider. A receiver polls each, so it decides who gets one.
 */

#ifndef GPUPIPE_PROTO_MAIL_H
#define GPUPIPE_PROTO_MAIL_H

#include "proto/inbox.h"
#include "proto/peer.h"

/* Counts a packet of a peer that could have a mailbox, and has none yet. */
void gpupipe_mail_consider(struct gpupipe_peer *peer);

/* The peer has made a mailbox for us. */
void gpupipe_mail_learn(struct gpupipe_peer *peer,
			const struct gpupipe_wire_mailbox *body);

/* Returns whether there was any. */
bool gpupipe_mail_poll(struct gpupipe_transport *transport,
		       gpupipe_packet_fn arrived);

/* Reads all that a peer has left in its mailbox. */
void gpupipe_mail_drain(struct gpupipe_peer *peer, gpupipe_packet_fn arrived);

/* Whether the peer is certain to have sent us nothing since our last poll. */
static inline bool gpupipe_mail_silent(const struct gpupipe_peer *peer)
{
	size_t len;

	return peer->inbound && !gpupipe_mailbox_peek(peer->inbound, &len);
}

/* Gives up both mailboxes. Safe while a packet of one is being read. */
void gpupipe_mail_forget(struct gpupipe_peer *peer);

void gpupipe_mail_cleanup(struct gpupipe_transport *transport);

#endif
