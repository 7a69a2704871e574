/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Memory that is capped for the whole process, however many endpoints it has.
 */

#ifndef GPUPIPE_MEM_BUDGET_H
#define GPUPIPE_MEM_BUDGET_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

struct gpupipe_budget {
	atomic_size_t used;
	atomic_size_t peak;
};

/* Staging that is allocated, and the part of it that is pinned. */
extern struct gpupipe_budget gpupipe_staging_budget;
extern struct gpupipe_budget gpupipe_staging_pin_budget;
/* Pinned packets and multi-receive buffers. */
extern struct gpupipe_budget gpupipe_buffer_pin_budget;
/* The sum of the two kinds of pin. */
extern struct gpupipe_budget gpupipe_pinned_total;
extern struct gpupipe_budget gpupipe_device_budget;

bool gpupipe_budget_take(struct gpupipe_budget *budget, size_t bytes,
			 size_t cap);
void gpupipe_budget_return(struct gpupipe_budget *budget, size_t bytes);

#endif
