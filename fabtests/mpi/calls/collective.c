/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stddef.h>

#include "call.h"

/* Runs whichever form the row was asked for, to its end. */
#define COLLECTIVE(a, blocking, nonblocking, ...)                              \
	do {                                                                   \
		if ((a)->request) {                                            \
			MPI_##nonblocking(__VA_ARGS__, (a)->comm,              \
					  (a)->request);                       \
			MPI_Wait((a)->request, MPI_STATUS_IGNORE);             \
		} else {                                                       \
			MPI_##blocking(__VA_ARGS__, (a)->comm);                \
		}                                                              \
	} while (0)

#define BLOCK(a, buf) (a)->buf, (a)->block, MPI_INT
#define OWN_BLOCK(a, buf) (a)->buf, (a)->counts[(a)->rank], MPI_INT
#define UNEVEN(a, buf) (a)->buf, (a)->counts, (a)->displs, MPI_INT
#define SUM(a) (a)->recv, (a)->count, MPI_INT, MPI_SUM

/* Every pair of ranks must agree on its count, so these are all the same. */
struct even {
	int counts[CALL_MAX_RANKS];
	int byte_displs[CALL_MAX_RANKS];
	MPI_Aint wide_displs[CALL_MAX_RANKS];
	MPI_Datatype types[CALL_MAX_RANKS];
};

static struct even even_blocks(const struct call_args *a)
{
	struct even even;

	for (int i = 0; i < CALL_MAX_RANKS; i++) {
		even.counts[i] = a->counts[1];
		even.byte_displs[i] = a->displs[i] * (int) sizeof(int);
		even.wide_displs[i] = even.byte_displs[i];
		even.types[i] = MPI_INT;
	}
	/* For one rank, Open MPI 4.1 scales this by the extent and overruns. */
	if (a->size == 1)
		even.byte_displs[0] = 0;
	return even;
}

static void *in_place_at_root(const struct call_args *a, void *buf)
{
	return a->rank == a->root ? MPI_IN_PLACE : buf;
}

static void bcast(struct call_args *a)
{
	COLLECTIVE(a, Bcast, Ibcast, a->recv, a->count, MPI_INT, a->root);
}

static void gather(struct call_args *a)
{
	COLLECTIVE(a, Gather, Igather, BLOCK(a, send), BLOCK(a, recv), a->root);
}

static void gather_in_place(struct call_args *a)
{
	a->send = in_place_at_root(a, a->send);
	gather(a);
}

static void gatherv(struct call_args *a)
{
	COLLECTIVE(a, Gatherv, Igatherv, OWN_BLOCK(a, send), UNEVEN(a, recv),
		   a->root);
}

static void scatter(struct call_args *a)
{
	COLLECTIVE(a, Scatter, Iscatter, BLOCK(a, send), BLOCK(a, recv),
		   a->root);
}

static void scatter_in_place(struct call_args *a)
{
	a->recv = in_place_at_root(a, a->recv);
	scatter(a);
}

static void scatterv(struct call_args *a)
{
	COLLECTIVE(a, Scatterv, Iscatterv, UNEVEN(a, send), OWN_BLOCK(a, recv),
		   a->root);
}

static void allgather(struct call_args *a)
{
	COLLECTIVE(a, Allgather, Iallgather, BLOCK(a, send), BLOCK(a, recv));
}

static void allgather_in_place(struct call_args *a)
{
	a->send = MPI_IN_PLACE;
	allgather(a);
}

static void allgatherv(struct call_args *a)
{
	COLLECTIVE(a, Allgatherv, Iallgatherv, OWN_BLOCK(a, send),
		   UNEVEN(a, recv));
}

static void alltoall(struct call_args *a)
{
	COLLECTIVE(a, Alltoall, Ialltoall, BLOCK(a, send), BLOCK(a, recv));
}

static void alltoall_in_place(struct call_args *a)
{
	a->send = MPI_IN_PLACE;
	alltoall(a);
}

static void alltoallv(struct call_args *a)
{
	struct even e = even_blocks(a);

	COLLECTIVE(a, Alltoallv, Ialltoallv, a->send, e.counts, a->displs,
		   MPI_INT, a->recv, e.counts, a->displs, MPI_INT);
}

static void alltoallw(struct call_args *a)
{
	struct even e = even_blocks(a);

	COLLECTIVE(a, Alltoallw, Ialltoallw, a->send, e.counts, e.byte_displs,
		   e.types, a->recv, e.counts, e.byte_displs, e.types);
}

static void reduce(struct call_args *a)
{
	COLLECTIVE(a, Reduce, Ireduce, a->send, SUM(a), a->root);
}

static void reduce_in_place(struct call_args *a)
{
	a->send = in_place_at_root(a, a->send);
	reduce(a);
}

static void allreduce(struct call_args *a)
{
	COLLECTIVE(a, Allreduce, Iallreduce, a->send, SUM(a));
}

static void allreduce_in_place(struct call_args *a)
{
	a->send = MPI_IN_PLACE;
	allreduce(a);
}

/* Associative but not commutative, so it also shows the order of the ranks. */
static void splice(void *in, void *inout, int *count, MPI_Datatype *type)
{
	const unsigned int *first = in;
	unsigned int *last = inout;

	for (int i = 0; i < *count; i++)
		last[i] = (first[i] & 0xff00) | (last[i] & 0xff) |
			  ((first[i] ^ last[i]) & 0xffff0000);
}

static void allreduce_user_op(struct call_args *a)
{
	MPI_Op op;

	MPI_Op_create(splice, false, &op);
	COLLECTIVE(a, Allreduce, Iallreduce, a->send, a->recv, a->count,
		   MPI_UNSIGNED, op);
	MPI_Op_free(&op);
}

static void reduce_scatter(struct call_args *a)
{
	COLLECTIVE(a, Reduce_scatter, Ireduce_scatter, a->send, a->recv,
		   a->counts, MPI_INT, MPI_SUM);
}

static void reduce_scatter_block(struct call_args *a)
{
	COLLECTIVE(a, Reduce_scatter_block, Ireduce_scatter_block, a->send,
		   BLOCK(a, recv), MPI_SUM);
}

static void scan(struct call_args *a)
{
	COLLECTIVE(a, Scan, Iscan, a->send, SUM(a));
}

static void exscan(struct call_args *a)
{
	a->recv_undefined = !a->rank;
	COLLECTIVE(a, Exscan, Iexscan, a->send, SUM(a));
}

static void reduce_local(struct call_args *a)
{
	MPI_Reduce_local(a->send, SUM(a));
}

static void neighbor_allgather(struct call_args *a)
{
	COLLECTIVE(a, Neighbor_allgather, Ineighbor_allgather, BLOCK(a, send),
		   BLOCK(a, recv));
}

static void neighbor_allgatherv(struct call_args *a)
{
	struct even e = even_blocks(a);

	COLLECTIVE(a, Neighbor_allgatherv, Ineighbor_allgatherv, a->send,
		   e.counts[0], MPI_INT, a->recv, e.counts, a->displs, MPI_INT);
}

static void neighbor_alltoall(struct call_args *a)
{
	COLLECTIVE(a, Neighbor_alltoall, Ineighbor_alltoall, BLOCK(a, send),
		   BLOCK(a, recv));
}

static void neighbor_alltoallv(struct call_args *a)
{
	struct even e = even_blocks(a);

	COLLECTIVE(a, Neighbor_alltoallv, Ineighbor_alltoallv, a->send,
		   e.counts, a->displs, MPI_INT, a->recv, e.counts, a->displs,
		   MPI_INT);
}

static void neighbor_alltoallw(struct call_args *a)
{
	struct even e = even_blocks(a);

	COLLECTIVE(a, Neighbor_alltoallw, Ineighbor_alltoallw, a->send,
		   e.counts, e.wide_displs, e.types, a->recv, e.counts,
		   e.wide_displs, e.types);
}

const struct call collective_calls[] = {
	{"Bcast", bcast, "Ibcast"},
	{"Gather", gather, "Igather"},
	{"Gather in place", gather_in_place, "Igather in place"},
	{"Gatherv", gatherv, "Igatherv"},
	{"Scatter", scatter, "Iscatter"},
	{"Scatter in place", scatter_in_place, "Iscatter in place"},
	{"Scatterv", scatterv, "Iscatterv"},
	{"Allgather", allgather, "Iallgather"},
	{"Allgather in place", allgather_in_place, "Iallgather in place"},
	{"Allgatherv", allgatherv, "Iallgatherv"},
	{"Alltoall", alltoall, "Ialltoall"},
	{"Alltoall in place", alltoall_in_place, "Ialltoall in place"},
	{"Alltoallv", alltoallv, "Ialltoallv"},
	{"Alltoallw", alltoallw, "Ialltoallw"},
	{"Reduce", reduce, "Ireduce"},
	{"Reduce in place", reduce_in_place, "Ireduce in place"},
	{"Allreduce", allreduce, "Iallreduce"},
	{"Allreduce in place", allreduce_in_place, "Iallreduce in place"},
	{"Allreduce, user op", allreduce_user_op, "Iallreduce, user op"},
	{"Reduce_scatter", reduce_scatter, "Ireduce_scatter"},
	{"Reduce_scatter_block", reduce_scatter_block, "Ireduce_scatter_block"},
	{"Scan", scan, "Iscan"},
	{"Exscan", exscan, "Iexscan"},
	{"Reduce_local", reduce_local, NULL},
	{"Neighbor_allgather", neighbor_allgather, "Ineighbor_allgather"},
	{"Neighbor_allgatherv", neighbor_allgatherv, "Ineighbor_allgatherv"},
	{"Neighbor_alltoall", neighbor_alltoall, "Ineighbor_alltoall"},
	{"Neighbor_alltoallv", neighbor_alltoallv, "Ineighbor_alltoallv"},
	{"Neighbor_alltoallw", neighbor_alltoallw, "Ineighbor_alltoallw"},
	{0},
};
