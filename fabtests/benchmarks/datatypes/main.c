/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * usage: gpupipe_datatypes [PATTERN[:SIZE,...]]...
 *
 * Times exchanges of device arrays with MPI datatypes, and packed by hand. Both
 * must leave the bytes that the MPI itself leaves in a host array. Each line
 * has the pattern, its size, the two times in microseconds, and their ratio. A
 * time is the median, over rounds that alternate, of the slowest rank's mean.
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "pattern.h"

#define ROUNDS 21
#define ROUND_SECONDS 0.005
#define WARM_UP 4

extern const char gpupipe_by_hand_ptx[];

int rank, ranks;
static CUmodule module;
static const struct pattern *const patterns[] = {&halo, &transpose, &particles,
						 &fresh_particles};

struct trial {
	const struct pattern *pattern;
	struct ft_buf array, spare;
};

void run_kernel(const char *name, size_t grid_x, size_t grid_y,
		unsigned int block_x, unsigned int block_y, void **arguments)
{
	CUfunction function;

	FT_CU(cuModuleGetFunction(&function, module, name));
	FT_CU(cuLaunchKernel(function, grid_x, grid_y, 1, block_x, block_y, 1,
			     0, NULL, arguments, NULL));
	FT_CU(cuStreamSynchronize(NULL));
}

static double time_steps(const struct trial *trial, bool by_hand, int steps)
{
	double *array = (double *) trial->array.ptr, time;

	MPI_Barrier(MPI_COMM_WORLD);
	time = ft_now();
	for (int i = 0; i < steps; i++) {
		if (by_hand)
			trial->pattern->by_hand(array,
						(double *) trial->spare.ptr);
		else
			trial->pattern->with_types(array);
	}
	time = (ft_now() - time) / steps;
	MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX,
		      MPI_COMM_WORLD);
	return time;
}

static void verify(const struct trial *trial)
{
	size_t len = trial->array.len, count = len / sizeof(double);
	double *input = bench_alloc(3, len), *right = input + count,
	       *got = right + count;

	for (size_t i = 0; i < count; i++)
		right[i] = input[i] = (double) (i * ranks + rank);
	trial->pattern->with_types(right);
	for (int by_hand = 0; by_hand < 2; by_hand++) {
		ft_buf_write(&trial->array, 0, input, len);
		time_steps(trial, by_hand, 1);
		ft_buf_read(&trial->array, 0, got, len);
		if (memcmp((char *) got, (char *) right, len) != 0)
			FT_DIE("%s is wrong %s", trial->pattern->name,
			       by_hand ? "by hand" : "with datatypes");
	}
	free(input);
}

static void measure(const struct pattern *pattern, int size)
{
	size_t len = pattern->open(size) * sizeof(double);
	struct trial trial = {.pattern = pattern};
	double samples[2][ROUNDS], medians[2];
	int steps[2];

	ft_buf_alloc(&trial.array, FT_DEVICE, len);
	ft_buf_alloc(&trial.spare, FT_DEVICE, 2 * len);
	for (int by_hand = 0; by_hand < 2; by_hand++) {
		time_steps(&trial, by_hand, WARM_UP);
		steps[by_hand] = 1 + (int) (ROUND_SECONDS /
					    time_steps(&trial, by_hand, 1));
	}
	for (int i = 0; i < 2 * ROUNDS; i++)
		samples[i % 2][i / 2] = time_steps(&trial, i % 2, steps[i % 2]);
	verify(&trial);
	for (int by_hand = 0; by_hand < 2; by_hand++)
		medians[by_hand] =
			1e6 * bench_summarise(samples[by_hand], ROUNDS).median;
	if (!rank)
		printf("%s %d %.1f %.1f %.2f\n", pattern->name, size,
		       medians[0], medians[1], medians[1] / medians[0]);
	ft_buf_free(&trial.array);
	ft_buf_free(&trial.spare);
	pattern->close();
}

static void run(const char *argument)
{
	size_t name_len = strcspn(argument, ":");
	char *list, *sizes, *size;

	for (size_t i = 0; i < FT_COUNT(patterns); i++) {
		const struct pattern *pattern = patterns[i];

		if (strlen(pattern->name) != name_len ||
		    strncmp(pattern->name, argument, name_len) != 0)
			continue;
		list = sizes =
			strdup(argument[name_len] ? argument + name_len + 1
						  : pattern->default_sizes);
		while ((size = strsep(&sizes, ",")))
			measure(pattern, (int) bench_parse_count(
						 pattern->name, size, 1 << 26));
		free(list);
		return;
	}
	FT_DIE("a pattern is halo, transpose, particles or fresh-particles");
}

int main(int argc, char **argv)
{
	ft_cuda_context();
	FT_CU(cuModuleLoadData(&module, gpupipe_by_hand_ptx));
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (size_t i = 0; argc == 1 && i < FT_COUNT(patterns); i++)
		run(patterns[i]->name);
	for (int i = 1; i < argc; i++)
		run(argv[i]);
	return MPI_Finalize();
}
