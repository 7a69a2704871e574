/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * verbs answers -FI_EAGAIN alike for a peer whose receive buffers are full and
 * for one that is dead. Telling them apart takes many seconds.
 */

#include <sched.h>
#include <sys/mount.h>

#include "core.h"

#define BURST 1000
#define NAP_SECONDS 25
#define NOTICE_SECONDS 30

/* With a /dev/shm of his own, bob is not a process that alice can watch. */
static void open_distant_ranks(void)
{
	if (!ft_env("FT_SLOW", NULL))
		cr_skip_test("set FT_SLOW=1, as root, to wait many seconds");
	if (fork_ranks(2)) {
		CHECK_OK(unshare(CLONE_NEWNS));
		CHECK_OK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
		CHECK_OK(mount("tmpfs", "/dev/shm", "tmpfs", 0, NULL));
	}
	open_ranks(NULL);
	introduce(alice, bob);
	barrier();
}

static void send_burst(void)
{
	static struct op *sends[BURST];

	EACH(send, sends)
		*send = post_tsend(alice, bob,
				   filled(FT_HOST, SMALL, send - sends), 1);
	EACH(send, sends)
		EXPECT_DONE(*send);
}

static void receive_burst(void)
{
	struct ft_buf *in = blank(FT_HOST, SMALL);

	for (int i = 0; i < BURST; i++) {
		EXPECT_DONE(post_trecv(bob, alice, in, 1));
		CHECK(ft_buf_check(in, SMALL, i));
	}
}

TEST(busy_peer, one_that_sleeps_through_a_burst_survives)
{
	open_distant_ranks();
	if (ranks.rank) {
		sleep(NAP_SECONDS);
		receive_burst();
	} else {
		send_burst();
	}
	TRANSFER(alice, bob, FT_DEVICE, FT_DEVICE, LARGE,
		 network_path(FT_DEVICE, FT_DEVICE));
}

TEST(busy_peer, one_that_is_killed_after_a_burst_is_noticed)
{
	struct op *send;
	double start;

	open_distant_ranks();
	(ranks.rank ? receive_burst : send_burst)();
	barrier();
	while (ranks.rank)
		pause();

	send = post_tsend(alice, bob, blank(FT_HOST, LARGE), 2);
	settle();
	ft_ranks_kill(&ranks, 1);
	start = ft_now();
	EXPECT_END(send, ANY_ERROR);
	CHECK_LE(ft_now() - start, NOTICE_SECONDS);
}
