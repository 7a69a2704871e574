/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "send/announce.h"
#include "conn/sockets.h"
#include "rndv/chunk.h"

/* Only the RTS knows to wait, so no other send protocol may apply. */
bool gpupipe_announce_suits(const struct gpupipe_peer *peer, size_t len)
{
	const struct gpupipe_conn *conn = &peer->conn;

	return gpupipe_sockets_shared(conn) && !conn->local && !conn->ipc &&
	       len > GPUPIPE_WIRE_PAYLOAD_MAX && !peer->ops.backlog_count;
}

bool gpupipe_announce_has_room(const struct gpupipe_endpoint *endpoint,
			       size_t len)
{
	return len + gpupipe_rndv_chunk_max(endpoint, &gpupipe_proto_put) <=
	       gpupipe_chunks_least_share(endpoint);
}

void gpupipe_announce_release(struct gpupipe_peer *peer, const void *context,
			      int err)
{
	struct gpupipe_request *request;

	gpupipe_list_foreach(&peer->ops.requests, request, peer_link) {
		if (request->result.context != context ||
		    !(request->flags & GPUPIPE_OP_ANNOUNCE))
			continue;
		request->flags &= ~GPUPIPE_OP_ANNOUNCE;
		gpupipe_request_fail(request, err);
		if (request->rndv)
			request->rndv->advance(request->rndv);
		return;
	}
}
