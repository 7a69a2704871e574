/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * A thread that hands ordinary copies to the driver while a stream of the
 * domain has work. Starting a copy blocks for as long as another thread frees
 * memory or loads a module, and those wait for the stream. So whoever starts it
 * must not hold the lock that the stream's helper needs.
 */

#ifndef GPUPIPE_GPU_STREAM_LAUNCHER_H
#define GPUPIPE_GPU_STREAM_LAUNCHER_H

#include "gpu/batch.h"

struct gpupipe_launcher;

int gpupipe_launcher_open(struct gpupipe_launcher **out);
/* It has started everything. */
void gpupipe_launcher_close(struct gpupipe_launcher *launcher);

/* Between these, copies go through it. They nest, and need no lock. */
void gpupipe_launcher_engage(struct gpupipe_launcher *launcher);
void gpupipe_launcher_disengage(struct gpupipe_launcher *launcher);

/*
 * Whether any launcher of the process is engaged. Pinning and allocating block
 * as starting a copy does, so transfers do without them meanwhile.
 */
bool gpupipe_streams_busy(void);

/* Also true until it has caught up, so that a lane has one user at a time. */
bool gpupipe_launcher_engaged(const struct gpupipe_launcher *launcher);

/* The batch is the launcher's for as long as batch->with_launcher is set. */
void gpupipe_launcher_add(struct gpupipe_launcher *launcher,
			  struct gpupipe_lane *lane,
			  struct gpupipe_batch *batch);

/* Called unlocked. Returns once the driver has every batch added so far. */
void gpupipe_launcher_catch_up(const struct gpupipe_launcher *launcher);

#endif
