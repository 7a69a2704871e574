/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdatomic.h>

#include "harness.h"

static struct op *_Atomic ops;

struct op *new_op(void)
{
	struct op *op = calloc(1, sizeof(*op));

	CHECK(op);
	op->next = atomic_exchange(&ops, op);
	return op;
}

struct op *new_repeating_op(void)
{
	struct op *op = new_op();

	op->repeats = true;
	return op;
}

void free_ops(void)
{
	struct op *op = atomic_exchange(&ops, NULL);

	while (op) {
		struct op *next = op->next;

		free(op->all);
		free(op);
		op = next;
	}
}

static void file_entry(struct op *op, const struct fi_cq_err_entry *entry)
{
	if (op->repeats) {
		struct fi_cq_err_entry *all =
			reallocarray(op->all, op->count + 1, sizeof(*entry));

		CHECK(all);
		all[op->count] = *entry;
		op->all = all;
	} else if (op->count) {
		FAIL("an operation ended twice: errors %d, then %d",
		     op->done.err, entry->err);
	}
	op->done = *entry;
	op->count++;
}

void collect(struct fid_cq *cq, struct op *unasked)
{
	for (;;) {
		struct fi_cq_err_entry entry = {0};
		fi_addr_t source = FI_ADDR_NOTAVAIL;
		ssize_t ret = fi_cq_readfrom(cq, &entry, 1, &source);
		struct op *op;

		if (ret == -FI_EAGAIN)
			return;
		if (ret == -FI_EAVAIL) {
			ret = fi_cq_readerr(cq, &entry, 0);
			CHECK(entry.err > 0);
		}
		CHECK_EQ(ret, 1);
		op = entry.op_context ?: unasked;
		CHECK(op);
		op->source = source;
		file_entry(op, &entry);
	}
}

struct op *expect_end(struct op *op, int error, const char *what,
		      const char *file, int line)
{
	double deadline = 0;

	while (!op->count)
		keep_waiting(&deadline, what, file, line);
	if (error == ANY_ERROR ? !op->done.err : op->done.err != error)
		check_fail(file, line, "%s ended with %d (%s), not %d", what,
			   op->done.err, fi_strerror(op->done.err), error);
	return op;
}

static fi_addr_t addr_or_any(struct node *node, const struct node *peer)
{
	return peer ? addr_of(node, peer) : FI_ADDR_UNSPEC;
}

struct op *post_send(struct node *node, struct node *to,
		     const struct ft_buf *buf)
{
	struct op *op = new_op();

	POST(fi_send(node->ep, buf->ptr, buf->len, NULL, addr_of(node, to),
		     op));
	return op;
}

struct op *post_recv(struct node *node, struct node *from,
		     const struct ft_buf *buf)
{
	struct op *op = new_op();

	POST(fi_recv(node->ep, buf->ptr, buf->len, NULL,
		     addr_or_any(node, from), op));
	return op;
}

struct op *post_tsend(struct node *node, struct node *to,
		      const struct ft_buf *buf, uint64_t tag)
{
	struct op *op = new_op();

	POST(fi_tsend(node->ep, buf->ptr, buf->len, NULL, addr_of(node, to),
		      tag, op));
	return op;
}

struct op *post_trecv(struct node *node, struct node *from,
		      const struct ft_buf *buf, uint64_t tag)
{
	struct op *op = new_op();

	POST(fi_trecv(node->ep, buf->ptr, buf->len, NULL,
		      addr_or_any(node, from), tag, 0, op));
	return op;
}

static struct op *post_message(struct node *node, const struct message *message,
			       bool sending)
{
	const struct ft_buf *buf = message->buf;
	struct iovec iov = {buf ? buf->ptr : NULL, buf ? buf->len : 0};
	struct op *op = message->op ?: new_op();
	uint64_t flags = message->flags;
	void *desc = message->desc;
	struct fi_msg plain = {
		.msg_iov = &iov,
		.desc = &desc,
		.iov_count = buf != NULL,
		.addr = addr_or_any(node, message->peer),
		.context = op,
		.data = message->data,
	};
	struct fi_msg_tagged tagged = {
		&iov,	    &desc,	  plain.iov_count,
		plain.addr, message->tag, message->ignore,
		op,	    plain.data,
	};

	if (message->untagged)
		POST((sending ? fi_sendmsg : fi_recvmsg)(node->ep, &plain,
							 flags));
	else
		POST((sending ? fi_tsendmsg : fi_trecvmsg)(node->ep, &tagged,
							   flags));
	return op;
}

struct op *post_sendmsg(struct node *node, const struct message *message)
{
	return post_message(node, message, true);
}

struct op *post_recvmsg(struct node *node, const struct message *message)
{
	return post_message(node, message, false);
}

static bool peek_finds(struct node *node, uint64_t tag, struct op *peek)
{
	peek->count = 0;
	RECV(node, .tag = tag, .flags = FI_PEEK | FI_COMPLETION, .op = peek);
	AWAIT(peek->count);
	CHECK(!peek->done.err || peek->done.err == FI_ENOMSG);
	return !peek->done.err;
}

struct op *await_unexpected(struct node *node, uint64_t tag)
{
	struct op *peek = new_op();
	double deadline = ft_deadline();

	for (unsigned tries = 1; !peek_finds(node, tag, peek); tries++) {
		if (ft_now() > deadline)
			FAIL("no message with tag %#lx came", tag);
		if (tries % 32 == 0)
			usleep(1);
	}
	return peek;
}
