/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* An op is the context of one operation, and holds its completions. */

#ifndef HARNESS_OP_H
#define HARNESS_OP_H

#include <rdma/fi_trigger.h>

#include "node.h"

struct op {
	union {
		struct fi_context2 context;
		struct fi_triggered_context2 trigger;
	};
	bool repeats; /* else a second completion fails the test */
	size_t count;
	struct fi_cq_err_entry done; /* the latest */
	struct fi_cq_err_entry *all; /* of an op that repeats */
	fi_addr_t source;
	struct op *next;
};

/* Ops last until the test ends. */
struct op *new_op(void);
struct op *new_repeating_op(void);
void free_ops(void);

/* Empties a CQ into the ops that its entries name, or into `unasked`. */
void collect(struct fid_cq *cq, struct op *unasked);

/* Repeats a call, with progress, while it gives -FI_EAGAIN. It must pass. */
#define POST(call)                                                             \
	do {                                                                   \
		ssize_t posted_;                                               \
		AWAIT((posted_ = (call)) != -FI_EAGAIN);                       \
		if (posted_)                                                   \
			FAIL("%s: %s", #call, fi_strerror((int) -posted_));    \
	} while (0)

/* Waits for the op to end with this positive error, or 0. Returns the op. */
#define EXPECT_END(op, error) expect_end(op, error, #op, __FILE__, __LINE__)
#define EXPECT_DONE(op) EXPECT_END(op, 0)
#define ANY_ERROR (-1)

struct op *expect_end(struct op *op, int error, const char *what,
		      const char *file, int line);

#define EXPECT_PENDING(op)                                                     \
	do {                                                                   \
		settle();                                                      \
		CHECK_EQ((op)->count, 0);                                      \
	} while (0)

/* Each posts a whole buffer without a descriptor. A NULL `from` is anyone. */
struct op *post_send(struct node *node, struct node *to,
		     const struct ft_buf *buf);
struct op *post_recv(struct node *node, struct node *from,
		     const struct ft_buf *buf);
struct op *post_tsend(struct node *node, struct node *to,
		      const struct ft_buf *buf, uint64_t tag);
struct op *post_trecv(struct node *node, struct node *from,
		      const struct ft_buf *buf, uint64_t tag);

/* The general form, through fi_tsendmsg() and its three siblings. */
struct message {
	struct node *peer;
	const struct ft_buf *buf; /* or NULL, for no data */
	bool untagged;
	uint64_t tag;
	uint64_t ignore;
	uint64_t data;
	uint64_t flags;
	void *desc;
	struct op *op; /* a new one if NULL */
};

#define SEND(node, ...) post_sendmsg(node, &(struct message){__VA_ARGS__})
#define RECV(node, ...) post_recvmsg(node, &(struct message){__VA_ARGS__})

struct op *post_sendmsg(struct node *node, const struct message *message);
struct op *post_recvmsg(struct node *node, const struct message *message);

/* Peeks until a message with this tag is waiting, and returns that peek. */
struct op *await_unexpected(struct node *node, uint64_t tag);

#endif
