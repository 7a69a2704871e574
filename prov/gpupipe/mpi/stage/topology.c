/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "mpi/stage/topology.h"

bool gpupipe_topology_degrees(MPI_Comm comm, int *in, int *out)
{
	int kind = MPI_UNDEFINED, rank, dims, weighted;

	REAL(Topo_test)(comm, &kind);
	switch (kind) {
	case MPI_CART:
		REAL(Cartdim_get)(comm, &dims);
		*in = *out = 2 * dims;
		return true;
	case MPI_GRAPH:
		REAL(Comm_rank)(comm, &rank);
		REAL(Graph_neighbors_count)(comm, rank, in);
		*out = *in;
		return true;
	case MPI_DIST_GRAPH:
		REAL(Dist_graph_neighbors_count)(comm, in, out, &weighted);
		return true;
	default:
		return false;
	}
}

/* `list` has room for both directions and their weights; sources come first. */
static int list_sources(MPI_Comm comm, int rank, int in, int out, int *list)
{
	int *rest = list + 2 * in;
	int kind, error = 0;

	REAL(Topo_test)(comm, &kind);
	if (kind == MPI_GRAPH)
		return REAL(Graph_neighbors)(comm, rank, in, list);
	if (kind == MPI_DIST_GRAPH)
		return REAL(Dist_graph_neighbors)(comm, in, list, list + in,
						  out, rest, rest + out);
	for (int i = 0; i < in && !error; i += 2)
		error = REAL(Cart_shift)(comm, i / 2, 1, list + i,
					 list + i + 1);
	return error;
}

bool gpupipe_topology_loops(MPI_Comm comm)
{
	int rank, in, out, *list;
	bool loops;

	if (!gpupipe_topology_degrees(comm, &in, &out))
		return true;
	list = calloc(2 * (in + out) + 1, sizeof(*list));
	if (!list)
		return true;

	REAL(Comm_rank)(comm, &rank);
	loops = list_sources(comm, rank, in, out, list);
	for (int i = 0; i < in; i++)
		loops |= list[i] == rank;
	free(list);
	return loops;
}
