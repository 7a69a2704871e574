/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * A rendezvous transfer is a window of chunks. Each passes through up to three
 * stages: fill (copy into staging), move and drain (copy out of staging). The
 * receiver chooses the protocol, and the sender follows.
 */

#ifndef GPUPIPE_RNDV_RNDV_H
#define GPUPIPE_RNDV_RNDV_H

#include "mem/scatter.h"
#include "request/request.h"
#include "rndv/protocol.h"

struct gpupipe_rndv {
	/* The transfer has a reference to it. */
	struct gpupipe_request *request;
	struct gpupipe_peer *peer;
	/* Issues what it can, and closes the transfer once nothing is left. */
	void (*advance)(struct gpupipe_rndv *rndv);
	/* NULL for host memory. */
	struct gpupipe_gpu *gpu;
	uint64_t their_id;

	const struct gpupipe_proto *protocol;
	unsigned int abilities;
	uint8_t round;
	/* The protocol is agreed, and chunks may be issued. */
	bool running;
	/* The peer needs no more from us: it has finished, or it is lost. */
	bool over;
	bool aborted;
	bool wants_fin;
	bool has_offer;
	/* Its chunks may take socket rails. */
	bool striped;
	/* It goes on over other rails if one fails. */
	bool failover;
	unsigned int batch;
	size_t len;
	size_t issued;
	size_t moved;
	struct gpupipe_list chunks;
	unsigned int chunk_count;
	/* On a list of those that wait for staging, or for a flush. */
	struct gpupipe_list wait_link;

	/* Of a sender: how many of its first chunks were staged ahead of the
	 * match. */
	unsigned int early_count;

	/* Of a receiver: the rails of ours that its chunks may take. */
	unsigned int rails;
	/*
	 * The protocol has failed; another is chosen once the chunks are back.
	 */
	bool reselect;
	/* The offset of the first chunk that a rail has lost. */
	size_t resume_at;
	bool flushing;
	bool flushed;
	uint64_t started;

	/* The application's buffer, as the core knows it. */
	struct gpupipe_registration *registration;
	unsigned int mr_rails;
	/* Not 0 while a process on this host may read the buffer. */
	_Atomic uint64_t cookie;
	/* The sender's memory and table, if its buffer has a layout. */
	struct gpupipe_import *imports[2];
	/* Nothing from here on starts zeroed. */
	struct gpupipe_core_mr mrs[GPUPIPE_CORE_RAILS];
	struct gpupipe_wire_rts rts;
	struct gpupipe_wire_offer offer;
	struct gpupipe_wire_layout layout;
};

/* Takes a reference to the request, which has a peer. NULL without memory. */
struct gpupipe_rndv *gpupipe_rndv_open(struct gpupipe_request *request,
				       void (*advance)(struct gpupipe_rndv *),
				       struct gpupipe_gpu *gpu);
/* It must have no chunks left. */
void gpupipe_rndv_close(struct gpupipe_rndv *rndv);

/* Whether a sender may not read its buffer yet. */
static inline bool gpupipe_rndv_is_announced(const struct gpupipe_rndv *rndv)
{
	return rndv->request->flags & GPUPIPE_OP_ANNOUNCE;
}

/* Whether the core might copy so few bytes of the buffer without DMA. */
static inline bool gpupipe_rndv_inlines(const struct gpupipe_rndv *rndv,
					size_t len)
{
	return rndv->gpu && len <= GPUPIPE_INLINE_MAX;
}

/* Whether a mapping on the device holds the sender's blocks where they lie. */
static inline bool gpupipe_rndv_maps_blocks(const struct gpupipe_rndv *rndv)
{
	return rndv->request->buffer.scatter &&
	       rndv->protocol->flow == GPUPIPE_FLOW_BUFFER &&
	       rndv->request->path == GPUPIPE_PATH_IPC;
}

/* Whether len bytes at position, or such blocks, fit in a mapping's size. */
static inline bool gpupipe_rndv_fits(const struct gpupipe_rndv *rndv,
				     uint64_t position, size_t len, size_t size)
{
	return gpupipe_rndv_maps_blocks(rndv)
		       ? gpupipe_scatter_fits(&rndv->request->buffer, position,
					      size)
		       : gpupipe_within(position, len, size);
}

/* Whether the NIC can reach the buffer, as far as we know without trying. */
bool gpupipe_rndv_reachable(struct gpupipe_rndv *rndv);

/* Registers the buffer with a mask of rails, or with the GPUDirect rail. */
int gpupipe_rndv_register(struct gpupipe_rndv *rndv, unsigned int rails,
			  uint64_t access);
void gpupipe_rndv_withdraw(struct gpupipe_rndv *rndv);

/* NULL if the buffer is not registered with that rail. */
const struct gpupipe_core_mr *gpupipe_rndv_mr(const struct gpupipe_rndv *rndv,
					      unsigned int index);

/* The largest chunk that staging and the settings allow for a protocol. */
size_t gpupipe_rndv_chunk_max(const struct gpupipe_endpoint *endpoint,
			      const struct gpupipe_proto *protocol);

/* Whether the endpoint has other transfers under way. */
static inline bool gpupipe_rndv_has_others(const struct gpupipe_rndv *rndv)
{
	return rndv->peer->endpoint->rndv.transfers.in_use > 1;
}

/*
 * Sets striped, and opens the socket rails, if it is large enough for them.
 * A host message among others need only fill one stripe: they fill the rest.
 */
void gpupipe_rndv_stripe(struct gpupipe_rndv *rndv, bool among_others);
/* Whether transfers beside it fill the socket rails, so it need not be cut. */
bool gpupipe_rndv_keeps_lane(const struct gpupipe_rndv *rndv);
/* The largest chunk of this transfer, so that each of its rails gets some. */
size_t gpupipe_rndv_stripe_len(const struct gpupipe_rndv *rndv,
			       const struct gpupipe_proto *protocol);
/*
 * Our side's input to the selection, assuming that the other buffer is alike.
 */
struct gpupipe_select_input
gpupipe_select_input_of(const struct gpupipe_request *request,
			const struct gpupipe_gpu *gpu, unsigned int batch);

/* Fails it, and lets the protocol wind down with the peer. */
void gpupipe_rndv_abort(struct gpupipe_rndv *rndv, int err);

/* Fails it without waiting for the peer. */
void gpupipe_rndv_abandon(struct gpupipe_rndv *rndv, int err);

/* The sender refuses this protocol, or offers memory for it. */
void gpupipe_rndv_decline(struct gpupipe_rndv *rndv,
			  enum gpupipe_fallback reason);
void gpupipe_rndv_send_offer(struct gpupipe_rndv *rndv,
			     struct gpupipe_wire_offered *body);

void gpupipe_rndv_tell_error(struct gpupipe_peer *peer,
			     enum gpupipe_record_type type, uint64_t id,
			     int err);

/* The receiver loses abilities, and chooses again once its chunks are back. */
void gpupipe_rndv_fall_back(struct gpupipe_rndv *rndv,
			    enum gpupipe_fallback reason, unsigned int lost);

/* Whether the receiver has the sender's offer for the present protocol. */
static inline bool gpupipe_rndv_is_offered(const struct gpupipe_rndv *rndv)
{
	return rndv->has_offer && rndv->offer.proto == rndv->protocol->id;
}

#endif
