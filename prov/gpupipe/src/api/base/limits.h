/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The flags and sizes that we offer, on every core. */

#ifndef GPUPIPE_API_BASE_LIMITS_H
#define GPUPIPE_API_BASE_LIMITS_H

#include <limits.h>

#include "request/op.h"

#define GPUPIPE_LEVEL_FLAGS                                                    \
	(FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE |    \
	 FI_MATCH_COMPLETE)

/* What a context may have as its default. */
#define GPUPIPE_TX_DEFAULT_FLAGS                                               \
	(FI_COMPLETION | FI_INJECT | FI_FENCE | FI_TRIGGER |                   \
	 GPUPIPE_LEVEL_FLAGS)
#define GPUPIPE_RX_DEFAULT_FLAGS (FI_COMPLETION | FI_MULTI_RECV | FI_TRIGGER)

/* What one call may have. */
#define GPUPIPE_TX_FLAGS                                                       \
	(GPUPIPE_TX_DEFAULT_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE)

/* Like other providers, we ignore these in calls that have no use for them. */
#define GPUPIPE_IGNORED_FLAGS                                                  \
	(GPUPIPE_TRANSFER_CAPS | FI_SEND | FI_RECV | FI_READ | FI_WRITE |      \
	 FI_REMOTE_CQ_DATA | FI_MORE | GPUPIPE_LEVEL_FLAGS)

#define GPUPIPE_MAX_MSG_SIZE ((size_t) SSIZE_MAX)
#define GPUPIPE_QUEUE_SIZE 16384

#endif
