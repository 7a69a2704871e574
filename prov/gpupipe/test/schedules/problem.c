/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>

#include "coll/plan/describe.h"
#include "common.h"
#include "problem.h"
#include "util/index.h"

#define INPUT_BASE ((uintptr_t) 1 << 40)
#define OUTPUT_BASE ((uintptr_t) 1 << 50)
#define NEIGHBORS 4
/* In larger groups most ranks move zeros, which take less room to follow. */
#define FOLLOWED_RANKS 128

struct world {
	const struct problem *problem;
	struct gpupipe_nodes nodes;
	struct gpupipe_parts parts[2];
	struct rank *ranks;
	void **lists;
};

static uint64_t chance(const struct problem *problem, uint64_t a, uint64_t b)
{
	return gpupipe_hash(gpupipe_hash(problem->seed, a), b);
}

static bool is_a(const struct problem *problem, enum fi_gpupipe_coll_kind a,
		 enum fi_gpupipe_coll_kind b)
{
	return problem->kind == a || problem->kind == b;
}

/* Rank r sends to r + 1 twice, to r + 3 and to itself. */
static uint32_t neighbor(const struct problem *problem, uint32_t rank,
			 size_t index, bool sends)
{
	uint32_t distance = (uint32_t[]){1, 3, 1, 0}[index] % problem->ranks;

	return (rank + (sends ? distance : problem->ranks - distance)) %
	       problem->ranks;
}

struct run_of_ranks {
	uint32_t first, count;
};

/* A rank's own part, or the one whose operands it gets. Either may be all. */
static struct run_of_ranks part_of(const struct problem *problem, uint32_t rank,
				   bool own)
{
	uint32_t first = problem->first_part;

	if (first && (rank < first) == own)
		return (struct run_of_ranks){0, first};
	return (struct run_of_ranks){first, problem->ranks - first};
}

/* Where the nth block of a part begins. Both parts' blocks add up the same. */
static size_t scattered_from(const struct problem *problem, uint32_t rank,
			     uint32_t nth)
{
	size_t each = problem->block * part_of(problem, rank, false).count;

	if (!problem->varies || !nth ||
	    nth == part_of(problem, rank, true).count)
		return nth * each;
	return (nth * each) + (chance(problem, nth, 6) % 3 * each / 2);
}

static size_t len_between(const struct problem *problem, uint64_t from,
			  uint64_t to)
{
	uint64_t random = chance(problem, from, to);

	if (problem->first_part && problem->kind == FI_GPUPIPE_REDUCE_SCATTER) {
		uint32_t nth = to - part_of(problem, to, true).first;

		return scattered_from(problem, to, nth + 1) -
		       scattered_from(problem, to, nth);
	}
	if (is_a(problem, FI_GPUPIPE_GATHER, FI_GPUPIPE_ALLGATHER))
		random = chance(problem, from, 0);
	else if (problem->kind == FI_GPUPIPE_REDUCE_SCATTER)
		random = chance(problem, 0, to);
	else if (problem->in_place)
		random = chance(problem, from + to, from * to);
	if (!problem->varies)
		return problem->block;
	return random % 5 ? (random >> 8) % (2 * problem->block + 1) : 0;
}

static size_t blocks_in(const struct problem *problem, uint32_t rank,
			bool sends)
{
	bool at_root = rank == problem->root;
	size_t each = part_of(problem, rank, true).count;

	switch (problem->kind) {
	case FI_GPUPIPE_BROADCAST:
		return sends == at_root;
	case FI_GPUPIPE_GATHER:
		return sends ? 1 : at_root * each;
	case FI_GPUPIPE_SCATTER:
		return sends ? at_root * each : 1;
	case FI_GPUPIPE_ALLGATHER:
		return sends ? 1 : each;
	case FI_GPUPIPE_ALLTOALL:
		return each;
	case FI_GPUPIPE_NEIGHBORS:
		return NEIGHBORS;
	case FI_GPUPIPE_REDUCE:
		return sends ? !at_root || !problem->first_part : at_root;
	case FI_GPUPIPE_REDUCE_SCATTER:
		return sends ? each : 1;
	case FI_GPUPIPE_EXSCAN:
		return sends || rank;
	default:
		return 1;
	}
}

/* The rank at the other end of a block, if there is just one. */
static uint32_t peer_of(const struct problem *problem, uint32_t rank,
			size_t index, bool sends)
{
	if (problem->kind == FI_GPUPIPE_NEIGHBORS)
		return neighbor(problem, rank, index, sends);
	if (problem->kind == FI_GPUPIPE_BROADCAST ||
	    problem->kind == (sends ? FI_GPUPIPE_GATHER : FI_GPUPIPE_SCATTER))
		return problem->root;
	return part_of(problem, rank, true).first + (uint32_t) index;
}

/* Blocks that vary have gaps between them, unless they are to be reduced. */
static void lay_out(const struct problem *problem, uint32_t rank, bool sends,
		    struct fi_gpupipe_coll_buffer *buffer, struct iovec *blocks,
		    uint32_t *peers)
{
	uintptr_t at = sends ? INPUT_BASE : OUTPUT_BASE;

	*buffer = (struct fi_gpupipe_coll_buffer){
		(void *) at, problem->block, problem->varies ? blocks : NULL,
		blocks_in(problem, rank, sends), peers};
	for (size_t i = 0; i < buffer->count; i++) {
		peers[i] = peer_of(problem, rank, i, sends);
		blocks[i].iov_base = (void *) at;
		blocks[i].iov_len =
			sends ? len_between(problem, rank, peers[i])
			      : len_between(problem, peers[i], rank);
		buffer->len = blocks[i].iov_len;
		at += blocks[i].iov_len +
		      (problem->varies && !gpupipe_kind_reduces(problem->kind));
	}
}

static void put_in_place(const struct problem *problem, uint32_t rank,
			 struct fi_gpupipe_coll_args *args, struct iovec *in,
			 struct iovec *out)
{
	if (problem->kind == FI_GPUPIPE_ALLTOALL)
		args->recv = args->send;
	else if (is_a(problem, FI_GPUPIPE_GATHER, FI_GPUPIPE_ALLGATHER) &&
		 args->recv.count)
		args->send.buf = in->iov_base = out[rank].iov_base;
	else if (problem->kind == FI_GPUPIPE_SCATTER && args->send.count)
		args->recv.buf = out->iov_base = in[rank].iov_base;
	else if (gpupipe_kind_reduces(problem->kind))
		args->recv.buf = out->iov_base = in->iov_base;
}

static struct value input_of(const struct problem *problem, uint32_t rank)
{
	if (gpupipe_kind_reduces(problem->kind) ||
	    problem->ranks <= FOLLOWED_RANKS || rank == problem->root ||
	    chance(problem, rank, 1) % problem->ranks < 4)
		return (struct value){chance(problem, rank, 2),
				      chance(problem, rank, 3), rank};
	return (struct value){0};
}

static const char *describe(struct world *world, uint32_t index)
{
	const struct problem *problem = world->problem;
	size_t most = gpupipe_max(problem->ranks, NEIGHBORS);
	struct iovec *blocks = array_of(2 * most, sizeof(*blocks));
	uint32_t *peers = array_of(2 * most, sizeof(*peers));
	struct fi_gpupipe_coll_args args = {.kind = problem->kind,
					    .root = problem->root};
	struct rank *rank = &world->ranks[index];
	const char *fault;

	lay_out(problem, index, true, &args.send, blocks, peers);
	lay_out(problem, index, false, &args.recv, blocks + most, peers + most);
	if (problem->in_place)
		put_in_place(problem, index, &args, blocks, blocks + most);
	rank->plan =
		(struct gpupipe_plan){.nodes = &world->nodes, .rank = index};
	if (problem->first_part)
		rank->plan.parts = &world->parts[index >= problem->first_part];
	world->lists[index] =
		array_of(gpupipe_plan_lists_size(&args, problem->ranks), 1);
	fault = gpupipe_plan_describe(&rank->plan, &args, 1,
				      world->lists[index]);
	for (size_t i = 0; i < args.send.count; i++) {
		uintptr_t start = (uintptr_t) blocks[i].iov_base;

		memory_write(&rank->user,
			     (struct range){start, start + blocks[i].iov_len,
					    input_of(problem, index)});
	}
	free(blocks);
	free(peers);
	return fault;
}

static struct iovec block_of(const struct world *world, uint32_t rank,
			     enum gpupipe_space space, size_t index)
{
	return gpupipe_side_block(&world->ranks[rank].plan.sides[space], index);
}

/* The value of a block of one rank's input, once it is at another address. */
static struct value sent_value(const struct world *world, uint32_t from,
			       size_t index, struct iovec to)
{
	return value_moved(
		input_of(world->problem, from),
		(uintptr_t) block_of(world, from, GPUPIPE_INPUT, index)
			.iov_base,
		(uintptr_t) to.iov_base);
}

static struct value expected_sum(const struct world *world, uint32_t rank,
				 struct iovec to)
{
	const struct problem *problem = world->problem;
	struct run_of_ranks from = part_of(problem, rank, false);
	size_t own = rank - part_of(problem, rank, true).first;
	uintptr_t at = INPUT_BASE;
	struct value sum = {0};

	if (problem->kind == FI_GPUPIPE_REDUCE_SCATTER)
		at = (uintptr_t) block_of(world, rank, GPUPIPE_INPUT, own)
			     .iov_base;
	if (is_a(problem, FI_GPUPIPE_SCAN, FI_GPUPIPE_EXSCAN))
		from.count = rank + (problem->kind == FI_GPUPIPE_SCAN);
	for (uint32_t i = from.first; i < from.first + from.count; i++) {
		struct value value = value_moved(input_of(problem, i), at,
						 (uintptr_t) to.iov_base);

		sum.base += value.base;
		sum.slope += value.slope;
	}
	return sum;
}

static struct value expected(const struct world *world, uint32_t rank,
			     size_t index)
{
	const struct problem *problem = world->problem;
	struct iovec to = block_of(world, rank, GPUPIPE_OUTPUT, index);
	uint32_t from = peer_of(problem, rank, index, false);
	size_t sent = blocks_in(problem, from, true) > 1 ? rank : 0;

	if (gpupipe_kind_reduces(problem->kind))
		return expected_sum(world, rank, to);
	return sent_value(world, from,
			  problem->kind == FI_GPUPIPE_NEIGHBORS ? index : sent,
			  to);
}

static bool holds(const struct memory *memory, struct iovec block,
		  struct value value)
{
	uintptr_t at = (uintptr_t) block.iov_base, end = at + block.iov_len;

	for (const struct range *range; at < end; at = range->end) {
		range = memory_at(memory, at);
		if (!range || range->value.base != value.base ||
		    range->value.slope != value.slope)
			return false;
	}
	return true;
}

/* Floating-point results are the same bits if they were added up alike. */
static bool same_order(const struct memory *a, const struct memory *b,
		       struct iovec block)
{
	uintptr_t at = (uintptr_t) block.iov_base, end = at + block.iov_len;

	while (at < end) {
		const struct range *left = memory_at(a, at),
				   *right = memory_at(b, at);

		if (left->value.order != right->value.order)
			return false;
		at = gpupipe_min(left->end, right->end);
	}
	return true;
}

static bool overwrites_input(const struct world *world, uint32_t rank)
{
	const struct problem *problem = world->problem;

	return problem->in_place && blocks_in(problem, rank, false) &&
	       (gpupipe_kind_reduces(problem->kind) ||
		problem->kind == FI_GPUPIPE_ALLTOALL);
}

static const char *check(const struct world *world, uint32_t index)
{
	const struct problem *problem = world->problem;
	const struct memory *user = &world->ranks[index].user;
	struct memory buffers = {0};
	const char *fault = NULL;

	for (int space = GPUPIPE_INPUT; space <= GPUPIPE_OUTPUT; space++) {
		for (size_t i = 0;
		     i < blocks_in(problem, index, space == GPUPIPE_INPUT);
		     i++) {
			struct iovec block = block_of(world, index, space, i);
			uintptr_t start = (uintptr_t) block.iov_base;

			memory_write(&buffers,
				     (struct range){start,
						    start + block.iov_len,
						    {0}});
			if (space == GPUPIPE_OUTPUT &&
			    !holds(user, block, expected(world, index, i)))
				fault = "a result is wrong";
			if (space == GPUPIPE_INPUT &&
			    !overwrites_input(world, index) &&
			    !holds(user, block, input_of(problem, index)))
				fault = "an input has changed";
		}
	}
	if (!fault && memory_defined(user) != memory_defined(&buffers))
		fault = "a step writes outside the buffers";
	if (!fault && problem->kind == FI_GPUPIPE_ALLREDUCE &&
	    !same_order(user,
			&world->ranks[part_of(problem, index, true).first].user,
			block_of(world, index, GPUPIPE_OUTPUT, 0)))
		fault = "two ranks add in different orders";
	memory_free(&buffers);
	return fault;
}

static void place_ranks(struct world *world)
{
	const struct problem *problem = world->problem;
	struct fi_gpupipe_member *members =
		array_of(problem->ranks, sizeof(*members));
	uint64_t nodes = 1 + chance(problem, 0, 4) % problem->ranks;

	for (uint32_t i = 0; i < problem->ranks; i++)
		members[i].node = problem->per_node
					  ? i / problem->per_node
					  : chance(problem, i, 5) % nodes;
	if (gpupipe_nodes_init(&world->nodes, members, problem->ranks))
		FT_DIE("out of memory");
	for (uint32_t i = 0; problem->first_part && i < 2; i++) {
		if (gpupipe_parts_init(&world->parts[i], members,
				       problem->ranks, problem->first_part,
				       i * problem->first_part))
			FT_DIE("out of memory");
	}
	free(members);
}

const char *problem_solve(const struct problem *problem,
			  struct solution *solution)
{
	struct world world = {
		.problem = problem,
		.ranks = array_of(problem->ranks, sizeof(*world.ranks)),
		.lists = array_of(problem->ranks, sizeof(*world.lists)),
	};
	const char *fault = NULL;

	place_ranks(&world);
	for (uint32_t i = 0; i < problem->ranks && !fault; i++)
		fault = describe(&world, i);
	*solution = (struct solution){world.ranks->plan.algorithm,
				      world.nodes.count,
				      world.nodes.most,
				      {0}};
	if (!fault)
		fault = machine_run(world.ranks, problem->ranks, problem->seed,
				    &solution->costs);
	for (uint32_t i = 0; i < problem->ranks && !fault; i++)
		fault = check(&world, i);
	for (uint32_t i = 0; i < problem->ranks; i++) {
		memory_free(&world.ranks[i].user);
		free(world.lists[i]);
	}
	gpupipe_nodes_cleanup(&world.nodes);
	for (size_t i = 0; i < FT_COUNT(world.parts); i++)
		gpupipe_nodes_cleanup(&world.parts[i].own);
	free(world.ranks);
	free(world.lists);
	return fault;
}
