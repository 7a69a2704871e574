/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "conn/send.h"
#include "conn/age.h"
#include "conn/route.h"

static inline void release_waiters(struct gpupipe_packet *packet)
{
	while (!gpupipe_list_empty(&packet->waiters))
		packet->conn->table->events->on_sent(
			gpupipe_list_shift(&packet->waiters), packet->err);
}

void gpupipe_packet_retire(struct gpupipe_packet *packet, int err)
{
	if (!packet->err)
		packet->err = err;
	release_waiters(packet);
	packet->dropped = true;
	if (!packet->filling)
		gpupipe_packet_put(&packet->conn->table->packets, packet);
}

void gpupipe_packet_filled(struct gpupipe_packet *packet)
{
	if (--packet->filling)
		return;
	if (packet->dropped)
		gpupipe_packet_put(&packet->conn->table->packets, packet);
	else
		gpupipe_conn_ready(packet->conn);
}

/* Sends that fail here are not delivered later. */
static void fail_sent(struct gpupipe_packet *packet, int err)
{
	if (!gpupipe_list_empty(&packet->waiters))
		gpupipe_retransmit_cancel(&packet->conn->acks.unacked,
					  packet->seq);
	packet->err = err;
}

static void sent(struct gpupipe_core_op *op, int err, size_t len)
{
	struct gpupipe_packet *packet =
		gpupipe_container(op, struct gpupipe_packet, op);
	struct gpupipe_conn *conn = packet->conn;

	if (err && packet->epoch == conn->seq.epoch) {
		gpupipe_conn_break(conn, err);
		fail_sent(packet, err);
	}
	conn->table->rails.at[0]->packets_in_core -= !packet->dropped;
	gpupipe_list_remove(&packet->link);
	gpupipe_packet_retire(packet, err);
}

static uint16_t hello_flags(const struct gpupipe_conn *conn)
{
	const struct gpupipe_settings *settings = conn->table->settings;

	return (conn->seq.state == GPUPIPE_CONN_RESTARTING
			? GPUPIPE_HELLO_RESTARTED
			: 0) |
	       (gpupipe_allows_local(settings) ? GPUPIPE_HELLO_LOCAL : 0) |
	       (gpupipe_allows_ipc(settings) ? GPUPIPE_HELLO_IPC : 0);
}

/* Writes a hello before the records, and returns its start. */
static char *prepend_hello(const struct gpupipe_packet *packet)
{
	const struct gpupipe_conn *conn = packet->conn;
	const struct gpupipe_conn_table *table = conn->table;
	size_t name_room = gpupipe_wire_pad(table->name_len);
	struct gpupipe_wire_times *times =
		(struct gpupipe_wire_times *) (void *) packet->records - 1;
	struct gpupipe_wire_hello *hello =
		(void *) ((char *) times - name_room - sizeof(*hello));

	*hello = (struct gpupipe_wire_hello){
		.instance = table->instance,
		.host = table->identity.host,
		.space = table->identity.space,
		.process = table->identity.process,
		.pid = table->identity.pid,
		.link = conn->seq.id,
		.first_seq = conn->seq.first,
		.name_len = (uint16_t) table->name_len,
		.flags = hello_flags(conn),
	};
	memcpy(hello + 1, table->name, name_room);
	*times = gpupipe_times_for(gpupipe_now(), packet->age);
	return (char *) hello;
}

static struct gpupipe_wire_packet header_for(const struct gpupipe_conn *conn,
					     uint8_t flags, uint32_t seq)
{
	return (struct gpupipe_wire_packet){
		.version = GPUPIPE_WIRE_VERSION,
		.flags = flags,
		.epoch = conn->seq.epoch,
		.your_epoch = conn->seq.their_epoch,
		.ack = (uint16_t) conn->seq.rx,
		.link = conn->seq.their_id,
		.seq = seq,
	};
}

/* Puts the header before the records, and returns all but the tail. */
static struct iovec seal(struct gpupipe_packet *packet, uint32_t seq)
{
	const struct gpupipe_conn *conn = packet->conn;
	uint8_t flags = packet->flags;
	struct gpupipe_wire_packet *header;
	char *start = packet->records;

	if (conn->seq.state != GPUPIPE_CONN_ESTABLISHED)
		flags |= GPUPIPE_PACKET_HELLO;
	if (flags & GPUPIPE_PACKET_HELLO)
		start = prepend_hello(packet);
	header = (void *) (start - sizeof(*header));
	*header = header_for(conn, flags, seq);
	packet->seq = seq;
	packet->epoch = conn->seq.epoch;
	return (struct iovec){header, (size_t) (packet->records + packet->used -
						(char *) header)};
}

/* Except on shm, an injected packet may still need our progress to leave. */
static bool may_inject(const struct gpupipe_packet *packet, size_t len)
{
	const struct gpupipe_rail_attr *core = gpupipe_conn_core(packet->conn);

	if (len > core->inject_size || packet->tail.iov_len)
		return false;
	return core->intra_node || (gpupipe_list_empty(&packet->waiters) &&
				    !(packet->flags & GPUPIPE_PACKET_PROBE) &&
				    packet->conn->txq.unreported_injects <
					    GPUPIPE_INJECTS_IN_A_ROW);
}

static int post_send(struct gpupipe_rail *rail, struct gpupipe_packet *packet,
		     struct iovec head, fi_addr_t addr)
{
	struct iovec iov[] = {head, packet->tail};
	void *desc;
	int ret = gpupipe_block_desc(packet->block, rail, &desc);

	if (ret)
		return ret;
	packet->op.done = sent;
	return rail->ops->send(rail, iov, packet->tail.iov_len ? 2 : 1, desc,
			       addr, &packet->op);
}

/* Every packet acknowledges what we have read. */
static void count_sent(struct gpupipe_conn *conn)
{
	conn->health.reached = true;
	conn->health.refused = false;
	conn->health.refused_ticks = conn->acks.packets = 0;
	conn->acks.bytes = 0;
}

/* Unless copy is NULL, it is filled and queued once the packet has left. */
static int post_to_core(struct gpupipe_packet *packet, uint32_t seq,
			struct gpupipe_retained *copy)
{
	struct gpupipe_conn *conn = packet->conn;
	struct gpupipe_rail *rail = conn->table->rails.at[0];
	struct iovec head = seal(packet, seq);
	size_t len = head.iov_len + packet->tail.iov_len;
	bool inject = may_inject(packet, head.iov_len);
	fi_addr_t addr;
	int ret = gpupipe_route_address(conn, 0, 0, &addr);

	rail->last_busy = conn->table->now;
	gpupipe_conn_watch(conn);
	if (!ret)
		ret = inject ? rail->ops->inject(rail, head.iov_base,
						 head.iov_len, addr)
			     : post_send(rail, packet, head, addr);
	if (ret) {
		conn->health.refused = ret == -FI_EAGAIN;
		return ret;
	}

	count_sent(conn);
	conn->acks.credits_used += gpupipe_credits_for(len);
	rail->bytes += len;
	if (copy)
		gpupipe_retransmit_add(
			&conn->acks.unacked, copy, seq,
			(struct iovec){packet->records, packet->used},
			packet->tail);
	if (inject) {
		conn->txq.unreported_injects++;
		gpupipe_packet_retire(packet, 0);
	} else {
		conn->txq.unreported_injects = 0;
		rail->packets_in_core++;
		gpupipe_list_append(&conn->txq.in_core, &packet->link);
	}
	return 0;
}

static int await_ack(struct gpupipe_conn *conn)
{
	if (conn->acks.probed_seq != conn->seq.tx)
		gpupipe_conn_probe(conn);
	gpupipe_conn_watch(conn);
	return -FI_EAGAIN;
}

static int post_retained(struct gpupipe_packet *packet)
{
	struct gpupipe_conn *conn = packet->conn;
	struct gpupipe_retained_cache *cache = &conn->table->retained;
	struct gpupipe_retained *copy;
	int ret;

	if (gpupipe_retransmit_full(&conn->acks.unacked))
		return await_ack(conn);
	copy = gpupipe_retained_get(cache, packet->used + packet->tail.iov_len);
	if (!copy)
		return -FI_ENOMEM;
	ret = post_to_core(packet, conn->seq.tx, copy);
	if (ret)
		gpupipe_retained_put(cache, copy);
	return ret;
}

static inline void commit_to_link(struct gpupipe_conn *conn, size_t len)
{
	struct gpupipe_link *link = conn->route.out;

	count_sent(conn);
	conn->table->stats.mailbox_packets++;
	link->rail->bytes += len;
	link->rail->ops->commit(link, len, conn->table->now);
}

static int post_to_link(struct gpupipe_packet *packet)
{
	struct gpupipe_conn *conn = packet->conn;
	struct iovec head = seal(packet, conn->seq.tx);
	void *at = conn->route.out->rail->ops->reserve(conn->route.out,
						       head.iov_len);

	if (!at) {
		gpupipe_conn_watch(conn);
		return -FI_EAGAIN;
	}
	memcpy(at, head.iov_base, head.iov_len);
	commit_to_link(conn, head.iov_len);
	gpupipe_packet_retire(packet, 0);
	return 0;
}

/* A packet that was built before the peer had a link may be too large. */
static bool fits_link(const struct gpupipe_packet *packet)
{
	return !packet->tail.iov_len &&
	       packet->used + GPUPIPE_PACKET_HEADROOM <=
		       packet->conn->route.attr->max_msg_size;
}

/*
 * A link keeps no copies, so it is used only once all packets sent through the
 * core are acknowledged. The retransmit queue then never has a gap.
 */
int gpupipe_conn_post(struct gpupipe_conn *conn, struct gpupipe_packet *packet)
{
	int ret;

	if (!conn->route.out || !fits_link(packet))
		ret = post_retained(packet);
	else
		ret = conn->acks.unacked.count ? await_ack(conn)
					       : post_to_link(packet);
	if (!ret) {
		conn->seq.tx++;
		conn->table->last_traffic = conn->table->now;
		if (conn->acks.due == GPUPIPE_PACKET_ACK)
			conn->acks.due = 0;
	}
	return ret;
}

static int send_ack(struct gpupipe_conn *conn, struct gpupipe_packet *packet)
{
	int ret;

	packet->flags = conn->acks.due;
	ret = conn->route.out ? post_to_link(packet)
			      : post_to_core(packet, conn->seq.tx, NULL);
	/* An endpoint that has closed is not worth connecting to. */
	if (ret != -FI_EAGAIN || gpupipe_conn_closed(conn))
		conn->acks.due = 0;
	return ret;
}

static int resend(struct gpupipe_conn *conn, struct gpupipe_packet *packet)
{
	const struct gpupipe_retained *copy = conn->acks.unacked.resend;
	int ret;

	memcpy(packet->records, copy->records, copy->len);
	packet->used = copy->len;
	packet->flags = GPUPIPE_PACKET_HELLO;
	packet->age = gpupipe_now() - copy->sent_at;
	ret = post_to_core(packet, copy->seq, NULL);
	if (!ret) {
		conn->acks.unacked.resend =
			gpupipe_retransmit_next(&conn->acks.unacked, copy);
		conn->table->stats.retransmitted_packets++;
	}
	return ret;
}

int gpupipe_conn_repair(struct gpupipe_conn *conn)
{
	struct gpupipe_packets *packets = &conn->table->packets;
	int ret = 0;

	packets->uncapped = true;
	while (!ret && (conn->acks.unacked.resend || conn->acks.due)) {
		struct gpupipe_packet *packet = gpupipe_packet_get(
			packets,
			conn->acks.due ? 0 : conn->acks.unacked.resend->len);

		if (!packet) {
			ret = -FI_EAGAIN;
			break;
		}
		packet->conn = conn;
		ret = (conn->acks.due ? send_ack : resend)(conn, packet);
		if (ret)
			gpupipe_packet_put(packets, packet);
	}
	packets->uncapped = false;
	return ret;
}

struct gpupipe_wire_record *gpupipe_conn_reserve(struct gpupipe_conn *conn,
						 size_t size)
{
	struct gpupipe_wire_packet *header =
		conn->acks.unacked.count
			? NULL
			: conn->route.out->rail->ops->reserve(
				  conn->route.out, sizeof(*header) + size);

	if (!header)
		return NULL;
	*header = header_for(conn, 0, conn->seq.tx);
	return (void *) (header + 1);
}

void gpupipe_conn_commit(struct gpupipe_conn *conn, size_t size)
{
	commit_to_link(conn, sizeof(struct gpupipe_wire_packet) + size);
	conn->seq.tx++;
}

int gpupipe_conn_post_or_free(struct gpupipe_conn *conn,
			      struct gpupipe_packet *packet)
{
	int ret;

	packet->conn = conn;
	ret = gpupipe_conn_post(conn, packet);
	if (ret)
		gpupipe_packet_retire(packet, ret);
	return ret;
}

void gpupipe_conn_abandon_packets(struct gpupipe_conn *conn, int err)
{
	while (!gpupipe_list_empty(&conn->txq.in_core)) {
		struct gpupipe_packet *packet = gpupipe_list_pop(
			&conn->txq.in_core, struct gpupipe_packet, link);

		packet->dropped = true;
		conn->table->rails.at[0]->packets_in_core--;
		packet->quarantine_ticks = 0;
		fail_sent(packet, err);
		if (packet->tail.iov_len)
			gpupipe_list_append(&conn->table->quarantine,
					    &packet->link);
		else
			release_waiters(packet);
	}
}

void gpupipe_conns_expire_packets(struct gpupipe_conn_table *table, bool all)
{
	struct gpupipe_packet *packet;

	gpupipe_list_foreach_safe(&table->quarantine, packet, link) {
		if (!all &&
		    (!gpupipe_conn_dead(packet->conn) ||
		     ++packet->quarantine_ticks <= GPUPIPE_QUARANTINE_TICKS))
			continue;
		gpupipe_list_remove(&packet->link);
		release_waiters(packet);
	}
}
