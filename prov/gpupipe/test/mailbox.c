/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The queues that carry a busy neighbour's packets in place of shm. */

#include <sys/resource.h>

#include "harness.h"
#include "mem/mailbox.h"

#define CHATTER 40
#define TAG 3

/* Each word is the head that its place will want in the next lap. */
static uint64_t forgery(uint64_t position)
{
	return gpupipe_mail_stamp(position + GPUPIPE_MAILBOX_BYTES) << 32 | 8;
}

static bool write_mail(struct gpupipe_mailbox *box, size_t words)
{
	uint64_t *at = gpupipe_mailbox_claim(box, words * 8);

	for (size_t i = 0; at && i < words; i++)
		at[i] = forgery(box->position + 8 + i * 8);
	if (at)
		gpupipe_mailbox_publish(box, words * 8);
	return at;
}

static size_t random_words(uint64_t random)
{
	return ft_random(&random) %
	       (ft_random(&random) % 8 ? 40 : GPUPIPE_MAIL_MAX / 8 + 1);
}

TEST(mailbox, gives_back_what_was_put_in_whatever_it_holds)
{
	static struct gpupipe_mailbox_memory memory;
	/* The stamps wrap on the way. */
	uint64_t start = (1ULL << 38) - 5 * GPUPIPE_MAILBOX_BYTES;
	struct gpupipe_mailbox writer = {&memory, start, start},
			       reader = writer;
	uint64_t random = test_seed(), written = 0, read = 0, full = 0;

	memory.read = start;
	for (int step = 0; step < 40000; step++) {
		const uint64_t *mail;
		size_t len;

		if (ft_random(&random) % 8 < (step / 500 % 2 ? 6U : 2U)) {
			bool fitted =
				write_mail(&writer, random_words(written));

			CHECK(fitted || written > read);
			written += fitted;
			full += !fitted;
			continue;
		}
		mail = gpupipe_mailbox_peek(&reader, &len);
		CHECK_EQ(!mail, written == read);
		if (!mail)
			continue;
		CHECK_EQ(len, random_words(read++) * 8);
		for (size_t i = 0; i < len / 8; i++)
			CHECK_EQ(mail[i], forgery(reader.position + 8 + i * 8));
		gpupipe_mailbox_pop(&reader, len);
	}
	CHECK_GE(full, 100);
}

static void chat(struct node *one, struct node *other)
{
	introduce(one, other);
	for (int i = 0; i < CHATTER; i++) {
		TRANSFER(one, other, .len = 8);
		TRANSFER(other, one, .len = 8);
	}
}

static uint64_t mailed(struct node *node)
{
	return ft_stat(node->ep, "mailbox_packets");
}

static void open_chatty_pair(void)
{
	allow_same_node();
	open_pair(NULL);
	chat(alice, bob);
	CHECK_GE(mailed(alice), 1);
}

TEST(mailbox, carries_every_pairing_between_busy_ranks)
{
	static const size_t sizes[] = {0,    8,	    9,	   4096,
				       4097, 16384, 16385, LARGE};
	struct node *me = open_local_ranks();

	CHECK_EQ(ft_stat(me->ep, "mailboxes"), 0);
	chat(alice, bob);
	CHECK_EQ(ft_stat(me->ep, "mailboxes"), 1);
	EACH(pair, pairings) {
		EACH(len, sizes) {
			uint64_t before = mailed(me);

			TRANSFER(alice, bob, pair->from, pair->to, *len);
			TRANSFER(bob, alice, pair->from, pair->to, *len,
				 .unexpected = true);
			CHECK_GE(mailed(me), before + 1);
		}
	}
	CHECK_EQ(fallbacks(me), 0);
}

TEST(mailbox, when_full_small_packets_spill_and_order_is_kept)
{
	enum {
		COUNT = 600,
		INJECTS = 560
	};
	struct ft_buf *out, *in;
	uint64_t before;

	open_chatty_pair();
	out = filled(FT_HOST, COUNT + 10000, 1);
	in = blank(FT_HOST, 10000);
	for (int round = 0; round < 2; round++) {
		before = mailed(alice);
		bob->paused = true;
		for (int i = 0; i < INJECTS; i++)
			POST(fi_tinject(alice->ep, out->ptr + i, 250,
					addr_of(alice, bob), TAG));
		CHECK_GE(mailed(alice) - before, 400);
		CHECK_LE(mailed(alice) - before, INJECTS - 100);
		for (int i = INJECTS; i < COUNT; i++)
			post_tsend(alice, bob,
				   &(struct ft_buf){out->ptr + i,
						    i % 2 ? 250 : in->len},
				   TAG);
		bob->paused = false;
		for (int i = 0; i < COUNT; i++) {
			size_t len = i < INJECTS || i % 2 ? 250 : in->len;

			CHECK_EQ(EXPECT_DONE(post_trecv(bob, alice, in, TAG))
					 ->done.len,
				 len);
			CHECK(ft_buf_check_at(in, 0, len, 1, i));
		}
	}
}

TEST(mailbox, a_full_one_holds_up_no_inject)
{
	enum {
		COUNT = 24
	};
	struct ft_buf *out = filled(FT_HOST, 8 * FT_KIB, 1),
		      *in = blank(FT_HOST, out->len);

	open_chatty_pair();
	bob->paused = true;
	for (int i = 0; i < COUNT; i++)
		post_tsend(alice, bob, out, TAG);
	CHECK_OK(fi_tinject(alice->ep, out->ptr, 8, addr_of(alice, bob), TAG));
	bob->paused = false;
	for (int i = 0; i <= COUNT; i++) {
		size_t len = i < COUNT ? out->len : 8;

		CHECK_EQ(EXPECT_DONE(post_trecv(bob, alice, in, TAG))->done.len,
			 len);
		CHECK(ft_buf_check_at(in, 0, len, 1, 0));
	}
}

TEST(mailbox, is_read_before_a_successor_is_met)
{
	enum {
		COUNT = 800
	};
	struct ft_buf *out = filled(FT_HOST, COUNT + 8, 1),
		      *in = blank(FT_HOST, 8);
	struct node *heir;

	open_chatty_pair();
	if (alice->ft.info->addr_format != FI_SOCKADDR_IN ||
	    strstr(ft_provider(), "strict"))
		cr_skip_test("this needs a core whose IPv4 address can be set");
	bob->paused = true;
	for (int i = 0; i < COUNT; i++)
		CHECK_OK(fi_tinject(alice->ep, out->ptr + i, 8,
				    addr_of(alice, bob), TAG));
	heir = reopen_node(alice);
	post_tsend(heir, bob, &(struct ft_buf){out->ptr + COUNT, 8}, TAG);
	settle();
	bob->paused = false;
	for (int i = 0; i <= COUNT; i++) {
		EXPECT_DONE(post_trecv(bob, NULL, in, TAG));
		CHECK(ft_buf_check_at(in, 0, 8, 1, i));
	}
}

TEST(mailbox, no_more_are_made_than_the_setting_allows)
{
	struct node *carol;

	ft_setting("MAILBOXES", "1");
	open_chatty_pair();
	carol = open_node(NULL);
	chat(carol, bob);
	CHECK_EQ(ft_stat(bob->ep, "mailboxes"), 1);
	CHECK_EQ(mailed(carol), 0);
}

TEST(mailbox, none_at_either_end_keeps_packets_on_shm)
{
	struct node *me;

	allow_same_node();
	if (fork_ranks(2))
		ft_setting("MAILBOXES", "0");
	me = open_ranks(NULL);
	chat(alice, bob);
	CHECK_EQ(ft_stat(me->ep, "mailboxes") + mailed(me), 0);
}

TEST(mailbox, without_a_descriptor_for_one_shm_goes_on)
{
	struct rlimit before, none;

	allow_same_node();
	open_pair(NULL);
	introduce(alice, bob);
	introduce(alice, bob);
	CHECK_OK(getrlimit(RLIMIT_NOFILE, &before));
	none = (struct rlimit){0, before.rlim_max};
	CHECK_OK(setrlimit(RLIMIT_NOFILE, &none));
	chat(alice, bob);
	CHECK_OK(setrlimit(RLIMIT_NOFILE, &before));
	CHECK_EQ(ft_stat(bob->ep, "fallbacks.mailbox_unavailable"), 1);
	CHECK_EQ(mailed(alice), 0);
}

TEST(mailbox, what_it_holds_outlives_a_killed_sender)
{
	struct node *me = open_local_ranks();
	struct ft_buf *buf = blank(FT_HOST, SMALL);

	chat(alice, bob);
	ranks.progress = NULL;
	barrier();
	for (uint64_t i = 0; me == bob && i < 200; i++) {
		ft_buf_fill(buf, i);
		CHECK_OK(fi_tinject(me->ep, buf->ptr, SMALL, addr_of(me, alice),
				    TAG));
	}
	barrier();
	while (me == bob)
		pause();
	ft_ranks_kill(&ranks, 1);
	for (uint64_t i = 0; i < 200; i++) {
		EXPECT_DONE(post_trecv(me, bob, buf, TAG));
		CHECK(ft_buf_check(buf, SMALL, i));
	}
	EXPECT_END(post_trecv(me, bob, buf, TAG), ANY_ERROR);
}

static size_t shared_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	size_t count = 0;
	char line[512];

	CHECK(maps);
	while (fgets(line, sizeof(line), maps))
		count += !!strstr(line, "memfd:ofi_gpupipe");
	fclose(maps);
	return count;
}

TEST(mailbox, both_go_when_a_peer_closes)
{
	struct op *send;

	open_chatty_pair();
	CHECK_EQ(shared_mappings(), 4);
	send = post_tsend(alice, bob, filled(FT_HOST, LARGE, 1), TAG);
	await_unexpected(bob, TAG);
	close_node(bob);
	EXPECT_END(send, ANY_ERROR);
	AWAIT(!shared_mappings());
}
