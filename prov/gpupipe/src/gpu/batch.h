/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* Copies that the driver gets together, and that are reported as one. */

#ifndef GPUPIPE_GPU_BATCH_H
#define GPUPIPE_GPU_BATCH_H

#include "gpu/gpu.h"

/* Host-device copies above this gain nothing from company. */
#define GPUPIPE_BATCH_SMALL (24 * 1024UL)

/* One contiguous copy. */
struct gpupipe_piece {
	struct gpupipe_list link;
	struct gpupipe_copy *copy;
	void *to;
	const void *from;
	size_t len;
	/* The context in which the other end is pinned or mapped, or NULL. */
	const struct gpupipe_context *mapped_in;
	int err;
};

struct gpupipe_batch {
	struct gpupipe_list link;
	struct gpupipe_list pieces;
	unsigned int count;
	CUevent event;
	/* With neither a ticket nor a good event, it ends as the stream runs
	 * dry. */
	bool signals;
	uint32_t ticket;
	bool recorded;
	/* Its one piece goes by way of the lane's landing. */
	bool lands;
	int err;
	uint64_t started;
	uint64_t asked;
	/* Its duration says something about the device. */
	bool timed;
	unsigned int polls;

	/* See gpu/stream_launcher.h. */
	atomic_bool with_launcher;
	struct gpupipe_lane *lane;
	struct gpupipe_list launcher_link;
};

/*
 * Hands a batch to the driver, in whichever way is fastest. Returns whether it
 * took the kernel. A failure is left in the batch or in its piece.
 */
bool gpupipe_batch_start(struct gpupipe_lane *lane,
			 struct gpupipe_batch *batch);

/* True once the driver will touch none of its memory again. */
bool gpupipe_batch_finished(struct gpupipe_lane *lane,
			    struct gpupipe_batch *batch);

void gpupipe_batch_free(struct gpupipe_gpu *gpu, struct gpupipe_batch *batch);

#endif
