/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * A fast path of the ipc protocol, for an allocation that is mapped already.
 * Neither end opens a transfer: the sender's request just waits for FIN. The
 * records are the usual ones, so either end can switch to the full protocol.
 */

#ifndef GPUPIPE_RNDV_CACHED_IPC_H
#define GPUPIPE_RNDV_CACHED_IPC_H

#include "request/arrival.h"
#include "rndv/rndv.h"

/* What such a sender can do, should the receiver ask. */
#define GPUPIPE_CACHED_IPC_ABILITIES                                           \
	(GPUPIPE_CAN_READ | GPUPIPE_CAN_SHARE | GPUPIPE_CAN_MAP |              \
	 GPUPIPE_CAN_RING)

static inline bool gpupipe_cached_ipc_allowed_by(enum gpupipe_protocol forced)
{
	return forced == GPUPIPE_PROTOCOL_AUTO ||
	       forced == GPUPIPE_PROTOCOL_IPC;
}

/* Messages only: closing a region stops RMA by way of its transfers. */
static inline bool
gpupipe_cached_ipc_applies(const struct gpupipe_request *request)
{
	return request->verb <= GPUPIPE_VERB_TAGGED &&
	       request->buffer.count == 1 && request->peer->conn.local &&
	       gpupipe_cached_ipc_allowed_by(
		       request->domain->settings.protocol) &&
	       !gpupipe_conn_same_process(&request->peer->conn);
}

static inline bool
gpupipe_cached_ipc_follows(const struct gpupipe_request *request,
			   const struct gpupipe_request *earlier)
{
	const struct gpupipe_segment *segment = &request->buffer.segments[0];

	return earlier && earlier->peer == request->peer && !earlier->err &&
	       request->verb <= GPUPIPE_VERB_TAGGED &&
	       request->moved >= earlier->moved && request->buffer.has_device &&
	       gpupipe_buffer_is_range(&request->buffer) &&
	       segment->memory.id == earlier->buffer.segments[0].memory.id;
}

static inline void
gpupipe_cached_ipc_prepare_like(struct gpupipe_request *request,
				const struct gpupipe_request *earlier)
{
	request->buffer.segments[0].gpu = earlier->buffer.segments[0].gpu;
	gpupipe_request_uses_device(request);
}

/* Starts copying a message. With false, nothing has happened. */
bool gpupipe_cached_ipc_receive(struct gpupipe_request *request,
				struct gpupipe_gpu *gpu,
				const struct gpupipe_arrival *arrival);

/*
 * The same for a message that follows one still under way, between the same
 * allocations, and is no shorter. Its buffer need not be prepared.
 */
bool gpupipe_cached_ipc_receive_again(struct gpupipe_request *request,
				      const struct gpupipe_arrival *arrival);

#endif
