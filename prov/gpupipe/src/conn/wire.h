/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * The wire format: see docs/wire.md. A packet is a header, perhaps a hello,
 * and records, each of which starts on a multiple of 8 bytes.
 */

#ifndef GPUPIPE_CONN_WIRE_H
#define GPUPIPE_CONN_WIRE_H

#include <stdint.h>
#include <rdma/fi_errno.h>

#include "util/base.h"
#include "util/stats.h"

#define GPUPIPE_WIRE_VERSION 2

/* What every endpoint can receive, whatever its settings. */
#define GPUPIPE_WIRE_PAYLOAD_MAX (128 * GPUPIPE_KIB)
#define GPUPIPE_WIRE_SHM_PAYLOAD_MAX (32 * GPUPIPE_KIB)
/* Room for the headers around such a payload. */
#define GPUPIPE_WIRE_SLACK 576

#define GPUPIPE_WIRE_CHUNKS_MAX 64
#define GPUPIPE_WIRE_BLOCKS_MAX 128
/* A receiver acknowledges at the latest after so many packets, or bytes. */
#define GPUPIPE_WIRE_ACK_PACKETS 32
#define GPUPIPE_WIRE_ACK_BYTES (512 * GPUPIPE_KIB)

enum {
	GPUPIPE_PACKET_HELLO = 1 << 0,

	/* A hint: the rest of a batch follows. */
	GPUPIPE_PACKET_MORE = 1 << 2,
	/* It has no records, and seq is that of the next packet that will. */
	GPUPIPE_PACKET_ACK = 1 << 3,
	/* Answer with an ACK. */
	GPUPIPE_PACKET_PROBE = 1 << 4,
	/* The packet numbered ack is missing: send it again, and the rest. */
	GPUPIPE_PACKET_RESEND = 1 << 5,
};

/* This and the hello are the same in every version, to detect a mismatch. */
struct gpupipe_wire_packet {
	uint8_t version;
	uint8_t flags;
	uint16_t epoch;
	/* The receiver's epoch as the sender knows it, or 0. */
	uint16_t your_epoch;
	/* The low bits of the next sequence number that the sender expects. */
	uint16_t ack;
	/* The receiver's number for the sender, from its hello. */
	uint32_t link;
	uint32_t seq;
};

enum {
	/* The sender lost packets, and has failed its transfers with us. */
	GPUPIPE_HELLO_RESTARTED = 1 << 0,
	GPUPIPE_HELLO_LOCAL = 1 << 1,
	GPUPIPE_HELLO_IPC = 1 << 2,
};

/* The sender's address follows, and then a gpupipe_wire_times. */
struct gpupipe_wire_hello {
	/* Random for each endpoint: tells a new one at an old address. */
	uint64_t instance;
	uint64_t host;
	uint64_t space;
	uint64_t process;
	uint32_t pid;
	uint32_t link;
	uint32_t first_seq;
	uint16_t name_len;
	uint16_t flags;
};

#define GPUPIPE_WIRE_TIME_UNIT (100 * GPUPIPE_USEC)

struct gpupipe_wire_times {
	/* Since a resent packet was first sent, rounded up; otherwise 0. */
	uint32_t age;
	/* The sender's monotonic clock, which wraps. */
	uint32_t clock;
};

enum gpupipe_record_type {
	GPUPIPE_RECORD_NOTHING,
	GPUPIPE_RECORD_EAGER,
	GPUPIPE_RECORD_RTS,
	/* From the receiver of a transfer. */
	GPUPIPE_RECORD_CTS,
	GPUPIPE_RECORD_GRANT,
	GPUPIPE_RECORD_QUERY,
	GPUPIPE_RECORD_RELEASE,
	GPUPIPE_RECORD_FIN,
	/* From its sender. */
	GPUPIPE_RECORD_OFFER,
	GPUPIPE_RECORD_DECLINE,
	GPUPIPE_RECORD_REFUSE,
	GPUPIPE_RECORD_ABORT,
	/* About the peer as a whole. */
	GPUPIPE_RECORD_RAIL,
	GPUPIPE_RECORD_GPU,
	GPUPIPE_RECORD_REVOKE,
	GPUPIPE_RECORD_THROTTLE,
	GPUPIPE_RECORD_RESUME,
	GPUPIPE_RECORD_BYE,
	GPUPIPE_RECORD_REVOKED,
	GPUPIPE_RECORD_TYPES,
};

enum {
	GPUPIPE_RECORD_CQ_DATA = 1 << 0,
	/* Answer with FIN once the data is in place, or is queued. */
	GPUPIPE_RECORD_ACK = 1 << 1,
	/* With ACK: being queued is not enough. */
	GPUPIPE_RECORD_ACK_MATCH = 1 << 2,
	/*
	 * The sender may expect so small a message to complete without a match.
	 */
	GPUPIPE_RECORD_PREFETCH = 1 << 3,
	/* Many reads or writes as one: the target has blocks, not ranges. */
	GPUPIPE_RECORD_BATCH = 1 << 4,
};

enum gpupipe_verb {
	GPUPIPE_VERB_MSG,
	GPUPIPE_VERB_TAGGED,
	GPUPIPE_VERB_WRITE,
	GPUPIPE_VERB_READ,
	GPUPIPE_VERB_ATOMIC,
	/* The answer to a read or a fetch; never posted by the application. */
	GPUPIPE_VERB_REPLY,
};

struct gpupipe_wire_record {
	uint8_t type;
	/* These three are for EAGER and RTS. */
	uint8_t flags;
	uint8_t verb;
	uint8_t rx_index;
	/* With this header, without padding. */
	uint32_t size;
};

/*
 * Starts EAGER and RTS. RMA and atomics go on with a target. Then comes
 * the payload, or the RTS.
 */
struct gpupipe_wire_envelope {
	/* In a reply, the id of what it answers. */
	uint64_t tag;
	uint64_t data;
	uint64_t id;
};

struct gpupipe_wire_range {
	uint64_t addr;
	uint64_t len;
	uint64_t key;
};

/* One operation of a batch. Their data follows each other in the payload. */
struct gpupipe_wire_block {
	struct gpupipe_wire_range range;
	uint64_t data;
	/* From the first block's source to this one's, if a mapping is offered.
	 */
	uint64_t distance;
};

enum gpupipe_atomic_form {
	GPUPIPE_ATOMIC_WRITE,
	GPUPIPE_ATOMIC_FETCH,
	GPUPIPE_ATOMIC_COMPARE,
};

/* count ranges follow. */
struct gpupipe_wire_target {
	uint8_t count;
	uint8_t form;
	uint8_t datatype;
	uint8_t op;
	uint32_t reserved;
};

struct gpupipe_wire_mapping {
	/* A buffer id, or a file's inode. */
	uint64_t id;
	uint64_t size;
	/* Of the range; an address within one process. */
	uint64_t position;
	uint8_t handle[64];
};

/* Where the receiver can fetch a range of the message. */
struct gpupipe_wire_offer {
	uint64_t offset;
	uint64_t len;
	union {
		struct gpupipe_wire_mapping mapping;
		/* See rail/shm/cma.h. */
		struct {
			uint64_t address;
			uint64_t cookie_address;
			uint64_t cookie;
		} cma;
		/* For each rail in the mask, lowest first. */
		struct {
			uint64_t addr;
			uint64_t key;
		} keys[GPUPIPE_RAIL_MAX];
	};
	int32_t fd;
	uint8_t proto;
	uint8_t rails;
	/* Only in an RTS: a layout follows, which counts from the position. */
	uint8_t has_layout;
	uint8_t reserved;
};

/* The sender's layout, as in datatype/shape.h. */
struct gpupipe_wire_layout {
	uint64_t position;
	uint64_t alignment;
	/* Three dimensions; or one, and a table's root, length and bounds. */
	uint64_t words[6];
	/* Its size is 0 if there is no table. */
	struct gpupipe_wire_mapping table;
};

static inline size_t
gpupipe_wire_offer_size(const struct gpupipe_wire_offer *offer)
{
	return sizeof(*offer) +
	       (offer->has_layout ? sizeof(struct gpupipe_wire_layout) : 0);
}

/* An offer of the whole message may follow. */
struct gpupipe_wire_rts {
	uint64_t len;
	uint32_t chunk_max;
	/* The first early_count chunks have this length, and are being staged.
	 */
	uint32_t early_len;
	uint8_t memory;
	uint8_t abilities;
	uint8_t protocol;
	uint8_t batch;
	uint8_t early_count;
	uint8_t reserved[3];
};

/* A later round restarts the transfer with another protocol. */
struct gpupipe_wire_cts {
	uint64_t sender_id;
	uint64_t receiver_id;
	uint64_t len;
	/* Where the round starts; the receiver has all before it. */
	uint64_t offset;
	uint8_t proto;
	uint8_t path;
	uint8_t round;
	/* A lost chunk leads to another round, so the sender waits for FIN. */
	uint8_t failover;
	uint8_t reserved[4];
};

/* In a write's CQ data: the chunk was sent before this, or never will be. */
#define GPUPIPE_LABEL_SENT (1U << 31)

/*
 * Space for one chunk, which the sender writes or refuses exactly once. In a
 * QUERY it is the target of the empty write that answers for a late chunk.
 */
struct gpupipe_wire_grant {
	uint64_t sender_id;
	uint64_t offset;
	uint64_t len;
	uint64_t addr;
	uint64_t key;
	uint32_t label;
	uint8_t index;
	/* Sent under the label as its tag, rather than written. */
	uint8_t tagged;
	uint16_t reserved;
};

/* The body of RELEASE, FIN, DECLINE, REFUSE, ABORT and REVOKE. */
struct gpupipe_wire_notice {
	uint64_t id;
	/* RELEASE: an offset. FIN: bytes moved. DECLINE: the reason. REFUSE: 1
	 * if only the rail has failed. */
	uint64_t value;
	/* A positive FI_E* code, or 0. */
	uint32_t err;
	uint8_t path;
	uint8_t round;
	uint16_t reserved;
};

struct gpupipe_wire_offered {
	uint64_t receiver_id;
	uint8_t round;
	uint8_t reserved[7];
	struct gpupipe_wire_offer offer;
};

/* The rail's address follows. */
struct gpupipe_wire_rail {
	uint8_t index;
	uint8_t reserved[7];
};

struct gpupipe_wire_gpu {
	uint8_t uuid[16];
};

/* What precedes the payload of a lone eager message. */
#define GPUPIPE_WIRE_EAGER_HEAD                                                \
	(sizeof(struct gpupipe_wire_packet) +                                  \
	 sizeof(struct gpupipe_wire_record) +                                  \
	 sizeof(struct gpupipe_wire_envelope))

#define GPUPIPE_WIRE_SIZE(name, bytes)                                         \
	_Static_assert(sizeof(struct gpupipe_wire_##name) == (bytes),          \
		       "the wire format is fixed")
GPUPIPE_WIRE_SIZE(packet, 16);
GPUPIPE_WIRE_SIZE(hello, 48);
GPUPIPE_WIRE_SIZE(times, 8);
GPUPIPE_WIRE_SIZE(record, 8);
GPUPIPE_WIRE_SIZE(envelope, 24);
GPUPIPE_WIRE_SIZE(range, 24);
GPUPIPE_WIRE_SIZE(block, 40);
GPUPIPE_WIRE_SIZE(target, 8);
GPUPIPE_WIRE_SIZE(offer, 112);
GPUPIPE_WIRE_SIZE(layout, 152);
GPUPIPE_WIRE_SIZE(rts, 24);
GPUPIPE_WIRE_SIZE(cts, 40);
GPUPIPE_WIRE_SIZE(grant, 48);
GPUPIPE_WIRE_SIZE(notice, 24);
GPUPIPE_WIRE_SIZE(offered, 128);
GPUPIPE_WIRE_SIZE(rail, 8);
GPUPIPE_WIRE_SIZE(gpu, 16);

static inline size_t gpupipe_wire_pad(size_t size)
{
	return (size + 7) & ~(size_t) 7;
}

/* Maps a peer's error code to one that cannot mislead the application. */
static inline int gpupipe_wire_error(uint32_t err)
{
	switch (err) {
	case 0:
	case FI_EACCES:
	case FI_ENOKEY:
	case FI_EINVAL:
	case FI_ECONNRESET:
		return -(int) err;
	default:
		return -FI_EREMOTEIO;
	}
}

/* What is left of a packet or record that is being read. */
struct gpupipe_cursor {
	const char *at;
	size_t left;
};

/* NULL if fewer bytes are left. */
static inline const void *gpupipe_cursor_take(struct gpupipe_cursor *cursor,
					      size_t size)
{
	const char *at = cursor->at;

	if (size > cursor->left)
		return NULL;
	size = gpupipe_min(gpupipe_wire_pad(size), cursor->left);
	cursor->at += size;
	cursor->left -= size;
	return at;
}

#endif
