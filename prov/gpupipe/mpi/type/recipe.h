/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* How a datatype was made, the same for int and large-count constructors. */

#ifndef GPUPIPE_MPI_RECIPE_H
#define GPUPIPE_MPI_RECIPE_H

#include <stddef.h>

#include "mpi/util/real.h"

struct gpupipe_recipe {
	int combiner;
	/* The constructor's numbers, in the order of its parameters. */
	MPI_Count *numbers;
	MPI_Datatype *types;
	size_t type_count;
};

int gpupipe_recipe_init(struct gpupipe_recipe *recipe, MPI_Datatype type);
void gpupipe_recipe_cleanup(struct gpupipe_recipe *recipe);

int gpupipe_type_combiner(MPI_Datatype type);

static inline bool gpupipe_combiner_predefined(int combiner)
{
	return combiner == MPI_COMBINER_NAMED ||
	       combiner == MPI_COMBINER_F90_REAL ||
	       combiner == MPI_COMBINER_F90_COMPLEX ||
	       combiner == MPI_COMBINER_F90_INTEGER;
}

#endif
