/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Moves checked device buffers between two processes, and says how. */

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common.h"

#define ROUNDS 5
#define SHORT_MESSAGE_TRIPS 20

static const size_t sizes[] = {8,      4 * FT_KIB, 64 * FT_KIB,
			       FT_MIB, 8 * FT_MIB, 64 * FT_MIB};

static const char *const paths[] = {"eager", "direct",	 "read",
				    "write", "pipeline", "ipc"};

struct demo {
	struct ft_ranks ranks;
	struct ft_ep ep;
	fi_addr_t peer;
};

static void send_buffer(struct demo *demo, const struct ft_buf *buf)
{
	FT_POST(demo->ep.cq, fi_tsend(demo->ep.ep, buf->ptr, buf->len, NULL,
				      demo->peer, 0, NULL));
	ft_cq_wait(demo->ep.cq, 1);
}

static void receive_buffer(struct demo *demo, const struct ft_buf *buf)
{
	FT_POST(demo->ep.cq, fi_trecv(demo->ep.ep, buf->ptr, buf->len, NULL,
				      FI_ADDR_UNSPEC, 0, 0, NULL));
	ft_cq_wait(demo->ep.cq, 1);
}

/* Rank 1 returns what it got. Gives the seconds that one way took. */
static double ping_pong(struct demo *demo, const struct ft_buf *out,
			const struct ft_buf *in, uint64_t seed)
{
	int trips = in->len < FT_MIB ? SHORT_MESSAGE_TRIPS : 1;
	double start, seconds;

	if (!demo->ranks.rank)
		ft_buf_fill(out, seed);
	ft_ranks_barrier(&demo->ranks);

	start = ft_now();
	for (int i = 0; i < trips; i++) {
		if (!demo->ranks.rank)
			send_buffer(demo, out);
		receive_buffer(demo, in);
		if (demo->ranks.rank)
			send_buffer(demo, in);
	}
	seconds = ft_now() - start;

	ft_ranks_barrier(&demo->ranks);
	if (!ft_buf_check(in, in->len, seed))
		FT_DIE("a message of %zu bytes arrived damaged", in->len);
	return seconds / (2 * trips);
}

static uint64_t received_on(struct demo *demo, size_t path)
{
	return ft_stat(demo->ep.ep, "received.%s.device_bytes", paths[path]);
}

static const char *busiest_path(struct demo *demo, const uint64_t *before)
{
	const char *busiest = NULL;
	uint64_t most = 0;

	for (size_t i = 0; i < FT_COUNT(paths); i++) {
		uint64_t bytes = received_on(demo, i) - before[i];

		if (bytes > most) {
			most = bytes;
			busiest = paths[i];
		}
	}
	if (!busiest)
		FT_DIE("the counters show no device data");
	return busiest;
}

static int compare_doubles(const void *a, const void *b)
{
	double x = *(const double *) a, y = *(const double *) b;

	return (x > y) - (x < y);
}

static void print_row(size_t size, const char *path, double seconds)
{
	size_t scale = size >= FT_MIB ? FT_MIB : size >= FT_KIB ? FT_KIB : 1;

	printf("  %4zu %-3s  %-8s  %10.1f  %9.3f  ok\n", size / scale,
	       scale == FT_MIB	 ? "MiB"
	       : scale == FT_KIB ? "KiB"
				 : "B",
	       path, seconds * 1e6, (double) size / seconds / 1e9);
	fflush(stdout);
}

static void show_size(struct demo *demo, size_t size)
{
	static uint64_t seed;
	uint64_t before[FT_COUNT(paths)];
	double seconds[ROUNDS];
	struct ft_buf out, in;

	ft_buf_alloc(&out, FT_DEVICE, size);
	ft_buf_alloc(&in, FT_DEVICE, size);
	for (size_t i = 0; i < FT_COUNT(paths); i++)
		before[i] = received_on(demo, i);

	for (int i = 0; i < ROUNDS; i++)
		seconds[i] = ping_pong(demo, &out, &in, ++seed);
	qsort(seconds, ROUNDS, sizeof(*seconds), compare_doubles);
	if (!demo->ranks.rank)
		print_row(size, busiest_path(demo, before),
			  seconds[ROUNDS / 2]);

	ft_buf_free(&in);
	ft_buf_free(&out);
}

static void show_table(struct demo *demo, const char *provider,
		       const char *title)
{
	struct ft_opts opts = {.provider = provider,
			       .caps = FI_TAGGED | FI_HMEM};
	fi_addr_t addrs[2];
	int ret;

	ret = ft_ep_open(&demo->ep, &opts);
	if (ret)
		FT_DIE("cannot open \"%s\": %s; fi_gpupipe_check can say why",
		       provider, fi_strerror(-ret));
	ft_ranks_connect(&demo->ranks, &demo->ep, addrs);
	demo->peer = addrs[!demo->ranks.rank];

	if (!demo->ranks.rank)
		printf("\n%s (%s on %s)\n      size  path      one way, us     "
		       "  GB/s  data\n",
		       title, provider, demo->ep.info->domain_attr->name);
	for (size_t i = 0; i < FT_COUNT(sizes); i++)
		show_size(demo, sizes[i]);

	ft_ranks_barrier(&demo->ranks);
	demo->ranks.progress = NULL;
	FT_CHECK(ft_ep_close(&demo->ep));
}

static void use_gpu(int rank)
{
	int count = ft_cuda_device_count();
	CUdevice device;
	char name[128];

	if (!count)
		FT_DIE("no GPU here: try scripts/demo --simulated-gpu");
	ft_cuda_use(rank % count);
	if (rank)
		return;

	FT_CU(cuDeviceGet(&device, 0));
	FT_CU(cuDeviceGetName(name, sizeof(name), device));
	printf("GPU: %s (%s)\n", name,
	       ft_cuda_simulated()
		       ? "simulated: the speeds say nothing of a real one"
		       : "real");
	printf("Two processes on %s send device buffers back and forth.\n",
	       count > 1 ? "two GPUs" : "one GPU");
}

static int run(const char *provider)
{
	struct demo demo = {0};
	int status;

	ft_ranks_fork(&demo.ranks, 2);
	use_gpu(demo.ranks.rank);
	if (getenv("FI_OFI_GPUPIPE_RAILS")) {
		show_table(&demo, provider, "With your FI_OFI_GPUPIPE_RAILS");
	} else {
		ft_setting("RAILS", "1");
		show_table(&demo, provider,
			   "Over the network, as between two hosts");
		ft_setting("RAILS", NULL);
		show_table(&demo, provider, "Within one host");
	}

	status = ft_ranks_join(&demo.ranks, 0);
	if (!status)
		puts("\nEvery byte arrived intact.");
	return status;
}

static int usage(FILE *out, int status)
{
	fputs("usage: fi_gpupipe_demo [--provider NAME] [--probe]\n"
	      "  -p, --provider NAME  such as \"ofi_gpupipe;verbs\" (default: "
	      "over tcp)\n"
	      "      --probe          only tell, by the exit status, if there "
	      "is a GPU\n",
	      out);
	return status;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{"provider", required_argument, NULL, 'p'},
		{"probe", no_argument, NULL, 'g'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	const char *provider = ft_provider();
	int option;

	while ((option = getopt_long(argc, argv, "p:h", options, NULL)) != -1) {
		switch (option) {
		case 'p':
			provider = optarg;
			break;
		case 'g':
			return !ft_cuda_device_count();
		case 'h':
			return usage(stdout, 0);
		default:
			return usage(stderr, 2);
		}
	}
	return optind < argc ? usage(stderr, 2) : run(provider);
}
