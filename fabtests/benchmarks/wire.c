/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * gpupipe_wire: how much of a fast wire our messages fill. The wire is the
 * stand-in of prov/gpupipe/test/standin, so the two ranks are threads.
 */

#include <getopt.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "bench.h"
#include "perf/buffers.h"
#include "perf/options.h"
#include "test/standin/standin.h"

#define DEFAULT_SIZES "64K,256K,1M,4M,16M"
#define DEFAULT_ROWS "device,device-verbs,host,bare"
#define OURS "ofi_gpupipe;" STANDIN_NAME
#define EAGER_MAX (128 * FT_KIB)
#define RANK_CORES 3
#define COPY_THREADS 12

static const char help[] =
	"usage: gpupipe_wire [OPTION...]\n"
	"Prints the share of a stand-in wire that a single message and a "
	"window fill.\n\n"
	"  --rate GB/s       in each direction (25)\n"
	"  --latency US      one way (2)\n"
	"  --sizes SIZE,...  (" DEFAULT_SIZES ")\n"
	"  --rows ROW,...    (" DEFAULT_ROWS ")\n"
	"      device        ofi_gpupipe between device buffers\n"
	"      device-verbs  the same, when it takes the wire for verbs\n"
	"      host          ofi_gpupipe between host buffers\n"
	"      bare          the wire alone, between host buffers\n"
	"  --rounds N        samples of each figure (5)\n"
	"  --milliseconds N  the length of a sample (2)\n"
	"  --rank-cores N    processors for each rank (3, if there are 8)\n"
	"  --threads N       copy threads (the other processors, up to 12)\n"
	"  --own-contexts    a CUDA context for each rank, not the primary "
	"one\n";

static const struct row {
	const char *name;
	const char *provider;
	enum ft_mem memory;
	bool like_verbs;
	/* Which path messages above the eager size must take, if we run. */
	const char *path;
} rows[] = {
	{"device", OURS, FT_DEVICE, false, "pipeline"},
	{"device-verbs", OURS, FT_DEVICE, true, "pipeline"},
	{"host", OURS, FT_HOST, false, "direct"},
	{"bare", STANDIN_NAME, FT_HOST, false, NULL},
};

static struct {
	double rate;
	double latency;
	size_t sizes[PERF_MAX_SIZES];
	size_t size_count;
	bool rows[FT_COUNT(rows)];
	size_t rounds;
	double seconds;
	size_t rank_cores;
	size_t threads;
	bool own_contexts;
	bool cuda;
} options = {.rate = 25, .latency = 2, .rounds = 5, .seconds = 0.002};

struct figure {
	double seconds;
	double share;
	/* By how long the copy threads overran the model, on average. */
	double late_us;
	const char *path;
};

static cpu_set_t rank_cores[2];
static _Thread_local int own_rank;
/* On rank 0's NIC. It keeps the copy threads running, and reads the counts. */
static struct ft_ep monitor;

static void meet(const struct perf_channel *channel)
{
	static atomic_size_t arrivals;
	size_t complete = (arrivals++ | 1) + 1;
	double deadline = ft_deadline();

	while (arrivals < complete) {
		if (channel)
			ft_cq_progress(channel->ep->cq);
		if (ft_now() > deadline)
			FT_DIE("rank %d waits in vain for the other", own_rank);
		sched_yield();
	}
}

static void allgather(const struct perf_channel *channel, const void *mine,
		      void *both, size_t len)
{
	static const void *offered[2];

	offered[own_rank] = mine;
	meet(channel);
	for (int rank = 0; rank < 2; rank++)
		memcpy((char *) both + rank * len, offered[rank], len);
	meet(channel);
}

static struct standin_counts wire_counts(void)
{
	struct standin_ops *ops;

	FT_CHECK(fi_open_ops(&monitor.domain->fid, STANDIN_OPS, 0,
			     (void **) &ops, NULL));
	return ops->counts(monitor.domain);
}

static uint64_t sent_bytes(const struct row *row,
			   const struct perf_channel *channel)
{
	if (!row->path)
		return 0;
	return ft_stat(channel->ep->ep, "sent.%s.bytes", row->path) +
	       ft_stat(channel->ep->ep, "sent.eager.bytes");
}

static void check_path(const struct row *row, size_t size, const char *path)
{
	bool may_be_eager = size <= EAGER_MAX;

	if (row->path && strcmp(path, row->path) &&
	    (!may_be_eager || strcmp(path, "eager")))
		FT_DIE("%s: %zu bytes took the path \"%s\", not %s", row->name,
		       size, path, row->path);
}

/* The last round checks every byte. */
static struct figure take_rounds(const struct perf_job *job,
				 const struct row *row,
				 struct perf_request *request)
{
	double seconds[PERF_MAX_ROUNDS];
	struct figure figure = {0};

	for (size_t round = 0; round < options.rounds; round++) {
		struct perf_sample sample;

		request->check = round == options.rounds - 1;
		sample = perf_measure(job, request);
		seconds[round] = sample.seconds_per_message;
		figure.path = sample.path;
		if (job->rank == 0)
			check_path(row, request->size, sample.path);
	}
	figure.seconds = bench_summarise(seconds, options.rounds).median;
	figure.share = request->size / figure.seconds / (options.rate * 1e9);
	return figure;
}

/* The figure is rank 0's. */
static struct figure measure(const struct perf_job *job, const struct row *row,
			     enum perf_test test, size_t size)
{
	struct perf_request request = {
		.channel = job->channels[0],
		.test = test,
		.memory = {row->memory, row->memory},
		.size = size,
		.seconds = options.seconds,
	};
	struct standin_counts before, after;
	struct figure figure;
	uint64_t sent;

	perf_measure(job, &request);
	sent = sent_bytes(row, request.channel);
	before = wire_counts();
	figure = take_rounds(job, row, &request);
	after = wire_counts();
	sent = sent_bytes(row, request.channel) - sent;

	if (job->rank == 0 && after.bytes - before.bytes < sent)
		FT_DIE("%s: messages of %zu went round the wire", row->name,
		       size);
	if (figure.share > 1)
		FT_DIE("%s: messages of %zu outran the wire", row->name, size);
	figure.late_us = (after.late_ns - before.late_ns) / 1e3 /
			 MAX(after.copies - before.copies, 1);
	return figure;
}

static void measure_size(const struct perf_job *job, const struct row *row,
			 size_t size)
{
	struct figure single = measure(job, row, PERF_LATENCY, size);
	struct figure window = measure(job, row, PERF_BANDWIDTH, size);

	if (job->rank)
		return;
	printf("%-12s %9zu %9.1f %6.1f%% %7.1f %9.2f %6.1f%% %7.1f %s\n",
	       row->name, size, single.seconds * 1e6, single.share * 100,
	       single.late_us, window.share * options.rate, window.share * 100,
	       window.late_us, window.path);
	fflush(stdout);
}

/* One row at a time, since endpoints share the process's staging memory. */
static void measure_row(struct perf_job *job, const struct row *row)
{
	char description[128];

	/* No endpoint is open here, so no thread reads this variable. */
	meet(NULL);
	if (job->rank == 0)
		setenv("FI_STANDIN_VERBS", row->like_verbs ? "1" : "0", 1);
	meet(NULL);
	snprintf(description, sizeof(description), "%s=%s,@%s%d", row->name,
		 row->provider, STANDIN_NAME, job->rank);
	perf_channel_add(job, description);
	for (size_t i = 0; i < options.size_count; i++)
		measure_size(job, row, options.sizes[i]);
	meet(job->channels[0]);
	perf_channels_close(job);
}

static void use_gpu(void)
{
	CUcontext context;
	CUdevice device;

	if (options.own_contexts) {
		FT_CU(cuDeviceGet(&device, 0));
		FT_CU(cuCtxCreate(&context, NULL, 0, device));
	} else {
		ft_cuda_use(0);
	}
}

static void *run_rank(void *rank)
{
	struct perf_job job = {.rank = (int) (intptr_t) rank,
			       .allgather = allgather,
			       .open = perf_fabric_open};
	size_t largest = 0;

	own_rank = job.rank;
	bench_bind(&rank_cores[job.rank]);
	if (options.cuda)
		use_gpu();
	for (size_t i = 0; i < options.size_count; i++)
		largest = MAX(largest, options.sizes[i]);
	perf_buffers_init(job.rank, perf_span(largest));
	for (size_t i = 0; i < FT_COUNT(rows); i++)
		if (options.rows[i])
			measure_row(&job, &rows[i]);
	meet(NULL);
	perf_buffers_cleanup();
	return NULL;
}

static void set_number(const char *variable, double value)
{
	char text[32];

	snprintf(text, sizeof(text), "%.9g", value);
	setenv(variable, text, 1);
}

/* The copy threads get the processors that the ranks leave. */
static void share_processors(cpu_set_t *rest)
{
	size_t count = bench_processor_count(), left;

	CPU_ZERO(rest);
	if (!options.rank_cores)
		options.rank_cores = count >= 8 ? RANK_CORES : count > 2;
	if (options.rank_cores &&
	    !bench_share_out(options.rank_cores, rank_cores, rest))
		FT_DIE("--rank-cores: there are only %zu processors", count);
	left = CPU_COUNT(rest);
	if (!options.threads)
		options.threads = MAX(MIN(left, COPY_THREADS), 1);
	else if (options.threads > (left ?: count))
		FT_DIE("--threads: there is room for %zu", left ?: count);
}

static void open_wire(void)
{
	struct ft_opts opts = {.provider = STANDIN_NAME,
			       .domain = STANDIN_NAME "0",
			       .mr_mode = FT_CORE_MR_MODE};
	cpu_set_t rest;

	share_processors(&rest);
	set_number("FI_STANDIN_RATE", options.rate);
	set_number("FI_STANDIN_LATENCY", options.latency);
	set_number("FI_STANDIN_THREADS", options.threads);
	/* Adding a variable later would move the environment under the ranks.
	 */
	setenv("FI_STANDIN_VERBS", "0", 1);
	bench_bind(&rest);
	if (ft_ep_open(&monitor, &opts))
		FT_DIE("cannot open the stand-in wire: is libstandin-fi.so in "
		       "FI_PROVIDER_PATH?");
}

static void print_heading(void)
{
	char gpu[128] = "no GPU";
	CUdevice device;

	if (options.cuda) {
		FT_CU(cuDeviceGet(&device, 0));
		FT_CU(cuDeviceGetName(gpu, sizeof(gpu), device));
	}
	printf("# STAND-IN wire of %g GB/s and %g us; %s%s\n", options.rate,
	       options.latency,
	       options.cuda && ft_cuda_simulated() ? "SIMULATED " : "", gpu);
	printf("# copy threads: %zu; processors for each rank: %zu (0 is "
	       "unbound)\n",
	       options.threads, options.rank_cores);
	printf("# late: by how long the wire's own copies overran the model, "
	       "on average\n");
	printf("%-12s %9s %9s %7s %7s %9s %7s %7s path\n", "row", "bytes",
	       "single us", "of wire", "late us", "win. GB/s", "of wire",
	       "late us");
}

static void parse_rows(char *list)
{
	memset(options.rows, 0, sizeof(options.rows));
	options.cuda = false;
	for (char *word; (word = strsep(&list, ","));) {
		size_t i = 0;

		while (strcmp(word, rows[i].name))
			if (++i == FT_COUNT(rows))
				FT_DIE("--rows takes some of " DEFAULT_ROWS
				       ", not \"%s\"",
				       word);
		options.rows[i] = true;
		options.cuda |= rows[i].memory == FT_DEVICE;
	}
}

static void parse_option(int option, char *value)
{
	switch (option) {
	case 'r':
		options.rate = bench_parse_real("--rate", value, 0.001, 1000);
		break;
	case 'l':
		options.latency = bench_parse_real("--latency", value, 0, 1e6);
		break;
	case 's':
		options.size_count =
			bench_parse_sizes(value, options.sizes, PERF_MAX_SIZES);
		break;
	case 'w':
		parse_rows(value);
		break;
	case 'n':
		options.rounds =
			bench_parse_count("--rounds", value, PERF_MAX_ROUNDS);
		break;
	case 'm':
		options.seconds =
			bench_parse_count("--milliseconds", value, 10000) / 1e3;
		break;
	case 'c':
		options.rank_cores =
			bench_parse_count("--rank-cores", value, CPU_SETSIZE);
		break;
	case 't':
		options.threads =
			bench_parse_count("--threads", value, CPU_SETSIZE);
		break;
	case 'o':
		options.own_contexts = true;
		break;
	case 'h':
		fputs(help, stdout);
		exit(EXIT_SUCCESS);
	default:
		exit(2);
	}
}

static void parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{"rate", required_argument, NULL, 'r'},
		{"latency", required_argument, NULL, 'l'},
		{"sizes", required_argument, NULL, 's'},
		{"rows", required_argument, NULL, 'w'},
		{"rounds", required_argument, NULL, 'n'},
		{"milliseconds", required_argument, NULL, 'm'},
		{"rank-cores", required_argument, NULL, 'c'},
		{"threads", required_argument, NULL, 't'},
		{"own-contexts", no_argument, NULL, 'o'},
		{"help", no_argument, NULL, 'h'},
		{0},
	};
	int option;

	parse_option('s', (char[]){DEFAULT_SIZES});
	parse_option('w', (char[]){DEFAULT_ROWS});
	while ((option = getopt_long(argc, argv, "h", known, NULL)) != -1)
		parse_option(option, optarg);
	if (optind < argc)
		FT_DIE("\"%s\" is not an option; see --help", argv[optind]);
}

int main(int argc, char **argv)
{
	pthread_t other;

	parse_options(argc, argv);
	if (options.cuda && !ft_cuda_device_count())
		FT_DIE("there is no GPU; --rows host,bare needs none");
	bench_use_network();
	open_wire();
	print_heading();

	if (pthread_create(&other, NULL, run_rank, (void *) 1))
		FT_DIE("cannot start rank 1");
	run_rank(NULL);
	pthread_join(other, NULL);
	FT_CHECK(ft_ep_close(&monitor));
	return 0;
}
