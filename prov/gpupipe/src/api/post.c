/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "api/post.h"
#include "api/refuse.h"

int gpupipe_refuse_state(const struct gpupipe_ep *ep)
{
	if (!ep->enabled)
		return GPUPIPE_REFUSE(FI_EOPBADSTATE,
				      "enable the endpoint before posting");
	return GPUPIPE_REFUSE(FI_EOPNOTSUPP,
			      "this context does not work in that direction");
}

int gpupipe_refuse_flags(uint64_t flags)
{
	return GPUPIPE_REFUSE(FI_EBADFLAGS, "flags %#zx do not fit this call",
			      (size_t) flags);
}

int gpupipe_refuse_iov(void)
{
	return GPUPIPE_REFUSE(FI_EINVAL,
			      "a call takes up to %d buffers, none NULL",
			      GPUPIPE_OP_IOV_MAX);
}

int gpupipe_refuse_size(size_t limit)
{
	return GPUPIPE_REFUSE(FI_EMSGSIZE, "this call moves at most %zu bytes",
			      limit);
}

bool gpupipe_remote_fits(const struct gpupipe_op *op, size_t len)
{
	bool fits = op->remote && op->remote_count &&
		    op->remote_count <= GPUPIPE_OP_IOV_MAX;

	for (size_t i = 0; fits && i < op->remote_count; i++) {
		fits = op->remote[i].len <= len;
		len -= op->remote[i].len;
	}
	if (fits && !len)
		return true;

	GPUPIPE_WARN_ONCE(FI_LOG_EP_DATA,
			  "the target takes 1 to %d ranges, as long in all as "
			  "the local buffers",
			  GPUPIPE_OP_IOV_MAX);
	return false;
}
