/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Running a plan's schedules, several chunks at a time. */

#ifndef GPUPIPE_COLL_PIPELINE_H
#define GPUPIPE_COLL_PIPELINE_H

#include "coll/base/run.h"

void gpupipe_pipeline_init_pool(struct gpupipe_pool *pool);

/*
 * Each gives the run scratch that fits any of its chunks, until the last ends.
 * The first returns false if the pools are full, and the second -FI_ENOMEM.
 */
bool gpupipe_pipeline_hold_from_pool(struct gpupipe_coll_run *run);
int gpupipe_pipeline_hold_from_heap(struct gpupipe_coll_run *run);

/* ended may be called before this returns. */
void gpupipe_pipeline_start(struct gpupipe_coll_run *run,
			    void (*ended)(struct gpupipe_coll_run *run));

/* Frees the chunks and scratch of a run that nothing is under way for any more.
 */
void gpupipe_pipeline_abandon(struct gpupipe_coll_run *run);

/* Whether it is under way, and has begun every step. */
bool gpupipe_pipeline_in_last_rounds(const struct gpupipe_coll_run *run);

#endif
