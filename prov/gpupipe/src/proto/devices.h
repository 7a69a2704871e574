/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* What happens when a transport, or a peer, first meets device memory. */

#ifndef GPUPIPE_PROTO_DEVICES_H
#define GPUPIPE_PROTO_DEVICES_H

#include "proto/request.h"

/*
 * Makes a buffer of a request that is bound to a peer ready for copying, and
 * gives its GPU. The first call pins what the transport has posted.
 */
int gpupipe_devices_prepare(struct gpupipe_request *request,
			    struct gpupipe_buffer *buffer,
			    struct gpupipe_gpu **gpu);

/* Pins a block of packets, unless that has been tried. */
const struct gpupipe_context *
gpupipe_devices_pin(struct gpupipe_transport *transport,
		    struct gpupipe_block *block, const struct gpupipe_gpu *gpu);

#endif
