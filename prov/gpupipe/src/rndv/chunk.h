/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* One piece of a transfer: its staging, its copy and its move. */

#ifndef GPUPIPE_RNDV_CHUNK_H
#define GPUPIPE_RNDV_CHUNK_H

#include "rndv/rndv.h"
#include "util/trace.h"

/* For a chunk that only waits, and needs no address. */
#define GPUPIPE_NO_RAIL GPUPIPE_RAIL_INDEXES

enum gpupipe_chunk_state {
	/* Neither the GPU, the core nor the peer is using it. */
	GPUPIPE_CHUNK_IDLE,
	GPUPIPE_CHUNK_COPYING,
	/* The core has refused it for now. */
	GPUPIPE_CHUNK_BLOCKED,
	GPUPIPE_CHUNK_IN_CORE,
	/* The peer may write to it. */
	GPUPIPE_CHUNK_GRANTED,
	/* The peer may read it. */
	GPUPIPE_CHUNK_OFFERED,
};

struct gpupipe_chunk {
	/* NULL once a failed transfer has gone on without it. */
	struct gpupipe_rndv *rndv;
	struct gpupipe_peer *peer;
	struct gpupipe_list link;
	/* On the peer's blocked chunks, or in quarantine. */
	struct gpupipe_list wait_link;
	enum gpupipe_chunk_state state;
	struct gpupipe_range range;
	size_t offset;
	size_t len;
	struct gpupipe_slot slot;
	struct gpupipe_import *import;
	/* It was staged ahead of the match, and nobody has asked for it yet. */
	bool early;
	bool filled;
	/* Its move has been tried, so an error is the rail's. */
	bool pushing;
	bool granted;
	/* It belongs to an earlier round. */
	bool stale;
	uint8_t their_rail;
	/* A late send may still carry its label, which is never used again. */
	bool label_spent;
	unsigned int granted_ticks;
	unsigned int quarantine_ticks;
	/* The peer's count of releases when it was abandoned. */
	unsigned int releases;

	/* NULL until it has a rail. */
	struct gpupipe_rail *rail;
	struct gpupipe_core_move move;
	/* Runs when its copy or move ends, and leaves it idle. */
	void (*next)(struct gpupipe_chunk *chunk, int err);
	/* Runs when the core has taken its move. */
	void (*posted)(struct gpupipe_chunk *chunk);
	struct gpupipe_copy copy;
	struct gpupipe_core_op op;
};

struct gpupipe_chunk *gpupipe_chunk_get(struct gpupipe_rndv *rndv,
					size_t offset, size_t len);
void gpupipe_chunk_put(struct gpupipe_chunk *chunk);

/* What names it in a write's CQ data, or as a tag. */
uint32_t gpupipe_chunk_label(const struct gpupipe_chunk *chunk);
struct gpupipe_chunk *gpupipe_chunk_find(struct gpupipe_endpoint *endpoint,
					 uint32_t label);

/*
 * Gives it staging. After -FI_EAGAIN, its transfer is advanced in its turn.
 * -FI_ENOSPC means that the ring is not worth waiting for.
 */
int gpupipe_chunk_stage(struct gpupipe_chunk *chunk,
			enum gpupipe_reserve reserve);
void gpupipe_rndv_stop_waiting(struct gpupipe_rndv *rndv);

/* At each tick: lets staging grow past its cap if stalled peers hold it all. */
void gpupipe_chunks_relieve(struct gpupipe_endpoint *endpoint);

/* Advances the transfers that wait for staging, while there is any. */
void gpupipe_chunks_wake(struct gpupipe_endpoint *endpoint,
			 struct gpupipe_list starved[GPUPIPE_RESERVES]);

/*
 * Copies between the application's buffer and a span. Gives -FI_EINPROGRESS if
 * next will be called, and otherwise the result.
 */
int gpupipe_chunk_copy(struct gpupipe_chunk *chunk,
		       const struct gpupipe_span *span, bool into_span);

/* Ends its present stage: calls next, and advances the transfer. */
void gpupipe_chunk_step(struct gpupipe_chunk *chunk, int err);

/* Puts it on a rail, and fills in the move's address and local buffer. */
int gpupipe_chunk_route(struct gpupipe_chunk *chunk, unsigned int our_rail,
			unsigned int their_rail);

/* Starts its move, or queues it. Returns as gpupipe_chunk_copy() does. */
int gpupipe_chunk_move(struct gpupipe_chunk *chunk);

/* Offers the core a peer's blocked chunks again. */
void gpupipe_chunks_retry(struct gpupipe_peer *peer);

/* Fails the oldest blocked chunks, if they are on a rail other than the first.
 */
void gpupipe_chunks_give_up(struct gpupipe_peer *peer);

/* Asks the rail to give back a chunk that it holds, if it can. */
void gpupipe_chunk_cancel(struct gpupipe_chunk *chunk);
/* Recovers it from a lost peer, as soon as that is safe. */
void gpupipe_chunk_abandon(struct gpupipe_chunk *chunk);

/* Ages the abandoned chunks or, once the rails are closed, frees them all. */
void gpupipe_chunks_expire(struct gpupipe_endpoint *endpoint, bool all);

/* At the sender: tells the receiver of a failed chunk, and frees it. */
void gpupipe_chunk_refuse(struct gpupipe_chunk *chunk, int err);

/* Offers a staged chunk. body says how to map its slab. */
int gpupipe_chunk_offer(struct gpupipe_chunk *chunk,
			struct gpupipe_wire_offered *body);

/* The staging that receives from any one peer may always fill. */
size_t gpupipe_chunks_least_share(const struct gpupipe_endpoint *endpoint);

/*
 * The stripes of a message of middle size are all ready at about the same time,
 * so their copies are better joined than pipelined.
 */
static inline bool gpupipe_chunk_joins(const struct gpupipe_chunk *chunk)
{
	const struct gpupipe_rndv *rndv = chunk->rndv;

	return rndv->striped && chunk->len <= 256 * GPUPIPE_KIB &&
	       gpupipe_buffer_is_range(&rndv->request->buffer);
}

#endif
