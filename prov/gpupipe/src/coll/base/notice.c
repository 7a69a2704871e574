/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "coll/base/notice.h"
#include "engine/endpoint.h"
#include "request/binding.h"

/* Notices are untagged, so they cost tagged messages nothing in matching. */
void gpupipe_notice_send(struct gpupipe_endpoint *endpoint, fi_addr_t to,
			 struct gpupipe_notice notice)
{
	struct iovec iov = {&notice, sizeof(notice)};

	gpupipe_post_transmit(endpoint, &gpupipe_unbound,
			      &(struct gpupipe_op){
				      .verb = GPUPIPE_VERB_MSG,
				      .local = {.iov = &iov, .count = 1},
				      .addr = to,
				      .rx_index = GPUPIPE_OP_RX_COLLECTIVES,
				      .flags = GPUPIPE_OP_HOST | FI_INJECT,
			      });
}
