/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* One rank's strip of a periodic grid, and the kernel that relaxes it. */

#ifndef JACOBI_SOLVER_H
#define JACOBI_SOLVER_H

#include "common.h"

struct solver {
	unsigned int rows; /* our own; a halo row lies above and below them */
	unsigned int columns;
	unsigned int kernel_us; /* the kernel idles to last this long */
	int rank;
	int ranks;

	CUstream stream;
	CUfunction relax;
	/* Iteration i reads grids[i % 2] and writes the other. */
	CUdeviceptr grids[2];
};

static inline size_t solver_row_bytes(const struct solver *solver)
{
	return solver->columns * sizeof(double);
}

static inline void *solver_row(const struct solver *solver, int grid,
			       unsigned int row)
{
	return (void *) (solver->grids[grid] + row * solver_row_bytes(solver));
}

void solver_open(struct solver *solver);
/* Puts the starting values, halos included, in grid 0. */
void solver_reset(const struct solver *solver);
void solver_launch(const struct solver *solver, int from_grid);
/* Copies our own rows to the host. */
void solver_read(const struct solver *solver, int grid, double *rows);
/* What our rows must hold after so many iterations, computed on the CPU. */
void solver_expect(const struct solver *solver, int iterations, double *rows);

#endif
