/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * A connection is one ordered, reliable stream of packets each way between an
 * endpoint and a peer, over whichever rail reaches it. It is made at first
 * contact, and kept until the endpoint closes. docs/wire.md has the protocol.
 */

#ifndef GPUPIPE_CONN_CONN_H
#define GPUPIPE_CONN_CONN_H

#include "conn/av.h"
#include "conn/packet.h"
#include "conn/retransmit.h"
#include "gpu/gpu.h"
#include "rail/ofi/core_domain.h"
#include "util/fd_set.h"
#include "util/hash.h"
#include "util/identity.h"

#define GPUPIPE_TICK (250 * GPUPIPE_MSEC)
/* Ticks that the core gets to return buffers that were sent to a dead peer. */
#define GPUPIPE_QUARANTINE_TICKS 4

/*
 * The state of our stream. A packet from the peer that echoes our epoch leads
 * to ESTABLISHED, a lost packet to RESTARTING, and a new peer to HANDSHAKE.
 */
enum gpupipe_stream_state {
	/*
	 * Packets carry a hello, so any endpoint at the address can read them.
	 */
	GPUPIPE_CONN_HANDSHAKE,
	/*
	 * As HANDSHAKE, and the hello says that we have failed our transfers.
	 */
	GPUPIPE_CONN_RESTARTING,
	GPUPIPE_CONN_ESTABLISHED,
};

/* An answer leads from SUSPECT or DEAD to ALIVE, and a new peer from any. */
enum gpupipe_health {
	GPUPIPE_PEER_ALIVE,
	/* The core failed a packet. A second failure makes it DEAD. */
	GPUPIPE_PEER_SUSPECT,
	GPUPIPE_PEER_DEAD,
	/* It has sent BYE. Our next operation for it makes it DEAD. */
	GPUPIPE_PEER_CLOSED,
	/* It speaks another wire version. */
	GPUPIPE_PEER_INCOMPATIBLE,
};

/* Owned by conn/receive.c and conn/reset.c. */
struct gpupipe_conn_seq {
	enum gpupipe_stream_state state;
	/* Why a packet was lost, until progress restarts the stream. */
	int error;
	/* Our number for the peer, and its number for us. */
	uint32_t id;
	uint32_t their_id;
	/* The next packet to send and to read, and the epoch's first. */
	uint32_t tx;
	uint32_t rx;
	uint32_t first;
	/* Bytes of packet rx that we have acted on already. */
	uint32_t rx_taken;
	uint16_t epoch;
	/* 0 until we have had a hello. */
	uint16_t their_epoch;
	/* Packets that arrived out of order. */
	struct gpupipe_list early;
};

/* Owned by conn/send.c. */
struct gpupipe_conn_acks {
	/* The flags of an ACK packet that is due, or 0. */
	uint8_t due;
	/* We have sent packets again in this tick. */
	bool resent;
	/* What has come through the core since we last acknowledged. */
	unsigned int packets;
	size_t bytes;
	/* seq.tx at our latest probe. */
	uint32_t probed_seq;
	/* The peer's receive buffers that our unread packets may occupy. */
	unsigned int credits_used;
	struct gpupipe_retransmit unacked;
};

/* Owned by conn/txq.c. Control packets go before data packets. */
struct gpupipe_conn_txq {
	struct gpupipe_list control;
	struct gpupipe_list data;
	struct gpupipe_list in_core;
	unsigned int data_count;
	unsigned int unreported_injects;
	/*
	 * Our last packet had the MORE flag, and nothing was queued behind it.
	 */
	bool promised;
	struct gpupipe_list ready_link;
};

/* Owned by conn/liveness.c. It counts ticks, so our own pauses do not count. */
struct gpupipe_conn_health {
	enum gpupipe_health state;
	/*
	 * reached: the core has ever taken a packet. refused: not the latest.
	 */
	bool reached;
	bool refused;
	/* The last tick found its process or endpoint gone. */
	bool found_gone;
	/* Its host has just said that nobody listens at its address. */
	bool unlistened;
	unsigned int silent_ticks;
	unsigned int refused_ticks;
	/* For how long the packet numbered gap_seq has been missing. */
	unsigned int gap_ticks;
	uint32_t gap_seq;
	/* The pending probe of its host, and silent_ticks when that began. */
	struct gpupipe_probe *probe;
	unsigned int probed_at;
	/* Incremented whenever the peer is known to have dropped our keys. */
	unsigned int releases;
	uint64_t last_heard;
	struct gpupipe_list watch_link;
};

/* Made when the peer names a second addressed rail. */
struct gpupipe_peer_rails {
	void *names[GPUPIPE_RAIL_INDEXES];
	uint16_t name_lens[GPUPIPE_RAIL_INDEXES];
	/* By our index and then theirs: the core's address plus one, or 0. */
	uint32_t addrs[GPUPIPE_RAIL_INDEXES][GPUPIPE_RAIL_INDEXES];
};

/* Owned by conn/route.c. */
struct gpupipe_conn_route {
	/* The attributes of the rail that carries our packets. */
	const struct gpupipe_rail_attr *attr;
	/* The links that we write and read. Without one, the core is used. */
	struct gpupipe_link *out;
	struct gpupipe_link *in;
	fi_addr_t core_addr;
	struct gpupipe_peer_rails *more;
	/* Masks of rails: those it has, and those of ours that it knows. */
	uint16_t theirs;
	uint16_t told;
	/* We have looked for a link since our stream began. */
	bool sought;
};

/* Owned by conn/drain.c. */
struct gpupipe_conn_drain {
	/* Chunks have been written to it, which no ACK covers. */
	bool pushed;
	bool said_goodbye;
	bool awaits_last_ack;
	bool behind;
};

struct gpupipe_conn {
	struct gpupipe_conn_table *table;
	/* In the application's address vector, or FI_ADDR_NOTAVAIL. */
	fi_addr_t addr;
	struct gpupipe_conn_seq seq;
	struct gpupipe_conn_acks acks;
	struct gpupipe_conn_txq txq;
	struct gpupipe_conn_health health;
	struct gpupipe_conn_route route;
	struct gpupipe_conn_drain drain;

	/* From its hello: both sides allow shared memory, and CUDA IPC. */
	bool local;
	bool ipc;
	uint64_t instance;
	struct gpupipe_identity identity;
	/* See conn/age.h. */
	uint32_t least_lag;

	UT_hash_handle hh;
	const char *name;
	size_t name_len;
};

struct gpupipe_rx_buf;

/* The records of one packet, handed up in sequence order. */
struct gpupipe_records {
	struct gpupipe_cursor cursor;
	/* The buffer that they lie in, if it may be borrowed. */
	struct gpupipe_rx_buf *rx_buf;
	/* The peer sent them before it knew that we had ended our transfers. */
	bool stale;
	/* More of a batch follows. */
	bool more;
};

/* How connections report to the layers above. */
struct gpupipe_conn_events {
	/*
	 * The size of the owner's structure, which begins with the connection.
	 */
	size_t size;
	void (*on_create)(struct gpupipe_conn *conn);
	/* With -FI_ENOMEM, the cursor says which records must come again. */
	int (*on_records)(struct gpupipe_conn *conn,
			  struct gpupipe_records *records);
	void (*on_write)(struct gpupipe_rail *rail, uint32_t label);
	/* A packet that something waited for has left, or has failed. */
	void (*on_sent)(struct gpupipe_list *waiter, int err);
	/* Every operation with the peer must end. */
	void (*on_reset)(struct gpupipe_conn *conn, int err);
	/* So must the receives that are directed at this peer. */
	void (*on_loss)(struct gpupipe_conn *conn, int err);
	/* The endpoint that we knew at the address has gone. */
	void (*on_forget)(struct gpupipe_conn *conn);
	/* Runs in each tick. Returns whether an operation needs the peer. */
	bool (*on_tick)(struct gpupipe_conn *conn);
};

/* An endpoint's rails. Owned by conn/rails.c. */
struct gpupipe_rails {
	/* Those that are enabled, link rails first. */
	struct gpupipe_list all;
	struct gpupipe_rail *at[GPUPIPE_RAIL_INDEXES];
	/* Masks of indexes: open, given up on, and good for striping. */
	unsigned int open;
	unsigned int tried;
	unsigned int stripes;
	/* How many NICs the setting spreads the socket rails over, or 0. */
	unsigned int socket_nics;
	/* The I/O threads take every spare core, and are enough to lend one. */
	bool cores_full;
	/* Until then the progress thread is at work, and needs one of those. */
	uint64_t core_lent_until;
	/* Where the rails' wait fds go, and whether to ask for those. */
	struct gpupipe_fd_set *wait_fds;
	bool want_wait_fds;
	/* The GPU of the first device transfer. */
	struct gpupipe_gpu *gpu;
	/* The last GPU that GPUDirect was considered for, and the decision. */
	const struct gpupipe_gpu *weighed_gpu;
	bool gpu_direct;
	/* The context that the GPUDirect rail's core is called in. */
	struct gpupipe_context context;
	struct gpupipe_saved_context saved;
	bool entered;
};

/* An endpoint's connections, and what they share. */
struct gpupipe_conn_table {
	const struct gpupipe_conn_events *events;
	const struct gpupipe_rail_events *rail_events;
	const struct gpupipe_settings *settings;
	struct gpupipe_core_domain *core;
	/* NULL until the endpoint is enabled. */
	struct gpupipe_av *av;
	/* The time of the latest poll. */
	uint64_t now;
	/* Of the latest poll in which more than probes and ACKs moved. */
	uint64_t last_traffic;
	bool closing;

	struct gpupipe_identity identity;
	uint64_t instance;
	/* What was sent to our address before this was not for us. */
	uint64_t addressed_at;
	size_t name_len;
	_Alignas(8) char name[GPUPIPE_NAME_MAX];

	/* By name, by our number and by index in the address vector. */
	struct gpupipe_conn *by_name;
	struct gpupipe_conn **by_id;
	size_t count;
	size_t capacity;
	struct gpupipe_conn **by_addr;
	size_t addr_capacity;
	/* Connections with queued work, and those whose liveness is checked. */
	struct gpupipe_list ready;
	struct gpupipe_list watched;

	struct gpupipe_rails rails;
	struct gpupipe_rx_pool *rx_pool;
	struct gpupipe_packets packets;
	struct gpupipe_retained_cache retained;
	/* Abandoned packets whose tail the core may still read. */
	struct gpupipe_list quarantine;
	/* Bytes of out-of-order packets that are held. */
	size_t early_bytes;
	unsigned int probes;
	struct gpupipe_stats stats;
};

int gpupipe_conn_insert(struct gpupipe_conn_table *table, fi_addr_t addr,
			struct gpupipe_conn **found);

/* For a name off the wire. -FI_EINVAL: malformed, or too many unknown peers. */
int gpupipe_conn_named(struct gpupipe_conn_table *table, const void *name,
		       size_t len, struct gpupipe_conn **conn);

/* The connection for an inserted address, if there is one yet. */
struct gpupipe_conn *gpupipe_conn_find(struct gpupipe_conn_table *table,
				       fi_addr_t addr);

/* RAILS=1 keeps all traffic on the named core. */
static inline bool gpupipe_core_only(const struct gpupipe_settings *settings)
{
	return !settings->rails.named && settings->rails.count == 1;
}

static inline bool gpupipe_allows_local(const struct gpupipe_settings *settings)
{
	return settings->same_node && !gpupipe_core_only(settings);
}

static inline bool gpupipe_allows_ipc(const struct gpupipe_settings *settings)
{
	return settings->ipc && (gpupipe_allows_local(settings) ||
				 settings->protocol == GPUPIPE_PROTOCOL_IPC);
}

/* Queues the connection for the next progress call. */
static inline void gpupipe_conn_ready(struct gpupipe_conn *conn)
{
	gpupipe_list_enlist(&conn->table->ready, &conn->txq.ready_link);
}

/* Starts liveness checks, which go on for as long as we need the peer. */
static inline void gpupipe_conn_watch(struct gpupipe_conn *conn)
{
	gpupipe_list_enlist(&conn->table->watched, &conn->health.watch_link);
}

/* Records a lost packet. Operations fail at the next progress. */
static inline void gpupipe_conn_break(struct gpupipe_conn *conn, int err)
{
	if (!conn->seq.error)
		conn->seq.error = err;
	gpupipe_conn_ready(conn);
}

/* The next flush sends an ACK with these flags, unless another packet has. */
static inline void gpupipe_conn_ack(struct gpupipe_conn *conn, uint8_t flags)
{
	conn->acks.due |= GPUPIPE_PACKET_ACK | flags;
	gpupipe_conn_ready(conn);
}

/* A probe has a hello, so that a new endpoint at the address can answer it. */
static inline void gpupipe_conn_probe(struct gpupipe_conn *conn)
{
	conn->acks.probed_seq = conn->seq.tx;
	gpupipe_conn_ack(conn, GPUPIPE_PACKET_PROBE | GPUPIPE_PACKET_HELLO);
}

static inline bool gpupipe_conn_dead(const struct gpupipe_conn *conn)
{
	return conn->health.state >= GPUPIPE_PEER_DEAD;
}

static inline bool gpupipe_conn_closed(const struct gpupipe_conn *conn)
{
	return conn->health.state == GPUPIPE_PEER_CLOSED;
}

static inline bool gpupipe_conn_same_host(const struct gpupipe_conn *conn)
{
	return conn->identity.host == conn->table->identity.host;
}

/* Whether it shares our pid and IPC namespaces. */
static inline bool gpupipe_conn_same_space(const struct gpupipe_conn *conn)
{
	return gpupipe_conn_same_host(conn) &&
	       conn->identity.space == conn->table->identity.space;
}

static inline bool gpupipe_conn_same_process(const struct gpupipe_conn *conn)
{
	return conn->identity.process == conn->table->identity.process;
}

/* The attributes of the first addressed rail, which reaches every peer. */
static inline const struct gpupipe_rail_attr *
gpupipe_conn_core(const struct gpupipe_conn *conn)
{
	return conn->table->rails.at[0]->attr;
}

/* How many of the core's receive buffers a packet takes. */
static inline unsigned int gpupipe_credits_for(size_t len)
{
	return 1 + (unsigned int) (len / (16 * GPUPIPE_KIB));
}

#endif
