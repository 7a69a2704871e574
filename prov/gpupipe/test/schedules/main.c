/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * usage: gpupipe_schedules [CASES [RANKS [SEED]]]
 *
 * Checks the schedules of collectives without running them: for the right
 * result, for deadlock, and for the costs that docs/collectives.md gives. It
 * tries so many random cases, and then every algorithm on a large group. That
 * has 4,096 ranks, or RANKS if the work grows with their square.
 */

#include <stdio.h>
#include <stdlib.h>

#include "coll/plan/algorithms.h"
#include "common.h"
#include "problem.h"

#define LARGE_GROUP 4096

static const struct gpupipe_algorithm *const algorithms[] = {
	&gpupipe_whole_tree,	  &gpupipe_sliced_tree,	   &gpupipe_tree_each,
	&gpupipe_direct,	  &gpupipe_pairwise_swap,  &gpupipe_neighbors,
	&gpupipe_bruck_allgather, &gpupipe_bruck_alltoall, &gpupipe_scan_chain,
	&gpupipe_scan_doubling,	  &gpupipe_across,
};
static bool tried[FT_COUNT(algorithms)];

static size_t logarithm(size_t base, size_t of)
{
	size_t exponent = 0;

	for (size_t power = 1; power < of; power *= base)
		exponent++;
	return exponent;
}

/* The table in docs/collectives.md. */
static struct costs limits(const struct problem *problem,
			   const struct solution *solution)
{
	const struct gpupipe_algorithm *algorithm = solution->algorithm;
	struct costs most = {1, 32, GPUPIPE_CHUNK_SCRATCH_MAX, SIZE_MAX};
	size_t radix = algorithm == &gpupipe_sliced_tree ? 8 : 4;
	size_t levels = logarithm(radix, solution->nodes);
	size_t neighbours = solution->most_on_a_node - 1;

	if (algorithm == &gpupipe_whole_tree ||
	    algorithm == &gpupipe_sliced_tree ||
	    algorithm == &gpupipe_tree_each) {
		most.rounds = 2 * ((algorithm == &gpupipe_whole_tree
					    ? logarithm(2, solution->nodes)
					    : levels) +
				   !!neighbours);
		most.sends = 2 * ((radix - 1) * levels + neighbours);
	} else if (algorithm == &gpupipe_across) {
		most.rounds = (2 * (levels + 1)) + 1;
		most.sends = problem->kind == FI_GPUPIPE_REDUCE_SCATTER
				     ? problem->ranks
				     : (3 * levels) + GPUPIPE_NODE_RANKS_MAX;
	} else if (algorithm == &gpupipe_scan_chain) {
		most.rounds = problem->ranks - 1;
		most.sends = 1;
	} else if (algorithm == &gpupipe_scan_doubling) {
		most.rounds = most.sends = logarithm(2, problem->ranks) + 1;
	} else if (algorithm == &gpupipe_bruck_allgather ||
		   algorithm == &gpupipe_bruck_alltoall) {
		most.rounds = most.sends = logarithm(2, problem->ranks);
	}
	if (algorithm == &gpupipe_sliced_tree &&
	    problem->block >= 4 * GPUPIPE_MIB)
		most.node_bytes = 3 * problem->block;
	return most;
}

static void check(const struct problem *problem)
{
	struct solution solution;
	const char *fault = problem_solve(problem, &solution);
	const struct costs *costs = &solution.costs;
	struct costs most = limits(problem, &solution);

	if (!fault &&
	    (costs->rounds > most.rounds || costs->sends > most.sends ||
	     costs->scratch > most.scratch ||
	     costs->node_bytes > most.node_bytes))
		fault = "it costs too much";
	if (fault)
		FT_DIE("%s: kind %d by %s, %u ranks on %u nodes, blocks of "
		       "%zu%s%s, seed %#lx; "
		       "%zu rounds, %zu sends, %zu of scratch, %zu from a node",
		       fault, problem->kind,
		       solution.algorithm ? solution.algorithm->name
					  : "nothing",
		       problem->ranks, solution.nodes, problem->block,
		       problem->varies ? " or so" : "",
		       problem->in_place ? ", in place" : "", problem->seed,
		       costs->rounds, costs->sends, costs->scratch,
		       costs->node_bytes);
	for (size_t i = 0; i < FT_COUNT(algorithms); i++)
		tried[i] |= algorithms[i] == solution.algorithm;
}

static bool has_many_blocks(enum fi_gpupipe_coll_kind kind)
{
	return kind == FI_GPUPIPE_REDUCE_SCATTER ||
	       (kind != FI_GPUPIPE_BROADCAST && !gpupipe_kind_reduces(kind));
}

/* The root of a reduce must be alone in its part. */
static void divide(struct problem *problem, uint64_t *random)
{
	problem->first_part = 1 + ft_random(random) % (problem->ranks - 1);
	problem->in_place &= problem->kind == FI_GPUPIPE_ALLREDUCE;
	if (problem->kind == FI_GPUPIPE_REDUCE_SCATTER)
		problem->block /= problem->ranks;
	if (problem->kind != FI_GPUPIPE_REDUCE)
		return;
	problem->root = ft_random(random) % 2 * (problem->ranks - 1);
	problem->first_part = problem->root ? problem->root : 1;
}

static void check_random(uint64_t *random)
{
	struct problem problem = {.seed = ft_random(random)};
	size_t bits = ft_random(random) % 27;

	problem.kind = 1 + ft_random(random) % FI_GPUPIPE_EXSCAN;
	problem.ranks =
		1 + ft_random(random) % (ft_random(random) % 4 ? 20 : 100);
	problem.root = ft_random(random) % problem.ranks;
	problem.per_node =
		(uint32_t[]){0, 0, 1, 2, 3, 8, 100}[ft_random(random) % 7];
	problem.block = ft_random(random) % ((size_t) 1 << bits);
	problem.in_place = ft_random(random) % 3 == 0;
	if (has_many_blocks(problem.kind)) {
		problem.varies = ft_random(random) % 2;
		problem.block /= 1 + problem.ranks / 4;
	}
	check(&problem);
	if (problem.ranks > 1 && gpupipe_kind_reduces(problem.kind) &&
	    problem.kind < FI_GPUPIPE_SCAN) {
		divide(&problem, random);
		check(&problem);
	}
}

static void check_large(uint32_t squared, uint64_t *random)
{
	static const struct {
		enum fi_gpupipe_coll_kind kind;
		uint32_t block, per_node;
		bool is_square, in_place, divided;
	} cases[] = {
		{FI_GPUPIPE_ALLREDUCE, 8, 1},
		{FI_GPUPIPE_ALLREDUCE, 8, 0},
		{FI_GPUPIPE_ALLREDUCE, 4 << 20, 8},
		{FI_GPUPIPE_ALLREDUCE, 4 << 20, 1},
		{FI_GPUPIPE_ALLREDUCE, 1 << 20, 8, .divided = true},
		{FI_GPUPIPE_REDUCE, 100, 0, .divided = true},
		{FI_GPUPIPE_REDUCE_SCATTER, 1 << 16, 8, true, .divided = true},
		{FI_GPUPIPE_REDUCE, 100, 4},
		{FI_GPUPIPE_REDUCE, 1 << 20, 0},
		{FI_GPUPIPE_BROADCAST, 100, 1},
		{FI_GPUPIPE_BROADCAST, 4 << 20, 8},
		{FI_GPUPIPE_SCAN, 100, 8},
		{FI_GPUPIPE_EXSCAN, 100, 1},
		{FI_GPUPIPE_NEIGHBORS, 100, 8},
		{FI_GPUPIPE_GATHER, 100, 8, true},
		{FI_GPUPIPE_SCATTER, 100, 8, true},
		{FI_GPUPIPE_ALLGATHER, 8, 8, true},
		{FI_GPUPIPE_ALLGATHER, 8 << 10, 1, true},
		{FI_GPUPIPE_ALLGATHER, 64 << 10, 8, true},
		{FI_GPUPIPE_ALLTOALL, 8, 8, true},
		{FI_GPUPIPE_ALLTOALL, 1 << 10, 8, true},
		{FI_GPUPIPE_ALLTOALL, 1 << 10, 8, true, true},
		{FI_GPUPIPE_REDUCE_SCATTER, 8, 8, true},
		{FI_GPUPIPE_REDUCE_SCATTER, 1 << 10, 8, true, true},
		{FI_GPUPIPE_SCAN, 160 << 20, 8, true},
	};

	for (size_t i = 0; i < FT_COUNT(cases); i++) {
		struct problem problem = {
			.kind = cases[i].kind,
			.ranks = cases[i].is_square ? squared : LARGE_GROUP,
			.per_node = cases[i].per_node,
			.block = cases[i].block,
			.in_place = cases[i].in_place,
			.seed = ft_random(random),
		};

		problem.root = ft_random(random) % problem.ranks;
		if (cases[i].divided)
			divide(&problem, random);
		check(&problem);
	}
}

int main(int argc, char **argv)
{
	long values[] = {1000, 256, 1};
	uint64_t random;

	for (int i = 1; i < argc; i++) {
		if (i > (int) FT_COUNT(values) ||
		    (values[i - 1] = strtol(argv[i], NULL, 0)) <= 0)
			FT_DIE("takes up to three positive numbers: cases, "
			       "ranks and a seed");
	}
	random = values[2];
	for (long i = 0; i < values[0]; i++)
		check_random(&random);
	check_large((uint32_t) values[1], &random);
	for (size_t i = 0; i < FT_COUNT(algorithms); i++) {
		if (!tried[i])
			FT_DIE("no case has used %s", algorithms[i]->name);
	}
	return 0;
}
