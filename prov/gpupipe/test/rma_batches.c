/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Runs of small reads and writes, which travel as one. */

#include "harness.h"

#define BLOCKS 300
#define SHUFFLE 7

struct run {
	bool writing;
	/* The length of the first block; they differ by a few bytes. */
	size_t len;
	uint64_t flags;
	/* Blocks alternate between two of each. */
	struct ft_buf *local[2];
	void *descs[2];
	struct window remote[2];
	struct op *ops[BLOCKS];
};

static size_t stride(const struct run *run)
{
	return run->len + 24;
}

static size_t len_of(const struct run *run, size_t block)
{
	return run->len + block % 5;
}

static size_t local_offset(const struct run *run, size_t block)
{
	return (BLOCKS - 1 - block) * stride(run);
}

static size_t remote_offset(const struct run *run, size_t block)
{
	return block * SHUFFLE % BLOCKS * stride(run);
}

static struct ft_buf *side(const struct run *run, enum ft_mem kind, bool source)
{
	size_t len = BLOCKS * stride(run);

	return source ? filled(kind, len, 1) : blank(kind, len);
}

static bool is_here(const struct node *node)
{
	return node->ep;
}

/* In two ranks, each makes its own side. */
static void prepare(struct run *run, enum ft_mem local, enum ft_mem remote,
		    int allocations)
{
	for (int i = 0; i < allocations; i++) {
		struct window both[2];

		if (is_here(alice))
			run->local[i] = side(run, local, run->writing);
		if (is_here(bob))
			run->remote[i] =
				open_window(side(run, remote, !run->writing),
					    REMOTE_ACCESS);
		if (!ranks.size)
			continue;
		ft_ranks_allgather(&ranks, &run->remote[i], both,
				   sizeof(*both));
		run->remote[i] = both[1];
	}
	run->local[1] = run->local[allocations - 1];
	run->remote[1] = run->remote[allocations - 1];
}

static void post_block(struct run *run, size_t block, uint64_t key)
{
	struct iovec iov = {run->local[block % 2]->ptr +
				    local_offset(run, block),
			    len_of(run, block)};
	struct fi_rma_iov remote = {run->remote[block % 2].addr +
					    remote_offset(run, block),
				    iov.iov_len, key};
	struct fi_msg_rma msg = {
		.msg_iov = &iov,
		.desc = &run->descs[block % 2],
		.iov_count = 1,
		.addr = addr_of(alice, bob),
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.context = run->ops[block] = new_op(),
		.data = block,
	};

	POST((run->writing ? fi_writemsg : fi_readmsg)(alice->ep, &msg,
						       run->flags));
}

static void post_all(struct run *run)
{
	CHECK(run->local[0] && run->local[1]);
	for (size_t i = 0; i < BLOCKS; i++)
		post_block(run, i, run->remote[i % 2].key);
}

static void expect_block(const struct run *run, size_t block, bool moved)
{
	const struct ft_buf *sink = run->writing ? run->remote[block % 2].buf
						 : run->local[block % 2];
	size_t here = local_offset(run, block),
	       there = remote_offset(run, block);
	size_t to = run->writing ? there : here;
	size_t len = moved ? len_of(run, block) : 0;

	CHECK(ft_buf_check_at(sink, to, len, 1, run->writing ? here : there));
	CHECK(ft_buf_check_blank(sink, to + len, stride(run) - len));
}

static void finish(struct run *run)
{
	for (size_t i = 0; is_here(alice) && i < BLOCKS; i++)
		CHECK_EQ(EXPECT_DONE(run->ops[i])->done.flags,
			 FI_RMA | (run->writing ? FI_WRITE : FI_READ));
	if (ranks.size)
		barrier();
	for (size_t i = 0; is_here(run->writing ? bob : alice) && i < BLOCKS;
	     i++)
		expect_block(run, i, true);
}

static uint64_t batched(void)
{
	return ft_stat(alice->ep, "batched_rma");
}

/* Only the first few go alone, as long as the target has answered none. */
static void move_batched(struct run *run)
{
	uint64_t before = is_here(alice) ? batched() : 0;

	bob->paused = true;
	ranks.progress = NULL;
	if (is_here(alice))
		post_all(run);
	if (ranks.size) {
		barrier();
		ranks.progress = (is_here(alice) ? alice : bob)->ft.cq;
	}
	bob->paused = false;
	finish(run);
	if (is_here(alice))
		CHECK_EQ(batched() - before, BLOCKS - 4);
}

static void open_quiet_pair(void)
{
	no_progress_thread();
	open_rma_pair(0);
	introduce(alice, bob);
}

static void each_pairing(size_t len)
{
	open_quiet_pair();
	EACH(pair, pairings) {
		for (int writing = 0; writing < 2; writing++) {
			struct run run = {writing, len};
			struct tally sent = tally_sent(writing ? alice : bob);

			describe("%s, %zu", writing ? "write" : "read", len);
			prepare(&run, pair->from, pair->to, 2);
			move_batched(&run);
			AWAIT(total_messages(tally_sent(sent.node)) ==
			      total_messages(sent) + BLOCKS);
		}
	}
}

TEST(rma_batches, tiny_blocks_between_any_memory)
{
	each_pairing(3);
}

TEST(rma_batches, longer_blocks_between_any_memory)
{
	each_pairing(5000);
}

static struct node *open_rma_ranks(void)
{
	struct node *me;

	no_progress_thread();
	allow_same_node();
	ft_setting("PROTOCOL", "ipc");
	fork_ranks(2);
	me = open_ranks(&(struct ft_opts){.caps = RMA_CAPS});
	introduce(alice, bob);
	return me;
}

/* Returns the bytes that came through the sender's ring, at the receiver. */
static uint64_t move_on_device(struct node *me, bool writing, int allocations)
{
	uint64_t ring = ft_stat(me->ep, "device_ring_bytes");
	uint64_t by_ipc = ft_stat(me->ep, "received.ipc.messages");
	struct run run = {writing, 5000};

	prepare(&run, FT_DEVICE, FT_DEVICE, allocations);
	move_batched(&run);
	settle();
	if (me == (writing ? bob : alice))
		CHECK_GE(ft_stat(me->ep, "received.ipc.messages") - by_ipc,
			 BLOCKS - 4);
	barrier();
	return ft_stat(me->ep, "device_ring_bytes") - ring;
}

TEST(rma_batches, blocks_of_one_allocation_are_mapped)
{
	struct node *me = open_rma_ranks();

	for (int round = 0; round < 4; round++)
		CHECK_EQ(move_on_device(me, round % 2, 1), 0);
	CHECK_GE(ft_stat(me->ep, "copy_kernels"), 1);
}

TEST(rma_batches, blocks_of_several_go_through_the_ring)
{
	struct node *me = open_rma_ranks();

	CHECK_GE(move_on_device(me, true, 2), me == bob ? 290 * 5000 : 0);
	CHECK_GE(move_on_device(me, false, 2), me == alice ? 290 * 5000 : 0);
}

/* Their offsets say nothing of how far apart they lie. */
TEST(rma_batches, two_regions_of_one_allocation_are_not_taken_for_one)
{
	struct run run = {false, 5000};
	struct ft_buf halves[2], *whole;

	allow_same_node();
	open_quiet_pair();
	whole = blank(FT_DEVICE, 2 * BLOCKS * stride(&run));
	for (int i = 0; i < 2; i++) {
		halves[i] = *whole;
		halves[i].len /= 2;
		halves[i].ptr += i * halves[i].len;
		run.remote[i] = open_window(&halves[i], REMOTE_ACCESS);
		run.local[i] = side(&run, FT_DEVICE, false);
	}
	for (size_t i = 0; i < BLOCKS; i++)
		ft_buf_fill_at(&halves[i % 2], remote_offset(&run, i),
			       len_of(&run, i), 1, remote_offset(&run, i));
	move_batched(&run);
}

TEST(rma_batches, regions_may_differ_in_their_memory)
{
	allow_same_node();
	open_quiet_pair();
	for (int round = 0; round < 4; round++) {
		struct run run = {round % 2, 3000};

		prepare(&run, FT_DEVICE, FT_DEVICE, 2);
		run.remote[round / 2] = open_window(
			side(&run, FT_HOST, !run.writing), REMOTE_ACCESS);
		move_batched(&run);
	}
}

static void *register_local(struct ft_buf *buf)
{
	return fi_mr_desc(expose(alice, buf, FI_READ | FI_WRITE));
}

TEST(rma_batches, blocks_may_come_with_descriptors)
{
	static const enum ft_mem kinds[] = {FT_HOST, FT_DEVICE, FT_VMM};

	open_quiet_pair();
	EACH(kind, kinds) {
		for (int allocations = 1; allocations <= 2; allocations++) {
			struct run run = {allocations == 1, 100};

			prepare(&run, *kind, FT_HOST, allocations);
			for (int i = 0; i < 2; i++)
				run.descs[i] = register_local(run.local[i]);
			move_batched(&run);
		}
	}
}

TEST(rma_batches, a_descriptor_says_nothing_of_blocks_outside_its_region)
{
	struct run run = {false, 100};

	open_quiet_pair();
	prepare(&run, FT_HOST, FT_HOST, 2);
	run.local[1] = side(&run, FT_DEVICE, false);
	run.descs[0] = run.descs[1] = register_local(run.local[0]);
	post_all(&run);
	finish(&run);
	CHECK_GE(batched(), 1);
}

TEST(rma_batches, each_write_brings_its_own_cq_data)
{
	struct run run = {true, 2000, FI_REMOTE_CQ_DATA};
	bool seen[BLOCKS] = {false};

	open_quiet_pair();
	prepare(&run, FT_DEVICE, FT_DEVICE, 1);
	move_batched(&run);
	AWAIT(bob->unasked->count == BLOCKS);
	for (size_t i = 0; i < BLOCKS; i++) {
		const struct fi_cq_err_entry *done = &bob->unasked->all[i];

		CHECK(done->data < BLOCKS && !seen[done->data]);
		CHECK_EQ(done->len, len_of(&run, done->data));
		seen[done->data] = true;
	}
}

TEST(rma_batches, a_bad_key_fails_its_own_operation_alone)
{
	open_quiet_pair();
	for (int writing = 0; writing < 2; writing++) {
		struct run run = {writing, 2000};

		prepare(&run, FT_DEVICE, FT_DEVICE, 1);
		for (size_t i = 0; i < BLOCKS; i++)
			post_block(&run, i, run.remote->key + 99 * (i == 50));
		for (size_t i = 0; i < BLOCKS; i++) {
			EXPECT_END(run.ops[i], i == 50 ? FI_ENOKEY : 0);
			expect_block(&run, i, i != 50);
		}
	}
}

TEST(rma_batches, closing_one_region_spares_the_blocks_of_another)
{
	open_quiet_pair();
	for (int writing = 0; writing < 2; writing++) {
		struct run run = {writing, 9000};

		prepare(&run, FT_DEVICE, FT_DEVICE, 2);
		bob->paused = true;
		post_all(&run);
		settle();
		alice->paused = true;
		bob->paused = false;
		settle();
		CHECK_OK(fi_close(bob->owned[--bob->owned_count]));
		alice->paused = false;
		for (size_t i = 0; i < BLOCKS; i += 2) {
			EXPECT_DONE(run.ops[i]);
			expect_block(&run, i, true);
			AWAIT(run.ops[i + 1]->count);
			CHECK(i < 4 || run.ops[i + 1]->done.err == FI_ENOKEY);
		}
	}
}

/* The block numbered refused, if there is one, has a bad key. */
static void write_then_send_fenced(size_t refused)
{
	struct run run = {true, 2000};
	struct op *recv;

	open_quiet_pair();
	prepare(&run, FT_DEVICE, FT_HOST, 1);
	recv = post_trecv(bob, alice, blank(FT_HOST, SMALL), 1);
	for (size_t i = 0; i < BLOCKS; i++)
		post_block(&run, i, run.remote->key + 99 * (i == refused));
	SEND(alice, bob, filled(FT_HOST, SMALL, 1), .tag = 1,
	     .flags = FI_FENCE);
	EXPECT_DONE(recv);
	for (size_t i = 0; i < BLOCKS; i++)
		expect_block(&run, i, i != refused);
	for (size_t i = 0; i < BLOCKS; i++)
		EXPECT_END(run.ops[i], i == refused ? FI_ENOKEY : 0);
}

TEST(rma_batches, a_fenced_send_waits_for_an_open_batch)
{
	write_then_send_fenced(BLOCKS);
	CHECK_GE(batched(), 1);
}

TEST(rma_batches, a_fenced_send_waits_for_a_batch_that_is_refused)
{
	write_then_send_fenced(BLOCKS - 2);
}

TEST(rma_batches, ordered_writes_go_one_by_one)
{
	struct run run = {true, 100};

	open_pair(&(struct ft_opts){.caps = RMA_CAPS, .order = FI_ORDER_WAW});
	prepare(&run, FT_HOST, FT_HOST, 1);
	post_all(&run);
	finish(&run);
	CHECK_EQ(batched(), 0);
}

TEST(rma_batches, all_end_when_the_target_closes)
{
	struct run run = {false, 2000};

	open_quiet_pair();
	prepare(&run, FT_DEVICE, FT_DEVICE, 1);
	bob->paused = true;
	post_all(&run);
	close_node(bob);
	EACH(op, run.ops)
		EXPECT_END(*op, ANY_ERROR);
}

TEST(rma_batches, an_open_one_leaves_without_a_poll)
{
	struct run run = {true, 100, FI_REMOTE_CQ_DATA};

	ft_setting("PROGRESS_THREAD", "on");
	open_rma_pair(0);
	introduce(alice, bob);
	prepare(&run, FT_HOST, FT_HOST, 1);
	alice->paused = true;
	post_all(&run);
	AWAIT(bob->unasked->count == BLOCKS);
	alice->paused = false;
	finish(&run);
}
