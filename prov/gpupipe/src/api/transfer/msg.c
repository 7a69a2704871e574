/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* fi_msg(3) and fi_tagged(3). An untagged message is one with tag 0. */

#include "api/transfer/post.h"

#define MSG GPUPIPE_VERB_MSG
#define TAGGED GPUPIPE_VERB_TAGGED

#define PROBE_FLAGS (FI_PEEK | FI_CLAIM | FI_DISCARD)
#define TRECV_FLAGS (FI_COMPLETION | FI_TRIGGER | PROBE_FLAGS)

#define MESSAGE(iov, descs, count, ...)                                        \
	(&(struct fi_msg_tagged){.msg_iov = (iov),                             \
				 .desc = (descs),                              \
				 .iov_count = (count),                         \
				 __VA_ARGS__})

#define UNTAGGED(msg)                                                          \
	MESSAGE((msg)->msg_iov, (msg)->desc, (msg)->iov_count,                 \
		.addr = (msg)->addr, .context = (msg)->context,                \
		.data = (msg)->data)

GPUPIPE_INLINE struct gpupipe_op
make_op(enum gpupipe_verb verb, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct gpupipe_op op = gpupipe_op_make(
		verb,
		(struct gpupipe_iov){msg->msg_iov, msg->desc, msg->iov_count},
		msg->addr, msg->data, flags, msg->context);

	op.tag = msg->tag;
	op.ignore = msg->ignore;
	return op;
}

GPUPIPE_INLINE ssize_t post_send(struct fid_ep *ep, enum gpupipe_verb verb,
				 const struct fi_msg_tagged *msg,
				 uint64_t flags,
				 const struct fi_deferred_work *work)
{
	struct gpupipe_op op = make_op(verb, msg, flags);
	ssize_t len = gpupipe_iov_measure(&op.local, gpupipe_size_limit(flags));

	return len < 0 ? len : gpupipe_submit(ep, &op, false, work);
}

GPUPIPE_INLINE ssize_t post_recv(struct fid_ep *ep, enum gpupipe_verb verb,
				 const struct fi_msg_tagged *msg,
				 uint64_t flags,
				 const struct fi_deferred_work *work)
{
	struct gpupipe_op op = make_op(verb, msg, flags);
	ssize_t len;

	/* These move no data, and their callers leave the buffers unset. */
	if (flags & (FI_PEEK | FI_DISCARD))
		op.local = (struct gpupipe_iov){0};
	if ((flags & FI_MULTI_RECV) && msg->iov_count != 1)
		return GPUPIPE_FAIL(FI_EINVAL,
				    "FI_MULTI_RECV takes one buffer");

	len = gpupipe_iov_measure(&op.local, GPUPIPE_MAX_MSG_SIZE);
	return len < 0 ? len : gpupipe_submit(ep, &op, true, work);
}

GPUPIPE_INLINE ssize_t send_default(struct fid_ep *ep, enum gpupipe_verb verb,
				    const struct fi_msg_tagged *msg,
				    uint64_t flags)
{
	return post_send(ep, verb, msg, gpupipe_handle_of(ep)->tx_flags | flags,
			 NULL);
}

GPUPIPE_INLINE ssize_t recv_default(struct fid_ep *ep, enum gpupipe_verb verb,
				    const struct fi_msg_tagged *msg)
{
	uint64_t flags = gpupipe_handle_of(ep)->rx_flags;

	return post_recv(ep, verb, msg,
			 verb == TAGGED ? flags & TRECV_FLAGS : flags, NULL);
}

GPUPIPE_INLINE ssize_t inject(struct fid_ep *ep, enum gpupipe_verb verb,
			      const struct fi_msg_tagged *msg, uint64_t flags)
{
	flags |= gpupipe_inject_flags(ep) | GPUPIPE_OP_RETRYABLE;
	/* Without a counter, nobody can see an inject's completion level. */
	if (!gpupipe_handle_of(ep)->ep->tx.msg_cntr)
		flags &= ~GPUPIPE_LEVEL_FLAGS;
	return post_send(ep, verb, msg, flags, NULL);
}

static ssize_t send_flagged(struct fid_ep *ep, enum gpupipe_verb verb,
			    const struct fi_msg_tagged *msg, uint64_t flags,
			    const struct fi_deferred_work *work)
{
	if (!gpupipe_flags_take(&flags, GPUPIPE_TX_FLAGS))
		return gpupipe_bad_flags(flags);
	return post_send(ep, verb, msg, flags, work);
}

static ssize_t recv_flagged(struct fid_ep *ep, enum gpupipe_verb verb,
			    const struct fi_msg_tagged *msg, uint64_t flags,
			    const struct fi_deferred_work *work)
{
	uint64_t known =
		verb == TAGGED ? TRECV_FLAGS : GPUPIPE_RX_DEFAULT_FLAGS;
	uint64_t probe = flags & PROBE_FLAGS;

	if (!gpupipe_flags_take(&flags, known) || probe == FI_DISCARD ||
	    probe == PROBE_FLAGS)
		return gpupipe_bad_flags(flags);
	if ((flags & FI_CLAIM) && !msg->context)
		return GPUPIPE_FAIL(FI_EINVAL, "FI_CLAIM needs a context");
	return post_recv(ep, verb, msg, flags, work);
}

ssize_t gpupipe_msg_defer(const struct fi_deferred_work *work)
{
	const struct fi_op_tagged *tagged = work->op.tagged;
	const struct fi_op_msg *plain = work->op.msg;

	switch (work->op_type) {
	case FI_OP_RECV:
		return recv_flagged(plain->ep, MSG, UNTAGGED(&plain->msg),
				    plain->flags, work);
	case FI_OP_SEND:
		return send_flagged(plain->ep, MSG, UNTAGGED(&plain->msg),
				    plain->flags, work);
	case FI_OP_TRECV:
		return recv_flagged(tagged->ep, TAGGED, &tagged->msg,
				    tagged->flags, work);
	default:
		return send_flagged(tagged->ep, TAGGED, &tagged->msg,
				    tagged->flags, work);
	}
}

static ssize_t msg_recv(struct fid_ep *ep, void *buf, size_t len, void *desc,
			fi_addr_t addr, void *context)
{
	return recv_default(ep, MSG,
			    MESSAGE(IOV(buf, len), &desc, 1, .addr = addr,
				    .context = context));
}

static ssize_t msg_recvv(struct fid_ep *ep, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t addr,
			 void *context)
{
	return recv_default(
		ep, MSG,
		MESSAGE(iov, desc, count, .addr = addr, .context = context));
}

static ssize_t msg_recvmsg(struct fid_ep *ep, const struct fi_msg *msg,
			   uint64_t flags)
{
	return recv_flagged(ep, MSG, UNTAGGED(msg), flags, NULL);
}

static ssize_t msg_send(struct fid_ep *ep, const void *buf, size_t len,
			void *desc, fi_addr_t addr, void *context)
{
	return send_default(ep, MSG,
			    MESSAGE(IOV(buf, len), &desc, 1, .addr = addr,
				    .context = context),
			    0);
}

static ssize_t msg_sendv(struct fid_ep *ep, const struct iovec *iov,
			 void **desc, size_t count, fi_addr_t addr,
			 void *context)
{
	return send_default(
		ep, MSG,
		MESSAGE(iov, desc, count, .addr = addr, .context = context), 0);
}

static ssize_t msg_sendmsg(struct fid_ep *ep, const struct fi_msg *msg,
			   uint64_t flags)
{
	return send_flagged(ep, MSG, UNTAGGED(msg), flags, NULL);
}

static ssize_t msg_inject(struct fid_ep *ep, const void *buf, size_t len,
			  fi_addr_t addr)
{
	return inject(ep, MSG, MESSAGE(IOV(buf, len), NULL, 1, .addr = addr),
		      0);
}

static ssize_t msg_senddata(struct fid_ep *ep, const void *buf, size_t len,
			    void *desc, uint64_t data, fi_addr_t addr,
			    void *context)
{
	return send_default(ep, MSG,
			    MESSAGE(IOV(buf, len), &desc, 1, .addr = addr,
				    .context = context, .data = data),
			    FI_REMOTE_CQ_DATA);
}

static ssize_t msg_injectdata(struct fid_ep *ep, const void *buf, size_t len,
			      uint64_t data, fi_addr_t addr)
{
	return inject(
		ep, MSG,
		MESSAGE(IOV(buf, len), NULL, 1, .addr = addr, .data = data),
		FI_REMOTE_CQ_DATA);
}

struct fi_ops_msg gpupipe_msg_ops = {
	.size = sizeof(struct fi_ops_msg),
	.recv = msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};

static ssize_t tagged_recv(struct fid_ep *ep, void *buf, size_t len, void *desc,
			   fi_addr_t addr, uint64_t tag, uint64_t ignore,
			   void *context)
{
	return recv_default(ep, TAGGED,
			    MESSAGE(IOV(buf, len), &desc, 1, .addr = addr,
				    .tag = tag, .ignore = ignore,
				    .context = context));
}

static ssize_t tagged_recvv(struct fid_ep *ep, const struct iovec *iov,
			    void **desc, size_t count, fi_addr_t addr,
			    uint64_t tag, uint64_t ignore, void *context)
{
	return recv_default(ep, TAGGED,
			    MESSAGE(iov, desc, count, .addr = addr, .tag = tag,
				    .ignore = ignore, .context = context));
}

static ssize_t tagged_recvmsg(struct fid_ep *ep,
			      const struct fi_msg_tagged *msg, uint64_t flags)
{
	return recv_flagged(ep, TAGGED, msg, flags, NULL);
}

static ssize_t tagged_send(struct fid_ep *ep, const void *buf, size_t len,
			   void *desc, fi_addr_t addr, uint64_t tag,
			   void *context)
{
	return send_default(ep, TAGGED,
			    MESSAGE(IOV(buf, len), &desc, 1, .addr = addr,
				    .tag = tag, .context = context),
			    0);
}

static ssize_t tagged_sendv(struct fid_ep *ep, const struct iovec *iov,
			    void **desc, size_t count, fi_addr_t addr,
			    uint64_t tag, void *context)
{
	return send_default(ep, TAGGED,
			    MESSAGE(iov, desc, count, .addr = addr, .tag = tag,
				    .context = context),
			    0);
}

static ssize_t tagged_sendmsg(struct fid_ep *ep,
			      const struct fi_msg_tagged *msg, uint64_t flags)
{
	return send_flagged(ep, TAGGED, msg, flags, NULL);
}

static ssize_t tagged_inject(struct fid_ep *ep, const void *buf, size_t len,
			     fi_addr_t addr, uint64_t tag)
{
	return inject(ep, TAGGED,
		      MESSAGE(IOV(buf, len), NULL, 1, .addr = addr, .tag = tag),
		      0);
}

static ssize_t tagged_senddata(struct fid_ep *ep, const void *buf, size_t len,
			       void *desc, uint64_t data, fi_addr_t addr,
			       uint64_t tag, void *context)
{
	return send_default(ep, TAGGED,
			    MESSAGE(IOV(buf, len), &desc, 1, .addr = addr,
				    .tag = tag, .context = context,
				    .data = data),
			    FI_REMOTE_CQ_DATA);
}

static ssize_t tagged_injectdata(struct fid_ep *ep, const void *buf, size_t len,
				 uint64_t data, fi_addr_t addr, uint64_t tag)
{
	return inject(ep, TAGGED,
		      MESSAGE(IOV(buf, len), NULL, 1, .addr = addr, .tag = tag,
			      .data = data),
		      FI_REMOTE_CQ_DATA);
}

struct fi_ops_tagged gpupipe_tagged_ops = {
	.size = sizeof(struct fi_ops_tagged),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};
