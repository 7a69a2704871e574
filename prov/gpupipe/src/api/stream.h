/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The table FI_GPUPIPE_STREAM_OPS, and the streams attached to an endpoint. */

#ifndef GPUPIPE_API_STREAM_H
#define GPUPIPE_API_STREAM_H

#include <rdma/fi_ext_gpupipe.h>

#include "api/ep.h"

extern struct fi_gpupipe_ops_stream gpupipe_stream_ops;

/* Called locked. Returns whether a receive had that context. */
bool gpupipe_streams_cancel(struct gpupipe_ep *ep, void *context);

/*
 * Called unlocked: the first before an endpoint is freed, and the second
 * after, with what the first has moved to `stopped`.
 */
void gpupipe_streams_stop(struct gpupipe_ep *ep, struct gpupipe_list *stopped);
void gpupipe_streams_close(struct gpupipe_list *stopped);

#endif
