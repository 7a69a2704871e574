/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "harness.h"

#define TRANSFER_TAG 0x7e57000000000000ULL

const size_t small_and_large[] = {SMALL, LARGE};

const char *path_name(enum path path)
{
	static const char *const names[PATH_END] = {
		"any", "eager", "direct", "read", "write", "pipeline", "ipc",
	};

	return names[path];
}

static bool nic_reaches(enum ft_mem kind)
{
	return ft_mem_on_host(kind) ||
	       (kind != FT_MANAGED && ft_env("FT_GPUDIRECT", NULL));
}

enum path network_path(enum ft_mem from, enum ft_mem to)
{
	if (nic_reaches(from))
		return nic_reaches(to) ? PATH_DIRECT : PATH_READ;
	return nic_reaches(to) ? PATH_WRITE : PATH_PIPELINE;
}

static struct tally take_tally(struct node *node, const char *direction)
{
	struct tally tally = {node, direction, {0}, {0}, {0}};

	for (int path = PATH_EAGER; node->ep && path < PATH_END; path++) {
		const char *name = path_name(path);

		tally.messages[path] =
			ft_stat(node->ep, "%s.%s.messages", direction, name);
		tally.bytes[path] =
			ft_stat(node->ep, "%s.%s.bytes", direction, name);
		tally.device_bytes[path] = ft_stat(
			node->ep, "%s.%s.device_bytes", direction, name);
	}
	return tally;
}

struct tally tally_sent(struct node *node)
{
	return take_tally(node, "sent");
}

struct tally tally_received(struct node *node)
{
	return take_tally(node, "received");
}

uint64_t total_messages(struct tally tally)
{
	uint64_t total = 0;

	EACH(count, tally.messages)
		total += *count;
	return total;
}

enum path expect_one_since(const struct tally *before, enum path path,
			   const struct ft_buf *buf, size_t len)
{
	struct tally now = take_tally(before->node, before->direction);
	enum path taken = PATH_ANY;

	for (int i = PATH_EAGER; i < PATH_END; i++) {
		if (now.messages[i] != before->messages[i])
			taken = i;
	}
	CHECK_EQ(total_messages(now) - total_messages(*before), 1);
	if (path != PATH_ANY && taken != path)
		FAIL("%s by %s, not %s: %s", now.direction, path_name(taken),
		     path_name(path), ft_stats_json(now.node->ep));
	CHECK_EQ(now.bytes[taken] - before->bytes[taken], len);
	CHECK_EQ(now.device_bytes[taken] - before->device_bytes[taken],
		 ft_mem_on_host(buf->kind) ? 0 : len);
	return taken;
}

/* One end of a transfer; it has no buffer if its node is another rank's. */
struct end {
	struct ft_buf *buf;
	struct tally before;
	struct op *op;
};

static struct end prepare(struct tally before, struct ft_buf *given,
			  enum ft_mem kind, size_t len)
{
	struct end end = {.before = before};

	if (before.node->ep)
		end.buf = given ?: blank(kind, len);
	return end;
}

static enum path finish(struct end *end, enum path path, uint64_t direction,
			const struct ft_buf *given)
{
	uint64_t kind_flags = FI_SEND | FI_RECV | FI_MSG | FI_TAGGED;

	EXPECT_DONE(end->op);
	CHECK_EQ(end->op->done.flags & kind_flags, FI_TAGGED | direction);
	path = expect_one_since(&end->before, path, end->buf, end->buf->len);
	if (!given)
		release(end->buf);
	return path;
}

enum path transfer(struct node *sender, struct node *receiver,
		   const struct transfer *what)
{
	static uint64_t serial[MAX_NODES];
	struct end tx = prepare(tally_sent(sender), what->source, what->from,
				what->len);
	struct end rx = prepare(tally_received(receiver), what->sink, what->to,
				what->len);
	int slot = ranks.size ? (sender->ep ? receiver : sender)->index : 0;
	uint64_t tag = TRANSFER_TAG + ++serial[slot];
	enum path path = what->path;

	describe("%zu bytes, %s to %s%s", what->len,
		 ft_mem_name(tx.buf ? tx.buf->kind : what->from),
		 ft_mem_name(rx.buf ? rx.buf->kind : what->to),
		 what->unexpected ? ", unexpected" : "");
	if (rx.buf && what->sink)
		ft_buf_blank(rx.buf);
	if (rx.buf && !what->unexpected)
		rx.op = post_trecv(receiver, sender, rx.buf, tag);
	if (tx.buf) {
		ft_buf_fill(tx.buf, tag);
		tx.op = post_tsend(sender, receiver, tx.buf, tag);
	}
	if (rx.buf && what->unexpected) {
		await_unexpected(receiver, tag);
		rx.op = post_trecv(receiver, sender, rx.buf, tag);
	}

	if (rx.buf) {
		EXPECT_DONE(rx.op);
		CHECK(ft_buf_check(rx.buf, what->len, tag));
		CHECK_EQ(rx.op->done.len, what->len);
		CHECK_EQ(rx.op->done.tag, tag);
		path = finish(&rx, path, FI_RECV, what->sink);
	}
	return tx.buf ? finish(&tx, path, FI_SEND, what->source) : path;
}

void introduce(struct node *one, struct node *other)
{
	TRANSFER(one, other, .len = 1);
	TRANSFER(other, one, .len = 1);
	settle();
}

struct node *open_local_ranks(void)
{
	struct node *mine;

	allow_same_node();
	fork_ranks(2);
	mine = open_ranks(NULL);
	introduce(alice, bob);
	return mine;
}

struct node *open_ipc_ranks(void)
{
	ft_setting("PROTOCOL", "ipc");
	return open_local_ranks();
}

uint64_t fallbacks(struct node *node)
{
	const char *at = strstr(ft_stats_json(node->ep), "\"fallbacks\"");
	uint64_t sum = 0;

	CHECK(at);
	for (at = strchr(at, '{'); *at != '}'; at++)
		if (*at == ':')
			sum += strtoull(at + 1, NULL, 10);
	return sum;
}
