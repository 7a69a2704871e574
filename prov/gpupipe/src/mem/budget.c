/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

#include "mem/budget.h"
#include "util/base.h"

struct gpupipe_budget gpupipe_staging_budget;
struct gpupipe_budget gpupipe_staging_pin_budget;
struct gpupipe_budget gpupipe_buffer_pin_budget;
struct gpupipe_budget gpupipe_pinned_total;
struct gpupipe_budget gpupipe_device_budget;

bool gpupipe_budget_take(struct gpupipe_budget *budget, size_t bytes,
			 size_t cap)
{
	size_t used = atomic_load(&budget->used);
	size_t peak = atomic_load(&budget->peak);

	do {
		if (!gpupipe_within(used, bytes, cap))
			return false;
	} while (!atomic_compare_exchange_weak(&budget->used, &used,
					       used + bytes));
	while (peak < used + bytes &&
	       !atomic_compare_exchange_weak(&budget->peak, &peak,
					     used + bytes))
		;
	return true;
}

void gpupipe_budget_return(struct gpupipe_budget *budget, size_t bytes)
{
	atomic_fetch_sub(&budget->used, bytes);
}
