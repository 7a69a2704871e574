/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Counters, and the operations that wait on them. */

#include <rdma/fi_ext_gpupipe.h>

#include "harness.h"

enum {
	SENDS,
	RECVS,
	READS,
	WRITES,
	REMOTE_READS,
	REMOTE_WRITES,
	KINDS
};

static struct fid_cntr *at_alice[KINDS], *at_bob[KINDS];

static struct fid_cntr *open_counter(struct node *node)
{
	struct fi_cntr_attr attr = {.wait_obj = FI_WAIT_UNSPEC};
	struct fid_cntr *cntr;

	CHECK_OK(fi_cntr_open(node->ft.domain, &attr, &cntr, NULL));
	own(node, &cntr->fid);
	return cntr;
}

static struct node *open_counted(struct fid_cntr **cntrs, int mr_mode)
{
	static const uint64_t flags[KINDS] = {FI_SEND,	      FI_RECV,
					      FI_READ,	      FI_WRITE,
					      FI_REMOTE_READ, FI_REMOTE_WRITE};
	struct node *node = open_node(
		&(struct ft_opts){.caps = RMA_CAPS | FI_RMA_EVENT | FI_TRIGGER,
				  .mr_mode = mr_mode,
				  .disabled = true});

	for (int i = 0; i < KINDS; i++) {
		cntrs[i] = open_counter(node);
		CHECK_OK(fi_ep_bind(node->ep, &cntrs[i]->fid, flags[i]));
	}
	CHECK_OK(fi_enable(node->ep));
	return node;
}

static void open_counted_pair(int mr_mode)
{
	alice = open_counted(at_alice, mr_mode);
	bob = open_counted(at_bob, mr_mode);
}

static void expect_count(struct fid_cntr *cntr, uint64_t count)
{
	AWAIT(fi_cntr_read(cntr) >= count);
	CHECK_EQ(fi_cntr_read(cntr), count);
}

static void count_everything(int mr_mode)
{
	uint64_t round = 0;

	open_counted_pair(mr_mode);
	EACH(pair, pairings) {
		EACH(len, small_and_large) {
			struct window window = open_window(
				blank(pair->to, *len), REMOTE_ACCESS);
			struct ft_buf *buf = filled(pair->from, *len, 1);

			round++;
			post_write(&window, 0, buf, FI_TRANSMIT_COMPLETE);
			expect_count(at_bob[REMOTE_WRITES], round);
			CHECK(ft_buf_check(window.buf, *len, 1));
			expect_count(at_alice[WRITES], round);

			ft_buf_blank(buf);
			post_read(&window, 0, buf, 0);
			expect_count(at_alice[READS], round);
			CHECK(ft_buf_check(buf, *len, 1));
			expect_count(at_bob[REMOTE_READS], round);

			TRANSFER(alice, bob, pair->from, pair->to, *len);
			expect_count(at_alice[SENDS], round);
			expect_count(at_bob[RECVS], round);
		}
	}
	for (int i = 0; i < KINDS; i++)
		CHECK_EQ(fi_cntr_read(at_alice[i]) + fi_cntr_read(at_bob[i]),
			 round);
}

TEST(counters, each_kind_of_operation_counts_once)
{
	count_everything(0);
	count_everything(FT_CORE_MR_MODE);
}

TEST(counters, injects_count_and_errors_count_apart)
{
	struct op *recv;

	open_counted_pair(0);
	recv = RECV(bob, .tag = 1);
	POST(fi_tinject(alice->ep, "long", 4, addr_of(alice, bob), 1));
	EXPECT_END(recv, FI_ETRUNC);
	expect_count(at_alice[SENDS], 1);
	CHECK_EQ(fi_cntr_readerr(at_bob[RECVS]), 1);
	CHECK_EQ(fi_cntr_read(at_bob[RECVS]), 0);
}

static struct window open_counted_window(enum ft_mem kind, size_t len,
					 struct fid_cntr **cntr)
{
	struct window window;

	*cntr = open_counter(bob);
	window = open_window(blank(kind, len), FI_REMOTE_WRITE);
	CHECK_OK(fi_mr_bind(window.mr, &(*cntr)->fid, FI_REMOTE_WRITE));
	CHECK_OK(fi_mr_enable(window.mr));
	return window;
}

TEST(counters, a_region_counts_its_own_writes)
{
	struct ft_buf *out = filled(FT_HOST, LARGE, 1);

	open_counted_pair(FT_CORE_MR_MODE);
	EACH(kind, host_and_device) {
		struct fid_cntr *cntr;
		struct window counted, other;

		counted = open_counted_window(*kind, LARGE, &cntr);
		other = open_window(blank(*kind, LARGE), FI_REMOTE_WRITE);
		EXPECT_DONE(post_write(&other, 0, out, 0));
		post_write(&counted, 0, out, 0);
		expect_count(cntr, 1);
		CHECK(ft_buf_check(counted.buf, LARGE, 1));
	}
}

TEST(counters, an_unanswered_write_ends_at_each_side_alone)
{
	const uint64_t flags = FI_TRANSMIT_COMPLETE | FI_GPUPIPE_UNANSWERED;

	no_progress_thread();
	open_counted_pair(0);
	introduce(alice, bob);
	EACH(pair, pairings) {
		EACH(len, small_and_large) {
			struct fid_cntr *cntr;
			struct window window =
				open_counted_window(pair->to, *len, &cntr);

			bob->paused = *len == SMALL;
			EXPECT_DONE(post_write(&window, 0,
					       filled(pair->from, *len, 1),
					       flags));
			bob->paused = false;
			expect_count(cntr, 1);
			CHECK(ft_buf_check(window.buf, *len, 1));
		}
	}
}

TEST(counters, a_region_counts_only_failures_that_nobody_is_told)
{
	const struct simgpu_control *sim = need_simulator();
	struct ft_buf *out = filled(FT_HOST, SMALL, 1);
	struct fid_cntr *cntr;
	struct window window;

	open_counted_pair(0);
	window = open_counted_window(FT_DEVICE, SMALL, &cntr);
	sim->fail("cuMemcpyHtoDAsync", 1, CUDA_ERROR_UNKNOWN, 2);
	EXPECT_END(post_write(&window, 0, out, 0), ANY_ERROR);
	CHECK_EQ(fi_cntr_readerr(cntr), 0);
	EXPECT_DONE(post_write(&window, 0, out, FI_GPUPIPE_UNANSWERED));
	AWAIT(fi_cntr_readerr(cntr) == 1);
	CHECK_EQ(fi_cntr_read(cntr), 0);
	CHECK(ft_buf_check_blank(window.buf, 0, SMALL));
}

TEST(counters, set_add_and_wait)
{
	struct fid_cntr *cntr = open_counter(open_node(NULL));

	CHECK_OK(fi_cntr_set(cntr, 5));
	CHECK_OK(fi_cntr_add(cntr, 2));
	CHECK_OK(fi_cntr_wait(cntr, 7, 0));
	CHECK_EQ(fi_cntr_wait(cntr, 8, 10), -FI_ETIMEDOUT);
	CHECK_OK(fi_cntr_seterr(cntr, 1));
	CHECK_OK(fi_cntr_adderr(cntr, 2));
	CHECK_EQ(fi_cntr_read(cntr), 7);
	CHECK_EQ(fi_cntr_readerr(cntr), 3);
}

static struct op *at_threshold(struct fid_cntr *cntr, size_t threshold)
{
	struct op *op = new_op();

	op->trigger.event_type = FI_TRIGGER_THRESHOLD;
	op->trigger.trigger.threshold =
		(struct fi_trigger_threshold){cntr, threshold};
	return op;
}

TEST(triggers, fire_in_order_of_threshold_and_read_the_buffer_then)
{
	static const size_t thresholds[] = {3, 1, 2};
	struct ft_buf *out[4], *in = blank(FT_DEVICE, LARGE);
	struct fid_cntr *cntr;
	struct op *recv;

	open_counted_pair(0);
	cntr = open_counter(alice);
	EACH(threshold, thresholds) {
		out[*threshold] = blank(FT_DEVICE, LARGE);
		SEND(alice, bob, out[*threshold], .flags = FI_TRIGGER,
		     .op = at_threshold(cntr, *threshold));
	}
	recv = post_trecv(bob, alice, in, 0);
	EXPECT_PENDING(recv);
	EACH(threshold, thresholds)
		ft_buf_fill(out[*threshold], *threshold);

	CHECK_OK(fi_cntr_add(cntr, 3));
	for (int seed = 1; seed <= 3; seed++) {
		EXPECT_DONE(seed == 1 ? recv : post_trecv(bob, alice, in, 0));
		CHECK(ft_buf_check(in, LARGE, seed));
	}
	expect_count(at_alice[SENDS], 3);
}

TEST(triggers, a_receive_sets_off_its_own_forwarding)
{
	struct ft_buf *middle = blank(FT_DEVICE, LARGE);
	struct ft_buf *back = blank(FT_HOST, LARGE);

	open_counted_pair(0);
	post_trecv(bob, alice, middle, 1);
	SEND(bob, alice, middle, .tag = 2, .flags = FI_TRIGGER,
	     .op = at_threshold(at_bob[RECVS], 1));
	post_tsend(alice, bob, filled(FT_DEVICE, LARGE, 1), 1);
	EXPECT_DONE(post_trecv(alice, bob, back, 2));
	CHECK(ft_buf_check(back, LARGE, 1));
}

TEST(triggers, one_that_never_fires_goes_with_its_endpoint)
{
	open_counted_pair(0);
	EXPECT_PENDING(SEND(alice, bob, .flags = FI_TRIGGER,
			    .op = at_threshold(open_counter(alice), 1)));
	close_node(alice);
}

static int control_work(int command, struct fi_deferred_work *work)
{
	return fi_control(&alice->ft.domain->fid, command, work);
}

TEST(triggers, deferred_work_chains_and_cancels)
{
	struct ft_buf *out = filled(FT_DEVICE, LARGE, 1);
	struct iovec iov = {out->ptr, LARGE};
	struct fid_cntr *start, *written, *finished;
	struct fi_deferred_work write, add, cancelled;
	struct fi_op_cntr add_five;
	struct fi_rma_iov remote;
	struct fi_op_rma rma;
	struct window window;

	open_counted_pair(0);
	start = open_counter(alice);
	written = open_counter(alice);
	finished = open_counter(alice);
	window = open_window(blank(FT_DEVICE, LARGE), REMOTE_ACCESS);
	remote = (struct fi_rma_iov){window.addr, LARGE, window.key};
	rma = (struct fi_op_rma){
		alice->ep,
		{&iov, NULL, 1, addr_of(alice, bob), &remote, 1},
		FI_DELIVERY_COMPLETE};
	add_five = (struct fi_op_cntr){finished, 5};

	write = (struct fi_deferred_work){
		.threshold = 1, start, written, FI_OP_WRITE, .op.rma = &rma};
	add = (struct fi_deferred_work){.threshold = 1,
					written,
					NULL,
					FI_OP_CNTR_ADD,
					.op.cntr = &add_five};
	cancelled = add;
	CHECK_OK(control_work(FI_QUEUE_WORK, &write));
	CHECK_OK(control_work(FI_QUEUE_WORK, &add));
	CHECK_OK(control_work(FI_QUEUE_WORK, &cancelled));
	CHECK_OK(control_work(FI_CANCEL_WORK, &cancelled));
	settle();
	CHECK(ft_buf_check(window.buf, 0, 0));

	CHECK_OK(fi_cntr_add(start, 1));
	expect_count(finished, 5);
	CHECK(ft_buf_check(window.buf, LARGE, 1));
	CHECK_EQ(alice->unasked->count, 0);
}
