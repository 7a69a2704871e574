/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Bursts of small messages, and what they share: a kernel and a packet. */

#include "harness.h"

#define COUNT 64
#define LEN 100

static void one_burst(struct node *me, int seed)
{
	struct ft_buf *bufs[COUNT];
	struct op *ops[COUNT];

	for (int i = 0; i < COUNT; i++)
		bufs[i] = me == alice ? filled(FT_DEVICE, LEN + i, seed + i)
				      : blank(FT_DEVICE, LEN + i);
	if (me == alice)
		barrier();
	for (int i = 0; i < COUNT; i++)
		ops[i] = me == alice ? post_tsend(alice, bob, bufs[i], i)
				     : post_trecv(bob, alice, bufs[i], i);
	if (me != alice)
		barrier();
	for (int i = 0; i < COUNT; i++) {
		EXPECT_DONE(ops[i]);
		CHECK(ft_buf_check(bufs[i], LEN + i, seed + i));
		release(bufs[i]);
	}
	settle();
}

static uint64_t kernels_after_bursts(struct node *me)
{
	for (int round = 0; round < 8; round++)
		one_burst(me, round);
	return ft_stat(me->ep, "copy_kernels");
}

TEST(bursts, a_kernel_copies_them_within_a_host)
{
	struct node *me;

	no_progress_thread();
	me = open_ipc_ranks();
	CHECK_GE(kernels_after_bursts(me), me == bob);
}

TEST(bursts, a_kernel_copies_them_between_hosts)
{
	struct node *me;

	no_progress_thread();
	fork_ranks(2);
	me = open_ranks(NULL);
	/* Senders that share their GPU launch none. */
	if (simulator())
		ft_cuda_use(ranks.rank);
	CHECK_GE(kernels_after_bursts(me), me == alice && simulator());
}

TEST(bursts, the_kernel_can_be_switched_off)
{
	ft_setting("COPY_KERNEL", "off");
	CHECK_EQ(kernels_after_bursts(open_ipc_ranks()), 0);
}

static uint64_t deflected(void)
{
	return ft_stat(alice->ep, "deflected_injects");
}

static void expect_in_order(const struct ft_buf *in)
{
	for (int i = 0; i < COUNT; i++) {
		EXPECT_DONE(post_trecv(bob, alice, in, 1));
		CHECK(ft_buf_check_at(in, 0, LEN, 1, i));
	}
}

static ssize_t inject_at(const struct ft_buf *out, int offset)
{
	return fi_tinject(alice->ep, out->ptr + offset, LEN,
			  addr_of(alice, bob), 1);
}

TEST(bursts, an_inject_in_one_is_refused_once_only)
{
	struct ft_buf *out = filled(FT_DEVICE, LEN + COUNT, 1);

	no_progress_thread();
	open_pair(NULL);
	introduce(alice, bob);
	for (int i = 0; i < COUNT; i++) {
		uint64_t before = deflected();

		POST(inject_at(out, i));
		CHECK_LE(deflected() - before, 1);
	}
	CHECK_GE(deflected(), 1);
	expect_in_order(blank(FT_DEVICE, LEN));
}

/* As Open MPI does for MPI_Isend. */
static void inject_or_send(enum ft_mem kind)
{
	struct ft_buf *out = filled(kind, LEN + COUNT, 1);

	no_progress_thread();
	open_pair(NULL);
	introduce(alice, bob);
	for (int i = 0; i < COUNT; i++) {
		ssize_t ret = inject_at(out, i);

		CHECK(!ret || ret == -FI_EAGAIN);
		if (ret)
			CHECK_OK(fi_tsend(alice->ep, out->ptr + i, LEN, NULL,
					  addr_of(alice, bob), 1, new_op()));
	}
	expect_in_order(blank(kind, LEN));
}

TEST(bursts, device_injects_give_way_to_sends)
{
	inject_or_send(FT_DEVICE);
	CHECK_EQ(deflected(), COUNT - 1);
}

TEST(bursts, host_injects_give_way_only_over_tcp)
{
	inject_or_send(FT_HOST);
	CHECK_EQ(deflected(), strstr(ft_provider(), "tcp") ? COUNT - 8 : 0);
}

TEST(bursts, host_sends_that_wait_leave_without_a_poll)
{
	struct ft_buf *out = filled(FT_HOST, LEN + COUNT, 1);
	struct ft_buf *in = blank(FT_HOST, LEN);

	open_pair(NULL);
	introduce(alice, bob);
	for (int i = 0; i < COUNT; i++)
		CHECK_OK(fi_tsend(alice->ep, out->ptr + i, LEN, NULL,
				  addr_of(alice, bob), 1, new_op()));
	for (int i = 0; i < COUNT; i++) {
		CHECK_OK(fi_trecv(bob->ep, in->ptr, LEN, NULL, FI_ADDR_UNSPEC,
				  1, 0, NULL));
		ft_cq_wait(bob->ft.cq, 1);
		CHECK(ft_buf_check_at(in, 0, LEN, 1, i));
	}
}

TEST(bursts, switched_off_no_inject_is_refused_and_no_host_send_waits)
{
	struct ft_buf *out = filled(FT_HOST, LEN + COUNT, 1);

	ft_setting("BATCH_SENDS", "off");
	inject_or_send(FT_DEVICE);
	CHECK_EQ(deflected(), 0);
	alice->paused = true;
	for (int i = 0; i < COUNT; i++)
		CHECK_OK(fi_tsend(alice->ep, out->ptr + i, LEN, NULL,
				  addr_of(alice, bob), 1, new_op()));
	CHECK_GE(ft_stat(alice->ep, "rails.0.bytes"), 2 * COUNT * LEN);
	alice->paused = false;
	expect_in_order(blank(FT_HOST, LEN));
}

/* Any value may be the one by which a tiny copy is seen not to have landed. */
TEST(bursts, lone_injects_pass_at_once_and_keep_every_value)
{
	struct ft_buf *out = blank(FT_DEVICE, 9), *in = blank(FT_HOST, 9);

	open_pair(NULL);
	introduce(alice, bob);
	for (int i = 0; i < 2 * 256; i++) {
		char bytes[9] = {0};

		memset(bytes + i % 9, i / 2, 9 - i % 9);
		FT_CU(cuMemcpyHtoD((uintptr_t) out->ptr, bytes, sizeof(bytes)));
		FT_CU(cuCtxSynchronize());
		POST(fi_tinject(alice->ep, out->ptr, out->len,
				addr_of(alice, bob), 1));
		EXPECT_DONE(post_trecv(bob, alice, in, 1));
		CHECK(!memcmp(in->ptr, bytes, sizeof(bytes)));
	}
	CHECK_EQ(deflected(), 0);
}
