/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>
#include <rdma/fi_errno.h>

#include "coll/plan/nodes.h"
#include "util/base.h"

struct member {
	uint64_t key;
	uint32_t rank;
};

static int compare(const void *left, const void *right)
{
	const struct member *a = left, *b = right;

	if (a->key != b->key)
		return a->key < b->key ? -1 : 1;
	return a->rank < b->rank ? -1 : 1;
}

/* The keys are random, and results must not depend on them. */
static void sort_by_lowest_rank(struct member *sorted, uint32_t count)
{
	uint64_t node = 0, lowest = 0;

	qsort(sorted, count, sizeof(*sorted), compare);
	for (uint32_t i = 0; i < count; i++) {
		if (!i || sorted[i].key != node)
			lowest = sorted[i].rank;
		node = sorted[i].key;
		sorted[i].key = lowest;
	}
	qsort(sorted, count, sizeof(*sorted), compare);
}

static void add_node(struct gpupipe_nodes *nodes, uint32_t start, uint32_t size)
{
	uint32_t parts =
		(size + GPUPIPE_NODE_RANKS_MAX - 1) / GPUPIPE_NODE_RANKS_MAX;

	for (uint64_t i = 0; i < parts; i++)
		nodes->starts[nodes->count++] = start + i * size / parts;
	nodes->fewest = gpupipe_min(nodes->fewest, size / parts);
	nodes->most = gpupipe_max(nodes->most, (size + parts - 1) / parts);
}

static void list_nodes(struct gpupipe_nodes *nodes, const struct member *sorted)
{
	uint32_t start = 0;

	for (uint32_t i = 0; i < nodes->ranks; i++) {
		nodes->order[i] = sorted[i].rank;
		nodes->places[sorted[i].rank] = i;
		if (i + 1 < nodes->ranks && sorted[i + 1].key == sorted[i].key)
			continue;
		add_node(nodes, start, i + 1 - start);
		start = i + 1;
	}
	nodes->starts[nodes->count] = nodes->ranks;
}

int gpupipe_nodes_init(struct gpupipe_nodes *nodes,
		       const struct fi_gpupipe_member *members, uint32_t count)
{
	struct member *sorted = calloc(count, sizeof(*sorted));
	uint32_t *tables = calloc(3 * (size_t) count + 1, sizeof(*tables));

	if (!sorted || !tables) {
		free(sorted);
		free(tables);
		return -FI_ENOMEM;
	}
	*nodes = (struct gpupipe_nodes){
		.ranks = count,
		.fewest = count,
		.order = tables,
		.places = tables + count,
		.starts = tables + 2 * (size_t) count,
	};
	for (uint32_t i = 0; i < count; i++)
		sorted[i] = (struct member){members[i].node, i};
	sort_by_lowest_rank(sorted, count);
	list_nodes(nodes, sorted);
	free(sorted);
	return 0;
}

void gpupipe_nodes_cleanup(struct gpupipe_nodes *nodes)
{
	free(nodes->order);
}

int gpupipe_parts_init(struct gpupipe_parts *parts,
		       const struct fi_gpupipe_member *members, uint32_t count,
		       uint32_t first, uint32_t rank)
{
	bool in_first = rank < first;

	parts->own_first = in_first ? 0 : first;
	parts->other_first = in_first ? first : 0;
	parts->other_ranks = in_first ? count - first : first;
	return gpupipe_nodes_init(&parts->own, members + parts->own_first,
				  count - parts->other_ranks);
}

uint32_t gpupipe_node_at(const struct gpupipe_nodes *nodes, uint32_t place)
{
	uint32_t low = 0, high = nodes->count;

	while (high - low > 1) {
		uint32_t middle = low + (high - low) / 2;

		if (nodes->starts[middle] <= place)
			low = middle;
		else
			high = middle;
	}
	return low;
}
