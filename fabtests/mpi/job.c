/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "job.h"

static size_t parse_size(const char *text)
{
	char *unit;
	size_t size = strtoul(text, &unit, 10);
	size_t scale = !strcmp(unit, "K")   ? FT_KIB
		       : !strcmp(unit, "M") ? FT_MIB
					    : !*unit;

	if (unit == text || !scale || size > INT_MAX / scale)
		FT_DIE("\"%s\" is not a size under 2 GiB, such as 64K or 8M",
		       text);
	return size * scale;
}

static void parse_options(struct job *job, int argc, char **argv,
			  const char *usage)
{
	static const struct option options[] = {
		{"max-size", required_argument, NULL, 's'},
		{"memory", required_argument, NULL, 'm'},
		{"only", required_argument, NULL, 'o'},
		{"ranks", required_argument, NULL, 'r'},
		{"verbose", no_argument, NULL, 'v'},
		{0},
	};
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (option == 's')
			job->max_size = parse_size(optarg);
		else if (option == 'o')
			job->only = optarg;
		else if (option == 'r')
			job->ranks = optarg;
		else if (option == 'v')
			job->verbose = true;
		else if (option != 'm' || !ft_mem_parse(optarg, &job->mem))
			break;
	}
	if (option != -1 || optind < argc) {
		fprintf(stderr,
			"usage: %s [--max-size SIZE] [--memory KIND]%s\n",
			argv[0], usage);
		exit(2);
	}
}

void job_start(struct job *job, int argc, char **argv, const char *usage)
{
	parse_options(job, argc, argv, usage);
	/* A CUDA-aware MPI looks for the context as it starts. */
	if (job->mem != FT_HOST)
		ft_cuda_context();
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &job->rank);
	MPI_Comm_size(MPI_COMM_WORLD, &job->size);
	setvbuf(stdout, NULL, _IOLBF, 0);
}

void job_rest(MPI_Comm comm)
{
	MPI_Request request;
	int done;

	MPI_Ibarrier(comm, &request);
	while (!MPI_Test(&request, &done, MPI_STATUS_IGNORE) && !done)
		usleep(2000);
}
