/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Bandwidth over one link and over two, between two network namespaces. The
 * two-rails script beside this file lays the links and runs it.
 */

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common.h"

#define LEN (32 * FT_MIB)
#define ROUNDS 3

static struct ft_ranks ranks;

/* Rank 0 times a message until rank 1 says that it has all of it. */
static double time_message(struct ft_ep *ep, fi_addr_t peer,
			   const struct ft_buf *buf, uint64_t seed)
{
	double start, seconds;

	if (ranks.rank == 0)
		ft_buf_fill(buf, seed);
	else
		FT_POST(ep->cq, fi_recv(ep->ep, buf->ptr, buf->len, NULL,
					FI_ADDR_UNSPEC, NULL));
	ft_ranks_barrier(&ranks);

	start = ft_now();
	if (ranks.rank == 0)
		FT_POST(ep->cq,
			fi_send(ep->ep, buf->ptr, buf->len, NULL, peer, NULL));
	ft_cq_wait(ep->cq, 1);
	ft_ranks_barrier(&ranks);
	seconds = ft_now() - start;

	if (ranks.rank == 1 && !ft_buf_check(buf, buf->len, seed))
		FT_DIE("the data is wrong");
	return seconds;
}

static int ascending(const void *a, const void *b)
{
	return (*(const double *) a > *(const double *) b) -
	       (*(const double *) a < *(const double *) b);
}

/* The median in MB/s, after a message that makes the connections. */
static double measure(const char *rails, const struct ft_buf *buf)
{
	double seconds[ROUNDS];
	fi_addr_t addrs[2];
	struct ft_ep ep;

	ft_setting("RAILS", rails);
	FT_CHECK(ft_ep_open(&ep, &(struct ft_opts){.domain = "rail0"}));
	ft_ranks_connect(&ranks, &ep, addrs);

	time_message(&ep, addrs[1], buf, 0);
	for (int i = 0; i < ROUNDS; i++)
		seconds[i] = time_message(&ep, addrs[1], buf, i + 1);
	if (ft_stat(ep.ep, "received.ipc.messages"))
		FT_DIE("messages went by IPC, not over the links");

	ft_ranks_barrier(&ranks);
	ranks.progress = NULL;
	FT_CHECK(ft_ep_close(&ep));
	qsort(seconds, ROUNDS, sizeof(*seconds), ascending);
	return LEN / seconds[ROUNDS / 2] / 1e6;
}

static void compare(enum ft_mem from, enum ft_mem to)
{
	struct ft_buf buf;
	double one, two;

	ft_buf_alloc(&buf, ranks.rank ? to : from, LEN);
	one = measure("1", &buf);
	two = measure("rail0,rail1", &buf);
	if (ranks.rank == 0)
		printf("%-6s  %-6s  %8.1f  %9.1f  %5.2f\n", ft_mem_name(from),
		       ft_mem_name(to), one, two, two / one);
	ft_buf_free(&buf);
}

static void enter_namespace(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || setns(fd, CLONE_NEWNET))
		FT_DIE("cannot enter %s: %m", path);
	close(fd);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		FT_DIE("usage: %s RECEIVER'S-NETWORK-NAMESPACE", argv[0]);

	ft_setting("SAME_NODE", "off");
	ft_ranks_fork(&ranks, 2);
	if (ranks.rank == 1)
		enter_namespace(argv[1]);
	else
		printf("from    to      one rail  two rails  ratio  (MB/s)\n");

	compare(FT_HOST, FT_HOST);
	if (ft_cuda_device_count()) {
		compare(FT_HOST, FT_DEVICE);
		compare(FT_DEVICE, FT_HOST);
		compare(FT_DEVICE, FT_DEVICE);
	}
	return ft_ranks_join(&ranks, 0);
}
