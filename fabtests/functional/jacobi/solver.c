/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>
#include <string.h>

#include "solver.h"

#define THREADS 128

/* One thread a cell; each becomes the mean of its four neighbours. */
static const char ptx[] =
	".version 6.0\n"
	".target sm_60\n"
	".address_size 64\n"
	".visible .entry relax(.param .u64 from_arg, .param .u64 to_arg,\n"
	"  .param .u32 columns_arg, .param .u32 duration_us_arg)\n"
	"{\n"
	"  .reg .pred p;\n"
	"  .reg .b32 columns, row, x, i, t;\n"
	"  .reg .b64 from, a, end, now;\n"
	"  .reg .f64 sum, v;\n"
	"  mov.u64 end, %globaltimer;\n"
	"  ld.param.u32 columns, [columns_arg];\n"
	"  ld.param.u64 from, [from_arg];\n"
	"  mov.u32 x, %tid.x;\n"
	"  mov.u32 t, %ctaid.x;\n"
	"  mov.u32 i, %ntid.x;\n"
	"  mad.lo.u32 x, t, i, x;\n"
	"  setp.ge.u32 p, x, columns;\n"
	"  @p ret;\n"
	"  mov.u32 row, %ctaid.y;\n"
	"  mad.lo.u32 row, row, columns, columns;\n"

	"  add.u32 i, row, x;\n"
	"  sub.u32 t, i, columns;\n"
	"  mad.wide.u32 a, t, 8, from;\n"
	"  ld.global.f64 sum, [a];\n"
	"  add.u32 t, i, columns;\n"
	"  mad.wide.u32 a, t, 8, from;\n"
	"  ld.global.f64 v, [a];\n"
	"  add.rn.f64 sum, sum, v;\n"
	"  add.u32 t, x, columns;\n"
	"  sub.u32 t, t, 1;\n"
	"  rem.u32 t, t, columns;\n"
	"  add.u32 t, t, row;\n"
	"  mad.wide.u32 a, t, 8, from;\n"
	"  ld.global.f64 v, [a];\n"
	"  add.rn.f64 sum, sum, v;\n"
	"  add.u32 t, x, 1;\n"
	"  rem.u32 t, t, columns;\n"
	"  add.u32 t, t, row;\n"
	"  mad.wide.u32 a, t, 8, from;\n"
	"  ld.global.f64 v, [a];\n"
	"  add.rn.f64 sum, sum, v;\n"
	"  mul.rn.f64 sum, sum, 0d3FD0000000000000;\n"
	"  ld.param.u64 a, [to_arg];\n"
	"  mad.wide.u32 a, i, 8, a;\n"
	"  st.global.f64 [a], sum;\n"

	/* The first cell's thread stands in for a costlier kernel. */
	"  setp.ne.u32 p, i, columns;\n"
	"  @p ret;\n"
	"  ld.param.u32 t, [duration_us_arg];\n"
	"  mad.wide.u32 end, t, 1000, end;\n"
	"idle:\n"
	"  mov.u64 now, %globaltimer;\n"
	"  setp.lt.u64 p, now, end;\n"
	"  @p bra idle;\n"
	"  ret;\n"
	"}\n";

void solver_open(struct solver *solver)
{
	CUmodule module;

	ft_cuda_use(solver->rank % ft_cuda_device_count());
	FT_CU(cuModuleLoadData(&module, ptx));
	FT_CU(cuModuleGetFunction(&solver->relax, module, "relax"));
	FT_CU(cuStreamCreate(&solver->stream, CU_STREAM_NON_BLOCKING));
	for (int grid = 0; grid < 2; grid++)
		FT_CU(cuMemAlloc(&solver->grids[grid],
				 (solver->rows + 2) *
					 solver_row_bytes(solver)));
}

static size_t all_rows(const struct solver *solver)
{
	return (size_t) solver->rows * solver->ranks;
}

/* `count` rows of the starting grid, from `first` on and wrapping round. */
static double *starting_rows(const struct solver *solver, size_t first,
			     size_t count)
{
	double *cells = calloc(count, solver_row_bytes(solver));

	if (!cells)
		FT_DIE("out of memory");
	for (size_t row = 0; row < count; row++) {
		uint64_t seed = (first + row) % all_rows(solver);

		for (size_t x = 0; x < solver->columns; x++)
			cells[row * solver->columns + x] =
				(double) (ft_random(&seed) % 1000) / 7;
	}
	return cells;
}

void solver_reset(const struct solver *solver)
{
	size_t first = (size_t) solver->rank * solver->rows;
	double *cells = starting_rows(solver, first + all_rows(solver) - 1,
				      solver->rows + 2);

	FT_CU(cuMemcpyHtoDAsync(solver->grids[0], cells,
				(solver->rows + 2) * solver_row_bytes(solver),
				solver->stream));
	FT_CU(cuStreamSynchronize(solver->stream));
	free(cells);
}

void solver_launch(const struct solver *solver, int from_grid)
{
	const void *params[] = {&solver->grids[from_grid],
				&solver->grids[!from_grid], &solver->columns,
				&solver->kernel_us};

	FT_CU(cuLaunchKernel(solver->relax,
			     (solver->columns + THREADS - 1) / THREADS,
			     solver->rows, 1, THREADS, 1, 1, 0, solver->stream,
			     (void **) params, NULL));
}

void solver_read(const struct solver *solver, int grid, double *rows)
{
	FT_CU(cuMemcpyDtoHAsync(rows, (CUdeviceptr) solver_row(solver, grid, 1),
				solver->rows * solver_row_bytes(solver),
				solver->stream));
	FT_CU(cuStreamSynchronize(solver->stream));
}

static void relax_on_cpu(const double *from, double *to, size_t rows,
			 size_t columns)
{
	for (size_t y = 0; y < rows; y++) {
		const double *above = from + (y + rows - 1) % rows * columns;
		const double *below = from + (y + 1) % rows * columns;
		const double *row = from + y * columns;

		for (size_t x = 0; x < columns; x++)
			to[y * columns + x] =
				(above[x] + below[x] +
				 row[(x ? x : columns) - 1] +
				 row[x + 1 < columns ? x + 1 : 0]) /
				4;
	}
}

void solver_expect(const struct solver *solver, int iterations, double *rows)
{
	size_t count = all_rows(solver);
	size_t own_cells = (size_t) solver->rows * solver->columns;
	double *grids[] = {starting_rows(solver, 0, count),
			   starting_rows(solver, 0, count)};

	for (int i = 0; i < iterations; i++)
		relax_on_cpu(grids[i % 2], grids[(i + 1) % 2], count,
			     solver->columns);
	memcpy(rows, grids[iterations % 2] + solver->rank * own_cells,
	       own_cells * sizeof(double));
	free(grids[0]);
	free(grids[1]);
}
