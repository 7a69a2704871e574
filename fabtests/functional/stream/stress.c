/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* fi_gpupipe_stream_stress: stream-ordered exchanges in hostile conditions. */

#include <getopt.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench.h"
#include "rig.h"

#define SMALL_MAX (64 * FT_KIB)
#define MEDIUM_EVERY 64
#define LARGEST_EVERY 2048
#define HOLD_US 300000

static const char usage[] =
	"usage: fi_gpupipe_stream_stress [-n EXCHANGES] [-m MAX_BYTES] [-dqc]\n"
	"Two ranks enqueue exchanges of mixed sizes. Both send first, and\n"
	"kernels write and check every byte.\n"
	"  -d  use the legacy default stream\n"
	"  -q  hold the stream up at first, so that the driver's queue fills\n"
	"  -c  let another thread allocate, free and synchronise all along\n";

struct stress {
	struct rig rig;
	size_t exchanges;
	size_t max_len;
	bool default_stream, hold, churn;
	struct ft_buf out, in;
	size_t completions;
	size_t bytes;
	atomic_bool done;
	size_t churn_rounds;
};

static void parse(int argc, char **argv, struct stress *stress)
{
	int option;

	while ((option = getopt(argc, argv, "n:m:dqch")) != -1) {
		if (option == 'n')
			stress->exchanges =
				bench_parse_count("-n", optarg, INT32_MAX);
		else if (option == 'm')
			stress->max_len =
				bench_parse_count("-m", optarg, FT_GIB);
		else if (option == 'd')
			stress->default_stream = true;
		else if (option == 'q')
			stress->hold = true;
		else if (option == 'c')
			stress->churn = true;
		else
			break;
	}
	if (option != -1 || optind < argc) {
		fputs(usage, option == 'h' ? stdout : stderr);
		exit(option == 'h' ? 0 : 2);
	}
}

static void *churn(void *argument)
{
	struct stress *stress = argument;
	CUdeviceptr memory;

	ft_cuda_use(0);
	while (!stress->done) {
		FT_CU(cuMemAlloc(&memory, 4 * FT_MIB));
		FT_CU(cuMemFree(memory));
		FT_CU(cuCtxSynchronize());
		stress->churn_rounds++;
		usleep(100);
	}
	return NULL;
}

/* Spread evenly over the powers of two. Both ranks can work out either's. */
static size_t length_of(const struct stress *stress, uint32_t seed)
{
	size_t exchange = (seed - 1) / 2, limit = stress->max_len;
	uint64_t state = seed;
	int bits;

	if (exchange % LARGEST_EVERY == 1)
		return limit;
	if (exchange % MEDIUM_EVERY && limit > SMALL_MAX)
		limit = SMALL_MAX;
	bits = 64 - __builtin_clzl(limit);
	return ft_random(&state) % ((limit >> ft_random(&state) % bits) + 1);
}

static void reap(struct stress *stress)
{
	struct fi_cq_err_entry done;

	while (ft_cq_poll(stress->rig.ep.cq, &done)) {
		FT_CHECK(-done.err);
		if (done.flags & FI_RECV)
			REQUIRE(done.len == length_of(stress, done.tag));
		stress->completions++;
	}
}

/* By turns as one group, and as a send followed by a receive. */
static void exchange(struct stress *stress, size_t number)
{
	struct rig *rig = &stress->rig;
	uint32_t ours = 2 * number + 1 + rig->rank;
	uint32_t theirs = 2 * number + 1 + !rig->rank;
	struct fi_gpupipe_stream_op ops[] = {
		{.verb = FI_GPUPIPE_TSEND,
		 .buf = stress->out.ptr,
		 .len = length_of(stress, ours),
		 .peer = rig->peer,
		 .tag = ours},
		{.verb = FI_GPUPIPE_TRECV,
		 .buf = stress->in.ptr,
		 .len = length_of(stress, theirs),
		 .peer = rig->peer,
		 .ignore = ~0ULL},
	};

	rig_fill(rig, ops[0].buf, ops[0].len, ours);
	if (number % 3 == 2) {
		FT_POST(rig->ep.cq, rig->ops->group(rig->attached, ops, 2));
	} else {
		FT_POST(rig->ep.cq, rig->ops->group(rig->attached, ops, 1));
		FT_POST(rig->ep.cq, rig->ops->group(rig->attached, ops + 1, 1));
	}
	rig_check(rig, ops[1].buf, ops[1].len, theirs);
	stress->bytes += ops[0].len;
}

static void run(struct stress *stress)
{
	if (stress->hold)
		rig_delay(&stress->rig, HOLD_US);
	for (size_t number = 0; number < stress->exchanges; number++) {
		exchange(stress, number);
		if (number % 128 == 0)
			reap(stress);
	}
	rig_finish(&stress->rig);
	reap(stress);
	ft_cq_wait(stress->rig.ep.cq,
		   2 * stress->exchanges - stress->completions);
}

int main(int argc, char **argv)
{
	static struct stress stress = {.exchanges = 1000,
				       .max_len = 5 * FT_MIB};
	pthread_t churner = 0;
	double start;

	parse(argc, argv, &stress);
	rig_open(&stress.rig, stress.default_stream);
	ft_buf_alloc(&stress.out, FT_DEVICE, stress.max_len + 8);
	ft_buf_alloc(&stress.in, FT_DEVICE, stress.max_len);
	rig_attach(&stress.rig);
	if (stress.churn)
		REQUIRE(!pthread_create(&churner, NULL, churn, &stress));

	start = ft_now();
	run(&stress);
	stress.done = true;
	if (stress.churn)
		pthread_join(churner, NULL);
	REQUIRE(ft_buf_check_guards(&stress.in));
	if (rig_close(&stress.rig))
		return 1;
	printf("%zu exchanges of up to %zu bytes, %.2f GB each way, %zu frees "
	       "beside them: exact, in %.1f s\n",
	       stress.exchanges, stress.max_len, (double) stress.bytes / 1e9,
	       stress.churn_rounds, ft_now() - start);
	return 0;
}
