/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Which receive a message lands in. */

#include "harness.h"

static void expect_data(struct op *recv, const struct ft_buf *buf, size_t len,
			uint64_t seed)
{
	EXPECT_DONE(recv);
	CHECK_EQ(recv->done.len, len);
	CHECK(ft_buf_check(buf, len, seed));
}

TEST(matching, each_of_64_tag_bits_counts)
{
	struct ft_buf *in[64];
	struct op *recvs[64];

	open_pair(NULL);
	for (int bit = 0; bit < 64; bit++) {
		in[bit] = blank(FT_HOST, 8);
		recvs[bit] = post_trecv(bob, NULL, in[bit], 1ULL << bit);
	}
	for (int bit = 63; bit >= 0; bit--) {
		post_tsend(alice, bob, filled(FT_HOST, 8, bit), 1ULL << bit);
		expect_data(recvs[bit], in[bit], 8, bit);
		CHECK_EQ(recvs[bit]->done.tag, 1ULL << bit);
	}
}

TEST(matching, the_oldest_fitting_receive_wins)
{
	static const struct {
		uint64_t tag, ignore;
		bool directed;
	} fitting[] = {
		{0x1200, 0xff, false}, {0x1234, 0, true},      {0, ~0ULL, true},
		{0x1234, 0, false},    {0xff34, 0xff00, true},
	};
	struct ft_buf *in[FT_COUNT(fitting)];
	struct op *recvs[FT_COUNT(fitting)], *misfit;

	open_pair(NULL);
	misfit = RECV(bob, .tag = 0x1300, .ignore = 0xff);
	for (size_t i = 0; i < FT_COUNT(fitting); i++) {
		in[i] = blank(FT_HOST, 8);
		recvs[i] = RECV(bob, fitting[i].directed ? alice : NULL, in[i],
				.tag = fitting[i].tag,
				.ignore = fitting[i].ignore);
	}
	for (size_t i = 0; i < FT_COUNT(fitting); i++) {
		post_tsend(alice, bob, filled(FT_HOST, 8, i), 0x1234);
		expect_data(recvs[i], in[i], 8, i);
		CHECK_EQ(recvs[i]->done.tag, 0x1234);
	}
	EXPECT_PENDING(misfit);
}

/* A host message is ready at once, and must still wait for a device one. */
TEST(matching, send_order_holds_across_sizes_and_memory)
{
	static const size_t sizes[] = {LARGE, 8, 3000, 0, 20000};
	enum {
		COUNT = 40
	};
	struct op *sends[COUNT];

	open_pair(NULL);
	for (int untagged = 0; untagged < 2; untagged++) {
		struct ft_buf *out[COUNT];

		for (int i = 0; i < COUNT; i++)
			out[i] =
				filled(host_and_device[i % 2], sizes[i % 5], i);
		for (int i = 0; i < COUNT; i++)
			sends[i] = SEND(alice, bob, out[i], untagged);
		for (int i = 0; i < COUNT; i++) {
			struct ft_buf *in =
				blank(host_and_device[i / 2 % 2], LARGE);

			expect_data(RECV(bob, NULL, in, untagged), in,
				    sizes[i % 5], i);
			EXPECT_DONE(sends[i]);
			release(in);
		}
	}
}

TEST(matching, tagged_and_untagged_never_meet)
{
	struct ft_buf *in = blank(FT_HOST, 8);
	struct op *any_tag, *send, *recv;

	open_pair(NULL);
	any_tag = RECV(bob, .buf = in, .ignore = ~0ULL);
	send = post_send(alice, bob, filled(FT_HOST, 8, 1));
	EXPECT_PENDING(any_tag);
	recv = post_recv(bob, NULL, in);
	expect_data(recv, in, 8, 1);
	CHECK_EQ(recv->done.flags, FI_MSG | FI_RECV);
	CHECK_EQ(EXPECT_DONE(send)->done.flags, FI_MSG | FI_SEND);

	recv = post_recv(alice, NULL, in);
	post_tsend(bob, alice, in, 0);
	EXPECT_PENDING(recv);
}

TEST(matching, a_directed_receive_takes_only_its_source)
{
	struct ft_opts opts = {.caps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV |
				       FI_SOURCE};
	struct node *carol;

	open_pair(&opts);
	carol = open_node(&opts);
	addr_of(bob, alice);
	for (int untagged = 0; untagged < 2; untagged++) {
		EACH(len, small_and_large) {
			struct ft_buf *in = blank(FT_HOST, *len);
			struct op *recv = RECV(bob, carol, in, untagged);

			SEND(alice, bob, filled(FT_HOST, *len, 1), untagged);
			EXPECT_PENDING(recv);
			SEND(carol, bob, filled(FT_HOST, *len, 2), untagged);
			expect_data(recv, in, *len, 2);
			CHECK_EQ(recv->source, addr_of(bob, carol));

			recv = RECV(bob, NULL, in, untagged);
			expect_data(recv, in, *len, 1);
			CHECK_EQ(recv->source, addr_of(bob, alice));
		}
	}
}

TEST(matching, the_source_is_ignored_without_directed_receive)
{
	struct ft_buf *in = blank(FT_HOST, 8);
	struct op *recv;

	open_pair(&(struct ft_opts){.caps = FI_TAGGED});
	recv = post_trecv(bob, bob, in, 1);
	post_tsend(alice, bob, filled(FT_HOST, 8, 1), 1);
	expect_data(recv, in, 8, 1);
}

TEST(matching, a_message_may_come_before_its_sender_is_inserted)
{
	struct ft_opts opts = {.caps = FI_TAGGED | FI_DIRECTED_RECV |
				       FI_SOURCE};
	struct ft_buf *in = blank(FT_DEVICE, LARGE);
	struct op *recv;

	open_pair(&opts);
	for (uint64_t tag = 0; tag < 3; tag++)
		post_tsend(alice, bob, filled(FT_DEVICE, LARGE, tag), tag);
	await_unexpected(bob, 2);

	recv = post_trecv(bob, NULL, in, 0);
	expect_data(recv, in, LARGE, 0);
	CHECK_EQ(recv->source, FI_ADDR_NOTAVAIL);

	for (uint64_t tag = 1; tag < 3; tag++) {
		recv = post_trecv(bob, alice, in, tag);
		expect_data(recv, in, LARGE, tag);
		CHECK_EQ(recv->source, addr_of(bob, alice));
	}
}

TEST(matching, a_huge_receive_costs_nothing)
{
	struct ft_buf *in = blank(FT_HOST, SMALL);
	struct op *recv = new_op();

	open_pair(NULL);
	POST(fi_trecv(bob->ep, in->ptr, 64 * FT_GIB, NULL, FI_ADDR_UNSPEC, 1, 0,
		      recv));
	post_tsend(alice, bob, filled(FT_HOST, SMALL, 1), 1);
	expect_data(recv, in, SMALL, 1);
}
