/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Waiting on several objects at once, and several waiters on one. */

#include <pthread.h>

#include "harness.h"

/* libfabric 2 deprecates wait sets and poll sets, which we still offer. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define LONG_MS 60000
#define WAITERS 4
#define ROUNDS 20

static struct fid_cntr *open_counter(struct fi_cntr_attr attr, void *context)
{
	struct fid_cntr *cntr;

	CHECK_OK(fi_cntr_open(bob->ft.domain, &attr, &cntr, context));
	own(bob, &cntr->fid);
	return cntr;
}

TEST(wait_sets, one_wakes_for_any_member)
{
	struct fi_wait_attr attr = {FI_WAIT_FD};
	struct ft_buf *in = blank(FT_DEVICE, LARGE);
	struct fid_cntr *receives, *other;
	struct fid_wait *set;

	alice = open_node(&(struct ft_opts){.progress = FI_PROGRESS_AUTO});
	bob = open_node(&(struct ft_opts){.disabled = true});
	CHECK_OK(fi_wait_open(bob->ft.fabric, &attr, &set));
	own(bob, &set->fid);
	other = open_counter((struct fi_cntr_attr){0, FI_WAIT_SET, set}, NULL);
	receives =
		open_counter((struct fi_cntr_attr){0, FI_WAIT_SET, set}, NULL);
	CHECK_OK(fi_ep_bind(bob->ep, &receives->fid, FI_RECV));
	CHECK_OK(fi_enable(bob->ep));
	CHECK_EQ(fi_close(&set->fid), -FI_EBUSY);

	CHECK_EQ(fi_wait(set, 10), -FI_ETIMEDOUT);
	CHECK_OK(fi_cntr_add(other, 1));
	CHECK_OK(fi_wait(set, LONG_MS));

	post_trecv(bob, alice, in, 1);
	post_tsend(alice, bob, filled(FT_DEVICE, LARGE, 1), 1);
	CHECK_OK(fi_wait(set, LONG_MS));
	CHECK(ft_buf_check(in, LARGE, 1));
}

TEST(wait_sets, a_poll_set_names_what_changed)
{
	struct fi_poll_attr attr = {0};
	struct fid_cntr *cntrs[2];
	struct fid_poll *set;
	void *contexts[2];

	bob = open_node(NULL);
	CHECK_OK(fi_poll_open(bob->ft.domain, &attr, &set));
	for (int i = 0; i < 2; i++) {
		cntrs[i] = open_counter((struct fi_cntr_attr){0}, &cntrs[i]);
		CHECK_OK(fi_poll_add(set, &cntrs[i]->fid, 0));
	}
	own(bob, &set->fid);
	CHECK_EQ(fi_poll(set, contexts, 2), 0);
	CHECK_OK(fi_cntr_adderr(cntrs[1], 1));
	CHECK_EQ(fi_poll(set, contexts, 2), 1);
	CHECK(contexts[0] == &cntrs[1]);

	CHECK_EQ(fi_close(&cntrs[0]->fid), -FI_EBUSY);
	CHECK_OK(fi_poll_del(set, &cntrs[0]->fid, 0));
	CHECK_OK(fi_cntr_add(cntrs[0], 1));
	CHECK_EQ(fi_poll(set, contexts, 2), 0);
}

struct waiter {
	pthread_t thread;
	struct fid_cntr *baton;
	uint64_t turn;
};

static void *pass_baton(void *arg)
{
	struct waiter *waiter = arg;

	for (uint64_t round = 0; round < ROUNDS; round++) {
		CHECK_OK(fi_cntr_wait(waiter->baton,
				      round * WAITERS + waiter->turn, LONG_MS));
		usleep(500); /* long enough for the others to fall asleep */
		CHECK_OK(fi_cntr_add(waiter->baton, 1));
	}
	return NULL;
}

TEST(wait_sets, no_sleeper_takes_the_wake_up_of_another)
{
	struct waiter waiters[WAITERS];
	struct fid_cntr *baton;

	bob = open_node(&(struct ft_opts){.threading = FI_THREAD_SAFE,
					  .wait_obj = FI_WAIT_FD});
	baton = open_counter((struct fi_cntr_attr){0, FI_WAIT_UNSPEC}, NULL);
	EACH(waiter, waiters) {
		*waiter = (struct waiter){0, baton, waiter - waiters};
		CHECK_OK(pthread_create(&waiter->thread, NULL, pass_baton,
					waiter));
	}
	EACH(waiter, waiters)
		CHECK_OK(pthread_join(waiter->thread, NULL));
	CHECK_EQ(fi_cntr_read(baton), WAITERS * ROUNDS);
}
