/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* A completed send arrives, across a restart at either end. */

#include <signal.h>
#include <unistd.h>

#include "conn/age.h"
#include "harness/harness.h"

#define TAG 5
#define MESSAGES 20

static void send_number(struct node *from, struct node *to, uint64_t number)
{
	POST(fi_tinject(from->ep, &number, sizeof(number), addr_of(from, to),
			TAG));
}

static uint64_t receive_number(struct node *node)
{
	uint64_t number = 0;

	EXPECT_DONE(post_trecv(
		node, NULL, &(struct ft_buf){(void *) &number, sizeof(number)},
		TAG));
	return number;
}

/* Once Bob counts as dead, a send may be refused until a successor answers. */
static void send_until_accepted(uint64_t number)
{
	ssize_t ret;

	AWAIT((ret = fi_tinject(alice->ep, &number, sizeof(number),
				addr_of(alice, bob), TAG)) != -FI_EAGAIN &&
	      ret != -FI_EHOSTUNREACH);
	CHECK_OK(ret);
}

/* Every packet is then read long after it was sent. */
static void wait_slowly_for_message(struct node *node)
{
	struct fi_cq_tagged_entry entry;
	uint64_t number = 0;
	struct fi_context2 context;
	ssize_t ret;

	POST(fi_trecv(node->ep, &number, sizeof(number), NULL, FI_ADDR_UNSPEC,
		      TAG, 0, &context));
	while ((ret = fi_cq_read(node->ft.cq, &entry, 1)) == -FI_EAGAIN)
		usleep(200000);
	CHECK_EQ(ret, 1);
	CHECK_EQ(number, 0);
}

enum notice {
	NEVER_POLLS,
	POLLS_MEANWHILE,
	INSERTS_AGAIN,
};

enum pace {
	PROMPT,
	STANDS_BY,
	READS_LATE,
	ANSWERS_LATE,
};

/* Bob is killed, and the third rank takes his address. */
static void send_to_successor(enum notice notice, enum pace pace)
{
	struct node *me, *standby = NULL;

	need_chosen_addresses();
	fork_ranks(3);
	me = open_ranks(NULL);
	introduce(alice, bob);
	if (pace == STANDS_BY && me != alice && me != bob)
		standby = open_node(&(struct ft_opts){.disabled = true});
	barrier();
	/* Bob takes this one, and is killed before he acknowledges it. */
	ranks.progress = NULL;
	if (me == alice)
		send_number(alice, bob, 1000);
	else if (me == bob)
		CHECK_EQ(receive_number(bob), 1000);
	barrier();
	while (me == bob)
		pause();
	if (me == alice) {
		ft_ranks_kill(&ranks, 1);
		if (notice == INSERTS_AGAIN)
			CHECK_OK(fi_av_remove(me->ft.av, &me->addrs[bob->index],
					      1, 0));
		if (notice != NEVER_POLLS)
			progress_for(0.3);
		if (notice == INSERTS_AGAIN)
			me->addrs[bob->index] =
				ft_ep_insert(&me->ft, &bob->name);
	}
	barrier();
	if (me != alice)
		me = standby ? enable_node_at(standby, &bob->name)
			     : open_node_at(&bob->name);
	barrier();
	/* This is long enough for Alice to find that Bob's process has gone. */
	if (me != alice && pace == ANSWERS_LATE)
		sleep(2);
	for (uint64_t i = 0; i < MESSAGES; i++) {
		if (me == alice && pace != PROMPT)
			send_until_accepted(i);
		else if (me == alice)
			send_number(alice, bob, i);
		else if (pace == READS_LATE && !i)
			wait_slowly_for_message(me);
		else
			CHECK_EQ(receive_number(me), i);
	}
	ranks.progress = me->ft.cq;
}

#define SUCCESSOR_TESTS(name, notice)                                          \
	TEST(restarts, name##_on_the_network)                                  \
	{                                                                      \
		send_to_successor(notice, PROMPT);                             \
	}                                                                      \
	TEST(restarts, name##_on_one_host)                                     \
	{                                                                      \
		allow_same_node();                                             \
		send_to_successor(notice, PROMPT);                             \
	}

SUCCESSOR_TESTS(a_sender_that_never_polled, NEVER_POLLS)
SUCCESSOR_TESTS(a_sender_that_polled_meanwhile, POLLS_MEANWHILE)
SUCCESSOR_TESTS(a_sender_that_inserts_again, INSERTS_AGAIN)

TEST(restarts, a_successor_that_stood_by_gets_no_duplicate)
{
	no_progress_thread();
	send_to_successor(NEVER_POLLS, STANDS_BY);
}

TEST(restarts, a_successor_that_reads_late_gets_no_duplicate)
{
	no_progress_thread();
	send_to_successor(NEVER_POLLS, READS_LATE);
}

TEST(restarts, a_successor_that_answers_late_misses_nothing)
{
	no_progress_thread();
	send_to_successor(NEVER_POLLS, ANSWERS_LATE);
}

/* Too high an age loses a message, and too low a one repeats it. */
TEST(restarts, an_age_lacks_only_the_least_delay)
{
	const uint64_t rounding =
		2 * GPUPIPE_WIRE_TIME_UNIT * GPUPIPE_AGE_ROUNDING;
	unsigned short seed[3] = {1};

	for (int peer = 0; peer < 1000; peer++) {
		uint64_t ours = (uint64_t) nrand48(seed) << 20;
		uint64_t theirs =
			peer % 2 ? (uint64_t) nrand48(seed) << 20 : ours;
		uint64_t least_delay = theirs == ours ? 0 : UINT64_MAX;
		uint32_t least_lag = 0;

		for (int i = 0; i < 20; i++) {
			uint64_t pause = (uint64_t) nrand48(seed) << 16;
			uint64_t delay = (uint64_t) nrand48(seed) >> i;
			uint64_t age =
				i % 3 ? 1 + ((uint64_t) nrand48(seed) >> i) : 0;
			struct gpupipe_wire_times times =
				gpupipe_times_for(theirs += pause, age);
			uint64_t now = (ours += pause) + delay, found, expected;

			if (!i && theirs != ours)
				least_lag = gpupipe_lag_of(times, now);
			least_delay = gpupipe_min(least_delay, delay);
			expected = age ? age + delay - least_delay : 0;
			found = gpupipe_age_on_arrival(times, now, &least_lag);
			CHECK(found <= expected);
			CHECK(found + rounding >= expected);
		}
	}
}

/* Alice closes and reopens as soon as her sends have completed. */
static void outrun_a_slow_receiver(void)
{
	enum {
		EACH_LIFE = 2500,
		LIVES = 3
	};
	struct node *me;

	need_chosen_addresses();
	fork_ranks(2);
	me = open_ranks(NULL);
	ranks.progress = NULL;
	for (uint64_t i = 0; i < (uint64_t) EACH_LIFE * LIVES; i++) {
		if (ranks.rank) {
			CHECK_EQ(receive_number(me), i);
			if (i % 100 == 0)
				usleep(10000);
			continue;
		}
		send_number(me, bob, i);
		if ((i + 1) % EACH_LIFE == 0)
			me = reopen_node(me);
	}
}

TEST(restarts, a_sender_that_outruns_its_receiver_on_the_network)
{
	outrun_a_slow_receiver();
}

TEST(restarts, a_sender_that_outruns_its_receiver_on_one_host)
{
	allow_same_node();
	outrun_a_slow_receiver();
}

struct round {
	int victim;
	int signal;
	const struct pairing *pair;
	size_t len;
	double delay;
};

/* Alice and the victim exchange messages until she signals it. */
static void exchange_until_signalled(const struct round *round,
				     struct ft_buf *in, struct op *ops[2])
{
	struct node *me = node_of_rank(ranks.rank);
	struct node *peer = me == alice ? node_of_rank(round->victim) : alice;
	struct ft_buf *out = filled(round->pair->from, round->len, 1);

	introduce(alice, node_of_rank(round->victim));
	for (double at = ft_now() + round->delay;;) {
		ft_buf_blank(in);
		ops[0] = post_trecv(me, peer, in, TAG);
		ops[1] = post_tsend(me, peer, out, TAG);
		while (!ops[0]->count || !ops[1]->count) {
			progress();
			if (me == alice && ft_now() > at) {
				CHECK_OK(kill(ranks.pids[round->victim],
					      round->signal));
				return;
			}
		}
		CHECK(ft_buf_check(in, round->len, 1));
	}
}

static void exchange_once(const struct round *round)
{
	struct node *me = ranks.rank ? bob : alice,
		    *peer = ranks.rank ? alice : bob;
	struct ft_buf *in = blank(round->pair->to, round->len);
	struct op *recv = post_trecv(me, peer, in, TAG);

	EXPECT_DONE(post_tsend(me, peer,
			       filled(round->pair->from, round->len, 2), TAG));
	EXPECT_DONE(recv);
	CHECK(ft_buf_check(in, round->len, 2));
}

/* Ranks that are not needed yet sleep on their socket. */
static void call_up(int rank)
{
	char go = 0;

	if (!ranks.rank)
		ft_ranks_send(&ranks, rank, &go, 1);
	else if (ranks.rank == rank)
		ft_ranks_recv(&ranks, 0, &go, 1);
}

static void play(const struct round *round)
{
	struct ft_buf *in = NULL;
	struct op *ops[2] = {NULL};

	call_up(round->victim);
	if (!ranks.rank || ranks.rank == round->victim) {
		in = blank(round->pair->to, round->len);
		exchange_until_signalled(round, in, ops);
	}
	/* Whatever the victim was in the middle of, the others can talk. */
	call_up(1);
	if (ranks.rank < 2)
		exchange_once(round);
	if (!in)
		return;
	ft_ranks_kill(&ranks, round->victim);
	AWAIT(ops[0]->count && ops[1]->count);
	CHECK(ops[0]->done.err || ft_buf_check(in, round->len, 1));
}

TEST(restarts, neighbours_are_killed_and_stopped_at_random_points)
{
	static const size_t sizes[] = {8, 3000, 16000, LARGE};
	uint64_t random = test_seed();

	allow_same_node();
	fork_ranks(10);
	open_ranks(NULL);
	ranks.progress = NULL;
	for (int victim = 2; victim < ranks.size; victim++) {
		struct round round = {victim,
				      victim / 4 % 2 ? SIGSTOP : SIGKILL,
				      &pairings[victim % 4]};

		round.len = sizes[ft_random(&random) % FT_COUNT(sizes)];
		round.delay = (double) (ft_random(&random) % 20000) / 1e6;
		play(&round);
	}
}
