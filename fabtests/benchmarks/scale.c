/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * gpupipe_scale addresses|peers|incast|messages [COUNT]: what ofi_gpupipe
 * costs as a job grows, on the network path over loopback tcp.
 */

#include <malloc.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

#define CORE "tcp;ofi_rxm"
#define OURS "ofi_gpupipe;tcp"
#define INCAST_MESSAGE (4 * FT_MIB)
#define WINDOW 50
#define STEPS 10

static struct ft_ranks ranks;
static fi_addr_t addrs[FT_MAX_RANKS];

static double heap_bytes(void)
{
	struct mallinfo2 heap = mallinfo2();

	return (double) (heap.uordblks + heap.hblkhd);
}

static void open_endpoint(struct ft_ep *ep, const char *provider)
{
	struct ft_opts opts = {.provider = provider, .caps = FI_TAGGED};

	FT_CHECK(ft_ep_open(ep, &opts));
}

static void join(struct ft_ep *ep, const char *provider)
{
	open_endpoint(ep, provider);
	ft_ranks_connect(&ranks, ep, addrs);
}

static void leave(struct ft_ep *ep)
{
	ft_ranks_barrier(&ranks);
	ranks.progress = NULL;
	FT_CHECK(ft_ep_close(ep));
}

static void start_send(const struct ft_ep *ep, const void *buf, size_t len,
		       int to)
{
	FT_POST(ep->cq,
		fi_tsend(ep->ep, buf, len, NULL, addrs[to], ranks.rank, NULL));
}

static void start_recv(const struct ft_ep *ep, void *buf, size_t len, int from)
{
	FT_POST(ep->cq, fi_trecv(ep->ep, buf, len, NULL, FI_ADDR_UNSPEC, from,
				 0, NULL));
}

/* The addresses are on loopback, and nothing is ever sent to them. */
static void run_addresses(size_t count)
{
	struct sockaddr_in name = {.sin_family = AF_INET, .sin_port = 1};
	double bytes, seconds;
	struct ft_ep ep;

	open_endpoint(&ep, OURS);
	if (ep.info->addr_format != FI_SOCKADDR_IN)
		FT_DIE("the loopback domain does not use IPv4");
	bytes = heap_bytes();
	seconds = ft_now();
	for (size_t i = 0; i < count; i++) {
		fi_addr_t addr;

		name.sin_addr.s_addr = htonl(INADDR_LOOPBACK + i);
		if (fi_av_insert(ep.av, &name, 1, &addr, 0, NULL) != 1)
			FT_DIE("address %zu was refused", i);
	}
	seconds = ft_now() - seconds;
	bytes = heap_bytes() - bytes;
	printf("%zu addresses: %.1f bytes and %.2f us each\n", count,
	       bytes / count, seconds * 1e6 / count);
	FT_CHECK(ft_ep_close(&ep));
}

/* Rank 0 and one other rank exchange a word. */
static void contact(const struct ft_ep *ep, int rank)
{
	int other = ranks.rank ? 0 : rank, arrived = -1;
	char token = 0;

	if (ranks.rank)
		ft_ranks_recv(&ranks, 0, &token, 1);
	else
		ft_ranks_send(&ranks, rank, &token, 1);
	start_recv(ep, &arrived, sizeof(arrived), other);
	if (ranks.rank)
		ft_cq_wait(ep->cq, 1);
	start_send(ep, &ranks.rank, sizeof(ranks.rank), other);
	ft_cq_wait(ep->cq, ranks.rank ? 1 : 2);
	if (arrived != other)
		FT_DIE("rank %d sent wrong data", other);
}

/* The first contact is left out: it also makes what all peers share. */
static double bytes_per_peer(const char *provider)
{
	struct ft_ep ep;
	double bytes;

	join(&ep, provider);
	contact(&ep, ranks.rank ?: 1);
	bytes = heap_bytes();
	for (int rank = 2; ranks.rank == 0 && rank < ranks.size; rank++)
		contact(&ep, rank);
	bytes = heap_bytes() - bytes;
	leave(&ep);
	return bytes / (ranks.size - 2);
}

static void run_peers(size_t count)
{
	double with_us, bare;

	if (count < 2)
		FT_DIE("peers needs a COUNT of 2 or more");
	ft_ranks_fork(&ranks, (int) count + 1);
	bare = bytes_per_peer(CORE);
	with_us = bytes_per_peer(OURS);
	if (ranks.rank == 0)
		printf("%zu contacted peers: %.0f bytes each, beside the "
		       "core's own %.0f\n",
		       count, with_us - bare, bare);
}

static void receive_incast(const struct ft_ep *ep, const struct ft_buf *buf)
{
	size_t senders = ranks.size - 1;
	double start, first;

	for (size_t i = 0; i < senders; i++)
		start_recv(ep, buf->ptr + i * INCAST_MESSAGE, INCAST_MESSAGE,
			   (int) i + 1);
	ft_ranks_barrier(&ranks);
	start = ft_now();
	ft_cq_wait(ep->cq, 1);
	first = ft_now() - start;
	ft_cq_wait(ep->cq, senders - 1);
	printf("%zu senders of %zu MiB of device memory: the first ended at "
	       "%.3f s and the last at %.3f s, with at most %.1f MiB pinned\n",
	       senders, INCAST_MESSAGE / FT_MIB, first, ft_now() - start,
	       (double) ft_stat(ep->ep, "pinned_bytes_peak") / FT_MIB);

	for (size_t i = 0; i < senders; i++)
		if (!ft_buf_check_at(buf, i * INCAST_MESSAGE, INCAST_MESSAGE,
				     i + 1, 0))
			FT_DIE("rank %zu's data is wrong", i + 1);
	if (ft_stat(ep->ep, "received.pipeline.messages") != senders)
		FT_DIE("not all were staged: %s", ft_stats_json(ep->ep));
}

static void run_incast(size_t count)
{
	struct ft_buf buf;
	struct ft_ep ep;

	ft_ranks_fork(&ranks, (int) count + 1);
	ft_buf_alloc(&buf, FT_DEVICE,
		     INCAST_MESSAGE * (ranks.rank ? 1 : count));
	join(&ep, OURS);
	if (ranks.rank) {
		ft_buf_fill(&buf, ranks.rank);
		ft_ranks_barrier(&ranks);
		start_send(&ep, buf.ptr, buf.len, 0);
		ft_cq_wait(ep.cq, 1);
	} else {
		receive_incast(&ep, &buf);
	}
	leave(&ep);
	ft_buf_free(&buf);
}

/* Rank 1 sends a window of numbered words, and rank 0 acknowledges it. */
static void move_window(const struct ft_ep *ep, uint64_t first)
{
	uint64_t words[WINDOW], ack = 0;

	for (int i = 0; i < WINDOW; i++) {
		words[i] = ranks.rank ? first + i : 0;
		if (ranks.rank)
			start_send(ep, &words[i], sizeof(*words), 0);
		else
			start_recv(ep, &words[i], sizeof(*words), 1);
	}
	ft_cq_wait(ep->cq, WINDOW);
	if (ranks.rank)
		start_recv(ep, &ack, sizeof(ack), 0);
	else
		start_send(ep, &ack, sizeof(ack), 1);
	ft_cq_wait(ep->cq, 1);
	for (int i = 0; i < WINDOW; i++)
		if (words[i] != first + i)
			FT_DIE("a message is wrong or out of order");
}

static void run_messages(size_t count)
{
	size_t windows = count / STEPS / WINDOW ?: 1;
	double *times = bench_alloc(windows, sizeof(*times));
	uint64_t moved = 0;
	struct ft_ep ep;

	ft_ranks_fork(&ranks, 2);
	join(&ep, OURS);
	for (int step = 0; step < STEPS; step++) {
		double heaps[2], mine;

		for (size_t i = 0; i < windows; i++, moved += WINDOW) {
			times[i] = ft_now();
			move_window(&ep, moved);
			times[i] = (ft_now() - times[i]) / WINDOW;
		}
		mine = heap_bytes() / FT_KIB;
		ft_ranks_allgather(&ranks, &mine, heaps, sizeof(mine));
		if (ranks.rank == 0)
			printf("%8zu messages: %.2f us each; heaps of %.0f KiB "
			       "(receiver) and %.0f KiB (sender)\n",
			       (size_t) moved,
			       bench_summarise(times, windows).median * 1e6,
			       heaps[0], heaps[1]);
	}
	leave(&ep);
	free(times);
}

static const struct {
	const char *name;
	void (*run)(size_t count);
	size_t count;
	size_t max;
} modes[] = {
	{"addresses", run_addresses, 100000, 16000000},
	{"peers", run_peers, 64, FT_MAX_RANKS - 1},
	{"incast", run_incast, 64, FT_MAX_RANKS - 1},
	{"messages", run_messages, 1000000, FT_GIB},
};

int main(int argc, char **argv)
{
	ft_setting("RAILS", "1");
	for (size_t i = 0; argc > 1 && argc <= 3 && i < FT_COUNT(modes); i++) {
		size_t count = modes[i].count;

		if (strcmp(argv[1], modes[i].name))
			continue;
		if (argc > 2)
			count = bench_parse_count("COUNT", argv[2],
						  modes[i].max);
		modes[i].run(count);
		return ft_ranks_join(&ranks, 0);
	}
	fprintf(stderr, "usage: %s addresses|peers|incast|messages [COUNT]\n",
		argv[0]);
	return 2;
}
