/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Turns each spelling of a transfer into one description. */

#include "objects.h"

#define SEND (FI_MSG | FI_SEND)
#define RECV (FI_MSG | FI_RECV)
#define TSEND (FI_TAGGED | FI_SEND)
#define TRECV (FI_TAGGED | FI_RECV)
#define READ (FI_RMA | FI_READ)
#define WRITE (FI_RMA | FI_WRITE)

/* Posts a call that takes its flags from the endpoint. */
#define POST(kind, ...)                                                        \
	post_with_defaults(                                                    \
		ep, peer,                                                      \
		&(struct strict_op){.flags = (kind),                           \
				    .buffer = {(char *) buf, len, desc},       \
				    .entry.op_context = context,               \
				    __VA_ARGS__})

#define INJECT(kind, ...)                                                      \
	strict_post(ep,                                                        \
		    &(struct strict_op){.flags = (kind) | FI_INJECT,           \
					.buffer = {(char *) buf, len, NULL},   \
					.silent = true,                        \
					__VA_ARGS__},                          \
		    peer)

#define POST_MSG(kind, ...)                                                    \
	post_iov(ep, msg->addr, msg->msg_iov, msg->desc, msg->iov_count,       \
		 &(struct strict_op){.flags = (kind) | flags,                  \
				     .entry.op_context = msg->context,         \
				     .entry.data = msg->data,                  \
				     __VA_ARGS__})

static ssize_t post_with_defaults(struct fid_ep *fid, fi_addr_t peer,
				  struct strict_op *call)
{
	const struct strict_ep *ep = (struct strict_ep *) fid;

	call->flags |= (call->flags & FI_RECV ? ep->rx : ep->tx).op_flags;
	return strict_post(fid, call, peer);
}

static ssize_t post_iov(struct fid_ep *ep, fi_addr_t peer,
			const struct iovec *iov, void **desc, size_t count,
			struct strict_op *call)
{
	if (count > 1)
		return strict_violation("%zu iovs exceed iov_limit", count);
	if (count)
		call->buffer = (struct strict_buffer){
			iov->iov_base, iov->iov_len, desc ? *desc : NULL};
	return strict_post(ep, call, peer);
}

static ssize_t msg_recv(struct fid_ep *ep, void *buf, size_t len, void *desc,
			fi_addr_t peer, void *context)
{
	return POST(RECV, );
}

static ssize_t msg_recvmsg(struct fid_ep *ep, const struct fi_msg *msg,
			   uint64_t flags)
{
	return POST_MSG(RECV, );
}

static ssize_t msg_send(struct fid_ep *ep, const void *buf, size_t len,
			void *desc, fi_addr_t peer, void *context)
{
	return POST(SEND, );
}

static ssize_t msg_sendmsg(struct fid_ep *ep, const struct fi_msg *msg,
			   uint64_t flags)
{
	return POST_MSG(SEND, );
}

static ssize_t msg_senddata(struct fid_ep *ep, const void *buf, size_t len,
			    void *desc, uint64_t data, fi_addr_t peer,
			    void *context)
{
	return POST(SEND | FI_REMOTE_CQ_DATA, .entry.data = data);
}

static ssize_t msg_inject(struct fid_ep *ep, const void *buf, size_t len,
			  fi_addr_t peer)
{
	return INJECT(SEND, );
}

struct fi_ops_msg strict_msg_ops = {
	.size = sizeof(struct fi_ops_msg),
	.recv = msg_recv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendmsg = msg_sendmsg,
	.senddata = msg_senddata,
	.inject = msg_inject,
	STRICT_NO(strict_msg_ops, recvv),
	STRICT_NO(strict_msg_ops, sendv),
	STRICT_NO(strict_msg_ops, injectdata),
};

static ssize_t tagged_recv(struct fid_ep *ep, void *buf, size_t len, void *desc,
			   fi_addr_t peer, uint64_t tag, uint64_t ignore,
			   void *context)
{
	return POST(TRECV, .entry.tag = tag, .ignore = ignore);
}

static ssize_t tagged_recvmsg(struct fid_ep *ep,
			      const struct fi_msg_tagged *msg, uint64_t flags)
{
	return POST_MSG(TRECV, .entry.tag = msg->tag, .ignore = msg->ignore);
}

static ssize_t tagged_send(struct fid_ep *ep, const void *buf, size_t len,
			   void *desc, fi_addr_t peer, uint64_t tag,
			   void *context)
{
	return POST(TSEND, .entry.tag = tag);
}

static ssize_t tagged_sendmsg(struct fid_ep *ep,
			      const struct fi_msg_tagged *msg, uint64_t flags)
{
	return POST_MSG(TSEND, .entry.tag = msg->tag);
}

static ssize_t tagged_inject(struct fid_ep *ep, const void *buf, size_t len,
			     fi_addr_t peer, uint64_t tag)
{
	return INJECT(TSEND, .entry.tag = tag);
}

struct fi_ops_tagged strict_tagged_ops = {
	.size = sizeof(struct fi_ops_tagged),
	.recv = tagged_recv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	STRICT_NO(strict_tagged_ops, recvv),
	STRICT_NO(strict_tagged_ops, sendv),
	STRICT_NO(strict_tagged_ops, senddata),
	STRICT_NO(strict_tagged_ops, injectdata),
};

static ssize_t rma_read(struct fid_ep *ep, void *buf, size_t len, void *desc,
			fi_addr_t peer, uint64_t addr, uint64_t key,
			void *context)
{
	return POST(READ, .addr = addr, .key = key);
}

static ssize_t rma_write(struct fid_ep *ep, const void *buf, size_t len,
			 void *desc, fi_addr_t peer, uint64_t addr,
			 uint64_t key, void *context)
{
	return POST(WRITE, .addr = addr, .key = key);
}

static ssize_t rma_msg(struct fid_ep *ep, const struct fi_msg_rma *msg,
		       uint64_t flags)
{
	if (msg->rma_iov_count != 1 ||
	    msg->rma_iov->len != (msg->iov_count ? msg->msg_iov->iov_len : 0))
		return strict_violation("RMA takes one remote iov, as long as "
					"the local one");
	return POST_MSG(FI_RMA, .addr = msg->rma_iov->addr,
			.key = msg->rma_iov->key);
}

static ssize_t rma_readmsg(struct fid_ep *ep, const struct fi_msg_rma *msg,
			   uint64_t flags)
{
	return rma_msg(ep, msg, flags | FI_READ);
}

static ssize_t rma_writemsg(struct fid_ep *ep, const struct fi_msg_rma *msg,
			    uint64_t flags)
{
	return rma_msg(ep, msg, flags | FI_WRITE);
}

static ssize_t rma_inject(struct fid_ep *ep, const void *buf, size_t len,
			  fi_addr_t peer, uint64_t addr, uint64_t key)
{
	return INJECT(WRITE, .addr = addr, .key = key);
}

struct fi_ops_rma strict_rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = rma_read,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	STRICT_NO(strict_rma_ops, readv),
	STRICT_NO(strict_rma_ops, writev),
	STRICT_NO(strict_rma_ops, writedata),
	STRICT_NO(strict_rma_ops, injectdata),
};
