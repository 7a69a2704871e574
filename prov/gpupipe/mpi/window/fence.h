/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * The fence of a window that spans nodes, on the companion's endpoint.
 *
 * A small put of a fence epoch gets no acknowledgement. Its target counts it as
 * it lands, and the fence sums how many puts each rank must wait for. So a rank
 * may leave a fence while another still waits for data. It asks that rank
 * before it next touches its memory, unless another fence has come between.
 */

#ifndef GPUPIPE_MPI_WINDOW_FENCE_H
#define GPUPIPE_MPI_WINDOW_FENCE_H

#include "mpi/window/transfer.h"

/* A counted put names the window's memory by its key plus this. */
#define GPUPIPE_COUNTED_KEY (1ULL << 62)

/* Sets window->fence, even after a fault. It does not communicate. */
int gpupipe_fence_open(struct gpupipe_window *window);
void gpupipe_fence_close(struct gpupipe_window *window);

/* The tally for a put that is to be counted; NULL if it needs an answer. */
struct gpupipe_tally *gpupipe_fence_tally(const struct gpupipe_window_run *run);
/* Such a put has been posted, as one write. */
void gpupipe_fence_count(const struct gpupipe_window_run *run);

/* Collective. Ends every transfer, and waits for the puts to this rank. */
int gpupipe_fence_run(struct gpupipe_window *window);

/* Waits until the last fence's puts to the target have landed. */
int gpupipe_fence_settle(struct gpupipe_window *window,
			 struct gpupipe_target *target);

#endif
