/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "proto/depart.h"

/* Now and then a completion shows whether the core is still draining. */
#define INJECTS_IN_A_ROW 64

/* A request that only waits to see its answer leave has its data already. */
static void fail_waiters(struct gpupipe_packet *packet, int err)
{
	struct gpupipe_request *waiter;

	gpupipe_list_foreach(&packet->waiters, waiter, link) {
		if (!waiter->answer_id)
			gpupipe_request_fail(waiter, err);
	}
}

static void release_waiters(struct gpupipe_packet *packet)
{
	while (!gpupipe_list_empty(&packet->waiters))
		gpupipe_request_release(gpupipe_list_pop(
			&packet->waiters, struct gpupipe_request, link));
}

void gpupipe_packet_retire(struct gpupipe_packet *packet, int err)
{
	if (err)
		fail_waiters(packet, err);
	release_waiters(packet);
	packet->dropped = true;
	if (!packet->filling)
		gpupipe_packet_put(&packet->peer->transport->packets, packet);
}

void gpupipe_packet_filled(struct gpupipe_packet *packet)
{
	if (--packet->filling)
		return;
	if (packet->dropped)
		gpupipe_packet_put(&packet->peer->transport->packets, packet);
	else
		gpupipe_peer_ready(packet->peer);
}

static void sent(struct gpupipe_core_op *op, int err, size_t len)
{
	struct gpupipe_packet *packet =
		gpupipe_container(op, struct gpupipe_packet, op);
	struct gpupipe_peer *peer = packet->peer;

	if (err && packet->epoch == peer->epoch)
		gpupipe_peer_break(peer, err);
	packet->channel->packets_in_core -= !packet->dropped;
	gpupipe_list_remove(&packet->link);
	gpupipe_packet_retire(packet, err);
}

static uint16_t hello_flags(const struct gpupipe_peer *peer)
{
	const struct gpupipe_settings *settings =
		gpupipe_settings_of(peer->transport);

	return (peer->restarted ? GPUPIPE_HELLO_RESTARTED : 0) |
	       (gpupipe_allows_local(settings) ? GPUPIPE_HELLO_LOCAL : 0) |
	       (gpupipe_allows_ipc(settings) ? GPUPIPE_HELLO_IPC : 0) |
	       (settings->mailboxes ? GPUPIPE_HELLO_MAIL : 0);
}

/* Writes a hello that ends at end, and returns its start. */
static char *prepend_hello(const struct gpupipe_peer *peer, char *end)
{
	const struct gpupipe_transport *transport = peer->transport;
	size_t name_room = gpupipe_wire_pad(transport->name_len);
	struct gpupipe_wire_hello *hello =
		(void *) (end - name_room - sizeof(*hello));

	*hello = (struct gpupipe_wire_hello){
		.instance = transport->instance,
		.host = transport->identity.host,
		.space = transport->identity.space,
		.process = transport->identity.process,
		.pid = transport->identity.pid,
		.link = peer->link,
		.first_seq = peer->first_seq,
		.name_len = (uint16_t) transport->name_len,
		.flags = hello_flags(peer),
	};
	memcpy(hello + 1, transport->name, name_room);
	return (char *) hello;
}

static struct gpupipe_wire_packet header_for(const struct gpupipe_peer *peer,
					     uint8_t flags)
{
	return (struct gpupipe_wire_packet){
		.version = GPUPIPE_WIRE_VERSION,
		.flags = flags,
		.epoch = peer->epoch,
		.your_epoch = peer->their_epoch,
		.ack = (uint16_t) peer->rx_seq,
		.link = peer->their_link,
		.seq = peer->tx_seq,
	};
}

static struct iovec seal(const struct gpupipe_peer *peer,
			 struct gpupipe_packet *packet)
{
	bool hello = peer->greeting || packet->greets;
	char *start =
		hello ? prepend_hello(peer, packet->records) : packet->records;
	struct gpupipe_wire_packet *header = (void *) (start - sizeof(*header));

	*header = header_for(peer,
			     (hello ? GPUPIPE_PACKET_HELLO : 0) |
				     (packet->more ? GPUPIPE_PACKET_MORE : 0));
	return (struct iovec){header, (size_t) (packet->records + packet->used -
						(char *) header)};
}

/* A packet that was built for the core before the switch still takes it. */
static struct gpupipe_channel *channel_for(const struct gpupipe_peer *peer,
					   const struct gpupipe_packet *packet)
{
	if (packet->tail.iov_len ||
	    packet->used > GPUPIPE_WIRE_SHM_PAYLOAD_MAX + GPUPIPE_WIRE_SLACK -
				   GPUPIPE_PACKET_HEADROOM)
		return peer->transport->channels[0];
	return gpupipe_peer_channel(peer);
}

/* Except on shm, an injected packet may still need our progress to leave. */
static bool may_inject(const struct gpupipe_peer *peer,
		       const struct gpupipe_packet *packet,
		       const struct gpupipe_nic *nic, size_t len)
{
	if (len > nic->inject_size || packet->tail.iov_len)
		return false;
	return nic->is_shm ||
	       (gpupipe_list_empty(&packet->waiters) && !packet->core_flags &&
		!packet->greets && peer->unreported_injects < INJECTS_IN_A_ROW);
}

static int post_send(struct gpupipe_packet *packet, struct iovec head,
		     fi_addr_t addr)
{
	struct gpupipe_rail *rail = &packet->channel->rail;
	struct iovec iov[] = {head, packet->tail};
	void *desc;
	int ret = gpupipe_block_desc(packet->block, rail, &desc);

	if (ret)
		return ret;
	packet->op.done = sent;
	return gpupipe_rail_send(
		rail, iov, packet->tail.iov_len ? 2 : 1, desc, addr,
		rail->nic->is_shm ? 0 : packet->core_flags, &packet->op);
}

static void count_sent(struct gpupipe_peer *peer, struct gpupipe_rail *rail,
		       size_t len)
{
	peer->tx_seq++;
	peer->reached = true;
	peer->refused = false;
	peer->refused_ticks = peer->credits_owed = 0;
	peer->credits_spent += gpupipe_credits_for(len);
	rail->bytes += len;
}

static int post_to_core(struct gpupipe_packet *packet, struct iovec head)
{
	struct gpupipe_channel *channel = packet->channel;
	struct gpupipe_rail *rail = &channel->rail;
	struct gpupipe_peer *peer = packet->peer;
	bool inject = may_inject(peer, packet, rail->nic, head.iov_len);
	fi_addr_t addr;
	int ret = gpupipe_peer_route(peer, rail->slot, rail->slot, &addr);

	packet->epoch = peer->epoch;
	channel->last_busy = peer->transport->domain->now;
	if (!ret)
		ret = inject ? gpupipe_rail_inject(rail, head.iov_base,
						   head.iov_len, addr)
			     : post_send(packet, head, addr);
	if (ret)
		return ret;

	count_sent(peer, rail, head.iov_len + packet->tail.iov_len);
	if (inject) {
		peer->unreported_injects += !rail->nic->is_shm;
		gpupipe_packet_retire(packet, 0);
	} else {
		packet->owed |= peer->unreported_injects != 0;
		peer->unreported_injects = 0;
		channel->packets_in_core++;
		gpupipe_list_append(&peer->sent, &packet->link);
	}
	return 0;
}

/*
 * Packets spill from a full mailbox to shm. They go on doing so until it is
 * empty, or the peer would have to sort two interleaved streams.
 */
static void *claim_mail(struct gpupipe_peer *peer, size_t len)
{
	if (!gpupipe_peer_has_mailbox(peer) ||
	    (peer->spills && !gpupipe_mailbox_holds_at_most(&peer->mailbox, 0)))
		return NULL;
	peer->spills = false;
	return gpupipe_mailbox_claim(&peer->mailbox, len);
}

static void publish_mail(struct gpupipe_peer *peer, size_t len)
{
	struct gpupipe_transport *transport = peer->transport;

	gpupipe_mailbox_publish(&peer->mailbox, len);
	count_sent(peer, &gpupipe_peer_channel(peer)->rail, len);
	transport->stats.mailbox_packets++;
	transport->last_mail = transport->domain->now;
}

static int post_locally(struct gpupipe_packet *packet, struct iovec head)
{
	void *at = claim_mail(packet->peer, head.iov_len);

	if (!at) {
		packet->peer->spills = true;
		return post_to_core(packet, head);
	}
	memcpy(at, head.iov_base, head.iov_len);
	publish_mail(packet->peer, head.iov_len);
	gpupipe_packet_retire(packet, 0);
	return 0;
}

int gpupipe_depart(struct gpupipe_peer *peer, struct gpupipe_packet *packet)
{
	struct iovec head = seal(peer, packet);
	int ret;

	packet->channel = channel_for(peer, packet);
	ret = packet->channel->rail.nic->is_shm && peer->mailbox.memory
		      ? post_locally(packet, head)
		      : post_to_core(packet, head);
	if (ret) {
		peer->refused = ret == -FI_EAGAIN;
		gpupipe_peer_watch(peer);
	}
	return ret;
}

struct gpupipe_wire_record *gpupipe_depart_claim(struct gpupipe_peer *peer,
						 size_t size)
{
	struct gpupipe_wire_packet *header =
		claim_mail(peer, sizeof(*header) + size);

	if (!header)
		return NULL;
	*header = header_for(peer, 0);
	return (void *) (header + 1);
}

/* With room to spare for control packets, which may yet go ahead of it. */
bool gpupipe_depart_would_mail(struct gpupipe_peer *peer, size_t size)
{
	return !peer->data_count && claim_mail(peer, size + 8 * GPUPIPE_KIB);
}

void gpupipe_depart_publish(struct gpupipe_peer *peer, size_t size)
{
	publish_mail(peer, sizeof(struct gpupipe_wire_packet) + size);
}

int gpupipe_depart_now(struct gpupipe_peer *peer, struct gpupipe_packet *packet)
{
	int ret;

	packet->peer = peer;
	ret = gpupipe_depart(peer, packet);
	if (ret)
		gpupipe_packet_retire(packet, ret);
	return ret;
}

void gpupipe_depart_abandon(struct gpupipe_peer *peer, int err)
{
	while (!gpupipe_list_empty(&peer->sent)) {
		struct gpupipe_packet *packet = gpupipe_list_pop(
			&peer->sent, struct gpupipe_packet, link);

		packet->dropped = true;
		packet->channel->packets_in_core--;
		packet->limbo_ticks = 0;
		fail_waiters(packet, err);
		if (packet->tail.iov_len)
			gpupipe_list_append(&peer->transport->lent_packets,
					    &packet->link);
		else
			release_waiters(packet);
	}
}

void gpupipe_depart_expire(struct gpupipe_transport *transport, bool all)
{
	struct gpupipe_packet *packet;

	gpupipe_list_foreach_safe(&transport->lent_packets, packet, link) {
		if (!all && ++packet->limbo_ticks <= GPUPIPE_LIMBO_TICKS)
			continue;
		gpupipe_list_remove(&packet->link);
		release_waiters(packet);
	}
}
