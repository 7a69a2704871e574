/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * usage: gpupipe_collectives [--memory KIND] [--sizes SIZE,...] [--overhead]
 *
 * Times Allreduce, Allgather, Alltoall and Bcast, and checks their results. A
 * size is that of a rank's largest buffer. Each line has the call, the bytes,
 * and the median in microseconds of the slowest rank's time after a barrier.
 *
 * --overhead times host calls that move nothing, without initialising CUDA,
 * through a preloaded library and straight to the MPI.
 */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <mpi.h>

#include "bench.h"

#define SAMPLES_MAX 101
#define SAMPLES_MIN 3
#define SECONDS_EACH 0.03
#define OVERHEAD_CALLS 20000

static int rank, ranks;

struct collective {
	const char *name;
	void (*run)(void *send, void *recv, int count);
	/* Which rank's value, at which index, ends up at `index`. */
	float (*expected)(int index, int count);
};

static float value_of(int owner, int index)
{
	return (float) (index % 1021 + 1024 * owner);
}

static int block_of(int count)
{
	return MAX(count / ranks, 1);
}

static void allreduce(void *send, void *recv, int count)
{
	MPI_Allreduce(send, recv, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static float summed(int index, int count)
{
	return (float) ranks *
	       (value_of(0, index) + 512.0F * (float) (ranks - 1));
}

static void allgather(void *send, void *recv, int count)
{
	MPI_Allgather(send, block_of(count), MPI_FLOAT, recv, block_of(count),
		      MPI_FLOAT, MPI_COMM_WORLD);
}

static float gathered(int index, int count)
{
	return value_of(index / block_of(count), index % block_of(count));
}

static void alltoall(void *send, void *recv, int count)
{
	MPI_Alltoall(send, block_of(count), MPI_FLOAT, recv, block_of(count),
		     MPI_FLOAT, MPI_COMM_WORLD);
}

static float transposed(int index, int count)
{
	int block = block_of(count);

	return value_of(index / block, rank * block + index % block);
}

static void bcast(void *send, void *recv, int count)
{
	MPI_Bcast(rank ? recv : send, count, MPI_FLOAT, 0, MPI_COMM_WORLD);
}

static float broadcast(int index, int count)
{
	return value_of(0, index);
}

static const struct collective collectives[] = {
	{"Allreduce", allreduce, summed},
	{"Allgather", allgather, gathered},
	{"Alltoall", alltoall, transposed},
	{"Bcast", bcast, broadcast},
};

static double time_once(const struct collective *c, const struct ft_buf *bufs,
			int count)
{
	double time;

	MPI_Barrier(MPI_COMM_WORLD);
	time = ft_now();
	c->run(bufs[0].ptr, bufs[1].ptr, count);
	time = ft_now() - time;
	MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX,
		      MPI_COMM_WORLD);
	return time;
}

static void verify(const struct collective *c, const struct ft_buf *bufs,
		   int count, float *values)
{
	int checked = count < ranks ? count : count / ranks * ranks;

	ft_buf_read(&bufs[c->run != bcast || rank], 0, values,
		    checked * sizeof(*values));
	for (int i = 0; i < checked; i++) {
		if (values[i] != c->expected(i, count))
			FT_DIE("%s of %d floats: wrong at %d", c->name, count,
			       i);
	}
}

static void measure(const struct collective *c, const struct ft_buf *bufs,
		    size_t bytes, float *values)
{
	int count = (int) (bytes / sizeof(float));
	double samples[SAMPLES_MAX], total = 0;
	size_t taken = 0;

	time_once(c, bufs, count);
	ft_buf_blank(&bufs[1]);
	time_once(c, bufs, count);
	while (taken < SAMPLES_MIN ||
	       (taken < SAMPLES_MAX && total < SECONDS_EACH))
		total += samples[taken++] = time_once(c, bufs, count);
	verify(c, bufs, count, values);
	if (!rank)
		printf("%s %zu %.1f\n", c->name, bytes,
		       1e6 * bench_summarise(samples, taken).median);
}

static void sweep(enum ft_mem kind, size_t bytes)
{
	size_t count = bytes / sizeof(float) + ranks;
	float *values = bench_alloc(count, sizeof(*values));
	struct ft_buf bufs[2];

	for (size_t i = 0; i < count; i++)
		values[i] = value_of(rank, (int) i);
	ft_buf_alloc(&bufs[0], kind, count * sizeof(*values));
	ft_buf_alloc(&bufs[1], kind, count * sizeof(*values));
	ft_buf_write(&bufs[0], 0, values, bufs[0].len);

	for (size_t i = 0; i < FT_COUNT(collectives); i++)
		measure(&collectives[i], bufs, bytes, values);
	ft_buf_free(&bufs[0]);
	ft_buf_free(&bufs[1]);
	free(values);
}

struct pair_calls {
	__typeof__(MPI_Irecv) *irecv;
	__typeof__(MPI_Send) *send;
	__typeof__(MPI_Wait) *wait;
};

/* Nanoseconds for one call. */
static double time_calls(const struct pair_calls *calls)
{
	double start = ft_now(), data = 0;
	MPI_Request request;

	for (int i = 0; i < OVERHEAD_CALLS; i++) {
		calls->irecv(&data, 1, MPI_DOUBLE, MPI_PROC_NULL, 0,
			     MPI_COMM_WORLD, &request);
		calls->send(&data, 1, MPI_DOUBLE, MPI_PROC_NULL, 0,
			    MPI_COMM_WORLD);
		calls->wait(&request, MPI_STATUS_IGNORE);
	}
	return 1e9 * (ft_now() - start) / OVERHEAD_CALLS / 3;
}

static void report_overhead(void)
{
	const struct pair_calls preloaded = {MPI_Irecv, MPI_Send, MPI_Wait};
	double samples[2][SAMPLES_MAX];
	struct pair_calls bare;
	Dl_info library;
	void *mpi;

	dladdr(dlsym(RTLD_NEXT, "MPI_Comm_rank"), &library);
	mpi = dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD);
	bare = (struct pair_calls){dlsym(mpi, "MPI_Irecv"),
				   dlsym(mpi, "MPI_Send"),
				   dlsym(mpi, "MPI_Wait")};
	for (int i = 0; i < SAMPLES_MAX; i++) {
		samples[0][i] = time_calls(&bare);
		samples[1][i] = time_calls(&preloaded);
	}
	if (!rank)
		printf("ns a call: %.1f bare, %.1f preloaded\n",
		       bench_summarise(samples[0], SAMPLES_MAX).median,
		       bench_summarise(samples[1], SAMPLES_MAX).median);
}

int main(int argc, char **argv)
{
	char all[] = "8,64,512,4K,32K,128K,512K,2M,8M,64M", *sizes = all, *size;
	enum ft_mem kind = FT_DEVICE;
	bool overhead = false;

	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "--overhead"))
			overhead = true;
		else if (!strcmp(argv[i], "--sizes") && i + 1 < argc)
			sizes = argv[++i];
		else if (strcmp(argv[i], "--memory") != 0 || i + 1 == argc ||
			 !ft_mem_parse(argv[++i], &kind))
			FT_DIE("takes --memory KIND, --sizes 8,4K, --overhead");
	}

	if (!overhead && kind != FT_HOST)
		ft_cuda_context();
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (overhead)
		report_overhead();
	while (!overhead && (size = strsep(&sizes, ",")))
		sweep(kind, bench_parse_count("--sizes", size, FT_GIB));
	return MPI_Finalize();
}
