/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The address vector: both types, removal, and addresses that recur. */

#include "harness.h"

static void remove_peer(struct node *node, struct node *peer)
{
	fi_addr_t addr = addr_of(node, peer);

	CHECK_OK(fi_av_remove(node->ft.av, &addr, 1, 0));
	node->addrs[peer->index] = FI_ADDR_NOTAVAIL;
}

TEST(addresses, both_types_insert_look_up_and_carry_traffic)
{
	static const enum fi_av_type types[] = {FI_AV_TABLE, FI_AV_MAP};

	EACH(type, types) {
		struct ft_name found = {0};
		size_t len = sizeof(found);
		char text[256];

		open_pair(&(struct ft_opts){.av_type = *type});
		CHECK(*type == FI_AV_MAP ||
		      (addr_of(alice, alice) == 0 && addr_of(alice, bob) == 1));
		CHECK_OK(fi_av_lookup(alice->ft.av, addr_of(alice, bob), &found,
				      &len));
		CHECK(!memcmp(&found, &bob->name, len));
		len = sizeof(text);
		CHECK(*fi_av_straddr(alice->ft.av, &found, text, &len));
		TRANSFER(alice, bob, FT_DEVICE, FT_DEVICE, LARGE);
	}
}

TEST(addresses, inserting_twice_gives_the_same_peer)
{
	struct ft_buf *in = blank(FT_HOST, 8);

	open_pair(NULL);
	for (int i = 0; i < 3; i++) {
		alice->addrs[bob->index] = FI_ADDR_NOTAVAIL;
		post_tsend(alice, bob, filled(FT_HOST, 8, i), 1);
	}
	for (int i = 0; i < 3; i++) {
		bob->addrs[alice->index] = FI_ADDR_NOTAVAIL;
		EXPECT_DONE(post_trecv(bob, alice, in, 1));
		CHECK(ft_buf_check(in, 8, i));
	}
}

TEST(addresses, a_removed_one_is_refused_and_can_return)
{
	open_pair(NULL);
	for (int round = 0; round < 4; round++) {
		fi_addr_t old = addr_of(alice, bob);

		TRANSFER(alice, bob, FT_DEVICE, FT_DEVICE, LARGE);
		TRANSFER(bob, alice, FT_HOST, FT_HOST, SMALL);
		remove_peer(alice, bob);
		CHECK_EQ(fi_tinject(alice->ep, NULL, 0, old, 1), -FI_EINVAL);
		if (round % 2)
			remove_peer(bob, alice);
	}
}

TEST(addresses, a_reused_index_names_the_new_peer)
{
	struct node *carol;
	fi_addr_t old;

	open_pair(NULL);
	carol = open_node(NULL);
	introduce(alice, bob);
	old = addr_of(alice, bob);
	remove_peer(alice, bob);
	CHECK_EQ(addr_of(alice, carol), old);
	introduce(alice, carol);

	post_tsend(bob, alice, blank(FT_HOST, 8), 1);
	await_unexpected(alice, 1);
	EXPECT_PENDING(RECV(alice, carol, .tag = 1));
}

TEST(addresses, a_new_endpoint_at_an_old_address)
{
	if (!strstr(ft_provider(), "tcp"))
		cr_skip_test("this needs a core whose address we can choose");
	open_pair(NULL);
	for (int round = 0; round < 2; round++) {
		introduce(bob, alice);
		TRANSFER(alice, bob, FT_DEVICE, FT_DEVICE, LARGE);
		bob = reopen_node(bob);
		settle();
		allow_same_node();
	}
	introduce(bob, alice);
}
