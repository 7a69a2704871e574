/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* One checked message, and the counters that say how it travelled. */

#ifndef HARNESS_TRANSFER_H
#define HARNESS_TRANSFER_H

#include "node.h"

/* Sizes that are eager, and are not, under any core's default limits. */
#define SMALL ((size_t) 200)
#define LARGE (300 * FT_KIB + 7)

extern const size_t small_and_large[2];

enum path {
	PATH_ANY,
	PATH_EAGER,
	PATH_DIRECT,
	PATH_READ,
	PATH_WRITE,
	PATH_PIPELINE,
	PATH_IPC,
	PATH_END,
};

const char *path_name(enum path path);

/*
 * What a large message takes between hosts. FT_GPUDIRECT=1 says that the core
 * reaches device memory.
 */
enum path network_path(enum ft_mem from, enum ft_mem to);

/* One direction's counters at one moment. */
struct tally {
	struct node *node;
	const char *direction;
	uint64_t messages[PATH_END];
	uint64_t bytes[PATH_END];
	uint64_t device_bytes[PATH_END];
};

struct tally tally_sent(struct node *node);
struct tally tally_received(struct node *node);
uint64_t total_messages(struct tally tally);

/* Exactly one message was counted since, with these bytes. Returns its path. */
enum path expect_one_since(const struct tally *before, enum path path,
			   const struct ft_buf *buf, size_t len);

struct transfer {
	enum ft_mem from;
	enum ft_mem to;
	size_t len;
	enum path path;
	bool unexpected; /* the message comes before its receive */
	/* Used in place of fresh buffers; each must be `len` long. */
	struct ft_buf *source;
	struct ft_buf *sink;
};

/*
 * Moves a message, checks every byte, both completions and both ends'
 * counters, and returns the path. Across ranks, both ends call it.
 */
#define TRANSFER(sender, receiver, ...)                                        \
	transfer(sender, receiver, &(struct transfer){__VA_ARGS__})

enum path transfer(struct node *sender, struct node *receiver,
		   const struct transfer *what);

/* A round trip, after which two nodes know all about each other. */
void introduce(struct node *one, struct node *other);

/* Forks alice and bob as ranks that know they share a host. Returns ours. */
struct node *open_local_ranks(void);

/* The same, with ipc taken even where ranks that share a GPU gain by staging.
 */
struct node *open_ipc_ranks(void);

/* The sum of the node's counted fallbacks. */
uint64_t fallbacks(struct node *node);

#endif
