/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include <stdlib.h>
#include <string.h>

#include "mpi/type/recipe.h"
#include "mpi/util/fault.h"

struct envelope {
	MPI_Count ints, addresses, counts, types;
	int combiner;
	bool large; /* the MPI has the large-count calls */
};

static struct envelope envelope_of(MPI_Datatype type)
{
	struct envelope e = {0};
	int ints, addresses, types;

#if GPUPIPE_HAVE_LARGE_COUNTS
	e.large = !REAL(Type_get_envelope_c)(type, &e.ints, &e.addresses,
					     &e.counts, &e.types, &e.combiner);
	if (e.large)
		return e;
#endif
	REAL(Type_get_envelope)(type, &ints, &addresses, &types, &e.combiner);
	e.ints = ints;
	e.addresses = addresses;
	e.types = types;
	return e;
}

int gpupipe_type_combiner(MPI_Datatype type)
{
	return envelope_of(type).combiner;
}

static int contents_of(MPI_Datatype type, const struct envelope *e, int *ints,
		       MPI_Aint *addresses, MPI_Count *counts,
		       MPI_Datatype *types)
{
#if GPUPIPE_HAVE_LARGE_COUNTS
	if (e->large)
		return REAL(Type_get_contents_c)(type, e->ints, e->addresses,
						 e->counts, e->types, ints,
						 addresses, counts, types);
#endif
	return REAL(Type_get_contents)(type, (int) e->ints, (int) e->addresses,
				       (int) e->types, ints, addresses, types);
}

/* How many int parameters come before a constructor's large counts. */
static MPI_Count leading_ints(int combiner)
{
	if (combiner == MPI_COMBINER_SUBARRAY)
		return 1;
	return combiner == MPI_COMBINER_DARRAY ? 3 : 0;
}

static int read_contents(struct gpupipe_recipe *recipe, MPI_Datatype type,
			 const struct envelope *e)
{
	MPI_Count lead = leading_ints(e->combiner);
	int *ints = calloc(e->ints + 1, sizeof(*ints));
	MPI_Aint *addresses = calloc(e->addresses + 1, sizeof(*addresses));
	MPI_Count *numbers = recipe->numbers;
	int ret = 0;

	if (!ints || !addresses) {
		ret = gpupipe_fault_no_memory();
	} else if (contents_of(type, e, ints, addresses, numbers + lead,
			       recipe->types)) {
		ret = gpupipe_fault(MPI_ERR_TYPE, "cannot decode the datatype");
	} else {
		for (MPI_Count i = 0; i < e->ints; i++)
			numbers[i < lead ? i : i + e->counts] = ints[i];
		for (MPI_Count i = 0; i < e->addresses; i++)
			numbers[e->ints + e->counts + i] = addresses[i];
		recipe->type_count = e->types;
	}
	free(addresses);
	free(ints);
	return ret;
}

int gpupipe_recipe_init(struct gpupipe_recipe *recipe, MPI_Datatype type)
{
	struct envelope e = envelope_of(type);
	int ret;

	memset(recipe, 0, sizeof(*recipe));
	recipe->combiner = e.combiner;
	if (gpupipe_combiner_predefined(e.combiner))
		return 0;

	recipe->numbers =
		calloc(e.ints + e.addresses + e.counts + 1, sizeof(MPI_Count));
	recipe->types = calloc(e.types + 1, sizeof(MPI_Datatype));
	if (recipe->numbers && recipe->types)
		ret = read_contents(recipe, type, &e);
	else
		ret = gpupipe_fault_no_memory();
	if (ret)
		gpupipe_recipe_cleanup(recipe);
	return ret;
}

void gpupipe_recipe_cleanup(struct gpupipe_recipe *recipe)
{
	for (size_t i = 0; recipe->types && i < recipe->type_count; i++) {
		MPI_Datatype *type = &recipe->types[i];

		if (!gpupipe_combiner_predefined(gpupipe_type_combiner(*type)))
			REAL(Type_free)(type);
	}
	free(recipe->types);
	free(recipe->numbers);
}
