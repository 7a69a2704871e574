/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* How the ranks of a group are spread over nodes. */

#ifndef GPUPIPE_COLL_PLAN_NODES_H
#define GPUPIPE_COLL_PLAN_NODES_H

#include <stdbool.h>
#include <rdma/fi_ext_gpupipe.h>

/* A node with more ranks counts as several. */
#define GPUPIPE_NODE_RANKS_MAX 16

struct gpupipe_nodes {
	uint32_t ranks;
	uint32_t count;
	/* How many ranks the smallest and the largest node have. */
	uint32_t fewest;
	uint32_t most;
	/* The ranks node by node, and each rank's place in that order. */
	uint32_t *order;
	uint32_t *places;
	/* Where each node begins in that order, and where the last one ends. */
	uint32_t *starts;
};

/* A group of two parts, as one member sees it. Each is a run of ranks. */
struct gpupipe_parts {
	/* This counts ranks from own_first. */
	struct gpupipe_nodes own;
	uint32_t own_first;
	uint32_t other_first;
	uint32_t other_ranks;
};

int gpupipe_nodes_init(struct gpupipe_nodes *nodes,
		       const struct fi_gpupipe_member *members, uint32_t count);
void gpupipe_nodes_cleanup(struct gpupipe_nodes *nodes);

/* The first part has `first` members. Clean up with parts->own. */
int gpupipe_parts_init(struct gpupipe_parts *parts,
		       const struct fi_gpupipe_member *members, uint32_t count,
		       uint32_t first, uint32_t rank);

/* The node that holds a place in the order. */
uint32_t gpupipe_node_at(const struct gpupipe_nodes *nodes, uint32_t place);

static inline bool gpupipe_nodes_together(const struct gpupipe_nodes *nodes,
					  uint32_t rank, uint32_t other)
{
	return gpupipe_node_at(nodes, nodes->places[rank]) ==
	       gpupipe_node_at(nodes, nodes->places[other]);
}

#endif
