/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* What we keep for one of the consumer's contexts. */

#ifndef GPUPIPE_GPU_GPU_H
#define GPUPIPE_GPU_GPU_H

#include <stdatomic.h>

#include "gpu/context.h"
#include "gpu/device.h"
#include "gpu/kernel.h"
#include "gpu/landing.h"
#include "gpu/pointer.h"
#include "util/list.h"

/* Each has its own stream, so that the directions overlap. */
enum gpupipe_direction {
	GPUPIPE_TO_HOST,
	GPUPIPE_TO_DEVICE,
	GPUPIPE_ON_DEVICE,
	GPUPIPE_DIRECTIONS,
};

/* On a second stream, a long copy starts while the one before it tails off. */
#define GPUPIPE_LANE_OVERTAKING GPUPIPE_DIRECTIONS
#define GPUPIPE_LANES (GPUPIPE_DIRECTIONS + 1)

struct gpupipe_lane {
	struct gpupipe_gpu *gpu;
	enum gpupipe_direction direction;
	CUstream stream;
	/* If not NULL, the stream writes here how many batches it has finished.
	 */
	_Atomic uint32_t *signal;
	uint32_t tickets;
	struct gpupipe_landing landing;
	/* Pieces not yet given to the driver, and batches that were. */
	struct gpupipe_list queued;
	struct gpupipe_list running;
	unsigned int queued_count;
	unsigned int running_count;
	/* On the copier's list while it has either. */
	struct gpupipe_list busy_link;
};

struct gpupipe_gpu {
	struct gpupipe_list link;
	struct gpupipe_context context;
	struct gpupipe_device device;
	/* We hold the primary context, for memory that names no context. */
	bool retained;
	bool gone;
	struct gpupipe_lane lanes[GPUPIPE_LANES];
	struct gpupipe_list spare_batches;

	struct gpupipe_kernel kernel;
	/* Batches that the kernel would have done faster, had it been loaded.
	 */
	atomic_uint kernel_wishes;
	bool kernel_tried;

	/* Another process is known, or has been seen, to use the device. */
	atomic_bool shared;
	unsigned int slow_copies;
	/* How long a lone copy on the device has been taking. */
	uint64_t lone_copy_ns;
};

/* Processes that share a device take turns at its kernels and small copies. */
static inline bool gpupipe_gpu_takes_turns(const struct gpupipe_gpu *gpu)
{
	return gpu->shared && !gpu->device.mps;
}

/* Finds the owner of device memory on a list, or adds it. */
int gpupipe_gpu_get(struct gpupipe_list *gpus,
		    const struct gpupipe_memory *memory,
		    struct gpupipe_gpu **found);

/*
 * Gives it zeroed memory, pinned in its context, in which copies report a
 * microsecond sooner than by events. It has no copy under way.
 */
#define GPUPIPE_SIGNAL_STRIDE 64
#define GPUPIPE_SIGNAL_BYTES                                                   \
	((size_t) GPUPIPE_LANES * GPUPIPE_SIGNAL_STRIDE + GPUPIPE_LANDING_BYTES)
void gpupipe_gpu_use_signals(struct gpupipe_gpu *gpu, char *pinned);

/* Its copies have finished, and its batches are freed. */
void gpupipe_gpu_close(struct gpupipe_gpu *gpu);

#endif
