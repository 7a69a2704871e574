/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* What the MPI test programs share. MPI errors stay fatal in all of them. */

#ifndef FT_MPI_JOB_H
#define FT_MPI_JOB_H

#include <mpi.h>

#include "common.h"

struct job {
	int rank;
	int size;
	size_t max_size;   /* --max-size */
	enum ft_mem mem;   /* --memory */
	const char *only;  /* --only, or NULL */
	const char *ranks; /* --ranks, or NULL */
	bool verbose;	   /* --verbose */
};

/* Reads the options over the defaults in *job, then starts CUDA and MPI. */
void job_start(struct job *job, int argc, char **argv, const char *usage);

/* A barrier that sleeps, so that idle ranks leave the cores to busy ones. */
void job_rest(MPI_Comm comm);

#endif
