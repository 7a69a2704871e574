/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Asynchronous copies on streams of our own. Copies that are asked for while
 * an earlier one runs go together, so many copies cost few calls and a lone
 * copy waits for nothing.
 */

#ifndef GPUPIPE_GPU_COPIER_H
#define GPUPIPE_GPU_COPIER_H

#include "gpu/fence.h"
#include "gpu/strided.h"
#include "util/pool.h"

#define GPUPIPE_COPIER_SYNCED_IDS 256
#define GPUPIPE_COPIER_READY_IDS 16
#define GPUPIPE_SPINS_BEFORE_YIELD 256

struct gpupipe_copier {
	struct gpupipe_list gpus;
	struct gpupipe_list busy_streams;
	struct gpupipe_pool pieces;
	struct gpupipe_pool strided;
	struct gpupipe_fences fences;
	/* NULL until a stream is attached. */
	struct gpupipe_submitter *submitter;
	/* Some stream may have pieces that are yet to be started. */
	bool has_queued;
	/* Some GPU has use for the kernel, and we may load it. */
	bool kernel_wanted;
	bool kernel_allowed;
	/* The application has forbidden CUDA calls: it is given no copy. */
	bool off;
	/* The application is away, and probably has kernels to run. */
	bool in_background;
	uint64_t kernels;
	/* When a lone, small copy to a device last started. */
	uint64_t small_copy_at;
	/* Allocations on which we have tried to set SYNC_MEMOPS. */
	struct gpupipe_synced {
		uint64_t id;
		bool failed;
	} synced[GPUPIPE_COPIER_SYNCED_IDS];
	/* Allocations that need no more preparing, and the GPU of each. */
	struct gpupipe_ready {
		uint64_t id;
		struct gpupipe_gpu *gpu;
	} ready[GPUPIPE_COPIER_READY_IDS];
};

/* Any number of pieces, reported as one. */
struct gpupipe_copy {
	unsigned int pending;
	int err;
	/* Its pieces are many, and go together however long each is. */
	bool scattered;
	/* Its device memory is not managed, so a stream may write values to it.
	 */
	bool unmanaged;
	/*
	 * Copies with the same series are parts of one range. They wait for the
	 * next start, which makes one copy of those that lie end to end.
	 */
	const void *series;
	/* Called from a poll, and only if a piece was accepted. */
	void (*done)(struct gpupipe_copy *copy);
};

/* Memory of our own, at the other end of a copy. */
struct gpupipe_span {
	void *base;
	size_t len;
	bool on_device;
	/* The context in which it is pinned or mapped, or NULL. */
	const struct gpupipe_context *mapped_in;
	/* If not NULL, it has a layout, and base adds to its position. */
	const struct gpupipe_side *side;
};

static inline void gpupipe_copy_init(struct gpupipe_copy *copy,
				     void (*done)(struct gpupipe_copy *copy))
{
	*copy = (struct gpupipe_copy){.done = done};
}

static inline bool gpupipe_copier_busy(const struct gpupipe_copier *copier)
{
	return !gpupipe_list_empty(&copier->busy_streams) ||
	       atomic_load_explicit(&copier->fences.held, memory_order_relaxed);
}

int gpupipe_copier_open(bool kernel_allowed, struct gpupipe_copier **opened);
void gpupipe_copier_close(struct gpupipe_copier *copier);

/*
 * Keeps transfers of a range behind the cudaMemcpy and cudaMemset calls that
 * have returned so far. For VMM memory it may wait for running kernels, unless
 * a device operation is outstanding.
 */
int gpupipe_copier_sync_memops(struct gpupipe_copier *copier,
			       struct gpupipe_gpu *gpu, const void *base,
			       size_t len, const struct gpupipe_memory *memory);

/*
 * As gpupipe_gpu_get(), for memory that cannot have been freed since the driver
 * described it. An allocation ends with its context, so a live one spares us
 * asking about the context.
 */
static inline int gpupipe_copier_gpu(struct gpupipe_copier *copier,
				     const struct gpupipe_memory *memory,
				     struct gpupipe_gpu **gpu)
{
	struct gpupipe_ready *ready =
		&copier->ready[memory->id % GPUPIPE_COPIER_READY_IDS];
	int ret;

	if (ready->gpu && ready->id == memory->id) {
		*gpu = ready->gpu;
		return 0;
	}
	ret = gpupipe_gpu_get(&copier->gpus, memory, gpu);
	if (!ret && memory->context && memory->syncs_memops)
		*ready = (struct gpupipe_ready){memory->id, *gpu};
	return ret;
}

/* Queues a copy between device memory and a span. Failure sets copy->err. */
void gpupipe_copier_add(struct gpupipe_copier *copier, struct gpupipe_gpu *gpu,
			struct gpupipe_copy *copy, void *device,
			const struct gpupipe_span *span, bool into_span);

/* The same for device memory with a layout. Fences know it by `address`. */
void gpupipe_copier_add_layout(struct gpupipe_copier *copier,
			       struct gpupipe_gpu *gpu,
			       struct gpupipe_copy *copy,
			       const struct gpupipe_side *device,
			       const char *address,
			       const struct gpupipe_span *span, bool into_span);

/* Starts queued copies on streams with fewer than depth batches running. */
void gpupipe_copier_start_queued(struct gpupipe_copier *copier,
				 unsigned int depth);

static inline void gpupipe_copier_start(struct gpupipe_copier *copier,
					unsigned int depth)
{
	if (copier->has_queued)
		gpupipe_copier_start_queued(copier, depth);
}

/* Reports finished copies, and returns whether there were any. */
bool gpupipe_copier_poll(struct gpupipe_copier *copier);

/* Blocks until a copy is done or, given NULL, all are. */
void gpupipe_copier_wait(struct gpupipe_copier *copier,
			 const struct gpupipe_copy *copy);

/* Loads it if the default stream is idle. That waits for other streams. */
void gpupipe_copier_load_kernel(const struct gpupipe_copier *copier,
				struct gpupipe_gpu *gpu);

/* Loads the kernel where it is wanted, if that cannot stall anyone now. */
void gpupipe_copier_load_kernels(struct gpupipe_copier *copier);

/* Layouts are slow without the kernel, so the first of them asks for it. */
void gpupipe_copier_need_kernel(struct gpupipe_copier *copier,
				struct gpupipe_gpu *gpu);

#endif
