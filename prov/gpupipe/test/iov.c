/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Iovs that mix host and device memory, cut differently at each end. */

#include "harness.h"

static void move(const struct scatter *out, const struct scatter *in,
		 bool untagged)
{
	struct op *send = new_op(), *recv = new_op();
	fi_addr_t to = addr_of(alice, bob);

	if (untagged) {
		POST(fi_recvv(bob->ep, in->iov, NULL, in->count, FI_ADDR_UNSPEC,
			      recv));
		POST(fi_sendv(alice->ep, out->iov, NULL, out->count, to, send));
	} else {
		POST(fi_tsendv(alice->ep, out->iov, NULL, out->count, to, 1,
			       send));
		await_unexpected(bob, 1);
		POST(fi_trecvv(bob->ep, in->iov, NULL, in->count,
			       FI_ADDR_UNSPEC, 1, 0, recv));
	}
	EXPECT_END(recv, in->len < out->len ? FI_ETRUNC : 0);
	EXPECT_DONE(send);
	CHECK_EQ(recv->done.len, MIN(in->len, out->len));
}

static void every_mix(void)
{
	static const size_t sizes[] = {3, SMALL, 5000, 70000, LARGE};
	uint64_t random = test_seed();

	open_pair(NULL);
	CHECK_GE(alice->ft.info->tx_attr->iov_limit, SCATTER_MAX);
	for (unsigned mix = 0; mix < 256; mix++) {
		size_t len = sizes[mix % FT_COUNT(sizes)];
		size_t room = len + (ft_random(&random) % 3 - 1) * (len / 3);
		struct scatter out =
			scatter_new(len, 4 - mix % 3, mix, &random);
		struct scatter in =
			scatter_new(room, 4 - mix % 7 / 2, mix >> 4, &random);

		describe("mix %#x, %zu bytes into %zu", mix, len, room);
		scatter_fill(&out, mix);
		move(&out, &in, ft_random(&random) & 1);
		CHECK(scatter_check(&in, MIN(len, room), mix));
		scatter_release(&out);
		scatter_release(&in);
	}
	CHECK_EQ(ft_stat(bob->ep, "received.eager.messages") > 0, true);
	CHECK_EQ(ft_stat(bob->ep, "received.direct.messages") > 0, true);
}

TEST(iov, every_mix_between_hosts)
{
	every_mix();
}

TEST(iov, every_mix_on_one_host)
{
	allow_same_node();
	every_mix();
}

TEST(iov, none_at_all_is_an_empty_message)
{
	struct op *send = new_op(), *recv = new_op();

	open_pair(NULL);
	POST(fi_trecvv(bob->ep, NULL, NULL, 0, FI_ADDR_UNSPEC, 1, 0, recv));
	POST(fi_tsendv(alice->ep, NULL, NULL, 0, addr_of(alice, bob), 1, send));
	CHECK_EQ(EXPECT_DONE(recv)->done.len, 0);
	EXPECT_DONE(send);
}
