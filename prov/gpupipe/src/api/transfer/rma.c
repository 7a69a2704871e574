/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "api/transfer/post.h"

#define READ GPUPIPE_VERB_READ
#define WRITE GPUPIPE_VERB_WRITE

/* The arguments of the calls that reach one range of the target. */
struct simple {
	struct gpupipe_iov local;
	fi_addr_t peer;
	uint64_t addr;
	uint64_t key;
	void *context;
	uint64_t data;
};

GPUPIPE_INLINE ssize_t measure(struct gpupipe_op *op)
{
	if (op->verb == READ)
		op->flags &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);
	return gpupipe_iov_measure(&op->local, gpupipe_size_limit(op->flags));
}

static ssize_t post_simple(struct fid_ep *ep, enum gpupipe_verb verb,
			   const struct simple *args, uint64_t flags)
{
	struct fi_rma_iov remote = {.addr = args->addr, .key = args->key};
	struct gpupipe_op op =
		gpupipe_op_make(verb, args->local, args->peer, args->data,
				flags, args->context);
	ssize_t len;

	op.remote = &remote;
	op.remote_count = 1;
	len = measure(&op);
	if (len < 0)
		return len;

	remote.len = (size_t) len;
	return gpupipe_submit(ep, &op, false, NULL);
}

static ssize_t post_msg(struct fid_ep *ep, enum gpupipe_verb verb,
			const struct fi_msg_rma *msg, uint64_t flags,
			const struct fi_deferred_work *work)
{
	struct gpupipe_iov local = {msg->msg_iov, msg->desc, msg->iov_count};
	struct gpupipe_op op = gpupipe_op_make(verb, local, msg->addr,
					       msg->data, flags, msg->context);
	uint64_t own_flags = verb == WRITE ? FI_GPUPIPE_UNANSWERED : 0;
	ssize_t len;

	op.remote = msg->rma_iov;
	op.remote_count = msg->rma_iov_count;
	if (!gpupipe_flags_take(&op.flags, GPUPIPE_TX_FLAGS | own_flags))
		return gpupipe_bad_flags(flags);

	len = measure(&op);
	if (len < 0)
		return len;
	if (!gpupipe_remote_fits(&op, (size_t) len))
		return -FI_EINVAL;
	return gpupipe_submit(ep, &op, false, work);
}

ssize_t gpupipe_rma_defer(const struct fi_deferred_work *work)
{
	const struct fi_op_rma *rma = work->op.rma;

	return post_msg(rma->ep, work->op_type == FI_OP_READ ? READ : WRITE,
			&rma->msg, rma->flags, work);
}

static ssize_t rma_readv(struct fid_ep *ep, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t peer,
			 uint64_t addr, uint64_t key, void *context)
{
	struct simple args = {{iov, desc, count}, peer, addr, key, context, 0};

	return post_simple(ep, READ, &args, gpupipe_handle_of(ep)->tx_flags);
}

static ssize_t rma_read(struct fid_ep *ep, void *buf, size_t len, void *desc,
			fi_addr_t peer, uint64_t addr, uint64_t key,
			void *context)
{
	return rma_readv(ep, IOV(buf, len), &desc, 1, peer, addr, key, context);
}

static ssize_t rma_readmsg(struct fid_ep *ep, const struct fi_msg_rma *msg,
			   uint64_t flags)
{
	return post_msg(ep, READ, msg, flags, NULL);
}

static ssize_t rma_writev(struct fid_ep *ep, const struct iovec *iov,
			  void **desc, size_t count, fi_addr_t peer,
			  uint64_t addr, uint64_t key, void *context)
{
	struct simple args = {{iov, desc, count}, peer, addr, key, context, 0};

	return post_simple(ep, WRITE, &args, gpupipe_handle_of(ep)->tx_flags);
}

static ssize_t rma_write(struct fid_ep *ep, const void *buf, size_t len,
			 void *desc, fi_addr_t peer, uint64_t addr,
			 uint64_t key, void *context)
{
	return rma_writev(ep, IOV(buf, len), &desc, 1, peer, addr, key,
			  context);
}

static ssize_t rma_writemsg(struct fid_ep *ep, const struct fi_msg_rma *msg,
			    uint64_t flags)
{
	return post_msg(ep, WRITE, msg, flags, NULL);
}

static ssize_t rma_inject(struct fid_ep *ep, const void *buf, size_t len,
			  fi_addr_t peer, uint64_t addr, uint64_t key)
{
	struct simple args = {
		{IOV(buf, len), NULL, 1}, peer, addr, key, NULL, 0};

	return post_simple(ep, WRITE, &args, gpupipe_inject_flags(ep));
}

static ssize_t rma_writedata(struct fid_ep *ep, const void *buf, size_t len,
			     void *desc, uint64_t data, fi_addr_t peer,
			     uint64_t addr, uint64_t key, void *context)
{
	struct simple args = {
		{IOV(buf, len), &desc, 1}, peer, addr, key, context, data};

	return post_simple(ep, WRITE, &args,
			   gpupipe_handle_of(ep)->tx_flags | FI_REMOTE_CQ_DATA);
}

static ssize_t rma_injectdata(struct fid_ep *ep, const void *buf, size_t len,
			      uint64_t data, fi_addr_t peer, uint64_t addr,
			      uint64_t key)
{
	struct simple args = {
		{IOV(buf, len), NULL, 1}, peer, addr, key, NULL, data};

	return post_simple(ep, WRITE, &args,
			   gpupipe_inject_flags(ep) | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma gpupipe_rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
