/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Making a plan of the arguments in fi_ext_gpupipe.h. */

#ifndef GPUPIPE_COLL_PLAN_DESCRIBE_H
#define GPUPIPE_COLL_PLAN_DESCRIBE_H

#include "coll/plan/plan.h"

/* The room that a plan needs for its copy of the lists, or SIZE_MAX. */
size_t gpupipe_plan_lists_size(const struct fi_gpupipe_coll_args *args,
			       uint32_t ranks);

/*
 * For any kind but a barrier. The plan's nodes, parts and rank are set, and
 * unit is the size of an element. Returns NULL, or what is wrong with the
 * arguments.
 */
const char *gpupipe_plan_describe(struct gpupipe_plan *plan,
				  const struct fi_gpupipe_coll_args *args,
				  size_t unit, void *lists);

/*
 * The error for a block that a rank sends itself, and that does not fit. Other
 * ranks may see nothing wrong with theirs, so it fails a run and not the plan.
 */
int gpupipe_plan_flaw(const struct gpupipe_plan *plan);

#endif
