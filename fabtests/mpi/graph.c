/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Two ranks make graphs in which each names edges of its own and of the other.
 * MPICH miscounts these if a peek sees the other's edges too early.
 */

#include <stdio.h>
#include <unistd.h>

#include "job.h"

#define ROUNDS 200

static void make_graph(const struct job *job, int round)
{
	int targets[] = {job->rank, !job->rank, !job->rank};
	int degree = FT_COUNT(targets), in, out, weighted;
	int weights[] = {1, 2, 3};
	MPI_Comm graph;

	/* Each rank is the late one at times. */
	if (round % 3 == job->rank)
		usleep(100);
	MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &job->rank, &degree, targets,
			      weights, MPI_INFO_NULL, 0, &graph);
	MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted);
	if (in != degree || out != degree)
		FT_DIE("graph %d has %d edges in and %d out, not %d", round, in,
		       out, degree);
	MPI_Comm_free(&graph);
}

int main(int argc, char **argv)
{
	struct job job = {.mem = FT_HOST};

	job_start(&job, argc, argv, "");
	if (job.size != 2)
		FT_DIE("this takes 2 ranks, not %d", job.size);
	for (int round = 0; round < ROUNDS; round++)
		make_graph(&job, round);
	return MPI_Finalize();
}
