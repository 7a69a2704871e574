/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */

/*
 * Keeps our transfers behind the application's cudaMemcpy and cudaMemset, which
 * may return before they have run. VMM memory lacks the attribute that makes
 * them synchronous, so it needs the context's flag, CU_CTX_SYNC_MEMOPS.
 *
 * Setting the flag waits for running kernels, and old drivers lack it. Until it
 * is set, a range that is posted while the default stream is busy gets a fence.
 * That holds our copies of the range until the stream's earlier work has ended.
 */

#ifndef GPUPIPE_GPU_FENCE_H
#define GPUPIPE_GPU_FENCE_H

#include "gpu/gpu.h"

struct gpupipe_piece;

struct gpupipe_fences {
	/* Oldest first, which is the order in which they are lifted. */
	struct gpupipe_list pending;
	unsigned int count;
	/* The GPU of all of them, or NULL. */
	const struct gpupipe_gpu *only_gpu;
	/* Pieces that wait behind them. It may be read without the lock. */
	atomic_uint held;
	/* Some context still needs the flag. */
	bool flag_wanted;
	uint64_t next_attempt;
};

/* Sets the flag in the GPU's context if that is safe, or else adds a fence. */
int gpupipe_fences_add(struct gpupipe_fences *fences, struct gpupipe_gpu *gpu,
		       const void *base, size_t len);

/*
 * Adds a fence without a time limit, if the default stream is busy with any
 * work or the post is lazy. Returns 1 if it has added one.
 */
int gpupipe_fences_follow(struct gpupipe_fences *fences,
			  struct gpupipe_gpu *gpu, const void *base,
			  size_t len);

/* The newest fence that overlaps a range, or NULL. */
struct gpupipe_fence *gpupipe_fences_find(struct gpupipe_fences *fences,
					  const void *base, size_t len);

void gpupipe_fences_hold(struct gpupipe_fences *fences,
			 struct gpupipe_fence *fence,
			 struct gpupipe_piece *piece);

/* Moves the pieces of the fences that have passed or expired to a list. */
void gpupipe_fences_poll(struct gpupipe_fences *fences,
			 struct gpupipe_list *released);

/* Sets the flag where it is wanted, if that cannot stall anyone now. */
void gpupipe_fences_set_flags(struct gpupipe_fences *fences,
			      struct gpupipe_list *gpus);

/* Frees the fences of a GPU that is closing. They must hold no piece. */
void gpupipe_fences_forget(struct gpupipe_fences *fences,
			   struct gpupipe_gpu *gpu);

#endif
