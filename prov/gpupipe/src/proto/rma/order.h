/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * FI_FENCE and the ordering bits. The target starts operations in the order
 * they were sent, but may finish them in another, so an operation that must
 * follow others is held here until they have ended.
 */

#ifndef GPUPIPE_PROTO_RMA_ORDER_H
#define GPUPIPE_PROTO_RMA_ORDER_H

#include "proto/request.h"

enum gpupipe_class gpupipe_class_of(enum gpupipe_verb verb);

/* Whether an operation that is under way with the peer must end first. */
bool gpupipe_order_blocks(const struct gpupipe_peer *peer,
			  enum gpupipe_class class, uint64_t order,
			  uint64_t flags);

#endif
