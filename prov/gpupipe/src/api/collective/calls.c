/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "api/base/progress.h"
#include "api/collective/ops.h"
#include "api/transfer/post.h"
#include "gpu/reduce/reduction.h"

/* The arguments that any of the calls may have. */
struct call {
	enum fi_collective_op coll;
	const void *buf;
	void *result;
	size_t count;
	fi_addr_t coll_addr;
	fi_addr_t root_addr;
	enum fi_datatype datatype;
	enum fi_op op;
	uint64_t flags;
	void *context;
};

static const enum fi_gpupipe_coll_kind kinds[] = {
	[FI_BARRIER] = FI_GPUPIPE_BARRIER,
	[FI_BROADCAST] = FI_GPUPIPE_BROADCAST,
	[FI_ALLTOALL] = FI_GPUPIPE_ALLTOALL,
	[FI_ALLREDUCE] = FI_GPUPIPE_ALLREDUCE,
	[FI_ALLGATHER] = FI_GPUPIPE_ALLGATHER,
	[FI_REDUCE_SCATTER] = FI_GPUPIPE_REDUCE_SCATTER,
	[FI_REDUCE] = FI_GPUPIPE_REDUCE,
	[FI_SCATTER] = FI_GPUPIPE_SCATTER,
	[FI_GATHER] = FI_GPUPIPE_GATHER,
};

static bool supports(enum fi_collective_op coll, enum fi_datatype datatype,
		     enum fi_op op)
{
	if ((size_t) coll >= sizeof(kinds) / sizeof(*kinds))
		return false;
	if (gpupipe_kind_reduces(kinds[coll]))
		return gpupipe_reduction_of((int) datatype, (int) op);
	return coll == FI_BARRIER || gpupipe_element_size((int) datatype);
}

int gpupipe_collective_query(struct fid_domain *domain,
			     enum fi_collective_op coll,
			     struct fi_collective_attr *attr, uint64_t flags)
{
	size_t size;

	if (!attr || attr->mode)
		return GPUPIPE_FAIL(FI_EINVAL,
				    "a query needs attributes, with mode 0");
	if (flags)
		return gpupipe_bad_flags(flags);
	if (!supports(coll, attr->datatype, attr->op))
		return -FI_EOPNOTSUPP;
	size = coll == FI_BARRIER ? 0
				  : gpupipe_element_size((int) attr->datatype);
	attr->datatype_attr.size = size;
	attr->datatype_attr.count = size ? GPUPIPE_MAX_MSG_SIZE / size : 0;
	attr->max_members = INT32_MAX;
	return 0;
}

static size_t rank_at(const struct gpupipe_team *team, fi_addr_t addr)
{
	size_t rank = 0;

	while (rank < team->nodes.ranks && team->addrs[rank] != addr)
		rank++;
	return rank;
}

/* An alltoall and a reduce-scatter cut `count` into a block for each member. */
static int translate(const struct call *call, const struct gpupipe_team *team,
		     struct fi_gpupipe_coll_args *args)
{
	size_t size = gpupipe_element_size((int) call->datatype),
	       count = call->count;

	if (!supports(call->coll, call->datatype, call->op))
		return GPUPIPE_FAIL(
			FI_EOPNOTSUPP,
			"no collective has that datatype and operation");
	if (size && count > GPUPIPE_MAX_MSG_SIZE / size)
		return gpupipe_bad_size(GPUPIPE_MAX_MSG_SIZE);
	if (call->coll == FI_ALLTOALL || call->coll == FI_REDUCE_SCATTER) {
		if (count % team->nodes.ranks)
			return GPUPIPE_FAIL(FI_EINVAL,
					    "the count must be a multiple of "
					    "the number of members");
		count /= team->nodes.ranks;
	}
	*args = (struct fi_gpupipe_coll_args){
		.kind = kinds[call->coll],
		.send = {.buf = (void *) call->buf, .len = count * size},
		.recv = {.buf = call->result, .len = count * size},
		.root = rank_at(team, call->root_addr),
		.datatype = (int) call->datatype,
		.op = (int) call->op,
	};
	return 0;
}

static ssize_t post(struct fid_ep *fid, struct call call)
{
	struct gpupipe_ep *ep = gpupipe_ep_of(&fid->fid);
	struct gpupipe_coll_start start;
	struct fi_gpupipe_coll_args args;
	struct gpupipe_api_group *group;
	int ret;

	if (!gpupipe_flags_take(&call.flags, FI_COMPLETION | FI_COLLECTIVE))
		return gpupipe_bad_flags(call.flags);
	start = gpupipe_start_reporting(
		ep, call.flags | gpupipe_handle_of(fid)->tx_flags,
		call.context);
	gpupipe_api_lock(ep->domain);
	group = gpupipe_group_find(ep, call.coll_addr);
	ret = group ? translate(&call, group->team, &args) : -FI_EINVAL;
	if (!ret)
		ret = gpupipe_coll_start_once(group->team, &args, &start);
	gpupipe_triggers_check(ep->domain);
	gpupipe_api_unlock(ep->domain);
	return ret;
}

static ssize_t barrier2(struct fid_ep *ep, fi_addr_t coll_addr, uint64_t flags,
			void *context)
{
	return post(ep, (struct call){FI_BARRIER, .coll_addr = coll_addr,
				      .flags = flags, .context = context});
}

static ssize_t barrier(struct fid_ep *ep, fi_addr_t coll_addr, void *context)
{
	return barrier2(ep, coll_addr, 0, context);
}

static ssize_t broadcast(struct fid_ep *ep, void *buf, size_t count, void *desc,
			 fi_addr_t coll_addr, fi_addr_t root_addr,
			 enum fi_datatype datatype, uint64_t flags,
			 void *context)
{
	return post(ep, (struct call){FI_BROADCAST, buf, buf, count, coll_addr,
				      root_addr, datatype, FI_NOOP, flags,
				      context});
}

/* clang-format off */
#define DEFINE(name, coll, root, op, ...) \
	static ssize_t name(struct fid_ep *ep, const void *buf, size_t count, \
			    void *desc, void *result, void *result_desc, \
			    fi_addr_t coll_addr, __VA_ARGS__, uint64_t flags, \
			    void *context) \
	{ \
		return post(ep, (struct call){coll, buf, result, count, \
					      coll_addr, root, datatype, op, \
					      flags, context}); \
	}

DEFINE(alltoall, FI_ALLTOALL, 0, FI_NOOP, enum fi_datatype datatype)
DEFINE(allgather, FI_ALLGATHER, 0, FI_NOOP, enum fi_datatype datatype)
DEFINE(allreduce, FI_ALLREDUCE, 0, op, enum fi_datatype datatype, enum fi_op op)
DEFINE(reduce_scatter, FI_REDUCE_SCATTER, 0, op, enum fi_datatype datatype,
       enum fi_op op)
DEFINE(reduce, FI_REDUCE, root, op, fi_addr_t root, enum fi_datatype datatype,
       enum fi_op op)
DEFINE(scatter, FI_SCATTER, root, FI_NOOP, fi_addr_t root,
       enum fi_datatype datatype)
DEFINE(gather, FI_GATHER, root, FI_NOOP, fi_addr_t root,
       enum fi_datatype datatype)
/* clang-format on */

static ssize_t post_msg(struct fid_ep *ep, const struct fi_msg_collective *msg,
			struct fi_ioc *resultv, void **result_desc,
			size_t result_count, uint64_t flags)
{
	struct fi_ioc input = {0}, result = {0};

	if (!msg || msg->iov_count > 1 || result_count > 1 ||
	    (msg->iov_count && !msg->msg_iov) || (result_count && !resultv))
		return GPUPIPE_FAIL(
			FI_EINVAL,
			"a collective takes one buffer and one result");
	if (msg->iov_count)
		input = *msg->msg_iov;
	if (result_count)
		result = *resultv;
	if (msg->coll == FI_BROADCAST)
		result = input;
	return post(ep,
		    (struct call){msg->coll, input.addr, result.addr,
				  msg->coll == FI_SCATTER ? result.count
							  : input.count,
				  msg->coll_addr, msg->root_addr, msg->datatype,
				  msg->op, flags, msg->context});
}

struct fi_ops_collective gpupipe_collective_ops = {
	.size = sizeof(struct fi_ops_collective),
	.barrier = barrier,
	.broadcast = broadcast,
	.alltoall = alltoall,
	.allreduce = allreduce,
	.allgather = allgather,
	.reduce_scatter = reduce_scatter,
	.reduce = reduce,
	.scatter = scatter,
	.gather = gather,
	.msg = post_msg,
#if FI_MAJOR_VERSION > 1 || FI_MINOR_VERSION >= 17
	.barrier2 = barrier2,
#endif
};
