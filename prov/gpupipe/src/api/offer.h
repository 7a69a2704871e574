/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* What we offer, on every core. */

#ifndef GPUPIPE_API_OFFER_H
#define GPUPIPE_API_OFFER_H

#include <limits.h>
#include <rdma/fabric.h>

#define GPUPIPE_TX_DEFAULT_FLAGS                                               \
	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE |                      \
	 FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define GPUPIPE_RX_DEFAULT_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

#define GPUPIPE_IOV_LIMIT 4
#define GPUPIPE_INJECT_SIZE 256
#define GPUPIPE_MAX_MSG_SIZE ((size_t) SSIZE_MAX)
#define GPUPIPE_CONTEXT_MAX 64

#endif
