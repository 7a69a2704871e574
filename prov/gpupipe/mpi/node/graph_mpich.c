/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * MPICH's MPI_Dist_graph_create probes for any source, and then receives from
 * any source. Once a node's ranks no longer share one queue, these may be two
 * different messages. So we deliver the edges, and make the adjacent call.
 */

#include <stdlib.h>

#include "mpi/node/create.h"
#include "mpi/node/host.h"
#include "mpi/util/fault.h"

#if defined(MPICH_VERSION) && !defined(MPI_ABI_VERSION)
#define MPI_UNWEIGHTED                                                         \
	(*(int **) GPUPIPE_LOOKUP(gpupipe_real_object, "MPI_UNWEIGHTED"))
#endif

enum direction {
	IN,
	OUT,
	DIRECTIONS
};

/* The edges that this rank names, each as two ranks and a weight. */
struct named {
	int source_count;
	const int *sources, *degrees, *targets, *weights;
	size_t edge_count;
};

/* A rank's edges in one direction. */
struct adjacent {
	int degree;
	int *ranks, *weights;
};

/* Where each rank's share of an array lies. */
struct shares {
	int *counts, *starts;
};

static bool is_rank(int rank, int size)
{
	return rank >= 0 && rank < size;
}

static bool count_edges(struct named *named, int size)
{
	if (named->source_count < 0 ||
	    (named->source_count && (!named->sources || !named->degrees)))
		return false;

	for (int i = 0; i < named->source_count; i++) {
		if (!is_rank(named->sources[i], size) || named->degrees[i] < 0)
			return false;
		named->edge_count += named->degrees[i];
	}
	if (named->edge_count && (!named->targets || !named->weights))
		return false;

	for (size_t i = 0; i < named->edge_count; i++) {
		if (!is_rank(named->targets[i], size) ||
		    (named->weights != MPI_UNWEIGHTED && named->weights[i] < 0))
			return false;
	}
	return true;
}

/* Counts each edge at the rank that is to learn of it, and may file it there.
 */
static void sort_edges(const struct named *named, enum direction direction,
		       const struct shares *shares, struct adjacent *sorted)
{
	size_t edge = 0;

	for (int i = 0; i < named->source_count; i++) {
		for (int j = 0; j < named->degrees[i]; j++, edge++) {
			int ends[] = {named->targets[edge], named->sources[i]};
			int owner = ends[direction];
			int at =
				shares->starts[owner] + shares->counts[owner]++;

			if (!sorted)
				continue;
			sorted->ranks[at] = ends[!direction];
			if (named->weights != MPI_UNWEIGHTED)
				sorted->weights[at] = named->weights[edge];
		}
	}
}

/* Lays the shares end to end, and makes room for them. */
static bool allocate(struct adjacent *edges, const struct shares *shares,
		     int size)
{
	edges->degree = 0;
	for (int i = 0; i < size; i++) {
		shares->starts[i] = edges->degree;
		edges->degree += shares->counts[i];
	}
	edges->ranks = calloc(2 * (size_t) edges->degree + 1, sizeof(int));
	edges->weights = edges->ranks ? edges->ranks + edges->degree : NULL;
	return edges->ranks;
}

static int no_memory(MPI_Comm comm)
{
	(void) gpupipe_fault(MPI_ERR_NO_MEM, "no memory for the graph's edges");
	return gpupipe_fault_raise("MPI_Dist_graph_create", comm);
}

static int exchange(MPI_Comm comm, const int *from, const struct shares *sent,
		    int *to, const struct shares *received)
{
	return REAL(Alltoallv)(from, sent->counts, sent->starts, MPI_INT, to,
			       received->counts, received->starts, MPI_INT,
			       comm);
}

static int deliver(MPI_Comm comm, const struct named *named,
		   enum direction direction, struct adjacent *own)
{
	size_t size = gpupipe_comm_size(comm);
	int *table = calloc(4 * size, sizeof(*table));
	struct shares sent, received;
	struct adjacent sorted;
	int error;

	if (!table)
		return no_memory(comm);
	sent = (struct shares){table, table + size};
	received = (struct shares){table + 2 * size, table + 3 * size};

	sort_edges(named, direction, &sent, NULL);
	error = REAL(Alltoall)(sent.counts, 1, MPI_INT, received.counts, 1,
			       MPI_INT, comm);
	if (error)
		goto free_table;
	if (!allocate(own, &received, (int) size) ||
	    !allocate(&sorted, &sent, (int) size)) {
		error = no_memory(comm);
		goto free_table;
	}

	for (size_t i = 0; i < size; i++)
		sent.counts[i] = 0;
	sort_edges(named, direction, &sent, &sorted);
	error = exchange(comm, sorted.ranks, &sent, own->ranks, &received);
	if (!error)
		error = exchange(comm, sorted.weights, &sent, own->weights,
				 &received);
	free(sorted.ranks);
free_table:
	free(table);
	return error;
}

int gpupipe_dist_graph_create(MPI_Comm comm, int count, const int *sources,
			      const int *degrees, const int *targets,
			      const int *weights, MPI_Info info, int reorder,
			      MPI_Comm *graph)
{
	struct named named = {count, sources, degrees, targets, weights, 0};
	struct adjacent own[DIRECTIONS] = {0};
	bool weighted;
	int error;

	/* The MPI refuses bad arguments before it sends anything. */
	if (!gpupipe_mpi->hides_nodes || !gpupipe_comm_is_intra(comm) ||
	    !count_edges(&named, gpupipe_comm_size(comm)))
		return REAL(Dist_graph_create)(comm, count, sources, degrees,
					       targets, weights, info, reorder,
					       graph);

	weighted = weights != MPI_UNWEIGHTED;
	error = deliver(comm, &named, IN, &own[IN]);
	if (!error)
		error = deliver(comm, &named, OUT, &own[OUT]);
	if (!error)
		error = REAL(Dist_graph_create_adjacent)(
			comm, own[IN].degree, own[IN].ranks,
			weighted ? own[IN].weights : weights, own[OUT].degree,
			own[OUT].ranks, weighted ? own[OUT].weights : weights,
			info, reorder, graph);
	free(own[IN].ranks);
	free(own[OUT].ranks);
	return error;
}
