/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* A node is an endpoint, in this process or in another rank of the test. */

#ifndef HARNESS_NODE_H
#define HARNESS_NODE_H

#include "common.h"

#define MAX_NODES 72
#define MAX_OWNED 256

struct node {
	struct ft_ep ft;
	struct fid_ep *ep; /* NULL if it is closed, or another rank's */
	struct ft_name name;
	int index;
	fi_addr_t addrs[MAX_NODES];
	bool paused;	    /* progress() leaves it alone */
	struct op *unasked; /* collects completions that have no context */
	struct fid *owned[MAX_OWNED];
	size_t owned_count;
};

/* Two nodes that open_pair() or open_ranks() made. */
extern struct node *alice, *bob;
extern struct ft_ranks ranks;

/* Adds FI_DIRECTED_RECV to the caps if opts names none. opts may be NULL. */
struct node *open_node(const struct ft_opts *opts);

/* As open_node(), but returns NULL if that fails. */
struct node *try_open_node(const struct ft_opts *opts);

/* Opens alice and bob, each in a domain of its own. */
void open_pair(const struct ft_opts *opts);

/* The peer's address at this node, inserted on first use. */
fi_addr_t addr_of(struct node *node, const struct node *peer);

/* Closes an object with the node: after its endpoint, last one first. */
void own(struct node *node, struct fid *fid);

/* Registers a buffer until the node closes. */
struct fid_mr *expose(struct node *node, const struct ft_buf *buf,
		      uint64_t access);

void close_node(struct node *node);

/* Opens an endpoint at an address that another has had. */
struct node *open_node_at(const struct ft_name *name);
struct node *enable_node_at(struct node *node, const struct ft_name *name);

/* Closes it, and opens another endpoint at its address. */
struct node *reopen_node(struct node *old);
void close_nodes(void);

/* Polls every node once, and files each completion with its op. */
void progress(void);

/* Progresses long enough for what is able to happen to have happened. */
void settle(void);

/* Progresses and yields. Fails the test once *deadline (first 0) passes. */
void keep_waiting(double *deadline, const char *what, const char *file,
		  int line);

/* Progresses at leisure for so long. */
void progress_for(double seconds);

#define AWAIT(cond)                                                            \
	for (double deadline_ = 0; !(cond);)                                   \
	keep_waiting(&deadline_, #cond, __FILE__, __LINE__)

/* Forks, so call it before CUDA or libfabric is used. Returns the rank. */
int fork_ranks(int count);

/* Opens a node in each rank. Rank 0's is alice, rank 1's bob. Returns ours. */
struct node *open_ranks(const struct ft_opts *opts);
struct node *node_of_rank(int rank);

/* Progresses this rank's node while it waits. */
void barrier(void);

/* Ends the other ranks, and fails if any of them did. */
void join_ranks(void);

#endif
