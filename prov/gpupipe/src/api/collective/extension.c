/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "api/base/progress.h"
#include "api/collective/ops.h"
#include "api/transfer/post.h"
#include "api/transfer/stream.h"
#include "coll/colls.h"
#include "request/request.h"

#define START_FLAGS (FI_GPUPIPE_AFTER_DEFAULT_STREAM | FI_GPUPIPE_FAILED)

static void report(struct gpupipe_ep *ep, void *context, int err,
		   uint64_t flags)
{
	struct gpupipe_result result = {
		.context = context,
		.flags = FI_COLLECTIVE,
		.source = FI_ADDR_NOTAVAIL,
		.err = -err,
	};

	gpupipe_binding_report(&ep->tx, NULL, &result, flags);
}

static void report_always(void *ep, void *context, int err)
{
	report(ep, context, err, FI_COMPLETION);
}

static void report_as_bound(void *ep, void *context, int err)
{
	report(ep, context, err, 0);
}

struct gpupipe_coll_start
gpupipe_start_reporting(struct gpupipe_ep *ep, uint64_t op_flags, void *context)
{
	return (struct gpupipe_coll_start){
		.done = op_flags & FI_COMPLETION ? report_always
						 : report_as_bound,
		.owner = ep,
		.context = context,
	};
}

static uint64_t node(struct fid_ep *fid)
{
	const struct gpupipe_ep *ep = gpupipe_ep_check((struct fid *) fid);

	return ep && ep->endpoint ? gpupipe_colls_node(ep->endpoint) : 0;
}

static struct gpupipe_coll *coll_of(struct fi_gpupipe_coll *handle)
{
	return (struct gpupipe_coll *) handle;
}

static struct gpupipe_ep *ep_of(struct fi_gpupipe_coll *handle)
{
	return coll_of(handle)->team->colls->owner;
}

static int init(struct fid_mc *mc, const struct fi_gpupipe_coll_args *args,
		struct fi_gpupipe_coll **handle)
{
	struct gpupipe_api_group *group = (struct gpupipe_api_group *) mc;
	struct gpupipe_coll *coll;
	int ret;

	if (!gpupipe_fid_is(mc, FI_CLASS_MC) || !args || !handle)
		return GPUPIPE_FAIL(
			FI_EINVAL, "init needs a group, arguments, and a place "
				   "for the handle");
	if (args->flags)
		return gpupipe_bad_flags(args->flags);
	gpupipe_api_lock(group->ep->domain);
	ret = group->team ? gpupipe_coll_open(group->team, args, &coll)
			  : GPUPIPE_FAIL(FI_EOPBADSTATE,
					 "the group's join is not complete");
	if (!ret) {
		coll->op_flags = group->tx_flags;
		group->ep->users++;
		*handle = (struct fi_gpupipe_coll *) coll;
	}
	gpupipe_api_unlock(group->ep->domain);
	return ret;
}

static int start(struct fi_gpupipe_coll *handle, uint64_t flags, void *context)
{
	struct gpupipe_coll_start how;
	struct gpupipe_ep *ep;
	int ret;

	if (!handle)
		return GPUPIPE_FAIL(FI_EINVAL, "start needs a collective");
	if (flags & ~START_FLAGS)
		return gpupipe_bad_flags(flags);
	ep = ep_of(handle);
	how = gpupipe_start_reporting(ep, coll_of(handle)->op_flags, context);
	how.flags = flags;
	gpupipe_api_lock(ep->domain);
	ret = gpupipe_coll_start(coll_of(handle), &how);
	gpupipe_triggers_check(ep->domain);
	gpupipe_api_unlock(ep->domain);
	return ret;
}

static int enqueue(struct fi_gpupipe_coll *handle,
		   struct fi_gpupipe_stream *stream, void *context)
{
	if (!handle)
		return GPUPIPE_FAIL(FI_EINVAL, "enqueue needs a collective");
	return gpupipe_streams_enqueue_coll(ep_of(handle), stream,
					    coll_of(handle), context);
}

static int free_coll(struct fi_gpupipe_coll *handle)
{
	struct gpupipe_ep *ep;

	if (!handle)
		return GPUPIPE_FAIL(FI_EINVAL, "free needs a collective");
	ep = ep_of(handle);
	gpupipe_api_lock(ep->domain);
	gpupipe_coll_put(coll_of(handle));
	ep->users--;
	gpupipe_api_unlock(ep->domain);
	return 0;
}

struct fi_gpupipe_ops_coll gpupipe_coll_ops = {
	.size = sizeof(gpupipe_coll_ops),
	.version = 1,
	.node = node,
	.join = gpupipe_group_join,
	.init = init,
	.start = start,
	.enqueue = enqueue,
	.free = free_coll,
	.join_parts = gpupipe_group_join_parts,
};
