/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * The checks and posting that all data transfer calls share. They are inlined,
 * so that the compiler drops the checks on a call's constant arguments.
 */

#ifndef GPUPIPE_API_TRANSFER_POST_H
#define GPUPIPE_API_TRANSFER_POST_H

#include "api/base/limits.h"
#include "api/transfer/ops.h"
#include "api/transfer/trigger.h"

#define GPUPIPE_COLD __attribute__((cold))
#define IOV(buf, len) (&(struct iovec){(void *) (buf), len})

/* Each logs why a call fails, and returns the error. */
GPUPIPE_COLD int gpupipe_bad_state(const struct gpupipe_ep *ep);
GPUPIPE_COLD int gpupipe_bad_flags(uint64_t flags);
GPUPIPE_COLD int gpupipe_bad_iov(void);
GPUPIPE_COLD int gpupipe_bad_size(size_t limit);

/* Clears the flags that we ignore. Returns false if one is unknown. */
GPUPIPE_INLINE bool gpupipe_flags_take(uint64_t *flags, uint64_t known)
{
	if (*flags & ~(known | GPUPIPE_IGNORED_FLAGS))
		return false;
	*flags &= known;
	return true;
}

/* It has no tag and no target. Naming every member spares a memset. */
GPUPIPE_INLINE struct gpupipe_op gpupipe_op_make(enum gpupipe_verb verb,
						 struct gpupipe_iov local,
						 fi_addr_t addr, uint64_t data,
						 uint64_t flags, void *context)
{
	return (struct gpupipe_op){
		.verb = verb,
		.local = local,
		.addr = addr,
		.rx_index = 0,
		.lane = {0, 0},
		.tag = 0,
		.ignore = 0,
		.data = data,
		.flags = flags,
		.context = context,
		.remote = NULL,
		.remote_count = 0,
		.atomic = NULL,
		.done = NULL,
		.cntr = NULL,
	};
}

/* An inject has no context, so it has no trigger and no CQ entry. */
GPUPIPE_INLINE uint64_t gpupipe_inject_flags(struct fid_ep *fid)
{
	return (gpupipe_handle_of(fid)->tx_flags &
		~(FI_COMPLETION | FI_TRIGGER)) |
	       FI_INJECT | GPUPIPE_OP_SILENT;
}

/* The bytes in a list of buffers, at most limit, or an error. */
GPUPIPE_INLINE ssize_t gpupipe_iov_measure(const struct gpupipe_iov *list,
					   size_t limit)
{
	size_t total = 0;

	if (list->count > GPUPIPE_OP_IOV_MAX || (list->count && !list->iov))
		return gpupipe_bad_iov();

	for (size_t i = 0; i < list->count; i++) {
		if (list->iov[i].iov_len > limit - total)
			return gpupipe_bad_size(limit);
		if (list->iov[i].iov_len && !list->iov[i].iov_base)
			return gpupipe_bad_iov();
		total += list->iov[i].iov_len;
	}
	return (ssize_t) total;
}

GPUPIPE_INLINE size_t gpupipe_size_limit(uint64_t flags)
{
	return flags & FI_INJECT ? GPUPIPE_OP_INJECT_MAX : GPUPIPE_MAX_MSG_SIZE;
}

/* Turns the application's address into an index and a receive context. */
GPUPIPE_INLINE void gpupipe_op_resolve(const struct gpupipe_ep *ep,
				       struct gpupipe_op *op, bool receive)
{
	if (receive && !ep->directed) {
		op->addr = FI_ADDR_UNSPEC;
	} else if (receive && op->addr != FI_ADDR_UNSPEC) {
		op->addr &= UINT64_MAX >> ep->rx_bits;
	} else if (!receive && ep->rx_bits) {
		op->rx_index = (unsigned int) (op->addr >> (64 - ep->rx_bits));
		op->addr &= UINT64_MAX >> ep->rx_bits;
		if (op->rx_index >= GPUPIPE_OP_RX_MAX)
			op->addr = FI_ADDR_NOTAVAIL;
	}
}

/* Ends a post that returned ret, which is not 0, and unlocks the domain. */
ssize_t gpupipe_submit_failed(struct gpupipe_api_domain *domain, ssize_t ret);

/* op has the application's address; its flags and buffers have been checked. */
GPUPIPE_INLINE ssize_t gpupipe_submit(struct fid_ep *fid, struct gpupipe_op *op,
				      bool receive,
				      const struct fi_deferred_work *work)
{
	struct gpupipe_ep *ep = gpupipe_handle_of(fid)->ep;
	struct gpupipe_api_domain *domain = ep->domain;
	struct gpupipe_lock *lock = &domain->engine->lock;
	bool triggered = work || (op->flags & FI_TRIGGER);
	ssize_t ret;

	if (!(receive ? ep->receives : ep->transmits))
		return gpupipe_bad_state(ep);
	gpupipe_op_resolve(ep, op, receive);

	gpupipe_lock(lock);
	if (triggered)
		ret = gpupipe_trigger_op(ep, op, receive, work);
	else if (receive)
		ret = gpupipe_post_receive(ep->queue, ep->endpoint, &ep->rx,
					   op);
	else
		ret = gpupipe_post_transmit(ep->endpoint, &ep->tx, op);
	if (ret)
		return gpupipe_submit_failed(domain, ret);
	gpupipe_triggers_check(domain);
	gpupipe_unlock(lock);
	return 0;
}

/* Whether the target's ranges hold exactly len bytes. Logs if not. */
bool gpupipe_remote_fits(const struct gpupipe_op *op, size_t len);

#endif
