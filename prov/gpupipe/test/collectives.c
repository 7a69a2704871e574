/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Collectives, through libfabric's calls and our extension. The companion's
 * random test compares every kind and form with an MPI's.
 */

#include <rdma/fi_collective.h>

#include "group.h"
#include "harness.h"

#define SIZE 3
#define BLOCK ((size_t) 1000)
#define MEDIUM (160 * FT_KIB)
#define ANNOUNCED (256 * FT_KIB * SIZE)

static struct node *nodes[SIZE];
static fi_addr_t groups[SIZE];
static struct ft_buf *in[SIZE], *out[SIZE];

/* For each rank r. The call has `ep`, `group`, `root` and `op` to use. */
#define ON_ALL(call)                                                           \
	do {                                                                   \
		struct op *ops[SIZE];                                          \
		for (int r = 0; r < SIZE; r++) {                               \
			struct fid_ep *ep = nodes[r]->ep;                      \
			fi_addr_t group = groups[r];                           \
			fi_addr_t root = addr_of(nodes[r], nodes[1]);          \
			struct op *op = ops[r] = new_op();                     \
			(void) root;                                           \
			ft_buf_blank(out[r]);                                  \
			CHECK_OK(call);                                        \
		}                                                              \
		for (int r = 0; r < SIZE; r++)                                 \
			EXPECT_DONE(ops[r]);                                   \
	} while (0)
#define BUFFERS(count) ep, in[r]->ptr, count, NULL, out[r]->ptr, NULL, group

static struct fid_eq *open_with_eq(int rank)
{
	struct node *node = open_node(
		&(struct ft_opts){.caps = GROUP_CAPS, .disabled = true});
	struct fid_eq *eq;

	CHECK_OK(fi_eq_open(node->ft.fabric, &(struct fi_eq_attr){0}, &eq,
			    NULL));
	own(node, &eq->fid);
	CHECK_OK(fi_ep_bind(node->ep, &eq->fid, 0));
	CHECK_OK(fi_enable(node->ep));
	node->name = ft_ep_name(&node->ft);
	nodes[rank] = node;
	return eq;
}

/* Each member's AV has the others in another order. */
static struct fid_mc *join_by_set(int rank)
{
	struct fi_av_set_attr attr = {.start_addr = FI_ADDR_NOTAVAIL,
				      .end_addr = FI_ADDR_NOTAVAIL};
	struct node *node = nodes[rank];
	struct fid_av_set *set;
	struct fid_mc *mc;
	fi_addr_t world;

	addr_of(node, node);
	CHECK_OK(fi_av_set(node->ft.av, &attr, &set, NULL));
	for (int i = 0; i < SIZE; i++)
		CHECK_OK(fi_av_set_insert(set, addr_of(node, nodes[i])));
	CHECK_EQ(fi_av_set_insert(set, addr_of(node, node)), -FI_EINVAL);
	CHECK_OK(fi_av_set_addr(set, &world));
	CHECK_OK(fi_join_collective(node->ep, world, set, 0, &mc, node));
	CHECK_OK(fi_close(&set->fid));
	return mc;
}

static void expect_block(int rank, size_t block, int from, size_t from_block)
{
	CHECK(ft_buf_check_at(out[rank], block * BLOCK, BLOCK, from,
			      from_block * BLOCK));
}

static void expect_xor(int rank, size_t offset, size_t len)
{
	unsigned char bytes[SIZE * BLOCK], operand[SIZE * BLOCK];

	ft_buf_read(out[rank], 0, bytes, len);
	for (int from = 0; from < SIZE; from++) {
		ft_buf_read(in[from], offset, operand, len);
		for (size_t i = 0; i < len; i++)
			bytes[i] ^= operand[i];
	}
	for (size_t i = 0; i < len; i++)
		CHECK_EQ(bytes[i], 0);
}

static void move_blocks(void)
{
	ON_ALL(fi_broadcast(ep, (r == 1 ? in : out)[r]->ptr, BLOCK, NULL, group,
			    root, FI_UINT8, 0, op));
	CHECK(ft_buf_check(out[0], BLOCK, 1) && ft_buf_check(out[2], BLOCK, 1));
	ON_ALL(fi_gather(BUFFERS(BLOCK / 4), root, FI_FLOAT, 0, op));
	for (int i = 0; i < SIZE; i++)
		expect_block(1, i, i, 0);
	ON_ALL(fi_scatter(BUFFERS(BLOCK), root, FI_UINT8, 0, op));
	for (int i = 0; i < SIZE; i++)
		expect_block(i, 0, 1, i);
	ON_ALL(fi_allgather(BUFFERS(BLOCK), FI_UINT8, 0, op));
	for (int i = 0; i < SIZE * SIZE; i++)
		expect_block(i / SIZE, i % SIZE, i % SIZE, 0);
	ON_ALL(fi_alltoall(BUFFERS(SIZE * BLOCK), FI_UINT8, 0, op));
	for (int i = 0; i < SIZE * SIZE; i++)
		expect_block(i / SIZE, i % SIZE, i % SIZE, i / SIZE);
}

static void reduce_blocks(void)
{
	ON_ALL(fi_reduce(BUFFERS(BLOCK), root, FI_UINT8, FI_BXOR, 0, op));
	expect_xor(1, 0, BLOCK);
	ON_ALL(fi_allreduce(BUFFERS(BLOCK / 8), FI_UINT64, FI_BXOR, 0, op));
	for (int i = 0; i < SIZE; i++)
		expect_xor(i, 0, BLOCK);
	ON_ALL(fi_reduce_scatter(BUFFERS(SIZE * BLOCK), FI_UINT8, FI_BXOR, 0,
				 op));
	for (int i = 0; i < SIZE; i++)
		expect_xor(i, i * BLOCK, BLOCK);
}

TEST(collectives, every_call_of_libfabric)
{
	struct fid_eq *eqs[SIZE];
	struct fid_mc *mcs[SIZE];
	struct fi_eq_entry entry;
	uint32_t event;

	for (int r = 0; r < SIZE; r++) {
		eqs[r] = open_with_eq(r);
		in[r] = filled(r ? FT_DEVICE : FT_HOST, SIZE * BLOCK, r);
		out[r] = blank(r < 2 ? FT_DEVICE : FT_HOST, SIZE * BLOCK);
	}
	for (int r = 0; r < SIZE; r++)
		mcs[r] = join_by_set(r);
	for (int r = 0; r < SIZE; r++) {
		AWAIT(fi_eq_read(eqs[r], &event, &entry, sizeof(entry), 0) > 0);
		CHECK(event == FI_JOIN_COMPLETE && entry.context == nodes[r]);
		groups[r] = fi_mc_addr(mcs[r]);
	}
	ON_ALL(fi_barrier(ep, group, op));
	move_blocks();
	reduce_blocks();
	for (int r = 0; r < SIZE; r++) {
		CHECK_EQ(ft_stat(nodes[r]->ep, "collectives"), 10);
		CHECK_OK(fi_close(&mcs[r]->fid));
	}
}

TEST(collectives, one_kernel_on_a_node)
{
	static const enum ft_mem kinds[] = {FT_DEVICE, FT_POOL, FT_VMM};
	struct member me;

	setenv("SIMGPU_MPS", "1", 1);
	need_simulator();
	me = open_group_of_ranks(SIZE, true);
	EACH(kind, kinds)
		run_sums(&me, 1, *kind, 4000);
	CHECK_EQ(ft_stat(me.node->ep, "fused_collectives"), FT_COUNT(kinds));
	CHECK_EQ(ft_stat(me.node->ep, "collective_kernels"),
		 me.rank ? 0 : FT_COUNT(kinds));
	leave_group(&me);
}

TEST(collectives, gpus_that_cannot_reach_each_other)
{
	struct member me;

	setenv("SIMGPU_PEER_ACCESS", "0", 1);
	need_simulator();
	me = open_group_of_ranks(2, true);
	ft_cuda_use(me.rank);
	run_sums(&me, 1, FT_DEVICE, MEDIUM);
	run_sums(&me, 1, FT_DEVICE, 400);
	CHECK_EQ(ft_stat(me.node->ep, "fused_collectives"), 0);
	leave_group(&me);
}

/* Its second round is announced during the first, once sockets are open. */
static void open_announcing(struct member *members, const char *kernels)
{
	if (!strstr(ft_provider(), "tcp"))
		cr_skip_test("this needs tcp");
	allow_same_node();
	ft_setting("SAME_NODE", "off");
	ft_setting("IPC", "off");
	ft_setting("IO_THREADS", "2");
	ft_setting("COPY_KERNEL", kernels);
	open_group(members, SIZE, NULL);
	run_sums(members, SIZE, FT_HOST, ANNOUNCED);
}

TEST(collectives, a_handshake_goes_ahead_of_its_data)
{
	struct member members[SIZE];
	struct sum sums[SIZE];
	struct op *ops[SIZE];
	uint64_t before;

	open_announcing(members, "off");
	before = ft_stat(members[0].node->ep, "announced_sends");
	for (int in_place = 0; in_place < 2; in_place++) {
		for (int r = 0; r < SIZE; r++) {
			sums[r] =
				new_sum(&members[r],
					r % 2 ? FT_HOST : FT_DEVICE, ANNOUNCED);
			if (in_place) {
				sums[r].args.recv = sums[r].args.send;
				sums[r].out = sums[r].in;
			}
			ops[r] = post_collective(&members[r], &sums[r].args, 0);
		}
		for (int r = 0; r < SIZE; r++) {
			EXPECT_DONE(ops[r]);
			check_sum(&sums[r]);
		}
	}
	CHECK_EQ(ft_stat(members[0].node->ep, "announced_sends") - before,
		 2 * (SIZE - 1));
	for (int r = 0; r < SIZE; r++)
		leave_group(&members[r]);
}

/* The others learn of the failure after they have announced their results. */
TEST(collectives, an_announced_send_may_fail)
{
	struct member members[SIZE];
	struct op *ops[SIZE];

	open_announcing(members, "off");
	for (int r = 0; r < SIZE; r++) {
		struct sum sum = new_sum(&members[r], FT_HOST, ANNOUNCED);

		ops[r] = post_collective(&members[r], &sum.args,
					 r == 1 ? FI_GPUPIPE_FAILED : 0);
	}
	for (int r = 0; r < SIZE; r++)
		EXPECT_END(ops[r], FI_ECANCELED);
	CHECK(ft_stat(members[0].node->ep, "announced_sends"));
	run_sums(members, SIZE, FT_HOST, ANNOUNCED);
	for (int r = 0; r < SIZE; r++)
		leave_group(&members[r]);
}

static uint64_t device_bytes_sent(struct node *node)
{
	struct tally tally = tally_sent(node);
	uint64_t sum = 0;

	EACH(bytes, tally.device_bytes)
		sum += *bytes;
	return sum;
}

/* Only the operands are copied off the GPU. */
TEST(collectives, a_result_is_sent_from_its_mirror)
{
	struct member members[SIZE];
	struct node *node;
	uint64_t mirrored, copied;

	setenv("SIMGPU_MPS", "1", 1);
	need_simulator();
	open_announcing(members, "on");
	node = members[0].node;
	run_sums(members, SIZE, FT_DEVICE, ANNOUNCED);
	mirrored = ft_stat(node->ep, "mirrored_results");
	copied = device_bytes_sent(node);
	run_sums(members, SIZE, FT_DEVICE, ANNOUNCED);
	CHECK_EQ(ft_stat(node->ep, "mirrored_results") - mirrored, 1);
	CHECK_EQ(device_bytes_sent(node) - copied,
		 ANNOUNCED / SIZE * (SIZE - 1));
	for (int r = 0; r < SIZE; r++)
		leave_group(&members[r]);
}

TEST(collectives, a_scalar_result_goes_with_its_signal)
{
	const struct simgpu_control *sim = need_simulator();
	struct member members[2];

	sim->set(SIMGPU_MPS, 1);
	open_group(members, 2, NULL);
	run_sums(members, 2, FT_MANAGED, 8);
	CHECK_EQ(sim->calls("cuStreamBatchMemOp"), 0);
	run_sums(members, 2, FT_DEVICE, 8);
	CHECK_EQ(sim->calls("cuStreamBatchMemOp"), 2);
	for (int r = 0; r < 2; r++)
		leave_group(&members[r]);
}

/* In each pair of elements, the first sum is exact and the second a tie. */
TEST(collectives, half_and_bfloat16_round_alike_on_cpu_and_gpu)
{
	static const struct {
		int datatype;
		uint16_t operands[2][2], result[2];
	} cases[] = {
		{FI_GPUPIPE_FLOAT16,
		 {{0x3e00, 0x6801}, {0xc400, 0x3c00}},
		 {0xc100, 0x6802}},
		{FI_GPUPIPE_BFLOAT16,
		 {{0x3fc0, 0x4381}, {0xc080, 0x3f80}},
		 {0xc020, 0x4382}},
	};
	struct member members[2];
	struct ft_buf *bufs[2];
	struct op *ops[2];
	uint16_t got[2];

	allow_same_node();
	open_group(members, 2, NULL);
	EACH(c, cases) {
		EACH(kind, host_and_device) {
			for (int r = 0; r < 2; r++) {
				bufs[r] = blank(*kind, sizeof(got));
				ft_buf_write(bufs[r], 0, c->operands[r],
					     sizeof(got));
				ops[r] = post_collective(
					&members[r],
					&(struct fi_gpupipe_coll_args){
						FI_GPUPIPE_ALLREDUCE,
						{bufs[r]->ptr, sizeof(got)},
						{bufs[r]->ptr, sizeof(got)},
						.datatype = c->datatype,
						.op = FI_SUM},
					0);
			}
			for (int r = 0; r < 2; r++) {
				EXPECT_DONE(ops[r]);
				ft_buf_read(bufs[r], 0, got, sizeof(got));
				CHECK(!memcmp(got, c->result, sizeof(got)));
			}
		}
	}
	CHECK_EQ(ft_stat(members[0].node->ep, "fused_collectives"),
		 FT_COUNT(cases));
	leave_group(&members[0]);
	leave_group(&members[1]);
}

TEST(collectives, bad_arguments_are_refused)
{
	static char data[16];
	static const struct {
		struct fi_gpupipe_coll_args args;
		int err;
	} cases[] = {
		{{99}, FI_EINVAL},
		{{FI_GPUPIPE_BARRIER, .flags = 1}, FI_EBADFLAGS},
		{{FI_GPUPIPE_BROADCAST, {data, 1}, .root = 1}, FI_EINVAL},
		{{FI_GPUPIPE_ALLGATHER, {NULL, 1}, {data, 1}}, FI_EINVAL},
		{{FI_GPUPIPE_NEIGHBORS, {data, 1, .count = 1}}, FI_EINVAL},
		{{FI_GPUPIPE_SCAN, {data, 4}, {data, 4}, 0, FI_FLOAT, FI_BOR},
		 FI_EOPNOTSUPP},
		{{FI_GPUPIPE_SCAN, {data, 6}, {data, 6}, 0, FI_FLOAT, FI_SUM},
		 FI_EINVAL},
		{{FI_GPUPIPE_SCAN, {data, 4}, {data, 8}, 0, FI_FLOAT, FI_SUM},
		 FI_EINVAL},
	};
	struct fi_collective_attr attr = {.op = FI_BOR, .datatype = FI_FLOAT};
	struct fi_gpupipe_coll *coll;
	struct member me;

	open_group(&me, 1, NULL);
	EACH(c, cases) {
		describe("case %td", c - cases);
		CHECK_EQ(me.ops->init(me.group, &c->args, &coll), -c->err);
	}
	CHECK_EQ(
		fi_query_collective(me.node->ft.domain, FI_ALLREDUCE, &attr, 0),
		-FI_EOPNOTSUPP);
	attr.op = FI_SUM;
	CHECK_OK(fi_query_collective(me.node->ft.domain, FI_ALLREDUCE, &attr,
				     0));
	CHECK_EQ(fi_barrier(me.node->ep, 12345, NULL), -FI_EINVAL);
	CHECK_EQ(fi_close(&me.node->ep->fid), -FI_EBUSY);
	leave_group(&me);
}

static int join_two_parts(struct member *members, int rank, size_t first)
{
	struct member *me = &members[rank];
	struct fi_gpupipe_member list[SIZE];

	for (int i = 0; i < SIZE; i++)
		list[i] = (struct fi_gpupipe_member){
			addr_of(me->node, members[i].node), i};
	return me->ops->join_parts(me->node->ep, list, SIZE, first, rank, 8,
				   &me->group);
}

/* The last member is a part of its own. */
static void open_two_parts(struct member *members)
{
	open_group(members, SIZE, NULL);
	for (int r = 0; r < SIZE; r++) {
		leave_group(&members[r]);
		CHECK_OK(join_two_parts(members, r, SIZE - 1));
	}
}

/* The first two ranks' operands add up to the third's. */
TEST(collectives, two_parts_share_a_barrier_a_result_and_a_failure)
{
	const struct fi_gpupipe_coll_args barrier = {FI_GPUPIPE_BARRIER};
	struct member members[SIZE];
	struct sum sums[SIZE];
	struct op *ops[SIZE];

	open_two_parts(members);
	for (int r = 0; r < SIZE; r++) {
		if (r == SIZE - 1)
			EXPECT_PENDING(ops[0]);
		ops[r] = post_collective(&members[r], &barrier, 0);
		sums[r] = new_sum(&members[r], FT_DEVICE, 3 * FT_MIB + 4);
		sums[r].size = SIZE - 1;
	}
	for (int r = 0; r < SIZE; r++)
		EXPECT_DONE(ops[r]);
	for (int r = 0; r < SIZE; r++)
		ops[r] = post_collective(&members[r], &sums[r].args,
					 r == SIZE - 1 ? FI_GPUPIPE_FAILED : 0);
	for (int r = 0; r < SIZE; r++)
		EXPECT_END(ops[r], FI_ECANCELED);
	for (int r = 0; r < SIZE; r++)
		ops[r] = post_collective(&members[r], &sums[r].args, 0);
	for (int r = 0; r < SIZE; r++) {
		EXPECT_DONE(ops[r]);
		check_sum(&sums[r]);
		leave_group(&members[r]);
	}
}

TEST(collectives, two_parts_refuse_what_they_cannot_do)
{
	static char data[16];
	static const struct fi_gpupipe_coll_args cases[] = {
		{FI_GPUPIPE_SCAN,
		 {data, 4},
		 {data + 8, 4},
		 0,
		 FI_FLOAT,
		 FI_SUM},
		{FI_GPUPIPE_REDUCE,
		 {data, 4},
		 {data + 8, 4},
		 0,
		 FI_FLOAT,
		 FI_SUM},
		{FI_GPUPIPE_REDUCE,
		 {data, 4},
		 {data + 8, 4},
		 1,
		 FI_FLOAT,
		 FI_SUM},
		{FI_GPUPIPE_REDUCE_SCATTER,
		 {data, 4},
		 {data, 4},
		 0,
		 FI_FLOAT,
		 FI_SUM},
	};
	struct member members[SIZE];
	struct fi_gpupipe_coll *coll;

	open_two_parts(members);
	EACH(c, cases) {
		describe("case %td", c - cases);
		CHECK_EQ(members->ops->init(members->group, c, &coll),
			 -FI_EINVAL);
	}
	for (int r = 0; r < SIZE; r++)
		leave_group(&members[r]);
	CHECK_EQ(join_two_parts(members, 0, 0), -FI_EINVAL);
	CHECK_EQ(join_two_parts(members, 0, SIZE), -FI_EINVAL);
}

/* The second member gets a notice, which the old group must not answer. */
TEST(collectives, a_closed_groups_id_may_be_used_again)
{
	struct member members[2];
	struct sum sums[2];
	struct op *op;
	uint64_t sent;

	open_group(members, 2, NULL);
	run_sums(members, 2, FT_HOST, 400);
	for (int r = 0; r < 2; r++) {
		leave_group(&members[r]);
		sums[r] = new_sum(&members[r], FT_HOST, 800);
	}
	join_group(members, 2);
	sent = ft_stat(members[1].node->ep, "received.eager.messages");
	op = post_collective(&members[0], &sums[0].args, 0);
	AWAIT(ft_stat(members[1].node->ep, "received.eager.messages") > sent);
	EXPECT_PENDING(op);
	EXPECT_DONE(post_collective(&members[1], &sums[1].args, 0));
	EXPECT_DONE(op);
	for (int r = 0; r < 2; r++) {
		check_sum(&sums[r]);
		leave_group(&members[r]);
	}
}
