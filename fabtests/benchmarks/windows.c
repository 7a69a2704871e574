/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * usage: gpupipe_windows [calls] [sizes[:GIB]] [host]
 *
 * Times MPI's one-sided calls from rank 0 to rank 1, in microseconds. It needs
 * only MPI and CUDA, so it runs on a CUDA-aware MPI too.
 *   calls  each call and its flush, on device memory
 *   sizes  windows from 1 MiB up to 16 GiB, or GIB
 *   host   an allocated window in host memory, without CUDA
 */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common.h"

#define SPACE (32 * FT_MIB)
#define ROUNDS 5
#define ROUND_SECONDS 0.01
#define BURST 64
#define BUSY_SECONDS 0.05

static int rank, count;
static MPI_Win win;
static MPI_Datatype strided;
static char *source, *result;

static void put(void)
{
	MPI_Put(source, count, MPI_INT, 1, 0, count, MPI_INT, win);
}

static void get(void)
{
	MPI_Get(result, count, MPI_INT, 1, 0, count, MPI_INT, win);
}

static void put_strided(void)
{
	MPI_Put(source, count, MPI_INT, 1, 0, 1, strided, win);
}

static void put_rows(void)
{
	MPI_Put(source, 1, strided, 1, 0, 1, strided, win);
}

static void accumulate(void)
{
	MPI_Accumulate(source, count, MPI_INT, 1, 0, count, MPI_INT, MPI_SUM,
		       win);
}

static void accumulate_strided(void)
{
	MPI_Accumulate(source, count, MPI_INT, 1, 0, 1, strided, MPI_SUM, win);
}

static void put_burst(void)
{
	for (long i = 0; i < BURST; i++)
		MPI_Put(source, count, MPI_INT, 1, i * count, count, MPI_INT,
			win);
}

static void accumulate_burst(void)
{
	for (long i = 0; i < BURST; i++)
		MPI_Accumulate(source, count, MPI_INT, 1, i * count, count,
			       MPI_INT, MPI_SUM, win);
}

static void fetch_and_op(void)
{
	MPI_Fetch_and_op(source, result, MPI_INT, 1, 0, MPI_SUM, win);
}

static void compare_and_swap(void)
{
	MPI_Compare_and_swap(source, source + 4, result, MPI_INT, 1, 0, win);
}

static int by_value(const void *a, const void *b)
{
	return (*(double *) a > *(double *) b) -
	       (*(double *) a < *(double *) b);
}

/* The median of a few rounds. The first call is not timed. */
static double time_flushed(void (*call)(void))
{
	double rounds[ROUNDS];

	call();
	MPI_Win_flush(1, win);
	for (int i = 0; i < ROUNDS; i++) {
		double start = ft_now();
		long calls = 0;

		for (; ft_now() - start < ROUND_SECONDS; calls++) {
			call();
			MPI_Win_flush(1, win);
		}
		rounds[i] = (ft_now() - start) / (double) calls;
	}
	qsort(rounds, ROUNDS, sizeof(*rounds), by_value);
	return rounds[ROUNDS / 2];
}

/* The target waits in a barrier. */
static void row(const char *name, void (*call)(void), size_t bytes)
{
	count = (int) (bytes / sizeof(int));
	MPI_Type_vector(count / 2, 2, 4, MPI_INT, &strided);
	MPI_Type_commit(&strided);
	if (!rank)
		printf("%-24s %9zu %10.2f\n", name, bytes,
		       time_flushed(call) * 1e6);
	MPI_Type_free(&strided);
	MPI_Barrier(MPI_COMM_WORLD);
}

/* One get, while the target makes no MPI call. */
static void busy_target(void)
{
	double start = ft_now();

	count = 2;
	if (!rank) {
		usleep(BUSY_SECONDS / 5 * 1e6);
		start = ft_now();
		get();
		MPI_Win_flush(1, win);
		printf("%-24s %9d %10.2f\n", "get from a busy rank", 8,
		       (ft_now() - start) * 1e6);
	}
	while (rank && ft_now() - start < BUSY_SECONDS)
		;
	MPI_Barrier(MPI_COMM_WORLD);
}

static void time_calls(void)
{
	MPI_Win_lock_all(0, win);
	for (size_t bytes = 8; bytes <= FT_MIB; bytes *= FT_MIB / 8) {
		row("put", put, bytes);
		row("get", get, bytes);
		row("accumulate", accumulate, bytes);
	}
	row("fetch_and_op", fetch_and_op, 4);
	row("compare_and_swap", compare_and_swap, 4);
	row("64 puts", put_burst, 8);
	row("64 accumulates", accumulate_burst, 8);
	row("put to rows of 8 bytes", put_strided, 16 * FT_KIB);
	row("the same from rows", put_rows, 16 * FT_KIB);
	row("accumulate to such rows", accumulate_strided, 16 * FT_KIB);
	busy_target();
	MPI_Win_unlock_all(win);
	MPI_Win_free(&win);
}

static void on_host(void)
{
	char *base;

	MPI_Win_allocate(SPACE, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
			 &base, &win);
	source = calloc(2, FT_MIB);
	result = source + FT_MIB;
	time_calls();
	free(source);
}

static void on_device(void)
{
	struct ft_buf memory;

	ft_buf_alloc(&memory, FT_DEVICE, SPACE + 2 * FT_MIB);
	source = memory.ptr + SPACE;
	result = source + FT_MIB;
	MPI_Win_create(memory.ptr, SPACE, sizeof(int), MPI_INFO_NULL,
		       MPI_COMM_WORLD, &win);
	time_calls();
	ft_buf_free(&memory);
}

static long resident_kib(void)
{
	FILE *file = fopen("/proc/self/statm", "r");
	char line[128] = "0 0";

	if (!file || !fgets(line, sizeof(line), file))
		FT_DIE("cannot read /proc/self/statm");
	fclose(file);
	return strtol(strchr(line, ' '), NULL, 10) * getpagesize() / 1024;
}

static double time_fences(int repeats)
{
	double start = ft_now();

	count = 2;
	for (int i = 0; i < repeats; i++) {
		MPI_Win_fence(0, win);
		if (!rank)
			put();
		MPI_Win_fence(0, win);
	}
	return (ft_now() - start) / repeats;
}

static void one_size(size_t size, bool shown)
{
	double start, created, fences;
	CUdeviceptr base;
	long before;

	ft_cuda_context();
	FT_CU(cuMemAlloc(&base, size));
	source = (char *) base;
	MPI_Barrier(MPI_COMM_WORLD);
	before = resident_kib();
	start = ft_now();
	MPI_Win_create(source, (MPI_Aint) size, sizeof(int), MPI_INFO_NULL,
		       MPI_COMM_WORLD, &win);
	created = ft_now() - start;
	time_fences(100);
	fences = time_fences(1000);
	if (!rank && shown)
		printf("%6zu MiB: create %.0f, put and two fences %.2f, "
		       "host memory %ld KiB\n",
		       size / FT_MIB, created * 1e6, fences * 1e6,
		       resident_kib() - before);
	MPI_Win_free(&win);
	FT_CU(cuMemFree(base));
}

static void sizes(const char *most)
{
	size_t limit = (*most ? strtoul(most + 1, NULL, 10) : 16) * FT_GIB;

	one_size(FT_MIB, false);
	for (size_t size = FT_MIB; size <= limit; size *= 128)
		one_size(size, true);
}

int main(int argc, char **argv)
{
	int ranks;

	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (ranks < 2 || argc < 2)
		FT_DIE("takes two ranks, and calls, sizes[:GIB] or host");
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "calls"))
			on_device();
		else if (!strcmp(argv[i], "host"))
			on_host();
		else if (!strncmp(argv[i], "sizes", strlen("sizes")))
			sizes(argv[i] + strlen("sizes"));
		else
			FT_DIE("there is no part named %s", argv[i]);
	}
	return MPI_Finalize();
}
