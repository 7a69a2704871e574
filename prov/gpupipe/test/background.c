/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The progress thread: what moves without a poll, and what it must not harm. */

#include <dirent.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "harness.h"

#define TAG 1
#define FORKS 20

/* Reading a counter makes no progress. */
static void await_message(uint64_t count)
{
	double deadline = ft_deadline();

	while (total_messages(tally_received(bob)) < count) {
		if (ft_now() > deadline)
			FAIL("the message did not come without a poll");
		usleep(1000);
	}
}

static void move_without_polling(enum ft_mem kind, size_t len, uint64_t flags)
{
	uint64_t before = total_messages(tally_received(bob));
	struct ft_buf *in = blank(kind, len), *out = filled(kind, len, 3);
	struct op *recv = post_trecv(bob, alice, in, TAG);
	struct op *send = SEND(alice, bob, out, .tag = TAG, .flags = flags);

	await_message(before + 1);
	CHECK(ft_buf_check(in, len, 3));
	EXPECT_DONE(send);
	EXPECT_DONE(recv);
}

static void each_size_moves(void)
{
	static const size_t lens[] = {8, FT_KIB, LARGE, 5 * FT_MIB};

	open_pair(NULL);
	EACH(len, lens) {
		move_without_polling(FT_DEVICE, *len, 0);
		move_without_polling(FT_HOST, *len, 0);
	}
	/* A batch that is never finished. */
	move_without_polling(FT_DEVICE, 8, FI_MORE);
	CHECK(ft_stat(alice->ep, "background_polls"));
	CHECK(ft_stat(bob->ep, "background_polls"));
}

TEST(background, messages_cross_the_network_without_a_poll)
{
	each_size_moves();
}

TEST(background, messages_reach_a_neighbour_without_a_poll)
{
	allow_same_node();
	each_size_moves();
}

/* Returns whether the progress thread has copied both in one launch. */
static bool move_two_without_polling(const struct ft_buf *out, size_t first)
{
	uint64_t before = total_messages(tally_received(bob));
	uint64_t kernels = ft_stat(bob->ep, "copy_kernels");
	struct ft_buf *in = blank(FT_DEVICE, out->len);
	struct op *ops[4];

	for (size_t i = 0; i < 2; i++) {
		size_t at = i * first, len = i ? out->len - first : first;

		ops[i] = post_trecv(
			bob, alice,
			&(struct ft_buf){.ptr = in->ptr + at, .len = len}, TAG);
		ops[2 + i] = SEND(
			alice, bob,
			(&(struct ft_buf){.ptr = out->ptr + at, .len = len}),
			.tag = TAG, .flags = i ? 0 : FI_MORE);
	}
	await_message(before + 2);
	CHECK(ft_buf_check(in, in->len, 3));
	EACH(op, ops)
		EXPECT_DONE(*op);
	release(in);
	return ft_stat(bob->ep, "copy_kernels") > kernels;
}

TEST(background, its_smaller_grid_copies_every_byte)
{
	struct ft_buf *out = filled(FT_DEVICE, 2 * FT_MIB + 8, 3);

	allow_same_node();
	open_pair(NULL);
	introduce(alice, bob);
	AWAIT(move_two_without_polling(out, 300 * FT_KIB + 16));
}

TEST(background, messages_move_on_one_core)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	CHECK_OK(sched_setaffinity(0, sizeof(one), &one));
	each_size_moves();
}

TEST(background, a_device_region_is_served_while_its_owner_computes)
{
	struct ft_buf *exposed, *in;
	struct fid_mr *mr;
	struct op *read = new_op();

	ft_setting("PROGRESS_THREAD", "on");
	open_pair(&(struct ft_opts){.caps = FI_RMA});
	exposed = filled(FT_DEVICE, LARGE, 4);
	in = blank(FT_DEVICE, LARGE);
	bob->paused = true;
	usleep(20000);
	mr = expose(bob, exposed, FI_REMOTE_READ);
	POST(fi_read(alice->ep, in->ptr, LARGE, NULL, addr_of(alice, bob), 0,
		     fi_mr_key(mr), read));
	EXPECT_DONE(read);
	CHECK(ft_buf_check(in, LARGE, 4));
	bob->paused = false;
}

static bool stands_still(void)
{
	uint64_t before = ft_stat(bob->ep, "background_polls");

	usleep(100000);
	return ft_stat(bob->ep, "background_polls") == before;
}

TEST(background, with_nothing_posted_it_stops_polling)
{
	allow_same_node();
	open_pair(NULL);
	move_without_polling(FT_DEVICE, LARGE, 0);
	AWAIT(stands_still());
	move_without_polling(FT_DEVICE, LARGE, 0);
}

/* Counts our threads, and checks that none can take a signal. */
static int count_threads(void)
{
	DIR *tasks = opendir("/proc/self/task");
	const struct dirent *task;
	int count = 0;

	while ((task = readdir(tasks))) {
		char path[300], status[4096] = "";
		FILE *file;

		snprintf(path, sizeof(path), "/proc/self/task/%s/status",
			 task->d_name);
		if (!(file = fopen(path, "re")))
			continue;
		CHECK(fread(status, 1, sizeof(status) - 1, file));
		fclose(file);
		if (!strstr(status, "Name:\tofi_gpupipe\n"))
			continue;
		count++;
		for (int signal = SIGUSR1; signal <= SIGTERM;
		     signal += SIGTERM - SIGUSR1)
			CHECK(strtoull(strstr(status, "SigBlk:") + 7, NULL,
				       16) >>
				      (signal - 1) &
			      1);
	}
	closedir(tasks);
	return count;
}

TEST(background, a_domain_has_one_thread_which_takes_no_signal)
{
	alice = open_node(NULL);
	CHECK_EQ(count_threads(), 1);
	close_node(alice);
	AWAIT(!count_threads());
	no_progress_thread();
	open_pair(NULL);
	TRANSFER(alice, bob, FT_DEVICE, FT_DEVICE, LARGE);
	CHECK_EQ(count_threads(), 0);
}

/* The child would hang in closing if it had inherited a held lock. */
TEST(background, a_fork_in_mid_transfer_harms_neither_process)
{
	struct ft_buf *in = blank(FT_HOST, 2 * FT_MIB),
		      *out = filled(FT_HOST, 2 * FT_MIB, 5);

	open_pair(NULL);
	introduce(alice, bob);
	for (int i = 0; i < FORKS; i++) {
		struct op *recv = post_trecv(bob, alice, in, TAG);
		struct op *send = post_tsend(alice, bob, out, TAG);
		int status;
		pid_t child;

		usleep(100 * i);
		child = fork();
		if (!child)
			_exit(fi_close(&bob->ep->fid) ||
			      fi_close(&alice->ep->fid));
		CHECK_EQ(waitpid(child, &status, 0), child);
		CHECK_EQ(status, 0);
		EXPECT_DONE(send);
		EXPECT_DONE(recv);
		CHECK(ft_buf_check(in, in->len, 5));
	}
}
