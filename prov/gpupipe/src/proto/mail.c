/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "proto/mail.h"
#include "proto/outbox.h"

/* A peer that only passes a barrier or two is not worth polling. */
#define PACKETS_TO_EARN 16
#define POLL_BATCH 64

_Static_assert(GPUPIPE_WIRE_SHM_PAYLOAD_MAX + GPUPIPE_WIRE_SLACK <=
		       GPUPIPE_MAIL_MAX,
	       "a mailbox takes whatever shm does");

struct inbound {
	struct gpupipe_list link;
	/* NULL once it is given up. */
	struct gpupipe_peer *peer;
	struct gpupipe_mailbox box;
};

static void grant(struct gpupipe_peer *peer)
{
	struct gpupipe_transport *transport = peer->transport;
	struct inbound *inbound = malloc(sizeof(*inbound));
	struct gpupipe_wire_mailbox body = {0};

	if (!inbound || gpupipe_mailbox_create(&inbound->box, &body.inode)) {
		gpupipe_fell_back(transport, GPUPIPE_FALLBACK_MAILBOX);
		free(inbound);
		return;
	}
	inbound->peer = peer;
	gpupipe_list_append(&transport->mailboxes, &inbound->link);
	transport->mailbox_count++;
	transport->stats.mailboxes++;
	body.fd = inbound->box.fd;
	gpupipe_outbox_control(peer, GPUPIPE_RECORD_MAILBOX, &body,
			       sizeof(body), NULL);
}

void gpupipe_mail_consider(struct gpupipe_peer *peer)
{
	struct gpupipe_transport *transport = peer->transport;

	if (!gpupipe_peer_channel(peer)->rail.nic->is_shm ||
	    ++peer->mail_earned < PACKETS_TO_EARN)
		return;
	peer->wants_mailbox = false;
	if (!transport->closing &&
	    transport->mailbox_count <
		    gpupipe_settings_of(transport)->mailboxes)
		grant(peer);
}

void gpupipe_mail_learn(struct gpupipe_peer *peer,
			const struct gpupipe_wire_mailbox *body)
{
	if (peer->local && !peer->mailbox.memory && !peer->transport->closing &&
	    gpupipe_settings_of(peer->transport)->mailboxes &&
	    gpupipe_mailbox_attach(&peer->mailbox, peer->identity.pid, body->fd,
				   body->inode))
		gpupipe_fell_back(peer->transport, GPUPIPE_FALLBACK_MAILBOX);
}

static void free_inbound(struct gpupipe_transport *transport,
			 struct inbound *inbound)
{
	gpupipe_list_remove(&inbound->link);
	gpupipe_mailbox_destroy(&inbound->box);
	transport->mailbox_count--;
	free(inbound);
}

static bool read_mail(struct gpupipe_transport *transport,
		      struct inbound *inbound, gpupipe_packet_fn arrived)
{
	struct gpupipe_mailbox *box = &inbound->box;
	unsigned int count = 0;
	const void *packet;
	size_t len;

	for (; count < POLL_BATCH && inbound->peer &&
	       (packet = gpupipe_mailbox_peek(box, &len));
	     count++) {
		gpupipe_mail_prefetch(packet, len);
		arrived(transport, packet, len, NULL);
		gpupipe_mailbox_pop(box, len);
	}
	if (count && box->fd >= 0 && inbound->peer) {
		gpupipe_mailbox_close_file(box);
		inbound->peer->inbound = box;
	}
	return count;
}

bool gpupipe_mail_poll(struct gpupipe_transport *transport,
		       gpupipe_packet_fn arrived)
{
	struct inbound *inbound;
	bool any = false;

	gpupipe_list_foreach_safe(&transport->mailboxes, inbound, link) {
		any |= read_mail(transport, inbound, arrived);
		if (!inbound->peer)
			free_inbound(transport, inbound);
	}
	if (any)
		transport->last_mail = transport->domain->now;
	return any;
}

void gpupipe_mail_drain(struct gpupipe_peer *peer, gpupipe_packet_fn arrived)
{
	size_t most = GPUPIPE_MAILBOX_BYTES / GPUPIPE_MAILBOX_LINE / POLL_BATCH;
	struct inbound *inbound;

	gpupipe_list_foreach(&peer->transport->mailboxes, inbound, link) {
		for (size_t i = 0; i < most && inbound->peer == peer; i++)
			read_mail(peer->transport, inbound, arrived);
	}
}

void gpupipe_mail_forget(struct gpupipe_peer *peer)
{
	struct inbound *inbound;

	gpupipe_list_foreach(&peer->transport->mailboxes, inbound, link) {
		if (inbound->peer == peer)
			inbound->peer = NULL;
	}
	gpupipe_mailbox_detach(&peer->mailbox);
	peer->inbound = NULL;
	peer->wants_mailbox = peer->spills = false;
	peer->mail_earned = 0;
}

void gpupipe_mail_cleanup(struct gpupipe_transport *transport)
{
	struct inbound *inbound;

	gpupipe_list_foreach_safe(&transport->mailboxes, inbound, link)
		free_inbound(transport, inbound);
	for (size_t i = 0; i < transport->stats.peers; i++)
		gpupipe_mail_forget(transport->peers[i]);
}
