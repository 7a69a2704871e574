/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "conn/receive.h"
#include "conn/age.h"
#include "conn/rails.h"
#include "conn/reorder.h"
#include "conn/reset.h"
#include "conn/route.h"
#include "conn/rx_pool.h"
#include "util/log.h"

static bool report(struct gpupipe_conn_table *table, int ret)
{
	if (ret == -FI_EINVAL) {
		table->stats.malformed_packets++;
		GPUPIPE_WARN_ONCE(FI_LOG_EP_DATA, "dropped a malformed packet");
	}
	return ret != -FI_ENOMEM;
}

static void take_ack(struct gpupipe_conn *conn,
		     const struct gpupipe_wire_packet *header)
{
	struct gpupipe_retransmit *unacked = &conn->acks.unacked;
	uint16_t unread = (uint16_t) (conn->seq.tx - header->ack);

	if (header->your_epoch != conn->seq.epoch)
		return;
	/* See refusal_suggests_death() in conn/liveness.c. */
	conn->acks.credits_used = (unsigned int) gpupipe_min(
		conn->acks.credits_used,
		(size_t) unread *
			gpupipe_credits_for(GPUPIPE_WIRE_PAYLOAD_MAX));
	if (!unacked->count)
		return;
	gpupipe_retransmit_ack(unacked, &conn->table->retained,
			       conn->seq.tx - unread);
	if ((header->flags & GPUPIPE_PACKET_RESEND) && !conn->acks.resent) {
		unacked->resend = gpupipe_retransmit_next(unacked, NULL);
		conn->acks.resent = true;
		gpupipe_conn_ready(conn);
	}
}

/* Returns whether the packet was sent before the peer knew of our restart. */
static bool finish_handshake(struct gpupipe_conn *conn,
			     const struct gpupipe_wire_packet *header)
{
	bool restarting = conn->seq.state == GPUPIPE_CONN_RESTARTING;

	if (header->your_epoch != conn->seq.epoch)
		return restarting;
	conn->health.releases += restarting;
	conn->seq.state = GPUPIPE_CONN_ESTABLISHED;
	if (conn->health.state <= GPUPIPE_PEER_DEAD)
		conn->health.state = GPUPIPE_PEER_ALIVE;
	return false;
}

/* If memory runs out at a record, we resume there when the packet is resent. */
static inline int take_in_order(struct gpupipe_conn *conn,
				const struct gpupipe_wire_packet *header,
				struct gpupipe_cursor cursor,
				struct gpupipe_rx_buf *rx_buf)
{
	struct gpupipe_records records = {
		cursor, rx_buf,
		conn->seq.state != GPUPIPE_CONN_ESTABLISHED &&
			finish_handshake(conn, header),
		header->flags & GPUPIPE_PACKET_MORE};
	int ret;

	if (header->flags & GPUPIPE_PACKET_ACK)
		return 0;
	conn->table->last_traffic = conn->table->now;
	if (conn->seq.rx_taken)
		gpupipe_cursor_take(
			&records.cursor,
			gpupipe_min(conn->seq.rx_taken, cursor.left));
	ret = conn->table->events->on_records(conn, &records);
	if (ret == -FI_ENOMEM) {
		conn->seq.rx_taken =
			(uint32_t) (cursor.left - records.cursor.left);
		return ret;
	}
	conn->seq.rx_taken = 0;
	conn->seq.rx = header->seq + 1;
	/*
	 * The operation that the bad record belonged to must not wait for ever.
	 */
	if (ret)
		gpupipe_conn_break(conn, -FI_EIO);
	return ret;
}

static void release_early(struct gpupipe_conn *conn)
{
	struct gpupipe_reordered *early;

	gpupipe_list_foreach_safe(&conn->seq.early, early, link) {
		if (early->header.seq != conn->seq.rx)
			break;
		report(conn->table,
		       take_in_order(conn, &early->header,
				     (struct gpupipe_cursor){early->records,
							     early->len},
				     NULL));
		gpupipe_reorder_free(conn, early);
	}
}

static void learn_identity(struct gpupipe_conn *conn,
			   const struct gpupipe_wire_hello *hello)
{
	struct gpupipe_conn_table *table = conn->table;
	const struct gpupipe_settings *settings = table->settings;
	bool wants_local = (hello->flags & GPUPIPE_HELLO_LOCAL) &&
			   gpupipe_allows_local(settings);

	conn->instance = hello->instance;
	conn->identity = (struct gpupipe_identity){hello->host, hello->space,
						   hello->process, hello->pid};
	conn->local = gpupipe_conn_same_space(conn) && wants_local;
	conn->ipc = gpupipe_conn_same_space(conn) &&
		    (hello->flags & GPUPIPE_HELLO_IPC) &&
		    gpupipe_allows_ipc(settings);
	if (wants_local && !conn->local && gpupipe_conn_same_host(conn))
		table->stats.fallbacks[GPUPIPE_FALLBACK_CONTAINER]++;
}

static void replace_peer(struct gpupipe_conn *conn)
{
	bool lost_packets = gpupipe_reorder_first(conn);

	gpupipe_reorder_drop(conn);
	if (lost_packets)
		conn->table->events->on_loss(conn, -FI_ECONNRESET);
	/* During a handshake, our packets may have been meant for it. */
	if (gpupipe_conn_closed(conn) ||
	    conn->seq.state == GPUPIPE_CONN_ESTABLISHED)
		gpupipe_conn_restart(conn, -FI_ECONNRESET);
	gpupipe_conn_forget(conn);
	conn->health.releases++;
	conn->route.told = 0;
	conn->seq.their_epoch = 0;
	conn->seq.state = GPUPIPE_CONN_HANDSHAKE;
	conn->health.state = GPUPIPE_PEER_ALIVE;
}

static void begin_epoch(struct gpupipe_conn *conn,
			const struct gpupipe_wire_packet *header,
			const struct gpupipe_wire_hello *hello)
{
	/* A restart that was meant for our predecessor does not concern us. */
	bool concerns_us = conn->seq.their_epoch || !header->your_epoch ||
			   header->your_epoch == conn->seq.epoch;

	gpupipe_reorder_drop(conn);
	if ((hello->flags & GPUPIPE_HELLO_RESTARTED) && concerns_us) {
		gpupipe_conn_end_operations(conn, -FI_ECONNRESET);
		conn->health.releases++;
	}
	/* An epoch starts with what its sender had not seen acknowledged. */
	if (!conn->seq.their_epoch ||
	    gpupipe_seq_distance(conn->seq.rx, hello->first_seq) > 0) {
		conn->seq.rx = hello->first_seq;
		conn->seq.rx_taken = 0;
	}
	conn->seq.their_epoch = header->epoch;
	conn->seq.their_id = hello->link;
	conn->health.reached = true;
	if (conn->local)
		gpupipe_route_connect(conn);
	gpupipe_conn_ack(conn,
			 conn->acks.unacked.count ? GPUPIPE_PACKET_PROBE : 0);
	if (!conn->table->closing)
		gpupipe_rails_tell(conn);
}

static void refuse_version(struct gpupipe_conn *conn, unsigned int version)
{
	if (conn->health.state == GPUPIPE_PEER_INCOMPATIBLE)
		return;
	GPUPIPE_WARN_ONCE(FI_LOG_EP_DATA,
			  "a peer speaks wire version %u, and we speak %u; run "
			  "the same release of " GPUPIPE_NAME " on every node",
			  version, GPUPIPE_WIRE_VERSION);
	gpupipe_conn_declare_dead(conn, -FI_ENOPROTOOPT,
				  "its wire version differs");
	conn->health.state = GPUPIPE_PEER_INCOMPATIBLE;
	gpupipe_conn_ack(conn, 0);
}

static bool starts_epoch(const struct gpupipe_conn *conn,
			 const struct gpupipe_wire_packet *header,
			 const struct gpupipe_wire_hello *hello)
{
	return hello->instance != conn->instance || !conn->seq.their_epoch ||
	       (int16_t) (header->epoch - conn->seq.their_epoch) > 0;
}

/* An earlier endpoint at our address may have read such a packet. */
static bool predates_us(struct gpupipe_conn *conn,
			struct gpupipe_wire_times times)
{
	uint64_t now = gpupipe_now();

	return gpupipe_age_on_arrival(times, now, &conn->least_lag) >
	       now - conn->table->addressed_at;
}

static int take_hello(struct gpupipe_conn_table *table,
		      const struct gpupipe_wire_packet *header,
		      struct gpupipe_cursor *cursor, bool by_core,
		      struct gpupipe_conn **found)
{
	const struct gpupipe_wire_hello *hello =
		gpupipe_cursor_take(cursor, sizeof(*hello));
	const void *name =
		hello ? gpupipe_cursor_take(cursor, hello->name_len) : NULL;
	const struct gpupipe_wire_times *times =
		gpupipe_cursor_take(cursor, sizeof(*times));
	struct gpupipe_conn *conn;
	int ret;

	if (!name || !hello->instance || !header->epoch)
		return -FI_EINVAL;
	ret = gpupipe_conn_named(table, name, hello->name_len, &conn);
	if (ret)
		return ret;
	if (header->version != GPUPIPE_WIRE_VERSION) {
		refuse_version(conn, header->version);
		return 0;
	}
	if (!times)
		return -FI_EINVAL;
	/*
	 * Packets in a mailbox are older; read them before the epoch changes.
	 */
	if (by_core && starts_epoch(conn, header, hello))
		gpupipe_rails_drain(table);
	if (hello->instance != conn->instance) {
		if (conn->instance ||
		    conn->health.state == GPUPIPE_PEER_INCOMPATIBLE)
			replace_peer(conn);
		learn_identity(conn, hello);
		conn->least_lag =
			gpupipe_conn_same_space(conn)
				? 0
				: gpupipe_lag_of(*times, gpupipe_now());
	}
	if (starts_epoch(conn, header, hello))
		begin_epoch(conn, header, hello);
	if (predates_us(conn, *times))
		cursor->left = 0;
	*found = conn;
	return 0;
}

static void count_unacked(struct gpupipe_conn *conn, size_t len)
{
	conn->acks.bytes += len;
	if (++conn->acks.packets >= GPUPIPE_WIRE_ACK_PACKETS ||
	    conn->acks.bytes >= GPUPIPE_WIRE_ACK_BYTES)
		gpupipe_conn_ack(conn, 0);
}

/* A duplicate means that our ACK has not reached the peer. */
static void take_out_of_order(struct gpupipe_conn *conn,
			      const struct gpupipe_wire_packet *header,
			      struct gpupipe_cursor records)
{
	bool early = gpupipe_seq_distance(conn->seq.rx, header->seq) > 0;

	if (header->flags & GPUPIPE_PACKET_ACK) {
		if (early && (header->flags & GPUPIPE_PACKET_PROBE))
			gpupipe_conn_ack(conn, GPUPIPE_PACKET_RESEND);
	} else if (early) {
		gpupipe_reorder_hold(conn, header, records);
	} else {
		gpupipe_conn_ack(conn, 0);
	}
}

static inline int receive(struct gpupipe_conn_table *table,
			  struct gpupipe_cursor cursor,
			  struct gpupipe_rx_buf *rx_buf,
			  struct gpupipe_link *link)
{
	const struct gpupipe_wire_packet *header =
		gpupipe_cursor_take(&cursor, sizeof(*header));
	struct gpupipe_conn *conn = NULL;
	int ret = 0;

	if (!header)
		return -FI_EINVAL;
	if (header->flags & GPUPIPE_PACKET_HELLO)
		ret = take_hello(table, header, &cursor, !link, &conn);
	else if (header->version == GPUPIPE_WIRE_VERSION &&
		 header->link < table->count)
		conn = table->by_id[header->link];
	else
		ret = -FI_EINVAL;
	if (!conn || !conn->seq.their_epoch ||
	    header->epoch != conn->seq.their_epoch)
		return ret;

	if (!link) {
		count_unacked(conn, cursor.left);
	} else if (!conn->route.in && !link->conn &&
		   !gpupipe_conn_closed(conn)) {
		conn->route.in = link;
		link->conn = conn;
	}
	if (conn->acks.credits_used || conn->acks.unacked.count)
		take_ack(conn, header);
	if (header->flags & GPUPIPE_PACKET_PROBE)
		gpupipe_conn_ack(conn, 0);
	conn->health.silent_ticks = conn->health.refused_ticks = 0;
	conn->health.last_heard = table->now;
	if (header->seq != conn->seq.rx) {
		take_out_of_order(conn, header, cursor);
		return 0;
	}
	ret = take_in_order(conn, header, cursor, rx_buf);
	if (gpupipe_reorder_first(conn))
		release_early(conn);
	return ret;
}

void gpupipe_receive_from_core(struct gpupipe_conn_table *table,
			       const void *packet, size_t len,
			       struct gpupipe_rx_buf *rx_buf)
{
	report(table, receive(table, (struct gpupipe_cursor){packet, len},
			      rx_buf, NULL));
}

bool gpupipe_receive_from_link(struct gpupipe_link *link, const void *packet,
			       size_t len)
{
	struct gpupipe_conn_table *table = link->rail->owner;

	return report(table,
		      receive(table, (struct gpupipe_cursor){packet, len}, NULL,
			      link));
}
