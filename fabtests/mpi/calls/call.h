/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* The rows of the table of MPI calls. Each knows nothing of memory kinds. */

#ifndef FT_MPI_CALL_H
#define FT_MPI_CALL_H

#include <stdbool.h>
#include <mpi.h>

#define CALL_MAX_RANKS 64

struct call_args {
	MPI_Comm comm; /* a periodic ring, for the neighbourhood calls */
	int rank;
	int size;
	int left;
	int right;
	int root;

	/* Both are filled, and hold `count` items, or a block for each rank. */
	int *send;
	int *recv;
	int count;
	int block;

	/* Blocks for the v and w forms: uneven, with gaps between them. */
	int counts[CALL_MAX_RANKS];
	int displs[CALL_MAX_RANKS];

	/* Set if the nonblocking form is to run. */
	MPI_Request *request;
	/* The row sets it if MPI leaves this rank's `recv` undefined. */
	bool recv_undefined;
};

struct call {
	const char *name;
	void (*run)(struct call_args *args);
	const char *nonblocking_name; /* NULL if there is no such form */
};

/* Each ends with an empty row. */
extern const struct call point_to_point_calls[];
extern const struct call collective_calls[];
extern const struct call one_sided_calls[];

#endif
