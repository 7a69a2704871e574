/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* What we know of another endpoint. Made at first contact; kept until close. */

#ifndef GPUPIPE_PROTO_PEER_H
#define GPUPIPE_PROTO_PEER_H

#include "mem/mailbox.h"
#include "proto/state.h"

/* Peers that have written to us and are not in the address vector. */
#define GPUPIPE_STRANGERS_MAX 65536
/* RMA and atomic operations that we carry out for one peer at a time. */
#define GPUPIPE_SERVED_MAX 65536

/* The largest payloads that are worth the two copies of a mailbox. */
#define GPUPIPE_MAIL_EAGER_HOST (16 * GPUPIPE_KIB)
#define GPUPIPE_MAIL_EAGER_DEVICE (4 * GPUPIPE_KIB)

/* The classes of operation that ordering rules tell apart. */
enum gpupipe_class {
	GPUPIPE_CLASS_SEND,
	GPUPIPE_CLASS_WRITE,
	GPUPIPE_CLASS_READ,
	GPUPIPE_CLASS_ATOMIC,
	GPUPIPE_CLASSES,
};

/* Made when the peer names a second rail. */
struct gpupipe_peer_rails {
	void *names[GPUPIPE_SLOTS];
	uint16_t name_lens[GPUPIPE_SLOTS];
	/* By our slot and then theirs: the core's address plus one, or 0. */
	uint32_t addrs[GPUPIPE_SLOTS][GPUPIPE_SLOTS];
};

struct gpupipe_peer {
	struct gpupipe_transport *transport;
	/* In the consumer's address vector, or FI_ADDR_NOTAVAIL. */
	fi_addr_t addr;
	uint32_t link;

	/* The two streams of packets: see proto/link.c. */
	uint32_t their_link;
	uint32_t tx_seq;
	uint32_t rx_seq;
	uint32_t first_seq;
	uint16_t epoch;
	/* 0 until we have had a hello. */
	uint16_t their_epoch;
	bool greeting;
	bool restarted;
	bool said_goodbye;
	/* How far it has read, and how far it must before we say goodbye. */
	uint32_t their_ack;
	uint32_t awaited_ack;
	uint64_t asked_at;
	/* Why our stream has a gap, until progress restarts it. */
	int broken;
	uint64_t instance;
	struct gpupipe_identity identity;
	/* Packets that came before their turn. */
	struct gpupipe_list early_packets;

	/* Packets: control goes first, then data; sent ones are in the core. */
	struct gpupipe_list control;
	struct gpupipe_list data;
	struct gpupipe_list sent;
	unsigned int data_count;
	unsigned int unreported_injects;
	struct gpupipe_list ready_link;

	fi_addr_t core_addr;
	struct gpupipe_peer_rails *rails;
	/* Masks of slots: those it has, and those of ours that it knows. */
	uint8_t their_slots;
	uint8_t told_slots;
	/* Both sides allow shared memory, and CUDA IPC. */
	bool local;
	bool ipc;
	bool local_rail_up;
	/* It may yet earn a mailbox of ours, and the packets that count. */
	bool wants_mailbox;
	uint8_t mail_earned;
	/* Its mailbox was full, and has not been emptied since. */
	bool spills;
	/* Without memory until it has given us one. */
	struct gpupipe_mailbox mailbox;
	/* Ours for it, once it has written there; else NULL. */
	const struct gpupipe_mailbox *inbound;
	struct gpupipe_list knock_link;

	struct gpupipe_list requests;
	unsigned int active[GPUPIPE_CLASSES];
	/* Operations that a fence or an ordering rule holds back. */
	struct gpupipe_list backlog;
	unsigned int backlog_count;
	/* Its unexpected messages, and receives that are posted for it alone.
	 */
	struct gpupipe_list messages;
	unsigned int directed;
	/* Its RMA and atomic operations that we are carrying out. */
	unsigned int served;
	/* It has asked us to announce rather than send eagerly. */
	bool throttles;
	struct gpupipe_list throttle_link;

	/* Staging that its transfers hold, and those that wait for more. */
	size_t staged[GPUPIPE_RESERVES];
	struct gpupipe_list starved[GPUPIPE_RESERVES];
	/* Chunks that the core has not taken yet: receives, then the rest. */
	struct gpupipe_list blocked[2];
	/* Abilities that have failed with it, and are not tried again. */
	uint8_t barred;

	/* Device sends under way, the most of this burst, and of the last. */
	unsigned int device_sends;
	unsigned int burst;
	unsigned int last_burst;
	/* Our last packet promised more, and nothing was queued behind it. */
	bool promised;
	/* Operations posted since a poll, and which: see proto/burst.h. */
	unsigned int row;
	uint32_t row_poll;
	/* The buffer of an inject that we have refused, or NULL. */
	const void *deflected;
	uint64_t last_heard;
	/* Till then small sends go eagerly, since it did not map the last. */
	uint64_t map_again_at;
	const struct gpupipe_gpu *told_gpu;
	bool has_gpu;
	uint8_t gpu_uuid[GPUPIPE_UUID_BYTES];

	/* Liveness, counted in ticks so that our own pauses do not count. */
	struct gpupipe_list watch_link;
	unsigned int silent_ticks;
	unsigned int refused_ticks;
	unsigned int blocked_ticks;
	unsigned int gap_ticks;
	/* How long it had been silent when we last asked its host. */
	unsigned int inquired_ticks;
	/* Receive buffers of its core that our packets may fill, and its ours.
	 */
	unsigned int credits_spent;
	unsigned int credits_owed;
	/* Counts the times it is known to have let go of our grants and offers.
	 */
	unsigned int releases;
	/* The core has taken a packet for it, and has refused the latest. */
	bool reached;
	bool refused;
	/* It has said goodbye. */
	bool departed;
	/* The last tick found its process or endpoint gone. */
	bool found_gone;
	/* A packet for it was lost, and it has not answered since. */
	bool suspect;
	bool dead;

	/* Set if no packet can ever reach it: why. */
	int hopeless;

	UT_hash_handle hh;
	size_t name_len;
	char name[];
};

int gpupipe_peer_insert(struct gpupipe_transport *transport, fi_addr_t addr,
			struct gpupipe_peer **found);

static inline int gpupipe_peer_get(struct gpupipe_transport *transport,
				   fi_addr_t addr, struct gpupipe_peer **peer)
{
	if (addr < transport->inserted_capacity &&
	    (*peer = transport->inserted[addr]))
		return 0;
	return gpupipe_peer_insert(transport, addr, peer);
}

/* name is off the wire. NULL if it is malformed, or there are too many. */
struct gpupipe_peer *gpupipe_peer_named(struct gpupipe_transport *transport,
					const void *name, size_t len);

/* The peer at an inserted address, if we have met it. */
struct gpupipe_peer *gpupipe_peer_met(struct gpupipe_transport *transport,
				      fi_addr_t addr);

void gpupipe_peers_cleanup(struct gpupipe_transport *transport);

int gpupipe_peer_add_rail(struct gpupipe_peer *peer, unsigned int slot,
			  const void *name, size_t len);
void gpupipe_peer_forget_rails(struct gpupipe_peer *peer);

/* The core's address for one of its rails, as seen from one of ours. */
int gpupipe_peer_route(struct gpupipe_peer *peer, unsigned int our_slot,
		       unsigned int their_slot, fi_addr_t *addr);

/* Has progress look at it. */
static inline void gpupipe_peer_ready(struct gpupipe_peer *peer)
{
	gpupipe_list_enlist(&peer->transport->ready, &peer->ready_link);
}

/* Has its liveness checked for as long as we need it. */
static inline void gpupipe_peer_watch(struct gpupipe_peer *peer)
{
	gpupipe_list_enlist(&peer->transport->watched, &peer->watch_link);
}

/* Records a lost packet. Its operations fail at the next progress. */
static inline void gpupipe_peer_break(struct gpupipe_peer *peer, int err)
{
	if (!peer->broken)
		peer->broken = err;
	gpupipe_peer_ready(peer);
}

static inline bool gpupipe_peer_same_host(const struct gpupipe_peer *peer)
{
	return peer->identity.host == peer->transport->identity.host;
}

/* Its process id and its shared memory mean to us what they mean to it. */
static inline bool gpupipe_peer_same_space(const struct gpupipe_peer *peer)
{
	return gpupipe_peer_same_host(peer) &&
	       peer->identity.space == peer->transport->identity.space;
}

static inline bool gpupipe_peer_same_process(const struct gpupipe_peer *peer)
{
	return peer->identity.process == peer->transport->identity.process;
}

/* How many of the core's receive buffers a packet takes. */
static inline unsigned int gpupipe_credits_for(size_t len)
{
	return 1 + (unsigned int) (len / (16 * GPUPIPE_KIB));
}

static inline bool gpupipe_peer_has_mailbox(const struct gpupipe_peer *peer)
{
	return peer->mailbox.memory && !gpupipe_mailbox_closed(&peer->mailbox);
}

/* The rail that its packets take. */
static inline struct gpupipe_channel *
gpupipe_peer_channel(const struct gpupipe_peer *peer)
{
	return peer->transport
		->channels[peer->local_rail_up ? GPUPIPE_SLOT_LOCAL : 0];
}

#endif
