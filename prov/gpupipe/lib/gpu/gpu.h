/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/* What we keep for one of the application's CUDA contexts. */

#ifndef GPUPIPE_GPU_GPU_H
#define GPUPIPE_GPU_GPU_H

#include <stdatomic.h>

#include "gpu/context.h"
#include "gpu/device.h"
#include "gpu/pointer.h"
#include "util/list.h"

/* Whether the context has CU_CTX_SYNC_MEMOPS. See gpu/fence.h. */
enum gpupipe_memops {
	GPUPIPE_MEMOPS_UNKNOWN,
	GPUPIPE_MEMOPS_WANTED,
	GPUPIPE_MEMOPS_SYNC,
	GPUPIPE_MEMOPS_UNSUPPORTED,
};

struct gpupipe_gpu {
	struct gpupipe_list link;
	struct gpupipe_context context;
	struct gpupipe_device device;
	/* Another process is known, or has been seen, to use the device. */
	atomic_bool shared;
	/* A peer on this host uses another GPU, whose memory we may map. */
	atomic_bool has_neighbour;
	/* How long a lone copy on the device has been taking. */
	uint64_t lone_copy_ns;
	/* Launches of the kernel for layouts. */
	_Atomic uint64_t layout_kernels;

	/* It has been given memory for signals. */
	bool has_signals;

	/* The rest is private to gpu/. */
	/* We retain the primary context, for memory that has no context. */
	bool retained;
	bool gone;
	/* An array of GPUPIPE_COPY_STREAMS. */
	struct gpupipe_copy_stream *streams;
	unsigned int slow_copies;

	enum gpupipe_memops memops;
	struct gpupipe_list spare_fences;
	/* NULL until a fence follows the default stream. */
	struct gpupipe_markers *markers;
	/* The last fence to time out, until the stream reaches it. */
	struct gpupipe_fence *expired_fence;

	/* NULL until it is loaded. */
	struct gpupipe_kernel *kernel;
	/* Batches that would have used the kernel, had it been loaded. */
	atomic_uint missed_launches;
	bool kernel_tried;
};

/* Without MPS, kernels and small copies on a shared GPU are time-sliced. */
static inline bool gpupipe_gpu_takes_turns(const struct gpupipe_gpu *gpu)
{
	return gpu->shared && !gpu->device.mps;
}

/* Whether its kernels can use host memory that is pinned in that context. */
static inline bool
gpupipe_gpu_reaches_host(const struct gpupipe_gpu *gpu,
			 const struct gpupipe_context *pinned_in)
{
	if (!pinned_in || !gpu->device.maps_host)
		return false;
	if (pinned_in->handle == gpu->context.handle)
		return pinned_in->id == gpu->context.id;
	return gpupipe_context_alive(pinned_in);
}

bool gpupipe_gpu_owns(const struct gpupipe_gpu *gpu,
		      const struct gpupipe_memory *memory);

/* Finds the GPU that owns some device memory, adding it to the list if new. */
int gpupipe_gpu_get(struct gpupipe_list *gpus,
		    const struct gpupipe_memory *memory,
		    struct gpupipe_gpu **found);

/* The thread's context, if that is another one on the same device; or NULL. */
struct gpupipe_gpu *gpupipe_gpu_sibling(struct gpupipe_list *gpus,
					const struct gpupipe_gpu *gpu);

/*
 * Gives the GPU zeroed memory, pinned in its context, where it signals the end
 * of a copy a microsecond sooner than an event does. No copy may be under way.
 */
#define GPUPIPE_SIGNAL_BYTES 768
void gpupipe_gpu_use_signals(struct gpupipe_gpu *gpu, char *pinned);

/* Its copies must have finished, and its fences must have been freed. */
void gpupipe_gpu_close(struct gpupipe_gpu *gpu);

#endif
