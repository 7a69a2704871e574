/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "proto/dispatch.h"
#include "proto/link.h"
#include "proto/loss.h"
#include "proto/mail.h"
#include "proto/msg/unexpected.h"
#include "proto/outbox.h"
#include "proto/rails.h"
#include "util/log.h"

/* Far more than any core reorders; past it, a packet counts as lost. */
#define HELD_MAX (256 * GPUPIPE_MIB)

#define CREDITS_PER_ACK 16
/* Longer than a sender takes to fill a packet. */
#define GATHER_TIME (25 * GPUPIPE_USEC)

struct early_packet {
	struct gpupipe_list link;
	struct gpupipe_wire_packet header;
	size_t len;
	_Alignas(8) char records[];
};

static int32_t seq_distance(uint32_t from, uint32_t to)
{
	return (int32_t) (to - from);
}

/* See refusal_tells() in proto/liveness.c. */
static void count_credits(struct gpupipe_peer *peer,
			  const struct gpupipe_wire_packet *header, size_t len)
{
	uint16_t unread = (uint16_t) (peer->tx_seq - header->ack);

	peer->credits_spent = (unsigned int) gpupipe_min(
		peer->credits_spent,
		(size_t) unread *
			gpupipe_credits_for(GPUPIPE_WIRE_PAYLOAD_MAX));
	peer->credits_owed += gpupipe_credits_for(len);
	if (peer->credits_owed >= CREDITS_PER_ACK &&
	    gpupipe_outbox_empty(peer) && !peer->local_rail_up &&
	    !peer->transport->closing)
		gpupipe_outbox_control(peer, GPUPIPE_RECORD_NOTHING, NULL, 0,
				       NULL);
}

static void take_in_turn(struct gpupipe_peer *peer,
			 const struct gpupipe_wire_packet *header,
			 struct gpupipe_cursor records,
			 struct gpupipe_inbuf *inbuf)
{
	bool stale = false;

	peer->rx_seq = header->seq + 1;
	peer->their_ack =
		peer->tx_seq - (uint16_t) (peer->tx_seq - header->ack);
	peer->gap_ticks = 0;
	if (peer->transport->domain->nic->does_dma)
		count_credits(peer, header, records.left);
	if (peer->wants_mailbox)
		gpupipe_mail_consider(peer);
	if (peer->greeting || peer->dead) {
		if (header->your_epoch == peer->epoch) {
			peer->releases += peer->restarted;
			peer->greeting = peer->restarted = peer->suspect =
				peer->dead = false;
		}
		stale = peer->restarted;
	}
	gpupipe_dispatch(peer, records, inbuf, stale);
}

static struct early_packet *first_early(struct gpupipe_peer *peer)
{
	return gpupipe_list_empty(&peer->early_packets)
		       ? NULL
		       : gpupipe_list_first(&peer->early_packets,
					    struct early_packet, link);
}

static void free_early(struct gpupipe_peer *peer, struct early_packet *early)
{
	peer->transport->held_bytes -= sizeof(*early) + early->len;
	gpupipe_list_remove(&early->link);
	free(early);
}

static void release_early(struct gpupipe_peer *peer, bool despite_gaps)
{
	struct early_packet *early;

	gpupipe_list_foreach_safe(&peer->early_packets, early, link) {
		if (!despite_gaps && early->header.seq != peer->rx_seq)
			break;
		take_in_turn(
			peer, &early->header,
			(struct gpupipe_cursor){early->records, early->len},
			NULL);
		free_early(peer, early);
	}
}

void gpupipe_link_drop_early(struct gpupipe_peer *peer)
{
	struct early_packet *early;

	gpupipe_list_foreach_safe(&peer->early_packets, early, link)
		free_early(peer, early);
}

void gpupipe_link_skip_gap(struct gpupipe_peer *peer)
{
	gpupipe_peer_break(peer, -FI_EIO);
	gpupipe_loss_settle(peer);
	release_early(peer, true);
}

/* They mostly come in order, so the search starts at the end. */
static int hold_early(struct gpupipe_peer *peer,
		      const struct gpupipe_wire_packet *header,
		      struct gpupipe_cursor records)
{
	struct gpupipe_transport *transport = peer->transport;
	struct gpupipe_list *before = peer->early_packets.prev;
	struct early_packet *early;

	for (; before != &peer->early_packets; before = before->prev) {
		int32_t distance = seq_distance(
			gpupipe_container(before, struct early_packet, link)
				->header.seq,
			header->seq);

		if (!distance)
			return -FI_EINVAL;
		if (distance > 0)
			break;
	}
	if (transport->held_bytes > HELD_MAX ||
	    !(early = malloc(sizeof(*early) + records.left)))
		return -FI_ENOMEM;
	early->header = *header;
	early->len = records.left;
	memcpy(early->records, records.at, records.left);
	transport->held_bytes += sizeof(*early) + early->len;
	gpupipe_list_prepend(before, &early->link);
	gpupipe_peer_watch(peer);
	return 0;
}

void gpupipe_link_greet_again(struct gpupipe_peer *peer)
{
	if (peer->greeting || !gpupipe_list_empty(&peer->requests))
		return;
	peer->greeting = true;
	peer->first_seq = peer->tx_seq;
}

static void learn_identity(struct gpupipe_peer *peer,
			   const struct gpupipe_wire_hello *hello)
{
	struct gpupipe_transport *transport = peer->transport;
	const struct gpupipe_settings *settings =
		gpupipe_settings_of(transport);
	bool wants_local = (hello->flags & GPUPIPE_HELLO_LOCAL) &&
			   gpupipe_allows_local(settings);

	peer->instance = hello->instance;
	peer->identity = (struct gpupipe_identity){hello->host, hello->space,
						   hello->process, hello->pid};
	peer->local = gpupipe_peer_same_space(peer) && wants_local;
	peer->wants_mailbox =
		peer->local && (hello->flags & GPUPIPE_HELLO_MAIL);
	peer->ipc = gpupipe_peer_same_space(peer) &&
		    (hello->flags & GPUPIPE_HELLO_IPC) &&
		    gpupipe_allows_ipc(settings);
	if (wants_local && !peer->local && gpupipe_peer_same_host(peer))
		gpupipe_fell_back(transport, GPUPIPE_FALLBACK_CONTAINER);
}

/* While we greet, our packets suit any endpoint, so they may have been for this
 * one. */
static void meet_successor(struct gpupipe_peer *peer)
{
	release_early(peer, true);
	if (peer->departed || !peer->greeting)
		gpupipe_loss_restart(peer, -FI_ECONNRESET);
	gpupipe_loss_forget(peer);
	gpupipe_unexpected_poison(peer, -FI_ECONNRESET);
	peer->releases++;
	peer->told_slots = 0;
	peer->their_epoch = 0;
	peer->restarted = peer->departed = peer->dead = peer->suspect = false;
	peer->hopeless = 0;
}

static void begin_epoch(struct gpupipe_peer *peer,
			const struct gpupipe_wire_packet *header,
			const struct gpupipe_wire_hello *hello)
{
	/* A restart that was meant for our predecessor is none of our business.
	 */
	bool concerns_us = peer->their_epoch || !header->your_epoch ||
			   header->your_epoch == peer->epoch;

	release_early(peer, true);
	if ((hello->flags & GPUPIPE_HELLO_RESTARTED) && concerns_us) {
		gpupipe_loss_follow(peer, -FI_ECONNRESET);
		peer->releases++;
	}
	peer->their_epoch = header->epoch;
	peer->their_link = hello->link;
	peer->rx_seq = hello->first_seq;
	peer->reached = true;
	if (peer->transport->closing)
		return;
	gpupipe_outbox_control(peer, GPUPIPE_RECORD_NOTHING, NULL, 0, NULL);
	if (peer->local)
		gpupipe_rails_open_local(peer->transport);
	gpupipe_rails_tell(peer);
}

static void refuse_version(struct gpupipe_peer *peer, unsigned int version)
{
	if (peer->hopeless)
		return;
	GPUPIPE_WARN_ONCE(FI_LOG_EP_DATA,
			  "a peer speaks wire version %u, and we speak %u; run "
			  "the same release of " GPUPIPE_NAME " on every node",
			  version, GPUPIPE_WIRE_VERSION);
	peer->hopeless = -FI_ENOPROTOOPT;
	gpupipe_loss_declare_dead(peer, peer->hopeless,
				  "its wire version differs");
	gpupipe_outbox_control(peer, GPUPIPE_RECORD_NOTHING, NULL, 0, NULL);
}

static int take_hello(struct gpupipe_transport *transport,
		      const struct gpupipe_wire_packet *header,
		      struct gpupipe_cursor *cursor, bool by_core,
		      struct gpupipe_peer **found)
{
	const struct gpupipe_wire_hello *hello =
		gpupipe_cursor_take(cursor, sizeof(*hello));
	const void *name =
		hello ? gpupipe_cursor_take(cursor, hello->name_len) : NULL;
	struct gpupipe_peer *peer;

	if (!name || !hello->instance || !header->epoch ||
	    !(peer = gpupipe_peer_named(transport, name, hello->name_len)))
		return -FI_EINVAL;
	if (header->version != GPUPIPE_WIRE_VERSION) {
		refuse_version(peer, header->version);
		return 0;
	}
	if (hello->instance != peer->instance) {
		/* A successor has no mailbox yet, so this is its predecessor's.
		 */
		if (by_core)
			gpupipe_mail_drain(peer, gpupipe_link_receive);
		if (peer->instance || peer->hopeless)
			meet_successor(peer);
		learn_identity(peer, hello);
	}
	if (!peer->their_epoch ||
	    (int16_t) (header->epoch - peer->their_epoch) > 0)
		begin_epoch(peer, header, hello);
	*found = peer;
	return 0;
}

static int receive(struct gpupipe_transport *transport,
		   struct gpupipe_cursor cursor, struct gpupipe_inbuf *inbuf)
{
	const struct gpupipe_wire_packet *header =
		gpupipe_cursor_take(&cursor, sizeof(*header));
	struct gpupipe_peer *peer = NULL;
	int ret = 0;

	if (!header)
		return -FI_EINVAL;
	if (header->flags & GPUPIPE_PACKET_KNOCK)
		return 0;
	if (header->flags & GPUPIPE_PACKET_HELLO)
		ret = take_hello(transport, header, &cursor, inbuf, &peer);
	else if (header->version == GPUPIPE_WIRE_VERSION &&
		 header->link < transport->stats.peers)
		peer = transport->peers[header->link];
	else
		ret = -FI_EINVAL;
	if (!peer || !peer->their_epoch || header->epoch != peer->their_epoch)
		return ret;

	peer->silent_ticks = peer->refused_ticks = 0;
	peer->last_heard = transport->domain->now;
	if (header->seq != peer->rx_seq)
		return seq_distance(peer->rx_seq, header->seq) > 0
			       ? hold_early(peer, header, cursor)
			       : -FI_EINVAL;
	transport->domain->gather_until =
		header->flags & GPUPIPE_PACKET_MORE
			? transport->domain->now + GATHER_TIME
			: 0;
	take_in_turn(peer, header, cursor, inbuf);
	if (first_early(peer))
		release_early(peer, false);
	return 0;
}

void gpupipe_link_receive(struct gpupipe_transport *transport,
			  const void *packet, size_t len,
			  struct gpupipe_inbuf *inbuf)
{
	if (receive(transport, (struct gpupipe_cursor){packet, len}, inbuf) ==
	    -FI_EINVAL)
		gpupipe_dispatch_malformed(transport);
}
