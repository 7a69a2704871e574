/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * fi_gpupipe_jacobi: a Jacobi solver with a halo exchange, in three forms.
 * forms.c shows how the stream-ordered operations are used.
 */

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"
#include "forms.h"

/* As a solver that tests for convergence, we wait for the GPU this often. */
#define BATCH 100
#define MAX_ROUNDS 99

static const char usage[] =
	"usage: fi_gpupipe_jacobi [-p RANKS] [-x COLUMNS] [-y ROWS_PER_RANK]\n"
	"                         [-n ITERATIONS] [-k KERNEL_US] [-r ROUNDS]\n"
	"Starts its own ranks, runs the solver host-synchronised, "
	"stream-ordered\n"
	"and as a graph, and fails unless each gives the same bits as the "
	"CPU.\n";

struct options {
	int iterations;
	int rounds;
};

/* Microseconds for each iteration, in each round. */
struct timings {
	double wall[MAX_ROUNDS];
	double host[MAX_ROUNDS]; /* without the waits between batches */
};

static void parse(int argc, char **argv, struct solver *solver,
		  struct options *options)
{
	int option;

	while ((option = getopt(argc, argv, "p:x:y:n:k:r:h")) != -1) {
		if (option == 'p')
			solver->ranks = (int) bench_parse_count("-p", optarg,
								FT_MAX_RANKS);
		else if (option == 'x')
			solver->columns =
				bench_parse_count("-x", optarg, 32768);
		else if (option == 'y')
			solver->rows = bench_parse_count("-y", optarg, 32768);
		else if (option == 'n')
			options->iterations = (int) bench_parse_count(
				"-n", optarg, INT32_MAX);
		else if (option == 'k')
			solver->kernel_us =
				bench_parse_count("-k", optarg, 1000000);
		else if (option == 'r')
			options->rounds = (int) bench_parse_count("-r", optarg,
								  MAX_ROUNDS);
		else
			break;
	}
	if (option != -1 || optind < argc) {
		fputs(usage, option == 'h' ? stdout : stderr);
		exit(option == 'h' ? 0 : 2);
	}
}

/* Returns the seconds for which the host was free to do something else. */
static double solve(struct job *job, const struct form *form, int iterations)
{
	double free_time = 0, start;

	for (int done = 0; done < iterations;) {
		int batch =
			iterations - done < BATCH ? iterations - done : BATCH;

		for (int i = 0; i < batch; i++)
			form->iterate(job, done++ % 2);
		if (!form->enqueues)
			continue;
		start = ft_now();
		FT_CU(cuStreamSynchronize(job->solver.stream));
		free_time += ft_now() - start;
		ft_cq_wait(job->ep.cq, (size_t) batch * HALO_OPS);
	}
	return free_time;
}

static void run_form(struct job *job, struct ft_ranks *ranks,
		     const struct form *form, int iterations, double *wall,
		     double *host)
{
	double start, free_time;

	if (form->prepare)
		form->prepare(job);
	solver_reset(&job->solver);
	solve(job, form, 2); /* makes the connections */
	solver_reset(&job->solver);
	ft_ranks_barrier(ranks);

	start = ft_now();
	free_time = solve(job, form, iterations);
	*wall = (ft_now() - start) / iterations * 1e6;
	*host = *wall - free_time / iterations * 1e6;
	ft_ranks_barrier(ranks);
	if (form->finish)
		form->finish(job);
}

static bool run_rounds(struct job *job, struct ft_ranks *ranks,
		       const struct options *options, struct timings *timings)
{
	size_t bytes = job->solver.rows * solver_row_bytes(&job->solver);
	double *expected = bench_alloc(1, bytes),
	       *result = bench_alloc(1, bytes);
	bool same = true;

	solver_expect(&job->solver, options->iterations, expected);
	for (int run = 0; run < options->rounds * FORMS; run++) {
		int form = run % FORMS, round = run / FORMS;

		run_form(job, ranks, &forms[form], options->iterations,
			 &timings[form].wall[round],
			 &timings[form].host[round]);
		solver_read(&job->solver, options->iterations % 2, result);
		if (memcmp((char *) result, (char *) expected, bytes) != 0) {
			fprintf(stderr, "rank %d: the %s form differs\n",
				ranks->rank, forms[form].name);
			same = false;
		}
	}
	free(expected);
	free(result);
	return same;
}

static void print(const struct job *job, const struct options *options,
		  struct timings *timings)
{
	const struct solver *solver = &job->solver;
	char card[128];

	FT_CU(cuDeviceGetName(card, sizeof(card), 0));
	printf("%s, %s: %d ranks of %u x %u, %d iterations, kernels of %u us\n",
	       card, job->ep.info->fabric_attr->prov_name, solver->ranks,
	       solver->rows, solver->columns, options->iterations,
	       solver->kernel_us);
	printf("%-16s %10s %10s  (us an iteration; median of %d)\n", "form",
	       "wall", "host", options->rounds);
	for (int form = 0; form < FORMS; form++)
		printf("%-16s %10.1f %10.1f\n", forms[form].name,
		       bench_summarise(timings[form].wall, options->rounds)
			       .median,
		       bench_summarise(timings[form].host, options->rounds)
			       .median);
}

int main(int argc, char **argv)
{
	struct job job = {.solver = {.ranks = 2, .rows = 16, .columns = 256}};
	struct options options = {.iterations = 50, .rounds = 1};
	struct ft_opts opts = {.caps = FI_TAGGED | FI_DIRECTED_RECV};
	struct timings timings[FORMS];
	fi_addr_t addrs[FT_MAX_RANKS];
	struct ft_ranks ranks;
	int status;

	parse(argc, argv, &job.solver, &options);
	ft_ranks_fork(&ranks, job.solver.ranks);
	if (!ft_cuda_device_count())
		FT_DIE("no GPU; scripts/run --simulated-gpu provides one");
	job.solver.rank = ranks.rank;
	solver_open(&job.solver);
	FT_CHECK(ft_ep_open(&job.ep, &opts));
	ft_ranks_connect(&ranks, &job.ep, addrs);
	job.above = addrs[(ranks.rank + ranks.size - 1) % ranks.size];
	job.below = addrs[(ranks.rank + 1) % ranks.size];

	status = !run_rounds(&job, &ranks, &options, timings);
	if (!ranks.rank)
		print(&job, &options, timings);
	ranks.progress = NULL;
	FT_CHECK(ft_ep_close(&job.ep));
	status = ft_ranks_join(&ranks, status);
	if (!status)
		puts("all forms give the same bits");
	return status;
}
