/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Buffers in which outgoing packets are built, in three sizes. */

#ifndef GPUPIPE_CONN_PACKET_H
#define GPUPIPE_CONN_PACKET_H

#include "conn/wire.h"
#include "mem/block.h"

/* Before the records: room for the header and the longest hello. */
#define GPUPIPE_PACKET_HEADROOM                                                \
	(sizeof(struct gpupipe_wire_packet) +                                  \
	 sizeof(struct gpupipe_wire_hello) + GPUPIPE_NAME_MAX +                \
	 sizeof(struct gpupipe_wire_times))

enum gpupipe_packet_size {
	GPUPIPE_PACKET_SMALL,
	GPUPIPE_PACKET_MEDIUM,
	GPUPIPE_PACKET_LARGE,
	GPUPIPE_PACKET_SIZES,
};

struct gpupipe_packet {
	struct gpupipe_list link;
	struct gpupipe_block *block;
	char *records;
	uint32_t capacity;
	enum gpupipe_packet_size size;

	struct gpupipe_conn *conn;
	uint32_t used;
	/* Records whose payloads are still being copied off the GPU. */
	unsigned int filling;
	/* Requests that wait until it has left. */
	struct gpupipe_list waiters;
	/* The last record's payload, if the core takes it where it lies. */
	struct iovec tail;
	/* GPUPIPE_PACKET_* */
	uint8_t flags;
	/*
	 * Its send has completed, so closing must wait until it is delivered.
	 */
	bool owed;
	/* Nobody waits for it; it is freed once the GPU and the core are done.
	 */
	bool dropped;

	uint8_t quarantine_ticks;
	uint16_t epoch;
	uint32_t seq;
	/* The error that its waiters get. */
	int err;
	/* How long ago it was first sent, or 0. */
	uint64_t age;
	struct gpupipe_core_op op;
};

struct gpupipe_packets {
	struct gpupipe_list free[GPUPIPE_PACKET_SIZES];
	unsigned int count[GPUPIPE_PACKET_SIZES];
	struct gpupipe_list groups;
	/* Set for a resend, which the packets that fill the pool may wait for.
	 */
	bool uncapped;
};

void gpupipe_packets_init(struct gpupipe_packets *packets);
void gpupipe_packets_cleanup(struct gpupipe_packets *packets);

/* Small ones fail only for want of memory; the larger sizes are capped. */
struct gpupipe_packet *gpupipe_packet_get(struct gpupipe_packets *packets,
					  size_t record_bytes);

static inline void gpupipe_packet_put(struct gpupipe_packets *packets,
				      struct gpupipe_packet *packet)
{
	gpupipe_list_prepend(&packets->free[packet->size], &packet->link);
}

#endif
