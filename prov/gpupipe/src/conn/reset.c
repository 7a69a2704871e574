/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "conn/reset.h"
#include "conn/reorder.h"
#include "conn/route.h"
#include "conn/txq.h"
#include "util/log.h"

static void drop_unacked(struct gpupipe_conn *conn)
{
	gpupipe_retransmit_ack(&conn->acks.unacked, &conn->table->retained,
			       conn->seq.tx);
}

void gpupipe_conn_end_operations(struct gpupipe_conn *conn, int err)
{
	conn->table->events->on_reset(conn, err);
	gpupipe_txq_drop(conn, err);
	gpupipe_retransmit_keep_messages(&conn->acks.unacked);
	conn->route.told = 0;
}

void gpupipe_conn_restart(struct gpupipe_conn *conn, int err)
{
	gpupipe_conn_end_operations(conn, err);
	gpupipe_conn_abandon_packets(conn, err);
	conn->seq.error = 0;
	conn->seq.epoch += 2;
	conn->seq.first = conn->seq.tx - (uint32_t) conn->acks.unacked.count;
	conn->acks.unacked.resend = NULL;
	conn->route.sought = false;
	conn->seq.state = GPUPIPE_CONN_RESTARTING;
	conn->txq.unreported_injects = 0;
	conn->health.refused_ticks = 0;
}

void gpupipe_conn_forget(struct gpupipe_conn *conn)
{
	conn->table->events->on_forget(conn);
	gpupipe_route_forget(conn);
	conn->identity.pid = 0;
	conn->local = conn->ipc = false;
}

void gpupipe_conn_drop_stream(struct gpupipe_conn *conn, int err)
{
	drop_unacked(conn);
	conn->acks.due = 0;
	gpupipe_conn_restart(conn, err);
}

void gpupipe_conn_declare_dead(struct gpupipe_conn *conn, int err,
			       const char *why)
{
	if (!gpupipe_conn_dead(conn)) {
		conn->health.state = GPUPIPE_PEER_DEAD;
		conn->table->stats.peer_failures++;
		GPUPIPE_WARN(FI_LOG_EP_DATA,
			     "giving up on the peer at address %lld: %s",
			     (long long) conn->addr, why);
	}
	conn->health.silent_ticks = 0;
	conn->acks.due = 0;
	gpupipe_conn_restart(conn, err);
	/* One that has only been silent may wake, and use our keys. */
	conn->health.releases += err != -FI_ETIMEDOUT;
	conn->table->events->on_loss(conn, err);
}

void gpupipe_conn_peer_ended(struct gpupipe_conn *conn)
{
	/*
	 * Packets from before its link was made were for this peer. The shm
	 * core may resend into its old segment, where no successor reads.
	 */
	if (conn->route.out || gpupipe_conn_core(conn)->intra_node)
		drop_unacked(conn);
	gpupipe_route_disconnect(conn);
	gpupipe_reorder_drop(conn);
	gpupipe_conn_declare_dead(conn, -FI_ECONNRESET,
				  "its process or endpoint has ended");
	gpupipe_conn_forget(conn);
}

void gpupipe_conn_goodbye(struct gpupipe_conn *conn)
{
	conn->health.state = GPUPIPE_PEER_CLOSED;
	gpupipe_route_disconnect(conn);
	drop_unacked(conn);
	gpupipe_txq_drop(conn, -FI_ECONNRESET);
	conn->health.releases++;
	gpupipe_conn_forget(conn);
	gpupipe_conn_watch(conn);
}

void gpupipe_conn_finish_goodbye(struct gpupipe_conn *conn)
{
	gpupipe_conn_drop_stream(conn, -FI_ECONNRESET);
	conn->health.releases++;
}

void gpupipe_conn_recover(struct gpupipe_conn *conn)
{
	int err = conn->seq.error;

	if (gpupipe_conn_closed(conn)) {
		gpupipe_conn_finish_goodbye(conn);
	} else if (conn->health.state != GPUPIPE_PEER_ALIVE) {
		gpupipe_conn_declare_dead(conn, err, fi_strerror(-err));
	} else {
		GPUPIPE_WARN(
			FI_LOG_EP_DATA,
			"a packet for the peer at address %lld was lost: %s",
			(long long) conn->addr, fi_strerror(-err));
		gpupipe_conn_restart(conn, err);
		/* Running out of memory says nothing about the peer. */
		if (err != -FI_ENOMEM)
			conn->health.state = GPUPIPE_PEER_SUSPECT;
		gpupipe_conn_probe(conn);
	}
}

void gpupipe_conn_hangup(struct gpupipe_link *link, bool was_accepted)
{
	struct gpupipe_conn *conn = link->conn;

	if (conn->route.in && was_accepted) {
		gpupipe_conn_peer_ended(conn);
		return;
	}
	gpupipe_route_use_core(conn);
	conn->health.refused = false;
	gpupipe_conn_ready(conn);
	/* Its last packets may still be in the core, so it is not dead yet. */
	if (was_accepted)
		gpupipe_conn_restart(conn, -FI_ECONNRESET);
	else
		conn->table->stats.fallbacks[GPUPIPE_FALLBACK_MAILBOX]++;
}

/* A new endpoint may have the address, so nothing goes to an old link. */
int gpupipe_conn_prepare(struct gpupipe_conn *conn)
{
	struct gpupipe_link *link = conn->route.out;

	if (conn->health.state == GPUPIPE_PEER_INCOMPATIBLE)
		return -FI_ENOPROTOOPT;
	if (link && link->rail->ops->probe(link))
		link->rail->ops->drain(link->rail, conn->table->now);
	if (gpupipe_conn_closed(conn) || conn->seq.error)
		gpupipe_conn_recover(conn);
	if (gpupipe_conn_closed(conn))
		conn->health.state = GPUPIPE_PEER_DEAD;
	if (!conn->route.sought) {
		conn->route.sought = true;
		gpupipe_route_connect(conn);
		/* The link waits for their ACK, and probes have backed off. */
		if (conn->route.out && conn->acks.unacked.count) {
			conn->acks.unacked.ticks = 0;
			gpupipe_conn_probe(conn);
		}
	}
	return 0;
}
