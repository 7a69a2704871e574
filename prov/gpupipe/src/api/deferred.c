/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "api/atomic.h"
#include "api/deferred.h"
#include "api/ep.h"
#include "api/msg.h"
#include "api/refuse.h"
#include "api/rma.h"
#include "api/trigger.h"

static int queue_count(struct gpupipe_api_domain *domain,
		       const struct fi_deferred_work *work)
{
	int ret;

	gpupipe_api_lock(domain);
	ret = gpupipe_trigger_count(domain, work);
	gpupipe_triggers_check(domain);
	gpupipe_api_unlock(domain);
	return ret;
}

static ssize_t queue_transfer(const struct fi_deferred_work *work)
{
	switch (work->op_type) {
	case FI_OP_RECV:
	case FI_OP_SEND:
	case FI_OP_TRECV:
	case FI_OP_TSEND:
		return gpupipe_msg_defer(work);
	case FI_OP_READ:
	case FI_OP_WRITE:
		return gpupipe_rma_defer(work);
	default:
		return gpupipe_atomic_defer(work);
	}
}

int gpupipe_deferred_queue(struct gpupipe_api_domain *domain,
			   const struct fi_deferred_work *work)
{
	if (!work || !work->op.msg)
		return GPUPIPE_REFUSE(FI_EINVAL, "no work to queue");
	if (work->op_type > FI_OP_CNTR_ADD)
		return GPUPIPE_REFUSE(FI_ENOSYS, "no deferred work of type %d",
				      work->op_type);
	if (work->op_type >= FI_OP_CNTR_SET)
		return queue_count(domain, work);

	/* The struct of every transfer starts with its endpoint. */
	if (!gpupipe_ep_belongs(domain, (struct fid *) work->op.msg->ep))
		return GPUPIPE_REFUSE(FI_EINVAL,
				      "work needs an endpoint of its domain");
	return (int) queue_transfer(work);
}

int gpupipe_deferred_cancel(struct gpupipe_api_domain *domain,
			    const struct fi_deferred_work *work)
{
	size_t dropped;

	if (!work)
		return GPUPIPE_REFUSE(FI_EINVAL, "no work to cancel");

	gpupipe_api_lock(domain);
	dropped = gpupipe_triggers_drop_work(domain, work);
	gpupipe_api_unlock(domain);
	return dropped ? 0 : -FI_ENOENT;
}

int gpupipe_deferred_flush(struct gpupipe_api_domain *domain,
			   const struct fi_deferred_work *work)
{
	gpupipe_api_lock(domain);
	gpupipe_triggers_flush(domain, work ? work->triggering_cntr : NULL);
	gpupipe_api_unlock(domain);
	return 0;
}
