/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Messages out of an allocation that the receiver has mapped already. */

#include "harness.h"

#define COUNT 48
#define STRIDE (20 * FT_KIB)
#define TAG 5

static struct node *me;
/* At alice the source, and at bob the sink. */
static struct ft_buf *whole;

static uint64_t loans(void)
{
	return ft_stat(me->ep, "loans");
}

static struct ft_buf *slice(int index, size_t len)
{
	static struct ft_buf part;

	part = *whole;
	part.ptr += index * STRIDE;
	part.len = len;
	return &part;
}

static void map_once(void)
{
	me = open_ipc_ranks();
	whole = me == alice ? filled(FT_DEVICE, COUNT * STRIDE, 1)
			    : blank(FT_DEVICE, COUNT * STRIDE);
	EXPECT_DONE(me == alice ? post_tsend(me, bob, whole, TAG)
				: post_trecv(me, alice, whole, TAG));
	CHECK_EQ(loans(), 0);
	if (me == bob)
		ft_buf_blank(whole);
}

TEST(loans, a_burst_of_mixed_lengths_lands_in_its_places)
{
	struct op *ops[COUNT] = {0};
	uint64_t random = test_seed();
	size_t lens[COUNT];

	map_once();
	for (int i = 0; i < COUNT; i++)
		lens[i] = STRIDE - ft_random(&random) % 3 * 1001;
	for (int i = 0; me == bob && i < COUNT; i++)
		ops[i] = post_trecv(me, alice, slice(COUNT - 1 - i, STRIDE),
				    TAG);
	barrier();
	for (int i = 0; me == alice && i < COUNT; i++)
		ops[i] = post_tsend(me, bob, slice(i, lens[i]), TAG);
	for (int i = 0; i < COUNT; i++) {
		EXPECT_DONE(ops[i]);
		CHECK(me == alice || ops[i]->done.len == lens[i]);
		CHECK(me == alice ||
		      ft_buf_check_at(whole, (COUNT - 1 - i) * STRIDE, lens[i],
				      1, i * STRIDE));
	}
	CHECK_EQ(loans(), COUNT);
	CHECK_EQ((me == alice ? tally_sent : tally_received)(me)
			 .messages[PATH_IPC],
		 COUNT + 1);
	CHECK(ft_buf_check_guards(whole));
}

/* Only the sink's buffers differ, so the source lends every time. */
TEST(loans, a_sink_that_cannot_map_gets_the_data_another_way)
{
	static const enum ft_mem kinds[] = {FT_DEVICE,	FT_HOST,   FT_DEVICE,
					    FT_MANAGED, FT_PINNED, FT_POOL};
	struct ft_buf *ins[FT_COUNT(kinds)] = {0};
	struct op *ops[FT_COUNT(kinds)] = {0};

	map_once();
	for (size_t i = 0; me == bob && i < FT_COUNT(kinds); i++) {
		ins[i] = blank(kinds[i], STRIDE);
		ops[i] = post_trecv(me, alice, ins[i], TAG);
	}
	barrier();
	for (size_t i = 0; me == alice && i < FT_COUNT(kinds); i++)
		ops[i] = post_tsend(me, bob, slice((int) i, STRIDE), TAG);
	for (size_t i = 0; i < FT_COUNT(kinds); i++) {
		EXPECT_DONE(ops[i]);
		CHECK(me == alice ||
		      ft_buf_check_at(ins[i], 0, STRIDE, 1, i * STRIDE));
	}
	CHECK_EQ(loans(), me == alice ? FT_COUNT(kinds) : 3);
}

TEST(loans, small_ones_resume_after_a_sink_could_not_map)
{
	struct op *ops[COUNT] = {0};
	uint64_t before;

	no_progress_thread();
	map_once();
	EXPECT_DONE(me == alice ? post_tsend(me, bob, slice(0, STRIDE), TAG)
				: post_trecv(me, alice, blank(FT_HOST, STRIDE),
					     TAG));
	usleep(20000);
	for (int i = 0; me == bob && i < COUNT; i++)
		ops[i] = post_trecv(me, alice, slice(i, 8), TAG);
	barrier();
	progress();
	before = loans();
	for (int i = 0; me == alice && i < COUNT; i++)
		ops[i] = post_tsend(me, bob, slice(i, 8), TAG);
	CHECK(me == bob || loans() > before);
	for (int i = 0; i < COUNT; i++) {
		EXPECT_DONE(ops[i]);
		CHECK(ft_buf_check_at(whole, i * STRIDE, 8, 1, i * STRIDE));
	}
}

TEST(loans, a_short_receive_is_truncated)
{
	static const size_t lens[] = {STRIDE - 1, 100, 0};

	map_once();
	EACH(len, lens) {
		struct ft_buf *in;

		if (me == alice) {
			EXPECT_DONE(post_tsend(me, bob, slice(1, STRIDE), TAG));
			continue;
		}
		in = blank(FT_DEVICE, *len);
		CHECK_EQ(EXPECT_END(post_trecv(me, alice, in, TAG), FI_ETRUNC)
				 ->done.olen,
			 STRIDE - *len);
		CHECK(ft_buf_check_at(in, 0, *len, 1, STRIDE));
		CHECK(ft_buf_check_guards(in));
	}
	CHECK_EQ(loans(), me == alice ? 3 : 2);
}

TEST(loans, small_ones_end_without_a_match)
{
	enum {
		LEN = 10000
	};
	struct op *ops[COUNT] = {0};

	map_once();
	for (int i = 0; me == alice && i < COUNT; i++)
		ops[i] = post_tsend(me, bob, slice(i, LEN), TAG);
	for (int i = 0; me == alice && i < COUNT; i++)
		EXPECT_DONE(ops[i]);
	if (me == alice) {
		CHECK_EQ(loans(), COUNT);
		ft_buf_blank(whole);
	}
	barrier();
	for (int i = 0; me == bob && i < COUNT; i++) {
		EXPECT_DONE(post_trecv(me, alice, slice(i, LEN), TAG));
		CHECK(ft_buf_check_at(whole, i * STRIDE, LEN, 1, i * STRIDE));
	}
}

TEST(loans, a_failed_copy_is_reported_at_both_ends)
{
	need_simulator();
	map_once();
	if (me == bob)
		simulator()->fail("cuMemcpyDtoDAsync", 1,
				  CUDA_ERROR_INVALID_VALUE, 1);
	for (int round = 0; round < 2; round++)
		EXPECT_END(
			me == alice
				? post_tsend(me, bob, slice(0, STRIDE), TAG)
				: post_trecv(me, alice, slice(0, STRIDE), TAG),
			round ? 0 : ANY_ERROR);
	CHECK(me == alice || ft_buf_check(whole, STRIDE, 1));
	CHECK_EQ(loans(), 2);
}

/* Its memory is its own again, so what the copy reads may be anything. */
TEST(loans, a_receive_fails_if_its_sender_closes_during_the_copy)
{
	struct op *recv = NULL;

	no_progress_thread();
	map_once();
	if (me == alice)
		post_tsend(me, bob, slice(0, STRIDE), TAG);
	else
		await_unexpected(me, TAG);
	barrier();
	ranks.progress = NULL;
	barrier();
	if (me == bob) {
		recv = new_op();
		CHECK_OK(fi_trecv(me->ep, whole->ptr, STRIDE, NULL,
				  FI_ADDR_UNSPEC, TAG, 0, recv));
		CHECK_EQ(loans(), 1);
	}
	barrier();
	if (me == alice)
		close_node(me);
	barrier();
	if (recv)
		EXPECT_END(recv, FI_ECONNRESET);
}

TEST(loans, a_lone_one_takes_the_kernel_on_a_shared_gpu)
{
	static const size_t lens[] = {1, 15, 4096, 4097, STRIDE - 1};
	struct op *ops[COUNT] = {0};
	uint64_t before;

	no_progress_thread();
	map_once();
	for (int round = 0; round < 8; round++) {
		for (int i = 0; i < 8; i++)
			ops[i] = me == alice
					 ? post_tsend(me, bob, slice(i, STRIDE),
						      TAG)
					 : post_trecv(me, alice,
						      slice(i, STRIDE), TAG);
		ranks.progress = NULL;
		for (int i = 0; me == alice && i < 2; i++)
			progress();
		barrier();
		for (int i = 0; i < 8; i++)
			EXPECT_DONE(ops[i]);
		settle();
	}
	before = ft_stat(me->ep, "copy_kernels");
	EACH(len, lens) {
		struct ft_buf *in;

		if (me == alice) {
			EXPECT_DONE(post_tsend(me, bob, slice(1, STRIDE), TAG));
			continue;
		}
		in = blank(FT_DEVICE, *len);
		EXPECT_END(post_trecv(me, alice, in, TAG), FI_ETRUNC);
		CHECK(ft_buf_check_at(in, 0, *len, 1, STRIDE));
		CHECK(ft_buf_check_guards(in));
	}
	CHECK_EQ(ft_stat(me->ep, "copy_kernels") - before,
		 me == bob ? FT_COUNT(lens) : 0);
}

static void earn_mailboxes(void)
{
	for (int i = 0; i < 20; i++)
		introduce(alice, bob);
	CHECK_GE(ft_stat(me->ep, "mailbox_packets"), 1);
}

TEST(loans, a_burst_asks_the_driver_about_its_allocation_once)
{
	struct op *ops[COUNT] = {0};
	uint64_t first = 0;

	need_simulator();
	no_progress_thread();
	map_once();
	earn_mailboxes();
	ranks.progress = NULL;
	barrier();
	/* An unread packet might be a FIN, after which she could have freed. */
	if (me == alice)
		progress();
	for (int i = 0; i < COUNT; i++) {
		ops[i] = me == alice
				 ? post_tsend(me, bob, slice(i, STRIDE), TAG)
				 : post_trecv(me, alice, slice(i, STRIDE), TAG);
		if (!i)
			first = simulator()->calls("cuPointerGetAttributes");
	}
	CHECK_EQ(simulator()->calls("cuPointerGetAttributes"), first);
	barrier();
	for (int i = 0; i < COUNT; i++)
		EXPECT_DONE(ops[i]);
	CHECK(ft_buf_check(whole, whole->len, 1));
}

/* She learns from bob that he has it, and reads no completion. */
TEST(loans, an_allocation_may_be_replaced_between_two_polls)
{
	struct op *sends[2] = {0};

	map_once();
	earn_mailboxes();
	ranks.progress = NULL;
	barrier();
	for (int seed = 1; seed <= 2; seed++) {
		if (me == alice) {
			sends[seed - 1] = post_tsend(me, bob, whole, TAG);
		} else if (seed == 1) {
			EXPECT_DONE(post_trecv(me, alice, whole, TAG));
		}
		barrier();
		if (me == alice && seed == 1) {
			release(whole);
			whole = filled(FT_DEVICE, COUNT * STRIDE, 2);
		}
	}
	if (me == alice) {
		EXPECT_DONE(sends[0]);
		EXPECT_DONE(sends[1]);
	} else {
		EXPECT_DONE(post_trecv(me, alice, whole, TAG));
	}
	CHECK(ft_buf_check(whole, whole->len, 2));
}

TEST(loans, a_range_past_the_allocation_is_refused_in_a_burst_too)
{
	struct op *first;
	char *last;

	map_once();
	earn_mailboxes();
	last = whole->ptr + whole->len - 1;
	first = me == alice ? post_tsend(me, bob, whole, TAG)
			    : post_trecv(me, alice, whole, TAG);
	CHECK_EQ(me == alice ? fi_tsend(me->ep, last, 64 * FT_MIB, NULL,
					addr_of(me, bob), TAG, NULL)
			     : fi_trecv(me->ep, last, 64 * FT_MIB, NULL,
					FI_ADDR_UNSPEC, TAG, 0, NULL),
		 -FI_EINVAL);
	EXPECT_DONE(first);
}
