/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Bursts of small device messages, and the kernel that copies them together. */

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
	struct node *me = open_ipc_ranks();

	CHECK_GE(kernels_after_bursts(me), me == bob);
}

TEST(bursts, a_kernel_copies_them_between_hosts)
{
	struct node *me;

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
