/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* A collective ends at every member that is left, whatever fails. */

#include "group.h"
#include "harness.h"

#define SIZE 3
#define MEDIUM (160 * FT_KIB)

/* The victim dies while the others wait for it, and they then try again. */
static void lose(int victim, bool same_node)
{
	struct member me = open_group_of_ranks(SIZE, same_node);
	struct sum sums[] = {new_sum(&me, FT_DEVICE, 400),
			     new_sum(&me, FT_DEVICE, MEDIUM)};
	struct op *ops[FT_COUNT(sums)];
	int doomed = (victim + 1) % SIZE;

	/* A peer that was never reached would be given 15 s to start. */
	run_sums(&me, 1, FT_HOST, 400);
	run_sums(&me, 1, FT_DEVICE, MEDIUM);
	for (size_t i = 0; me.rank != victim && i < FT_COUNT(sums); i++)
		ops[i] = post_collective(&me, &sums[i].args, 0);
	barrier();
	while (me.rank == victim)
		pause();
	if (ranks.rank == 0)
		ft_ranks_kill(&ranks, doomed);
	for (size_t i = 0; i < FT_COUNT(sums); i++) {
		EXPECT_END(ops[i], ANY_ERROR);
		EXPECT_END(post_collective(&me, &sums[i].args, 0), ANY_ERROR);
		CHECK(ft_buf_check_guards(sums[i].out));
	}
	barrier();
	leave_group(&me);
}

TEST(collective_faults, a_member_dies_across_the_network)
{
	need_refusals();
	lose(1, false);
}

TEST(collective_faults, a_member_dies_on_a_node)
{
	lose(1, true);
}

TEST(collective_faults, the_leader_dies_on_a_node)
{
	lose(0, true);
}

TEST(collective_faults, a_failure_reaches_only_those_that_depend_on_it)
{
	struct member members[SIZE];
	struct sum sums[SIZE];
	struct op *ops[SIZE];

	open_group(members, SIZE, NULL);
	for (int r = 0; r < SIZE; r++) {
		sums[r] = new_sum(&members[r], FT_HOST, 400);
		sums[r].args.kind = FI_GPUPIPE_SCAN;
		ops[r] = post_collective(&members[r], &sums[r].args,
					 r == 1 ? FI_GPUPIPE_FAILED : 0);
	}
	for (int r = 0; r < SIZE; r++)
		EXPECT_END(ops[r], r ? FI_ECANCELED : 0);
	run_sums(members, SIZE, FT_HOST, 400);
	for (int r = 0; r < SIZE; r++)
		leave_group(&members[r]);
}

/* The three share a process, so any of them may be hit. Returns whether one
 * was. */
static bool run_with_fault(const struct member *members, struct sum *sums,
			   uint64_t nth, bool in_cuda)
{
	const struct simgpu_control *sim = need_simulator();
	struct fi_gpupipe_coll *colls[SIZE];
	struct op *ops[SIZE];
	bool hit;

	describe("%s %lu fails", in_cuda ? "call" : "allocation", nth);
	for (int r = 0; r < SIZE; r++) {
		ft_buf_blank(sums[r].out);
		ops[r] = new_op();
		CHECK_OK(members[r].ops->init(members[r].group, &sums[r].args,
					      &colls[r]));
	}
	if (in_cuda)
		sim->fail(NULL, nth, CUDA_ERROR_OUT_OF_MEMORY, 1);
	else
		fail_allocation(nth);
	for (int r = 0; r < SIZE; r++) {
		if (members[r].ops->start(colls[r], 0, ops[r]) == -FI_ENOMEM)
			CHECK_OK(members[r].ops->start(colls[r], 0, ops[r]));
	}
	AWAIT(ops[0]->count && ops[1]->count && ops[2]->count);
	hit = in_cuda ? sim->stop_failing() : stop_failing_allocations();
	for (int r = 0; r < SIZE; r++) {
		CHECK_OK(members[r].ops->free(colls[r]));
		CHECK(hit || !ops[r]->done.err);
		if (!ops[r]->done.err)
			check_sum(&sums[r]);
	}
	return hit;
}

/* Waiting asks the driver again and again, so the count of calls is cut off. */
static void fail_each(enum ft_mem kind, size_t len)
{
	uint64_t stride = strtoul(ft_env("FT_STRIDE", "1"), NULL, 0);
	struct member members[SIZE];
	struct sum sums[SIZE];

	open_group(members, SIZE, NULL);
	run_sums(members, SIZE, FT_HOST, 400);
	for (int r = 0; r < SIZE; r++)
		sums[r] = new_sum(&members[r], kind, len);
	for (int in_cuda = 0; in_cuda < 2; in_cuda++) {
		for (uint64_t nth = 1 + test_seed() % stride;
		     nth < 60 && run_with_fault(members, sums, nth, in_cuda);
		     nth += stride)
			;
	}
	run_sums(members, SIZE, kind, len);
	for (int r = 0; r < SIZE; r++)
		leave_group(&members[r]);
}

TEST(collective_faults, each_call_may_fail_across_the_network)
{
	ft_setting("COPY_KERNEL", "off");
	fail_each(FT_DEVICE, MEDIUM);
}

TEST(collective_faults, each_call_may_fail_on_a_node)
{
	allow_same_node();
	fail_each(FT_POOL, 400);
}

/* Closing reports nothing and leaks nothing. Those who wait for it fail. */
TEST(collective_faults, a_member_closes_half_way)
{
	struct member members[SIZE];
	struct op *ops[2];

	allow_same_node();
	open_group(members, SIZE, NULL);
	run_sums(members, SIZE, FT_DEVICE, 400);
	for (int r = 0; r < 2; r++) {
		struct sum sum = new_sum(&members[r], FT_POOL, MEDIUM);

		ops[r] = post_collective(&members[r], &sum.args, 0);
	}
	EXPECT_PENDING(ops[0]);
	for (int r = 0; r < SIZE; r++)
		leave_group(&members[r]);
	close_node(members[0].node);
	EXPECT_END(ops[1], ANY_ERROR);
	CHECK_EQ(ops[0]->count, 0);
}

struct mismatch {
	enum fi_gpupipe_coll_kind kind;
	size_t usual;
	/* One member's own length, root and operation. */
	int odd;
	size_t len;
	size_t root;
	enum fi_op op;
	/* A mask of the members that must fail. */
	unsigned int failing;
};

static struct op *post_mismatch(const struct member *member,
				const struct mismatch *c, enum ft_mem kind)
{
	bool odd = member->rank == c->odd;
	struct sum sum = new_sum(member, kind, odd ? c->len : c->usual);

	sum.args.kind = c->kind;
	sum.args.root = odd ? c->root : 0;
	sum.args.op = odd && c->op ? c->op : FI_SUM;
	return post_collective(member, &sum.args, 0);
}

/* The schedules of each case do not meet. They all run at once. */
static void disagree(enum ft_mem kind)
{
	static const struct mismatch cases[] = {
		{FI_GPUPIPE_ALLREDUCE, FT_MIB, 1, 400, .failing = 7},
		{FI_GPUPIPE_ALLREDUCE, 400, 0, 0, .failing = 6},
		{FI_GPUPIPE_SCAN, 256 * FT_KIB, 2, 384 * FT_KIB, .failing = 4},
		{FI_GPUPIPE_ALLREDUCE, 400, 1, 400, .op = FI_PROD,
		 .failing = 7},
		{FI_GPUPIPE_BROADCAST, FT_MIB, 0, 400, .failing = 6},
		{FI_GPUPIPE_BROADCAST, 400, 0, FT_MIB, .failing = 6},
		{FI_GPUPIPE_BROADCAST, 400, 1, 400, .root = 2, .failing = 2},
		{FI_GPUPIPE_REDUCE, 400, 0, MEDIUM, .failing = 1},
	};
	struct op *ops[FT_COUNT(cases)][SIZE];
	struct member members[SIZE];

	open_group(members, SIZE, NULL);
	for (size_t i = 0; i < FT_COUNT(cases) * SIZE; i++)
		ops[i / SIZE][i % SIZE] = post_mismatch(&members[i % SIZE],
							&cases[i / SIZE], kind);
	for (size_t i = 0; i < FT_COUNT(cases) * SIZE; i++) {
		struct op *op = ops[i / SIZE][i % SIZE];

		describe("case %zu, member %zu", i / SIZE, i % SIZE);
		AWAIT(op->count);
		CHECK(op->done.err ||
		      !(cases[i / SIZE].failing >> i % SIZE & 1));
		CHECK(!op->done.err || op->done.err == FI_ENOMSG ||
		      op->done.err == FI_ETRUNC || op->done.err == FI_EMSGSIZE);
	}
	run_sums(members, SIZE, kind, MEDIUM);
	for (int r = 0; r < SIZE; r++)
		leave_group(&members[r]);
}

TEST(collective_faults, members_disagree_across_the_network)
{
	disagree(FT_HOST);
}

TEST(collective_faults, members_disagree_on_a_node)
{
	allow_same_node();
	disagree(FT_DEVICE);
}

/* Each member has a block for the next, and room for one from the last. */
static struct op *post_ring(const struct member *member, size_t sent,
			    size_t room, struct ft_buf **out)
{
	struct iovec send[SIZE] = {0}, recv[SIZE] = {0};

	*out = blank(FT_DEVICE, FT_MIB);
	send[(member->rank + 1) % SIZE] = (struct iovec){
		filled(FT_DEVICE, FT_MIB, member->rank)->ptr, sent};
	recv[(member->rank + SIZE - 1) % SIZE] =
		(struct iovec){(*out)->ptr, room};
	return post_collective(member,
			       &(struct fi_gpupipe_coll_args){
				       FI_GPUPIPE_ALLTOALL, .send.blocks = send,
				       .recv.blocks = recv},
			       0);
}

/* In the first two cases, every member waits for another. */
TEST(collective_faults, a_block_is_empty_at_one_end)
{
	static const struct {
		size_t sent[SIZE], room[SIZE];
	} cases[] = {
		{{0, 0, 0}, {8, 8, FT_MIB}},
		{{FT_MIB, FT_MIB, FT_MIB}, {0, 0, 0}},
		{{0, 8, FT_MIB}, {0, 8, 8}},
	};
	struct ft_buf *outs[FT_COUNT(cases)][SIZE];
	struct op *ops[FT_COUNT(cases)][SIZE];
	struct member members[SIZE];

	allow_same_node();
	open_group(members, SIZE, NULL);
	for (size_t c = 0; c < FT_COUNT(cases); c++) {
		for (int r = 0; r < SIZE; r++)
			ops[c][r] = post_ring(&members[r], cases[c].sent[r],
					      cases[c].room[r], &outs[c][r]);
	}
	for (size_t i = 0; i < FT_COUNT(cases) * SIZE; i++) {
		size_t c = i / SIZE, r = i % SIZE, from = (r + SIZE - 1) % SIZE;
		size_t sent = cases[c].sent[from], room = cases[c].room[r];

		describe("case %zu, member %zu", c, r);
		EXPECT_END(ops[c][r], room && !sent ? FI_EMSGSIZE : 0);
		if (room && sent)
			CHECK(ft_buf_check(outs[c][r], sent, from));
		if (!room)
			CHECK(ft_buf_check_blank(outs[c][r], 0, FT_MIB));
	}
	run_sums(members, SIZE, FT_DEVICE, 400);
	for (int r = 0; r < SIZE; r++)
		leave_group(&members[r]);
}

TEST(collective_faults, only_a_listed_block_may_be_short)
{
	struct ft_buf *in = filled(FT_DEVICE, 16, 1), *outs[SIZE];
	struct member members[SIZE];
	struct op *ops[SIZE];

	open_group(members, SIZE, NULL);
	for (int r = 0; r < SIZE; r++) {
		struct iovec block = {(outs[r] = blank(FT_DEVICE, 8))->ptr,
				      r ? 8 : 4};
		struct fi_gpupipe_coll_args args = {FI_GPUPIPE_SCATTER,
						    {in->ptr, 4},
						    {block.iov_base,
						     block.iov_len,
						     r == 1 ? &block : NULL}};

		ops[r] = post_collective(&members[r], &args, 0);
	}
	for (int r = 0; r < SIZE; r++) {
		EXPECT_END(ops[r], r == 2 ? FI_EMSGSIZE : 0);
		leave_group(&members[r]);
	}
	CHECK(ft_buf_check_at(outs[1], 0, 4, 1, 4));
	CHECK(ft_buf_check_blank(outs[1], 4, 4));
}
