/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "forms.h"

enum {
	UPWARD = 1,
	DOWNWARD,
};

/* Our outer rows go to the neighbours, and theirs into our halos. */
static void describe_exchange(const struct job *job, int grid,
			      struct fi_gpupipe_stream_op ops[HALO_OPS])
{
	const struct solver *solver = &job->solver;
	const struct {
		enum fi_gpupipe_stream_verb verb;
		unsigned int row;
		fi_addr_t peer;
		uint64_t tag;
	} halo[HALO_OPS] = {
		{FI_GPUPIPE_TRECV, 0, job->above, DOWNWARD},
		{FI_GPUPIPE_TRECV, solver->rows + 1, job->below, UPWARD},
		{FI_GPUPIPE_TSEND, 1, job->above, UPWARD},
		{FI_GPUPIPE_TSEND, solver->rows, job->below, DOWNWARD},
	};

	for (int i = 0; i < HALO_OPS; i++)
		ops[i] = (struct fi_gpupipe_stream_op){
			.verb = halo[i].verb,
			.buf = solver_row(solver, grid, halo[i].row),
			.len = solver_row_bytes(solver),
			.peer = halo[i].peer,
			.tag = halo[i].tag,
		};
}

/* The host waits for the kernel, and then for the messages. */
static void iterate_synchronised(struct job *job, int from_grid)
{
	struct fi_gpupipe_stream_op ops[HALO_OPS];

	describe_exchange(job, !from_grid, ops);
	solver_launch(&job->solver, from_grid);
	for (int i = 0; i < HALO_OPS / 2; i++)
		FT_POST(job->ep.cq,
			fi_trecv(job->ep.ep, ops[i].buf, ops[i].len, NULL,
				 ops[i].peer, ops[i].tag, 0, NULL));
	FT_CU(cuStreamSynchronize(job->solver.stream));
	for (int i = HALO_OPS / 2; i < HALO_OPS; i++)
		FT_POST(job->ep.cq,
			fi_tsend(job->ep.ep, ops[i].buf, ops[i].len, NULL,
				 ops[i].peer, ops[i].tag, NULL));
	ft_cq_wait(job->ep.cq, HALO_OPS);
}

static void attach(struct job *job)
{
	FT_CHECK(fi_open_ops(&job->ep.ep->fid, FI_GPUPIPE_STREAM_OPS, 0,
			     (void **) &job->ops, NULL));
	FT_CHECK(job->ops->attach(job->ep.ep, job->solver.stream, 0,
				  &job->attached));
}

static void detach(struct job *job)
{
	FT_CHECK(job->ops->detach(job->attached));
}

/* The host waits for nothing. */
static void iterate_in_stream(struct job *job, int from_grid)
{
	struct fi_gpupipe_stream_op ops[HALO_OPS];

	describe_exchange(job, !from_grid, ops);
	solver_launch(&job->solver, from_grid);
	FT_POST(job->ep.cq, job->ops->group(job->attached, ops, HALO_OPS));
}

static void capture_graphs(struct job *job)
{
	CUstream stream = job->solver.stream;
	CUgraph graph;

	attach(job);
	for (int grid = 0; grid < 2; grid++) {
		FT_CU(cuStreamBeginCapture(stream,
					   CU_STREAM_CAPTURE_MODE_GLOBAL));
		iterate_in_stream(job, grid);
		FT_CU(cuStreamEndCapture(stream, &graph));
		FT_CU(cuGraphInstantiate(&job->graphs[grid], graph, 0));
		FT_CU(cuGraphDestroy(graph));
	}
}

static void iterate_by_graph(struct job *job, int from_grid)
{
	FT_CU(cuGraphLaunch(job->graphs[from_grid], job->solver.stream));
}

static void destroy_graphs(struct job *job)
{
	for (int grid = 0; grid < 2; grid++)
		FT_CU(cuGraphExecDestroy(job->graphs[grid]));
	detach(job);
}

const struct form forms[FORMS] = {
	{"synchronised", false, NULL, iterate_synchronised, NULL},
	{"stream-ordered", true, attach, iterate_in_stream, detach},
	{"graph", true, capture_graphs, iterate_by_graph, destroy_graphs},
};
