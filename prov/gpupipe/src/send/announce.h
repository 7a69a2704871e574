/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * A send whose handshake goes ahead of its data. Over sockets the handshake
 * takes as long as moving a few hundred KiB. With GPUPIPE_OP_ANNOUNCE the RTS
 * leaves at once, but offers nothing, and grants wait for the release.
 */

#ifndef GPUPIPE_SEND_ANNOUNCE_H
#define GPUPIPE_SEND_ANNOUNCE_H

#include "request/peer.h"

/* Whether a message of that length, either way, may be announced. */
bool gpupipe_announce_suits(const struct gpupipe_peer *peer, size_t len);

/* Whether receives of so many bytes may hold staging, and starve no other. */
bool gpupipe_announce_has_room(const struct gpupipe_endpoint *endpoint,
			       size_t len);

/*
 * Lets the send with that context read its buffer, or fails it if err is not 0.
 * It may have ended already, and may end in this call.
 */
void gpupipe_announce_release(struct gpupipe_peer *peer, const void *context,
			      int err);

#endif
